"""Exclusions, or structural zeros: pairs of cells that never meet in the real rows, such as a man and a pregnancy.

A cell is a category, or a range of a number: empty, negative, zero, or one of its quartiles. A generator that holds a
row as codes can `repair` a pair of them. Calibration passes over any candidate that still has a pair.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from tree_assets.calibration.terms import Sample, nearest_quantiles
from tree_assets.core.compiled import compiled
from tree_assets.core.records import Array

MIN_EXPECTED = 10  # subjects that a pair would have under independence, for a count of zero to be no accident
MIN_FREQUENCY = 0.005  # of a code, which keeps the search short
MAX_CELLS = 2_000
_QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True)
class Exclusions:
    """Cells, and the pairs of them that no row may have."""

    columns: Array  # of each cell
    bounds: Array  # (cells, 2): a cell is above the first and not above the second. NaN stands for an empty cell.
    pairs: Array  # (2, pairs) of cells

    @classmethod
    def fit(cls, real: Sample, synthetic: np.ndarray) -> Self:
        """Find the empty cells of all two-way tables with a drawn column that chance does not explain."""
        cells = [
            (column, *bounds)
            for column, is_categorical in enumerate(real.is_categorical)
            for bounds in _cells(real.values[:, column], synthetic[:, column], is_categorical)
        ]
        table = np.array(cells, float).reshape(-1, 3)[:MAX_CELLS]
        columns, bounds = table[:, 0].astype(int), table[:, 1:]
        pairs = _never_together(_indicators(real.values, columns, bounds), columns, real.subject_count)
        first, second = columns[pairs]
        used, renumbered = np.unique(pairs[:, (first < second) & (first < real.drawn)], return_inverse=True)
        return cls(columns[used], bounds[used], renumbered.reshape(2, -1))

    def violated(self, values: np.ndarray) -> np.ndarray:
        """Mask the rows that have such a pair."""
        if not len(self.columns):
            return np.zeros(len(values), bool)
        indicators = _indicators(values, self.columns, self.bounds)
        excluded = sparse.csr_array((np.ones(self.pairs.shape[1]), tuple(self.pairs)), (len(self.columns),) * 2)
        return ((excluded @ indicators) * indicators).sum(axis=0) > 0


def excluded_codes(indicators: sparse.csr_array, cardinalities: list[int], subjects: float) -> np.ndarray:
    """The pairs of codes that never meet, as (2, pairs) of columns of their one-hot `indicators`, in both orders."""
    common = np.flatnonzero(indicators.sum(axis=0) >= max(MIN_FREQUENCY * indicators.shape[0], MIN_EXPECTED))
    variables = np.repeat(np.arange(len(cardinalities)), cardinalities)
    return common[_never_together(indicators[:, common].T, variables[common], subjects)]


def repair(
    codes: np.ndarray, fixed: np.ndarray, zeros: sparse.csc_array, marginals: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Draw again, from its marginal, each code that is excluded by a `fixed` or an earlier one.

    Rejecting those rows instead would wipe out a rare pattern that spans many columns.
    """
    if not zeros.nnz:
        return codes
    starts, repaired = np.cumsum([0, *map(len, marginals)]), codes.astype(np.int32, order="C")
    variates = rng.random(len(codes))
    _repair(repaired, fixed.copy("C"), zeros.indptr, zeros.indices, starts, np.concatenate(marginals), variates)
    return repaired


@compiled(error_model="numpy")
def _repair(
    codes: np.ndarray,
    fixed: np.ndarray,
    bounds: np.ndarray,
    partners: np.ndarray,
    starts: np.ndarray,
    marginals: np.ndarray,
    uniform: np.ndarray,
) -> None:
    barred_in = np.full(len(marginals), -1)  # the last row in which each category was barred
    for row in range(len(codes)):
        for is_fixed in (True, False):
            for j in range(codes.shape[1]):
                if fixed[row, j] != is_fixed:
                    continue
                if not is_fixed and barred_in[starts[j] + codes[row, j]] == row:
                    categories = slice(starts[j], starts[j + 1])
                    cumulative = np.cumsum(marginals[categories] * (barred_in[categories] != row))
                    if cumulative[-1] > 0:
                        codes[row, j] = np.searchsorted(cumulative, uniform[row] * cumulative[-1], side="right")
                        uniform[row] = uniform[row] * 1021 % 1  # Its lower digits serve for the next draw.
                category = starts[j] + codes[row, j]
                for partner in range(bounds[category], bounds[category + 1]):
                    barred_in[partners[partner]] = row


def _never_together(indicators: sparse.sparray, columns: np.ndarray, subjects: float) -> np.ndarray:
    """The (2, pairs) of cells of different columns that no row has, though by chance enough subjects would."""
    together = (indicators @ indicators.T).toarray()
    shares = together.diagonal() / indicators.shape[1]
    is_expected = np.outer(shares, shares) * subjects >= MIN_EXPECTED
    return np.argwhere((together == 0) & is_expected & (columns[:, None] != columns)).T


def _cells(real: np.ndarray, synthetic: np.ndarray, is_categorical: bool) -> list[tuple[float, float]]:
    if is_categorical:
        codes, counts = np.unique(real[~np.isnan(real)], return_counts=True)
        return [(code - 1, code) for code in codes[counts >= MIN_EXPECTED]]
    if np.isnan(real).all() or np.isnan(synthetic).all():
        return []
    edges = np.unique([-np.inf, np.nextafter(0, -1), 0, *nearest_quantiles(real, synthetic, _QUARTILES), np.inf])
    return [*pairwise(edges), (np.nan, np.nan)]


def _indicators(values: np.ndarray, columns: np.ndarray, bounds: np.ndarray) -> sparse.csr_array:
    """Which rows are in each cell, as (cells, rows)."""
    rows = [
        np.flatnonzero(np.isnan(cells) if np.isnan(low) else (low < cells) & (cells <= high))
        for cells, (low, high) in zip((values[:, column] for column in columns), bounds, strict=True)
    ]
    starts = np.cumsum([0, *map(len, rows)])
    indices = np.concatenate([np.zeros(0, int), *rows])
    return sparse.csr_array((np.ones(len(indices), np.float32), indices, starts), (len(rows), len(values)))
