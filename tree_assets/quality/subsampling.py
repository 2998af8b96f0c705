"""Random samples of a fixed size, so that a measure costs the same on a table of any length."""

import numpy as np
import pandas as pd

from tree_assets.schema.table import Schema

_MIN_ROWS, _MAX_ROWS = 2_000, 20_000
_MAX_CELLS = 2_000_000


def sample_size(schema: Schema) -> int:
    """The most rows that a sample of this table has: fewer if it is wide."""
    return int(np.clip(_MAX_CELLS / max(len(schema.modelled), 1), _MIN_ROWS, _MAX_ROWS))


def subsample(frame: pd.DataFrame, most: int, rng: np.random.Generator) -> pd.DataFrame:
    """At most `most` random rows. They are shuffled, so that any prefix is a random sample too."""
    return frame.iloc[rng.choice(len(frame), min(len(frame), most), replace=False)]


def one_per_entity(entities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The position of a random row of each entity, in random order."""
    order = rng.permutation(len(entities))
    return rng.permutation(order[np.unique(entities[order], return_index=True)[1]])


def places_within(is_member: np.ndarray) -> np.ndarray:
    """How many rows of the same side come before each row. Those with low places are a sample of each side."""
    return np.where(is_member, np.cumsum(is_member), np.cumsum(~is_member)) - 1


class Reservoir:
    """Reservoir sampling of rows that arrive in batches: each draws a random key, and the lowest keys stay."""

    def __init__(self, most: int, columns: int, rng: np.random.Generator) -> None:
        self.rows, self.seen = np.empty((0, columns)), 0
        self._keys, self._most, self._rng = np.empty(0), most, rng

    def add(self, rows: np.ndarray) -> None:
        """Offer a batch, of shape (rows, columns)."""
        self.seen += len(rows)
        self._offer(rows, self._rng.random(len(rows)))

    def merge(self, other: "Reservoir") -> None:
        """Take in another's sample of other batches."""
        self.seen += other.seen
        self._offer(other.rows, other._keys)

    def _offer(self, rows: np.ndarray, keys: np.ndarray) -> None:
        entering = keys < (self._keys[-1] if len(self._keys) == self._most else 1)
        keys = np.concatenate([self._keys, keys[entering]])
        kept = np.argsort(keys, kind="stable")[: self._most]
        self.rows, self._keys = np.vstack([self.rows, rows[entering]])[kept], keys[kept]
