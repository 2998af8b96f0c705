"""Keeping sets of columns unique while their values are drawn in several steps.

A row's hash in a set is the sum of a hash for each cell, so the part of its keys can be added to that of a candidate.
"""

from collections.abc import Iterable, Sequence
from zlib import crc32

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import NO_KEY, text_hashes


def cell_hashes(series: pd.Series, column: str, rng: np.random.Generator) -> np.ndarray:
    """A hash for each cell of a column. An empty one gets a random hash, since in SQL it equals no other."""
    hashes = text_hashes(series)
    return number_hashes(np.where(hashes == NO_KEY, np.nan, hashes >> 11), column, rng)


def number_hashes(numbers: np.ndarray, column: str, rng: np.random.Generator) -> np.ndarray:
    """The same for numbers, in which NaN is empty."""
    hashes = pd.util.hash_array(pd.util.hash_array(numbers + 0.0) + np.uint64(crc32(column.encode())))
    hashes[np.isnan(numbers)] = rng.integers(1 << 63, size=np.isnan(numbers).sum())
    return hashes


def frame_hashes(frame: pd.DataFrame, columns: Iterable[str], rng: np.random.Generator) -> np.ndarray:
    """The hash of each row in these columns."""
    return sum((cell_hashes(frame[name], name, rng) for name in columns), np.zeros(len(frame), np.uint64))


def are_free(used: Sequence[set[int]], hashes: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Mask the rows whose hash in each set has not been `used` in it."""
    is_free = np.ones(rows, bool)
    for known, candidates in zip(used, hashes, strict=True):
        is_free &= ~np.fromiter(map(known.__contains__, candidates.tolist()), bool, rows)
    return is_free


def are_new(used: Sequence[set[int]], hashes: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Mask the rows that are free and repeat no earlier one of them."""
    is_free = are_free(used, hashes, rows)
    for candidates in hashes:
        is_free[is_free] = ~pd.Index(candidates[is_free]).duplicated()
    return is_free


def claim(used: Sequence[set[int]], hashes: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Mask the rows that are new, and add those to what is `used`."""
    is_free = are_new(used, hashes, rows)
    for known, candidates in zip(used, hashes, strict=True):
        known.update(candidates[is_free].tolist())
    return is_free
