"""A table as the predictor sees it. Dates become several features; keys, personal columns and text become none."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.frames.categorical import codes_among, factorized
from tree_assets.frames.columns import case_matches, sample_of, with_text_labels
from tree_assets.frames.limits import MAX_CATEGORIES
from tree_assets.schema.entities import count_entities, entity_codes
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column, MeasuredColumn
from tree_assets.schema.kinds.times import DAY, Date, Datetime
from tree_assets.schema.table import Schema

_LARGEST = float(np.finfo(np.float32).max)
CALENDAR = {
    "month": lambda days: _months(days) % 12 + 1,
    "day": lambda days: np.floor(days) - _months(days).astype("datetime64[M]").astype("datetime64[D]").astype(int) + 1,
    "weekday": lambda days: (np.floor(days) + 3) % 7,
    "hour": lambda days: days % 1 * 24,
}


@dataclass(frozen=True)
class _NumericFeature:
    column: MeasuredColumn
    origin: float  # This is subtracted first, since float32 cannot tell 1,000,000,001 from its neighbours.
    calendar: list[str]

    @property
    def names(self) -> list[str]:
        return [self.column.name, *(f"{self.column.name} ({part})" for part in self.calendar)]

    def fill(self, series: pd.Series, out: np.ndarray) -> None:
        numbers = self.column.to_numbers(series)
        np.clip(numbers - self.origin if self.origin else numbers, -_LARGEST, _LARGEST, out=out[0], casting="unsafe")
        if self.calendar:
            days = local_days(self.column, np.nan_to_num(numbers))
            out[1:] = [np.where(np.isnan(numbers), np.nan, CALENDAR[part](days)) for part in self.calendar]


@dataclass(frozen=True)
class _CategoricalFeature:
    column: Column
    texts: list[str]

    @property
    def names(self) -> list[str]:
        return [self.column.name]

    def fill(self, series: pd.Series, out: np.ndarray) -> None:
        codes = codes_among(series, self.texts)
        out[0] = np.where(codes < 0, np.nan, codes)


@dataclass(frozen=True)
class Features:
    """The predictor's encoder, from a frame to a float32 matrix."""

    parts: list[_NumericFeature | _CategoricalFeature]

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return [part.column.name for part in self.parts]

    @cached_property
    def names(self) -> list[str]:
        return [name for part in self.parts for name in part.names]

    @property
    def sources(self) -> list[str]:
        """The column behind each feature."""
        return [part.column.name for part in self.parts for _ in part.names]

    @property
    def categorical(self) -> list[bool]:
        return [isinstance(part, _CategoricalFeature) for part in self.parts for _ in part.names]

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Encode a frame as float32 (rows, features). A missing, infinite, rare or unseen value becomes NaN."""
        frame = with_text_labels(frame)
        if not set(self.columns) <= set(frame.columns):
            frame = frame.rename(columns=case_matches(frame.columns, self.columns))
        by_feature, first = np.empty((len(self.names), len(frame)), np.float32), 0
        for part in self.parts:
            if (name := part.column.name) not in frame:
                raise TreeAssetsError(
                    f"The model needs the column {name!r}, which is missing.{did_you_mean(name, frame)}"
                )
            part.fill(frame[name], by_feature[first : first + len(part.names)])
            first += len(part.names)
        return np.ascontiguousarray(by_feature.T)


def fit_features(
    frame: pd.DataFrame, schema: Schema, exclude: Collection[str] = (), min_category_count: int = 1
) -> Features:
    """Choose the features of each modelled column not in `exclude`. A category of too few entities gets no code."""
    frame = with_text_labels(frame)
    columns = [column for column in schema.modelled if column.name not in exclude]
    entities = entity_codes(frame, schema)
    return Features([_fit_feature(column, frame[column.name], entities, min_category_count) for column in columns])


def _fit_feature(
    column: Column, series: pd.Series, entities: np.ndarray, min_count: int
) -> _NumericFeature | _CategoricalFeature:
    if not isinstance(column, Measured):
        codes, texts = factorized(series)
        counts = pd.Series(count_entities(codes, entities), texts).sort_index()
        return _CategoricalFeature(column, sorted(counts[counts >= min_count].nlargest(MAX_CATEGORIES).index))
    numbers = column.to_numbers(sample_of(series))
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers):
        return _NumericFeature(column, 0.0, [])
    low, middle, high = np.quantile(numbers, [0.1, 0.5, 0.9], method="nearest")
    origin = float(middle) if abs(middle) > 1000 * (high - low) > 0 or isinstance(column, Datetime) else 0.0
    if not isinstance(column, Date | Datetime):
        return _NumericFeature(column, origin, [])
    days = local_days(column, numbers)
    return _NumericFeature(column, origin, [part for part, of in CALENDAR.items() if np.ptp(of(days)) > 0])


def local_days(column: Measured, numbers: np.ndarray) -> np.ndarray:
    """Convert the numbers of a date or datetime column to days since 1970, in local time."""
    return column.wall_clock(numbers) / DAY if isinstance(column, Datetime) else numbers


def _months(days: np.ndarray) -> np.ndarray:
    return np.floor(days).astype("datetime64[D]").astype("datetime64[M]").astype(int)
