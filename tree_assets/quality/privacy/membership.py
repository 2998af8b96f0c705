"""A membership attack: guess that a real row was trained on if some row of the copy lies close to it."""

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.quality.chance import BLOCKING_RISK, auc_chance
from tree_assets.quality.grid import MAX_LEVELS, Grid, present, ranks
from tree_assets.quality.measures import Figure

MAX_PROBES = 2000  # real rows of each side; a fixed number keeps the search linear in the copy's rows
MIN_PROBES = 5  # with fewer, even a perfect attack could be luck
_BLOCK_ROWS = 256  # so that a block's distances stay in the processor's cache
_LEVEL_DIMENSIONS = 8


class Attack:
    """Keeps the distance from some training rows and some held-out ones to the nearest row of the copy so far."""

    def __init__(self, grid: Grid, members: pd.DataFrame, others: pd.DataFrame, key: str | None) -> None:
        sides = [side.head(MAX_PROBES) for side in (members, others)]
        self._members = len(sides[0])
        # The rows of one key are held out together and may be alike, so luck goes by the number of keys.
        units = [side[key].nunique() + side[key].isna().sum() if key else len(side) for side in sides]
        self._chance = auc_chance(units[0], units[1], BLOCKING_RISK)
        probes, rng = np.vstack([grid.matrix(side) for side in sides]), stream(0, "levels")
        # Both sides shape the space alike, so that it favours neither.
        self._axes = [
            _LevelAxes(column, rng) if categorical else _NumberAxes(column)
            for column, categorical in zip(probes.T, grid.categorical, strict=True)
        ]
        self._probes = self._points(probes)
        self._nearest = np.full(len(probes), np.inf, np.float32)

    def search(self, rows: np.ndarray) -> None:
        # |p - q|² is |p|² + |q|² - 2p·q. One product gives the last two terms, and `result` adds the first.
        probes = np.column_stack([-2 * self._probes, np.ones(len(self._probes), np.float32)])
        points = self._points(rows)
        points = np.column_stack([points, (points**2).sum(1)])
        for start in range(0, len(points), _BLOCK_ROWS):
            np.minimum(self._nearest, (points[start : start + _BLOCK_ROWS] @ probes.T).min(0), out=self._nearest)

    def result(self) -> Figure:
        """The share of pairs, one row of each side, in which the training row is the closer to the copy."""
        distances = (self._nearest + (self._probes**2).sum(1)).round(5)
        members, others = distances[: self._members], distances[self._members :]
        auc = ranks(others, np.sort(members)).mean()
        return Figure(float(auc), self._chance, [])

    def _points(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([axes(column) for axes, column in zip(self._axes, rows.T, strict=True)], dtype=np.float32)


class _NumberAxes:
    """A number's rank. It is interpolated, so that slight noise moves even a tied value only slightly."""

    def __init__(self, column: np.ndarray) -> None:
        ordered = present(np.append(column, np.nanmax(column, initial=0)))
        self._values = np.unique(ordered)
        self._ranks = ranks(self._values, ordered) - 0.5

    def __call__(self, column: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(column), -1, np.interp(column, self._values, self._ranks))[:, None]


class _LevelAxes:
    """A point for each level, about 1 from any other: one-hot for a few, and random directions for many."""

    def __init__(self, column: np.ndarray, rng: np.random.Generator) -> None:
        seen = np.unique(self._codes(column))
        points = (
            np.eye(len(seen)) if len(seen) <= _LEVEL_DIMENSIONS else rng.normal(size=(len(seen), _LEVEL_DIMENSIONS))
        )
        self._points = np.zeros((MAX_LEVELS + 2, points.shape[1]), np.float32)
        self._points[seen] = points / np.linalg.norm(points, axis=1, keepdims=True) / np.sqrt(2)

    def __call__(self, column: np.ndarray) -> np.ndarray:
        return self._points[self._codes(column)]

    @staticmethod
    def _codes(column: np.ndarray) -> np.ndarray:
        return np.nan_to_num(column, nan=MAX_LEVELS + 1).astype(int)
