"""Category codes and 64-bit hashes of values, which are compared as text so that 1, 1.0 and "1" are equal."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.frames.dtypes import holds_opaque, is_text, unboxed

MISSING, UNSEEN = -1, -2
_DIGESTED_ROWS = 200
_BOOLEANS = {"true": "true", "yes": "true", "1": "true", "false": "false", "no": "false", "0": "false"}
_WHOLE = r"0|-?[1-9][0-9]{0,17}"
NO_KEY = np.uint64(0)
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # This is odd, so multiplying by it loses no bits.


def category_text(value: Any) -> str:
    """The text that identifies a value as a category."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def match_category(typed: Any, categories: Iterable[Any]) -> Any:
    """Find the category that a user's value refers to, or None. The value is text from YAML, or any Python value."""
    by_text = {category_text(category): category for category in categories if category is not None}
    text = category_text(typed)
    if text in by_text:
        return by_text[text]
    others = {key: category for key, category in by_text.items() if not isinstance(category, str)}
    for spelling in (_BOOLEANS.get(text.lower()), _as_number(text), f"{text} 00:00:00"):
        if spelling in others:
            return others[spelling]
    return None


def factorized(series: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Give each cell an integer code, or MISSING if it is empty. Also returns the text of each code."""
    if series.dtype.kind in "iu" and not isinstance(series.dtype, pd.SparseDtype):
        codes, numbers = pd.factorize(series.array)
        return codes, pd.Index(pd.array(pa.array(numbers).cast(pa.large_string()), dtype="str"), copy=False)
    if series.dtype == "str":
        codes, strings = pd.factorize(series.array)
        return codes, pd.Index(strings, dtype="str", copy=False)
    try:
        codes, categories = pd.factorize(unboxed(series) if holds_opaque(series) else series)
    except (TypeError, NotImplementedError):  # Lists and dicts cannot be hashed.
        codes, categories = pd.factorize(unboxed(series))
    if is_text(plain := pd.Series(categories)):
        return codes, pd.Index(plain, dtype="str")
    if plain.dtype.kind in "iu":
        return codes, pd.Index(unboxed(plain).astype("str"))
    merged, texts = pd.factorize(pd.Index([category_text(category) for category in categories], dtype="str"))
    return np.append(merged, MISSING)[codes], texts


def codes_among(series: pd.Series, texts: Sequence[str]) -> np.ndarray:
    """The position of each cell in `texts`. An empty cell gets MISSING, and one that is not in `texts` gets UNSEEN."""
    codes, found = factorized(series)
    positions = pd.Index(texts, dtype="str").get_indexer(found)
    return np.append(np.where(positions < 0, UNSEEN, positions), MISSING)[codes]


def category_counts(series: pd.Series) -> pd.Series:
    """The number of rows in each category, indexed by its text, in order of appearance."""
    codes, texts = factorized(series)
    return pd.Series(np.bincount(codes[codes >= 0], minlength=len(texts)), texts)


def determines(codes: np.ndarray, others: np.ndarray) -> bool:
    """Test for an approximate functional dependency of `others` on `codes`. Negative codes are ignored."""
    known = (codes >= 0) & (others >= 0)
    codes, others = codes[known].astype(np.int64), others[known]
    first = np.zeros(codes.max(initial=0) + 1, others.dtype)
    first[codes[::-1]] = others[::-1]
    repeated = len(codes) - np.count_nonzero(np.bincount(codes))
    return bool(repeated >= 5 and np.count_nonzero(first[codes] != others) <= 0.03 * repeated)


def are_one_to_one(codes: np.ndarray, others: np.ndarray) -> bool:
    """Whether each column determines the other, and more than a quarter of the rows have both."""
    have_both = np.count_nonzero((codes >= 0) & (others >= 0)) > len(codes) / 4
    return bool(have_both) and determines(codes, others) and determines(others, codes)


def text_hashes(series: pd.Series) -> np.ndarray:
    """A 64-bit hash of each cell's text, so that 1, 1.0 and "1" are equal. A missing cell gets 0."""
    codes, texts = factorized(series)
    return np.append(distinct_hashes(texts), np.uint64(0))[codes]


def distinct_hashes(texts: pd.Series | pd.Index) -> np.ndarray:
    """The same in half the time, for texts of which none is missing and few repeat."""
    return pd.util.hash_array(texts.to_numpy(object), categorize=False)


def source_digest(columns: Iterable[pd.Series]) -> int:
    """Derive a secret seed from the source, for choices that must be repeatable but not reproducible from a copy."""
    hashes = b"".join(text_hashes(column.head(_DIGESTED_ROWS)).tobytes() for column in columns)
    return int.from_bytes(sha256(hashes).digest()[:16])


def row_hashes(numbers: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row of a (rows, columns) matrix. NaN equals NaN."""
    canonical = np.where(np.isnan(numbers), np.inf, numbers + 0.0)  # NaN and zero each have several bit patterns.
    return pd.util.hash_pandas_object(pd.DataFrame(canonical), index=False).to_numpy()


def _as_number(text: str) -> str | None:
    try:
        return category_text(float(text))
    except ValueError:
        return None


def key_hashes(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Hash each row's key, so that millions can be matched in 8 bytes each. As in SQL, an empty cell gives NO_KEY."""
    hashes, is_empty = np.zeros(len(frame), np.uint64), np.zeros(len(frame), bool)
    for name in columns:
        cells = _key_cell_hashes(frame[name])
        hashes, is_empty = hashes * _MIXER + cells, is_empty | (cells == NO_KEY)
    return np.where(is_empty, NO_KEY, hashes)


def _key_cell_hashes(series: pd.Series) -> np.ndarray:
    """As `text_hashes`, but whole numbers are hashed as such, also where they are text, which is many times faster."""

    def of_numbers(numbers: np.ndarray) -> np.ndarray:
        return pd.util.hash_array(numbers.view(np.uint64) + _MIXER)  # Zero itself would get NO_KEY.

    if series.dtype.kind == "i":
        numbers = series.to_numpy(np.int64, na_value=0)
        if numbers.min(initial=0) > -(10**18) and numbers.max(initial=0) < 10**18:
            return np.where(series.isna(), NO_KEY, of_numbers(numbers))
    codes, texts = factorized(series)
    hashes, is_whole = distinct_hashes(texts), texts.str.fullmatch(_WHOLE)
    hashes[is_whole] = of_numbers(texts[is_whole].astype("int64[pyarrow]").to_numpy(np.int64))
    return np.append(hashes, NO_KEY)[codes]


def sorted_hashes(parts: Iterable[np.ndarray]) -> np.ndarray:
    """All these hashes in order. Unlike a list that is concatenated, a growing buffer never holds them twice."""
    buffer = bytearray()
    for part in parts:
        buffer += part.tobytes()
    hashes = np.frombuffer(buffer, np.uint64)
    hashes.sort()
    return hashes


def repeating_rows(read: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """The positions of the keys that repeat an earlier one. Each call of `read` gives their hashes, in batches."""
    ordered = sorted_hashes(read())
    repeated = np.unique(ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != NO_KEY)])
    del ordered
    rows, is_seen, start = [np.empty(0, int)], np.zeros(len(repeated), bool), 0
    for hashes in read() if len(repeated) else ():
        places = positions_among(hashes, repeated)
        found = np.flatnonzero(places >= 0)
        rows.append(start + found[is_seen[places[found]] | pd.Index(places[found]).duplicated()])
        is_seen[places[found]], start = True, start + len(hashes)
    return np.concatenate(rows)


def positions_among(hashes: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """The position of each hash in a sorted array, or -1 if it is absent or NO_KEY."""
    if not len(ordered):
        return np.full(len(hashes), -1)
    order, positions = np.argsort(hashes), np.empty(len(hashes), np.int64)  # A search in order stays in the cache.
    positions[order] = np.minimum(np.searchsorted(ordered, hashes[order]), len(ordered) - 1)
    return np.where((ordered[positions] == hashes) & (hashes != NO_KEY), positions, -1)
