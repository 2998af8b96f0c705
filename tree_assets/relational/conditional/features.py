"""What a conditional reads: normal scores and codes for its linear model, and bins for its trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tree_assets.core.records import Array
from tree_assets.diffusion.encoding.quantiles import fit_quantiles, winsorize
from tree_assets.diffusion.encoding.variables import normal_scores
from tree_assets.diffusion.rows import Rows
from tree_assets.diffusion.trees.binning import MAX_CATEGORY_BINS, bin_scores


class Feature(NamedTuple):
    """A value for each row: a number, or the code of one of `cardinality` categories. NaN is unknown."""

    values: np.ndarray
    cardinality: int = 0


@dataclass(frozen=True)
class Features:
    """Several features of the same rows, encoded."""

    rows: Rows
    sizes: list[int]  # how many values each code of `rows` can take
    binned: np.ndarray  # (features, rows)
    cardinalities: list[int]  # of each binned feature, or 0 if it is ordered

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows[rows], binned=self.binned[:, rows])


def joined(parts: Sequence[Features]) -> Features:
    """The features of all parts, side by side."""
    return Features(
        Rows(np.hstack([own.rows.numbers for own in parts]), np.hstack([own.rows.codes for own in parts])),
        [size for own in parts for size in own.sizes],
        np.vstack([own.binned for own in parts]),
        [size for own in parts for size in own.cardinalities],
    )


@dataclass(frozen=True)
class Scale:
    """From a number to the normal score of its rank. It keeps no value that few entities have."""

    knots: Array
    scores: Array

    @classmethod
    def fit(cls, values: np.ndarray, entities: np.ndarray, min_count: int) -> Self:
        """Fit it to the values that are not NaN."""
        values, entities = values[~np.isnan(values)], entities[~np.isnan(values)]
        if not len(values):
            return cls(np.zeros(1), np.zeros(1, np.float32))
        quantiles = fit_quantiles(winsorize(values, entities, min_count), entities, min_count)
        knots = np.unique(quantiles.values)
        ranks = np.clip(quantiles.ranks_of(knots).mean(axis=0), 0.5 / len(values), 1 - 0.5 / len(values))
        return cls(knots, normal_scores(ranks))


@dataclass(frozen=True)
class FeatureEncoder:
    """Encodes a list of features: the numbers by `scales`, and the categories by `bins`."""

    scales: list[Scale]
    bins: list[Array]  # for each code, and last for an unknown one, its rank by frequency

    @classmethod
    def fit(cls, features: Sequence[Feature], entities: np.ndarray, min_count: int) -> Self:
        """Fit it to the features of the training rows, which belong to these `entities`."""
        counts = (np.bincount(_codes(own), minlength=own.cardinality + 1) for own in features if own.cardinality)
        ranks = (np.argsort(np.argsort(-own, kind="stable")) for own in counts)
        return cls(
            [Scale.fit(own.values, entities, min_count) for own in features if not own.cardinality],
            [np.minimum(own, MAX_CATEGORY_BINS - 1).astype(np.uint8) for own in ranks],
        )

    def encode(self, features: Sequence[Feature]) -> Features:
        """An unknown number has a score of 0, and a bin of its own."""
        count, numbers = len(features[0].values), (own.values for own in features if not own.cardinality)
        scores = np.array(
            [np.interp(values, own.knots, own.scores) for values, own in zip(numbers, self.scales, strict=True)],
            np.float32,
        ).reshape(len(self.scales), count)
        codes = np.array([_codes(own) for own in features if own.cardinality], np.int32).reshape(len(self.bins), count)
        is_known = ~np.isnan(scores)
        scores[~is_known] = 0
        return Features(
            Rows(scores.T, codes.T),
            [len(own) for own in self.bins],
            np.vstack([bin_scores(scores) * is_known, *(own[row] for own, row in zip(self.bins, codes, strict=True))]),
            [0] * len(scores) + [min(len(own), MAX_CATEGORY_BINS) for own in self.bins],
        )


def _codes(feature: Feature) -> np.ndarray:
    return np.where(np.isnan(feature.values), feature.cardinality, feature.values).astype(np.int32)
