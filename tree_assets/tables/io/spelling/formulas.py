"""Text in a CSV file that a spreadsheet would run as a formula. An apostrophe before it keeps it text."""

import pandas as pd

# A sign before nothing but digits and punctuation, as in a phone number, can call no function and reach no cell.
_FORMULA = r"\s*(?:[=@]|[+-].*[^\d\s.,()/%-])"


def escape_formulas(texts: pd.Series) -> pd.Series:
    """Put an apostrophe before each text that would be a formula."""
    return texts.mask(texts.str.match(f"(?s)'*{_FORMULA}", na=False), "'" + texts)


def unescape_formulas(texts: pd.Series) -> pd.Series:
    """The inverse of `escape_formulas`."""
    is_escaped = texts.str.match(f"(?s)'+{_FORMULA}", na=False)
    return texts.mask(is_escaped, texts.str.slice(1)) if is_escaped.any() else texts
