"""Reading a column of text as numbers, dates or booleans, where all its cells agree."""

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.frames import FORMATS, NOTES, SEPARATOR, case_matches, sample_of
from tree_assets.tables.io.readers.cells import TextTable
from tree_assets.tables.io.spelling.blanks import ALWAYS_BLANK, is_blank
from tree_assets.tables.io.spelling.formulas import unescape_formulas
from tree_assets.tables.io.spelling.labels import tidy_labels
from tree_assets.tables.io.spelling.numbers import PLAIN, NumberFormat, is_code, number_formats
from tree_assets.tables.io.spelling.times import parse_timestamps, timestamp_format
from tree_assets.tables.naming import names_a_date
from tree_assets.tables.options import ColumnOptions

TEXT_KINDS = ("category", "label", "id", "email", "name", "username", "phone", "address", "postcode", "text", "drop")
_SERIALS = (10_000, 80_000)  # a spreadsheet's days from 1927 to 2119
_LAST_LIKELY_SERIAL = 58_500  # 2060
_RECENT_SERIALS = (40_000, 48_000)  # 2009 to 2031
Parsed = tuple[pd.Series, str | None]  # the values, and their format


def parse_columns(cells: TextTable, declared: dict[str, ColumnOptions]) -> pd.DataFrame:
    """Parse each column as numbers, dates or booleans where it can be. `cells` is emptied, to save memory."""
    listed = case_matches(cells.columns, declared)
    options = {name: declared.get(listed.get(name, name), ColumnOptions()) for name in cells.columns}
    readings = {name: _number_formats(column, options[name]) for name, column in cells.columns.items()}
    point = _decimal_mark(cells, readings)
    columns, formats = {}, {}
    for name, own in options.items():
        texts = cells.columns.pop(name)
        columns[name], formats[name] = _read(name, texts, own, _chosen(name, texts, readings[name], point))
    frame = pd.DataFrame(columns, copy=False)
    formats = {name: format for name, format in formats.items() if format}
    notes = [
        f"Column {name!r} was read as numbers. If they are a spreadsheet's dates, give it `kind: date`."
        for name, values in columns.items()
        if options[name].kind is None and values.dtype.kind in "if" and _lie_within(values, *_RECENT_SERIALS)
    ]
    frame.attrs = {FORMATS: formats, NOTES: cells.notes + notes, SEPARATOR: cells.separator or ","}
    return frame


def _read(name: str, texts: pd.Series, declared: ColumnOptions, numeric: NumberFormat | None) -> Parsed:
    if texts.dtype.kind == "f":
        return _serial_dates(name, texts, declared) or (_whole(texts), None)
    texts = texts.mask(texts.isin(ALWAYS_BLANK))
    filled = texts.mask(is_blank(texts))
    if filled.isna().all():
        is_categorical = texts.nunique() > 1 or declared.kind in TEXT_KINDS
        return texts if is_categorical else pd.Series(np.nan, texts.index), None
    return (
        (numeric and _numbers(name, filled, declared, numeric))
        or (declared.kind in (None, "boolean", "category") and _booleans(filled))
        or (declared.kind in (None, "date", "datetime") and _timestamps(name, filled, declared))
        or (tidy_labels(unescape_formulas(texts)), None)
    )


def _numbers(name: str, texts: pd.Series, declared: ColumnOptions, format: NumberFormat) -> Parsed | None:
    digits = format.digits(texts)
    if (digits.isna() != texts.isna()).any() or (declared.kind not in ("number", "decimal") and is_code(texts)):
        return None
    written = None if str(format) == PLAIN else str(format)
    try:
        numbers = _integers(pa.array(digits).cast(pa.int64()))
    except pa.ArrowInvalid:
        numbers = _whole(pd.Series(pa.array(digits).cast(pa.float64()).to_numpy(zero_copy_only=False)))
    if declared.kind in TEXT_KINDS and (written or numbers.dtype.kind == "f"):
        return None
    return _serial_dates(name, numbers, declared) or (numbers, written)


def _whole(floats: pd.Series) -> pd.Series:
    present = floats.dropna()
    is_whole = len(present) and ((present == present.round()) & (present.abs() < 2**53)).all()
    return _integers(pa.array(floats).cast(pa.int64())) if is_whole else floats


