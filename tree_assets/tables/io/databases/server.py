"""A database that holds other rows too, and so can be a destination. A dialect overrides what standard SQL lacks."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import pyarrow as pa
import sqlalchemy as sa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.frames import case_matches
from tree_assets.tables.io.databases.base import Writable
from tree_assets.tables.io.databases.catalog import FINGERPRINTS, LONE, Catalog, SqlColumn, SqlKey, SqlTable
from tree_assets.tables.io.databases.ddl import Ddl
from tree_assets.tables.io.databases.reflection import Reflected

ROWS_AT_ONCE = 10_000


class Server(Reflected, Writable):
    """One schema of any database that SQLAlchemy knows."""

    takes_databases = False  # whether `to` can fill several tables of it
    is_rehearsal = False  # whether all will be rolled back, so that no row need be deleted
    query_dialect: str | None = None  # sqlglot's name for it
    _overriding = ""  # what lets an insert give a column that the database would number itself

    def __init__(self, connection: sa.Connection, schema: str | None = None, writing: bool = False) -> None:
        super().__init__(connection, schema)
        self._begin(writing)

    def _begin(self, writing: bool) -> None:
        self.ddl = Ddl(type(self.connection.dialect))
        if not writing:
            self.connection.execution_options(isolation_level="REPEATABLE READ")

    def reflect(self) -> Catalog:
        return Catalog(self.dialect, self.tables(self.table_names()), is_copy=self.is_copy())

    def table_names(self) -> list[str]:
        return sa.inspect(self.connection).get_table_names(self.schema)

    def resolve(self, name: str) -> str:
        """The name of the table that a statement with this name would reach. This schema becomes the table's."""
        if not sa.inspect(self.connection).has_table(name, self.schema):
            return name
        return case_matches([name], [*self.table_names(), *self.view_names()]).get(name, name)

    def view_names(self) -> list[str]:
        """The names that look like tables, but whose rows lie elsewhere."""
        return sa.inspect(self.connection).get_view_names(self.schema)

    def fingerprints(self) -> dict[str, str]:
        """What runs recorded of the rows that they wrote, if this role may read it."""
        query = f"select table_name, fingerprint from {self.qualified(FINGERPRINTS)}"
        return dict(self.run(query)) if FINGERPRINTS in self.table_names() and self.attempt([query]) else {}

    def is_copy(self) -> bool:
        """Whether a run has filled the schema, and not only a lone table in it."""
        names = self.fingerprints()
        return FINGERPRINTS in self.table_names() and not (names and all(name.startswith(LONE) for name in names))

    def reads(self, query: str | None, destination: Self, names: Collection[str]) -> bool:
        """Whether this source is, or its query reads, any of the destination's tables. Raises if it cannot tell."""
        home, names = destination._home().lower(), set(map(str.lower, names))
        if query is None:
            is_named = self._home().lower() == home
        else:
            is_named = any(schema.lower() == home and name.lower() in names for schema, name in self._read_by(query))
        return is_named and self._shares_rows_with(destination)

    def keys_from_outside(self, names: Collection[str]) -> list[tuple[str, SqlKey]]:
        """The foreign keys to these tables from any other, each with the quoted name of the table that has it."""
        others, folded = self.tables(set(self.table_names()) - set(names)), set(map(str.lower, names))
        return [
            (self.qualified(name), key)
            for name, table in others.items()
            for key in table.foreign_keys
            if key.table.lower() in folded
        ]

    def examine(self, catalog: Catalog, names: Collection[str]) -> None:
        """Raise if something particular to the dialect forbids filling these tables with the catalog's."""

    def required(self, name: str) -> list[str]:
        """The table's columns that an insert must give, since they are NOT NULL and have no default."""
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # for a type that it does not know
            columns = sa.inspect(self.connection).get_columns(self._stored_name(name), self.schema)
        filled = ("nullable", "default", "autoincrement", "identity", "computed")
        return [column["name"] for column in columns if not any(map(column.get, filled))]

    def try_inserting(self, name: str) -> None:
        """Insert no rows, which takes the same rights as inserting some."""
        stored = [column.name for column in self.tables([name])[name].columns if not column.generated]
        table, columns = self.qualified(name), self.quoted(*stored)
        self.run(f"insert into {table} ({columns}) {self._overriding} select {columns} from {table} where 1 = 0")

    def lock(self, names: Collection[str]) -> None:
        """Keep other sessions from writing to the tables, so that no row comes between the guard and the refill."""

    def create(self, name: str, tables: Mapping[str, SqlTable]) -> SqlTable:
        table = self.ddl.with_statements(name, tables, self.schema)
        self.run(*table.create)
        return table

    def drop(self, name: str) -> None:
        """Make way for a new table of this name."""
        self.run(f"drop table {self.qualified(name)}")

    @contextmanager
    def emptied(self, names: Collection[str], derived: Collection[str] = ()) -> Iterator[list[str]]:
        for name in names:
            self.run(f"delete from {self.qualified(name)}" + " where 1 = 0" * self.is_rehearsal)
        yield []

    def insert(self, group: Mapping[str, tuple[SqlTable, Iterable[pa.Table]]]) -> None:
        for name, (_, batches) in group.items():
            for part in parts_of(batches):
                # The keys are plain, since a driver would read % or : in a column's name as a parameter.
                columns = [sa.Column(column, key=f"c{j}") for j, column in enumerate(part.column_names)]
                table = sa.Table(self._stored_name(name), sa.MetaData(), *columns, schema=self.schema)
                self.connection.execute(table.insert(), part.rename_columns(table.columns.keys()).to_pylist())

    def holds(self, name: str, table: SqlTable, batches: Iterable[pa.Table]) -> bool:
        """Whether the table has just these rows. They are put in a temporary table, which rounds them as it did."""
        trial = "tree_assets_trial"
        columns = [column for column in table.columns if not column.generated]
        selection = f"select {self.quoted(*(column.name for column in columns))} from {self.qualified(name)}"
        compared = ", ".join(map(self._compared, columns))
        savepoint = self.connection.begin_nested()
        try:
            self.run(f"create temporary table {self.qualified(trial)} as {selection} where 1 = 0")
            self.insert({trial: (table, batches)})
            return len({self._digest(f"(select {compared} from {self.qualified(n)})") for n in (name, trial)}) == 1
        except sa.exc.DBAPIError:
            return False
        finally:
            savepoint.rollback()
            self._drop_temporary(trial)

    def forget(self, name: str) -> None:
        """Delete a table's fingerprint."""
        record = sa.table(FINGERPRINTS, sa.column("table_name"), schema=self.schema)
        self.connection.execute(record.delete().where(record.c.table_name == name))

    def scrub(self) -> None:
        """Erase what the database still keeps of rows that were deleted."""

    def close(self) -> None:
        """Remove what a rollback would leave."""

    def _compared(self, column: SqlColumn) -> str:
        """The expression by which a column's values are compared with those of a stored copy."""
        return self.quoted(column.name)

    def _drop_temporary(self, name: str) -> None:
        """A rollback has dropped it, unless the dialect's changes of schema are outside transactions."""

    def _home(self) -> str:
        return self.schema or self.connection.dialect.default_schema_name or ""

    def _shares_rows_with(self, destination: Self) -> bool:
        raise TreeAssetsError("It has a table of the same name, and may be the same database.")

    def _read_by(self, query: str) -> set[tuple[str, str]]:
        """The schema and name of each table that the query names, directly or through views."""
        inspector, found, waiting = sa.inspect(self.connection), set[tuple[str, str]](), [(self._home(), query)]
        while waiting:
            for schema, name in self._named_in(*waiting.pop()) - found:
                found.add((schema, name))
                if name.lower() in map(str.lower, inspector.get_view_names(schema)):
                    waiting.append((schema, inspector.get_view_definition(name, schema)))
                elif not self._holds_its_rows(schema, name):
                    raise TreeAssetsError(f"It reads {name!r}, whose rows may lie in another table.")
        return found

    def _named_in(self, schema: str, query: str) -> set[tuple[str, str]]:
        import sqlglot

        try:
            tree = sqlglot.parse_one(query, self.query_dialect)
        except sqlglot.errors.SqlglotError:
            tree = None
        if tree is None or not tree.find(sqlglot.exp.Select):
            raise TreeAssetsError("Its query, or a view in it, could not be parsed.")
        if called := self._routines() & {call.name.lower() for call in tree.find_all(sqlglot.exp.Anonymous)}:
            raise TreeAssetsError(f"It calls {min(called)}(), which may read any table.")
        aliases, inspector = {cte.alias for cte in tree.find_all(sqlglot.exp.CTE)}, sa.inspect(self.connection)
        return {
            (table.db or schema, table.name)
            for table in tree.find_all(sqlglot.exp.Table)
            if table.name and (table.db or table.name not in aliases or inspector.has_table(table.name, schema))
        }

    def _holds_its_rows(self, schema: str, name: str) -> bool:
        return sa.inspect(self.connection).has_table(name, schema)

    def _routines(self) -> set[str]:
        """The names of the functions that users have stored, in lower case."""
        return {name.lower() for (name,) in self.run("select routine_name from information_schema.routines")}


def parts_of(batches: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    """The rows in parts that are small enough to turn into Python's values."""
    return (part for batch in batches for part in batch.to_batches(ROWS_AT_ONCE) if len(part))
