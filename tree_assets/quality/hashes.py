"""Cells and rows as 64-bit hashes, so that millions can be looked up in 8 bytes each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.util import hash_array

from tree_assets.frames.categorical import text_hashes
from tree_assets.schema.kinds.base import BaseColumn, Measured

EMPTY = np.uint64(0)  # the hash of a missing cell
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so multiplying by it loses no bits


def row_hashes(rows: pd.DataFrame, columns: Sequence[BaseColumn]) -> np.ndarray:
    """A hash of each row's cells in `columns`."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in columns:
        series = rows[column.name]
        # Adding zero turns -0.0 into 0.0, whose bits differ.
        cells = hash_array(column.to_numbers(series) + 0.0) if isinstance(column, Measured) else text_hashes(series)
        hashes = hashes * _MIXER + cells
    return hashes


@dataclass(frozen=True)
class HashCounts:
    """A multiset of hashes, as a sorted array."""

    ordered: np.ndarray

    def holds(self, hashes: np.ndarray) -> np.ndarray:
        """Mask those of `hashes` that occur."""
        order, is_held = np.argsort(hashes), np.zeros(len(hashes), bool)  # A search in order stays in the cache.
        is_held[order] = self._counts(hashes[order]) > 0
        return is_held

    def count(self, hashes: np.ndarray, at_least: int = 1) -> int:
        """How many of `hashes` occur `at_least` times."""
        return int((self._counts(np.sort(hashes)) >= at_least).sum())

    def _counts(self, hashes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ordered, hashes, "right") - np.searchsorted(self.ordered, hashes, "left")
