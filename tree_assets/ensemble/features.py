"""A table as the predictor sees it. Dates become several features, and keys and personal columns become none."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.ensemble.text import TextFeature
from tree_assets.frames.categorical import MISSING, UNSEEN, factorized
from tree_assets.frames.columns import case_matches, sample_of, with_text_labels
from tree_assets.frames.limits import MAX_CATEGORIES
from tree_assets.frames.spelling.text import is_blank
from tree_assets.schema.entities import count_entities, entity_codes
from tree_assets.schema.features import CALENDAR, local_days
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column, MeasuredColumn
from tree_assets.schema.kinds.times import Date, Datetime
from tree_assets.schema.table import Schema

_LARGEST = float(np.finfo(np.float32).max)
_NO_TEXTS = pd.Series(dtype="str")
_TRUTH_WORDS = {"true": ("true", "t", "yes", "y", "1"), "false": ("false", "f", "no", "n", "0")}


@dataclass(frozen=True)
class Unreadable:
    """The filled cells of one column that hold no value of its kind."""

    column: str
    kind: str
    texts: pd.Series  # by row position
    is_new: bool = True  # false if training may have met such cells too

    @property
    def description(self) -> str:
        first = f"{str(self.texts.iloc[0])[:40]!r} in row {self.texts.index[0] + 1:,}"
        return f"Column {self.column!r} needs a {self.kind} in {len(self.texts):,} of its cells, such as {first}."


@dataclass(frozen=True)
class NumericFeature:
    column: MeasuredColumn
    origin: float  # This is subtracted first, since float32 cannot tell 1,000,000,001 from its neighbours.
    calendar: list[str]
    # The stray words that training read as empty: the common ones, and only the pattern of each rare one. Formats 1
    # and 2 kept no record of them.
    strays: list[str] = field(default_factory=list)
    stray_patterns: list[str] | None = None

    @property
    def names(self) -> list[str]:
        return [self.column.name, *(f"{self.column.name} ({part})" for part in self.calendar)]

    def fill(self, series: pd.Series, out: np.ndarray) -> None:
        numbers = self.column.to_numbers(series)
        np.clip(numbers - self.origin if self.origin else numbers, -_LARGEST, _LARGEST, out=out[0], casting="unsafe")
        if self.calendar:
            days = local_days(self.column, np.nan_to_num(numbers))
            out[1:] = [np.where(np.isnan(numbers), np.nan, CALENDAR[part](days)) for part in self.calendar]

    def unreadable(self, series: pd.Series) -> Unreadable | None:
        if not len(texts := _stray_words(self.column, series)) or not len(texts := texts[~texts.isin(self.strays)]):
            return None
        is_new = self.stray_patterns is not None and not _patterns(texts).isin(self.stray_patterns).all()
        return Unreadable(self.column.name, self.column.kind, texts, is_new)


@dataclass(frozen=True)
class CategoricalFeature:
    column: Column
    texts: list[str]
    aliases: dict[str, int] = field(default_factory=dict)  # the position in `texts` of each plain spelling

    @property
    def names(self) -> list[str]:
        return [self.column.name]

    def fill(self, series: pd.Series, out: np.ndarray) -> None:
        codes = self.codes(series)
        out[0] = np.where(codes < 0, np.nan, codes)

    def codes(self, series: pd.Series) -> np.ndarray:
        """Each cell's position in `texts`, or MISSING or UNSEEN."""
        codes, found = factorized(series)
        positions = pd.Index(self.texts, dtype="str").get_indexer(found)
        positions[positions < 0] = [self.aliases.get(_plain(text), UNSEEN) for text in found[positions < 0]]
        return np.append(positions, MISSING)[codes]

    def unreadable(self, series: pd.Series) -> Unreadable | None:
        """A new category can be read, but a third value of a boolean cannot."""
        if self.column.kind != "boolean" or not self.aliases:
            return None
        texts = _filled_texts(series, self.codes(series) == UNSEEN)
        texts = texts[~texts.map(_plain).isin(_truth_words(self.column))]
        return Unreadable(self.column.name, self.column.kind, texts) if len(texts) else None


@dataclass(frozen=True)
class Features:
    """The predictor's encoder, from a frame to a float32 matrix."""

    parts: list[NumericFeature | CategoricalFeature | TextFeature]

    @cached_property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys(self.sources))

    @cached_property
    def names(self) -> list[str]:
        return [name for part in self.parts for name in part.names]

    @property
    def sources(self) -> list[str]:
        """The column behind each feature."""
        return [part.column.name for part in self.parts for _ in part.names]

    @property
    def categorical(self) -> list[bool]:
        return [isinstance(part, CategoricalFeature) for part in self.parts for _ in part.names]

    @property
    def categories(self) -> list[CategoricalFeature]:
        return [part for part in self.parts if isinstance(part, CategoricalFeature)]

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Encode a frame as float32 (rows, features). A missing, infinite, rare or unseen value becomes NaN."""
        frame = with_columns(frame, self.columns)
        by_feature, first = np.empty((len(self.names), len(frame)), np.float32), 0
        for part in self.parts:
            part.fill(frame[part.column.name], by_feature[first : first + len(part.names)])
            first += len(part.names)
        return np.ascontiguousarray(by_feature.T)

    def unreadable(self, frame: pd.DataFrame) -> list[Unreadable]:
        frame = with_columns(frame, self.columns)
        parts = (part for part in self.parts if not isinstance(part, TextFeature))
        return [cells for part in parts if (cells := part.unreadable(frame[part.column.name]))]


def with_columns(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The frame with these columns, which it may spell in another letter case."""
    frame = with_text_labels(frame)
    if not set(names) <= set(frame.columns):
        frame = frame.rename(columns=case_matches(frame.columns, names))
    for name in (name for name in names if name not in frame):
        raise TreeAssetsError(f"The model needs the column {name!r}, which is missing.{did_you_mean(name, frame)}")
    return frame


