"""DuckDB, through its native driver and catalog functions, since SQLAlchemy has no dialect for it."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.limits import refuse_oversize
from tree_assets.io.databases.base import OpenDatabase
from tree_assets.io.databases.catalog import Catalog, Family, SqlColumn, SqlKey, SqlTable
from tree_assets.io.databases.ddl import Ddl

_FAMILIES: dict[str, Family] = {
    r".*\[\]": "list",
    "BOOLEAN": "boolean",
    "U?(TINY|SMALL|BIG)INT|U?INTEGER": "integer",
    "FLOAT|DOUBLE": "float",
    r"DECIMAL\(.*\)|U?HUGEINT": "decimal",
    r"VARCHAR|ENUM\(.*\)": "text",
    "UUID": "uuid",
    "DATE": "date",
    "TIME": "time",
    "TIMESTAMP(_[MN]?S)?": "timestamp",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
    "BLOB": "binary",
    "JSON": "json",
}
_MAX_ADVANCE = 100_000_000  # A sequence is never advanced further, since it would not reach such keys in use.
_IN_CURRENT_SCHEMA = "database_name = current_database() and schema_name = current_schema()"
_SETTINGS: Any = {"autoinstall_known_extensions": False, "storage_compatibility_version": "v1.0.0"}


@contextmanager
def opened_duckdb(path: Path, schema: str | None, writing: bool) -> Iterator["DuckDb"]:
    try:
        with duckdb.connect(path, read_only=not writing, config=_SETTINGS) as connection:
            yield DuckDb(connection, schema, writing)
    except duckdb.Error as error:
        raise TreeAssetsError(
            f"The database in {path.name} failed: {str(error).splitlines()[0].rstrip('.')}."
        ) from None


class DuckDb(OpenDatabase):
    """A DuckDB file. Only a new file is written, and a failure discards it, so writing needs no transaction."""

    dialect = "duckdb"
    casts_to_text = True
    ddl = Ddl(postgresql.dialect, {"decimal": sa.Double(), "uuid": sa.Uuid(), "json": sa.JSON()}, has_cycles=False)

    def __init__(self, connection: duckdb.DuckDBPyConnection, schema: str | None, writing: bool) -> None:
        self._connection = connection
        if schema:
            self.run(f"use {self.quoted(schema)}")
        # In a copy, a view of a file would show that file's real rows. Without access to it, it cannot be created.
        self.run("set enable_external_access = false" if writing else "begin")

    def run(self, statement: str) -> list[Any]:
        return self._connection.execute(statement).fetchall()

    def query(self, statement: str, what: str) -> pa.Table:
        relation = self._connection.sql(statement)
        refuse_oversize(*relation.shape, what)
        return relation.to_arrow_table()

    def reflect(self) -> Catalog:
        tables = self.run(f"select table_name, sql from duckdb_tables() where {_IN_CURRENT_SCHEMA} order by 1")
        sequences = self.run(f"select sequence_name from duckdb_sequences() where {_IN_CURRENT_SCHEMA} order by 1")
        views = self.run(
            f"select view_name, sql from duckdb_views() where {_IN_CURRENT_SCHEMA} and not internal order by view_oid"
        )
        types = {name: f"create sequence {self.quoted(name)}" for (name,) in sequences}
        return Catalog(self.dialect, {name: self._table(name, sql) for name, sql in tables}, types, dict(views))

    def table_names(self) -> list[str]:
        return [name for (name,) in self.run(f"select table_name from duckdb_tables() where {_IN_CURRENT_SCHEMA}")]

    def tables(self, names: Collection[str]) -> dict[str, SqlTable]:
        return {name: table for name, table in self.reflect().tables.items() if name in names}

    def attempt(self, statements: Iterable[str]) -> bool:
        self.run("begin")
        try:
            for statement in statements:
                self.run(statement)
        except duckdb.Error:
            self.run("rollback")
            return False
        self.run("commit")
        return True

    def insert(self, group: Mapping[str, tuple[SqlTable, Iterable[pa.Table]]]) -> None:
        for name, (table, batches) in group.items():
            self_references = [key for key in table.foreign_keys if key.table == name]
            for batch in batches:
                self._connection.register("tree_assets_batch", batch)
                if self_references:
                    self._insert_by_generation(self.quoted(name), self_references)
                else:
                    self.run(f"insert into {self.quoted(name)} by name from tree_assets_batch")

    def commit(self) -> None:
        """Advance each sequence past the keys of its column. DuckDB has no `setval`, so `nextval` is called instead."""
        defaults = f"select table_name, column_name, column_default from duckdb_columns() where {_IN_CURRENT_SCHEMA}"
        for table, column, default in self.run(
            f"{defaults} and column_default like 'nextval(%' and data_type like '%INT%'"
        ):
            ((lacking,),) = self.run(f"select max({self.quoted(column)}) - {default} from {self.quoted(table)}")
            self.run(f"select max({default}) from range({min(max(lacking or 0, 0), _MAX_ADVANCE)})")

    def _insert_by_generation(self, table: str, keys: list[SqlKey]) -> None:
        """Insert parents before their children, since DuckDB finds a parent only among earlier statements' rows."""
        tests = []
        for key in keys:
            pairs = zip(map(self.quoted, key.columns), map(self.quoted, key.references), strict=True)
            same = " and ".join(f"waiting.{column} = parent.{referenced}" for column, referenced in pairs)
            empty = " or ".join(f"waiting.{self.quoted(column)} is null" for column in key.columns)
            tests.append(f"({empty} or exists (from {table} parent where {same}))")
        self.run("create or replace temporary table tree_assets_waiting as from tree_assets_batch")
        take = f"delete from tree_assets_waiting waiting where {' and '.join(tests)} returning *"
        while ready := self._connection.sql(take).to_arrow_table():
            self._connection.register("tree_assets_batch", ready)
            self.run(f"insert into {table} by name from tree_assets_batch")
        self.run(f"insert into {table} by name from tree_assets_waiting")  # DuckDB refuses any orphans.

    def _table(self, name: str, sql: str) -> SqlTable:
        def listed(what: str, catalog: str, order: str) -> list[Any]:
            query = (
                f"select {what} from duckdb_{catalog}() where {_IN_CURRENT_SCHEMA} and table_name = ? order by {order}"
            )
            return self._connection.execute(query, [name]).fetchall()

        parts = "constraint_type, constraint_column_names, referenced_table, referenced_column_names, expression"
        constraints = listed(parts, "constraints", "constraint_index")
        columns = listed(
            "column_name, data_type, is_nullable, numeric_precision, numeric_scale", "columns", "column_index"
        )
        indexes = listed("sql, is_unique, cast(expressions as varchar[])", "indexes", "index_name")
        names = {spelling: column for column, *_ in columns for spelling in (column, self.quoted(column))}
        unique = [
            [names[part] for part in parts]
            for _, is_unique, parts in indexes
            if is_unique and names.keys() >= set(parts)
        ]
        return SqlTable(
            columns=[self._column(sql, *column) for column in columns],
            primary_key=next((row[1] for row in constraints if row[0] == "PRIMARY KEY"), []),
            foreign_keys=[SqlKey(*row[1:4]) for row in constraints if row[0] == "FOREIGN KEY"],
            unique=[row[1] for row in constraints if row[0] == "UNIQUE"] + unique,
            checks=[row[4] for row in constraints if row[0] == "CHECK"],
            create=[sql, *(index[0] for index in indexes)],
        )

    def _column(self, sql: str, name: str, kind: str, nullable: bool, precision: int, scale: int) -> SqlColumn:
        family: Family = next((family for pattern, family in _FAMILIES.items() if re.fullmatch(pattern, kind)), "other")
        is_enum, spellings = family == "text" and kind != "VARCHAR", (f"({name}", f" {name}", self.quoted(name))
        return SqlColumn(
            name,
            family,
            nullable,
            digits=(precision, scale) if kind.startswith("DECIMAL") and family == "decimal" else None,
            values=self.run(f"select enum_range(null::{kind})")[0][0] if is_enum else [],
            generated=any(f"{spelling} {kind} GENERATED ALWAYS" in sql for spelling in spellings),
        )
