"""Staging tables, for MySQL and any unknown dialect, where a change of the schema may survive a rollback."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from uuid import uuid4

import sqlalchemy as sa

from tree_assets.io.databases.catalog import FINGERPRINTS, SqlTable
from tree_assets.io.databases.location import Location
from tree_assets.io.databases.server import Server


class StagingServer(Server):
    """A server that fills a new table under a temporary name, and renames it to replace the old one at the commit."""

    def __init__(self, connection: sa.Connection, location: Location, writing: bool) -> None:
        super().__init__(connection, location, writing)
        self._staged: dict[str, str] = {}  # maps each table to the temporary name under which it is filled
        self._leftovers: list[str] = []

    def create(self, name: str, tables: Mapping[str, SqlTable]) -> SqlTable:
        draft = self._temporary_name()
        table = super().create(draft, {draft: tables[name]})
        self._stage(name, draft)
        return table

    def drop(self, name: str) -> None:
        """Do nothing, since the old table is dropped after the commit."""

    def tables(self, names: Collection[str]) -> dict[str, SqlTable]:
        found = super().tables([self._stored_name(name) for name in names])
        return {name: found[self._stored_name(name)] for name in sorted(names) if name != FINGERPRINTS}

    def commit(self) -> None:
        staged, self._staged, present = self._staged, {}, self.table_names()
        retired = {name: f"{draft}_old" for name, draft in staged.items() if name in present}
        if staged:
            self._rename([*retired.items(), *((draft, name) for name, draft in staged.items())])
        super().commit()
        self._leftovers += retired.values()

    def close(self) -> None:
        with suppress(sa.exc.SQLAlchemyError):
            self.connection.rollback()
            for name in set(self._leftovers).intersection(self.table_names() if self._leftovers else ()):
                self.run(f"drop table {self.qualified(name)}")
            self.connection.commit()

    def _stage(self, name: str, draft: str) -> None:
        """Register a table's draft. It is renamed once now, to prove that the role may rename it at the commit."""
        self._rename([(draft, staged := self._temporary_name())])
        self._staged[name] = staged

    def _rename(self, moves: list[tuple[str, str]]) -> None:
        for old, new in moves:
            self.run(f"alter table {self.qualified(old)} rename to {self.quoted(new)}")

    def _temporary_name(self) -> str:
        self._leftovers.append(f"tree_assets_{uuid4().hex[:12]}")
        return self._leftovers[-1]

    def _stored_name(self, name: str) -> str:
        return self._staged.get(name, name)
