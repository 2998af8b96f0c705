"""Inferring the type of a column of text: numbers, dates or booleans if all its cells parse as such."""

from collections.abc import Collection
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.columns import case_matches, sample_of
from tree_assets.frames.dtypes import is_text
from tree_assets.frames.naming import names_a_date
from tree_assets.frames.spelling.numbers import PLAIN, NumberFormat, are_codes, dashes_as_zeros, number_formats
from tree_assets.frames.spelling.text import ALWAYS_BLANK, is_blank, normalized, typos, unescape_formulas
from tree_assets.frames.spelling.times import parse_timestamps, timestamp_format, with_century
from tree_assets.io.readers.cells import EXACT, Cells, as_text
from tree_assets.schema.options import ColumnOptions, Kind

TEXT_KINDS = set(get_args(Kind)) - {"number", "decimal", "boolean", "date", "datetime", "duration"}
_SERIALS = (10_000, 80_000)  # a spreadsheet's serial dates from 1927 to 2119
_LAST_LIKELY_SERIAL = 58_500  # 2060
_RECENT_SERIALS = (40_000, 48_000)  # 2009 to 2031
Parsed = tuple[pd.Series, str | None]  # the values, and their format


def parse_columns(cells: Cells, declared: dict[str, ColumnOptions], point: str | None) -> dict[str, Parsed]:
    """Parse each column as numbers, dates or booleans where it can be. `cells` is emptied, to save memory.

    `point` is the decimal mark to assume where no column shows one.
    """
    options = _options(cells, declared)
    readings = {name: _number_formats(column, options[name]) for name, column in cells.items()}
    shown = _decimal_mark(cells, readings)
    return {
        name: _parse_column(
            name, texts := cells.pop(name), column_options, _choose_format(name, texts, readings[name], shown, point)
        )
        for name, column_options in options.items()
    }


def parse_like(texts: pd.Series, parsed_sample: Parsed) -> tuple[pd.Series, pd.Series]:
    """Parse more cells in the type and format of `parsed_sample`. Returns the values, and a mask of the failures."""
    (example, format), filled = parsed_sample, texts.where(is_filled(texts))
    if is_text(example):
        texts = as_text(texts.astype(object).where(texts.notna(), None)) if texts.dtype.kind == "f" else texts
        return _clean_text(texts.mask(texts.isin(ALWAYS_BLANK))), pd.Series(False, texts.index)
    if example.dtype.kind == "b":
        values = filled.str.lower().map({"true": True, "false": False}).astype("boolean")
        values = values if values.hasnans else values.astype(bool)
    elif example.dtype.kind == "M" and format:
        values = _in_zone_of(example, parse_timestamps(filled, format))
    else:
        values = _numbers_like(_numeric_cells(texts), example, format)
    return values, values.isna() & filled.notna()


def is_filled(cells: pd.Series) -> pd.Series:
    """Whether each cell has a value, and is not blank or a marker such as `NA`."""
    return cells.notna() if cells.dtype.kind == "f" else ~is_blank(cells)


def serial_date_notes(parsed: dict[str, Parsed], declared: dict[str, ColumnOptions]) -> list[str]:
    """A note for each column of numbers that may be a spreadsheet's counts of days."""
    options = _options(parsed, declared)
    return [
        f"Column {name!r} was read as numbers. If they are a spreadsheet's dates, give it `kind: date`."
        for name, (values, _) in parsed.items()
        if options[name].kind is None and values.dtype.kind in "if" and _lie_within(values, *_RECENT_SERIALS)
    ]


def correct_typos(frame: pd.DataFrame, declared: dict[str, ColumnOptions]) -> list[str]:
    """Replace each rare spelling of a label by its usual one, in place. Returns a note for each changed column."""
    notes = []
    for name, options in _options(list(frame), declared).items():
        if options.kind is None and not options.unique and is_text(frame[name]) and (usual := typos(name, frame[name])):
            frame[name] = frame[name].replace(usual)
            notes.append(
                f"In column {name!r}, rare labels that differ from a common one only in letter case or punctuation "
                "were read as that one. To keep them apart, give the column a `kind`."
            )
    return notes


