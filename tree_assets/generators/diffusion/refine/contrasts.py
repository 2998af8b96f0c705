"""Differences and ratios of two fields, as further features for the discriminator.

Trees split on one field at a time, so they can hardly see that a ratio, such as area per room, is too spread out.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.core.records import Array

MAX_CONTRASTS = 48
_MAX_PAIRS = 300
_MIN_VALUES = 10  # A field with no more distinct values is left to the trees.
_ROWS = 4_000
_EDGES = 63
_MIN_EVIDENCE = 4  # A contrast's histograms must differ by so many standard errors.
_UNDEFINED = 255


@dataclass(frozen=True)
class Contrasts:
    """Some differences and ratios. Their bin edges come from sampled rows, so they hold no real value."""

    pairs: Array  # (contrasts, 3): two fields, and then 1 for their ratio or 0 for their difference
    edges: Array  # (contrasts, edges)

    @classmethod
    def fit(cls, real: np.ndarray, sampled: np.ndarray, fields: list[int]) -> Self:
        """Choose, among correlated `fields`, the contrasts in which the sampled cells are least like the real ones."""
        real, sampled = real[:_ROWS], sampled[:_ROWS]
        fields = [field for field in fields if len(pd.unique(real[:, field])) > _MIN_VALUES]
        pairs = np.array([(*pair, kind) for pair in _correlated(real, fields) for kind in (0, 1)], int).reshape(-1, 3)
        edges = np.array([_quantiles(_contrast(sampled, *pair)) for pair in pairs]).reshape(-1, _EDGES)
        every = cls(pairs, edges)
        evidence = np.array(list(map(_discrepancy, every.bins(real), every.bins(sampled))))
        chosen = np.argsort(-evidence, kind="stable")[: min(MAX_CONTRASTS, np.sum(evidence > _MIN_EVIDENCE))]
        return cls(pairs[chosen], edges[chosen])

    def bins(self, cells: np.ndarray) -> np.ndarray:
        """The bins, as (contrasts, rows). A value that equals an edge, as a common one does, has a bin of its own."""
        bins = np.empty((len(self.pairs), len(cells)), np.uint8)
        for binned, pair, edges in zip(bins, self.pairs, self.edges, strict=True):
            values = _contrast(cells, *pair)
            below = np.searchsorted(edges, values)
            binned[:] = np.where(
                np.isfinite(values), 4 * below + 2 * (edges.take(below, mode="clip") == values), _UNDEFINED
            )
        return bins


def _correlated(cells: np.ndarray, fields: list[int]) -> list[tuple[int, int]]:
    """The pairs of fields with the highest rank correlations."""
    ranks = pd.DataFrame(cells[:, fields]).rank(pct=True).fillna(0.5).to_numpy() - 0.5
    ranks /= np.linalg.norm(ranks, axis=0) + 1e-9
    first, second = np.triu_indices(len(fields), 1)
    strongest = np.argsort(-np.abs(ranks.T @ ranks)[first, second], kind="stable")[:_MAX_PAIRS]
    return [(fields[first[pair]], fields[second[pair]]) for pair in strongest]


def _contrast(cells: np.ndarray, first: int, second: int, is_ratio: int) -> np.ndarray:
    with np.errstate(all="ignore"):
        return (np.divide if is_ratio else np.subtract)(cells[:, first], cells[:, second])


def _quantiles(values: np.ndarray) -> np.ndarray:
    values = np.sort(values[np.isfinite(values)])
    return values[np.arange(1, _EDGES + 1) * len(values) // (_EDGES + 1)] if len(values) else np.zeros(_EDGES)


def _discrepancy(real: np.ndarray, sampled: np.ndarray) -> float:
    """Pearson's statistic for two samples of bins, in standard errors above its mean."""
    counts = np.array([np.bincount(bins // 8, minlength=32) for bins in (real, sampled)])
    counts = counts[:, counts.any(axis=0)]
    expected, freedom = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum(), max(counts.shape[1] - 1, 1)
    return float((np.sum((counts - expected) ** 2 / expected) - freedom) / np.sqrt(2 * freedom))
