"""Any database that SQLAlchemy can reflect."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import INTERVAL

from tree_assets.tables.io.databases.base import OpenDatabase
from tree_assets.tables.io.databases.catalog import FINGERPRINTS, Family, SqlColumn, SqlKey, SqlTable
from tree_assets.tables.io.sql import fetched, streamed

# The first that fits decides, so a subclass stands before its base.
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


class Reflected(OpenDatabase):
    """A connection through SQLAlchemy."""

    _index_options: Mapping[str, Any] = {}  # the dialect's own, for reflecting its indexes

    def __init__(self, connection: sa.Connection, schema: str | None = None) -> None:
        self.connection, self.dialect, self.schema = connection, connection.dialect.name, schema

    def run(self, statement: str) -> list[Any]:
        result = self.connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        return list(result) if result.returns_rows else []

    def rows(self, query: str, **parameters: object) -> list[Any]:
        """The rows of a query with `:named` parameters."""
        return list(self.connection.execute(sa.text(query), parameters))

    def query(self, statement: str, what: str) -> pa.Table:
        return fetched(streamed(self.connection, statement), what)

    def quoted(self, *names: str) -> str:
        preparer = self.connection.dialect.identifier_preparer
        end = preparer.final_quote
        return ", ".join(preparer.initial_quote + name.replace(end, 2 * end) + end for name in names)

    def qualified(self, name: str) -> str:
        return ".".join(map(self.quoted, filter(None, [self.schema, self._stored_name(name)])))

    def attempt(self, statements: Iterable[str]) -> bool:
        try:
            with self.connection.begin_nested():
                for statement in statements:
                    self.run(statement)
        except sa.exc.DBAPIError:
            return False
        return True

    def commit(self) -> None:
        self.connection.commit()

    def _stored_name(self, name: str) -> str:
        """The name that a table has until the commit."""
        return name

    def _streamed(self, statement: str) -> Iterable[Any]:
        return streamed(self.connection, statement)

    def _is_read_as_text(self, family: str, values: list[str]) -> bool:
        return False  # Not every dialect can cast to text, and `fetched` spells out what Arrow cannot hold.

    def tables(self, names: Collection[str]) -> dict[str, SqlTable]:
        """The columns and keys of these tables."""
        inspector, chosen = sa.inspect(self.connection), sorted(set(names) - {FINGERPRINTS})
        if not chosen:
            return {}
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # for a type that it does not know
            parts = [
                reflect(self.schema, filter_names=chosen)
                for reflect in (
                    inspector.get_multi_columns,
                    inspector.get_multi_pk_constraint,
                    inspector.get_multi_foreign_keys,
                    inspector.get_multi_check_constraints,
                )
            ]
            indexes = inspector.get_multi_indexes(self.schema, filter_names=chosen, **self._index_options)
        return {name: _table(self.schema, *(part[self.schema, name] for part in (*parts, indexes))) for name in chosen}


def _table(schema: str | None, columns: Any, primary: Any, keys: Any, checks: Any, indexes: Any) -> SqlTable:
    primary_key = primary["constrained_columns"]
    # An index over an expression or over some rows is left to the destination.
    unique = [
        index["column_names"]
        for index in indexes
        if index["unique"]
        and all(index["column_names"])
        and not any(option.endswith("_where") for option in index.get("dialect_options", {}))
    ]
    return SqlTable(
        columns=[_column(column, column["name"] in primary_key) for column in columns],
        primary_key=primary_key,
        foreign_keys=sorted((_key(key, schema) for key in keys), key=lambda key: (key.columns, key.table)),
        unique=sorted(list(own) for own in {tuple(own) for own in unique} if set(own) != set(primary_key)),
        checks=sorted(check["sqltext"] for check in checks),
    )


def _key(key: Any, schema: str | None) -> SqlKey:
    is_elsewhere = key["referred_schema"] not in (None, schema)
    table = f"{key['referred_schema']}." * is_elsewhere + key["referred_table"]
    return SqlKey(key["constrained_columns"], table, key["referred_columns"])


def _column(column: Any, is_key: bool) -> SqlColumn:
    kind = column["type"]
    while hasattr(kind, "data_type"):  # a domain
        kind = kind.data_type
    family: Family = next((family for base, family in _FAMILIES.items() if isinstance(kind, base)), "other")
    if getattr(kind, "timezone", False):
        family = "timestamptz" if family == "timestamp" else "other"
    values = list(getattr(kind, "enums", ()))
    return SqlColumn(
        column["name"],
        family,
        nullable=column["nullable"] and not is_key,
        length=kind.length if family == "text" and not values else None,
        digits=(kind.precision, kind.scale or 0) if family == "decimal" and kind.precision else None,
        values=values,
        generated="computed" in column,
    )
