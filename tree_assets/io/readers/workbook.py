"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, reduce
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO, Any, Self
from zipfile import BadZipFile

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_col_to_name

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.frames.limits import MIN_ROWS, refuse_oversize
from tree_assets.io.readers.cells import TextTable, as_cells, as_text
from tree_assets.io.readers.header import Header
from tree_assets.io.readers.layout import HEAD_ROWS, FileLayout
from tree_assets.io.readers.streams import open_seekable

_MAX_STRAYS = 3  # A distant row or column with more cells than this is part of the table.
_UNCALCULATED = "\ue001"  # This text replaces a formula that was never calculated.
_ROW_GAP, _COLUMN_GAP = 100, 10  # Longer runs of empty rows and columns are cut to these lengths.

_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c(?=[\s>])(?:[^>]*?\sr="([A-Z]{1,3})(\d+)")?[^>]*(?<!/)>')
_POSITION = re.compile(rb'(<(?:\w+:)?(?:c|row|mergeCell|dimension)\b[^>]*?\s(?:r|ref)=")([A-Z\d:]+)')
_FORMULA_CELL = re.compile(
    rb"<(?P<prefix>\w+:|)c(?P<attributes>\s[^>]*|)(?<!/)>\s*<\1f\b[^>]*(?:/>|>[^<]*</\1f>)\s*"
    rb"(?P<result><\1v>(?P<value>[^<]*)</\1v>|<\1v\s*/>)?\s*</\1c>"
)


@dataclass(frozen=True)
class _Sheet:
    """A sheet's cells, without the stray ones that lie far from its table."""

    name: str
    cells: np.ndarray  # (rows, columns) of Python values
    merged: list[tuple[int, int, int]]  # the first row, the last row and the column of each label that spans rows
    strays: int
    size: tuple[int, int]  # how many rows and columns hold anything

    @classmethod
    def of(cls, sheet: CalamineSheet) -> Self:
        refuse_oversize(sheet.height, sheet.width, "it")
        cells = np.array(sheet.to_python(skip_empty_area=False), object, ndmin=2)
        is_filled = np.vectorize(_is_filled, [bool])(cells)
        is_kept = is_filled & ~_are_stray(is_filled.sum(axis=1), _ROW_GAP)[:, None]
        is_kept &= ~_are_stray(is_filled.sum(axis=0), _COLUMN_GAP)
        cells[~is_kept] = ""
        rows, columns = np.flatnonzero(is_kept.any(axis=1)), np.flatnonzero(is_kept.any(axis=0))
        # Rows keep their numbers, which `header` and the notes use, unless the table starts too far down to be found.
        first = int(rows[0]) if len(rows) and rows[0] >= HEAD_ROWS else 0
        spans = sheet.merged_cell_ranges or ()
        return cls(
            sheet.name,
            cells[first : rows.max(initial=-1) + 1, : columns.max(initial=-1) + 1],
            [(top - first, bottom - first, left) for (top, left), (bottom, right) in spans if left == right],
            int(is_filled.sum() - is_kept.sum()),
            (len(rows), len(columns)),
        )


def read_workbook(path: Path, sheet: str | int | None, header: Header | None, table: TextTable) -> list[str]:
    """Add a sheet's rows to `table`, and return its columns. By default it is the first sheet that holds a table."""
    try:
        with open_seekable(path) as file, CalamineWorkbook.from_filelike(_prepared(file)) as book:
            chosen = _first_table(book) if sheet is None else _Sheet.of(_named(book, sheet))
            has_others = len(book.sheet_names) > 1
    except (CalamineError, BadZipFile, RuntimeError) as error:  # zipfile raises RuntimeError for a password.
        raise TreeAssetsError(f"it is damaged, locked, or not a workbook ({error}). Save it again.") from None
    cells, is_uncalculated = chosen.cells, chosen.cells == _UNCALCULATED
    cells[is_uncalculated] = ""
    if table.is_literal and sheet is None and has_others:
        raise TreeAssetsError(
            f"with `epsilon`, the rows must not decide which sheet is read. Set `sheet: {chosen.name}`."
        )
    if table.is_literal and is_uncalculated.any():
        raise TreeAssetsError("with `epsilon`, its formulas must be calculated. Recalculate the workbook, and save it.")
    find_layout = FileLayout.literal if table.is_literal else FileLayout.of
    layout = find_layout([as_text(row).tolist() for row in cells[:HEAD_ROWS]], header)
    for top, bottom, column in chosen.merged:
        if layout.start <= top < len(cells) and column < len(layout.names):  # A merged label applies to each row.
            cells[top + 1 : bottom + 1, column] = cells[top, column]
    names = table.extend(layout.cells([[as_cells(column) for column in cells[layout.start :].T]]))
    table.notes += [f"Read the sheet {chosen.name!r}. Set `sheet` for another."] * (sheet is None and has_others)
    table.notes += [f"Left out {chosen.strays} of its cells, which lie far from the table."] * bool(chosen.strays)
    table.notes += [
        f"Column {layout.names[j] or f'column_{j + 1}'!r} has formulas that were never calculated, which were read as "
        "empty. Open the workbook in Excel or LibreOffice, recalculate it, and save it."
        for j in np.flatnonzero(is_uncalculated.any(axis=0))
    ]
    table.notes += layout.notes
    return names


