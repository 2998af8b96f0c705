"""Finding the range and the decimals that a number keeps within each group of rows, as a result does for each test."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.sample import FEW_VALUES, roundest
from tree_assets.constraints.enforcement.equation import is_multiple
from tree_assets.constraints.enforcement.lookup import GroupRanges
from tree_assets.learning.quantiles import winsorize
from tree_assets.schema.entities import count_entities
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.numbers import Number

MIN_EXCLUDED = (
    0.25  # Ranges are kept if they rule out this fraction of the values of other rows, and of the next group.
)
_MIN_ENTITIES = 5  # Fewer cannot be winsorized.
_ROWS_PER_GROUP = 10
_SCREENING_ROWS, _MAX_ROWS, _MAX_KEYS = 4_000, 50_000, 60
_DECIMALS = np.arange(6, -7, -1)

Key = TypeVar("Key")


def grouping_keys(columns: Mapping[Key, np.ndarray]) -> dict[Key, np.ndarray]:
    """The columns whose values repeat often enough to form groups of rows."""
    heads = {key: cells[:_MAX_ROWS] for key, cells in columns.items()}
    keys = [key for key, cells in heads.items() if 1 < len(pd.unique(cells)) <= len(cells) / _ROWS_PER_GROUP]
    return {key: columns[key] for key in keys[:_MAX_KEYS]}


def find_ranges(
    column: Measured,
    numbers: np.ndarray,
    keys: Mapping[Key, np.ndarray],
    entities: np.ndarray,
    holders: Mapping[Key, np.ndarray],
    min_count: int,
) -> tuple[Key, GroupRanges] | None:
    """Choose the key whose groups differ most in a number's range and decimals, if they differ much.

    Parameters
    ----------
    column : Measured
    numbers : ndarray of shape (rows,)
        The column's values, in random order.
    keys : mapping
        The candidates, from `grouping_keys`.
    entities, holders, min_count
        A group of fewer than `min_count` entities gets no range. Nor does one whose key has so few holders.
    """
    rows = np.flatnonzero(~np.isnan(numbers))[:_MAX_ROWS]
    if not keys or not isinstance(column, Number) or len(pd.unique(numbers[rows])) <= FEW_VALUES:
        return None
    numbers, entities, head = numbers[rows], entities[rows], slice(_SCREENING_ROWS)
    steps = np.zeros(len(rows))
    for decimals in _DECIMALS:
        steps[is_multiple(numbers, 10.0**-decimals)] = 10.0**-decimals
    excluded = {key: _excluded(numbers[head], steps[head], cells[rows[head]]) for key, cells in keys.items()}
    if excluded[key := max(excluded, key=excluded.__getitem__)] < MIN_EXCLUDED:
        return None
    groups, values = pd.factorize(keys[key][rows], sort=True, use_na_sentinel=False)
    is_withheld = count_entities(groups, holders[key][rows]) < min_count if key in holders else np.False_
    common = np.flatnonzero((count_entities(groups, entities) >= max(min_count, _MIN_ENTITIES)) & ~is_withheld)
    members = [np.flatnonzero(groups == group) for group in common]
    limits = np.array([_limits(numbers[group], entities[group], min_count) for group in members]).reshape(-1, 2)
    ranges = GroupRanges(values[common], limits, np.array([steps[group].min() for group in members]))
    # A number that only rises with its key fits the next group's range, and a model learns it without help.
    pairings = np.roll(values[groups], 1), np.roll(values, -1)[groups]
    excluded_by = (ranges.excludes(numbers, other) | (ranges.rounded(numbers, other) != numbers) for other in pairings)
    return (key, ranges) if min(rows.mean() for rows in excluded_by) >= MIN_EXCLUDED else None


def _excluded(numbers: np.ndarray, steps: np.ndarray, keys: np.ndarray) -> float:
    """How often a number is out of the range of another row's group, or has more decimals than that group's numbers."""
    groups = pd.factorize(keys, use_na_sentinel=False)[0]
    table, minima = np.column_stack([numbers, -numbers, steps]), np.full((groups.max() + 1, 3), np.inf)
    np.minimum.at(minima, groups, table)
    sizes, is_excluded = np.bincount(groups)[groups], (np.roll(table, 1, axis=0) < minima[groups]).any(axis=1)
    # The range of n rows leaves out 2 / (n + 1) of their distribution by chance.
    return float(np.mean((is_excluded - 2 / (sizes + 1)) * (sizes >= _MIN_ENTITIES)))


def _limits(numbers: np.ndarray, entities: np.ndarray, min_count: int) -> tuple[float, float]:
    """Round numbers somewhat beyond a group's winsorized extremes. An extreme that enough entities share is exact."""
    winsorized = winsorize(numbers, entities, max(min_count, 2))
    relative_margin = 1.5 / np.sqrt(len(pd.unique(entities)))

    def upper(sign: int) -> float:
        highest, edge = (sign * numbers).max(), (sign * winsorized).max()
        if len(pd.unique(entities[sign * numbers == highest])) >= max(min_count, 2):
            return float(highest)
        if not np.ptp(winsorized):
            return np.inf
        margin = relative_margin * (edge - sign * winsorized.mean())
        return min(roundest(edge + margin, edge + 3 * margin), 0.0 if edge <= 0 else np.inf)

    return -upper(-1) + 0.0, upper(1)
