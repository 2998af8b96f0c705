"""MySQL and MariaDB. No change of a schema can be rolled back there, but one RENAME of several tables is atomic.

So a table that is new, or whose engine has no transactions, is filled under another name and renamed at the commit.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Self
from uuid import uuid4

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from tree_assets.core.errors import TreeAssetsError
from tree_assets.io.databases.catalog import Catalog, SqlKey
from tree_assets.io.databases.ddl import Ddl
from tree_assets.io.databases.staging import StagingServer

_DDL = Ddl(
    mysql.dialect,
    {
        "text": mysql.LONGTEXT(),
        "timestamptz": mysql.LONGTEXT(),
        "interval": mysql.LONGTEXT(),
        "timestamp": mysql.DATETIME(fsp=6),
        "time": mysql.TIME(fsp=6),
        "binary": mysql.LONGBLOB(),
    },
    max_digits=65,
    options={"mysql_charset": "utf8mb4"},
)
_KEYS = """select table_schema, table_name, column_name from information_schema.key_column_usage
    where referenced_table_schema = :schema and referenced_table_name = :name"""
_TRIGGERS = """select trigger_name from information_schema.triggers
    where event_object_schema = :schema and event_object_table = :name and event_manipulation <> 'UPDATE'"""
_ENGINE = """select lower(engine), transactions = 'YES' from information_schema.tables
    join information_schema.engines using (engine) where table_schema = :schema and table_name = :name"""
_REMOTE_ENGINES = {"federated", "mrg_myisam", "connect", "spider"}  # These store their rows in other tables.
_CLUSTER = "show variables where variable_name in ('wsrep_on', 'group_replication_group_name')"


class MySql(StagingServer):
    query_dialect = "mysql"

    def _begin(self, writing: bool) -> None:
        super()._begin(writing)
        self.ddl = _DDL
        if writing:  # Otherwise a value that does not fit is truncated, with only a warning.
            self.run("set sql_mode = concat_ws(',', nullif(@@sql_mode, ''), 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')")

    def attempt(self, statements: Iterable[str]) -> bool:
        """Use no savepoint: DDL would release it, and in MySQL a failed statement does not abort the transaction."""
        try:
            for statement in statements:
                self.run(statement)
        except sa.exc.DBAPIError:
            return False
        return True

    def view_names(self) -> list[str]:
        query = "select table_name, lower(engine) from information_schema.tables where table_schema = :schema"
        engines = self.rows(query, schema=self._current_schema())
        return [*super().view_names(), *(name for name, engine in engines if engine in _REMOTE_ENGINES)]

    def keys_from_outside(self, names: Collection[str]) -> list[tuple[str, SqlKey]]:
        return [
            (f"{self.quoted(schema)}.{self.quoted(child)}", SqlKey([column], name, []))
            for name in names
            for schema, child, column in self.rows(_KEYS, schema=self._current_schema(), name=name)
            if schema != self._current_schema() or child not in names
        ]

    def refuse_unwritable(self, catalog: Catalog, names: Collection[str]) -> None:
        for name in names:
            for (trigger,) in self.rows(_TRIGGERS, schema=self._current_schema(), name=name):
                raise TreeAssetsError(
                    f"The destination's table {name!r} has the trigger {trigger!r}, which could change other tables, "
                    "and MySQL cannot turn it off. Nothing was written. Drop the trigger, or name another table."
                )

    def lock(self, names: Collection[str]) -> None:
        for name in names:
            self.run(f"select count(*) from {self.qualified(name)} for update")

    @contextmanager
    def emptied(self, names: Collection[str], derived: Collection[str] = ()) -> Iterator[list[str]]:
        for name in (name for name in names if name not in self._staged):
            if not self.rows(_ENGINE, schema=self._current_schema(), name=name)[0][1]:
                draft = self._temporary_name()
                self.run(f"create table {self.qualified(draft)} like {self.qualified(name)}")
                self._stage(name, draft)
        # A table's rows may refer to each other, and the guard has checked that no other table refers to it.
        self.run("set foreign_key_checks = 0")
        with super().emptied(names) as stale:
            self.run("set foreign_key_checks = default")
            yield stale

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
        statement = "show all slaves status" if self.connection.dialect.is_mariadb else "show replica status"  # type: ignore[attr-defined]
        if not self.attempt([statement]):
            raise TreeAssetsError("It may be a replica of the destination, and its role may not ask whether it is.")
        if self.run(statement) or any(value not in ("", "OFF") for _, value in self.run(_CLUSTER)):
            raise TreeAssetsError("It is a replica, perhaps of the destination.")
        return False

    def _is_base_table(self, schema: str, name: str) -> bool:
        return not any(engine in _REMOTE_ENGINES for engine, _ in self.rows(_ENGINE, schema=schema, name=name))
