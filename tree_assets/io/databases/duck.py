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
from tree_assets.frames.limits import batch_rows, is_large, refuse_oversize
from tree_assets.io.databases.base import OpenDatabase
from tree_assets.io.databases.catalog import Catalog, Family, SqlColumn, SqlKey, SqlTable, integer_bounds
from tree_assets.io.databases.ddl import Ddl
from tree_assets.io.databases.location import Location
from tree_assets.io.sql import FIRST_DAY, LAST_DAY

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
_MEMORY_LIMIT = "1GB"  # for sorting a table as it is read
_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64}
_ALIAS = "tree_assets_file"  # Under its own name, a file would be confused with a schema of that name.
_SETTINGS: Any = {"autoinstall_known_extensions": False, "storage_compatibility_version": "v1.0.0"}


@contextmanager
def opened_duckdb(path: Path, location: Location, writing: bool) -> Iterator["DuckDb"]:
    try:
        with duckdb.connect(config=_SETTINGS) as connection:
            literal = str(path).replace("'", "''")
            connection.execute(f"attach '{literal}' as {_ALIAS}" + " (read_only)" * (not writing))
            yield DuckDb(connection, location, writing)
    except duckdb.Error as error:
        raise TreeAssetsError(
            f"The database in {path.name} failed: {str(error).splitlines()[0].rstrip('.')}."
        ) from None


