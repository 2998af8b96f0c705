"""How often the values of a column repeat: a customer on many orders."""

from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.fake.shuffle import shuffled
from tree_assets.frames.categorical import category_counts

_MAX_QUANTILES = 1_000


@dataclass(frozen=True)
class Repeats:
    """The distribution of the number of rows that have the same value."""

    sizes: list[int]  # evenly spaced quantiles of the number of rows for each value

    @classmethod
    def none(cls) -> Self:
        return cls([1])

    @classmethod
    def fit(cls, values: pd.Series) -> Self:
        return cls.of_sizes(category_counts(values).to_numpy())

    @classmethod
    def of_sizes(cls, sizes: np.ndarray) -> Self:
        """Fit the distribution to the number of rows that each value has."""
        sizes = np.sort(sizes)
        if not len(sizes) or sizes[-1] == 1:
            return cls.none()
        return cls([round(part.mean()) for part in np.array_split(sizes, min(len(sizes), _MAX_QUANTILES))])

    @property
    def any(self) -> bool:
        return self.sizes[-1] > 1

    @property
    def mean(self) -> float:
        return float(np.mean(self.sizes))

    def groups(self, rows: np.ndarray, total_rows: int, seed: int) -> np.ndarray:
        """A group number for each row of a copy. The rows of a group get the same value."""
        return self.places(rows, total_rows, seed)[0]

    def places(self, rows: np.ndarray, total_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's group number, its position in the group, and the group's size."""
        if not self.any:
            return rows, np.zeros_like(rows), np.ones_like(rows)
        # Columns that repeat alike, such as a customer's key and email, get the same groups.
        stream_key = crc32(np.array(self.sizes, "<i8").tobytes())
        ends = np.cumsum(stream(seed, "repeats", stream_key).permutation(self.sizes))
        cycle, position = np.divmod(shuffled(rows, total_rows, seed, "repeats", stream_key), ends[-1])
        group, starts = np.searchsorted(ends, position, side="right"), np.append(0, ends)
        return cycle * len(ends) + group, position - starts[group], np.diff(starts)[group]
