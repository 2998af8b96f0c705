"""The interface of an open database. Each dialect implements reflection, emptying and inserting."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from hashlib import blake2b
from typing import Any

import pyarrow as pa

from tree_assets.io.databases.catalog import Catalog, SqlTable
from tree_assets.io.databases.ddl import Ddl

_CAST_TO_TEXT = ("uuid", "json", "array", "list", "other")


class OpenDatabase(ABC):
    """One schema of a database, inside a transaction that is rolled back unless it is committed."""

    dialect: str
    ddl: Ddl
    schema: str | None = None
    enforces_keys = True
    enforces_types = True  # If this is false, any column can hold any value unchanged.
    casts_to_text = False  # This says whether values that Arrow has no plain type for are cast to text in the query.

    @abstractmethod
    def run(self, statement: str) -> list[Any]:
        """Execute a statement, and return its rows, if it has any."""

    @abstractmethod
    def reflect(self) -> Catalog:
        """Read the catalog: the tables, keys, types, views and triggers that the schema declares."""

    @abstractmethod
    def query(self, statement: str, what: str) -> pa.Table:
        """Fetch the rows of a query. `what` names them in the error if there are too many."""

    def quoted(self, *names: str) -> str:
        """Quote the names as identifiers, and join them with commas."""
        return ", ".join('"' + name.replace('"', '""') + '"' for name in names)

    def qualified(self, name: str) -> str:
        """Quote a table's name, with its schema where a statement needs that."""
        return self.quoted(name)

    def read(self, name: str, table: SqlTable) -> pa.Table:
        """Read a table's rows, sorted by its primary key so that their order is repeatable."""
        cells = []
        for column in table.columns:
            quoted, is_cast = self.quoted(column.name), column.family in _CAST_TO_TEXT or column.values
            cells.append(f"cast({quoted} as text) as {quoted}" if self.casts_to_text and is_cast else quoted)
        order = f" order by {self.quoted(*table.primary_key)}" if table.primary_key else ""
        return self.query(f"select {', '.join(cells)} from {self.qualified(name)}{order}", f"The table {name!r}")

    def fingerprint(self, name: str) -> str:
        """Compute a digest of a table's rows that does not depend on their order."""
        return self._digest(self.qualified(name))

    def row_hashes(self, name: str, columns: Iterable[str]) -> Iterator[int]:
        """Hash each row of a table, in these columns."""
        return self._hashes(f"(select {self.quoted(*columns)} from {self.qualified(name)})")

    def count(self, name: str) -> int:
        """Count a table's rows."""
        return self.run(f"select count(*) from {self.qualified(name)}")[0][0]

    def has_rows(self, table: str, filled: Collection[str] = ()) -> bool:
        """Tell whether a table has a row with a value in each column of `filled`. `table` must be quoted."""
        conditions = " and ".join(["1 = 1", *(f"{self.quoted(name)} is not null" for name in filled)])
        return bool(self.run(f"select 1 from {table} where {conditions} limit 1"))

    @abstractmethod
    def table_names(self) -> list[str]: ...

    @abstractmethod
    def tables(self, names: Collection[str]) -> dict[str, SqlTable]:
        """The columns and keys of these tables."""

    @abstractmethod
    def attempt(self, statements: Iterable[str]) -> bool:
        """Execute the statements atomically, and return whether they succeeded."""

    @abstractmethod
    def insert(self, group: Mapping[str, tuple[SqlTable, Iterable[pa.Table]]]) -> None:
        """Insert the batches of one table, or of several that refer to each other."""

    @abstractmethod
    def commit(self) -> None: ...

    def create(self, name: str, tables: Mapping[str, SqlTable]) -> SqlTable:
        """Create a table from its columns and keys. The result's `constrain` holds the statements still to run."""
        table = self.ddl.with_statements(name, tables, self.schema)
        self.run(*table.create)
        return table

    def constrain(self, statement: str) -> bool:
        """Try to add a foreign key, and return whether it was added. It may not reach into another schema."""
        return self.attempt([statement])

    def create_view_or_trigger(self, name: str, statement: str, readable: Collection[str]) -> bool:
        """Try to create a view or trigger, and return whether it was created. It may read only `readable`."""
        return self.attempt([statement])

    def emptied(self, names: Collection[str], derived: Collection[str] = ()) -> AbstractContextManager[list[str]]:
        """Empty the tables for the block to fill, and keep triggers from changing other tables meanwhile.

        Afterwards, sequences, search indexes and materialized views that depend on the tables are brought up to date,
        as are the search indexes named in `derived`. The yielded list then names those for which that failed.
        """
        return nullcontext([])

    def _digest(self, relation: str) -> str:
        return str(sum(self._hashes(relation)))

    def _hashes(self, relation: str) -> Iterator[int]:
        rows = self._streamed(f"select * from {relation} t")
        return (int.from_bytes(blake2b(repr(tuple(row)).encode(), digest_size=8).digest()) for row in rows)

    def _streamed(self, statement: str) -> Iterable[Any]:
        return self.run(statement)
