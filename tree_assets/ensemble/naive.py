"""The naive forecast, "no change", against which predictions through time are judged."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tree_assets.ensemble.predictor import Predictor
from tree_assets.frames.categorical import factorized, key_hashes
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.table import Schema

_MAX_KEYS = 20


def last_values(
    frame: pd.DataFrame, schema: Schema, y: np.ndarray, dates: np.ndarray, horizon: int, predictor: Predictor
) -> tuple[np.ndarray, str]:
    """Each row's last known value of the target, and what that is in words.

    It is the closest to `y` of these: the latest known target of the row's series, for each key that could name the
    series; and each feature that beats a constant as it stands, since it may hold the last value. `dates` (rows,)
    numbers the dates.
    """
    exposures = predictor.response.terms(frame).exposures
    rates = y / np.where(exposures > 0, exposures, np.nan)
    overall = _previous(rates, np.zeros(len(y), int), dates, horizon) * exposures
    overall = np.where(np.isnan(overall), np.nanmean(y), overall)

    def error(values: np.ndarray) -> float:
        return float(np.nanmean((np.where(np.isnan(values), overall, values) - y) ** 2))

    def candidates() -> Iterator[tuple[np.ndarray, str]]:
        yield overall, "the mean target of the latest known date"
        for key in _keys(frame, schema, dates, predictor.objective.target)[:_MAX_KEYS]:
            series = pd.factorize(key_hashes(frame, key))[0]
            names = ", ".join(map(repr, key))
            yield _previous(rates, series, dates, horizon) * exposures, f"the latest known target of the same {names}"
        for column in map(schema.column, predictor.encoder.features.columns):
            if isinstance(column, Measured) and error(values := column.to_numbers(frame[column.name])) < np.nanvar(y):
                yield values, f"the column {column.name!r}"

    values, described = min(candidates(), key=lambda candidate: error(candidate[0]))
    return np.where(np.isnan(values), overall, values), described


def _keys(frame: pd.DataFrame, schema: Schema, dates: np.ndarray, target: str) -> list[list[str]]:
    """The entity, all the categories together, and each column that has a value for each row of the last date."""
    categories = [name for name in schema.of_kind("category", "boolean", "label") if name != target]
    last, before = frame[dates == dates.max()], frame[dates == dates.max() - 1]
    columns = [name for name in schema.names if name != target and len(last) > 1]
    distinct = [name for name in columns if len(factorized(last[name])[1]) == len(last)]
    recurring = [[name] for name in distinct if last[name].isin(before[name]).mean() > 0.5]
    return [key for key in (schema.entity, categories, *recurring, *([name] for name in categories)) if key]


def _previous(y: np.ndarray, series: np.ndarray, dates: np.ndarray, horizon: int) -> np.ndarray:
    """The mean target of each row's series on its latest date that is known by the row's own, or NaN."""
    lag = max(horizon, 1)
    span = int(dates.max()) + lag + 2  # The gap keeps a lookup from reaching into the series before.
    cells, is_known = series * span + dates + lag + 1, ~np.isnan(y) & (dates >= 0)
    means = pd.Series(y[is_known]).groupby(cells[is_known]).mean()
    found = np.searchsorted(means.index, cells - lag, "right") - 1
    return np.where((found >= 0) & (means.index[found] // span == series), means.to_numpy()[found], np.nan)
