"""Inferring a column's kind. Its dtype and values decide, and its name breaks a tie. One odd value changes nothing."""

import decimal
from datetime import time

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.fake.checksums import find_checksum
from tree_assets.frames.columns import sample_of
from tree_assets.frames.dtypes import is_text
from tree_assets.frames.limits import MAX_CATEGORIES
from tree_assets.frames.naming import (
    CODES,
    MEASURES,
    SUBJECTS,
    ends_with,
    has_word,
    hints_at_a_key,
    names_a_key,
    names_a_person,
    words_of,
)
from tree_assets.frames.spelling.numbers import PLAIN, number_formats, parse_numbers
from tree_assets.frames.spelling.text import is_blank
from tree_assets.frames.spelling.times import (
    clock_format,
    is_clock,
    parse_timestamps,
    timestamp_format,
    with_century,
)
from tree_assets.schema.kinds.grid import max_outliers
from tree_assets.schema.kinds.invented import POSTCODE
from tree_assets.schema.kinds.numbers import without_signs
from tree_assets.schema.kinds.recognition import FEW_VALUES, personal_kind
from tree_assets.schema.kinds.text import IDENTIFIER, SERIAL, are_codes
from tree_assets.schema.options import Kind

_COMMON = 5  # A category with this many rows counts as common.
_READABLE = 0.8  # This fraction must parse, since a column of numbers or dates may hold stray words.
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
    """Infer the format of a column that is stored in another type than its kind's, such as dates stored as text."""
    if kind in ("date", "datetime") and values.dtype.kind in "iuf":
        return {4: "%Y", 6: "%Y%m"}.get(len(f"{values.median():.0f}"), "%Y%m%d") if len(values) else None
    if not is_text(values) or not len(texts := _filled(values)):
        return None
    if kind in ("date", "datetime"):
        format = timestamp_format(texts, name, fraction=0.5)
        return format and with_century(format, texts, name, refuse_ambiguous=False)
    if kind in ("number", "decimal"):
        formats = number_formats(without_signs(sample_of(texts)), fraction=0.5, codes=True)
        return str(formats[0]) if formats and str(formats[0]) != PLAIN else None
    return clock_format(sample_of(texts), fraction=0.5) if kind == "duration" else None


def are_whole_numbers(values: pd.Series) -> bool:
    """Whether numbers could be keys: all but a few are whole and not negative."""
    numbers = sample_of(values).to_numpy(float)
    return _nearly_all(np.isfinite(numbers) & (numbers == np.round(numbers)) & (numbers >= 0))


def _timestamp_kind(values: pd.Series) -> Kind:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    elif isinstance(values.dtype, pd.ArrowDtype):
        values = pa.array(values).to_pandas(date_as_object=False)
    wall = values.dropna().dt.tz_localize(None)
    return "date" if (wall != wall.dt.normalize()).sum() <= max_outliers(wall.to_numpy()) else "datetime"


def _number_kind(name: str, values: pd.Series) -> Kind:
    if not len(values) or not are_whole_numbers(values):
        return "number"
    sample = sample_of(values)
    low, high = np.quantile(sample.to_numpy(float), [0.02, 0.98], method="nearest")
    if low >= 1e6 and (kind := _long_number_kind(name, sample[sample.between(0, 2**63 - 1024)])):
        return kind
    if _names_a_postcode(name) and 100 <= high < 1e7:
        return "category" if _is_categorical(values) else "postcode"
    if has_word(name, "year") and 1700 <= low <= high <= 2100:  # such as `yearID`
        return "number"
    if _is_named_key(name, values):
        return _key_kind(name, values)
    if 19000101 <= low <= high <= 21001231 and _nearly_all(parse_timestamps(sample.clip(0, 1e8), "%Y%m%d").notna()):
        return "date"
    return "id" if _are_serial_numbers(name, values, low, high) else "number"


def _is_named_key(name: str, values: pd.Series) -> bool:
    """Whether a column of whole numbers is named as a key. With an ambiguous name, the values must not be counts."""
    if names_a_key(name):
        return True
    if hints_at_a_key(name):
        return not _are_counts(name, sample_of(values))
    if len(words_of(name)) != 1 or not has_word(name, SUBJECTS) or (count := values.nunique()) <= 2 * FEW_VALUES:
        return False
    return (values.min() <= 1 or count >= 100) and not _are_counts(name, sample_of(values))  # `child` may be a height


def _are_counts(name: str, sample: pd.Series) -> bool:
    """Whether small whole numbers count something: there are few of them, or the larger they are the rarer."""
    counts = sample.value_counts().sort_index()
    if len(counts) >= 100 or counts.index[0] > 1:
        return False
    if len(counts) <= (2 if has_word(name, SUBJECTS) else FEW_VALUES):
        return True
    rows = counts.to_numpy(int)
    return bool((np.diff(rows) <= 0).mean() > 0.7 and rows[:2].max() > 5 * rows[-1])


def _are_serial_numbers(name: str, values: pd.Series, low: float, high: float) -> bool:
    """Whether the numbers are serial: random draws from the same range would have far more duplicates."""
    expected = len(values) ** 2 / (2 * (high - low + 1))
    is_crowded = expected >= 10 and not 1700 <= low <= high <= 2100
    is_named = ends_with(name, "no nr num number code index") and len(values) >= 10 and low >= 1000
    if has_word(name, MEASURES) or not (is_crowded or is_named) or not _nearly_all(~sample_of(values).duplicated()):
        return False
    return bool(values.duplicated().sum() <= min(expected / 20, len(values) / 100))