def _options(names: Collection[str], declared: dict[str, ColumnOptions]) -> dict[str, ColumnOptions]:
    listed = case_matches(names, declared)
    return {name: declared.get(listed.get(name, name), ColumnOptions()) for name in names}


def _numbers_like(filled: pd.Series, example: pd.Series, format: str | None) -> pd.Series:
    """Parse numbers of the same type as `example`. Any other cell becomes missing."""
    if example.isna().all():
        return pd.Series(np.nan, filled.index)
    numbers = filled
    if filled.dtype.kind != "f":
        numbers = _parse_digits(_digits(filled.mask(are_codes(filled)), NumberFormat.parse(format)))
    if example.dtype.kind == "M":
        return _from_serials(numbers.where(numbers.between(*_SERIALS).fillna(False)))
    if example.dtype.kind == "f":
        return numbers.astype(float)
    if numbers.dtype.kind == "i":
        return numbers
    return _integers(pa.array(numbers.where((numbers % 1 == 0) & (numbers.abs() < 2**53))).cast(pa.int64()))


def _in_zone_of(example: pd.Series, timestamps: pd.Series) -> pd.Series:
    if (example.dt.tz is None) != (timestamps.dt.tz is None):
        return pd.Series(pd.NaT, timestamps.index, example.dtype)
    return timestamps.astype(example.dtype)


def _parse_column(name: str, texts: pd.Series, declared: ColumnOptions, numeric: NumberFormat | None) -> Parsed:
    if texts.dtype.kind == "f":
        return _serial_dates(name, texts, declared) or (_integers_if_whole(texts), None)
    texts = texts.mask(texts.isin(ALWAYS_BLANK))
    filled = texts.mask(is_blank(texts))
    if filled.isna().all():
        is_categorical = texts.nunique() > 1 or declared.kind in TEXT_KINDS
        return texts if is_categorical else pd.Series(np.nan, texts.index), None
    return (
        (numeric and _numbers(name, _numeric_cells(texts), declared, numeric))
        or (declared.kind in (None, "boolean", "category") and _booleans(filled))
        or (declared.kind in (None, "date", "datetime") and _timestamps(name, filled, declared))
        or (_clean_text(texts), None)
    )


def _numeric_cells(cells: pd.Series) -> pd.Series:
    """Keep the cells that should parse as numbers, and make the blank ones missing."""
    cells = cells if cells.dtype.kind == "f" else dashes_as_zeros(cells)
    return cells.where(is_filled(cells))


def _clean_text(texts: pd.Series) -> pd.Series:
    return normalized(unescape_formulas(texts.str.removeprefix(EXACT)))


def _numbers(name: str, texts: pd.Series, declared: ColumnOptions, format: NumberFormat) -> Parsed | None:
    digits = _digits(texts, format)
    if (digits.isna() != texts.isna()).any() or (declared.kind not in ("number", "decimal") and are_codes(texts).any()):
        return None
    written, numbers = None if str(format) == PLAIN else str(format), _parse_digits(digits)
    if declared.kind in TEXT_KINDS and (written or numbers.dtype.kind == "f"):
        return None
    return _serial_dates(name, numbers, declared) or (numbers, written)


def _digits(texts: pd.Series, format: NumberFormat) -> pd.Series:
    is_exact = texts.str.startswith(EXACT)
    if not is_exact.any():
        return format.digits(texts)
    return format.digits(texts.mask(is_exact)).mask(is_exact, texts.str.removeprefix(EXACT))


def _parse_digits(digits: pd.Series) -> pd.Series:
    try:
        return _integers(pa.array(digits).cast(pa.int64()))
    except pa.ArrowInvalid:
        return _integers_if_whole(pd.Series(pa.array(digits).cast(pa.float64()).to_numpy(zero_copy_only=False)))


