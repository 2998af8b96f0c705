"""Excel and OpenDocument workbooks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tree_assets.core.errors import TreeAssetsError, nearest
from tree_assets.tables.io.readers.cells import TextTable, as_cells, as_text
from tree_assets.tables.io.readers.header import Header
from tree_assets.tables.io.readers.layout import HEAD_ROWS, FileLayout
from tree_assets.tables.io.readers.streams import open_seekable
from tree_assets.tables.io.readers.xlsx import COLUMN_GAP, ROW_GAP, UNCALCULATED, prepared
from tree_assets.tables.limits import MIN_ROWS, refuse_oversize

_MAX_STRAYS = 3  # in one row or column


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
        is_kept = is_filled & ~_are_stray(is_filled.sum(axis=1), ROW_GAP)[:, None]
        is_kept &= ~_are_stray(is_filled.sum(axis=0), COLUMN_GAP)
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
        with open_seekable(path) as file, CalamineWorkbook.from_filelike(prepared(file)) as book:
            chosen = _first_table(book) if sheet is None else _Sheet.of(_named(book, sheet))
            has_others = len(book.sheet_names) > 1
    except (CalamineError, BadZipFile, RuntimeError) as error:  # The last is zipfile's, for a password.
        raise TreeAssetsError(f"it is damaged, locked, or not a workbook ({error}). Save it again.") from None
    cells, is_uncalculated = chosen.cells, chosen.cells == UNCALCULATED
    cells[is_uncalculated] = ""
    layout = FileLayout.of([as_text(row).tolist() for row in cells[:HEAD_ROWS]], header)
    for top, bottom, column in chosen.merged:
        if layout.start <= top < len(cells) and column < len(layout.names):  # A label that spans rows is that of each.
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
    """Mask the rows, or columns, that have few cells and that a `gap` of empty ones parts from the table."""
    is_stray, filled = np.zeros(len(counts), bool), np.flatnonzero(counts)
    most = min(_MAX_STRAYS, counts.max(initial=0) // 2)
    for block in np.split(filled, np.flatnonzero(np.diff(filled) > gap) + 1):
        is_stray[block] = counts[block].max(initial=0) <= most and 10 * counts[block].sum() < counts.sum()
    return is_stray


def _first_table(book: CalamineWorkbook) -> _Sheet:
    """The first sheet that is more than a few notes; failing that, the largest."""
    seen = []
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            seen.append(sheet := _Sheet.of(book.get_sheet_by_name(about.name)))
            if sheet.size[0] > MIN_ROWS and sheet.size[1] > 1:
                return sheet
    return max(seen or [_Sheet.of(book.get_sheet_by_index(0))], key=lambda sheet: sheet.size[0] * sheet.size[1])


def _named(book: CalamineWorkbook, sheet: str | int) -> CalamineSheet:
    names = book.sheet_names
    if str(sheet) in names:
        return book.get_sheet_by_name(str(sheet))
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return book.get_sheet_by_index(int(sheet))
    raise TreeAssetsError(f"it has no sheet {sheet!r}.{nearest(sheet, names) or ' It has: ' + ', '.join(names) + '.'}")
