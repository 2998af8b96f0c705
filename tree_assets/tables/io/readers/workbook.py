"""Excel and OpenDocument workbooks."""

from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tree_assets.core.errors import TreeAssetsError, nearest
from tree_assets.tables.io.readers.cells import TextTable, as_text
from tree_assets.tables.io.readers.header import Header
from tree_assets.tables.io.readers.layout import HEAD_ROWS, Layout
from tree_assets.tables.limits import MIN_ROWS, refuse_oversize


def read_workbook(path: Path, sheet: str | int | None, header: Header | None) -> TextTable:
    """Read a sheet, by name or position. Without one, read the first that holds a table."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            chosen = _first_table(book) if sheet is None else _named(book, sheet)
            refuse_oversize(chosen.height, chosen.width, "it")
            rows, others = chosen.to_python(skip_empty_area=False), len(book.sheet_names) > 1
    except CalamineError as error:
        raise TreeAssetsError(f"it is damaged, locked, or not a workbook ({error}). Save it again.") from None
    layout = Layout.of([as_text(row).tolist() for row in rows[:HEAD_ROWS]], header)
    columns = [as_text(row[j] for row in rows[layout.start :]).str.strip() for j in range(len(layout.names))]
    cells = layout.cells(columns)
    notes = [f"Read the sheet {chosen.name!r}. Set `sheet` for another."] * (sheet is None and others)
    return replace(cells, notes=notes + cells.notes)


def _first_table(book: CalamineWorkbook) -> CalamineSheet:
    """The first sheet that is more than a few notes; failing that, the largest."""
    seen = []
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            seen.append(sheet := book.get_sheet_by_name(about.name))
            if sheet.height > MIN_ROWS and sheet.width > 1:
                return sheet
    return max(seen or [book.get_sheet_by_index(0)], key=lambda sheet: sheet.height * sheet.width)


def _named(book: CalamineWorkbook, sheet: str | int) -> CalamineSheet:
    names = book.sheet_names
    if str(sheet) in names:
        return book.get_sheet_by_name(str(sheet))
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return book.get_sheet_by_index(int(sheet))
    raise TreeAssetsError(f"it has no sheet {sheet!r}.{nearest(sheet, names) or ' It has: ' + ', '.join(names) + '.'}")
