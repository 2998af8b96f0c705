"""Rows as points in a Euclidean space in which every column counts about equally."""

from collections.abc import Iterable

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.quality.encoder import MAX_CATEGORIES
from tree_assets.quality.ranks import midranks, sorted_observed

_CATEGORY_DIMENSIONS = 8


class Embedding:
    """Learnt from encoded real rows, of shape (rows, columns): members and non-members, so that it favours neither."""

    def __init__(self, real: np.ndarray, categorical: list[bool]) -> None:
        rng = stream(0, "embedding")
        self._columns = [
            _CategoryEmbedding(column, rng) if is_categorical else _RankEmbedding(column)
            for column, is_categorical in zip(real.T, categorical, strict=True)
        ]

    def __call__(self, rows: np.ndarray, columns: Iterable[int] | None = None) -> np.ndarray:
        """Encoded rows as float32 points, of shape (rows, dimensions), from all their columns or only some."""
        chosen = range(len(self._columns)) if columns is None else columns
        parts = [self._columns[index](rows[:, index]).astype(np.float32) for index in chosen]
        return np.hstack([np.empty((len(rows), 0), np.float32), *parts])


class _RankEmbedding:
    """A number's rank. It is interpolated, so that slight noise moves even a tied value only slightly."""

    def __init__(self, column: np.ndarray) -> None:
        ordered = sorted_observed(np.append(column, np.nanmax(column, initial=0)))
        self._values = np.unique(ordered)
        self._ranks = midranks(self._values, ordered) - 0.5

    def __call__(self, column: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(column), -1, np.interp(column, self._values, self._ranks))[:, None]


class _CategoryEmbedding:
    """A point for each category, about 1 from any other: one-hot for a few, and random directions for many."""

    def __init__(self, column: np.ndarray, rng: np.random.Generator) -> None:
        seen = np.unique(self._codes(column))
        points = (
            np.eye(len(seen))
            if len(seen) <= _CATEGORY_DIMENSIONS
            else rng.normal(size=(len(seen), _CATEGORY_DIMENSIONS))
        )
        self._points = np.zeros((MAX_CATEGORIES + 2, points.shape[1]), np.float32)
        self._points[seen] = points / np.linalg.norm(points, axis=1, keepdims=True) / np.sqrt(2)

    def __call__(self, column: np.ndarray) -> np.ndarray:
        return self._points[self._codes(column)]

    @staticmethod
    def _codes(column: np.ndarray) -> np.ndarray:
        return np.nan_to_num(column, nan=MAX_CATEGORIES + 1).astype(int)
