"""Rows as the diffusion sees them, and drawing codes from shares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array


@dataclass(frozen=True)
class Rows:
    numbers: Array  # (rows, numbers) float32 normal scores
    codes: Array  # (rows, categories) int32

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.numbers[rows], self.codes[rows])


@dataclass(frozen=True)
class Known:
    """The cells that are held while the others are drawn."""

    rows: Rows
    numbers: np.ndarray  # true where that cell of `rows` is known
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray | slice) -> "Known":
        return Known(self.rows[rows], self.numbers[rows], self.codes[rows])

    def over(self, drawn: Rows) -> Rows:
        numbers = np.where(self.numbers, self.rows.numbers, drawn.numbers) if self.numbers.any() else drawn.numbers
        return Rows(numbers, np.where(self.codes, self.rows.codes, drawn.codes) if self.codes.any() else drawn.codes)


def stack(parts: Sequence[Rows]) -> Rows:
    return Rows(np.vstack([part.numbers for part in parts]), np.vstack([part.codes for part in parts]))


def draw_codes(shares: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` draws from one set of shares."""
    bounds = np.cumsum(shares)
    return np.searchsorted(bounds[:-1], rng.random(count) * bounds[-1], side="right")


def draw_each(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One draw from each column of weights."""
    bounds = np.cumsum(weights, axis=0)
    return (bounds[:-1] <= rng.random(weights.shape[1], np.float32) * bounds[-1]).sum(axis=0)
