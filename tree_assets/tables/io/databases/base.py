"""An open database. Each dialect fills in how it is reflected, emptied and filled."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tree_assets.tables.io.databases.catalog import Catalog, SqlTable

if TYPE_CHECKING:
    from tree_assets.tables.io.databases.ddl import Ddl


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

    def qualified(self, name: str) -> str:
        """What a statement calls this table."""
        return self.quoted(name)

    def read(self, name: str, table: SqlTable) -> pa.Table:
        """A table's rows, by its primary key, so that the same rows always come in the same order."""
        as_text = {column.name for column in table.columns if self._is_read_as_text(column.family, column.values)}
        cells = [
            f"cast({self.quoted(n)} as text) as {self.quoted(n)}" if n in as_text else self.quoted(n)
            for n in table.names
        ]
        order = f" order by {self.quoted(*table.primary_key)}" if table.primary_key else ""
        return self.query(f"select {', '.join(cells)} from {self.qualified(name)}{order}", f"The table {name!r}")

    def fingerprint(self, name: str) -> str:
        """A digest of a table's rows, in any order."""
        return self._digest(self.qualified(name))

    def has_rows(self, table: str, filled: Collection[str] = ()) -> bool:
        """Whether a table, given as it is quoted, has a row in which all the columns of `filled` have a value."""
        conditions = " and ".join(["1 = 1", *(f"{self.quoted(name)} is not null" for name in filled)])
        return bool(self.run(f"select 1 from {table} where {conditions} limit 1"))

    def _digest(self, relation: str) -> str:
        rows = self._streamed(f"select * from {relation} t")
        return str(sum(int.from_bytes(blake2b(repr(tuple(row)).encode(), digest_size=8).digest()) for row in rows))

    def _streamed(self, statement: str) -> Iterable[Any]:
        return self.run(statement)

    def _is_read_as_text(self, family: str, values: list[str]) -> bool:
        return family in ("uuid", "json", "array", "list", "other") or bool(values)


class Writable(OpenDatabase):
    """A database whose rows can be replaced."""

    ddl: "Ddl"
    enforces_keys = True
    enforces_types = True  # If it does not, any column holds any value as it is.

    @abstractmethod
    def table_names(self) -> list[str]: ...

    @abstractmethod
    def tables(self, names: Collection[str]) -> dict[str, SqlTable]:
        """The columns and keys of these tables."""

    @abstractmethod
    def attempt(self, statements: Iterable[str]) -> bool:
        """Execute all the statements or, if one fails, none. Say which."""

    @abstractmethod
    def insert(self, group: Mapping[str, tuple[SqlTable, Iterable[pa.Table]]]) -> None:
        """Insert the batches of one table, or of several that refer to each other."""

    @abstractmethod
    def commit(self) -> None: ...

    def create(self, name: str, tables: Mapping[str, SqlTable]) -> SqlTable:
        """Create one of the tables from its columns and keys. Returns it with the statements that are left to run."""
        table = self.ddl.with_statements(name, tables)
        self.run(*table.create)
        return table

    def constrain(self, statement: str) -> bool:
        """Add a foreign key, unless it fails or refers to another schema's table by a bare name. Say which."""
        return self.attempt([statement])

    def create_extra(self, name: str, statement: str, readable: Collection[str]) -> bool:
        """Create a view or a trigger, unless it fails or would read more than these tables and views. Say which."""
        return self.attempt([statement])

    def emptied(self, names: Collection[str], derived: Collection[str] = ()) -> AbstractContextManager[list[str]]:
        """Empty the tables for the block to fill, with no trigger to change another table.

        What is derived from their rows, such as sequences and search indexes, is then brought up to date, and so are
        the search indexes that `derived` names. The list that it gives then names those that could not be.
        """
        return nullcontext([])
