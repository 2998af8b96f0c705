"""Dates, times of day and durations as text.

Formats are those of `strftime`, and one with `%y` may end in ` until 2030`. A time of day or a duration looks like
`14:30`, `2:30 PM`, `101:15:07` or `3 days 04:00:00`.
"""

import re
from datetime import date

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.naming import BIRTH, has_word

_ISO = "%Y-%m-%d"
_UNTIL = re.compile(r"(?s)(.*?)(?: until (19[5-9]\d|2[01]\d\d))?")  # the last year that two digits can stand for
_NEAR_YEARS = 10
_CLOCK = r"(?P<clock>\d\d?:\d\d?(?::\d\d?)?(?:\.\d+)?(?: ?[AaPp][Mm])?)"
_ZONE = r"(?P<gap> ?)(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)"
_TIMESTAMP = re.compile(rf"(?P<date>.{{5,30}}?)(?:(?P<joint>[ T]|, ){_CLOCK}(?:{_ZONE})?)?")
_PLAIN_ISO = r"\d{4}-\d\d-\d\d([ T][\d:.]+)?"  # as SQLite holds times, which needs none of the other steps
_OFFSET = r":\d\d(?:\.\d+)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
# The possible orders of a date's parts, by its shape: 4 stands for four digits, 2 for one or two, and a for a word.
_ORDERS = {
    "422": ["Ymd"], "224": ["dmY", "mdY"], "222": ["dmy", "mdy"], "42": ["Ym"], "24": ["mY"],
    "2a4": ["dbY", "dBY"], "2a2": ["dby", "dBy"], "a24": ["bdY", "BdY"], "4a2": ["Ybd"], "a4": ["bY", "BY"],
}  # fmt: skip
_DAYS = "days"  # the format that pandas and Python write
_IN_DAYS = r"-?\d+ days?(,? \+?\d+:\d\d:\d\d(\.\d+)?)?"
_CLOCK_PARTS = r"^(?P<sign>-?)(?P<H>\d+):(?P<M>[0-5]\d)(?::(?P<S>[0-5]\d(?:\.\d+)?))? ?(?P<half>[AaPp][Mm])?$"


def timestamp_format(texts: pd.Series, name: str, fraction: float = 1.0) -> str | None:
    """The format that reads `fraction` of a column's texts as dates, if there is one."""
    texts = texts.astype("str")
    few = texts.head(50)
    examples = sorted(few[few.str.contains(r"\d")], key=len, reverse=True)[:3]
    # Dates without padding, such as 5.9.14, look like versions until the tenth month, which may be far down.
    examples += texts[texts.str.fullmatch(r"\d\d[-.]\d\d[-.]\d\d")].head(1).tolist()
    formats = list(dict.fromkeys(format for text in examples for format in _formats_like(text)))
    formats = [format for format in formats if parse_timestamps(few, format).notna().mean() >= fraction / 2]
    if not formats:
        return None
    codes, distinct = pd.factorize(texts)
    readings = {format: parse_timestamps(pd.Series(distinct), format) for format in formats}
    fractions = {format: timestamps.notna().to_numpy()[codes].mean() for format, timestamps in readings.items()}
    best = [format for format in formats if fractions[format] >= max(fraction, *fractions.values())]
    if conflicting := [format for format in best if not readings[format].equals(readings[best[0]])]:
        example = distinct[np.argmax(readings[conflicting[0]] != readings[best[0]])]
        raise TreeAssetsError(
            f"Column {name!r} is ambiguous: {example!r} may have the day or the month first. "
            f'Set its `format` under `columns` to "{best[0]}" or "{conflicting[0]}".'
        )
    return best[0] if best else None


def with_century(format: str, texts: pd.Series, name: str, refuse_ambiguous: bool) -> str:
    """Append ` until YEAR` to a format whose two-digit years should not be read as 1969 to 2068."""
    if "%y" not in format or _split_until(format)[1]:
        return format
    years, now = parse_timestamps(texts, format).dt.year.dropna(), date.today().year
    is_birth = has_word(name, BIRTH)
    if not (years > now + _NEAR_YEARS * (not is_birth)).any():
        return format
    if is_birth or (years.between(1969, 1979).any() and years.max() >= 2060):  # The years continue across '68 and '69.
        return f"{format} until {now}"
    if not refuse_ambiguous:
        return format
    raise TreeAssetsError(
        f"Column {name!r} is ambiguous: {texts[years.idxmax()]!r} may be in {years.max() - 100:.0f} or "
        f'{years.max():.0f}. Set its `format` under `columns` to "{format} until {now}" or "{format} until 2099".'
    )


def parse_timestamps(values: pd.Series, format: str | None) -> pd.Series:
    """Timestamps, with NaT for what is not one. ISO 8601 is always understood."""
    if values.dtype.kind in "iuf":  # such as 20240131
        values = values.astype("Float64").round().astype("Int64")
    codes, distinct = pd.factorize(values.astype("str"))
    texts = pd.Series(distinct, dtype="str")
    if _formats_to_try(_split_until(format)[0]) == ["ISO8601"] and texts.str.fullmatch(_PLAIN_ISO).all():
        return pd.Series(_parsed(texts, "ISO8601", utc=False).array.take(codes, allow_fill=True), values.index)
    texts = texts.str.replace(r" ?UTC$", "Z", regex=True)
    texts = texts.where(texts.str.contains(r"\d"))  # pandas would parse the word "now".
    utc = texts.str.extract(r"([+-]\d\d(?::?\d\d)?|Z)$")[0].nunique() > 1 if _has_offsets(texts) else False
    timestamps, (format, last_year) = None, _split_until(format)
    for attempt in _formats_to_try(format):
        pending = texts if timestamps is None else texts.where(timestamps.isna())
        if attempt == "ISO8601":
            pending = pending.where(pending.str.match(r"\d{4}-(?:\d\d|\d-\d)"))
        found = _parsed(pending, attempt, utc)
        if last_year and "%y" in attempt:
            found = _moved_to_century(found, last_year)
        if timestamps is None or timestamps.isna().all():
            timestamps = found
        elif found.dtype == timestamps.dtype:
            timestamps = timestamps.fillna(found)
    assert timestamps is not None
    return pd.Series(timestamps.array.take(codes, allow_fill=True), values.index)


