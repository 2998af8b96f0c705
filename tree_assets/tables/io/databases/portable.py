"""Creating a table in a dialect other than its source's, with its columns, keys and unique constraints."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import pyarrow as pa

from tree_assets.tables.io.databases.base import OpenDatabase
from tree_assets.tables.io.databases.catalog import Family, SqlColumn, SqlKey, SqlTable, load_order

_TYPES = {"integer": "bigint", "float": "double precision", "decimal": "numeric", "binary": "bytea"}
_TYPES |= dict.fromkeys(["array", "list", "other"], "text")
# In SQLite the name of a type sets the column's affinity, and an unknown name would turn some texts into numbers.
_SQLITE_TYPES = {"integer": "integer", "binary": "blob", "timestamptz": "timestamp"}
_SQLITE_TYPES |= dict.fromkeys(["uuid", "json", "interval"], "text")
_OF_ARROW: dict[Family, Callable[[pa.DataType], bool]] = {
    "boolean": pa.types.is_boolean,
    "integer": pa.types.is_integer,
    "float": pa.types.is_floating,
    "decimal": pa.types.is_decimal,
    "date": pa.types.is_date,
    "time": pa.types.is_time,
    "timestamptz": lambda kind: pa.types.is_timestamp(kind) and kind.tz,
    "timestamp": pa.types.is_timestamp,
    "interval": pa.types.is_duration,
    "binary": lambda kind: pa.types.is_binary(kind) or pa.types.is_large_binary(kind),
}


def column_of(field: pa.Field) -> SqlColumn:
    """The column that holds values of this Arrow type."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    family: Family = next((family for family, test in _OF_ARROW.items() if test(kind)), "text")
    return SqlColumn(field.name, family, digits=(38, kind.scale) if family == "decimal" else None)


def with_statements(name: str, tables: Mapping[str, SqlTable], database: OpenDatabase) -> SqlTable:
    """The table, with the statements that create it in this database."""
    table, quoted = tables[name], database.quoted
    keys = [
        f"foreign key ({quoted(*key.columns)}) references {quoted(key.table)} ({quoted(*key.references)})"
        for key in table.foreign_keys
        if _can_declare(name, key, tables, database.dialect)
    ]
    later = keys if database.dialect == "postgresql" else []
    parts = [
        *(
            f"{quoted(own.name)} {_type(own, database.dialect)}{' not null' * (not own.nullable)}"
            for own in table.columns
        ),
        *([f"primary key ({quoted(*table.primary_key)})"] if table.primary_key else []),
        *(f"unique ({quoted(*columns)})" for columns in table.unique),
        *([] if later else keys),
    ]
    create = f"create table {quoted(name)} (\n    " + ",\n    ".join(parts) + "\n)"
    return replace(table, create=[create], constrain=[f"alter table {quoted(name)} add {key}" for key in later])


def _can_declare(name: str, key: SqlKey, tables: Mapping[str, SqlTable], dialect: str) -> bool:
    parent = tables.get(key.table)
    if not parent or set(key.references) not in map(set, [parent.primary_key, *parent.unique]):
        return False
    # DuckDB has no way to declare a cycle.
    return dialect != "duckdb" or not any({name, key.table} <= set(group) for group in load_order(tables))


def _type(column: SqlColumn, dialect: str) -> str:
    if column.digits and column.digits[0] <= 38:
        return f"numeric({column.digits[0]}, {column.digits[1]})"
    if column.length:
        return f"varchar({column.length})"
    own = _SQLITE_TYPES if dialect == "sqlite" else {"decimal": "double"} if dialect == "duckdb" else {}
    return (_TYPES | own).get(column.family, column.family)
