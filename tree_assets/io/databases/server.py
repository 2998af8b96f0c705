"""A database that is reached through SQLAlchemy and can be a destination, written in standard SQL."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.columns import case_matches
from tree_assets.io.databases.base import OpenDatabase
from tree_assets.io.databases.catalog import FINGERPRINTS, LONE, Catalog, SqlColumn, SqlKey, SqlTable
from tree_assets.io.databases.ddl import Ddl
from tree_assets.io.databases.location import Location
from tree_assets.io.databases.reflection import reflect_tables
from tree_assets.io.sql import ROWS_AT_ONCE, fetched, streamed


class Server(OpenDatabase):
    """Some schemas of any database that SQLAlchemy knows. A dialect's subclass overrides what is not standard SQL."""

    takes_databases = False  # whether `to` can fill a whole schema, and not only one table
    has_schemas = True
    is_dry_run = False  # whether the transaction will be rolled back, so that no row needs deleting
    url_options: Mapping[str, str] = {}  # what the driver is told as it connects
    _overriding = ""  # the clause that lets an insert set an identity column
    _index_options: Mapping[str, Any] = {}  # the dialect's options for reflecting indexes

    def __init__(self, connection: sa.Connection, location: Location, writing: bool) -> None:
        self.connection, self.dialect = connection, connection.dialect.name.replace("mariadb", "mysql")
        self.schema, self.other_schemas = location.schema, location.other_schemas
        self._begin(writing)

    def _begin(self, writing: bool) -> None:
        self.ddl = Ddl(type(self.connection.dialect))
        if not writing:
            self.connection.execution_options(isolation_level="REPEATABLE READ")

    def run(self, statement: str) -> list[Any]:
        result = self.connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        return list(result) if result.returns_rows else []

    def rows(self, query: str, **parameters: object) -> list[Any]:
        """Fetch the rows of a query that has `:named` parameters."""
        return list(self.connection.execute(sa.text(query), parameters))

    def query(self, statement: str, what: str) -> Iterator[pa.Table]:
        return fetched(streamed(self.connection, statement), what, self._scratch)

    def quoted(self, *names: str) -> str:
        preparer = self.connection.dialect.identifier_preparer
        end = preparer.final_quote
        return ", ".join(preparer.initial_quote + name.replace(end, 2 * end) + end for name in names)

    def qualified(self, name: str) -> str:
        return super().qualified(self._stored_name(name))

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

    def tables(self, names: Collection[str]) -> dict[str, SqlTable]:
        tables: dict[str, SqlTable] = {}
        for schema in self.schemas:
            chosen = [name for home, name in map(self.locate, names) if home == schema]
            tables |= reflect_tables(self.connection, schema, chosen, self.named, **self._index_options)
        return tables

    def named(self, schema: str | None, table: str) -> str:
        return super().named(schema or self.schema, table)  # The inspector gives None for the current schema.

    def reflect(self) -> Catalog:
        tables, schemas = self.tables(self.table_names()), list(filter(None, self.schemas))
        return Catalog(self.dialect, tables, is_copy=self.is_copy(), schemas=schemas)

    def table_names(self) -> list[str]:
        return self._in_each_schema(sa.inspect(self.connection).get_table_names)

    def resolve(self, name: str) -> str:
        """Resolve a table's name as a statement would. A dialect with a search path also moves to its schema."""
        if not sa.inspect(self.connection).has_table(name, self.schema):
            return name
        return case_matches([name], [*self.table_names(), *self.view_names()]).get(name, name)

    def view_names(self) -> list[str]:
        """The names of views, and of other relations whose rows are stored elsewhere."""
        return self._in_each_schema(sa.inspect(self.connection).get_view_names)

    def fingerprints(self) -> dict[str, str]:
        """The fingerprint that a run recorded for each table that it wrote. Empty if this role may not read them."""
        query = f"select table_name, fingerprint from {self.qualified(FINGERPRINTS)}"
        return dict(self.run(query)) if FINGERPRINTS in self.table_names() and self.attempt([query]) else {}

    def is_copy(self) -> bool:
        """Whether a run has filled the schema, and not only a lone table in it."""
        names = self.fingerprints()
        return FINGERPRINTS in self.table_names() and not (names and all(name.startswith(LONE) for name in names))

    def reads(self, query: str | None, destination: Self, names: Collection[str]) -> bool:
        """Tell whether this source, or its query, reads any of the destination's tables. Raise if that is unknown."""

        def located(server: Server, name: str) -> tuple[str, str]:
            schema, table = server.locate(name)
            return (schema or server._current_schema()).lower(), table.lower()

        if query is None:
            read, written = (
                {(name or side._current_schema()).lower() for name in side.schemas} for side in (self, destination)
            )
            is_named = bool(read & written)
        else:
            tables = {located(destination, name) for name in names}
            is_named = any((schema.lower(), name.lower()) in tables for schema, name in self._tables_read_by(query))
        return is_named and self._shares_rows_with(destination)

    def keys_from_outside(self, names: Collection[str]) -> list[tuple[str, SqlKey]]:
        """The foreign keys that refer to these tables from other ones, each with its table's quoted name."""
        others, folded = self.tables(set(self.table_names()) - set(names)), set(map(str.lower, names))
        return [
            (self.qualified(name), key)
            for name, table in others.items()
            for key in table.foreign_keys
            if key.table.lower() in folded
        ]

    def refuse_unwritable(self, catalog: Catalog, names: Collection[str]) -> None:
        """Raise if a limit of the dialect prevents filling these tables with those of the catalog."""

    def required_columns(self, name: str) -> list[str]:
        """The table's columns that an insert must give, since they are NOT NULL and have no default."""
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # It warns of unknown types.
            columns = sa.inspect(self.connection).get_columns(*self.locate(self._stored_name(name))[::-1])
        filled = ("nullable", "default", "autoincrement", "identity", "computed")
        return [column["name"] for column in columns if not any(map(column.get, filled))]

    def try_inserting(self, name: str) -> None:
        """Insert zero rows, which needs the same privileges as a real insert."""
        stored = [column.name for column in self.tables([name])[name].columns if not column.generated]
        table, columns = self.qualified(name), self.quoted(*stored)
        self.run(f"insert into {table} ({columns}) {self._overriding} select {columns} from {table} where 1 = 0")

    def run_for_user(self, statement: str) -> None:
        """Run a statement of the user's script."""
        self.run(statement)

    def why_not_undone(self, words: list[str]) -> str | None:
        """Give the reason why a rollback would not undo the statement that has these words, if there is one."""
        return None

    def reset_session(self) -> None:
        """Set what the writer of a whole database needs. The user's script may have changed it."""

    def lock(self, names: Collection[str]) -> None:
        """Lock the tables against writers, so that no row arrives between the checks and the refill."""

    def drop(self, name: str) -> None:
        """Drop a table so that a new one can take its name."""
        self.run(f"drop table {self.qualified(name)}")

    @contextmanager
    def emptied(self, names: Collection[str], derived: Collection[str] = ()) -> Iterator[list[str]]:
        for name in names:
            self.run(f"delete from {self.qualified(name)}" + " where 1 = 0" * self.is_dry_run)
        yield []

    def insert(self, group: Mapping[str, tuple[SqlTable, Iterable[pa.Table]]]) -> None:
        for name, (_, batches) in group.items():
            for part in parts_of(batches):
                # The parameters get plain names, since a driver would misread a % or a : in a column's name.
                columns = [sa.Column(column, key=f"c{j}") for j, column in enumerate(part.column_names)]
                schema, stored = self.locate(self._stored_name(name))
                table = sa.Table(stored, sa.MetaData(), *columns, schema=schema)
                self.connection.execute(table.insert(), part.rename_columns(table.columns.keys()).to_pylist())

    def has_same_rows(self, name: str, table: SqlTable, batches: Iterable[pa.Table]) -> bool:
        """Tell whether the table holds exactly these rows.

        They are first inserted into a temporary table with the same columns, so that both sides are rounded alike.
        """
        temporary = "tree_assets_trial"
        columns = [column for column in table.columns if not column.generated]
        selection = f"select {self.quoted(*(column.name for column in columns))} from {self.qualified(name)}"
        compared = ", ".join(map(self._compared, columns))
        savepoint = self.connection.begin_nested()
        try:
            self.run(f"create temporary table {self.qualified(temporary)} as {selection} where 1 = 0")
            self.insert({temporary: (table, batches)})
            return len({self._digest(f"(select {compared} from {self.qualified(n)})") for n in (name, temporary)}) == 1
        except sa.exc.DBAPIError:
            return False
        finally:
            savepoint.rollback()
            self._drop_temporary(temporary)

    def delete_fingerprint(self, name: str) -> None:
        """Delete the fingerprint that is recorded for a table."""
        record = sa.table(FINGERPRINTS, sa.column("table_name"), schema=self.schema)
        self.connection.execute(record.delete().where(record.c.table_name == name))

    def scrub(self) -> None:
        """Erase what the database still keeps of rows that were deleted."""

    def close(self) -> None:
        """Drop anything that a rollback would leave behind."""

    def _identifiers(self, catalog: Catalog) -> list[str]:
        """The names of the catalog's tables, without their schemas, and of their columns."""
        return [part for name, table in catalog.tables.items() for part in (self.locate(name)[1], *table.names)]

    def _in_each_schema(self, list_names: Callable[[str | None], Iterable[str]]) -> list[str]:
        return [self.named(schema, name) for schema in self.schemas for name in list_names(schema)]

    def _stored_name(self, name: str) -> str:
        """The name that a table has until the commit."""
        return name

    def _streamed(self, statement: str) -> Iterable[Any]:
        return streamed(self.connection, statement)

    def _compared(self, column: SqlColumn) -> str:
        """The expression by which a column's values are compared with those of a stored copy."""
        return self.quoted(column.name)

    def _drop_temporary(self, name: str) -> None:
        """Drop a temporary table in a dialect where the rollback has not done so."""

    def _current_schema(self) -> str:
        return self.schema or self.connection.dialect.default_schema_name or ""

    def _shares_rows_with(self, destination: Self) -> bool:
        raise TreeAssetsError("It has a table of the same name, and may be the same database.")

    def _tables_read_by(self, query: str) -> set[tuple[str, str]]:
        """The schema and name of each table that the query names, directly or through views."""
        inspector = sa.inspect(self.connection)
        found = set[tuple[str, str]]()
        waiting = [(self._current_schema(), query)]
        while waiting:
            for schema, name in self._tables_named_in(*waiting.pop()) - found:
                found.add((schema, name))
                if name.lower() in map(str.lower, inspector.get_view_names(schema)):
                    waiting.append((schema, inspector.get_view_definition(name, schema)))
                elif not self._is_base_table(schema, name):
                    raise TreeAssetsError(f"It reads {name!r}, whose rows may lie in another table.")
        return found

    def _tables_named_in(self, schema: str, query: str) -> set[tuple[str, str]]:
        import sqlglot

        from tree_assets.rules.tokens import parse_sql

        try:
            tree = parse_sql(query, self.dialect)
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

    def _is_base_table(self, schema: str, name: str) -> bool:
        return sa.inspect(self.connection).has_table(name, schema)

    def _routines(self) -> set[str]:
        """The names of the functions that users have stored, in lower case."""
        return {name.lower() for (name,) in self.run("select routine_name from information_schema.routines")}


def parts_of(batches: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    """Split the rows into parts that are small enough to convert to Python values."""
    return (part for batch in batches for part in batch.to_batches(ROWS_AT_ONCE) if len(part))
