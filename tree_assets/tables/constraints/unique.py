"""Values for a column of numbers or dates that must not repeat. Each row's depends on its position alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.fake.shuffle import shuffled
from tree_assets.tables.kinds.catalogue import MeasuredColumn

_KNOTS = 50
_EXTREMES = 5


@dataclass(frozen=True)
class UniqueConstraint:
    field: int
    column: MeasuredColumn
    quantiles: list[float]  # evenly spaced; each is the mean of several values, and the extremes are left out

    @classmethod
    def fit(cls, field: int, column: MeasuredColumn, numbers: np.ndarray) -> Self:
        numbers = np.sort(numbers[~np.isnan(numbers)])
        trimmed = min(_EXTREMES, len(numbers) // 4)
        numbers = numbers[trimmed : len(numbers) - trimmed]
        parts = np.array_split(numbers, min(max(len(numbers) // _EXTREMES, 2), _KNOTS, len(numbers)))
        return cls(field, column, [float(part.mean()) for part in parts])

    def numbers(self, rows: np.ndarray, total_rows: int, seed: int) -> np.ndarray:
        # The k-th smallest lies k steps up, plus a number of spare steps that never falls as k grows.
        first, step, spare = self._ladder(total_rows)
        ranks = shuffled(rows, total_rows, seed, "distinct", self.column.name)
        extra = np.floor(np.interp(ranks, np.linspace(0, total_rows, len(spare)), spare))
        return self.column.rounded(first + (ranks + extra) * step)

    def _ladder(self, total_rows: int) -> tuple[float, float, np.ndarray]:
        column, (low, high) = self.column, self.column.bounds
        fine = 5e-7 if "32" in column.dtype.name else 1e-12
        step = column.step or fine * max(*np.abs(self.quantiles), 1e-30)
        wanted = (np.array(self.quantiles) - self.quantiles[0]) / step - np.linspace(0, total_rows, len(self.quantiles))
        spare = np.maximum.accumulate(np.maximum(wanted, 0))
        # More rows than the real range has room for: it grows upward, or downward from a `max`.
        room = np.floor((high - low) / step) + 1 - total_rows
        spare = np.minimum(spare, max(room - 1, 0))
        length = (total_rows - 1 + np.floor(spare[-1])) * step
        start = column.rounded(np.array([max(min(self.quantiles[0], high - length), low)]))[0]
        for first in (start, start - step, start + step):
            if column.within_limits(column.rounded(np.array([first, first + length]))).all():
                return first, step, spare
        raise TreeAssetsError(
            f"Column {column.name!r} has no room for {total_rows:,} unique values between its min and max. "
            "Ask for fewer rows, or widen the limits."
        )
