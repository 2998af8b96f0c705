"""The statements that create a table with its columns, keys and unique constraints, in any dialect."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

from tree_assets.io.databases.catalog import Family, SqlColumn, SqlKey, SqlTable, load_order

Locator = Callable[[str], tuple[str | None, str]]  # from a table's name to its schema and its name there

_STANDARD_TYPES: Mapping[Family, TypeEngine] = {
    "boolean": sa.Boolean(),
    "integer": sa.BigInteger(),
    "float": sa.Double(),
    "decimal": sa.Numeric(),
    "date": sa.Date(),
    "time": sa.Time(),
    "timestamp": sa.DateTime(),
    "timestamptz": sa.DateTime(timezone=True),
    "interval": sa.Interval(),
    "binary": sa.LargeBinary(),
    "text": sa.Text(),
}


@dataclass(frozen=True)
class Ddl:
    """The DDL of one dialect. A column for which the dialect has no type is declared as text."""

    dialect: Callable[..., sa.Dialect]
    types: Mapping[Family, TypeEngine] = field(default_factory=dict)  # the types that differ from the standard
    max_digits: int = 38
    has_arrays: bool = False
    adds_keys_later: bool = False  # whether foreign keys are added by ALTER TABLE, once all tables exist
    has_cycles: bool = True  # whether tables can refer to each other
    # This gives the type of a column that needs another than its family's. It is told whether the column is in a key.
    exception: Callable[[SqlColumn, bool], TypeEngine | None] = lambda column, is_key: None
    options: Mapping[str, Any] = field(default_factory=dict)  # SQLAlchemy's keyword arguments for a table

    def text(self, statement: Any) -> str:
        """Compile a SQLAlchemy statement to text, without treating any % or : as a parameter."""
        return str(statement.compile(dialect=self.dialect(paramstyle="named")))

    def with_statements(self, name: str, tables: Mapping[str, SqlTable], locate: Locator) -> SqlTable:
        """Give the table `name` with the statements that create it and add its foreign keys."""
        table, metadata = tables[name], sa.MetaData()
        keys = [key for key in table.foreign_keys if self._can_declare(name, key, tables)]
        declared = {
            other: self._table(*locate(other), tables[other], metadata)
            for other in {name, *(key.table for key in keys)}
        }
        constraints = [
            sa.ForeignKeyConstraint(key.columns, [declared[key.table].c[column] for column in key.references])
            for key in keys
        ]
        for constraint in constraints:
            declared[name].append_constraint(constraint)
        later = constraints if self.adds_keys_later else []
        create = sa.schema.CreateTable(declared[name], include_foreign_key_constraints=[] if later else None)
        constrain = [self.text(sa.schema.AddConstraint(constraint)) for constraint in later]
        return replace(table, create=[self.text(create)], constrain=constrain)

    def _table(self, schema: str | None, name: str, table: SqlTable, metadata: sa.MetaData) -> sa.Table:
        keys = set(table.primary_key).union(*table.unique, *(key.columns for key in table.foreign_keys))
        types = [self.exception(column, column.name in keys) or self._type(column) for column in table.columns]
        columns = [
            sa.Column(column.name, sql_type, nullable=column.nullable, autoincrement=False, quote=True)
            for column, sql_type in zip(table.columns, types, strict=True)
        ]
        unique = [sa.UniqueConstraint(*names) for names in table.unique]
        primary_key = sa.PrimaryKeyConstraint(*table.primary_key)
        return sa.Table(name, metadata, *columns, primary_key, *unique, schema=schema, quote=True, **self.options)

    def _type(self, column: SqlColumn) -> TypeEngine:
        if column.digits and 0 <= column.digits[1] <= column.digits[0] <= self.max_digits:
            return sa.Numeric(*column.digits)
        if column.bounds and column.bounds[1] >= 2**63:
            return sa.Numeric(20, 0)
        if column.length and column.family == "text":
            return sa.String(column.length)
        if column.item and self.has_arrays:
            return sa.ARRAY(self._type(SqlColumn(column.name, column.item)))
        types = {**_STANDARD_TYPES, **self.types}
        return types.get(column.family, types["text"])

    def _can_declare(self, name: str, key: SqlKey, tables: Mapping[str, SqlTable]) -> bool:
        parent = tables.get(key.table)
        if not parent or set(key.references) not in map(set, [parent.primary_key, *parent.unique]):
            return False
        return self.has_cycles or not any({name, key.table} <= set(group) for group in load_order(tables))
