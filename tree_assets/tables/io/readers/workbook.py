"""Excel and OpenDocument workbooks."""

from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tree_assets.core.errors import TreeAssetsError, nearest
from tree_assets.tables.io.readers.cells import TextTable, as_cells, as_text
from tree_assets.tables.io.readers.header import Header
from tree_assets.tables.io.readers.layout import HEAD_ROWS, Layout
from tree_assets.tables.io.readers.streams import open_seekable
from tree_assets.tables.limits import MIN_ROWS, refuse_oversize


def read_workbook(path: Path, sheet: str | int | None, header: Header | None, table: TextTable) -> list[str]:
    """Add a sheet's rows to `table`, and return its columns. By default it is the first sheet that holds a table."""
    try:
        with open_seekable(path) as file, CalamineWorkbook.from_filelike(file) as book:
            chosen = _first_table(book) if sheet is None else _named(book, sheet)
            refuse_oversize(chosen.height, chosen.width, "it")
            rows, others = chosen.to_python(skip_empty_area=False), len(book.sheet_names) > 1
    except CalamineError as error:
        raise TreeAssetsError(f"it is damaged, locked, or not a workbook ({error}). Save it again.") from None
    layout = Layout.of([as_text(row).tolist() for row in rows[:HEAD_ROWS]], header)
    for (top, left), (bottom, right) in chosen.merged_cell_ranges or ():
        if top >= layout.start and left == right < len(layout.names):  # A label that spans rows is that of each.
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    columns = [as_cells(row[j] for row in rows[layout.start :]) for j in range(len(layout.names))]
    names = table.extend(layout.cells([columns]))
    table.notes += [f"Read the sheet {chosen.name!r}. Set `sheet` for another."] * (sheet is None and others)
    table.notes += layout.notes
    return names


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
