"""An open database. Each dialect fills in how it is reflected, emptied and filled."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from hashlib import blake2b
from typing import Any

import pyarrow as pa

from tree_assets.tables.io.databases.catalog import Catalog, SqlKey, SqlTable


class OpenDatabase(ABC):
    """One schema, in one transaction, which is rolled back unless it is committed."""

    dialect: str

    @abstractmethod
    def run(self, statement: str) -> list[Any]:
        """Execute a statement, and return its rows, if it has any."""

    @abstractmethod
    def reflect(self) -> Catalog:
        """What the schema declares."""

    @abstractmethod
    def query(self, statement: str, what: str) -> pa.Table:
        """The rows of a query. `what` names them if they are too many."""

    def quoted(self, *names: str) -> str:
        """The names as identifiers, with commas between."""
        return ", ".join('"' + name.replace('"', '""') + '"' for name in names)

    def read(self, name: str, table: SqlTable) -> pa.Table:
        """A table's rows, by its primary key, so that the same rows always come in the same order."""
        as_text = {column.name for column in table.columns if self._is_read_as_text(column.family, column.values)}
        cells = [
            f"cast({self.quoted(n)} as text) as {self.quoted(n)}" if n in as_text else self.quoted(n)
            for n in table.names
        ]
        order = f" order by {self.quoted(*table.primary_key)}" if table.primary_key else ""
        return self.query(f"select {', '.join(cells)} from {self.quoted(name)}{order}", f"The table {name!r}")

    def fingerprint(self, name: str) -> str:
        """A digest of a table's rows, in any order."""
        rows = self._streamed(f"select * from {self.quoted(name)}")
        return str(sum(int.from_bytes(blake2b(repr(tuple(row)).encode(), digest_size=8).digest()) for row in rows))

    def has_rows(self, table: str, filled: Collection[str] = ()) -> bool:
        """Whether a table, given as it is quoted, has a row in which all the columns of `filled` have a value."""
        conditions = " and ".join(["1 = 1", *(f"{self.quoted(name)} is not null" for name in filled)])
        return bool(self.run(f"select 1 from {table} where {conditions} limit 1"))

    def _streamed(self, statement: str) -> Iterable[Any]:
        return self.run(statement)

    def _is_read_as_text(self, family: str, values: list[str]) -> bool:
        return family in ("uuid", "json", "array", "list", "other") or bool(values)


class Writable(OpenDatabase):
    """A database whose rows can be replaced."""

    enforces_keys = True

    @abstractmethod
    def attempt(self, statements: Iterable[str]) -> bool:
        """Execute all the statements or, if one fails, none. Say which."""

    @abstractmethod
    def insert(self, group: Mapping[str, tuple[SqlTable, Iterable[pa.Table]]]) -> None:
        """Insert the batches of one table, or of several that refer to each other."""

    @abstractmethod
    def commit(self) -> None: ...


class Server(Writable):
    """A database that may hold rows already, and other tables that must not change."""

    @abstractmethod
    def is_same(self, other: OpenDatabase) -> bool:
        """Whether both are one schema, however their URLs are spelt."""

    @abstractmethod
    def keys_from_outside(self, names: Collection[str]) -> list[tuple[str, SqlKey]]:
        """The foreign keys to these tables from any other, each with the quoted name of the table that has it."""

    @abstractmethod
    def emptied(self, names: Collection[str]) -> AbstractContextManager[None]:
        """Empty the tables. Their triggers are off until the block ends, and then their sequences are moved on."""
