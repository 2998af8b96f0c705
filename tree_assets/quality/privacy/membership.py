"""A membership inference attack by the distance to the closest record of the copy."""

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.quality.encoder import MAX_CATEGORIES, OrdinalEncoder
from tree_assets.quality.margins import BLOCKING_ALPHA, auc_margin
from tree_assets.quality.measures import Estimate
from tree_assets.quality.ranks import midranks, sorted_observed

MAX_PROBES = 2000  # real rows of each side; a fixed number keeps the search linear in the copy's rows
MIN_PROBES = 5  # with fewer, even a perfect attack could be chance
_BLOCK_ROWS = 256  # so that a block's distances stay in the processor's cache
_CATEGORY_DIMENSIONS = 8


class MembershipAttack:
    """Keeps the distance from some training rows and some held-out ones to the nearest row of the copy so far."""

    def __init__(
        self, encoder: OrdinalEncoder, members: pd.DataFrame, nonmembers: pd.DataFrame, key: str | None
    ) -> None:
        sides = [side.head(MAX_PROBES) for side in (members, nonmembers)]
        self._members = len(sides[0])
        # The rows of one key are held out together and may be alike, so the sample size is the number of keys.
        units = [side[key].nunique() + side[key].isna().sum() if key else len(side) for side in sides]
        self._margin = auc_margin(units[0], units[1], BLOCKING_ALPHA)
        probes, rng = np.vstack([encoder.transform(side) for side in sides]), stream(0, "embedding")
        # Both sides shape the space alike, so that it favours neither.
        self._embeddings = [
            _CategoryEmbedding(column, rng) if categorical else _RankEmbedding(column)
            for column, categorical in zip(probes.T, encoder.categorical, strict=True)
        ]
        self._probes = self._embed(probes)
        self._nearest = np.full(len(probes), np.inf, np.float32)

    def search(self, rows: np.ndarray) -> None:
        """Update the distances with a batch of the copy, of shape (rows, columns)."""
        # |p - q|² is |p|² + |q|² - 2p·q. One product gives the last two terms, and `result` adds the first.
        probes = np.column_stack([-2 * self._probes, np.ones(len(self._probes), np.float32)])
        points = self._embed(rows)
        points = np.column_stack([points, (points**2).sum(1)])
        for start in range(0, len(points), _BLOCK_ROWS):
            np.minimum(self._nearest, (points[start : start + _BLOCK_ROWS] @ probes.T).min(0), out=self._nearest)

    def result(self) -> Estimate:
        """The AUC: the probability that a member is closer to the copy than a non-member."""
        distances = (self._nearest + (self._probes**2).sum(1)).round(5)
        members, nonmembers = distances[: self._members], distances[self._members :]
        auc = midranks(nonmembers, np.sort(members)).mean()
        return Estimate(float(auc), self._margin, [])

    def _embed(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack(
            [embed(column) for embed, column in zip(self._embeddings, rows.T, strict=True)], dtype=np.float32
        )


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