def fit_features(
    frame: pd.DataFrame, schema: Schema, exclude: Collection[str] = (), min_category_count: int = 1
) -> Features:
    """Choose the features of each modelled column not in `exclude`. A category of too few entities gets no code."""
    frame = with_text_labels(frame)
    entities, parts = entity_codes(frame, schema), list[NumericFeature | CategoricalFeature | TextFeature]()
    for column in (column for column in schema.modelled if column.name not in exclude):
        fit = _fit_numeric if isinstance(column, Measured) else _fit_categorical
        parts.append(fit(column, frame[column.name], entities, min_category_count))
    return Features(parts)


def _fit_categorical(column: Column, series: pd.Series, entities: np.ndarray, min_count: int) -> CategoricalFeature:
    texts = _common(series, entities, min_count)
    # If the column tells `a` from `A`, or 01 from 1, then such a spelling is an alias of neither.
    spellings = pd.Series(list(map(_plain, factorized(series)[1])), dtype="str")
    ambiguous, truths = set(spellings[spellings.duplicated()]), _truth_words(column)
    aliases = {plain: position for position, plain in enumerate(map(_plain, texts)) if plain not in ambiguous}
    meanings = {truths.get(plain): position for plain, position in aliases.items()}
    if None not in meanings and len(meanings) == len(aliases):  # The categories are words for true and false.
        aliases = {word: meanings[truth] for word, truth in truths.items() if truth in meanings}
    return CategoricalFeature(column, texts, aliases)


def _fit_numeric(column: Column, series: pd.Series, entities: np.ndarray, min_count: int) -> NumericFeature:
    assert isinstance(column, Measured)
    numbers = column.to_numbers(sample_of(series))
    numbers, origin, calendar = numbers[~np.isnan(numbers)], 0.0, []
    if len(numbers):
        low, middle, high = np.quantile(numbers, [0.1, 0.5, 0.9], method="nearest")
        origin = float(middle) if abs(middle) > 1000 * (high - low) > 0 or isinstance(column, Datetime) else 0.0
    if len(numbers) and isinstance(column, Date | Datetime):
        days = local_days(column, numbers)
        calendar = [part for part, of in CALENDAR.items() if np.ptp(of(days)) > 0]
    if not len(strays := _stray_words(column, series)):
        return NumericFeature(column, origin, calendar, [], [])
    common = _common(strays, entities[strays.index], min_count)
    return NumericFeature(column, origin, calendar, common, sorted(set(_patterns(strays[~strays.isin(common)]))))


def _common(series: pd.Series, entities: np.ndarray, min_count: int) -> list[str]:
    codes, texts = factorized(series)
    counts = pd.Series(count_entities(codes, entities), texts).sort_index()
    return sorted(counts[counts >= min_count].nlargest(MAX_CATEGORIES).index)


def _stray_words(column: Measured, series: pd.Series) -> pd.Series:
    """The texts, by row position, of the cells that hold neither a value of the column nor a word for an empty cell."""
    if series.dtype.kind in ("M" if column.kind in ("date", "datetime") else "iuf"):
        return _NO_TEXTS
    texts = _filled_texts(series, np.isnan(column.to_numbers(series)))
    return texts[~texts.str.fullmatch(r"(?i)[+-]?inf(inity)?")]


def _filled_texts(series: pd.Series, mask: np.ndarray) -> pd.Series:
    positions = np.flatnonzero(mask)
    codes, found = factorized(series.iloc[positions])
    texts = pd.Series(found.array.take(codes, allow_fill=True), positions, dtype="str").str.strip()
    return texts[~is_blank(texts)]


def _patterns(texts: pd.Series) -> pd.Series:
    """Each text without what it says: `85+` becomes `9+`, and `not asked` becomes `a`."""
    letters = texts.map(lambda text: re.sub(r"[^\W\d]+(?:\s+[^\W\d]+)*", "a", text)).astype("str")
    return letters.str.replace(r"\d+", "9", regex=True)


def _plain(text: str) -> str:
    """A category's text without the differences that files and dtypes bring: spaces, letter case, and 01 or 1.0."""
    return re.sub(r"^0*(\d+?)(?:\.0*)?$", r"\1", text.strip().casefold())


def _truth_words(column: Column) -> dict[str, str]:
    """`true` or `false` for each word that means it, in general or in the column's source."""
    own = dict(zip(map(_plain, (column.format or "true/false").split("/")), _TRUTH_WORDS, strict=False))
    return {word: truth for truth, words in _TRUTH_WORDS.items() for word in words} | own
