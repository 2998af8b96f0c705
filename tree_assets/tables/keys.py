"""Keys as 64-bit hashes, so that millions can be matched in 8 bytes each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tree_assets.tables.categorical import text_hashes

NO_KEY = np.uint64(0)
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # This is odd, so multiplying by it loses no bits.


def key_hashes(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """A hash of each row's key as text, so that 1 and 1.0 are equal. As in SQL, one empty cell makes it NO_KEY."""
    hashes, is_empty = np.zeros(len(frame), np.uint64), np.zeros(len(frame), bool)
    for name in columns:
        cells = text_hashes(frame[name])
        hashes, is_empty = hashes * _MIXER + cells, is_empty | (cells == NO_KEY)
    return np.where(is_empty, NO_KEY, hashes)


def positions_among(hashes: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """The position of each hash in a sorted array, or -1 if it is absent or NO_KEY."""
    if not len(ordered):
        return np.full(len(hashes), -1)
    positions = np.minimum(np.searchsorted(ordered, hashes), len(ordered) - 1)
    return np.where((ordered[positions] == hashes) & (hashes != NO_KEY), positions, -1)
