"""Reading cells. Each function here sees one cell, so no subject can change how another's cells are read.

A column's dtype would let them: one stray word turns a whole column of numbers into text. So every cell is first
written as text, in which 3, 3.0 and "3" are the same, and is then parsed by itself.
"""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd

from tree_assets.frames.dtypes import to_text
from tree_assets.frames.spelling.numbers import NumberFormat
from tree_assets.frames.spelling.text import ALWAYS_BLANK, BLANK

Unit = Literal["number", "date", "datetime", "duration"]  # Dates count in days, and the last two in seconds.

DECIMALS = range(-6, 13)  # 1200 has -2 decimals.
FORMS = ["zero", "boolean", "date", "datetime", "zoned", "duration", "email", "uuid", "text", *map(str, DECIMALS)]
DAY = 86_400
SEPARATOR = "\x1f"  # between the texts of a key's columns. No text holds it.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_KEY_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[+-]\d{1,3})?", re.ASCII)  # Codes such as 007 and 12e3 are none.
_PATTERNS = {
    "boolean": re.compile("true|false"),
    "text": re.compile(r"0\d+|\d{16,}"),  # These are codes, which a number cannot hold.
    "email": re.compile(r"[^@\s]+@[^@\s]+"),
    "uuid": re.compile(r"[\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12}"),
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DURATION = re.compile(r"(?:(-?\d{1,6}) days? \+?)?(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LARGEST = 1e100


def texts(column: pd.Series) -> np.ndarray:
    """The `text` of each cell, as an array of objects."""
    # Among Python's objects, pandas would take True for 1, and a text for its part before a NUL.
    if column.dtype != object and getattr(column.dtype, "storage", None) != "python":
        with suppress(TypeError, NotImplementedError):
            codes, distinct = pd.factorize(column)
            cells = distinct.to_numpy() if distinct.dtype.kind == "f" else distinct
            return np.array([*map(text, cells), None], object)[codes]
    return np.array([*map(text, column), None], object)[:-1]


def each(read: Callable[[Any], Any], cells: np.ndarray, empty: object) -> np.ndarray:
    """Apply a function to each text. An empty cell gives `empty`."""
    codes, distinct = pd.factorize(cells)
    return np.array([*map(read, distinct), empty], object if empty is None else float)[codes]


def joined(columns: list[np.ndarray]) -> np.ndarray:
    """The text of a key in each row. It is missing if any of its cells is."""
    if len(columns) == 1:
        return columns[0]
    return np.array([None if None in row else SEPARATOR.join(row) for row in zip(*columns, strict=True)], object)


def keys(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """The text of a key in each row of a frame."""
    return joined([texts(frame[column]) for column in columns])


def identities(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """The `identity` of a key in each row of a frame."""
    return each(identity, keys(frame, columns), None)


def identity(key: str) -> str:
    """The text of a key with each plain number in its shortest exact form, so that "3.0" names the same row as "3"."""
    parts = key.split(SEPARATOR)
    return SEPARATOR.join(_exact(Decimal(part)) if _KEY_NUMBER.fullmatch(part) else part for part in parts)


def text(cell: Any) -> str | None:
    """A value as text, or None if it is missing."""
    if isinstance(cell, str):
        cell = cell.strip().replace("\0", "").replace(SEPARATOR, "").encode(errors="replace").decode()
        return None if cell in ALWAYS_BLANK else cell.lower() if cell.lower() in ("true", "false") else cell
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return None
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, Decimal):  # As floats, two wide keys could become one.
        return _exact(cell) if cell.is_finite() else None
    if isinstance(cell, float | np.floating):
        return str(float(str(cell)) + 0.0).removesuffix(".0") if math.isfinite(cell) else None
    if isinstance(cell, datetime):
        return cell.date().isoformat() if not cell.tzinfo and cell.time() == time() else cell.isoformat(" ")
    if isinstance(cell, timedelta):
        return f"{cell.days} days {timedelta(seconds=cell.seconds)}"
    if isinstance(cell, bytes | memoryview):  # Arrow takes a column of text for bytes if one of its cells is.
        with suppress(UnicodeError):
            return text((cell := bytes(cell)).decode())
    if isinstance(cell, bytes | list | dict):
        return text(to_text(cell))
    return cell.isoformat() if isinstance(cell, date | time) else text(str(cell))


def number(cell: str, unit: Unit, format: str | None = None) -> float:
    """The number that a text stands for, or NaN."""
    if unit == "number":
        cell = _plain(cell, format)
        return float(cell) if _NUMBER.fullmatch(cell) and abs(float(cell)) < _LARGEST else math.nan
    if unit == "duration":
        parts = _DURATION.fullmatch(cell)
        return float(np.dot([int(part or 0) for part in parts.groups()], [DAY, 3600, 60, 1])) if parts else math.nan
    if not (moment := _moment(cell, format)):
        return math.nan
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds()
    return seconds // (DAY if unit == "date" else 1)


def form(cell: str, format: str | None = None) -> str | None:
    """Which of `FORMS` a text has, or None if it is a word for a missing value."""
    if cell in BLANK:
        return None
    if moment := _moment(cell, format):
        return "zoned" if moment.tzinfo else "date" if moment.time() == time() else "datetime"
    for name, pattern in _PATTERNS.items():
        if pattern.fullmatch(cell):
            return name
    if math.isnan(value := number(cell, "number", format)):
        return "duration" if " day" in cell and _DURATION.fullmatch(cell) else "text"
    return str(decimals(value)) if value else "zero"


def decimals(value: float) -> int:
    """How many decimals a number needs, within `DECIMALS`."""
    return min(max(-int(Decimal(f"{value:.15g}").normalize().as_tuple().exponent), DECIMALS[0]), DECIMALS[-1])


def rank(cell: str, format: str | None = None) -> float:
    """A number by which texts sort, whichever unit they have."""
    units: tuple[Unit, ...] = ("datetime", "number", "duration")
    return next((value for unit in units if not math.isnan(value := number(cell, unit, format))), math.nan)


def _exact(value: Decimal) -> str:
    whole, _, fraction = f"{value:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0')}".removesuffix(".") if value else "0"


def _plain(cell: str, format: str | None) -> str:
    if not format or "234" not in format:
        return cell
    spelling = NumberFormat.parse(format)
    for mark in (spelling.before.strip(), spelling.after.strip(), spelling.thousands):
        cell = cell.replace(mark, "")
    return cell.replace(spelling.point, ".").strip()


def _moment(cell: str, format: str | None) -> datetime | None:
    if format and "%" in format and "234" not in format:
        with suppress(ValueError):
            return datetime.strptime(cell, format)
    if _ISO_DATE.match(cell):
        with suppress(ValueError):
            return datetime.fromisoformat(cell)
    return None
