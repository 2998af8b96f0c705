"""The interface of an open database. Each dialect implements reflection, emptying and inserting."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path
from typing import Any

import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.io.databases.catalog import Catalog, Family, SqlColumn, SqlTable, candidate_blanks
from tree_assets.io.databases.ddl import Ddl

_CAST_TO_TEXT = ("uuid", "json", "array", "list", "range", "other")


class OpenDatabase(ABC):
    """Some schemas of a database, inside a transaction that is rolled back unless it is committed."""

    dialect: str
    ddl: Ddl
    schema: str | None = None  # the first, whose tables have plain names
    other_schemas: Sequence[str] = ()
    # For each family of column, the literals that it can hold beside ordinary values.
    special_values: Mapping[Family, Collection[str]] = {}
    enforces_keys = True
    enforces_types = True  # If this is false, any column can hold any value unchanged.
    casts_to_text = False  # This says whether values that Arrow has no plain type for are cast to text in the query.

    _text_type = "text"
    _scratch: Path | None = None

    @abstractmethod
    def run(self, statement: str) -> list[Any]:
        """Execute a statement, and return its rows, if it has any."""

    @abstractmethod
    def reflect(self) -> Catalog:
        """Read the catalog: the tables, keys, types, views and triggers that the schema declares."""

    @abstractmethod
    def query(self, statement: str, what: str) -> Iterator[pa.Table]:
        """Fetch the rows of a query at once or, if they are many, in batches. `what` names them in an error."""

    def spill_to(self, scratch: Path) -> None:
        """Name the private folder for the rows of a query that do not fit in memory."""
        self._scratch = scratch

    def quoted(self, *names: str) -> str:
        """Quote the names as identifiers, and join them with commas."""
        return ", ".join('"' + name.replace('"', '""') + '"' for name in names)

    @property
    def schemas(self) -> list[str | None]:
        return [self.schema, *self.other_schemas]

    def locate(self, name: str) -> tuple[str | None, str]:
        """Split a table's name into its schema and its name there."""
        for schema in self.other_schemas:
            if name.startswith(f"{schema}."):
                return schema, name.removeprefix(f"{schema}.")
        return self.schema, name

    def named(self, schema: str | None, table: str) -> str:
        """Name a table of a schema. This is the inverse of `locate`."""
        name = table if schema == self.schema else f"{schema}.{table}"
        if schema in self.schemas and self.locate(name) != (schema, table):
            raise TreeAssetsError(f"The table {name!r} has a name that could be of two schemas. Rename it.")
        return name

    def qualified(self, name: str) -> str:
        """Quote a table's name, with its schema where a statement needs that."""
        return ".".join(map(self.quoted, filter(None, self.locate(name))))

    def read(self, name: str, table: SqlTable) -> Iterator[pa.Table]:
        """Read a table's rows, sorted by its primary key so that their order is repeatable."""
        return self.query(self.selection(name, table), f"The table {name!r}")

    def extent(self, name: str, table: SqlTable) -> tuple[int, dict[str, int]]:
        """Count a table's rows, and find the greatest value in each column of integers that has a limit."""
        bounded = [column for column in table.columns if column.bounds]
        greatest = "".join(f", max({self._selected(column)})" for column in bounded)
        ((rows, *values),) = self.run(f"select count(*){greatest} from {self.qualified(name)}")
        pairs = zip(bounded, values, strict=True)
        return rows, {column.name: value for column, value in pairs if isinstance(value, int)}

    def selection(self, name: str, table: SqlTable) -> str:
        """The query by which a table is read."""
        cells = ", ".join(f"{self._selected(column)} as {self.quoted(column.name)}" for column in table.columns)
        order = f" order by {self.quoted(*table.primary_key)}" if table.primary_key else ""
        return f"select {cells} from {self.qualified(name)}{order}"

    def special_in(self, name: str, column: SqlColumn) -> dict[str, str]:
        """Find the literals that a column holds beside ordinary values, as `SqlColumn.special` has them.

        All but the infinite dates are read as empty cells. Those stand for the commonest, if it outnumbers NULL.
        """
        if not (literals := self.special_values.get(column.family)):
            return {}
        text = f"cast({self.quoted(column.name)} as {self._text_type})"
        listed = ", ".join(f"'{literal}'" for literal in literals)
        rows = f"{self.qualified(name)} where {text} is null or {text} in ({listed})"
        counts = dict(map(tuple, self.run(f"select {text}, count(*) from {rows} group by 1 order by 1")))
        special = {
            role: literal for role, literal in (("first", "-infinity"), ("last", "infinity")) if literal in counts
        }
        commonest = max(counts.keys() - special.values(), key=lambda text: (counts[text], text or "~"), default=None)
        return special | ({"empty": commonest} if commonest else {})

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
        table = self.ddl.with_statements(name, tables, self.locate)
        self.run(*table.create)
        return table

    def create_as_declared(self, name: str, statement: str) -> bool:
        """Try to create a table by the source's own statement, and return whether it was created."""
        return self.attempt([statement])

    def constrain(self, statement: str) -> bool:
        """Try to add a foreign key, and return whether it was added. It may refer only to the copy's schemas."""
        return self.attempt([statement])

    def create_function(self, statement: str) -> bool:
        """Try to create a function, and return whether it was created. It may read only the copy's schemas."""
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

    def with_placeholder(self, column: SqlColumn, declared_type: str) -> SqlColumn:
        """Find a literal that a NOT NULL column accepts, if its family does not tell one."""
        for text in (
            candidate_blanks(declared_type) if column.family in ("other", "list") and not column.nullable else ()
        ):
            if (found := self._cast(text, declared_type)) is not None:
                return replace(column, placeholder=found)
        return column

    def _cast(self, text: str, declared_type: str) -> str | None:
        """Give a literal as the database writes it in this type, or None if it is not one of the type."""
        query = f"select cast(cast('{text}' as {declared_type}) as text)"
        return self.run(query)[0][0] if self.attempt([query]) else None

    def _selected(self, column: SqlColumn) -> str:
        """The expression by which a column is read. A cast to text also takes the padding off a `char(n)`."""
        is_cast = self.casts_to_text and (column.family in _CAST_TO_TEXT or column.values or column.ignores)
        return f"cast({self.quoted(column.name)} as text)" if is_cast else self.quoted(column.name)

    def _digest(self, relation: str) -> str:
        return str(sum(self._hashes(relation)))

    def _hashes(self, relation: str) -> Iterator[int]:
        rows = self._streamed(f"select * from {relation} t")
        return (int.from_bytes(blake2b(repr(tuple(row)).encode(), digest_size=8).digest()) for row in rows)

    def _streamed(self, statement: str) -> Iterable[Any]:
        return self.run(statement)
