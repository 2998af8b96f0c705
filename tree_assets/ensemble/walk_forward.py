"""Retraining through time: each fold of dates is predicted by an ensemble of the dates before it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.ensemble.evaluation import prediction_columns, with_keys_and_target
from tree_assets.ensemble.naive import last_values
from tree_assets.ensemble.objective import has_target, sorted_classes
from tree_assets.ensemble.options import Loss, Span, Splitting, WalkForward
from tree_assets.ensemble.predictor import Predictor
from tree_assets.ensemble.split import TEST, TRAIN, UNUSED, VALID, Splits, in_rare_class, number_dates
from tree_assets.ensemble.target import read_target
from tree_assets.frames.categorical import category_text, factorized
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.features import local_days
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.times import DAY, Date, Datetime
from tree_assets.schema.table import Schema

MAX_FOLDS = 1_000
MIN_TRAINING_ROWS = 50
_VALID_FRACTION = 0.125  # This fraction of a window's dates validates, as in the default `split`.


@dataclass(frozen=True)
class Window:
    """One fold, as positions among the source's dates. It trains on [first, purged), and predicts [start, stop)."""

    name: str  # the first date that it predicts
    first: int
    purged: int
    start: int
    stop: int
    digest: str  # a hash of all the source data that its training reads


@dataclass(frozen=True)
class FoldPlan:
    dates: Array  # (rows,): the position of each row's date, or -1
    loss: Loss
    windows: list[Window]

    def rows(self, first: int, stop: int) -> np.ndarray:
        return np.flatnonzero((first <= self.dates) & (self.dates < stop))


@dataclass(frozen=True)
class Joined:
    """The out-of-sample predictions of all the folds."""

    table: pd.DataFrame  # fold by fold, the rows' keys, their fold, their target and their prediction
    arrays: dict[
        str, np.ndarray
    ]  # of the rows with a target: y, predicted, dates, folds, and any last_value and bounds
    last_value: str | None  # what that is, in words


def plan_folds(
    frame: pd.DataFrame, schema: Schema, target: str, loss: Loss, splitting: Splitting, options: WalkForward
) -> FoldPlan:
    """Cut the dates into folds. They are counted from the first date or from `start`, so new dates do not move them."""
    column = schema.column(splitting.time or "")
    assert isinstance(column, Measured)
    dates, moments, starts = number_dates(frame[column.name], column, [options.start] if options.start else [])
    days = _days(column, frame[column.name], dates, options)
    earliest = int(np.searchsorted(moments, starts[0])) if options.start else 0
    periods = _periods(options.every, days[earliest:], anchored=bool(options.start))
    edges = (earliest + np.flatnonzero(np.diff(periods, prepend=-np.inf, append=np.inf))).tolist()
    if len(edges) > MAX_FOLDS + 1:
        raise TreeAssetsError(
            f"`walk_forward` would have {len(edges) - 1:,} folds, and the limit is {MAX_FOLDS:,}. "
            "Raise `every`, or give a later `start`."
        )
    y = read_target(frame, schema, target, loss)
    labelled, hashes = has_target(y, loss), _row_hashes(frame, schema, target)
    windows = []
    columns = [(modelled.name, modelled.kind, modelled.declared) for modelled in _read_columns(schema)]
    kinds = repr([loss, schema.entity, *columns]).encode()
    for start, stop in pairwise(edges):
        purged = start - splitting.horizon
        first = _first_date(options.window, days, start, purged)
        rows = labelled & (max(first, 0) <= dates) & (dates < purged)
        if (first >= 0 or options.start) and rows.sum() >= MIN_TRAINING_ROWS and y[rows].nunique() > 1:
            digest = hashlib.sha256(kinds + hashes[rows].tobytes()).hexdigest()
            windows.append(Window(_fold_name(column, days, start), max(first, 0), purged, start, stop, digest))
    if not windows:
        raise TreeAssetsError(
            f"`walk_forward` has no fold: none of the {len(moments):,} dates of {column.name!r} begins one with a full "
            f"window of at least {MIN_TRAINING_ROWS} rows before it. Lower `every`, or change `window` or `start`."
        )
    return FoldPlan(dates, loss, windows)


def window_splits(
    frame: pd.DataFrame,
    schema: Schema,
    target: str,
    plan: FoldPlan,
    window: Window,
    options: Splitting,
    needs_valid: bool,
) -> Splits:
    """The rows of one fold. With `needs_valid`, the window's last dates validate instead of training."""
    y, parts = read_target(frame, schema, target, plan.loss), np.full(len(frame), UNUSED, np.uint8)
    valid = window.purged - max(round(_VALID_FRACTION * (window.purged - window.first)), 1)
    parts[plan.rows(window.first, valid - options.horizon if needs_valid else window.purged)] = TRAIN
    parts[plan.rows(valid if needs_valid else window.purged, window.purged)] = VALID
    parts[plan.rows(window.start, window.stop)] = TEST
    parts[~has_target(y, plan.loss)] = UNUSED
    if plan.loss == "log_loss":
        rare = in_rare_class(factorized(y)[0], entity_codes(frame, schema), parts == TRAIN, options.min_category_count)
        parts[rare] = UNUSED
    if TRAIN not in parts:
        raise TreeAssetsError(f"The fold of {window.name} has no date left to train on. Lengthen `window`.")
    return Splits(parts, plan.dates, plan.loss, [], options.horizon)


