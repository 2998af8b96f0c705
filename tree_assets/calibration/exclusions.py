"""Exclusions: pairs of cells that never meet in the real rows, such as a man and a number of pregnancies.

A cell is a category, or a range of a number: empty, negative, zero, or one of its quartiles.
A candidate with such a pair is passed over. Earlier, diffusion's `structural_zeros` repairs the pairs of categories.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from tree_assets.calibration.terms import Sample, nearest_quantiles
from tree_assets.core.records import Array

MIN_EXPECTED = 10  # subjects that a pair would have under independence, for a count of zero to be no accident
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
        indicators = _indicators(real.values, columns, bounds)
        together = (indicators @ indicators.T).toarray()
        shares = together.diagonal() / len(real.values)
        is_zero = (together == 0) & (np.outer(shares, shares) * real.subject_count >= MIN_EXPECTED)
        pairs = np.argwhere(is_zero & (columns[:, None] < np.where(columns[:, None] < real.drawn, columns, 0))).T
        used, renumbered = np.unique(pairs, return_inverse=True)
        return cls(columns[used], bounds[used], renumbered.reshape(2, -1))

    def violated(self, values: np.ndarray) -> np.ndarray:
        """Mask the rows that have such a pair."""
        if not len(self.columns):
            return np.zeros(len(values), bool)
        indicators = _indicators(values, self.columns, self.bounds)
        excluded = sparse.csr_array((np.ones(self.pairs.shape[1]), tuple(self.pairs)), (len(self.columns),) * 2)
        return ((excluded @ indicators) * indicators).sum(axis=0) > 0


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
