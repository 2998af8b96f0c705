"""A copy in the store. Each table of a database is a part of it, with a file for each batch that added to it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from tree_assets.core.progress import tracked
from tree_assets.frames.columns import Batches
from tree_assets.pipeline.results import read_metadata, read_result
from tree_assets.pipeline.task import BATCH, Task, batch_files, read_batches, read_frame, read_rows
from tree_assets.relational.source.options import LONE
from tree_assets.store import Entry


@dataclass(frozen=True)
class Drawn:
    rows: dict[str, int]  # of each table
    batches: int
    shared: list[str]  # the tables that every batch refers to. They are stored once.
    windowed: list[str] = field(default_factory=list)  # the large public tables, of which each batch has a window


def window_of(name: str) -> str:
    """Name the part that holds each batch's window of a table."""
    return f"{name}\0window"


class StoredCopy:
    """Reads the result of `synthetic`. A lone table is read as a database of one table, which is named `LONE`.

    `view` is given each table's name and each batch of its rows, and what it returns is read in their place.
    """

    def __init__(self, entry: Entry, view: Callable[[str, pd.DataFrame], pd.DataFrame] = lambda _, rows: rows) -> None:
        self._view = view
        self._entry, self.is_lone = entry, (entry.folder / BATCH.format(0)).exists()
        if self.is_lone:
            self.drawn = Drawn({LONE: read_metadata([entry]).rows or 0}, len(batch_files(entry)), [])
        else:
            self.drawn = read_result(entry, Drawn)
        self.shared = self.drawn.shared

    @property
    def tables(self) -> dict[str, Batches]:
        return {name: partial(self.batches, name) for name in self.drawn.rows}

    def batches(self, name: str, columns: list[str] | None = None) -> Iterator[pd.DataFrame]:
        """Yield the rows of a table, each once."""
        stored = tracked(read_batches(self._part(name), columns), self.drawn.rows[name], "rows", len)
        return map(partial(self._view, name), stored)

    def joined(self, names: list[str]) -> Iterator[dict[str, pd.DataFrame]]:
        """Yield these tables in batches of whole subjects."""
        parts = {name: self._part(window_of(name) if name in self.drawn.windowed else name) for name in names}
        whole = (name for name in names if name in self.shared and name not in self.drawn.windowed)
        shared = {name: self._view(name, read_frame(parts[name])) for name in whole}
        for number in tracked(range(self.drawn.batches), self.drawn.batches, "batches"):
            files = {name: parts[name].folder / BATCH.format(number) for name in names if name not in shared}
            yield shared | {name: self._view(name, read_rows(file)) for name, file in files.items()}

    def _part(self, name: str) -> Entry:
        return self._entry if self.is_lone else self._entry.part(name)


def copy_of(task: Task) -> StoredCopy:
    """Open the copy that a step reads."""
    return StoredCopy(task.inputs["synthetic"][0])
