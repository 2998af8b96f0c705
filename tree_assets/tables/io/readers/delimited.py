"""CSV and its kin. DuckDB tells the separator, and pandas splits the rows."""

import csv
import re
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import duckdb
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.io.readers.cells import TextTable, open_text
from tree_assets.tables.io.readers.header import Header
from tree_assets.tables.io.readers.layout import HEAD_ROWS, Layout
from tree_assets.tables.io.spelling.blanks import BLANK
from tree_assets.tables.limits import refuse_oversize

_CELLS_AT_ONCE = 500_000
_MAX_LINE = 10_000_000


def read_delimited(
    path: Path, encoding: str | None, header: Header | None, is_textual: Callable[[str], bool]
) -> TextTable:
    """Read a delimited file. A column of whose name `is_textual` is true comes as text, whatever it holds."""
    with open_text(path, encoding) as file:
        lines = list(islice(iter(lambda: file.readline(_MAX_LINE), ""), 10 * HEAD_ROWS))
    separator = _separator(lines)
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_LINE))
    head = list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEAD_ROWS))
    layout = Layout.of(head, header)
    body, width = head[layout.start :], len(layout.names)
    for j, row in enumerate(body):
        if len(row) > width:
            raise _too_many_cells(layout.start + j + 1, len(row), width)
    # Text takes thrice the memory of floats, so columns that begin as plain floats are read as such.
    floats = {j for j, name in enumerate(layout.names) if not is_textual(name) and _are_floats(body, j)}
    try:
        columns = _columns(path, encoding, separator, layout, floats)
    except (TreeAssetsError, UnicodeError):
        raise
    except ValueError:  # something else stands further down
        columns = _columns(path, encoding, separator, layout, set())
    return layout.cells(columns, separator)


def _separator(lines: list[str]) -> str:
    lines = [line for line in lines[:HEAD_ROWS] if line.strip()]
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\n?', lines[0])):
        return declared[1]
    present = [mark for mark in ",;\t|" if sum(mark in line for line in lines) > len(lines) / 10]
    if len(present) < 2:
        return present[0] if present else ","
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        sample = Path(folder, "head.csv")
        sample.write_text("".join(lines), "utf-8")
        query = "select Delimiter from sniff_csv(?, all_varchar = true, null_padding = true, strict_mode = false)"
        try:
            return database.execute(query, [str(sample)]).fetchall()[0][0]
        except duckdb.Error:
            raise TreeAssetsError("cannot tell its separator. Add a first line such as `sep=;`.") from None


def _are_floats(body: list[list[str]], j: int) -> bool:
    cells = [row[j] for row in body if j < len(row) and row[j] not in BLANK]
    is_sure = any(re.search(r"\.(\d{1,2}|\d{4,})$", cell) for cell in cells)  # 1.234 may be a thousand and more
    return (
        len(body) > HEAD_ROWS / 2 and is_sure and all(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e.\d+)?", c) for c in cells)
    )


def _columns(path: Path, encoding: str | None, separator: str, layout: Layout, floats: set[int]) -> list[pd.Series]:
    width, rows = len(layout.names), 0
    parts: list[list[pd.Series]] = [[pd.Series(dtype=float if j in floats else "str")] for j in range(width)]
    with open_text(path, encoding) as file:
        for _ in islice(csv.reader(iter(file.readline, ""), delimiter=separator, skipinitialspace=True), layout.start):
            pass
        try:
            for chunk in pd.read_csv(
                file,
                sep=separator,
                names=range(width),
                dtype={j: float if j in floats else "str" for j in range(width)},
                na_values=dict.fromkeys(floats, BLANK),
                keep_default_na=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=max(_CELLS_AT_ONCE // width, 5_000),
            ):
                refuse_oversize(rows := rows + len(chunk), width, "it")
                for j, own in enumerate(parts):
                    own.append(chunk[j] if j in floats else chunk[j].fillna("").str.strip())
        except pd.errors.ParserError as error:
            if counts := re.search(r"in line (\d+), saw (\d+)", str(error)):
                raise _too_many_cells(layout.start + int(counts[1]), int(counts[2]), width) from None
            raise TreeAssetsError("a quotation mark is opened and never closed. Is the file cut short?") from None
    return [pd.concat(parts.pop(0), ignore_index=True) for _ in range(width)]


def _too_many_cells(row: int, cells: int, width: int) -> TreeAssetsError:
    return TreeAssetsError(
        f"row {row} has {cells} cells, and the header has {width}. Put quotes round a value that holds the separator."
    )
