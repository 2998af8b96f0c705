"""Telling a copy that an application has used from a database that holds real data.

A run records how many rows each table has, and a sample of their hashes. From these the next run estimates how many of
the table's rows it wrote.
"""

import heapq
import json
from dataclasses import asdict, dataclass
from typing import Self

from tree_assets.io.databases.catalog import SqlTable
from tree_assets.io.databases.server import Server

_SAMPLED_ROWS = 200
_FEW_ROWS = 100  # So many rows may be added or changed in a table of any size.


@dataclass(frozen=True)
class RowSample:
    """What a run left in a table."""

    rows: int
    columns: list[str]  # A column that a migration adds later changes no hash.
    hashes: list[int]  # the smallest
    is_subject: bool

    @classmethod
    def take(cls, database: Server, name: str, table: SqlTable, is_subject: bool) -> Self:
        hashes = heapq.nsmallest(_SAMPLED_ROWS, database.row_hashes(name, table.names))
        return cls(database.count(name), table.names, hashes, is_subject)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        try:
            return cls(**json.loads(text))
        except (ValueError, TypeError):
            return None

    @property
    def text(self) -> str:
        return json.dumps(asdict(self))

    def is_still_in(self, database: Server, name: str, table: SqlTable) -> bool:
        """Tell whether the table is still mostly the run's rows. A new row of the subject's may be a real person."""
        if not self.rows:
            return not self.is_subject
        if not set(self.columns) <= set(table.names):
            return False
        sampled = set(self.hashes)
        found = set(filter(sampled.__contains__, database.row_hashes(name, self.columns)))
        kept, rows = self.rows * len(found) / len(sampled), database.count(name)
        if self.is_subject:
            return rows <= self.rows and rows - kept <= kept
        return rows - kept <= max(kept, _FEW_ROWS)
