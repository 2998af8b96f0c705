"""The ways to write that a cell has no value."""

import pandas as pd

DASHES = "-‐‑‒–—―−"
# These mean nothing else in any column.
ALWAYS_BLANK = ["", "NULL", "\\N", "#N/A", "NaN", "<NA>"]
# These may be categories, as NA is among countries, so they are blank only among numbers, dates and booleans.
BLANK = [
    *ALWAYS_BLANK,
    *["NA", "N/A", "na", "n/a", "n.a.", "nan", "NAN", "NaT", "null", "Null", "None", "none", "nil", "missing"],
    *DASHES,
    *["--", ".", "..", "?", "0000-00-00", "0000-00-00 00:00:00"],
    *["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"],
]


def is_blank(texts: pd.Series) -> pd.Series:
    """Whether each text is missing, or a word for a missing value."""
    return texts.isna() | texts.isin(BLANK)
