"""Reading the columns, keys and constraints of tables through SQLAlchemy's inspector."""

import re
import warnings
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import INTERVAL

from tree_assets.io.databases.catalog import FINGERPRINTS, Family, SqlColumn, SqlKey, SqlTable

Namer = Callable[[str | None, str], str]  # from a table's schema and its name there to its name in the catalog

_JSON_CHECK = re.compile(r"""(?i)\(?json_valid\(["`]?([^"`()]+)["`]?\)( or ["`]?\1["`]? is null)?\)?""")
# The first match wins, so a subclass is listed before its base class.
_FAMILIES: dict[Any, Family] = {
    sa.Boolean: "boolean",
    sa.Integer: "integer",
    sa.Float: "float",
    sa.Numeric: "decimal",
    sa.Uuid: "uuid",
    sa.String: "text",
    sa.Date: "date",
    sa.Time: "time",
    sa.DateTime: "timestamp",
    INTERVAL: "interval",
    sa.LargeBinary: "binary",
    sa.JSON: "json",
    sa.ARRAY: "array",
}


def reflect_tables(
    connection: sa.Connection, schema: str | None, names: Collection[str], named: Namer, **index_options: Any
) -> dict[str, SqlTable]:
    """Reflect these tables of a schema, except that of fingerprints. `index_options` are passed on to the dialect."""
    inspector, chosen = sa.inspect(connection), sorted(set(names) - {FINGERPRINTS})
    if not chosen:
        return {}
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # It warns of types it does not know.
        parts: list[Any] = [
            inspector.get_multi_columns(schema, filter_names=chosen),
            inspector.get_multi_pk_constraint(schema, filter_names=chosen),
            inspector.get_multi_foreign_keys(schema, filter_names=chosen),
            inspector.get_multi_check_constraints(schema, filter_names=chosen),
            inspector.get_multi_indexes(schema, filter_names=chosen, **index_options),
        ]
    return {named(schema, name): _table(named, *(part[schema, name] for part in parts)) for name in chosen}


def with_checked_json(table: SqlTable) -> SqlTable:
    """Take a column for JSON, in place of a CHECK that only says so, as MariaDB and Django on SQLite write it."""
    found = {check: match[1] for check in table.checks if (match := _JSON_CHECK.fullmatch(check))}
    columns = [
        replace(column, family="json", ignores=[]) if column.name in found.values() else column
        for column in table.columns
    ]
    return replace(table, columns=columns, checks=[check for check in table.checks if check not in found])


def _table(named: Namer, columns: Any, primary: Any, keys: Any, checks: Any, indexes: Any) -> SqlTable:
    primary_key = primary["constrained_columns"]
    # A partial index, or one on an expression, is read from its statement, by `rules.indexes`.
    unique = {
        tuple(index["column_names"])
        for index in indexes
        if index["unique"]
        and all(index["column_names"])
        and not any(option.endswith("_where") for option in index.get("dialect_options", {}))
    }
    return SqlTable(
        columns=[_column(column, column["name"] in primary_key) for column in columns],
        primary_key=primary_key,
        foreign_keys=sorted((_key(key, named) for key in keys), key=lambda key: (key.columns, key.table)),
        unique=sorted(list(names) for names in unique if set(names) != set(primary_key)),
        checks=sorted(check["sqltext"] for check in checks),
    )


def _key(key: Any, named: Namer) -> SqlKey:
    table = named(key["referred_schema"], key["referred_table"])
    return SqlKey(key["constrained_columns"], table, key["referred_columns"])


def _column(column: Any, is_key: bool) -> SqlColumn:
    sql_type = column["type"]
    while hasattr(sql_type, "data_type"):  # A domain is unwrapped to its base type.
        sql_type = sql_type.data_type
    family: Family = next((family for base, family in _FAMILIES.items() if isinstance(sql_type, base)), "other")
    if getattr(sql_type, "timezone", False):
        family = "timestamptz" if family == "timestamp" else "other"
    values = list(getattr(sql_type, "enums", ()))
    return SqlColumn(
        column["name"],
        family,
        nullable=column["nullable"] and not is_key,
        length=sql_type.length if family == "text" and not values else None,
        digits=(sql_type.precision, sql_type.scale or 0) if family == "decimal" and sql_type.precision else None,
        values=values,
        generated="computed" in column,
    )
