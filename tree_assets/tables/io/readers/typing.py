"""Reading a column of text as numbers, dates or booleans, where all its cells agree."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.dtypes import is_text
from tree_assets.tables.frames import case_matches, sample_of
from tree_assets.tables.io.readers.cells import EXACT, Cells, as_text
from tree_assets.tables.io.spelling.blanks import ALWAYS_BLANK, is_blank
from tree_assets.tables.io.spelling.formulas import unescape_formulas
from tree_assets.tables.io.spelling.labels import normalized, typos
from tree_assets.tables.io.spelling.numbers import PLAIN, NumberFormat, are_codes, dashes_as_zeros, number_formats
from tree_assets.tables.io.spelling.times import parse_timestamps, timestamp_format, with_century
from tree_assets.tables.naming import names_a_date
from tree_assets.tables.options import ColumnOptions

TEXT_KINDS = ("category", "label", "id", "email", "name", "username", "phone", "address", "postcode", "text", "drop")
_SERIALS = (10_000, 80_000)  # a spreadsheet's days from 1927 to 2119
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
        name: _read(name, texts := cells.pop(name), column_options, _chosen(name, texts, readings[name], shown, point))
        for name, column_options in options.items()
    }


def parse_like(texts: pd.Series, model: Parsed) -> tuple[pd.Series, pd.Series]:
    """Parse more cells of a column as those of `model` were. Returns the values, and a mask of the misfits."""
    (example, format), filled = model, texts.where(is_filled(texts))
    if is_text(example):
        texts = as_text(texts.astype(object).where(texts.notna(), None)) if texts.dtype.kind == "f" else texts
        return _words(texts.mask(texts.isin(ALWAYS_BLANK))), pd.Series(False, texts.index)
    if example.dtype.kind == "b":
        values = filled.str.lower().map({"true": True, "false": False}).astype("boolean")
        values = values if values.hasnans else values.astype(bool)
    elif example.dtype.kind == "M" and format:
        values = _in_zone_of(example, parse_timestamps(filled, format))
    else:
        values = _numbers_like(_amounts(texts), example, format)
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
    """Give each rare spelling of a label its usual one, in place. Returns a note for each column that had any."""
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
        numbers = _exactly(_digits(filled.mask(are_codes(filled)), NumberFormat.parse(format)))
    if example.dtype.kind == "M":
        return _from_serials(numbers.where(numbers.between(*_SERIALS).fillna(False)))
    if example.dtype.kind == "f":
        return numbers.astype(float)
    return (
        numbers
        if numbers.dtype.kind == "i"
        else _whole(numbers.where((numbers % 1 == 0) & (numbers.abs() < 2**53)), True)
    )


def _in_zone_of(example: pd.Series, timestamps: pd.Series) -> pd.Series:
    if (example.dt.tz is None) != (timestamps.dt.tz is None):
        return pd.Series(pd.NaT, timestamps.index, example.dtype)
    return timestamps.astype(example.dtype)


def _read(name: str, texts: pd.Series, declared: ColumnOptions, numeric: NumberFormat | None) -> Parsed:
    if texts.dtype.kind == "f":
        return _serial_dates(name, texts, declared) or (_whole(texts), None)
    texts = texts.mask(texts.isin(ALWAYS_BLANK))
    filled = texts.mask(is_blank(texts))
    if filled.isna().all():
        is_categorical = texts.nunique() > 1 or declared.kind in TEXT_KINDS
        return texts if is_categorical else pd.Series(np.nan, texts.index), None
    return (
        (numeric and _numbers(name, _amounts(texts), declared, numeric))
        or (declared.kind in (None, "boolean", "category") and _booleans(filled))
        or (declared.kind in (None, "date", "datetime") and _timestamps(name, filled, declared))
        or (_words(texts), None)
    )


def _amounts(cells: pd.Series) -> pd.Series:
    """The cells that should be numbers. The others are missing."""
    cells = cells if cells.dtype.kind == "f" else dashes_as_zeros(cells)
    return cells.where(is_filled(cells))


def _words(texts: pd.Series) -> pd.Series:
    return normalized(unescape_formulas(texts.str.removeprefix(EXACT)))


def _numbers(name: str, texts: pd.Series, declared: ColumnOptions, format: NumberFormat) -> Parsed | None:
    digits = _digits(texts, format)
    if (digits.isna() != texts.isna()).any() or (declared.kind not in ("number", "decimal") and are_codes(texts).any()):
        return None
    written, numbers = None if str(format) == PLAIN else str(format), _exactly(digits)
    if declared.kind in TEXT_KINDS and (written or numbers.dtype.kind == "f"):
        return None
    return _serial_dates(name, numbers, declared) or (numbers, written)


def _digits(texts: pd.Series, format: NumberFormat) -> pd.Series:
    is_exact = texts.str.startswith(EXACT)
    if not is_exact.any():
        return format.digits(texts)
    return format.digits(texts.mask(is_exact)).mask(is_exact, texts.str.removeprefix(EXACT))


def _exactly(digits: pd.Series) -> pd.Series:
    try:
        return _integers(pa.array(digits).cast(pa.int64()))
    except pa.ArrowInvalid:
        return _whole(pd.Series(pa.array(digits).cast(pa.float64()).to_numpy(zero_copy_only=False)))


def _whole(floats: pd.Series, even_if_empty: bool = False) -> pd.Series:
    present = floats.dropna()
    is_whole = (len(present) or even_if_empty) and ((present == present.round()) & (present.abs() < 2**53)).all()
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
    format = with_century(format, texts, name, may_ask=not declared.format)
    timestamps = parse_timestamps(texts, format)
    return (timestamps, format) if (timestamps.isna() == texts.isna()).all() else None


def _number_formats(column: pd.Series, declared: ColumnOptions) -> list[NumberFormat]:
    if column.dtype.kind == "f":
        return [NumberFormat.parse(PLAIN)]
    if declared.format:
        return [NumberFormat.parse(declared.format)] if "234" in declared.format else []
    if declared.kind in TEXT_KINDS and declared.kind not in ("category", "id", "phone", "postcode"):
        return []
    texts = _typed_in(column)
    if not len(texts):
        return [NumberFormat.parse(PLAIN)]
    marked = sample_of(texts[texts.str.contains(r"[., '’]")])  # which may be few, and they settle the format
    formats = number_formats(pd.concat([sample_of(texts), marked]).drop_duplicates(), codes=declared.kind == "number")
    return formats[:1] if declared.kind in TEXT_KINDS else formats


def _typed_in(column: pd.Series) -> pd.Series:
    """The cells that show how the file spells its numbers."""
    return column[~is_blank(column) & ~column.str.startswith(EXACT)]


def _decimal_mark(cells: Cells, readings: dict[str, list[NumberFormat]]) -> str | None:
    """The file's decimal mark, if all the unambiguous columns agree on one."""
    marks = {
        formats[0].point
        for name, formats in readings.items()
        if len(formats) == 1
        and (cells[name].dtype.kind == "f" or _typed_in(sample_of(cells[name])).str.contains("[.,]").any())
    }
    return marks.pop() if len(marks) == 1 else None


def _chosen(
    name: str, texts: pd.Series, formats: list[NumberFormat], shown: str | None, assumed: str | None
) -> NumberFormat | None:
    """Choose among a column's possible formats.

    1,234 and 1.234 can each be read in two ways. The decimal mark that other columns have `shown` settles it.
    """
    if len(formats) < 2:
        return formats[0] if formats else None
    texts = _typed_in(texts)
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
