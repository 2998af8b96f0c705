"""SQLite. It enforces no foreign key unless a connection asks it to, so emptying a table here cascades to none."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from tree_assets.tables.io.databases.base import OpenDatabase, Server
from tree_assets.tables.io.databases.catalog import FINGERPRINTS, Catalog, SqlKey, SqlTable
from tree_assets.tables.io.databases.reflection import Reflected

_ROWS_AT_ONCE = 10_000


class Sqlite(Reflected, Server):
    enforces_keys = False

    def reflect(self) -> Catalog:
        kinds = {row.name: row.type for row in self.run("pragma main.table_list") if not row.name.startswith("sqlite_")}
        tables = self._tables([name for name, kind in kinds.items() if kind == "table"], include_auto_indexes=True)
        objects, searches = self._objects(), [name for name, kind in kinds.items() if kind == "virtual"]

        def completed(name: str, table: SqlTable) -> SqlTable:
            own = [
                row.sql for row in objects if row.type in ("table", "index") and row.tbl_name.lower() == name.lower()
            ]
            return replace(
                table, foreign_keys=[_resolved(key, table, tables) for key in table.foreign_keys], create=own
            )

        return Catalog(
            self.dialect,
            {name: completed(name, table) for name, table in tables.items()},
            extras={row.name: row.sql for row in objects if row.type in ("view", "trigger") or row.name in searches},
            notes=[f"{name!r} is a virtual table, so it is left empty." for name in searches],
            is_copy=FINGERPRINTS in kinds,
        )

    def is_same(self, other: OpenDatabase) -> bool:
        return isinstance(other, Sqlite) and self._file().is_file() and self._file().samefile(other._file())

    def keys_from_outside(self, names: Collection[str]) -> list[tuple[str, SqlKey]]:
        others = {name: table for name, table in self.reflect().tables.items() if name not in names}
        return [(self.quoted(name), key) for name in others for key in others[name].foreign_keys if key.table in names]

    @contextmanager
    def emptied(self, names: Collection[str]) -> Iterator[None]:
        own = {name.lower() for name in names}
        triggers = [row for row in self._objects() if row.type == "trigger" and row.tbl_name.lower() in own]
        for trigger in triggers:
            self.run(f"drop trigger {self.quoted(trigger.name)}")
        for name in names:
            self.run(f"delete from {self.quoted(name)}")
        yield
        for trigger in triggers:
            self.run(trigger.sql)

    def insert(self, group: Mapping[str, tuple[SqlTable, Iterable[pa.Table]]]) -> None:
        for name, (_, batches) in group.items():
            for part in (part for batch in batches for part in batch.to_batches(_ROWS_AT_ONCE) if len(part)):
                columns, places = self.quoted(*part.column_names), ", ".join("?" * part.num_columns)
                # "or abort" overrules a table's own "on conflict", which would drop rows in silence.
                statement = f"insert or abort into {self.quoted(name)} ({columns}) values ({places})"
                self.connection.exec_driver_sql(statement, list(zip(*map(_cells, part.columns), strict=True)))

    def _objects(self) -> list[Any]:
        return self.run("select * from sqlite_master where sql is not null order by type != 'table', rowid")

    def _file(self) -> Path:
        return Path(self.run("pragma database_list")[0].file)


def _resolved(key: SqlKey, child: SqlTable, tables: Mapping[str, SqlTable]) -> SqlKey:
    """A key with its names in the letter case of their own definitions, and the primary key if it names no column."""

    def spelt(names: Iterable[str], known: Iterable[str]) -> list[str]:
        cases = {name.lower(): name for name in known}
        return [cases.get(name.lower(), name) for name in names]

    (name,) = spelt([key.table], tables)
    parent = tables.get(name, SqlTable())
    return SqlKey(spelt(key.columns, child.names), name, spelt(key.references or parent.primary_key, parent.names))


def _cells(column: pa.Array) -> list[Any]:
    """SQLite has no type for times and decimals. It takes them as text, which a numeric column turns into a number."""
    if pa.types.is_temporal(column.type) or pa.types.is_decimal(column.type):
        return [None if value is None else str(value) for value in column.to_pylist()]
    return column.to_pylist()
