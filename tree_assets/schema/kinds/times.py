"""Dates, timestamps and durations, each rounded to the same grid as in the source."""

from dataclasses import dataclass, replace
from datetime import datetime, time
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.frames.columns import sample_of
from tree_assets.frames.dtypes import arrow_type, is_text
from tree_assets.frames.spelling.times import format_clock, format_timestamps, parse_clock, parse_timestamps
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.grid import max_outliers, on_grid, widest_grid

DAY = 86_400
_MICRO = 1_000_000
_MONTH = 365.25 / 12
MIN_DAYS = 10  # If timestamps fall on fewer days than this, a `horizon` counts each timestamp as a separate date.
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31. Python and most databases know no others.


@dataclass(frozen=True, kw_only=True)
class _Calendar(Measured):
    """A point in time, in a time zone or in none."""

    zone: str | None = None

    def timestamps(self, values: pd.Series) -> pd.Series:
        """Plain values as timestamps in this column's zone."""
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.start_time
        elif isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind == "M":
            values = pa.array(values).to_pandas(date_as_object=False)
        elif values.dtype.kind != "M":
            values = parse_timestamps(values, self.format)
        if values.dt.tz is None:
            return self._localized(values)
        return values.dt.tz_convert(self.zone) if self.zone else values.dt.tz_localize(None)

    def formatted(self, series: pd.Series) -> pd.Series:
        return format_timestamps(self.timestamps(series), self.format) if series.dtype.kind == "M" else series

    def _localized(self, wall: pd.Series) -> pd.Series:
        return wall.dt.tz_localize(self.zone, ambiguous=np.ones(len(wall), bool), nonexistent="shift_forward")

    def _typed(self, timestamps: pd.Series) -> pd.Series:
        if isinstance(self.dtype.plain, pd.PeriodDtype):
            return timestamps.dt.to_period(self.dtype.plain.freq)
        if self.dtype.plain.kind in "iuf":  # such as 20240131
            return pd.to_numeric(format_timestamps(timestamps, self.format))
        return timestamps


@dataclass(frozen=True, kw_only=True)
class Date(_Calendar):
    """A date, counted in days since 1970 by the local calendar."""

    kind: Literal["date"] = "date"
    stride: int = 1  # days, or months if there is a day of the month
    phase: int = 0
    day_of_month: int | None = None  # 31 stands for the last day of any month.

    treatment = "modelled as a date"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        column = cls(zone=_zone(values, common["format"]), **common)
        days = column.to_numbers(values)
        days = days[~np.isnan(days)].astype(np.int64)
        if day := _day_of_month(days):
            stride, phase = widest_grid(days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64), 12)
            return replace(column, stride=stride, phase=phase, day_of_month=day)
        stride, phase = widest_grid(days, 28)
        return replace(column, stride=stride, phase=phase)

    @property
    def resolution(self) -> float:
        return 1.0

    @property
    def step(self) -> float:
        return self.stride * (1.0 if self.day_of_month is None else _MONTH)

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        if self.day_of_month is None:
            return on_grid(numbers, self.stride, self.phase)
        months = on_grid((numbers - self.day_of_month + 1) / _MONTH, self.stride, self.phase).astype("datetime64[M]")
        days = np.minimum(months + np.timedelta64(self.day_of_month - 1, "D"), (months + 1) - np.timedelta64(1, "D"))
        return np.where(np.isnan(numbers), np.nan, days.astype(np.int64))

    def _to_numbers(self, values: pd.Series) -> np.ndarray:
        return np.floor(_seconds(self.timestamps(values).dt.tz_localize(None)) / DAY)

    def _from_numbers(self, numbers: np.ndarray) -> pd.Series:
        days = np.clip(np.round(numbers), _FIRST_DAY, _LAST_DAY)
        return self._typed(self._localized(pd.Series(days.astype("datetime64[D]"))))


