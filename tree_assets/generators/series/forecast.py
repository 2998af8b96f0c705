"""A linear forecast of a number in a series: its level, its season, and an autoregression of what those leave.

It is only an input of the model that draws the number. Without it, that model's small errors would add up over time.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.sample import FEW_VALUES
from tree_assets.core.records import Array
from tree_assets.learning.quantiles import value_counts, winsorize
from tree_assets.schema.entities import count_entities

_MAX_PERIOD, _MAX_KNOTS = 400, 200
_LEVEL_ROWS = 4  # times `min_category_count`, for each knot of the level
_COMPARED_ROWS = 10_000
_RECENT_LAGS = (1, 2, 3)
_STICKY = 0.25  # of the rows repeat the number before
_RIDGE = 1e-3
_DISCRETE = 0.9  # A number is discrete if common values fill this fraction of the rows.


@dataclass(frozen=True)
class Forecast:
    """Each of its numbers rests on at least `min_category_count` entities.

    Attributes
    ----------
    knots, levels : ndarray of shape (knots,)
        Some slots of the timeline, and the level there.
    season : ndarray of shape (period,)
        What each slot of the period adds.
    lags : list of int
    weights : ndarray of shape (lags,)
        Of the deviations from level and season so many rows before.
    common : ndarray
        The values of a discrete number.
    limits : tuple of float
        The winsorized range.
    is_anchor : bool
        Whether the number may be drawn as a change from the forecast. One that has few values, or that often stays
        as it was, would then leave its values.
    """

    knots: Array
    levels: Array
    season: Array
    lags: list[int]
    weights: Array
    common: Array
    limits: tuple[float, float]
    is_anchor: bool

    @classmethod
    def fit(cls, values: np.ndarray, slots: np.ndarray, entities: np.ndarray, min_count: int) -> Self:
        """Fit it to the rows in order. A value that is empty or held out is NaN."""
        values, rows = winsorize(values, entities, min_count), np.flatnonzero(~np.isnan(values))
        period = _period(values[:_COMPARED_ROWS], slots[:_COMPARED_ROWS], min_count)
        size = period * -(-max(_LEVEL_ROWS * min_count, len(values) // _MAX_KNOTS) // period)
        stretches, phases = np.minimum(rows // size, max(len(values) // size - 1, 0)), slots[rows] % period

        def means(numbers: np.ndarray, groups: np.ndarray) -> pd.Series:
            is_shared = count_entities(groups, entities[rows])[groups] >= min_count
            return pd.Series(numbers[is_shared]).groupby(groups[is_shared]).mean()

        centres, season, deviations = means(slots[rows], stretches).to_numpy(), np.zeros(period), values
        knots, levels = np.zeros(1), np.array([values[rows].mean()])
        for _ in range(2 * (len(centres) > 1)):
            knots, levels = _extended(centres, means(values[rows] - season[phases], stretches).to_numpy())
            deviations = values - np.interp(slots, knots, levels)
            season = means(deviations[rows], phases).reindex(range(period), fill_value=0).to_numpy()
        deviations = values - np.interp(slots, knots, levels) - season[slots % period]
        lags = sorted({*_RECENT_LAGS, period, period + 1})
        distinct, counts, people = value_counts(values[rows], entities[rows])
        common = distinct[(people >= min_count) & (counts[people >= min_count].sum() >= _DISCRETE * len(rows))]
        is_anchor = len(distinct) > FEW_VALUES and np.mean(np.diff(values[rows]) == 0) < _STICKY
        limits = float(distinct[0]), float(distinct[-1])
        return cls(knots, levels, season, lags, _autoregression(deviations, lags), common, limits, bool(is_anchor))

    def expected(self, slots: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The level at each of the `positions`, plus the season of each of the `slots`."""
        return np.interp(positions, self.knots, self.levels) + self.season[slots % len(self.season)]

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        """The nearest values that the number takes."""
        middles = (self.common[1:] + self.common[:-1]) / 2
        return self.common[np.searchsorted(middles, numbers)] if len(self.common) else numbers


def _period(values: np.ndarray, slots: np.ndarray, min_count: int) -> int:
    """The period whose phases best explain the changes from row to row, by the Bayesian information criterion."""
    changes = np.diff(values)
    slots, changes = slots[1:][~np.isnan(changes)], changes[~np.isnan(changes)]
    if len(changes) < 2 * min_count or not changes.std():
        return 1
    scores, costs = ((changes - changes.mean()) / changes.std()).clip(-3, 3), []
    for period in range(1, min(len(scores) // min(min_count, 3), _MAX_PERIOD) + 1):
        phases = slots % period
        explained = np.sum(np.bincount(phases, scores) ** 2 / np.bincount(phases).clip(1))
        costs.append(len(scores) * np.log(max(scores @ scores - explained, 1e-6)) + period * np.log(len(scores)))
    return int(np.argmin(costs)) + 1


def _extended(knots: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Continue a line by half a stretch at each end, which is where the series ends."""
    return tuple(np.r_[1.5 * x[0] - x[1] / 2, x, 1.5 * x[-1] - x[-2] / 2] for x in (knots, levels))


def _autoregression(deviations: np.ndarray, lags: list[int]) -> np.ndarray:
    """Regress each deviation on those at these lags, in the rows that have all of them."""
    lagged = np.column_stack([pd.Series(deviations).shift(lag) for lag in (0, *lags)])
    lagged = lagged[~np.isnan(lagged).any(axis=1)]
    if len(lagged) < 4 * len(lags) or not (moments := lagged.T @ lagged)[0, 0]:
        return np.zeros(len(lags))
    return np.linalg.solve(moments[1:, 1:] + _RIDGE * moments[0, 0] * np.eye(len(lags)), moments[1:, 0])
