"""Rows in the latent space, and drawing from categorical distributions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tree_assets.core.compiled import compiled
from tree_assets.core.records import Array

UNOBSERVED = -1


@dataclass(frozen=True)
class Rows:
    """A normal score for each numeric variable, and a code for each categorical one.

    Rows that hold conditions have NaN for a score that is not observed, and `UNOBSERVED` for such a code.
    """

    numbers: Array  # (rows, numeric variables), float32
    codes: Array  # (rows, categorical variables), int32

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.numbers[rows], self.codes[rows])

    def filled(self, fallback: "Rows") -> "Rows":
        """These rows, with whatever is not observed taken from `fallback`."""
        no_number, no_code = np.isnan(self.numbers), self.codes == UNOBSERVED
        numbers = fallback.numbers if no_number.all() else np.where(no_number, fallback.numbers, self.numbers)
        return Rows(numbers, fallback.codes if no_code.all() else np.where(no_code, fallback.codes, self.codes))


def stack(parts: Sequence[Rows]) -> Rows:
    """Concatenate batches of rows."""
    return Rows(np.vstack([part.numbers for part in parts]), np.vstack([part.codes for part in parts]))


def draw_codes(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` codes from one categorical distribution, whose weights need not add up to 1."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative[:-1], rng.random(count) * cumulative[-1], side="right")


def draw_each(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw one code for each row, from weights of shape (categories, rows)."""
    return _count_below(np.ascontiguousarray(weights), rng.random(weights.shape[1], np.float32) * weights.sum(axis=0))


@compiled()
def _count_below(weights: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """For each row, how many of its cumulative weights before the last are at most its threshold."""
    cumulative, codes = np.zeros_like(thresholds), np.zeros(len(thresholds), np.int32)
    for category in range(len(weights) - 1):
        for row in range(len(codes)):
            cumulative[row] += weights[category, row]
            codes[row] += cumulative[row] <= thresholds[row]
    return codes
