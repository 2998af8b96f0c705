"""Labels that look the same and were typed differently."""

import unicodedata

import numpy as np
import pandas as pd

_MAX_LABELS = 2_000
_TYPO_ROWS = 3  # a spelling in so few rows, beside one in several times as many, is a typo
_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")


def tidy_labels(texts: pd.Series) -> pd.Series:
    """Normalize accents and spaces, and read a rare `fr` or `FR.` as the common `FR`."""
    if not texts.str.isascii().all():
        texts = texts.str.normalize("NFC").str.replace("\u00a0", " ").str.strip()
    counts = texts.value_counts()
    if len(counts) > _MAX_LABELS:
        return texts
    usual = counts.index.to_series().groupby(counts.index.map(_folded)).transform("first")
    is_typo = (counts <= _TYPO_ROWS) & (counts[usual].to_numpy() > np.maximum(_TYPO_ROWS, 3 * counts))
    return texts.mask(texts.isin(counts.index[is_typo]), texts.map(usual)) if is_typo.any() else texts


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_MARKS).rstrip(".")