def join_predictions(
    frame: pd.DataFrame,
    schema: Schema,
    target: str,
    plan: FoldPlan,
    predictors: Iterable[Predictor],
    options: Splitting,
    positions: np.ndarray,
    interval: float | None = None,
    n_jobs: int | None = None,
) -> Joined:
    """Predict each fold with its own ensemble. A class that an ensemble has not seen has the probability 0."""
    rows, parts, bounds = [plan.rows(window.start, window.stop) for window in plan.windows], [], []
    for fold_rows, predictor in zip(rows, predictors, strict=True):
        objective, fold = predictor.objective, frame.iloc[fold_rows]
        parts.append(pd.DataFrame(predictor.predict(fold, n_jobs), columns=objective.classes or None))
        if interval:  # An early fold may hold out too few rows for this coverage.
            has_bounds = predictor.intervals and predictor.intervals.allows(interval)
            bounds.append(
                predictor.predict_interval(fold, interval, n_jobs) if has_bounds else np.full((len(fold), 2), np.nan)
            )
    joined, chosen = pd.concat(parts), np.concatenate(rows)
    if objective.classes:
        objective = replace(objective, classes=sorted_classes(joined.columns))
        predicted = joined.reindex(columns=objective.classes).fillna(0).to_numpy()
    else:
        predicted = joined[0].to_numpy()
    folds = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    names = pd.array([window.name for window in plan.windows], dtype="str")
    ends = np.vstack(bounds) if bounds else None
    added = {"fold": names[folds]} | prediction_columns(objective, predicted, schema, ends)
    table = with_keys_and_target(frame.iloc[chosen], schema, target, options, added, positions[chosen])
    labels = read_target(frame, schema, target, plan.loss)
    y, last_value = objective.observed(labels), None
    arrays = {"y": y[chosen], "predicted": predicted, "dates": plan.dates[chosen], "folds": folds}
    if not objective.classes:
        naive, last_value = last_values(frame, schema, y, plan.dates, options.horizon, predictor)
        arrays |= {"last_value": naive[chosen]} | ({} if ends is None else {"bounds": ends})
    is_scored = np.isin(chosen, predictor.scorable(frame, np.flatnonzero(has_target(labels, plan.loss))))
    return Joined(table, {name: values[is_scored] for name, values in arrays.items()}, last_value)


def _days(column: Measured, values: pd.Series, dates: np.ndarray, options: WalkForward) -> np.ndarray:
    """Each distinct date as days since 1970. A time column that holds no dates keeps its numbers."""
    on_calendar = any(span and span.unit != "dates" for span in (options.every, options.window))
    if on_calendar and not isinstance(column, Date | Datetime):
        raise TreeAssetsError(f"{column.name!r} holds no dates, so give `walk_forward` counts, such as `every: 20`.")
    dated = dates >= 0
    return pd.Series(local_days(column, column.to_numbers(values)[dated])).groupby(dates[dated]).min().to_numpy()


def _periods(every: Span, days: np.ndarray, anchored: bool) -> np.ndarray:
    """The number of each date's fold. Weeks and months follow the calendar, unless `anchored` to the first date."""
    if every.unit == "dates" or not len(days):
        return np.arange(len(days)) // every.count
    if every.unit == "months":
        steps = np.floor(days).astype("datetime64[D]").astype("datetime64[M]").astype(int)
    else:
        steps = np.floor(days) + 3  # Weeks start on a Monday.
    return (steps - steps[0] * anchored) // every.count


def _first_date(window: Span | None, days: np.ndarray, start: int, purged: int) -> int:
    """The first date of the training window for the fold at `start`. It is negative if the source begins later."""
    if window is None:
        return 0
    if window.unit == "dates":
        return purged - window.count
    day = pd.Timestamp(np.datetime64(int(np.floor(days[start])), "D")) - pd.DateOffset(**{window.unit: window.count})
    opening = day.to_datetime64().astype("datetime64[D]").astype(int)
    return int(np.searchsorted(days, opening)) if opening >= np.floor(days[0]) else -1


def _fold_name(column: Measured, days: np.ndarray, start: int) -> str:
    if not isinstance(column, Date | Datetime):
        return category_text(days[start])
    shares_its_day = np.floor(days[start - 1]) == np.floor(days[start])
    moment = pd.Timestamp(round(days[start] * DAY * 1000), unit="ms")
    return moment.isoformat() if shares_its_day else moment.date().isoformat()


def _read_columns(schema: Schema) -> list[Column]:
    return [*schema.modelled, *map(schema.column, schema.of_kind("text"))]


def _row_hashes(frame: pd.DataFrame, schema: Schema, target: str) -> np.ndarray:
    """Hash each row by value and not by dtype, since one new missing cell turns a column of integers into floats."""
    hashes = np.zeros(len(frame), np.uint64)
    for name in dict.fromkeys([*(column.name for column in _read_columns(schema)), *schema.entity, target]):
        hashes = pd.util.hash_array(hashes) ^ pd.util.hash_array(schema.column(name).to_numbers(frame[name]))
    return hashes