class DuckDb(OpenDatabase):
    """A DuckDB file. Only a new file is written, and a failure discards it, so writing needs no transaction."""

    dialect = "duckdb"
    casts_to_text = True
    ddl = Ddl(postgresql.dialect, {"decimal": sa.Double(), "uuid": sa.Uuid(), "json": sa.JSON()}, has_cycles=False)
    special_values: Mapping[Family, Collection[str]] = {
        "float": ("nan", "-nan", "inf", "-inf"),
        **dict.fromkeys(("date", "timestamp", "timestamptz"), ("infinity", "-infinity")),
    }

    def __init__(self, connection: duckdb.DuckDBPyConnection, location: Location, writing: bool) -> None:
        self._connection = connection
        self.schema = location.schema or "main"
        self.other_schemas = location.other_schemas
        for schema in (self.schema, *self.other_schemas)[::-1]:
            if writing:
                self.run(f"create schema if not exists {_ALIAS}.{self.quoted(schema)}")
            self.run(f"use {_ALIAS}.{self.quoted(schema)}")
        # In a copy, a view of a file would show that file's real rows. Without access to it, it cannot be created.
        self.run("set enable_external_access = false" if writing else "begin")

    def run(self, statement: str) -> list[Any]:
        return self._connection.execute(statement).fetchall()

    def query(self, statement: str, what: str) -> Iterator[pa.Table]:
        relation = self._connection.sql(statement)
        rows, columns = relation.shape
        refuse_oversize(rows, columns, what)
        if is_large(rows, columns):
            yield from map(pa.table, relation.to_arrow_reader(batch_rows(columns)))
        else:
            yield relation.to_arrow_table()

    def spill_to(self, scratch: Path) -> None:
        self._connection.execute("set temp_directory = ?", [str(scratch / "duckdb")])
        self.run(f"set memory_limit = '{_MEMORY_LIMIT}'")

    def reflect(self) -> Catalog:
        tables, views = self._listed("table", "sql", "table_name"), self._listed("view", "sql", "view_oid")
        sequences = self._listed("sequence", "sql", "sequence_name")
        homes = self.run(
            f"select distinct schema_name from duckdb_tables() where database_name = '{_ALIAS}' order by 1"
        )
        return Catalog(
            self.dialect,
            {name: self._table(name, sql) for name, sql in tables},
            {name: f"create sequence {self.qualified(name)}" for name, _ in sequences},
            dict(views),
            schemas=list(map(str, self.schemas)),
            skipped_schemas=[schema for (schema,) in homes if schema not in self.schemas],
        )

    def table_names(self) -> list[str]:
        return [name for name, _ in self._listed("table", "sql", "table_name")]

    def create(self, name: str, tables: Mapping[str, SqlTable]) -> SqlTable:
        """DuckDB has no foreign key across schemas."""
        beside = {other: table for other, table in tables.items() if self.locate(other)[0] == self.locate(name)[0]}
        return super().create(name, beside)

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
                    self._insert_by_generation(self.qualified(name), self_references)
                else:
                    self.run(f"insert into {self.qualified(name)} by name from tree_assets_batch")

    def commit(self) -> None:
        """Advance each sequence past the keys of its column. DuckDB has no `setval`, so `nextval` is called instead."""
        for table, column, default, kind in self._listed(
            "table", "column_name, column_default, data_type", "1", "column"
        ):
            if str(default).startswith("nextval(") and "INT" in kind:
                self.run(f"use {self.quoted(str(self.locate(table)[0]))}")
                ((lacking,),) = self.run(f"select max({self.quoted(column)}) - {default} from {self.qualified(table)}")
                self.run(f"select max({default}) from range({min(max(lacking or 0, 0), _MAX_ADVANCE)})")

    def _selected(self, column: SqlColumn) -> str:
        """Read an infinite date as the first or last one, since Arrow would give it as a huge number."""
        name = self.quoted(column.name)
        if column.family not in ("date", "timestamp", "timestamptz"):
            return super()._selected(column)
        first, last = (f"cast('{day}' as {column.family})" for day in (FIRST_DAY, LAST_DAY))
        return f"case when isinf({name}) then if({name} = 'infinity', {last}, {first}) else {name} end"

    def _cast(self, text: str, declared_type: str) -> str | None:
        try:  # On a connection of its own, an error does not end the snapshot.
            with self._connection.cursor() as cursor:
                return cursor.execute(f"select cast(cast(? as {declared_type}) as text)", [text]).fetchall()[0][0]
        except duckdb.Error:
            return None

    def _listed(self, kind: str, parts: str, order: str, catalog: str | None = None) -> list[Any]:
        """List the name of each object of a kind in the open schemas, with some parts of its row in a catalog."""
        query = (
            f"select schema_name, {kind}_name, {parts} from duckdb_{catalog or kind}s() "
            f"where database_name = '{_ALIAS}' and list_contains(?, schema_name) order by {order}"
        )
        rows = self._connection.execute(query, [self.schemas]).fetchall()
        return [(self.named(schema, name), *rest) for schema, name, *rest in rows]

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
            place = f"database_name = '{_ALIAS}' and schema_name = ? and table_name = ?"
            query = f"select {what} from duckdb_{catalog}() where {place} order by {order}"
            return self._connection.execute(query, self.locate(name)).fetchall()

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
            foreign_keys=[
                SqlKey(row[1], self.named(self.locate(name)[0], row[2]), row[3])
                for row in constraints
                if row[0] == "FOREIGN KEY"
            ],
            unique=[row[1] for row in constraints if row[0] == "UNIQUE"] + unique,
            checks=[row[4] for row in constraints if row[0] == "CHECK"],
            create=[sql, *(index[0] for index in indexes)],
        )

    def _column(self, sql: str, name: str, kind: str, nullable: bool, precision: int, scale: int) -> SqlColumn:
        family: Family = next((family for pattern, family in _FAMILIES.items() if re.fullmatch(pattern, kind)), "other")
        is_enum, spellings = family == "text" and kind != "VARCHAR", (f"({name}", f" {name}", self.quoted(name))
        column = SqlColumn(
            name,
            family,
            nullable,
            digits=(precision, scale) if kind.startswith("DECIMAL") and family == "decimal" else None,
            values=self.run(f"select enum_range(null::{kind})")[0][0] if is_enum else [],
            bounds=integer_bounds(_BITS[kind.lstrip("U")], kind[0] != "U") if family == "integer" else None,
            generated=any(f"{spelling} {kind} GENERATED ALWAYS" in sql for spelling in spellings),
        )
        return self.with_placeholder(column, kind)
