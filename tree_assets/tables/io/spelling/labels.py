"""Labels that look the same and were typed differently."""

import unicodedata

import numpy as np
import pandas as pd

_MAX_LABELS = 2_000
_SLIP_ROWS = 3  # a spelling in so few rows, beside one in several times as many, is a slip
_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")


def tidy_labels(texts: pd.Series) -> pd.Series:
    """One form for each accent and space, and a stray `fr` or `FR.` read as the common `FR`."""
    if not texts.str.isascii().all():
        texts = texts.str.normalize("NFC").str.replace("\u00a0", " ").str.strip()
    counts = texts.value_counts()
    if len(counts) > _MAX_LABELS:
        return texts
    usual = counts.index.to_series().groupby(counts.index.map(_folded)).transform("first")
    is_slip = (counts <= _SLIP_ROWS) & (counts[usual].to_numpy() > np.maximum(_SLIP_ROWS, 3 * counts))
    return texts.mask(texts.isin(counts.index[is_slip]), texts.map(usual)) if is_slip.any() else texts


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_MARKS).rstrip(".")
