"""MySQL and MariaDB. No change of a schema can be rolled back there, but one RENAME of several tables is atomic.

So rows are replaced in a transaction where the engine has them, and otherwise filled under another name and renamed at
the commit. A missing table is created empty, before that transaction, and dropped again if it does not commit.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self
from uuid import uuid4

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from tree_assets.core.errors import TreeAssetsError, listed
from tree_assets.io.databases.catalog import Catalog, Family, SqlColumn, SqlKey, SqlTable
from tree_assets.io.databases.ddl import Ddl
from tree_assets.io.databases.mysql_catalog import FIRST_SCHEMA, spelt, with_exact_types, with_statements
from tree_assets.io.databases.server import Server
from tree_assets.io.databases.staging import StagingServer

_KEY_LENGTH = 255  # An index has room for three such texts.
_NAME_LENGTH = 64


def _exception(column: SqlColumn, is_key: bool) -> sa.types.TypeEngine | None:
    """A key needs a length, and a collation that keeps apart what the source does. A row has room for few varchars."""
    if is_key and column.family == "binary":
        return mysql.VARBINARY(_KEY_LENGTH)
    if is_key and column.family in ("text", "uuid", "timestamptz", "interval", "range", "other"):
        return mysql.VARCHAR(min(column.length or _KEY_LENGTH, _KEY_LENGTH), collation="utf8mb4_bin")
    return mysql.LONGTEXT() if column.family == "text" and (column.length or 0) > _KEY_LENGTH else None


_DDL = Ddl(
    mysql.dialect,
    {
        "text": mysql.LONGTEXT(),
        "timestamptz": mysql.LONGTEXT(),
        "interval": mysql.LONGTEXT(),
        "timestamp": mysql.DATETIME(fsp=6),
        "time": mysql.TIME(fsp=6),
        "binary": mysql.LONGBLOB(),
        "decimal": mysql.DECIMAL(65, 20),
        "json": mysql.JSON(),
    },
    max_digits=65,
    adds_keys_later=True,
    exception=_exception,
    options={"mysql_charset": "utf8mb4"},
)
_KEYS = """select table_schema, table_name, column_name from information_schema.key_column_usage
    where referenced_table_schema = :schema and referenced_table_name = :name"""
_TRIGGERS = """select trigger_name from information_schema.triggers
    where event_object_schema = :schema and event_object_table = :name and event_manipulation <> 'UPDATE'"""
_ENGINES = """select table_name, lower(engine), transactions = 'YES' from information_schema.tables
    join information_schema.engines using (engine) where table_schema = :schema"""
_TRANSACTIONAL = ("insert", "replace", "update", "delete", "select", "with", "set", "do", "savepoint", "rollback")
_ZERO_DATE = "0000-00-00"
_REMOTE_ENGINES = {"federated", "mrg_myisam", "connect", "spider"}  # These store their rows in other tables.
_CLUSTER = "show variables where variable_name in ('wsrep_on', 'group_replication_group_name')"


class MySql(StagingServer):
    """A schema is what MySQL calls a database."""

    schema: str
    takes_databases = True
    special_values: Mapping[Family, Collection[str]] = {
        "date": [_ZERO_DATE],
        "timestamp": [f"{_ZERO_DATE} 00:00:00{fraction}" for fraction in ("", ".000", ".000000")],
    }
    url_options: Mapping[str, str] = {"sql_mode": "NO_ENGINE_SUBSTITUTION"}  # Other modes change how DDL is written.
    _text_type = "char"

    def _begin(self, writing: bool) -> None:
        super()._begin(writing)
        self.ddl, self.schema = _DDL, self._current_schema()
        self._created: list[tuple[str, str]] = []  # the kind and name of what to drop unless there is a commit
        self._is_mariadb = self.connection.dialect.is_mariadb  # type: ignore[attr-defined]
        for schema in filter(None, self.schemas[::-1]):
            self.run(f"use {self.quoted(schema)}")
        if writing:
            self._be_strict()

    def _be_strict(self) -> None:
        """Refuse a value that does not fit, which would be truncated, and accept the keys and dates that are zero."""
        self.run("set sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'")

    def reset_session(self) -> None:
        self._be_strict()
        self._use_utc()

    def _use_utc(self) -> None:
        """In a local zone, a TIMESTAMP would refuse the hour that is skipped in spring."""
        if not self.schema:
            raise TreeAssetsError("A MySQL URL must end with the name of its database, or else set `schema`.")
        self.run("set time_zone = '+00:00'")

    def reflect(self) -> Catalog:
        self._use_utc()
        self.run("start transaction with consistent snapshot, read only")
        catalog, engines = super().reflect(), self._engines()
        tables = {  # The statement of a table that is stored elsewhere would lead to the real rows.
            name: table if engines[name][0] in _REMOTE_ENGINES else with_statements(self, name, table)
            for name, table in catalog.tables.items()
        }
        views = {name: statement for name in Server.view_names(self) if (statement := self._view_statement(name))}
        unsafe = [name for name in tables if not engines[name][1]]
        note = f"The engine of {listed(unsafe)} has no transactions, so rows written during the read may not match."
        return replace(catalog, tables=tables, extras=views, notes=[note] * bool(unsafe))

    def tables(self, names: Collection[str]) -> dict[str, SqlTable]:
        return {
            name: with_exact_types(self, self._stored_name(name), table, self._is_mariadb)
            for name, table in super().tables(names).items()
        }

    def create(self, name: str, tables: Mapping[str, SqlTable]) -> SqlTable:
        if self.is_dry_run or name in self.table_names():
            return super().create(name, tables)
        table = Server.create(self, name, tables)
        self._created.append(("table", name))
        return table

    def create_as_declared(self, name: str, statement: str) -> bool:
        if is_created := self.attempt([statement]):
            self._created.append(("table", name))
        return is_created

    def constrain(self, statement: str) -> bool:
        return self.attempt([statement.replace(FIRST_SCHEMA, self.quoted(self.schema))])

    def create_view_or_trigger(self, name: str, statement: str, readable: Collection[str]) -> bool:
        """Create a view only if all the tables that it names are among `readable`, and it calls no stored function."""
        try:
            read = self._read_by_view(name, statement)
        except TreeAssetsError:
            return False
        with self._using(name):
            if is_created := read <= set(readable) and self.attempt([statement]):
                self._created.append(("view", name))
        return is_created

    def attempt(self, statements: Iterable[str]) -> bool:
        """Use no savepoint: DDL would release it, and in MySQL a failed statement does not abort the transaction."""
        try:
            for statement in statements:
                self.run(statement)
        except sa.exc.DBAPIError:
            return False
        return True

    def view_names(self) -> list[str]:
        return [*super().view_names(), *self._remote_tables()]

    def reads(self, query: str | None, destination: Self, names: Collection[str]) -> bool:
        is_read = super().reads(query, destination, names)
        for name in self._remote_tables() if query is None and not is_read else ():
            raise TreeAssetsError(f"It reads {name!r}, whose rows may lie in another table.")
        return is_read

    def keys_from_outside(self, names: Collection[str]) -> list[tuple[str, SqlKey]]:
        return [
            (f"{self.quoted(schema)}.{self.quoted(child)}", SqlKey([column], name, []))
            for name in names
            for schema, child, column in self._query_about(_KEYS, name)
            if self.named(schema, child) not in names
        ]

    def refuse_unwritable(self, catalog: Catalog, names: Collection[str]) -> None:
        for name in self._identifiers(catalog):
            if len(name) > _NAME_LENGTH:
                raise TreeAssetsError(
                    f"The name {name!r} is longer than the {_NAME_LENGTH} characters that MySQL allows. "
                    "Nothing was written. Shorten it."
                )
        for name in names:
            for (trigger,) in self._query_about(_TRIGGERS, name):
                raise TreeAssetsError(
                    f"The destination's table {name!r} has the trigger {trigger!r}, which could change other tables, "
                    "and MySQL cannot turn it off. Nothing was written. Drop the trigger, or name another table."
                )
        for view in catalog.extras.keys() & set(Server.view_names(self)):
            read = set[str]()
            with suppress(TreeAssetsError):
                read = self._read_by_view(view, self._view_statement(view))
            for table in sorted(read - {*self.table_names(), *self.view_names()}):
                raise TreeAssetsError(
                    f"The destination's view {view!r} reads {table}, in another database, so it would show real rows "
                    "beside the copy. Nothing was written. Drop that view."
                )

    def why_not_undone(self, words: list[str]) -> str | None:
        words = [word.lower() for word in words]
        if words[0] not in _TRANSACTIONAL or (words[0] == "set" and {"autocommit", "password"} & set(words[1:5])):
            return "MySQL commits before it"
        unsafe = {self.locate(name)[1].lower() for name, (_, is_safe) in self._engines().items() if not is_safe}
        named = {
            word for before, word in pairwise(words) if before in ("into", "update", "from", "join", "ignore", ".")
        }
        return next((f"the engine of {name!r} has no transactions" for name in sorted(unsafe & named)), None)

    def lock(self, names: Collection[str]) -> None:
        self.connection.commit()  # Nothing is written yet, and the guard must see the rows that are locked.
        for name in names:
            self.run(f"select count(*) from {self.qualified(name)} for update")

    @contextmanager
    def emptied(self, names: Collection[str], derived: Collection[str] = ()) -> Iterator[list[str]]:
        engines = self._engines()
        for name in (name for name in names if name not in self._staged and not engines[name][1]):
            draft = self._temporary_name()
            self.run(f"create table {self.qualified(draft)} like {self.qualified(name)}")
            self._stage(name, draft)
        # A table's rows may refer to each other, and the guard has checked that no other table refers to it.
        self.run("set foreign_key_checks = 0")
        with super().emptied(names) as stale:
            self.run("set foreign_key_checks = 1")
            yield stale

    def insert(self, group: Mapping[str, tuple[SqlTable, Iterable[pa.Table]]]) -> None:
        """MySQL checks a key at each row. So where a row may refer to a later one, the keys are checked afterwards."""
        keys = [(name, key) for name, (table, _) in group.items() for key in table.foreign_keys]
        if not any(key.table in group for _, key in keys):
            super().insert(group)
            return
        self.run("set foreign_key_checks = 0")
        super().insert(group)
        self.run("set foreign_key_checks = 1")
        for name, key in keys:
            pairs = zip(map(self.quoted, key.columns), map(self.quoted, key.references), strict=True)
            same = " and ".join(f"parent.{reference} = child.{column}" for column, reference in pairs)
            parts = (
                [self.qualified(key.table)]
                if key.table in self.table_names()
                else map(self.quoted, key.table.split(".", 1))
            )
            parent = ".".join(parts)  # A table of another database is named with it.
            is_orphan = f"not exists (select 1 from {parent} parent where {same})"
            if self.has_rows(f"(select * from {self.qualified(name)} child where {is_orphan}) orphans", key.columns):
                raise TreeAssetsError(f"Rows of {name!r} would have no parent in {key.table!r}. Nothing was written.")

    def commit(self) -> None:
        super().commit()
        self._created = []

    def close(self) -> None:
        with suppress(sa.exc.SQLAlchemyError):
            self.connection.rollback()
            self.run("set foreign_key_checks = 0")
            for kind, name in self._created:
                self.run(f"drop {kind} if exists {'.'.join(map(self.quoted, map(str, self.locate(name))))}")
        super().close()

    def _selected(self, column: SqlColumn) -> str:
        """Read a date with a zero in it as empty, and bits as a number."""
        name = self.quoted(column.name)
        if column.family in ("date", "timestamp"):
            return f"if(month({name}) * day({name}) = 0, null, {name})"
        return f"{name} + 0" if column.family == "integer" else name

    def _query_about(self, query: str, name: str) -> list[Any]:
        schema, table = self.locate(name)
        return self.rows(query, schema=schema, name=table)

    def _engines(self) -> dict[str, tuple[str, bool]]:
        """The engine of each table, and whether it has transactions."""
        return {
            self.named(schema, name): (engine, is_safe)
            for schema in self.schemas
            for name, engine, is_safe in self.rows(_ENGINES, schema=schema)
        }

    def _remote_tables(self) -> list[str]:
        return [name for name, (engine, _) in self._engines().items() if engine in _REMOTE_ENGINES]

    @contextmanager
    def _using(self, name: str) -> Iterator[None]:
        """In the block, a name without a schema is in the same schema as this one."""
        self.run(f"use {self.quoted(str(self.locate(name)[0]))}")
        yield
        self.run(f"use {self.quoted(self.schema)}")

    def _view_statement(self, name: str) -> str:
        """The view's statement without its owner, or nothing if the role may not see it."""
        show = f"show create view {self.qualified(name)}"
        with self._using(name):  # MySQL then leaves the schema out of the view's query, if it reads no other.
            declared = self.run(show)[0][1] if self.attempt([show]) else ""
        query = re.sub(r"(?s)^.*? VIEW (`(``|[^`])*`\.?)+", "", declared, count=1)
        return f"create view {spelt(self, name)}{query}" if query else ""

    def _read_by_view(self, name: str, statement: str) -> set[str]:
        named = self._tables_named_in(str(self.locate(name)[0]), statement)
        return {self.named(schema, table) for schema, table in named} - {name}

    def _rename(self, moves: list[tuple[str, str]]) -> None:
        self.run("rename table " + ", ".join(f"{self.qualified(old)} to {self.qualified(new)}" for old, new in moves))

    def _drop_temporary(self, name: str) -> None:
        self.attempt([f"drop temporary table if exists {self.qualified(name)}"])

    def _shares_rows_with(self, destination: Self) -> bool:
        """Compare the servers by a named lock, which only the sessions of one server can see."""
        name = f"tree_assets_{uuid4().hex}"
        destination.rows("select get_lock(:name, 0)", name=name)
        if self.rows("select is_used_lock(:name)", name=name)[0][0]:
            return True
        # MariaDB lists a named connection only under ALL, and MySQL 8.4 knows only REPLICA.
        statement = "show all slaves status" if self._is_mariadb else "show replica status"
        if not self.attempt([statement]):
            raise TreeAssetsError("It may be a replica of the destination, and its role may not ask whether it is.")
        if self.run(statement) or any(value not in ("", "OFF") for _, value in self.run(_CLUSTER)):
            raise TreeAssetsError("It is a replica, perhaps of the destination.")
        return False

    def _is_base_table(self, schema: str, name: str) -> bool:
        return not any(
            table == name and engine in _REMOTE_ENGINES for table, engine, _ in self.rows(_ENGINES, schema=schema)
        )
