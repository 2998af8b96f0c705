"""Text cells: the markers of a missing value, escaping spreadsheet formulas, and typos in labels."""

import unicodedata

import numpy as np
import pandas as pd

from tree_assets.frames.naming import has_word, hints_at_a_key, names_a_key

DASHES = "-‐‑‒–—―−"
# These mark a missing value in any column.
ALWAYS_BLANK = ["", "NULL", "\\N", "#N/A", "NaN", "<NA>"]
# These may be categories, as NA is among countries, so they are blank only among numbers, dates and booleans.
BLANK = [
    *ALWAYS_BLANK,
    *["NA", "N/A", "na", "n/a", "n.a.", "nan", "NAN", "NaT", "null", "Null", "None", "none", "nil", "missing"],
    *DASHES,
    *["--", ".", "..", "?", "0000-00-00", "0000-00-00 00:00:00"],
    *["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"],
]
# A sign followed only by digits and punctuation, as in a phone number, is harmless, so it is not matched.
_FORMULA = r"\s*(?:[=@]|[+-].*[^\d\s.,()/%-])"
_MAX_LABELS = 2_000
_TYPO_ROWS = 3  # A spelling this rare is a typo if another is several times as common.
_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")
_CODES = "code codes sku ref reference token hash symbol ticker slug coupon voucher serial"


def is_blank(texts: pd.Series) -> pd.Series:
    """Whether each text is missing, or a word for a missing value."""
    return texts.isna() | (len(texts) > 0 and texts.isin(BLANK))


def escape_formulas(texts: pd.Series) -> pd.Series:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    return texts.mask(texts.str.match(f"(?s)'*{_FORMULA}", na=False), "'" + texts)


def unescape_formulas(texts: pd.Series) -> pd.Series:
    """The inverse of `escape_formulas`."""
    is_escaped = texts.str.match(f"(?s)'+{_FORMULA}", na=False)
    return texts.mask(is_escaped, texts.str.slice(1)) if is_escaped.any() else texts


def normalized(texts: pd.Series) -> pd.Series:
    """Normalize the texts' Unicode composition and non-breaking spaces."""
    return texts if texts.str.isascii().all() else texts.str.normalize("NFC").str.replace("\u00a0", " ").str.strip()


def typos(name: str, texts: pd.Series) -> dict[str, str]:
    """Map each rare spelling of a common label, such as `fr` or `FR.` for `FR`, to that label.

    Letter case is significant in keys and codes, so a column that is named like one, or looks like one, has no typos.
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
