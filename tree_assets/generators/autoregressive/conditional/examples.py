"""The training rows of a conditional, and the linear models and trees that are fitted to them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tree_assets.generators.autoregressive.conditional.features import Features, joined
from tree_assets.learning.binning import screen_features
from tree_assets.learning.boosting import Trainer, validation_mask
from tree_assets.learning.linear import Design

PARAMS = {"max_depth": 6, "max_bin": 256, "learning_rate": 0.3, "reg_lambda": 3, "nthread": 1}
MAX_ROUNDS = 90
MIN_GAIN = 1e-4  # the gain that each tree must bring, in nats per row
MIN_TOTAL_GAIN = 0.5  # nats over all rows
_MIN_ROWS = 10  # on each side of the validation split, for trees to be fitted
_SCREENING_ROWS = 4_000
_MAX_UNSCREENED = 24


@dataclass(frozen=True)
class Examples:
    """Training rows, in random order."""

    features: Features
    entities: np.ndarray  # numbered in random order. The rows of one entity stay together in validation.
    min_count: int  # No value that fewer entities have is kept.
    seed: int

    def __len__(self) -> int:
        return len(self.entities)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, features=self.features[rows], entities=self.entities[rows])

    @property
    def min_gain(self) -> float:
        """The gain that each tree must bring, in nats per row."""
        return max(MIN_GAIN, MIN_TOTAL_GAIN / len(self))

    def extended(self, features: Features) -> Self:
        """The same rows with more features."""
        return replace(self, features=joined([self.features, features]))

    def design(self) -> Design:
        """The design matrix of a linear model."""
        return Design(self.features.rows, self.features.sizes)

    def relevant(self, target: np.ndarray) -> np.ndarray:
        """The features that trees should use: those most correlated with `target`, and the last categorical ones."""
        binned = np.vstack([self.features.binned[:, :_SCREENING_ROWS], target[:_SCREENING_ROWS]])
        [(_, screened)] = screen_features(binned, [len(binned) - 1])
        # Correlation is a poor measure of a categorical feature's relevance.
        return np.union1d(screened[:-1], np.flatnonzero(self.features.cardinalities)[-_MAX_UNSCREENED:])

    def trainer(self, selected: np.ndarray, min_child_weight: float, extra: np.ndarray | None = None) -> Trainer | None:
        """A trainer of trees on the `selected` features and the `extra` ordered bins, or None if rows are too few."""
        validation = validation_mask(self.entities)
        binned, cardinalities = with_bins(self.features, extra)
        if min(validation.sum(), (~validation).sum()) < _MIN_ROWS:
            return None
        selected = np.r_[selected, len(self.features.binned) : len(binned)].astype(int)
        params = PARAMS | {"min_child_weight": min_child_weight}
        return Trainer(binned, cardinalities, selected, validation, params, MAX_ROUNDS)


def with_bins(features: Features, extra: np.ndarray | None) -> tuple[np.ndarray, list[int]]:
    """The bins and cardinalities that a forest reads, with `extra` ordered features, (features, rows), at the end."""
    if extra is None:
        return features.binned, features.cardinalities
    return np.vstack([features.binned, extra]), features.cardinalities + [0] * len(extra)
