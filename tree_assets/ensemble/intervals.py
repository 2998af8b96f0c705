"""Conformal prediction intervals, with errors normalized by a model of their size (Papadopoulos et al., 2008)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.ensemble.binned import Binned
from tree_assets.ensemble.bins import BinnedRows, Bins, fit_bins
from tree_assets.ensemble.boosters import Training, boost
from tree_assets.ensemble.folds import Fold
from tree_assets.ensemble.trees import BoostedTrees

MIN_ROWS = 10
_MAX_ROWS, _MAX_CELLS = 5_000, 200_000
_FOLDS, _PREDICTION_BINS = 3, 32
_FLOOR = 0.05  # This fraction of the mean error is added to each, so that an exact prediction has a spread above 0.
_PARAMS = {"objective": "gamma", "num_leaves": 4, "learning_rate": 0.15, "min_data_in_leaf": 40, "seed": 0}


@dataclass(frozen=True)
class Intervals:
    prediction_bins: Bins  # bins the prediction, which is the last feature of the spread model
    log_spread: BoostedTrees
    scores: Array  # the nonconformity scores, sorted: each held-out row's error divided by its spread
    is_nonnegative: bool  # whether the target never was below 0

    def matches(self, features: int, code_count: int) -> bool:
        are_numbers = self.prediction_bins.dtype == np.uint8 and self.scores.ndim == 1
        return are_numbers and self.log_spread.matches(features + 1, code_count, 1)

    def bounds(self, codes: np.ndarray, margins: np.ndarray, centre: float, coverage: float) -> np.ndarray:
        """The bounds, as (rows, 2). Each tail gets half of the miscoverage, so skewed errors give a skewed interval."""
        rows, predicted = len(self.scores), margins + centre
        if not (rank := math.floor((rows + 1) * (1 - coverage) / 2 + 1e-9)):
            raise TreeAssetsError(
                f"{rows:,} held-out rows allow a coverage of at most {math.floor(1e4 - 2e4 / (rows + 1)) / 1e4:g}. "
                "Ask for less, or give more rows."
            )
        spread = np.exp(self.log_spread.margins(_with_prediction(codes, margins, self.prediction_bins), 1))
        bounds = predicted + spread * [min(self.scores[rank - 1], 0), max(self.scores[-rank], 0)]
        return np.maximum(bounds, np.minimum(predicted, 0)) if self.is_nonnegative else bounds


def fit_intervals(binned: Binned, rows: BinnedRows, margins: np.ndarray, n_jobs: int | None) -> Intervals | None:
    """Learn from held-out `rows` and their `margins` (rows, 1). The spread is cross-fitted, so that all are scored."""
    if len(rows.y) < MIN_ROWS:
        return None
    max_rows = min(_MAX_ROWS, max(_MAX_CELLS // rows.codes.shape[1], 1_000))
    sample = stream(0, "intervals").permutation(len(rows.y))[:max_rows]
    errors, margins = rows.y[sample] - margins[sample, 0], margins[sample]
    unit = np.abs(errors).mean() or 1.0
    prediction_bins = fit_bins(margins.astype(np.float32), [False], _PREDICTION_BINS, MIN_ROWS)
    codes = _with_prediction(rows.codes[sample], margins, prediction_bins)
    error_sizes = BinnedRows(codes, np.abs(errors) / unit + _FLOOR, np.ones(len(sample)))
    part, feature_bins = np.arange(len(sample)) % _FOLDS, binned.encoder.bins
    folds = [Fold(np.flatnonzero(part != number), np.flatnonzero(part == number)) for number in range(_FOLDS)]
    all_bins = Bins(
        np.r_[feature_bins.edges, prediction_bins.edges],
        np.r_[feature_bins.missing_codes, prediction_bins.missing_codes],
        feature_bins.categories,
    )
    problem = replace(binned, encoder=replace(binned.encoder, bins=all_bins), train=error_sizes, folds=folds)
    training = Training(_PARAMS, list(range(codes.shape[1])), 100, patience=8)
    boosted = boost(problem, error_sizes.weights, training, n_jobs)
    scores = [
        errors[fold.held_out] / np.exp(trees.margins(codes[fold.held_out], 1)[:, 0])
        for fold, trees in zip(folds, boosted.folds, strict=True)
    ]
    lowest = min(binned.train.y.min(), rows.y.min()) + binned.objective.centre
    return Intervals(prediction_bins, boosted.mean, np.sort(np.concatenate(scores)), bool(lowest >= 0))


def _with_prediction(codes: np.ndarray, margins: np.ndarray, bins: Bins) -> np.ndarray:
    return np.hstack([codes, bins.encode(margins.astype(np.float32))])
