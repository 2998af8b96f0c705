"""Random samples of a fixed size, so that a measure costs the same on a table of any length."""

import numpy as np
import pandas as pd


def subsample(frame: pd.DataFrame, most: int, rng: np.random.Generator) -> pd.DataFrame:
    """At most `most` random rows. They are shuffled, so that any prefix is a random sample too."""
    return frame.iloc[rng.choice(len(frame), min(len(frame), most), replace=False)]


class Reservoir:
    """Reservoir sampling of rows that arrive in batches: each draws a random key, and the lowest keys stay."""

    def __init__(self, most: int, columns: int, rng: np.random.Generator) -> None:
        self.rows = np.empty((0, columns))
        self._keys, self._most, self._rng = np.empty(0), most, rng

    def add(self, rows: np.ndarray) -> None:
        """Offer a batch, of shape (rows, columns)."""
        keys = self._rng.random(len(rows))
        entering = keys < (self._keys[-1] if len(self._keys) == self._most else 1)
        keys = np.concatenate([self._keys, keys[entering]])
        kept = np.argsort(keys, kind="stable")[: self._most]
        self.rows, self._keys = np.vstack([self.rows, rows[entering]])[kept], keys[kept]
