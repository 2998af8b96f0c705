"""The copy of a database in the store: a part for each table, with a file for each batch that added to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import pandas as pd

from tree_assets.pipeline.results import read_result
from tree_assets.pipeline.task import BATCH, read_batches, read_frame, read_rows
from tree_assets.store import Entry
from tree_assets.tables.io.databases.orphans import Batches


@dataclass(frozen=True)
class Drawn:
    rows: dict[str, int]  # of each table
    batches: int
    shared: list[str]  # the tables that every batch refers to. They are stored once.


class StoredCopy:
    def __init__(self, entry: Entry) -> None:
        self._entry, self.drawn = entry, read_result(entry, Drawn)
        self.shared = self.drawn.shared

    @property
    def tables(self) -> dict[str, Batches]:
        return {name: partial(self.batches, name) for name in self.drawn.rows}

    def batches(self, name: str) -> Iterator[pd.DataFrame]:
        return read_batches(self._entry.part(name))

    def joined(self, names: list[str]) -> Iterator[dict[str, pd.DataFrame]]:
        """These tables, in batches of whole subjects."""
        shared = {name: read_frame(self._entry.part(name)) for name in names if name in self.shared}
        for number in range(self.drawn.batches):
            files = {name: self._entry.part(name).folder / BATCH.format(number) for name in names if name not in shared}
            yield shared | {name: read_rows(file) for name, file in files.items()}


def is_lone_table(copy: Entry) -> bool:
    """Whether a stored copy is that of a lone table, whose batches lie in no part."""
    return (copy.folder / BATCH.format(0)).exists()


def tables_of(copy: Entry) -> dict[str, Batches]:
    """The tables of any stored copy. A lone table's name is empty."""
    return {"": partial(read_batches, copy)} if is_lone_table(copy) else StoredCopy(copy).tables
