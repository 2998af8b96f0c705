"""Preparing the sheets of an .xlsx file for calamine, which has two blind spots.

It allocates the whole rectangle round a sheet's cells, so one cell in the far corner would take 500 GB. And it gives a
formula that was never calculated as an empty cell, or as the 0 that XlsxWriter stores in place of a result.
"""

import io
import re
import zipfile
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache, reduce
from itertools import accumulate, pairwise
from typing import IO

from xlsxwriter.utility import xl_col_to_name

UNCALCULATED = "\ue001"  # the text that takes the place of such a formula
ROW_GAP, COLUMN_GAP = 100, 10  # Longer runs of empty rows and columns are cut to these lengths.

_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c(?=[\s>])(?:[^>]*?\sr="([A-Z]{1,3})(\d+)")?[^>]*(?<!/)>')
_POSITION = re.compile(rb'(<(?:\w+:)?(?:c|row|mergeCell|dimension)\b[^>]*?\s(?:r|ref)=")([A-Z\d:]+)')
_FORMULA_CELL = re.compile(
    rb"<(?P<prefix>\w+:|)c(?P<attributes>\s[^>]*|)(?<!/)>\s*<\1f\b[^>]*(?:/>|>[^<]*</\1f>)\s*"
    rb"(?P<result><\1v>(?P<value>[^<]*)</\1v>|<\1v\s*/>)?\s*</\1c>"
)


def prepared(file: IO[bytes]) -> IO[bytes]:
    """The workbook with its wide gaps narrowed and its uncalculated formulas marked. Other formats are left alone."""
    changed = {}
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            names = archive.namelist()
            awaits_calculation = "xl/workbook.xml" in names and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
            for name in filter(_SHEET.fullmatch, names):
                original = archive.read(name)
                if (sheet := _narrowed(_marked(original, awaits_calculation))) != original:
                    changed[name] = sheet
            if changed:
                with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
                    for name in dict.fromkeys(names):
                        copy.writestr(name, changed.get(name) or archive.read(name))
    file.seek(0)
    return file


def _marked(sheet: bytes, awaits_calculation: bool) -> bytes:
    """The sheet with `UNCALCULATED` in each cell whose formula has no result."""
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
        return b'<%bc%b t="str"><%bv>%b</%bv></%bc>' % (
            prefix,
            attributes,
            prefix,
            UNCALCULATED.encode(),
            prefix,
            prefix,
        )

    return _FORMULA_CELL.sub(mark, sheet)


def _narrowed(sheet: bytes) -> bytes:
    """The sheet with its cells renumbered, so that no gap is wider than `ROW_GAP` or `COLUMN_GAP`."""
    rows, columns = set(), set()
    for cell in _FILLED_CELL.finditer(sheet):
        columns.add(cell[1])
        rows.add(cell[2])
    if not rows or None in rows:  # A cell without a position follows the one before it, and cannot be moved.
        return sheet
    new_row, new_column = _renumbering(map(int, rows), ROW_GAP), _renumbering(map(_column_number, columns), COLUMN_GAP)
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
    """The new number of each row or column, from 1, if at most `gap` empty ones lie between those that are filled."""
    old = sorted({0, *filled})
    new = list(accumulate((min(after - before, gap + 1) for before, after in pairwise(old)), initial=0))

    def renumber(number: int) -> int:
        place = bisect_right(old, number) - 1
        return new[place] + min(number - old[place], gap)

    return renumber


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