def format_timestamps(timestamps: pd.Series, format: str | None) -> pd.Series:
    """Timestamps as text in a `strftime` format."""
    codes, distinct = pd.factorize(timestamps)
    format = _split_until(format)[0]
    texts = pd.Series(distinct.strftime(format), dtype="str")
    if format and "%f" in format:
        texts = texts.str.replace(r"(\.\d{3})000", r"\1", regex=True)
    if format and format.startswith(_ISO) and format.endswith("%z"):
        texts = texts.str.replace(r"([+-]\d\d)(\d\d)$", r"\1:\2", regex=True)
    return pd.Series(texts.array.take(codes, allow_fill=True), timestamps.index)


def _clock_format_of(text: str) -> str:
    """The `strftime` format of one time of day."""
    rest = ":%M" + (":%S" if text.count(":") > 1 else "") + (".%f" if "." in text else "")
    return f"%I{rest}{' ' if ' ' in text else ''}%p" if text[-1] in "Mm" else f"%H{rest}"


def _split_until(format: str | None) -> tuple[str | None, int | None]:
    parts = _UNTIL.fullmatch(format) if format else None
    return (parts[1], int(parts[2]) if parts[2] else None) if parts else (None, None)


def _moved_to_century(timestamps: pd.Series, last_year: int) -> pd.Series:
    centuries = (last_year - timestamps.dt.year) // 100
    for count in centuries[centuries != 0].dropna().unique():
        timestamps = timestamps.mask(centuries == count, timestamps + pd.DateOffset(years=100 * int(count)))
    return timestamps


def _formats_like(text: str) -> list[str]:
    moment = _TIMESTAMP.fullmatch(text)
    if not moment:
        return []
    pieces = re.split(r"([,.]? |[-/.])", moment["date"])
    parts, marks = pieces[::2], pieces[1::2]
    shape = "".join("a" if part.isalpha() else {1: "2", 2: "2", 4: "4"}.get(len(part), "?") for part in parts)
    # Not 2021.25, which is a number, nor 1.2.10, a version, nor 10-12-14, a size.
    if (len(parts) == 2 and "." in marks) or (shape == "222" and "/" not in marks and len(moment["date"]) < 8):
        return []
    dates = [
        "".join(f"%{code}{mark}" for code, mark in zip(order, [*marks, ""], strict=True))
        for order in _ORDERS.get(shape, ())
    ]
    if not moment["joint"]:
        return dates
    zone = "" if not moment["zone"] else moment["gap"] + (moment["zone"] if moment["zone"].isalpha() else "%z")
    return [date + moment["joint"] + _clock_format_of(moment["clock"]) + zone for date in dates]


def _formats_to_try(format: str | None) -> list[str]:
    """The formats to try in turn, since spreadsheets leave off a time of midnight, and seconds that are zero."""
    if not format or (format.startswith(_ISO) and "%p" not in format):
        return ["ISO8601"]
    format = re.sub(r" ?(Z|UTC)$", "%z", format)
    shorter = [format.replace(".%f", ""), re.sub(r":%S(\.%f)?", "", format), re.sub(r"(, | |T)%[HI].*", "", format)]
    return list(dict.fromkeys([format, *shorter, "ISO8601"]))


def _has_offsets(texts: pd.Series) -> bool:
    return bool(texts.str.contains(_OFFSET).any())


def _parsed(texts: pd.Series, format: str, utc: bool) -> pd.Series:
    try:
        return pd.to_datetime(texts, format=format, errors="coerce", utc=utc).dt.as_unit("us")
    except (ValueError, re.error) as error:
        if not utc and _has_offsets(texts):  # Only some of the texts have an offset.
            return _parsed(texts, format, utc=True)
        raise TreeAssetsError(f"{format!r} is not a date's format, such as '%d/%m/%Y': {error}.") from None


def is_clock(texts: pd.Series) -> pd.Series:
    """Whether each text is a time of day or a length of time."""
    return texts.str.match(_CLOCK_PARTS) | texts.str.fullmatch(_IN_DAYS)


def clock_format(texts: pd.Series, fraction: float) -> str | None:
    """The format of these texts, if `fraction` of them are times."""
    if texts.str.fullmatch(_IN_DAYS).mean() >= fraction:
        return _DAYS
    times = texts[texts.str.match(_CLOCK_PARTS)]
    return _clock_format_of(max(times, key=len)) if len(times) >= fraction * len(texts) else None


def parse_clock(texts: pd.Series) -> np.ndarray:
    """Seconds, with NaN for what is not a time."""
    codes, distinct = pd.factorize(texts.astype("str"))
    distinct = pd.Series(distinct, dtype="str")
    parts = distinct.str.extract(_CLOCK_PARTS)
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
    hours = f"{'-' if seconds < 0 else ''}{int(abs(seconds) // 3600):02}"  # A duration may exceed 24 hours.
    return (pd.Timestamp(0) + length).strftime(format.replace("%H", hours))
