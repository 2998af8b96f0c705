"""Rows as the sub-models see them."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array

_STANDARD_ERRORS = 2.0


@dataclass(frozen=True)
class BinnedRows:
    codes: Array  # (rows, features)
    y: Array  # (rows,), from `Objective.encode`
    weights: Array  # (rows,): the user's sample weights, scaled to a mean of 1

    def take(self, rows: np.ndarray | slice) -> "BinnedRows":
        return BinnedRows(self.codes[rows], self.y[rows], self.weights[rows])

    def concatenate(self, rows: "BinnedRows") -> "BinnedRows":
        if not len(self.y):
            return rows
        return BinnedRows(np.r_[self.codes, rows.codes], np.r_[self.y, rows.y], np.r_[self.weights, rows.weights])

    def is_clearly_positive(self, values: np.ndarray) -> bool:
        """Whether the weighted mean of `values` (rows,) is above 0 by more than sampling error explains."""
        weighted = values * self.weights
        return bool(weighted.mean() > _STANDARD_ERRORS * weighted.std() / np.sqrt(len(weighted)))
