"""Binning rows for the trees: one byte for each variable, with bin edges that depend on no real value."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tree_assets.diffusion.rows import Rows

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
        """The binner for so many numbers, and categorical variables with these marginals."""
        ranks = (np.argsort(np.argsort(-own, kind="stable")) for own in marginals)
        return cls(dimensions, [np.minimum(own, MAX_CATEGORY_BINS - 1).astype(np.uint8) for own in ranks])

    @cached_property
    def cardinalities(self) -> list[int]:
        """Each feature's number of categories, or 0 if it is ordered, as a number or a binary variable is."""
        return [0] * self.dimensions + [min(len(own), MAX_CATEGORY_BINS) if len(own) > 2 else 0 for own in self.bins]

    def transform(self, rows: Rows) -> np.ndarray:
        """The bins, as (features, rows)."""
        binned = np.empty((len(self.cardinalities), len(rows)), np.uint8)
        binned[: self.dimensions] = bin_scores(rows.numbers).T
        for j, own in enumerate(self.bins):
            binned[self.dimensions + j] = own[rows.codes[:, j]]
        return binned


def bin_scores(scores: np.ndarray) -> np.ndarray:
    """Bins by a curve close to the normal distribution function, at a tenth of its cost and finer in the tails."""
    return (127.5 + 127.4 * scores / np.sqrt(2 + scores**2)).astype(np.uint8)


def screen_features(binned: np.ndarray, outputs: list[int]) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield blocks of the features that are to be predicted, each with the features that its models read.

    In a wide table those are only the most correlated, so that time grows with the columns and not with their square.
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
