"""CSV and other delimited text: detecting the separator and quoting, and reading the rows in chunks with pandas."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Self, TextIO

import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.spelling.text import BLANK
from tree_assets.io.readers.cells import TextTable
from tree_assets.io.readers.header import Header, filled_cells
from tree_assets.io.readers.layout import HEAD_ROWS, FileLayout
from tree_assets.io.readers.streams import open_text

MAX_LINE = 10_000_000
_SEPARATORS = "\t;|,"  # In a tie the first wins, since text holds commas most often and tabs least.
CHUNK_CELLS, MIN_CHUNK_ROWS = 1_000_000, 2_000
Opener = Callable[[], TextIO]


@dataclass(frozen=True)
class Dialect:
    """A separator, and whether quotation marks enclose cells or are plain characters."""

    separator: str
    quoting: Any = csv.QUOTE_MINIMAL

    @classmethod
    def of(cls, lines: list[str]) -> Self:
        """Detect the separator that splits both the rows and the header above them."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        lines = [line for line in lines if line.strip("\n ")]
        if lines and (declared := re.fullmatch(r'"?sep=([^"\n])"?\n?', lines[0])):
            return cls(declared[1])
        widths = {mark: cls(mark)._widths(lines) for mark in _SEPARATORS}
        # A title or a remark that no separator splits is no evidence for any of them.
        split = [j for j in range(len(lines)) if any(line_widths[j] > 1 for line_widths in widths.values())]
        runs = {mark: _longest_run([line_widths[j] for j in split]) for mark, line_widths in widths.items()}
        longest = max(len(run) for _, run in runs.values())
        likely = [mark for mark, (_, run) in runs.items() if 2 * len(run) > max(longest, len(lines) / 5)]
        return cls(min(likely, key=lambda mark: _separator_rank(*runs[mark]), default=","))

    def rows(self, lines: Iterable[str], strict: bool = False) -> Any:
        """A `csv.reader` of these lines."""
        return csv.reader(lines, delimiter=self.separator, quoting=self.quoting, skipinitialspace=True, strict=strict)

    def holds_rows(self, cells: pd.Series, position: int, width: int) -> bool:
        """Tell whether a cell of this column contains lines that look like whole rows, the sign of a stray quote."""
        for cell in cells[cells.str.contains("\n", regex=False)]:
            first, *between, last = (line.count(self.separator) for line in cell.split("\n"))
            if width > 1 and first >= width - 1 - position and last >= position and {0}.isdisjoint(between):
                return True
        return False

    def first_stray_quote(self, lines: Iterable[str]) -> int | None:
        """The line of the first row whose quotation marks do not enclose whole cells."""
        rows, start = self.rows(lines, strict=True), 1
        try:
            for _ in rows:
                start = rows.line_num + 1
        except csv.Error:
            return start
        return None

    def _widths(self, lines: list[str]) -> list[int]:
        """For each line, the number of cells in the row that it belongs to."""
        rows, widths = self.rows(lines), list[int]()
        for row in rows:
            widths += [len(row)] * (rows.line_num - len(widths))
        return widths


def _longest_run(widths: list[int]) -> tuple[int, list[int]]:
    """The start and the widths of the longest run of lines that are split."""

    def runs() -> Iterator[tuple[int, list[int]]]:
        for is_split, members in groupby(enumerate(widths), lambda member: member[1] > 1):
            positions, run = zip(*members, strict=True)
            yield positions[0], list(run) if is_split else []

    return max(runs(), key=lambda run: len(run[1]), default=(0, []))


def _separator_rank(start: int, widths: list[int]) -> tuple[int, float]:
    """The sort key of a separator: prefer the table that begins first, and then the most uniform row widths."""
    counts = Counter(widths)
    modal_width, rows = counts.most_common(1)[0]
    first = next(j for j, width in enumerate(widths) if width == modal_width or counts[width] > 2)
    return start + first, -round(rows / len(widths), 1)


class _StrayQuoteError(TreeAssetsError):
    """A quotation mark seems to open a cell that swallows the rows below it."""


def read_delimited(
    path: Path, encoding: str | None, header: Header | None, is_textual: Callable[[str], bool], table: TextTable
) -> list[str]:
    """Add a file's rows to `table`, and return its columns. A column whose name passes `is_textual` stays text."""
    opener = partial(open_text, path, encoding)
    with opener() as file:
        lines = list(islice(iter(lambda: file.readline(MAX_LINE), ""), 10 * HEAD_ROWS))
    if any(line.count("\0") > len(line) / 10 for line in lines[:2]):
        raise UnicodeError  # UTF-16 decodes as UTF-8 without an error, but with a NUL after each letter.
    try:
        dialect = Dialect.of(lines[:HEAD_ROWS])
        if table.is_literal:
            _refuse_doubtful(dialect, opener, lines, header)
            return _read(opener, lines, dialect, header, is_textual, table)
        if dialect.separator == "\t" and _has_stray_quote(dialect, opener):  # Most writers of TSV quote nothing.
            dialect = replace(dialect, quoting=csv.QUOTE_NONE)
        try:
            return _read(opener, lines, dialect, header, is_textual, table)
        except _StrayQuoteError:
            if dialect.separator != "\t":
                raise
            return _read(opener, lines, replace(dialect, quoting=csv.QUOTE_NONE), header, is_textual, table)
    except csv.Error:
        raise TreeAssetsError(f"a cell has over {MAX_LINE:,} characters. Is a quotation mark left open?") from None


