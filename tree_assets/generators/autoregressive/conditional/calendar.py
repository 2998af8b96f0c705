"""Weekdays and opening hours, which would be blurred if a time were drawn only as a gap from an earlier one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import percentile_filter

from tree_assets.generators.autoregressive.conditional.bisection import Bisection
from tree_assets.generators.autoregressive.conditional.classifier import Classifier
from tree_assets.generators.autoregressive.conditional.examples import Examples
from tree_assets.generators.autoregressive.conditional.features import Feature, FeatureEncoder, Features, joined
from tree_assets.learning.quantiles import fit_quantiles
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.times import DAY, Date, Datetime

WEEK = 7
_NEIGHBOURS = 15
_CLOSURE_RATIO = 10  # A closure is this many times as long as the steps between the quantiles around it.


def calendar_features(column: Measured, times: np.ndarray) -> list[Feature]:
    """The weekday, the month and the time of day of a date or timestamp. Other columns have none."""
    if not isinstance(column, Date | Datetime):
        return []
    days, seconds = _local(column, times)
    months = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 0 * days
    return [Feature(days % WEEK, WEEK), Feature(months, 12), *[Feature(seconds)] * isinstance(column, Datetime)]


def closures(column: Measured, times: np.ndarray, entities: np.ndarray, min_count: int) -> list[tuple[float, float]]:
    """The intervals in which no entity has an event, as when a shop is shut. `times` must be winsorized."""
    if not isinstance(column, Date | Datetime):
        return []
    knots = np.unique(fit_quantiles(times, entities, min_count).values)
    widths = np.diff(knots)
    if len(widths) < 2 * _NEIGHBOURS:
        return []
    typical_widths = percentile_filter(widths, 75, size=_NEIGHBOURS, mode="mirror")
    return [(float(knots[i]), float(knots[i + 1])) for i in np.flatnonzero(widths > _CLOSURE_RATIO * typical_widths)]


@dataclass(frozen=True)
class Calendar:
    """Draws the weekday and the time of day of a time, given the whole weeks since its anchor on an earlier day."""

    encoder: FeatureEncoder
    days: Classifier
    day_encoder: FeatureEncoder
    seconds: Bisection | None

    @classmethod
    def fit(cls, column: Measured, times: np.ndarray, anchors: np.ndarray, examples: Examples) -> Self | None:
        """Fit it to the times and their anchors.

        Returns None unless the column holds timestamps or daily dates, and enough entities have a time on a later day
        than its anchor.
        """
        if not (isinstance(column, Datetime) or (isinstance(column, Date) and column.step == 1)):
            return None
        (days, seconds), first = _local(column, times), _local(column, anchors)[0] + 1
        rows = np.flatnonzero(days >= first)
        if len(np.unique(examples.entities[rows])) < examples.min_count:
            return None
        examples, days, seconds, first = examples[rows], days[rows], seconds[rows], first[rows]
        weeks, day_in_week = np.divmod(days - first, WEEK)
        week_features, day_features = _week_features(first, weeks), _week_features(days, days - first)
        encoders = [
            FeatureEncoder.fit(features, examples.entities, examples.min_count)
            for features in (week_features, day_features)
        ]
        has_clock = isinstance(column, Datetime)
        return cls(
            encoders[0],
            Classifier.fit(day_in_week.astype(int), examples.extended(encoders[0].encode(week_features))),
            encoders[1],
            Bisection.fit(seconds, examples.extended(encoders[1].encode(day_features))) if has_clock else None,
        )

    def redraw(
        self,
        column: Measured,
        times: np.ndarray,
        anchors: np.ndarray,
        latest: float,
        features: Features,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Redraw each time within its week. It may pass the day of `latest` only if its anchor is about as late."""
        (days, seconds), first = _local(column, times), _local(column, anchors)[0] + 1
        if not len(rows := np.flatnonzero(days >= first)):
            return times
        features, first, weeks = features[rows], first[rows], (days - first)[rows] // WEEK
        choices = first + WEEK * weeks + np.arange(WEEK)[:, None]
        last_day = _local(column, np.array([latest]))[0]
        allowed = (choices <= last_day) | (first >= last_day - 1)
        day_in_week = self.days.sample(
            joined([features, self.encoder.encode(_week_features(first, weeks))]), rng, allowed
        )
        drawn, times = choices[0] + day_in_week, times.copy()
        if self.seconds is None:
            times[rows] = drawn
            return times
        features = joined([features, self.day_encoder.encode(_week_features(drawn, drawn - first))])
        clock = self.seconds.sample(features, np.array([[0], [DAY]]).repeat(len(rows), axis=1), rng)
        times[rows] += (drawn - days[rows]) * DAY + clock - seconds[rows]
        moved_days, moved_seconds = _local(column, times[rows])  # The clocks may have changed in between.
        times[rows] += (drawn - moved_days) * DAY + clock - moved_seconds
        return times


def _week_features(days: np.ndarray, distances: np.ndarray) -> list[Feature]:
    return [Feature(days % WEEK, WEEK), Feature(distances)]


def _local(column: Measured, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The day of each time by the local calendar, and the seconds since its midnight."""
    return np.divmod(column.wall_clock(times), DAY) if isinstance(column, Datetime) else (times, 0 * times)
