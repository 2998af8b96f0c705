"""The copy of a database as the measures read it: by table, or in batches that join by themselves."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import pandas as pd

from tree_assets.relational.databases.description import ForeignKey
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.keys import Frames


class DatabaseCopy(Protocol):
    @property
    def shared(self) -> list[str]:
        """The tables that every batch refers to, and holds whole."""

    def batches(self, name: str) -> Iterator[pd.DataFrame]:
        """The rows of one table, each once."""

    def joined(self, names: list[str]) -> Iterator[Frames]:
        """These tables, in batches of whole subjects."""


class CopyJoinIndex(JoinIndex):
    """A batch of the copy whose rows belong to the same tables as the real ones do, however few it has."""

    def __init__(self, real: JoinIndex, frames: Frames) -> None:
        super().__init__(real.database, frames, real.min_count)
        self._real = real

    def owner(self, name: str) -> ForeignKey | None:
        return self._real.owner(name)

    def subjects(self, name: str) -> np.ndarray:
        return self.root_rows(name)  # Each row of a root table is drawn as another subject.
