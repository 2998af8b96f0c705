"""Binning rows for the trees: one byte for each variable, with bin edges that depend on no real value."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tree_assets.learning.rows import Rows

MAX_CATEGORY_BINS = 64  # The rarest categories share the last bin.
ZERO_BIN = 127  # the bin of a score of 0
MAX_FEATURES = 48  # of one model
_BLOCK = 16


@dataclass(frozen=True)
class Binner:
    """The features are the numbers, and then the categorical variables with their categories in order of frequency."""

    dimensions: int
    bins: list[np.ndarray]  # for each categorical variable, the bin of each code

    @classmethod
    def of(cls, dimensions: int, marginals: list[np.ndarray]) -> "Binner":
        """The binner for `dimensions` numbers, and for categorical variables with these marginals."""
        ranks = (np.argsort(np.argsort(-marginal, kind="stable")) for marginal in marginals)
        return cls(dimensions, [np.minimum(rank, MAX_CATEGORY_BINS - 1).astype(np.uint8) for rank in ranks])

    @cached_property
    def cardinalities(self) -> list[int]:
        """Each feature's number of categories, or 0 for an ordered feature: a number or a binary variable."""
        return [0] * self.dimensions + [min(len(bins), MAX_CATEGORY_BINS) if len(bins) > 2 else 0 for bins in self.bins]

    def transform(self, rows: Rows) -> np.ndarray:
        """The bins, as (features, rows)."""
        binned = np.empty((len(self.cardinalities), len(rows)), np.uint8)
        binned[: self.dimensions] = bin_scores(rows.numbers).T
        for j, bins in enumerate(self.bins):
            binned[self.dimensions + j] = bins[rows.codes[:, j]]
        return binned


def bin_scores(scores: np.ndarray) -> np.ndarray:
    """Bin the scores by a curve close to the normal CDF, which costs a tenth as much and is finer in the tails."""
    roots, bins = np.square(scores), 127.4 * scores  # The steps are in place, since fresh arrays would cost the most.
    roots += 2
    bins /= np.sqrt(roots, out=roots)
    bins += 127.5
    return bins.astype(np.uint8)


def screen_features(binned: np.ndarray, outputs: list[int]) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield blocks of the features that are to be predicted, each with the features that its models read.

    In a wide table the models read only the most correlated features, so that time is linear in the number of columns.
    """
    if len(binned) <= MAX_FEATURES:
        yield from [(outputs, np.arange(len(binned)))] if outputs else []
        return
    centred = binned - binned.mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    for start in range(0, len(outputs), _BLOCK):
        block = outputs[start : start + _BLOCK]
        correlations = np.abs(centred[block] @ centred.T).max(axis=0)
        correlations[block] = 2
        yield block, np.sort(np.argsort(-correlations, kind="stable")[:MAX_FEATURES])
