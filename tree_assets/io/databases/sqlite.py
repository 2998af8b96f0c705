"""SQLite. Foreign keys are off unless a connection turns them on, so emptying a table cascades to no other."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from tree_assets.core.errors import TreeAssetsError
from tree_assets.io.databases.catalog import Catalog, Family, SqlColumn, SqlKey, SqlTable
from tree_assets.io.databases.ddl import Ddl
from tree_assets.io.databases.reflection import with_checked_json
from tree_assets.io.databases.server import Server, parts_of
from tree_assets.io.sql import streamed


class _Untyped(sa.types.UserDefinedType):
    def get_col_spec(self, **_: Any) -> str:
        return ""


def _exception(column: SqlColumn, is_key: bool) -> sa.types.TypeEngine | None:
    """Leave a column of wide integers without a type, since a numeric one would round them to floats."""
    is_wide = column.digits[1] == 0 and column.digits[0] > 18 if column.digits else is_key
    is_unsigned = column.bounds and column.bounds[1] >= 2**63
    return _Untyped() if is_unsigned or (column.family == "decimal" and is_wide) else None


# The name of a type sets the column's affinity, and an unknown name would turn some texts into numbers.
_DDL = Ddl(
    sqlite.dialect,
    {"integer": sa.Integer(), "timestamp": sa.TIMESTAMP(), "timestamptz": sa.TIMESTAMP(), "interval": sa.Text()},
    exception=_exception,
)
_COLLATIONS = """select c.name, upper(c.coll) from pragma_index_list(:name) i, pragma_index_xinfo(i.name) c
    where i."unique" and not i.partial and c.key"""
_IGNORED = {"NOCASE": ["case"], "RTRIM": ["padding"]}
# A virtual table keeps its rows in tables with these endings.
_SHADOWS = ("config", "content", "data", "docsize", "idx", "node", "parent", "rowid", "segdir", "segments", "stat")
_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_EXTERNAL_CONTENT = re.compile(
    r"""\busing\s+fts[45]\b.*\bcontent\s*=\s*['"`\[]?[^\s'"`,)\]]""", re.IGNORECASE | re.DOTALL
)


