"""Conformal prediction intervals, with errors normalized by a model of their size (Papadopoulos et al., 2008)."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import isotonic_regression

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.ensemble.binned import Binned
from tree_assets.ensemble.bins import BinnedRows, Bins, fit_bins
from tree_assets.ensemble.boosters import Training, boost
from tree_assets.ensemble.drift import Drift, fit_drift
from tree_assets.ensemble.folds import Fold
from tree_assets.ensemble.objective import Objective
from tree_assets.ensemble.response import Response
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
    is_nonnegative: bool = False  # In format 2 this stood for `Response.limits`, and applied only to the bounds.
    drift: Drift | None = None
    # (2, bins of the prediction): the fraction of the targets that are at the lower limit, and at the upper.
    at_limits: Array | None = None

    def matches(self, features: int, code_count: int) -> bool:
        are_numbers = self.prediction_bins.dtype == np.uint8 and self.scores.ndim == 1
        are_numbers &= self.at_limits is None or self.at_limits.shape == (2, self.prediction_bins.code_count)
        return are_numbers and self.log_spread.matches(features + 1, code_count, 1)

    def allows(self, coverage: float) -> bool:
        return self._rank(coverage) > 0

    def _rank(self, coverage: float) -> int:
        return math.floor((len(self.scores) + 1) * (1 - coverage) / 2 + 1e-9)

    def spreads(self, codes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """The size of each row's error, from its codes and its centred prediction."""
        return np.exp(self.log_spread.margins(_with_prediction(codes, predicted, self.prediction_bins), 1)[:, 0])

    def reach_limits(self, predicted: np.ndarray, coverage: float) -> np.ndarray:
        """(rows, 2): whether a target is too often at each limit, as a cost is at 0, for the interval to omit it."""
        if self.at_limits is None:
            return np.zeros((len(predicted), 2), bool)
        codes = self.prediction_bins.encode(predicted[:, None].astype(np.float32))[:, 0]
        return self.at_limits.T[codes] > (1 - coverage) / 2

    def errors(self, spreads: np.ndarray, times: np.ndarray, coverage: float) -> np.ndarray:
        """The least and the greatest error, as (rows, 2). Each tail gets half of the miscoverage."""
        rows = len(self.scores)
        if not (rank := self._rank(coverage)):
            raise TreeAssetsError(
                f"{rows:,} held-out rows allow a coverage of at most {math.floor(1e4 - 2e4 / (rows + 1)) / 1e4:g}. "
                "Ask for less, or give more rows."
            )
        scores = np.array([[min(self.scores[rank - 1], 0), max(self.scores[-rank], 0)]])
        return spreads[:, None] * (self.drift.widened(scores, times, coverage) if self.drift else scores)


def fit_intervals(
    binned: Binned, rows: BinnedRows, values: np.ndarray, n_jobs: int | None, origins: np.ndarray | None = None
) -> Intervals | None:
    """Learn from held-out `rows` and the `values` predicted for them. The spread is cross-fitted, so all are scored.

    `origins` (rows,) is the latest time that each row's model was trained on.
    """
    if len(rows.y) < MIN_ROWS:
        return None
    max_rows = min(_MAX_ROWS, max(_MAX_CELLS // rows.codes.shape[1], 1_000))
    sample = stream(0, "intervals").permutation(len(rows.y))[:max_rows]
    rows, values, objective = rows.take(sample), values[sample], binned.objective
    exposures = np.ones(len(values)) if rows.exposures is None else rows.exposures
    observed = rows.y * objective.unit + objective.centre
    errors = exposures * (observed - values) / binned.response.sizes(values, exposures)
    predicted = exposures * values - objective.centre
    unit = np.abs(errors).mean() or 1.0
    prediction_bins = fit_bins(predicted[:, None].astype(np.float32), [False], _PREDICTION_BINS, MIN_ROWS)
    codes = _with_prediction(rows.codes, predicted, prediction_bins)
    error_sizes = BinnedRows(codes, np.abs(errors) / unit + _FLOOR, np.ones(len(sample)))
    part, feature_bins = np.arange(len(sample)) % _FOLDS, binned.encoder.bins
    folds = [Fold(np.flatnonzero(part != number), np.flatnonzero(part == number)) for number in range(_FOLDS)]
    all_bins = Bins(
        np.r_[feature_bins.edges, prediction_bins.edges],
        np.r_[feature_bins.missing_codes, prediction_bins.missing_codes],
        feature_bins.categories,
    )
    encoder, plain = replace(binned.encoder, bins=all_bins), Objective(objective.target, "mse", [])
    problem = replace(binned, encoder=encoder, objective=plain, train=error_sizes, folds=folds)
    training = Training(_PARAMS, list(range(codes.shape[1])), 100, patience=8)
    boosted = boost(problem, error_sizes.weights, training, n_jobs)
    scores = np.empty(len(errors))
    for fold, trees in zip(folds, boosted.folds, strict=True):
        scores[fold.held_out] = errors[fold.held_out] / np.exp(trees.margins(codes[fold.held_out], 1)[:, 0])
    drift = None if origins is None or rows.times is None else fit_drift(binned, scores, rows.times, origins[sample])
    at_limits = _at_limits(observed, codes[:, -1], binned.response, prediction_bins.code_count)
    return Intervals(prediction_bins, boosted.mean, np.sort(scores), drift=drift, at_limits=at_limits)


def _at_limits(observed: np.ndarray, bins: np.ndarray, response: Response, bin_count: int) -> np.ndarray | None:
    """Estimate `Intervals.at_limits`. The nearer a prediction is to a limit, the more often the target is at it."""
    if response.trend and response.trend.form == "difference":  # A difference says nothing of the limits.
        return None
    present, positions, counts = np.unique(bins, return_inverse=True, return_counts=True)
    fractions = []
    for limit, is_upper in zip(response.limits, (False, True), strict=True):
        is_at_limit = np.abs(observed - limit) <= 1e-6 * np.ptp(observed)
        fitted = isotonic_regression(np.bincount(positions, is_at_limit) / counts, weights=counts, increasing=is_upper)
        fractions.append(np.interp(np.arange(bin_count), present, fitted.x))
    return np.array(fractions)


def _with_prediction(codes: np.ndarray, predicted: np.ndarray, bins: Bins) -> np.ndarray:
    return np.hstack([codes, bins.encode(predicted[:, None].astype(np.float32))])