def _integers(values: pa.Array) -> pd.Series:
    return values.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get if values.null_count else None)


def _serial_dates(name: str, numbers: pd.Series, declared: ColumnOptions) -> Parsed | None:
    """Dates that a spreadsheet has left as its count of days."""
    is_date = _are_serial_dates(name, numbers) if declared.kind is None else declared.kind in ("date", "datetime")
    if not is_date or not _lie_within(numbers, *_SERIALS):
        return None
    seconds = ((numbers.to_numpy(float, na_value=np.nan) - 25_569) * 86_400).round()
    return pd.Series(seconds.astype("datetime64[s]")).dt.as_unit("us"), None


def _are_serial_dates(name: str, numbers: pd.Series) -> bool:
    """Amounts can lie in the same range, but they run far into the future, or are round, or have cents."""
    if not names_a_date(name) or not _lie_within(numbers, _SERIALS[0], _LAST_LIKELY_SERIAL):
        return False
    distinct = sample_of(numbers.dropna()).drop_duplicates().to_numpy(float)
    have_cents = np.allclose(distinct.round(2), distinct, rtol=0) and len(np.unique((distinct % 1).round(2))) > 24
    return not (have_cents or (len(distinct) > 3 and (distinct % 10 == 0).all()))


def _lie_within(numbers: pd.Series, low: float, high: float) -> bool:
    return bool(numbers.notna().any() and low <= numbers.min() and numbers.max() <= high)


def _booleans(texts: pd.Series) -> Parsed | None:
    if not texts.dropna().head().str.lower().isin(["true", "false"]).all():
        return None
    lower = texts.str.lower()
    if not lower.dropna().isin(["true", "false"]).all():
        return None
    first = texts.dropna().iloc[0]
    format = "TRUE/FALSE" if first.isupper() else "True/False" if first.istitle() else None
    values = lower == "true"
    return values.astype("boolean").mask(texts.isna()) if texts.hasnans else values, format


def _timestamps(name: str, texts: pd.Series, declared: ColumnOptions) -> Parsed | None:
    format = declared.format if "%" in (declared.format or "") else timestamp_format(texts.dropna(), name)
    if not format or not any(year in format for year in ("%Y", "%y")):
        return None
    timestamps = parse_timestamps(texts, format)
    return (timestamps, format) if (timestamps.isna() == texts.isna()).all() else None


def _number_formats(column: pd.Series, declared: ColumnOptions) -> list[NumberFormat]:
    if column.dtype.kind == "f":
        return [NumberFormat.parse(PLAIN)]
    if declared.format:
        return [NumberFormat.parse(declared.format)] if "234" in declared.format else []
    if declared.kind in TEXT_KINDS and declared.kind not in ("category", "id", "phone", "postcode"):
        return []
    texts = column[~is_blank(column)]
    marked = sample_of(texts[texts.str.contains(r"[., '’]")])  # which may be few, and they settle the format
    return number_formats(pd.concat([sample_of(texts), marked]).drop_duplicates(), codes=declared.kind == "number")


def _decimal_mark(cells: TextTable, readings: dict[str, list[NumberFormat]]) -> str | None:
    """The file's own, if the columns that leave no doubt agree on one."""
    marks = {
        formats[0].point
        for name, formats in readings.items()
        if len(formats) == 1
        and (cells.columns[name].dtype.kind == "f" or sample_of(cells.columns[name]).str.contains("[.,]").any())
    }
    return marks.pop() if len(marks) == 1 else "." if cells.separator == "," else None


def _chosen(name: str, texts: pd.Series, formats: list[NumberFormat], point: str | None) -> NumberFormat | None:
    """1,234 and 1.234 can each be read in two ways."""
    if len(formats) < 2:
        return formats[0] if formats else None
    if agreeing := [format for format in formats if format.point == (point or ".") and (point or not format.thousands)]:
        return agreeing[0]
    raise TreeAssetsError(
        f"Column {name!r} is ambiguous: the comma in {texts[texts.str.contains(',')].iloc[0]!r} may mark thousands or "
        f'decimals. Set its `format` under `columns` to "{formats[0]}" or "{formats[1]}".'
    )
