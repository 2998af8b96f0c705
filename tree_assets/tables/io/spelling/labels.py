"""Labels that look the same and were typed differently."""

import unicodedata

import numpy as np
import pandas as pd

from tree_assets.tables.naming import has_word, hints_at_a_key, names_a_key

_MAX_LABELS = 2_000
_TYPO_ROWS = 3  # a spelling in so few rows, beside one in several times as many, is a typo
_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")
_CODES = "code codes sku ref reference token hash symbol ticker slug coupon voucher serial"


def normalized(texts: pd.Series) -> pd.Series:
    """The texts with each accent and space encoded in one way."""
    return texts if texts.str.isascii().all() else texts.str.normalize("NFC").str.replace("\u00a0", " ").str.strip()


def typos(name: str, texts: pd.Series) -> dict[str, str]:
    """Each rare spelling of a common label, such as `fr` or `FR.` for `FR`, with that label.

    Letter case tells keys and codes apart, so a column that is named like one, or looks like one, has no typos.
    """
    counts = texts.value_counts()
    if len(counts) > _MAX_LABELS or names_a_key(name) or hints_at_a_key(name) or has_word(name, _CODES):
        return {}
    # A word has no digit, and no capital after a small letter.
    is_code = counts.index.str.contains(r"^\S*(?:\d|[a-z][A-Z])\S*$")
    if 2 * is_code.sum() >= len(counts):
        return {}
    counts = counts[~is_code]
    commonest = counts.index.to_series().groupby(counts.index.map(_folded)).transform("first")
    is_typo = (counts <= _TYPO_ROWS) & (counts[commonest].to_numpy() > np.maximum(_TYPO_ROWS, 3 * counts))
    return dict(commonest[is_typo].items())


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_MARKS).rstrip(".")
