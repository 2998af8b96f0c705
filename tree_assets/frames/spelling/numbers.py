"""Numbers as text. A format is named by how it writes 1234.5: `1,234.5`, `1.234,5 €` or `$1234.5`."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.spelling.text import DASHES

PLAIN = "1234.5"
_MARKS = [("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), (" ", "."), ("'", ".")]
_SIGN = "[$£¥฿₠-₿]"  # The range is Unicode's block of currency signs.
_CODE = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|AED|SAR|KRW|RUB"
_ABBREVIATION = r"kr\.?|zł|Kč|Ft|lei|S?Fr\.|Rs\.?|Rp|руб\.?|лв\.?"
_CURRENCY = rf"(?:[A-Z]{{0,2}}{_SIGN}|(?:{_CODE}|{_ABBREVIATION}) ) ?"
_UNIT = rf" ?(?:[%‰円元]|{_SIGN}|°[CF]?|kg|km|cm|mm|ml|ms|lbs?)| (?:[A-Z]{{3}}|{_ABBREVIATION}|[gmhs]|min|kWh|[kMG]B)"
_MONEY = rf"(?:[A-Z]{{0,2}}{_SIGN}|[円元]|{_CODE}|{_ABBREVIATION})"
_ZERO = rf"{_MONEY} *[{DASHES}]+|[{DASHES}]+ *{_MONEY}"  # as a spreadsheet's accounting format writes it
_FLOAT = r"(?i)[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"


@dataclass(frozen=True)
class NumberFormat:
    """How a column writes its numbers: a prefix, the thousands and decimal marks, and a suffix."""

    before: str
    thousands: str
    point: str
    after: str

    @classmethod
    def parse(cls, format: str | None) -> Self:
        parts = re.fullmatch(r"(\D*)1([,. ']?)234([.,])50*(\D*)", format or PLAIN)
        if not parts or parts[2] == parts[3]:
            raise TreeAssetsError(
                f"{format!r} is not a number's format. Write 1234.5 as the column would, such as '1.234,5'."
            )
        return cls(*parts.groups())

    def __str__(self) -> str:
        return f"{self.before}1{self.thousands}234{self.point}5{self.after}"

    def digits(self, texts: pd.Series) -> pd.Series:
        """Each text as a plain number that Python can parse, or missing if it is not a number in this format."""
        if str(self) == PLAIN and (texts.str.fullmatch(_FLOAT) | texts.isna()).all():
            return texts.str.removeprefix("+")
        texts = texts.str.normalize("NFKC").str.replace("−", "-").str.replace("’", "'")
        is_zero = texts.str.strip().str.fullmatch(_ZERO)
        for unit in filter(None, (self.before.strip(), self.after.strip())):
            texts = texts.str.replace(unit, "", n=1)
        texts = texts.str.strip().str.replace(rf"(\d[.,])[{DASHES}]+$", r"\1", regex=True)  # 12,- is not negative.
        texts = texts.str.replace(r"^\((.*?) *\)$|^(.*?) *-$", r"-\1\2", regex=True)  # (12) and 12- are negative.
        texts = texts.str.replace(rf"^[{DASHES}] *", "-", regex=True).mask(is_zero, "0")
        if self.thousands:
            mark, point = re.escape(self.thousands), re.escape(self.point)
            grouped = texts.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:{mark}\d{{2,3}})*{mark}\d{{3}}(?:{point}\d*)?")
            texts = texts.mask(grouped, texts.str.replace(self.thousands, ""))
        if self.point != ".":
            texts = texts.mask(texts.str.contains(".", regex=False)).str.replace(self.point, ".")
        return texts.where(texts.str.fullmatch(_FLOAT) & texts.str.isascii()).str.removeprefix("+")

    def write(self, numbers: pd.Series, decimals: int | None, padded: bool = True) -> pd.Series:
        """Numbers as text in this format. Unless `padded`, their decimals have no trailing zeros."""
        pattern = "{:" + ("," if self.thousands else "") + ("" if decimals is None else f".{decimals}f") + "}"
        texts = numbers.astype(object).map(pattern.format, na_action="ignore").astype("str")
        if decimals and not padded:
            texts = texts.str.replace(r"\.?0*$", "", regex=True)
        if (self.thousands, self.point) != ("", "."):
            texts = texts.str.translate({ord(","): self.thousands, ord("."): self.point})
        return self.before + texts + self.after


def parse_numbers(texts: pd.Series, format: str | None) -> pd.Series:
    """Float64, with NaN for what is not a number."""
    digits = NumberFormat.parse(format).digits(texts.astype("str"))
    return pd.Series(pa.array(digits).cast(pa.float64()).to_numpy(zero_copy_only=False), texts.index)


def number_formats(texts: pd.Series, fraction: float = 1.0, codes: bool = False) -> list[NumberFormat]:
    """Find the formats that parse `fraction` of the texts. There are two if they disagree, as they do on `1,234`.

    With `codes`, a code such as 00501 counts as a number too.
    """
    texts = texts.str.normalize("NFKC").str.strip()
    texts = texts[~texts.str.fullmatch(_ZERO)]
    are_numeric = len(texts) and texts.str.contains(r"\pN|^(?i:[+-]?inf)").mean() >= fraction
    if not are_numeric or (are_codes(texts).any() and not codes):
        return []
    if texts.str.fullmatch(_FLOAT).all() and not texts.str.fullmatch(r"-?\d{1,3}(?:\.\d{3})?").all():
        return [NumberFormat.parse(PLAIN)]
    before = _commonest(texts, rf"^[{DASHES}(+]? *({_CURRENCY})")
    after = _commonest(texts, rf"\d[{DASHES}).,]* *?({_UNIT}) *[-−)]?$")
    formats = [NumberFormat(before, thousands, point, after) for thousands, point in _MARKS]
    readings = {format: parse_numbers(texts, str(format)).to_numpy() for format in formats}
    fractions = {format: np.mean(~np.isnan(numbers)) for format, numbers in readings.items()}
    distinct: dict[bytes, NumberFormat] = {}
    for format in formats:
        if fractions[format] >= max(fraction, *fractions.values()):
            distinct.setdefault(readings[format].tobytes(), format)
    return list(distinct.values())


def dashes_as_zeros(texts: pd.Series) -> pd.Series:
    """Replace each bare dash by 0 if the column is in accounting format: it has (losses), and no written zero."""
    is_dash = texts.isin(list(DASHES))
    if not is_dash.any() or not texts.str.fullmatch(r"\(\d[\d.,' ]*\)").any():
        return texts
    return texts if texts.str.fullmatch(r"0(?:[.,]0*)?").any() else texts.mask(is_dash, "0")


def are_codes(texts: pd.Series) -> pd.Series:
    """Mask the texts that parsing as a number would damage: leading zeros, a phone's plus, or more than 64 bits."""
    return texts.str.fullmatch(r"0\d+|0\d[\d .]*\d{2}[ .]\d+|\+\d[\d ]{7,}|\d{19,}")


def _commonest(texts: pd.Series, pattern: str) -> str:
    found = texts.head(50).str.extract(pattern)[0].dropna()
    return found.mode()[0] if 2 * len(found) > len(texts.head(50)) else ""