class Sqlite(Server):
    ddl = _DDL
    enforces_keys = enforces_types = has_schemas = False
    takes_databases = True
    special_values: Mapping[Family, Collection[str]] = {"float": ("Inf", "-Inf")}
    _index_options: Mapping[str, Any] = {"include_auto_indexes": True}

    def _begin(self, writing: bool) -> None:
        for schema in set(self.schemas) - {None, "main"}:
            raise TreeAssetsError(f"A SQLite database has no schema {schema!r}. Remove it from the config.")
        self.schema = None
        if writing:
            self.run("pragma secure_delete = on")  # Otherwise the rows that are replaced stay in the file.

    def reflect(self) -> Catalog:
        objects, searches = self._objects(), self._names_of_type("virtual")
        return Catalog(
            self.dialect,
            self.tables(self.table_names()),
            extras={row.name: row.sql for row in objects if row.type in ("view", "trigger") or row.name in searches},
            notes=[f"{name!r} is a virtual table, so it holds only what it indexes of the copy." for name in searches],
            is_copy=self.is_copy(),
        )

    def table_names(self) -> list[str]:
        return self._names_of_type("table")

    def view_names(self) -> list[str]:
        return self._names_of_type("view", "virtual", "shadow")

    def tables(self, names: Collection[str]) -> dict[str, SqlTable]:
        tables, objects = super().tables(names), self._objects()

        def completed(name: str, table: SqlTable) -> SqlTable:
            statements = [
                row.sql for row in objects if row.type in ("table", "index") and row.tbl_name.lower() == name.lower()
            ]
            keys = [_resolved(key, table, tables) for key in table.foreign_keys]
            ignored = {column: _IGNORED[how] for column, how in self.rows(_COLLATIONS, name=name) if how in _IGNORED}
            columns = [replace(column, ignores=ignored.get(column.name, [])) for column in table.columns]
            return with_checked_json(replace(table, columns=columns, foreign_keys=keys, create=statements))

        return {name: completed(name, table) for name, table in tables.items()}

    def reads(self, query: str | None, destination: Self, names: Collection[str]) -> bool:
        """Check that it is the same file, and that the compiled query opens one of the tables or their indexes."""
        if not (destination._file().is_file() and self._file().samefile(destination._file())):
            return False
        if query is None:
            return True
        owners = {row.rootpage: row.tbl_name for row in self.run("select * from sqlite_master")}
        # The authorizer sees what a search index reads once it runs, but not a table that is only joined with USING.
        with self._accesses() as accesses:
            program = self.run(f"explain {query}")
            with streamed(self.connection, query) as rows:
                rows.fetchone()
        read = {table for action, table, _ in accesses if action == sqlite3.SQLITE_READ}
        read.update(owners.get(step.p2, "") for step in program if step.opcode in ("OpenRead", "ReopenIdx"))
        return bool(set(map(str.lower, names)) & set(map(str.lower, read)))

    def create_view_or_trigger(self, name: str, statement: str, readable: Collection[str]) -> bool:
        """Also query a new view, since SQLite accepts a view of a table that does not exist."""
        is_view = statement.lower().split()[1] == "view"
        return self.attempt([statement, *[f"select * from {self.quoted(name)} limit 0"] * is_view])

    @contextmanager
    def emptied(self, names: Collection[str], derived: Collection[str] = ()) -> Iterator[list[str]]:
        """A search index is rebuilt from its content table, or else emptied and filled by its own triggers."""
        objects, folded = self._objects(), set(map(str.lower, names))
        triggers = {row.name: row.sql for row in objects if row.type == "trigger" and row.tbl_name.lower() in folded}
        virtual = self._names_of_type("virtual")
        searches = {row.name: row.sql for row in objects if row.type == "table" and row.name in virtual}
        rebuilt = {name for name, statement in searches.items() if _EXTERNAL_CONTENT.search(statement)}
        written = self._written_by_triggers(names) if searches else {}
        cleared = searches.keys() & set(derived).union(*written.values()) - rebuilt
        index_triggers = [name for name in triggers if written.get(name) and written[name] <= cleared]
        for trigger in triggers:
            self.run(f"drop trigger {self.quoted(trigger)}")
        for name in names:
            self.run(f"delete from {self.quoted(name)}")
        stale = [name for name in cleared if not self.attempt([f"drop table {self.quoted(name)}", searches[name]])]
        for trigger in index_triggers:
            self.run(triggers[trigger])
        yield stale
        for trigger in index_triggers:  # They fire in the order of their creation, so all are created again.
            self.run(f"drop trigger {self.quoted(trigger)}")
        for statement in triggers.values():
            self.run(statement)
        for name in rebuilt:
            if not self.attempt([f"insert into {self.quoted(name)} ({self.quoted(name)}) values ('rebuild')"]):
                stale.append(name)

    def insert(self, group: Mapping[str, tuple[SqlTable, Iterable[pa.Table]]]) -> None:
        for name, (_, batches) in group.items():
            for part in parts_of(batches):
                columns, places = self.quoted(*part.column_names), ", ".join("?" * part.num_columns)
                # "or abort" overrides a table's "on conflict" clause, which could drop rows silently.
                statement = f"insert or abort into {self.quoted(name)} ({columns}) values ({places})"
                self.connection.exec_driver_sql(statement, list(zip(*map(_cells, part.columns), strict=True)))

    def scrub(self) -> None:
        """Write zeros over the free pages. VACUUM would too, but outside the transaction, and it renumbers rows."""
        self.attempt(["delete from sqlite_stat4"])  # It holds samples of each index.
        ((free,),), ((size,),) = self.run("pragma freelist_count"), self.run("pragma page_size")
        if free:
            self.run(
                f"create table tree_assets_filler as with recursive pages (n) as (select 1 union all "
                f"select n + 1 from pages where n < {free}) select zeroblob({size * 3 // 4}) from pages"
            )
            self.run("drop table tree_assets_filler")

    def commit(self) -> None:
        super().commit()
        with suppress(sa.exc.DBAPIError):  # Until a checkpoint, a file with a write-ahead log has its old pages.
            self.run("pragma wal_checkpoint(truncate)")

    def _compared(self, column: SqlColumn) -> str:
        """Ignore a fraction of zero seconds, which the first release wrote as `.000000`."""
        name = self.quoted(column.name)
        return f"replace({name}, '.000000', '')" if column.family in ("time", "timestamp") else name

    def _written_by_triggers(self, names: Collection[str]) -> dict[str, set[str]]:
        """Find the tables that each trigger writes to, by compiling statements that would fire it."""
        changes = [
            statement
            for name, table in self.tables(names).items()
            for columns in [self.quoted(*(column.name for column in table.columns if not column.generated))]
            for statement in (
                f"insert into {self.quoted(name)} default values",
                f"update {self.quoted(name)} set ({columns}) = ({columns})",
                f"delete from {self.quoted(name)}",
            )
        ]
        with self._accesses() as accesses:
            for statement in changes:
                self.attempt([f"explain {statement}"])
        written = defaultdict(set)
        for action, table, trigger in accesses:
            if trigger and action in _WRITES:
                written[trigger].add(table)
        return written

    @contextmanager
    def _accesses(self) -> Iterator[list[tuple[int, str, str | None]]]:
        """Record the action, table and trigger of each access by the statements that are compiled in the block."""
        accesses: list[tuple[int, str, str | None]] = []

        def note(action: int, table: str, _column: object, _schema: object, trigger: str | None) -> int:
            accesses.append((action, table, trigger))
            return sqlite3.SQLITE_OK

        self.connection.connection.set_authorizer(note)
        try:
            yield accesses
        finally:
            self.connection.connection.set_authorizer(None)

    def _names_of_type(self, *kinds: str) -> list[str]:
        """List tables and views as `pragma table_list` would, which SQLite has only since 3.37."""
        types = {
            row.name: "virtual" if row.sql.upper().startswith("CREATE VIRTUAL") else row.type
            for row in self._objects()
            if row.type in ("table", "view") and not row.name.startswith("sqlite_")
        }
        shadows = {f"{name}_{ending}" for name, kind in types.items() if kind == "virtual" for ending in _SHADOWS}
        types |= {name: "shadow" for name in shadows if types.get(name) == "table"}
        return [name for name, kind in types.items() if kind in kinds]

    def _objects(self) -> list[Any]:
        return self.run("select * from sqlite_master where sql is not null order by type != 'table', rowid")

    def _file(self) -> Path:
        return Path(self.run("pragma database_list")[0].file)


def _resolved(key: SqlKey, child: SqlTable, tables: Mapping[str, SqlTable]) -> SqlKey:
    """Give a foreign key the letter case of the definitions. If it names no parent columns, use the primary key."""

    def spelt(names: Iterable[str], known: Iterable[str]) -> list[str]:
        cases = {name.lower(): name for name in known}
        return [cases.get(name.lower(), name) for name in names]

    (name,) = spelt([key.table], tables)
    parent = tables.get(name, SqlTable())
    return SqlKey(spelt(key.columns, child.names), name, spelt(key.references or parent.primary_key, parent.names))


def _cells(column: pa.Array) -> list[Any]:
    """Convert values for the driver. What SQLite has no type for goes as text, which a numeric column may convert."""
    values = column.to_pylist()
    if pa.types.is_temporal(column.type):
        return [None if value is None else str(value) for value in values]
    if pa.types.is_decimal(column.type) or pa.types.is_uint64(column.type):
        return [None if value is None else int(value) if _is_int64(value) else str(value) for value in values]
    return values


def _is_int64(number: Decimal | int) -> bool:
    return -(2**63) <= number < 2**63 and "." not in str(number)