@dataclass(frozen=True, kw_only=True)
class _InSeconds(Measured):
    """A timestamp or a duration, counted in seconds."""

    stride: int = 1  # microseconds
    phase: int = 0

    rule_unit = DAY

    @property
    def resolution(self) -> float:
        return self.stride / _MICRO

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        return on_grid(numbers * _MICRO, self.stride, self.phase) / _MICRO

    def _on_grid_of(self, values: pd.Series) -> Self:
        seconds = self.to_numbers(values)
        stride, phase = widest_grid(np.round(seconds[~np.isnan(seconds)] * _MICRO).astype(np.int64), DAY * _MICRO)
        return replace(self, stride=stride, phase=phase)

    def _ticks(self, seconds: np.ndarray, of: str) -> pd.Series:
        whole = self.stride % _MICRO == 0 and self.phase % _MICRO == 0
        return pd.Series(np.round(seconds if whole else seconds * _MICRO).astype(f"{of}[{'s' if whole else 'us'}]"))


@dataclass(frozen=True, kw_only=True)
class Datetime(_Calendar, _InSeconds):
    """A timestamp, counted in seconds since 1970 in UTC."""

    kind: Literal["datetime"] = "datetime"

    treatment = "modelled as a date and time"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        return cls(zone=_zone(values, common["format"]), **common)._on_grid_of(values)

    def wall_clock(self, seconds: np.ndarray) -> np.ndarray:
        """Convert seconds since 1970 from UTC to local time."""
        return seconds if self.zone in (None, "UTC", "Etc/UTC") else _seconds(self._zoned(seconds).dt.tz_localize(None))

    def _zoned(self, seconds: np.ndarray) -> pd.Series:
        timestamps = self._ticks(np.clip(seconds, _FIRST_DAY * DAY, (_LAST_DAY + 1) * DAY), "datetime64")
        if (seconds >= (_LAST_DAY + 1) * DAY).any():  # A float rounds the last microsecond of 9999 up to 10000.
            timestamps = timestamps.dt.as_unit("us").clip(upper=pd.Timestamp(datetime.max))
        return timestamps.dt.tz_localize("UTC").dt.tz_convert(self.zone) if self.zone else timestamps

    def _to_numbers(self, values: pd.Series) -> np.ndarray:
        timestamps = self.timestamps(values)
        return _seconds(timestamps.dt.tz_convert(None) if self.zone else timestamps)

    def _from_numbers(self, numbers: np.ndarray) -> pd.Series:
        return self._typed(self._zoned(numbers))


@dataclass(frozen=True, kw_only=True)
class Duration(_InSeconds):
    """A length of time, or a time of day."""

    kind: Literal["duration"] = "duration"

    treatment = "modelled as a length of time"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        return cls(**common)._on_grid_of(values)

    def formatted(self, series: pd.Series) -> pd.Series:
        if series.dtype.kind != "m":
            return series
        return format_clock(self.to_numbers(series), self.format).set_axis(series.index)

    def _to_numbers(self, values: pd.Series) -> np.ndarray:
        if values.dtype.kind in "iuf":
            return values.to_numpy(float, na_value=np.nan)
        if values.dtype.kind != "m":
            return parse_clock(values)
        return _seconds(pa.array(values).to_pandas())

    def _from_numbers(self, numbers: np.ndarray) -> pd.Series:
        if self.dtype.plain.kind in "iuf":
            return pd.Series(numbers)
        if self.dtype.plain.type is time:
            clock = pa.array(np.round(numbers % DAY * _MICRO), from_pandas=True).cast(pa.int64()).cast(pa.time64("us"))
            return pd.Series(pd.arrays.ArrowExtensionArray(clock))
        return self._ticks(numbers, "timedelta64")


def _day_of_month(days: np.ndarray) -> int | None:
    """The day of the month on which all but a few dates fall, with 31 for the last."""
    counts = pd.Series(days).value_counts()
    if len(counts) < 3:
        return None
    dates = pd.DatetimeIndex(counts.index.to_numpy().astype("datetime64[D]"))
    by_day = counts.groupby(dates.day).sum()
    day, rows = max((31, counts[dates.is_month_end].sum()), (by_day.idxmax(), by_day.max()), key=lambda pair: pair[1])
    return int(day) if len(days) - rows <= max_outliers(days) else None


def _zone(values: pd.Series, format: str | None) -> str | None:
    return getattr(arrow_type(parse_timestamps(sample_of(values), format) if is_text(values) else values), "tz", None)


def _seconds(values: pd.Series) -> np.ndarray:
    ticks = values.to_numpy()
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[values.dt.unit]
    whole, part = np.divmod(ticks.view(np.int64), per_second)
    return np.where(np.isnat(ticks), np.nan, whole + part / per_second)
