"""Inferring a column's kind from its dtype, its values and its name."""

import decimal
from datetime import time

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.tables.dtypes import is_text
from tree_assets.tables.frames import sample_of
from tree_assets.tables.io.spelling.blanks import is_blank
from tree_assets.tables.io.spelling.clocks import clock_format
from tree_assets.tables.io.spelling.numbers import PLAIN, number_formats, parse_numbers
from tree_assets.tables.io.spelling.times import parse_timestamps, timestamp_format
from tree_assets.tables.kinds.personal import personal_kind
from tree_assets.tables.limits import MAX_CATEGORIES
from tree_assets.tables.naming import MEASURES, SUBJECTS, ends_with, has_word, names_a_key, names_a_person, words_of
from tree_assets.tables.options import Kind

_COMMON = 5  # rows, for a category to count as one that repeats
_FEW_VALUES = 12
_READABLE = 0.95  # a column of numbers or dates may hold a few stray words
_PROSE = "comment comments note notes remark remarks review message"
_POSTAL = "zip zipcode postcode postal plz fips"


def infer_kind(name: str, values: pd.Series, is_target: bool = False) -> Kind:
    """The kind of a column, from its unboxed, non-missing `values`. A target is never a key or personal."""
    dtype = values.dtype
    if dtype.kind == "b":
        return "boolean"
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return _timestamp_kind(values)
    if dtype.kind == "m" or dtype.type is time:
        return "duration"
    if dtype.type is decimal.Decimal:
        return "decimal"
    if dtype.kind in "iuf":
        return "number" if is_target else _number_kind(name, values)
    if is_target or not len(values):
        return "category"
    return _text_kind(name, values) if is_text(values) else "category" if _is_categorical(values) else "text"


def infer_format(name: str, values: pd.Series, kind: Kind) -> str | None:
    """The format of a column whose dtype is not its kind's own, such as dates held as text."""
    if kind in ("date", "datetime") and values.dtype.kind in "iuf":
        return {4: "%Y", 6: "%Y%m"}.get(len(f"{values.max():.0f}"), "%Y%m%d") if len(values) else None
    if not is_text(values) or not len(texts := _filled(values)):
        return None
    if kind in ("date", "datetime"):
        return timestamp_format(texts, name, fraction=0.5)
    if kind in ("number", "decimal"):
        formats = number_formats(sample_of(texts), fraction=0.5, codes=True)
        return str(formats[0]) if formats and str(formats[0]) != PLAIN else None
    return clock_format(sample_of(texts)) if kind == "duration" else None


def _timestamp_kind(values: pd.Series) -> Kind:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    elif isinstance(values.dtype, pd.ArrowDtype):
        values = pa.array(values).to_pandas(date_as_object=False)
    wall = values.dropna().dt.tz_localize(None)
    return "date" if (wall == wall.dt.normalize()).all() else "datetime"


def _number_kind(name: str, values: pd.Series) -> Kind:
    sample = sample_of(values).to_numpy(float)
    if not len(sample) or not np.isfinite(sample).all() or (sample != np.round(sample)).any() or values.min() < 0:
        return "number"
    if sample.min() >= 1e6 and personal_kind(name, pd.Series(sample.astype("uint64")).astype("str")) == "phone":
        return "phone"
    if ends_with(name, _POSTAL) or (has_word(name, _POSTAL) and ends_with(name, "code")):
        return "category" if _is_categorical(values) else "id"
    if names_a_key(name) or words_of(name) == ["subject"]:
        return _key_kind(name, values)
    if len(words_of(name)) == 1 and has_word(name, SUBJECTS) and values.nunique() > 2 * _FEW_VALUES:
        return "id"
    if 19000101 <= values.min() <= values.max() <= 21001231 and parse_timestamps(values, "%Y%m%d").notna().all():
        return "date"
    # So many numbers in so narrow a range would collide, unless they were handed out as keys.
    crowded = len(values) ** 2 >= 20 * (float(values.max()) - float(values.min()) + 1)
    named = ends_with(name, "no nr num number code index") and len(values) >= 10 and sample.min() >= 1000
    distinct = len(np.unique(sample)) == len(sample) and (crowded or named) and values.is_unique
    return "id" if distinct and not has_word(name, MEASURES) else "number"


def _text_kind(name: str, values: pd.Series) -> Kind:
    texts = _filled(values)
    if not len(texts):
        return "category"
    sample = sample_of(texts)
    if format := timestamp_format(texts, name, _READABLE):
        return _timestamp_kind(parse_timestamps(texts, format))
    if kind := personal_kind(name, sample):
        return kind
    if names_a_key(name) and sample.str.contains(" ").mean() < 0.5:
        return _key_kind(name, values)
    if sample.nunique() > _FEW_VALUES:
        if clock_format(sample):
            return "duration"
        if kind := _numeric_text_kind(name, sample):
            return kind
    words = sample.str.count(" ").mean() + 1
    is_prose = words >= 8 or (words >= 3 and has_word(name, _PROSE))
    is_varied = sample.nunique() > _FEW_VALUES or values.value_counts().min() < _COMMON
    if _is_categorical(values) and not (is_prose and is_varied):
        return "category"
    is_code = sample.str.fullmatch(r"[!-~]*\d[!-~]*|[A-Z]{2,6}|[A-Z\d]+([ -][A-Z\d]*\d[A-Z\d]*)+").mean() > 0.8
    return "id" if is_code and not sample.str.contains("://").any() else "text"


def _numeric_text_kind(name: str, texts: pd.Series) -> Kind | None:
    formats = number_formats(texts, _READABLE)
    if not formats:
        return None
    numbers = parse_numbers(texts, str(formats[0]))
    if texts[numbers.isna()].str.fullmatch(r"[A-Za-z]+-?\d+|\d+-?[A-Za-z]+").any():  # C1204 makes codes of the rest
        return None
    kind = _number_kind(name, numbers.dropna())
    return None if kind == "date" else kind


def _key_kind(name: str, values: pd.Series) -> Kind:
    """The key of a shop or a plan, of which there are few, says more as a category. A person's never is one."""
    is_label = not names_a_person(name) and values.nunique() <= _FEW_VALUES and _is_categorical(values)
    return "category" if is_label else "id"


def _is_categorical(values: pd.Series) -> bool:
    counts = values.value_counts().to_numpy()
    common = counts[counts >= _COMMON]
    is_small = len(counts) <= min(_FEW_VALUES, len(values) / 2)
    return is_small or (2 * common.sum() >= len(values) and len(common) <= MAX_CATEGORIES)


def _filled(values: pd.Series) -> pd.Series:
    texts = values.astype("str")
    return texts[~is_blank(texts)]
