"""How a number follows from what is known: exactly, as a running total does, or closely, as a price does."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.learning.quantiles import value_counts
from tree_assets.schema.kinds.base import Measured

MIN_FRACTION = 0.03  # of the rows, for a formula to be modelled
MAX_FORMULAS = 5
MAX_SPREAD = 0.3  # A difference is modelled if its spread is below this fraction of the number's spread.
_ROWS_COMPARED = 4_000
_NEIGHBOURS = 15
_DIGITS = 12
_MIN_BELOW = 20  # rows


@dataclass(frozen=True)
class Formula:
    """A constant, plus some known columns, minus some others."""

    added: list[int]
    subtracted: list[int]
    constant: float = 0.0

    def evaluate(self, known: np.ndarray) -> np.ndarray:
        """Its value in each row of `known`, (columns, rows)."""
        return known[self.added].sum(axis=0) - known[self.subtracted].sum(axis=0) + self.constant

    def matches(self, column: Measured, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Whether it gives each row's value, once rounded as the column is, so that 31 days can be a month."""
        return _are_equal(column.rounded(self.evaluate(known)), values)


def differences(values: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The values minus their anchors, rounded so that floating-point error does not separate equal differences."""
    size = np.nanmax(np.abs(values), initial=1e-200)
    return np.round(values - anchors, _DIGITS + 1 - int(np.ceil(np.log10(size))))


def find_anchor(values: np.ndarray, known: np.ndarray, candidates: list[int], max_spread: float) -> int | None:
    """The candidate that the values stay closest to, if the differences have under `max_spread` of their spread."""
    values, known = values[:_ROWS_COMPARED], known[:, :_ROWS_COMPARED]
    ratios = {}
    for column in candidates:
        rows = ~np.isnan(known[column]) & (known[column] != values)
        if rows.any() and np.isnan(known[column]).mean() < 0.5 and (spread := _spread(values[rows])):
            ratios[column] = _spread((values - known[column])[rows]) / spread
    return min(
        (candidate for candidate in ratios if ratios[candidate] < max_spread), key=ratios.__getitem__, default=None
    )


def find_floors(values: np.ndarray, known: np.ndarray, candidates: list[int]) -> list[int]:
    """The candidate columns that are lower bounds of the values, although shuffled values would often be below them."""
    shuffled = np.roll(values, 1)
    return [
        column
        for column in candidates
        if not (values < known[column]).any() and (shuffled < known[column]).sum() >= _MIN_BELOW
    ]


def find_formulas(
    column: Measured,
    values: np.ndarray,
    known: np.ndarray,
    terms: list[int],
    starts: list[int],
    entities: np.ndarray,
    min_count: int,
) -> list[Formula]:
    """The formulas that give the values of many rows, far more often than by chance, with the commonest first.

    Parameters
    ----------
    column : Measured
    values : ndarray of shape (rows,)
        With no NaN.
    known : ndarray of shape (columns, rows)
    terms : list of int
        The columns that a value may equal.
    starts : list of int
        Those of the terms to which another term, or a constant step, may be added.
    entities, min_count
        A step is kept only if at least `min_count` entities have it.
    """
    values = values[:_ROWS_COMPARED]
    known = known[:, :_ROWS_COMPARED]
    entities = entities[:_ROWS_COMPARED]
    steps = [formula for start in starts for formula in _steps(values, known, start, entities, min_count)]
    sums = [formula for a in starts for b in terms if a != b for formula in (Formula([a, b], []), Formula([a], [b]))]
    repeats = [Formula([start], []) for start in starts]
    candidates = [*repeats, *steps, *(Formula([term], []) for term in terms if term not in starts), *sums]
    if not candidates:
        return []
    computed = column.rounded(np.concatenate([formula.evaluate(known) for formula in candidates]))
    hits, by_chance = (_are_equal(computed.reshape(-1, len(values)), side) for side in (values, np.roll(values, 1)))
    # A repeat of the previous value, or a step from it, is worth modelling even if the number has few distinct values.
    penalties = np.array([0 if formula.constant else 1 if formula in repeats else 4 for formula in candidates])
    # Two columns that agree on one value alone, as when both are 0, say nothing of each other in the remaining rows.
    for index in np.flatnonzero(hits.any(axis=1)):
        if not candidates[index].constant and candidates[index] not in repeats:
            counts = np.unique(values[hits[index]], return_counts=True)[1]
            hits[index] &= counts.sum() - counts.max() >= min_count
    found, unexplained = list[Formula](), np.ones(len(values), bool)
    while len(found) < MAX_FORMULAS:
        excess = hits[:, unexplained].sum(axis=1) - penalties * by_chance[:, unexplained].sum(axis=1)
        if excess.max() < max(MIN_FRACTION * len(values), min_count):
            break
        found.append(candidates[excess.argmax()])
        unexplained &= ~hits[excess.argmax()]
    return found


def point_masses(values: np.ndarray, entities: np.ndarray, min_count: int) -> np.ndarray:
    """The values that many entities share, and that are far commoner than those around them."""
    distinct, row_counts, entity_counts = value_counts(values, entities)
    typical = pd.Series(row_counts).rolling(_NEIGHBOURS, center=True, min_periods=1).median().to_numpy()
    stands_out = (row_counts >= 2 * typical + 3 * np.sqrt(typical)) | (row_counts >= len(values) / 4)
    return distinct[stands_out & (entity_counts >= max(min_count, 2))]


def _steps(
    values: np.ndarray, known: np.ndarray, start: int, entities: np.ndarray, min_count: int
) -> Iterator[Formula]:
    rows = ~np.isnan(known[start]) & (known[start] != values)
    if rows.any():
        changes = differences(values[rows], known[start, rows])
        for step in point_masses(changes, entities[rows], min_count):
            if np.sum(changes == step) >= MIN_FRACTION * len(values):
                # A step such as a twelfth has no finite decimal form, and its rounding error would accumulate.
                exact = (values - known[start])[rows][changes == step].mean()
                yield Formula([start], [], float(step if step == round(step, 6) else exact))


def _are_equal(computed: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.abs(computed - values) <= 1e-9 * _spread(values) + 1e-14 * np.abs(values)


def _spread(values: np.ndarray) -> float:
    """The mean absolute deviation from the median."""
    return float(np.abs(values - np.median(values)).mean())
