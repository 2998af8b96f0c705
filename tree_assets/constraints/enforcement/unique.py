"""Values for a column of numbers or dates that must not repeat. A row's value depends only on its position."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tree_assets.core.errors import TreeAssetsError
from tree_assets.fake.shuffle import shuffled
from tree_assets.schema.kinds.catalogue import MeasuredColumn

_KNOTS = 50
_EXTREMES = 5


@dataclass(frozen=True)
class UniqueConstraint:
    """Assigns distinct values with about the column's distribution."""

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

    def numbers(self, rows: np.ndarray, total_rows: int, seed: int, order: str) -> np.ndarray:
        """The values of these rows of a copy. Columns that are given the same `order` get the same ranks."""
        # The k-th smallest lies k steps up, plus a number of spare steps that never falls as k grows.
        first, step, spare = self._grid(total_rows)
        ranks = shuffled(rows, total_rows, seed, "distinct", order)
        extra = np.floor(np.interp(ranks, np.linspace(0, total_rows, len(spare)), spare))
        return self.column.rounded(first + (ranks + extra) * step)

    def within_groups(self, ranks: np.ndarray, positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Values near these `ranks` that rise with the `positions` in each group, or NaN past the limits."""
        steps = (np.array(self.quantiles) - self.quantiles[0]) / self._step
        room = np.maximum(1 - (sizes - 1) / (steps[-1] or 1), 0)
        spare = np.interp(ranks, np.linspace(0, 1, len(steps)), steps) * room
        values = self.column.rounded(self._origin + (positions + np.round(spare)) * self._step)
        return np.where(self.column.within_limits(values), values, np.nan)

    def nearest_unused(self, wanted: np.ndarray, used: np.ndarray, direction: int) -> np.ndarray:
        """A distinct value near each `wanted` one that is not among `used`, or NaN where the limits leave none.

        Values that collide move up if `direction` is 1, and down if it is -1, unless a limit pushes them back.
        """
        origin, step = self._origin, direction * self._step
        taken, slots = (np.round((values - origin) / step) for values in (used[~np.isnan(used)], wanted))
        taken, order, count = np.unique(taken), np.argsort(slots), np.arange(len(slots))
        # Slots are numbered anew without the taken ones, and then made strictly increasing.
        last = np.floor(max((np.array(self.column.bounds) - origin) / step) + 1e-9)
        free = np.maximum.accumulate(slots[order] - np.searchsorted(taken, slots[order]) - count) + count
        free = np.minimum(free, last - np.searchsorted(taken, last, "right") - count[::-1])
        slots[order] = free + np.searchsorted(taken - np.arange(len(taken)), free, "right")
        values = self.column.rounded(origin + slots * step)
        return np.where(self.column.within_limits(values), values, np.nan)

    @property
    def _origin(self) -> float:
        return self.column.rounded(np.array(self.quantiles[:1]))[0]

    @property
    def _step(self) -> float:
        finest = 5e-7 if "32" in self.column.dtype.name else 1e-12
        return self.column.step or finest * max(*np.abs(self.quantiles), 1e-30)

    def _grid(self, total_rows: int) -> tuple[float, float, np.ndarray]:
        """The first value, the step, and the spare steps to insert up to each quantile."""
        column, step, (low, high) = self.column, self._step, self.column.bounds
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
