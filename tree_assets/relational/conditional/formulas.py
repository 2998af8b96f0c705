"""How a number follows from what is known: exactly, as a running total does, or closely, as a price does."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.diffusion.encoding.quantiles import value_counts
from tree_assets.tables.kinds.base import Measured

MIN_FRACTION = 0.03  # of the rows, for a formula to be modelled
MAX_FORMULAS = 5
MAX_SPREAD = 0.3  # of a difference, over that of the number itself, for the difference to be modelled
_ROWS_COMPARED = 4_000
_NEIGHBOURS = 15
_DIGITS = 12
_MIN_BELOW = 20  # rows


@dataclass(frozen=True)
class Formula:
    """A constant, plus some columns of what is known, less some others."""

    added: list[int]
    subtracted: list[int]
    constant: float = 0.0

    def evaluate(self, known: np.ndarray) -> np.ndarray:
        """Its value in each row of `known`, (columns, rows)."""
        return known[self.added].sum(axis=0) - known[self.subtracted].sum(axis=0) + self.constant

    def matches(self, column: Measured, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Whether it gives each row's value, once rounded as the column is, so that 31 days can be a month."""
        return np.isclose(column.rounded(self.evaluate(known)), values, rtol=1e-14, atol=1e-9 * _spread(values))


def differences(values: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The values less their anchors, rounded so that differences which should be equal are."""
    size = np.nanmax(np.abs(values), initial=1e-200)
    return np.round(values - anchors, _DIGITS + 1 - int(np.ceil(np.log10(size))))


def find_anchor(values: np.ndarray, known: np.ndarray, candidates: list[int], max_spread: float) -> int | None:
    """The candidate that the values keep closest to, if the differences vary less than `max_spread` times as much."""
    values, known = values[:_ROWS_COMPARED], known[:, :_ROWS_COMPARED]
    ratios = {}
    for column in candidates:
        rows = ~np.isnan(known[column]) & (known[column] != values)
        if rows.any() and np.isnan(known[column]).mean() < 0.5 and (spread := _spread(values[rows])):
            ratios[column] = _spread((values - known[column])[rows]) / spread
    return min((own for own in ratios if ratios[own] < max_spread), key=ratios.__getitem__, default=None)


def find_floors(values: np.ndarray, known: np.ndarray, candidates: list[int]) -> list[int]:
    """The candidates that no value is below, though unrelated values often would be."""
    others = np.roll(values, 1)
    return [own for own in candidates if not (values < known[own]).any() and (others < known[own]).sum() >= _MIN_BELOW]


def find_formulas(
    column: Measured,
    values: np.ndarray,
    known: np.ndarray,
    terms: list[int],
    starts: list[int],
    entities: np.ndarray,
    min_count: int,
) -> list[Formula]:
    """The formulas that give many rows' values, far more than by chance, the commonest first.

    Parameters
    ----------
    column : Measured
    values : ndarray of shape (rows,)
        With no NaN.
    known : ndarray of shape (columns, rows)
    terms : list of int
        The columns that a value may equal.
    starts : list of int
        Those of them to which another term, or a regular step, may be added.
    entities, min_count
        A step must be that of so many entities.
    """
    values, known, entities = values[:_ROWS_COMPARED], known[:, :_ROWS_COMPARED], entities[:_ROWS_COMPARED]
    steps = [own for start in starts for own in _steps(values, known, start, entities, min_count)]
    sums = [own for a in starts for b in terms if a != b for own in (Formula([a, b], []), Formula([a], [b]))]
    repeats = [Formula([start], []) for start in starts]
    candidates = [*repeats, *steps, *(Formula([term], []) for term in terms if term not in starts), *sums]
    if not candidates:
        return []
    hits = np.array([own.matches(column, values, known) for own in candidates])
    by_chance = np.array([own.matches(column, np.roll(values, 1), known) for own in candidates])
    # Being the same as before, or a step from it, is worth modelling even where the number has few values.
    penalties = np.array([0 if own.constant else 1 if own in repeats else 4 for own in candidates])
    # Two columns that agree on one value alone, as when both are 0, say nothing of each other in the remaining rows.
    for place in np.flatnonzero(hits.any(axis=1)):
        if not candidates[place].constant and candidates[place] not in repeats:
            counts = np.unique(values[hits[place]], return_counts=True)[1]
            hits[place] &= counts.sum() - counts.max() >= min_count
    found, is_left = list[Formula](), np.ones(len(values), bool)
    while len(found) < MAX_FORMULAS:
        excess = hits[:, is_left].sum(axis=1) - penalties * by_chance[:, is_left].sum(axis=1)
        if excess.max() < max(MIN_FRACTION * len(values), min_count):
            break
        found.append(candidates[excess.argmax()])
        is_left &= ~hits[excess.argmax()]
    return found


def point_masses(values: np.ndarray, entities: np.ndarray, min_count: int) -> np.ndarray:
    """The values that many entities share, and that are far commoner than those around them."""
    distinct, rows, people = value_counts(values, entities)
    usual = pd.Series(rows).rolling(_NEIGHBOURS, center=True, min_periods=1).median().to_numpy()
    stands_out = (rows >= 2 * usual + 3 * np.sqrt(usual)) | (rows >= len(values) / 4)
    return distinct[stands_out & (people >= max(min_count, 2))]


def _steps(
    values: np.ndarray, known: np.ndarray, start: int, entities: np.ndarray, min_count: int
) -> Iterator[Formula]:
    rows = ~np.isnan(known[start]) & (known[start] != values)
    if rows.any():
        changes = differences(values[rows], known[start, rows])
        for step in point_masses(changes, entities[rows], min_count):
            if np.sum(changes == step) >= MIN_FRACTION * len(values):
                # A step such as a twelfth has no last digit, and its rounding error would add up.
                exact = (values - known[start])[rows][changes == step].mean()
                yield Formula([start], [], float(step if step == round(step, 6) else exact))


def _spread(values: np.ndarray) -> float:
    """The mean absolute deviation from the median."""
    return float(np.abs(values - np.median(values)).mean())
