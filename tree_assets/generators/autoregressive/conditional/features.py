"""What a conditional reads: normal scores and codes for its linear model, and bins for its trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tree_assets.core.records import Array
from tree_assets.learning.binning import MAX_CATEGORY_BINS, bin_scores
from tree_assets.learning.quantiles import fit_quantiles, interpolate, normal_scores, winsorize
from tree_assets.learning.rows import Rows


class Feature(NamedTuple):
    """A value for each row: a number, or the code of one of `cardinality` categories. NaN is unknown."""

    values: np.ndarray
    cardinality: int = 0
    holders: np.ndarray | None = None  # of training rows, whom each value is about, if that is not the row's entity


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
        if isinstance(rows, slice):
            return replace(self, rows=self.rows[rows], binned=self.binned[:, rows])
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(rows) == len(self) and (rows == np.arange(len(self))).all():
            return self
        # Each feature stays contiguous, as the models read it.
        numbers, codes = (part.T.take(rows, axis=1).T for part in (self.rows.numbers, self.rows.codes))
        return replace(self, rows=Rows(numbers, codes), binned=self.binned.take(rows, axis=1))


def joined(parts: Sequence[Features]) -> Features:
    """The features of all parts, side by side."""
    return Features(
        Rows(np.vstack([part.rows.numbers.T for part in parts]).T, np.vstack([part.rows.codes.T for part in parts]).T),
        [size for part in parts for size in part.sizes],
        np.vstack([part.binned for part in parts]),
        [size for part in parts for size in part.cardinalities],
    )


@dataclass(frozen=True)
class Scale:
    """Maps a number to the normal score of its rank. It stores no value that few entities have."""

    knots: Array
    scores: Array

    @classmethod
    def fit(cls, values: np.ndarray, entities: np.ndarray, min_count: int) -> Self:
        """Fit it to the values that are not NaN. If too few entities have any, all numbers get one score."""
        values, entities = values[~np.isnan(values)], entities[~np.isnan(values)]
        if len(np.unique(entities)) < min_count:
            return cls(np.zeros(1), np.zeros(1, np.float32))
        quantiles = fit_quantiles(winsorize(values, entities, min_count), entities, min_count)
        knots = np.unique(quantiles.values)
        ranks = np.clip(quantiles.ranks_of(knots).mean(axis=0), 0.5 / len(values), 1 - 0.5 / len(values))
        return cls(knots, normal_scores(ranks))


@dataclass(frozen=True)
class FeatureEncoder:
    """Encodes a list of features: the numbers by `scales`, and the categories by `bins`."""

    scales: list[Scale]
    bins: list[Array]  # the frequency rank of each code, followed by that of the unknown code

    @classmethod
    def fit(cls, features: Sequence[Feature], entities: np.ndarray, min_count: int) -> Self:
        """Fit it to the features of the training rows, which belong to these `entities`."""
        scales = [
            Scale.fit(feature.values, entities if feature.holders is None else feature.holders, min_count)
            for feature in features
            if not feature.cardinality
        ]
        categoricals = [feature for feature in features if feature.cardinality]
        counts = (np.bincount(_codes(feature), minlength=feature.cardinality + 1) for feature in categoricals)
        ranks = (np.argsort(np.argsort(-count, kind="stable")) for count in counts)
        return cls(scales, [np.minimum(rank, MAX_CATEGORY_BINS - 1).astype(np.uint8) for rank in ranks])

    def encode(self, features: Sequence[Feature]) -> Features:
        """Encode the features. An unknown number gets a score of 0, and a separate bin."""
        count = len(features[0].values)
        numbers = [feature.values for feature in features if not feature.cardinality]
        categories = [_codes(feature) for feature in features if feature.cardinality]
        scores, codes = np.empty((len(numbers), count), np.float32), np.empty((len(categories), count), np.int32)
        binned = np.empty((len(features), count), np.uint8)
        for row, values, scale in zip(scores, numbers, self.scales, strict=True):
            row[:] = interpolate(values, scale.knots, scale.scores)
        is_unknown = np.isnan(scores)
        np.copyto(scores, 0, where=is_unknown)
        binned[: len(scores)] = bin_scores(scores) * ~is_unknown
        for place, (own, bins) in enumerate(zip(categories, self.bins, strict=True)):
            codes[place], binned[len(scores) + place] = own, bins.take(own)
        return Features(
            Rows(scores.T, codes.T),
            [len(bins) for bins in self.bins],
            binned,
            [0] * len(scores) + [min(len(bins), MAX_CATEGORY_BINS) for bins in self.bins],
        )


def _codes(feature: Feature) -> np.ndarray:
    return np.where(np.isnan(feature.values), feature.cardinality, feature.values).astype(np.int32)