def _integers_if_whole(floats: pd.Series) -> pd.Series:
    present = floats.dropna()
    is_whole = len(present) and ((present == present.round()) & (present.abs() < 2**53)).all()
    return _integers(pa.array(floats).cast(pa.int64())) if is_whole else floats


def _integers(values: pa.Array) -> pd.Series:
    return values.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get if values.null_count else None)


def _serial_dates(name: str, numbers: pd.Series, declared: ColumnOptions) -> Parsed | None:
    """Convert a spreadsheet's serial dates (counts of days) to dates, if that is what the numbers are."""
    is_date = _are_serial_dates(name, numbers) if declared.kind is None else declared.kind in ("date", "datetime")
    return (_from_serials(numbers), None) if is_date and _lie_within(numbers, *_SERIALS) else None


def _from_serials(numbers: pd.Series) -> pd.Series:
    seconds = ((numbers.to_numpy(float, na_value=np.nan) - 25_569) * 86_400).round()
    return pd.Series(seconds.astype("datetime64[s]")).dt.as_unit("us")


def _are_serial_dates(name: str, numbers: pd.Series) -> bool:
    """Whether the numbers are serial dates.

    Amounts can lie in the same range, but they run far into the future, or are round, or have cents.
    """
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
    format = with_century(format, texts, name, refuse_ambiguous=not declared.format)
    timestamps = parse_timestamps(texts, format)
    return (timestamps, format) if (timestamps.isna() == texts.isna()).all() else None


def _number_formats(column: pd.Series, declared: ColumnOptions) -> list[NumberFormat]:
    if column.dtype.kind == "f":
        return [NumberFormat.parse(PLAIN)]
    if declared.format:
        return [NumberFormat.parse(declared.format)] if "234" in declared.format else []
    if declared.kind in TEXT_KINDS and declared.kind not in ("category", "id", "phone", "postcode"):
        return []
    texts = _written_numbers(column)
    if not len(texts):
        return [NumberFormat.parse(PLAIN)]
    marked = sample_of(texts[texts.str.contains(r"[., '’]")])  # These may be rare, but they decide the format.
    formats = number_formats(pd.concat([sample_of(texts), marked]).drop_duplicates(), codes=declared.kind == "number")
    return formats[:1] if declared.kind in TEXT_KINDS else formats


def _written_numbers(column: pd.Series) -> pd.Series:
    """The cells that were stored as text, and so show the file's number format."""
    return column[~is_blank(column) & ~column.str.startswith(EXACT)]


def _decimal_mark(cells: Cells, readings: dict[str, list[NumberFormat]]) -> str | None:
    """The file's decimal mark, if all the unambiguous columns agree on one."""
    marks = {
        formats[0].point
        for name, formats in readings.items()
        if len(formats) == 1
        and (cells[name].dtype.kind == "f" or _written_numbers(sample_of(cells[name])).str.contains("[.,]").any())
    }
    return marks.pop() if len(marks) == 1 else None


def _choose_format(
    name: str, texts: pd.Series, formats: list[NumberFormat], shown: str | None, assumed: str | None
) -> NumberFormat | None:
    """Choose among a column's possible number formats.

    1,234 and 1.234 can each be read in two ways. The decimal mark `shown` by other columns decides, or failing that the
    one `assumed` for the file format.
    """
    if len(formats) < 2:
        return formats[0] if formats else None
    texts = _written_numbers(texts)
    # A program that writes 950 would write 40.59 and not 40.590, unless the point marks thousands.
    is_suspect = texts.str.contains(r"\.\d\d0").any() and texts.str.fullmatch(r"-?[1-9]\d*").any()
    point = shown or (None if is_suspect else assumed)
    if agreeing := [format for format in formats if format.point == point]:
        return agreeing[0]
    example = texts[texts.str.contains("[.,]")].iloc[0]
    raise TreeAssetsError(
        f"Column {name!r} is ambiguous: the {'comma' if ',' in example else 'point'} in {example!r} may mark thousands "
        f'or decimals. Set its `format` under `columns` to "{formats[0]}" or "{formats[1]}".'
    )
