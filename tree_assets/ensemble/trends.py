"""Choosing a trend: each candidate is tried with a quick model on the latest dates, against having none."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.ensemble.binned import Binned
from tree_assets.ensemble.bins import BinnedRows
from tree_assets.ensemble.boost import trial_margins
from tree_assets.ensemble.folds import Fold, all_rows_fold
from tree_assets.ensemble.objective import Objective, fit_objective
from tree_assets.ensemble.response import Form, Trend
from tree_assets.ensemble.target import moves_with, rank_correlations
from tree_assets.schema.kinds.catalogue import MeasuredColumn

_MIN_ROWS = 10  # that a fold trains on
_IS_CLOCK, _DRIFTS = 0.98, 0.4  # a column's rank correlation with the date
_MAX_DRIFTING = 10
_NEAR_TIE = 1.05
_RIDGE = 1e-3

Candidate = tuple[Form, list[int], bool]  # the positions of its columns, and whether their slopes are fitted


def find_clock(numbers: np.ndarray, dates: np.ndarray) -> int | None:
    """The column of `numbers` (rows, columns) that tells the date, if there is one."""
    drifts = rank_correlations(numbers, dates)
    return int(drifts.argmax()) if drifts.max(initial=0) > _IS_CLOCK else None


def choose_trend(
    binned: Binned,
    y: np.ndarray,
    numbers: np.ndarray,
    columns: list[MeasuredColumn],
    may_change_loss: bool,
    n_jobs: int | None,
) -> Trend | None:
    """The trend that predicts the held-out dates best, if that beats having none. A fitted line must do so clearly.

    `y` and `numbers` (rows, columns) are those of the training rows, followed by those of the validation rows.
    """
    count, rows = len(binned.train.y), binned.train.concatenate(binned.valid)
    valid = count + np.arange(len(binned.valid.y))
    folds = [Fold(fold.train, fold.held_out if len(fold.held_out) else valid) for fold in binned.folds]
    folds = [fold for fold in folds if len(fold.train) >= _MIN_ROWS and len(fold.held_out)]
    if not (folds and columns and binned.train.times is not None):
        return None
    held_out = np.concatenate([fold.held_out for fold in folds])

    def fitted(candidate: Candidate, train: np.ndarray) -> Trend:
        form, chosen, has_slopes = candidate
        known = numbers[:, chosen][train]
        return _fit_trend(form, [columns[i] for i in chosen], known, y[train], has_slopes)

    def losses(candidate: Candidate | None) -> np.ndarray:
        predicted = []
        for fold in folds:
            offsets, scales, trend = np.zeros(len(y)), np.ones(len(y)), None
            if candidate:
                trend = fitted(candidate, fold.train)
                offsets, scales = trend.offsets_and_scales(numbers[:, candidate[1]])
            reduced = replace(rows, y=(y - offsets) / scales, weights=rows.weights * scales / scales.mean())
            values = _trial(binned, reduced, fold, trend, n_jobs)
            predicted.append(offsets[fold.held_out] + scales[fold.held_out] * values)
        return binned.objective.errors(y[held_out], np.concatenate(predicted))

    candidates = list(_candidates(y[:count], numbers[:count], binned.train.times))
    if binned.objective.has_log_link and not may_change_loss:
        candidates = [candidate for candidate in candidates if candidate[0] != "difference"]
    if not candidates:
        return None
    judged, tried = rows.take(held_out), [losses(candidate) for candidate in candidates]
    best = int(np.argmin(np.array(tried) @ judged.weights))
    gains, has_slopes = losses(None) - tried[best], candidates[best][2]
    is_better = judged.is_clearly_positive(gains) if has_slopes else gains @ judged.weights > 0
    return fitted(candidates[best], np.arange(count)) if is_better else None


def objective_with(
    trend: Trend | None, objective: Objective, reduced: np.ndarray, huber_delta: float | None = None
) -> Objective:
    """The objective for what a trend leaves of the target. A difference may be negative, so it has no log link."""
    loss = "mse" if trend and trend.form == "difference" and objective.has_log_link else objective.loss
    target = pd.Series(reduced, name=objective.target)
    return fit_objective(target, loss, huber_delta, objective.quantile, objective.power)


def _candidates(y: np.ndarray, numbers: np.ndarray, dates: np.ndarray) -> Iterator[Candidate]:
    """The last value, if a column holds something like it; a line in the date; and one in all the drifting columns."""
    may_divide = y.min() >= 0 < y.mean()
    distances = np.abs(np.where(np.isnan(numbers), y.mean(), numbers) - y[:, None]).mean(axis=0)
    # Of near ties the first wins, since lags list the latest value before the highest, which a rising series equals.
    if distances[closest := int(np.argmax(distances <= _NEAR_TIE * distances.min()))] < np.abs(y - np.median(y)).mean():
        yield "difference", [closest], False
        if may_divide and np.nanmin(numbers[:, closest]) > 0:
            yield "ratio", [closest], False
    drifts = np.abs(rank_correlations(numbers, dates))
    drifting = np.argsort(-drifts, kind="stable")[: min(_MAX_DRIFTING, np.count_nonzero(drifts > _DRIFTS))].tolist()
    if not (drifting and moves_with(y, dates)):
        return
    if (clock := find_clock(numbers, dates)) is not None:
        yield "difference", [clock], True
        if may_divide:
            yield "exponential", [clock], True
    if drifting != [clock]:
        yield "difference", drifting, True


def _fit_trend(
    form: Form, columns: list[MeasuredColumn], numbers: np.ndarray, y: np.ndarray, has_slopes: bool
) -> Trend:
    means = pd.DataFrame(numbers).mean().fillna(y.mean()).to_numpy()
    if not has_slopes:
        return Trend(form, columns, means.tolist(), [1.0], float(means[0]))
    centred = np.nan_to_num(numbers - means)
    deviations = np.where(centred.any(axis=0), centred.std(axis=0), 1)
    scaled, level = centred / deviations, float(y.mean())
    if form == "exponential":
        level = level or 1.0
        slopes = _growth(scaled[:, 0], y)
    else:
        gram = np.einsum("ri,rj", scaled, scaled) / len(y) + _RIDGE * np.eye(len(columns))
        slopes = np.linalg.solve(gram, np.einsum("ri,r", scaled, y - level) / len(y))
    return Trend(form, columns, means.tolist(), (slopes / deviations).tolist(), level)


def _growth(times: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The slope (1,) of the logarithm of the mean, between the earlier half of the rows and the later."""
    is_later = times > 0
    if not (y[is_later].any() and y[~is_later].any()):
        return np.zeros(1)
    return np.log([y[is_later].mean() / y[~is_later].mean()]) / (times[is_later].mean() - times[~is_later].mean())


def _trial(binned: Binned, rows: BinnedRows, fold: Fold, trend: Trend | None, n_jobs: int | None) -> np.ndarray:
    """A quick model's values for the held-out rows of a fold."""
    objective = objective_with(trend, binned.objective, rows.y[fold.train])
    rows = replace(rows, y=objective.encode(pd.Series(rows.y)))
    train, valid = rows.take(fold.train), rows.take(fold.held_out)
    trial = replace(binned, objective=objective, train=train, valid=valid, folds=[all_rows_fold(len(train.y))])
    return objective.predictions(trial_margins(trial, np.ones(len(train.y)), n_jobs))
