"""Finding the columns that a repeating key fixes, as an order's key fixes its date in a flat export of its lines."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import factorized
from tree_assets.rules.tree import Name
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.table import Schema

MAX_ROWS = 100_000
_MIN_EXPECTED = 10  # In each half of the key's values, so many pairs of rows would differ by chance.
_DIRTY = 0.015  # Real pairs may differ at this fraction of that rate.


@dataclass(frozen=True)
class KeyDependency:
    """The rows that have one value of an invented `key` agree in a `column`."""

    key: str
    column: str

    @property
    def text(self) -> str:
        return f"{Name(self.column)} == lookup({Name(self.key)})"

    @property
    def names(self) -> list[str]:
        return [self.column, self.key]

    def broken(self, frame: pd.DataFrame) -> np.ndarray:
        """Mask the rows that differ from the first one with their key."""
        keys, values = (factorized(frame[name])[0] for name in (self.key, self.column))
        return (keys >= 0) & (values != pd.Series(values).groupby(keys).transform("first").to_numpy())


def repeating_keys(schema: Schema) -> list[Invented]:
    """List the invented columns of which a value stands for one thing, and has several rows."""
    return [column for column in schema.invented if column.identifies and column.repeats.any]


def fixed_by_keys(frame: pd.DataFrame, schema: Schema) -> dict[str, list[str]]:
    """For each repeating key, list the columns that it fixes. Of an invented column, that is whether it is empty."""
    if not (keys := repeating_keys(schema)):
        return {}
    frame, rng, found = frame.head(MAX_ROWS), np.random.default_rng(0), {}
    codes = {column.name: _codes(column, frame[column.name]) for column in schema.kept}
    for key in keys:
        groups = factorized(frame[key.name])[0]
        pairs, strangers = pairs_within(groups, rng), rng.permutation(len(frame))
        halves = groups[pairs[0]] % 2  # One half of the key's values suggests a column, and the other confirms it.

        keyed = np.flatnonzero(groups >= 0)
        strangers[keyed] = rng.permutation(keyed)
        found[key.name] = [
            name
            for name, values in codes.items()
            if (expected := _differing(values[strangers][pairs], halves)).min() >= _MIN_EXPECTED
            and np.all(_differing(values[pairs], halves) <= _DIRTY * expected)
        ]
    return found


def pairs_within(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pair each row with another of its group, at random. The result has the shape (2, pairs). -1 is no group."""
    order = np.lexsort([rng.random(len(groups)), groups])
    is_pair = (np.diff(groups[order]) == 0) & (groups[order[1:]] >= 0)
    return np.array([order[:-1][is_pair], order[1:][is_pair]])


def _differing(pairs: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """Count the pairs of values that differ, in each half."""
    return np.bincount(halves, np.not_equal(*pairs), minlength=2)


def _codes(column: Column, series: pd.Series) -> np.ndarray:
    if isinstance(column, Invented):
        return series.isna().to_numpy()
    return pd.factorize(column.to_numbers(series))[0] if isinstance(column, Measured) else factorized(series)[0]