def _is_filled(value: Any) -> bool:
    return type(value) is not str or bool(value.strip())


def _are_stray(counts: np.ndarray, gap: int) -> np.ndarray:
    """Mask the rows, or columns, that have few cells and are separated from the table by `gap` empty ones."""
    is_stray, filled = np.zeros(len(counts), bool), np.flatnonzero(counts)
    most = min(_MAX_STRAYS, counts.max(initial=0) // 2)
    for block in np.split(filled, np.flatnonzero(np.diff(filled) > gap) + 1):
        is_stray[block] = counts[block].max(initial=0) <= most and 10 * counts[block].sum() < counts.sum()
    return is_stray


def _first_table(book: CalamineWorkbook) -> _Sheet:
    """Choose the first visible sheet that holds more than a few notes or, failing that, the largest."""
    seen = []
    for metadata in book.sheets_metadata:
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible:
            seen.append(sheet := _Sheet.of(book.get_sheet_by_name(metadata.name)))
            if sheet.size[0] > MIN_ROWS and sheet.size[1] > 1:
                return sheet
    return max(seen or [_Sheet.of(book.get_sheet_by_index(0))], key=lambda sheet: sheet.size[0] * sheet.size[1])


def _named(book: CalamineWorkbook, sheet: str | int) -> CalamineSheet:
    names = book.sheet_names
    if str(sheet) in names:
        return book.get_sheet_by_name(str(sheet))
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return book.get_sheet_by_index(int(sheet))
    raise TreeAssetsError(
        f"it has no sheet {sheet!r}.{did_you_mean(sheet, names) or ' It has: ' + ', '.join(names) + '.'}"
    )


def _prepared(file: IO[bytes]) -> IO[bytes]:
    """Rewrite an .xlsx file to work around two limits of calamine. Other formats are returned unchanged.

    Calamine allocates the whole rectangle around a sheet's cells, so one cell in the far corner would take 500 GB. Wide
    gaps are therefore narrowed. It also reads a formula that was never calculated as an empty cell, or as the 0 that
    XlsxWriter stores in place of a result. Such formulas are therefore marked.
    """
    changed = {}
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            names = archive.namelist()
            awaits_calculation = "xl/workbook.xml" in names and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
            for name in filter(_SHEET.fullmatch, names):
                original = archive.read(name)
                if (sheet := _narrow_gaps(_mark_uncalculated(original, awaits_calculation))) != original:
                    changed[name] = sheet
            if changed:
                with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
                    for name in dict.fromkeys(names):
                        copy.writestr(name, changed.get(name) or archive.read(name))
    file.seek(0)
    return file


def _mark_uncalculated(sheet: bytes, awaits_calculation: bool) -> bytes:
    """The sheet with `_UNCALCULATED` in each cell whose formula has no result."""
    if not re.search(rb"[<:]f[\s>/]", sheet):
        return sheet
    are_placeholders = awaits_calculation and all(
        cell["value"] in (None, b"", b"0") for cell in _FORMULA_CELL.finditer(sheet)
    )

    def mark(cell: re.Match[bytes]) -> bytes:
        is_empty_text = cell["result"] and b't="str"' in cell["attributes"]
        if is_empty_text or (cell["value"] and not are_placeholders):
            return cell[0]
        prefix, attributes = cell["prefix"], re.sub(rb'\st="\w+"', b"", cell["attributes"])
        value = b"<%bv>%b</%bv>" % (prefix, _UNCALCULATED.encode(), prefix)
        return b'<%bc%b t="str">%b</%bc>' % (prefix, attributes, value, prefix)

    return _FORMULA_CELL.sub(mark, sheet)


def _narrow_gaps(sheet: bytes) -> bytes:
    """The sheet with its cells renumbered, so that no gap is wider than `_ROW_GAP` or `_COLUMN_GAP`."""
    rows, columns = set(), set()
    for cell in _FILLED_CELL.finditer(sheet):
        columns.add(cell[1])
        rows.add(cell[2])
    if not rows or None in rows:  # A cell without a position follows the one before it, and cannot be moved.
        return sheet
    new_row = _renumbering(map(int, rows), _ROW_GAP)
    new_column = _renumbering(map(_column_number, columns), _COLUMN_GAP)
    last_row, last_column = max(map(int, rows)), max(map(_column_number, columns))
    if (new_row(last_row), new_column(last_column)) == (last_row, last_column):
        return sheet

    @cache
    def moved(part: bytes) -> bytes:
        if part.isdigit():
            return b"%d" % new_row(int(part))
        return str(xl_col_to_name(new_column(_column_number(part)) - 1)).encode()

    return _POSITION.sub(lambda tag: tag[1] + re.sub(rb"[A-Z]+|\d+", lambda part: moved(part[0]), tag[2]), sheet)


def _renumbering(filled: Iterable[int], gap: int) -> Callable[[int], int]:
    """Make a function that renumbers rows or columns, from 1, so that no more than `gap` in a row are empty."""
    old = sorted({0, *filled})
    new = list(accumulate((min(after - before, gap + 1) for before, after in pairwise(old)), initial=0))

    def renumber(number: int) -> int:
        place = bisect_right(old, number) - 1
        return new[place] + min(number - old[place], gap)

    return renumber


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