def _long_number_kind(name: str, sample: pd.Series) -> Kind | None:
    """Recognise phone, card and account numbers, by their check digits or their fixed length."""
    texts = sample.astype("int64").astype("str")
    if kind := personal_kind(name, texts) or ("id" if find_checksum(texts) else None):
        return kind
    width = texts.str.len().median()
    if len(texts) <= 30 or width < 10 or not _nearly_all(texts.str.len() == width) or has_word(name, MEASURES):
        return None
    is_unix_time = width in (10, 13, 16, 19) and texts.str.startswith("1").mean() > 0.9
    is_rounded = (sample % 2 == 0).mean() > 0.8
    return None if is_unix_time or is_rounded or texts.str.match("19|20").all() else "id"


def _text_kind(name: str, values: pd.Series) -> Kind:
    texts = _filled(values)
    if not len(texts):
        return "category"
    sample = sample_of(texts)
    if format := timestamp_format(texts, name, _READABLE):
        return _timestamp_kind(parse_timestamps(texts, format))
    if kind := personal_kind(name, sample):
        return kind
    if _names_a_postcode(name) and sample.str.fullmatch(POSTCODE).mean() > _READABLE:
        return "category" if _is_categorical(values) else "postcode"
    is_key = names_a_key(name) or (hints_at_a_key(name) and sample.str.contains(r"\d").mean() > 0.5)
    if is_key and sample.str.contains(" ").mean() < 0.5:
        return _key_kind(name, values)
    if sample.nunique() > FEW_VALUES:
        if is_clock(sample).mean() >= _READABLE:
            return "duration"
        if kind := _numeric_text_kind(name, sample, values):
            return kind
    return _word_kind(name, sample, values)


def _numeric_text_kind(name: str, sample: pd.Series, values: pd.Series) -> Kind | None:
    texts = without_signs(sample)
    is_padded = texts.str.fullmatch(r"0\d+")
    if is_padded.sum() <= 1 and not (is_padded.any() and texts.str.len().nunique() == 1):
        texts = texts[~is_padded]  # A single 007 among ages does not make them codes.
    formats = number_formats(texts, _READABLE)
    if not formats:
        return None
    numbers = parse_numbers(texts, str(formats[0]))
    strays = texts[numbers.isna()]
    has_codes = strays[strays.str.fullmatch(r"[A-Za-z]+-?[\d.]+|\d+-?[A-Za-z]+")].nunique() > 1  # such as C1204
    if has_codes or (len(strays) > 0.05 * len(texts) and _is_categorical(values)):
        return None
    kind = _number_kind(name, numbers.dropna())
    return kind if kind != "date" else None


def _word_kind(name: str, sample: pd.Series, values: pd.Series) -> Kind:
    counts = values.value_counts().to_numpy()
    words = sample.str.count(" ").mean() + 1
    is_prose = words >= 8 or (words >= 3 and has_word(name, _PROSE))
    if is_prose and (sample.nunique() > FEW_VALUES or counts.min() < _COMMON):
        return "text"
    is_code = are_codes(name, sample)
    is_serial = is_code and sample.str.contains(SERIAL).mean() > 0.5
    # The fraction of rows whose value occurs once is the Good-Turing estimate of the chance of a new value.
    has_long_tail = (counts == 1).sum() > 0.1 * len(values) and counts[counts < _COMMON].sum() > 0.25 * len(values)
    if _is_categorical(values) and (is_code or not has_long_tail or len(counts) <= FEW_VALUES):
        return "category"
    common = counts[counts >= _COMMON]
    if not is_serial and common.sum() >= 0.05 * len(values) and len(common) <= MAX_CATEGORIES:
        # An application would not accept an invented status or type.
        return "category" if ends_with(name, CODES) and sample.str.fullmatch(IDENTIFIER).all() else "label"
    return "id" if is_code else "text"


def _key_kind(name: str, values: pd.Series) -> Kind:
    """A key with few values, such as a shop's, is more useful as a category. A person's key never is a category."""
    is_category = not names_a_person(name) and values.nunique() <= FEW_VALUES and _is_categorical(values)
    return "category" if is_category else "id"


def _names_a_postcode(name: str) -> bool:
    return ends_with(name, _POSTAL) or (has_word(name, _POSTAL) and ends_with(name, "code"))


def _nearly_all(holds: np.ndarray | pd.Series) -> bool:
    return bool(len(holds) - holds.sum() <= (max(len(holds) // 100, 1) if len(holds) > 30 else 0))


def _is_categorical(values: pd.Series) -> bool:
    counts = values.value_counts().to_numpy()
    common = counts[counts >= _COMMON]
    is_small = len(counts) <= min(FEW_VALUES, len(values) / 2)
    return is_small or (2 * common.sum() >= len(values) and len(common) <= MAX_CATEGORIES)


def _filled(values: pd.Series) -> pd.Series:
    texts = values.astype("str")
    return texts[~is_blank(texts)]
