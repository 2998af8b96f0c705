"""Times of day and lengths of time as text: `14:30`, `2:30 PM`, `101:15:07`, `3 days 04:00:00`."""

import numpy as np
import pandas as pd

from tree_assets.tables.io.spelling.times import clock_format_of

_DAYS = "days"  # the format that pandas and Python write
_IN_DAYS = r"-?\d+ days?(,? \+?\d+:\d\d:\d\d(\.\d+)?)?"
_PARTS = r"^(?P<sign>-?)(?P<H>\d+):(?P<M>[0-5]\d)(?::(?P<S>[0-5]\d(?:\.\d+)?))? ?(?P<half>[AaPp][Mm])?$"


def is_clock(texts: pd.Series) -> pd.Series:
    """Whether each text is a time of day or a length of time."""
    return texts.str.match(_PARTS) | texts.str.fullmatch(_IN_DAYS)


def clock_format(texts: pd.Series, fraction: float = 1.0) -> str | None:
    """The format of these texts, if `fraction` of them are times."""
    if texts.str.fullmatch(_IN_DAYS).mean() >= fraction:
        return _DAYS
    times = texts[texts.str.match(_PARTS)]
    return clock_format_of(max(times, key=len)) if len(times) >= fraction * len(texts) else None


def parse_clock(texts: pd.Series) -> np.ndarray:
    """Seconds, with NaN for what is not a time."""
    codes, distinct = pd.factorize(texts.astype("str"))
    distinct = pd.Series(distinct, dtype="str")
    parts = distinct.str.extract(_PARTS)
    hours, minutes, seconds = (parts[unit].astype(float) for unit in "HMS")
    hours = hours.where(parts["half"].isna(), hours % 12 + 12 * (parts["half"].str.lower() == "pm"))
    total = (3600 * hours + 60 * minutes + seconds.fillna(0)) * np.where(parts["sign"] == "-", -1, 1)
    in_words = pd.to_timedelta(distinct.where(distinct.str.contains(r"\d ?[a-z]") & total.isna()), errors="coerce")
    return np.append(total.fillna(in_words.dt.total_seconds()), np.nan)[codes]


def format_clock(seconds: np.ndarray, format: str | None) -> pd.Series:
    """Seconds as text in a format from `clock_format`."""
    codes, distinct = pd.factorize(seconds)
    texts = pd.array([_clock_text(second, format or _DAYS) for second in distinct], dtype="str")
    return pd.Series(texts.take(codes, allow_fill=True))


def _clock_text(seconds: float, format: str) -> str:
    length = pd.Timedelta(microseconds=round(abs(seconds) * 1e6))
    if format == _DAYS:
        return str(-length if seconds < 0 else length)
    hours = f"{'-' if seconds < 0 else ''}{int(abs(seconds) // 3600):02}"  # a length of time may pass 24
    return (pd.Timestamp(0) + length).strftime(format.replace("%H", hours))
