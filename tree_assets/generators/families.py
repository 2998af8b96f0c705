"""Families: the rows of a table that belong to one parent, in the order in which they are drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.sample import NEARLY_ALL
from tree_assets.schema.kinds.catalogue import Column

_GROWTH = 4  # Siblings without an order are drawn in blocks of one for every so many before them.
_MIN_FAMILIES = 5  # of several rows, for a column to be seen to number them


@dataclass(frozen=True)
class Families:
    """Some rows of a table, family by family. A row without a parent is a family of one."""

    rows: np.ndarray  # their positions in the table
    lengths: np.ndarray
    is_ordered: bool

    @classmethod
    def of(cls, parents: np.ndarray, rows: np.ndarray, order: list[np.ndarray], is_ordered: bool) -> Self:
        """Group these `rows` by their parents, and sort each family by the `order` arrays, which cover the table."""
        groups = np.where(parents < 0, len(parents) + parents.max(initial=0) + np.arange(len(parents)), parents)
        rows = rows[np.lexsort([key[rows] for key in (*reversed(order), groups)])]
        return cls(rows, np.unique(groups[rows], return_counts=True)[1], is_ordered)

    @classmethod
    def singletons(cls, rows: np.ndarray) -> Self:
        """Make each of these rows a family by itself."""
        return cls(rows, np.ones(len(rows), int), is_ordered=False)

    def cut_short(self, min_count: int) -> "Families":
        """The families with the longest few cut to the next one's length, so that none teaches a model much."""
        kept = np.minimum(self.lengths, np.sort(self.lengths)[-min(min_count + 1, len(self.lengths))])
        return Families(self.rows[self.ranks < kept[self.numbers]], kept, self.is_ordered)

    @cached_property
    def starts(self) -> np.ndarray:
        """The place in `rows` of each family's first row."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def numbers(self) -> np.ndarray:
        """For each place in `rows`, the number of its family."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def ranks(self) -> np.ndarray:
        """For each place in `rows`, how many siblings come before it."""
        return np.arange(len(self.rows)) - self.starts[self.numbers]

    def blocks(self) -> Iterator[list[np.ndarray]]:
        """Yield what can be drawn at once: for each of a few ranks, the places of the rows that have it.

        Siblings without an order are exchangeable, so each may be drawn given only some of those before it.
        """
        families, rank = np.arange(len(self.lengths)), 0
        while len(families := families[self.lengths[families] > rank]):
            stop = min(rank + 1 + (0 if self.is_ordered else rank // _GROWTH), self.lengths.max())
            yield [self.starts[families[self.lengths[families] > place]] + place for place in range(rank, stop)]
            rank = stop


@dataclass(frozen=True)
class Numbering:
    """A column that numbers the rows of each family, as the lines of an order are."""

    column: Column
    start: float
    step: float

    @classmethod
    def find(cls, columns: Sequence[Column], frame: pd.DataFrame, parents: np.ndarray) -> Self | None:
        """The first of these columns that does so."""
        for column in columns:
            if frame[column.name].dtype.kind not in "iu" or frame[column.name].hasnans:
                continue
            values = frame[column.name].to_numpy(float)
            families = Families.of(parents, np.flatnonzero(parents >= 0), [values], True)
            values, ranks = values[families.rows], families.ranks
            if np.sum(ranks == 1) >= _MIN_FAMILIES:
                start, second = (float(np.median(values[ranks == rank])) for rank in (0, 1))
                if second > start and np.mean(values == start + (second - start) * ranks) >= NEARLY_ALL:
                    return cls(column, start, second - start)
        return None

    def values(self, families: Families) -> pd.Series:
        """The number of each row of a table that these families cover."""
        numbers = np.empty(len(families.rows), np.int64)
        numbers[families.rows] = self.start + self.step * families.ranks
        return self.column.dtype.restore(pd.Series(numbers))