def _refuse_doubtful(dialect: Dialect, opener: Opener, lines: list[str], header: Header | None) -> None:
    """Raise unless the header alone gives the same separator, and all quotation marks enclose whole cells."""
    start = FileLayout.literal(list(islice(dialect.rows(lines), HEAD_ROWS)), header).start
    if not isinstance(header, list) and not lines[0].lstrip('"').startswith("sep="):
        rows = dialect.rows(lines)
        *_, first, last = 0, *(rows.line_num for _ in islice(rows, start))
        unquoted = re.sub(r'"[^"]*"', "", "".join(lines[first:last]))
        if dialect.separator != ("\t" if "\t" in unquoted else max(",;|", key=unquoted.count)):
            raise TreeAssetsError(
                f"its rows seem to be separated by {dialect.separator!r}, and with `epsilon` the header must show "
                "that by itself. Put quotes round the names that hold another separator."
            )
    with opener() as file:
        if line := dialect.first_stray_quote(file):
            raise TreeAssetsError(
                f"a quotation mark in line {line} does not enclose a whole cell, and with `epsilon` it is not guessed "
                'what it means. Enclose that cell in quotes, with each quote inside it doubled: """so".'
            )


def _has_stray_quote(dialect: Dialect, opener: Opener) -> bool:
    with opener() as file:
        if not any('"' in text for text in iter(partial(file.read, 1 << 20), "")):
            return False
    with opener() as file:
        return dialect.first_stray_quote(file) is not None


def _read(
    opener: Opener,
    lines: list[str],
    dialect: Dialect,
    header: Header | None,
    is_textual: Callable[[str], bool],
    table: TextTable,
) -> list[str]:
    head = list(islice(dialect.rows(lines), HEAD_ROWS))
    layout = (FileLayout.literal if table.is_literal else FileLayout.of)(head, header)
    body, width = head[layout.start :], len(layout.names)
    for j, row in enumerate(body):
        if len(row) > width:
            raise _too_many_cells(layout.start + j + 1, len(row), width)
    # Text takes three times the memory of floats, so a column that starts with plain floats is read as floats.
    floats = {j for j, name in enumerate(layout.names) if not is_textual(name) and _are_floats(body, j)}
    try:
        names = table.extend(layout.cells(_chunks(opener, dialect, layout, floats)))
    except (TreeAssetsError, UnicodeError):
        raise
    except ValueError:  # A later cell of one of those columns is not a float.
        names = table.extend(layout.cells(_chunks(opener, dialect, layout, set())))
    table.notes += layout.notes
    table.separator, table.point = dialect.separator, "." if dialect.separator == "," else None
    return names


def _are_floats(body: list[list[str]], j: int) -> bool:
    cells = filled_cells(body, j)
    # In 1.234, the point may mark thousands.
    has_decimals = any(re.search(r"\.(\d{1,2}|\d{4,})$", cell) for cell in cells)
    are_plain = all(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e.\d+)?", cell) for cell in cells)
    return len(body) > HEAD_ROWS / 2 and has_decimals and are_plain


def _chunks(opener: Opener, dialect: Dialect, layout: FileLayout, floats: set[int]) -> Iterator[list[pd.Series]]:
    width, is_examined = len(layout.names), False
    yield [pd.Series(dtype=float if j in floats else "str") for j in range(width)]  # A file may have no rows.
    with opener() as file:
        for _ in islice(dialect.rows(iter(file.readline, "")), layout.start):
            pass
        try:
            for chunk in pd.read_csv(
                file,
                sep=dialect.separator,
                quoting=dialect.quoting,
                names=range(width),
                dtype={j: float if j in floats else "str" for j in range(width)},
                na_values=dict.fromkeys(floats, BLANK),
                keep_default_na=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=max(CHUNK_CELLS // width, MIN_CHUNK_ROWS),
            ):
                texts = {j: chunk[j].fillna("") for j in range(width) if j not in floats}
                if not is_examined and any(dialect.holds_rows(column, j, width) for j, column in texts.items()):
                    is_examined = True
                    _examine_quotes(opener, dialect, layout)
                yield [texts[j].str.strip() if j in texts else chunk[j] for j in range(width)]
        except pd.errors.ParserError as error:
            if counts := re.search(r"in line (\d+), saw (\d+)", str(error)):
                raise _too_many_cells(layout.start + int(counts[1]), int(counts[2]), width) from None
            raise TreeAssetsError("a quotation mark is opened and never closed. Is the file cut short?") from None


def _examine_quotes(opener: Opener, dialect: Dialect, layout: FileLayout) -> None:
    """Check the quotes of a file in which a quoted cell has lines that look like rows.

    It raises unless the file is well-formed CSV, in which such text is legitimate. A literal reading cannot tell that
    from two stray marks, by which one subject would hide all the rows between them, so it raises for both.
    """
    if layout.literal_width:
        raise TreeAssetsError(
            "a quoted cell has lines that look like rows, and with `epsilon` it is not guessed whether they are. "
            "Correct the quotation marks, or take the line breaks out of such cells."
        )
    with opener() as file:
        line = dialect.first_stray_quote(file)
    if line or dialect.separator == "\t":
        raise _StrayQuoteError(
            f"a quotation mark in line {line} is not closed in its cell, and would swallow the rows below. "
            'Enclose that cell in quotes, with each quote inside it doubled: """so".'
        )
    layout.notes.append("A quoted cell has lines that look like rows. If they are rows, a quotation mark is astray.")


def _too_many_cells(row: int, cells: int, width: int) -> TreeAssetsError:
    return TreeAssetsError(
        f"row {row} has {cells} cells, and the header has {width}. Put quotes round a value that holds the separator."
    )
