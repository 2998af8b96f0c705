"""How a delimited file is split: its separator, and whether its quotation marks enclose cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

import pandas as pd

MAX_LINE = 10_000_000
_SEPARATORS = "\t;|,"  # In a tie the first wins, since text holds commas most often and tabs least.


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
        return cls(min(likely, key=lambda mark: _rank(*runs[mark]), default=","))

    def rows(self, lines: Iterable[str], strict: bool = False) -> Any:
        """A `csv.reader` of these lines."""
        return csv.reader(lines, delimiter=self.separator, quoting=self.quoting, skipinitialspace=True, strict=strict)

    def holds_rows(self, cells: pd.Series, position: int, width: int) -> bool:
        """Whether a cell of this column has lines that look like whole rows, as one has after a stray quote."""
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


def _rank(start: int, widths: list[int]) -> tuple[int, float]:
    """The sort key of a separator: prefer the table that begins first, and then the most uniform row widths."""
    counts = Counter(widths)
    modal_width, rows = counts.most_common(1)[0]
    first = next(j for j, width in enumerate(widths) if width == modal_width or counts[width] > 2)
    return start + first, -round(rows / len(widths), 1)
