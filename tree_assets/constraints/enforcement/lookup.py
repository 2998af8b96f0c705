"""Look-up tables: a value for each combination of keys that enough entities share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from tree_assets.constraints.enforcement.base import BaseConstraint, Batch, differ
from tree_assets.core.records import Array
from tree_assets.rules.tree import Name
from tree_assets.schema.declared.comparison import Comparison, Values
from tree_assets.schema.kinds.catalogue import Column, MeasuredColumn


@dataclass(frozen=True)
class Lookup:
    """A table from `keys` to `entries`. Each key is the left side of a comparison with zero, such as `month(day)`."""

    keys: list[Comparison]
    cells: Array  # The shape is (entries, keys).
    entries: Array
    scales: Array  # This is the spread of each group around its entry, or else 1.

    @property
    def text(self) -> str:
        return f"lookup({', '.join(str(key.left) for key in self.keys)})"

    @property
    def columns(self) -> list[Column]:
        return [column for key in self.keys for column in key.columns]

    def find(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Give each row's entry and scale, or NaN where the table lacks its keys."""
        positions = self._index.get_indexer(_combined([key.left_side(values) for key in self.keys]))
        return np.append(self.entries, np.nan)[positions], np.append(self.scales, np.nan)[positions]

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(_combined(list(self.cells.T)))


def _combined(keys: list[np.ndarray]) -> np.ndarray:
    """Pack one or two keys into one array, as the parts of a complex number."""
    return keys[0] + 0.0 if len(keys) == 1 else keys[0] + 1j * keys[1]


@dataclass(frozen=True, kw_only=True)
class Dependency(BaseConstraint):
    """A functional dependency: a categorical column is looked up by other columns."""

    kind: Literal["dependency"] = "dependency"
    column: Column
    table: Lookup

    @property
    def text(self) -> str:
        return f"{Name(self.column.name)} == {self.table.text}"

    @property
    def columns(self) -> list[Column]:
        return [self.column, *self.table.columns]

    @property
    def target(self) -> str:
        return self.column.name

    def repair(self, batch: Batch) -> None:
        entries, _ = self.table.find(batch.values)
        batch.assign(self.target, ~np.isnan(entries + batch.values[self.target]), entries, pin=False)

    def violated(self, values: Values) -> np.ndarray:
        entries, _ = self.table.find(values)
        return differ(values[self.target], entries) & ~np.isnan(entries + values[self.target])


@dataclass(frozen=True)
class GroupRanges:
    """The limits and the last digit of a number, for each value of a key. Other values of the key have neither."""

    keys: Array
    limits: Array  # The shape is (keys, 2).
    steps: Array  # Each is a power of ten, or 0 if the group's numbers are not rounded.

    def limits_of(self, keys: np.ndarray) -> np.ndarray:
        """Give the lowest and the highest number allowed under each key, as (2, rows)."""
        return np.vstack([self.limits, [-np.inf, np.inf]])[self._index.get_indexer(keys)].T

    def excludes(self, numbers: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Mask the numbers that are beyond their group's limits."""
        low, high = self.limits_of(keys)
        return (numbers < low) | (numbers > high)

    def rounded(self, numbers: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Round each number to its group's last digit."""
        steps, rounded = np.append(self.steps, 0)[self._index.get_indexer(keys)], numbers.copy()
        for step in np.unique(steps[steps > 0]):
            rounded[steps == step] = np.round(numbers[steps == step], -round(np.log10(step)))
        return rounded

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.keys)


@dataclass(frozen=True, kw_only=True)
class Range(BaseConstraint):
    """A number is rounded as its group's real values are, and a row beyond the group's limits is drawn again."""

    kind: Literal["range"] = "range"
    column: MeasuredColumn
    key: Column
    ranges: GroupRanges

    is_invariant = False  # A real outlier may lie beyond the limits.

    @property
    def text(self) -> str:
        return f"{Name(self.column.name)} ≈ range({Name(self.key.name)})"

    @property
    def columns(self) -> list[Column]:
        return [self.column, self.key]

    @property
    def target(self) -> str:
        return self.column.name

    def repair(self, batch: Batch) -> None:
        rounded = self.ranges.rounded(batch.values[self.target], batch.values[self.key.name])
        batch.assign(self.target, ~batch.is_fixed(self.target), self.column.rounded(rounded), pin=False)

    def rejected(self, batch: Batch) -> np.ndarray:
        return self.ranges.excludes(batch.values[self.target], batch.values[self.key.name])


@dataclass(frozen=True, kw_only=True)
class Domain(BaseConstraint):
    """The common values of a number under each value of a key. A number that is next to one of them moves to it.

    Only saved models of format 2 hold one.
    """

    kind: Literal["domain"] = "domain"
    column: Column
    key: Column
    keys: Array  # With `values`, these are the pairs, sorted.
    values: Array

    is_invariant = False

    @property
    def text(self) -> str:
        return f"{Name(self.column.name)} ≈ values({Name(self.key.name)})"

    @property
    def columns(self) -> list[Column]:
        return [self.column, self.key]

    @property
    def target(self) -> str:
        return self.column.name

    def repair(self, batch: Batch) -> None:
        groups, keys = pd.factorize(self.keys, use_na_sentinel=False)
        values, ranks = np.unique(self.values, return_inverse=True)
        allowed = np.zeros((len(keys) + 1, len(values) + 2), bool)
        allowed[groups, ranks + 1] = True
        cells, group = batch.values[self.target], pd.Index(keys).get_indexer(batch.values[self.key.name])
        rank = np.minimum(np.searchsorted(values, cells), len(values) - 1)
        below, above = (values.take(rank + step, mode="clip") for step in (-1, 1))
        down, up = allowed[group, rank], allowed[group, rank + 2]
        wrong = (values[rank] == cells) & ~allowed[group, rank + 1] & (down | up) & ~batch.is_fixed(self.target)
        batch.assign(
            self.target, wrong, np.where(down & (~up | (cells - below <= above - cells)), below, above), pin=False
        )
