"""Finding a table's header and data among titles, a row of units, totals, and empty rows and columns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.columns import refuse_repeated
from tree_assets.frames.limits import refuse_oversize
from tree_assets.frames.spelling.text import BLANK, unescape_formulas
from tree_assets.io.readers.cells import Cells
from tree_assets.io.readers.header import Header, data_score
from tree_assets.io.readers.totals import TOTAL

HEAD_ROWS = 100
_TITLE_ROWS = 30
_FOOTER_ROWS = 10
_COMMENTS = ("sep=", "```", "# ")
_NUMBER = re.compile(r"[-+−($€£]*\.?\d")
_YEAR = re.compile(r"(19|20)\d\d")
_TOTAL = re.compile(rf"(?i)({TOTAL})\W*")
_REMARK = re.compile(r"(?i)```|[#*(].*|\w+: .*|(\S+ ){3}.*")


@dataclass(frozen=True)
class FileLayout:
    """Where a file's header and data are."""

    names: list[str]  # empty text for a column that has no heading
    start: int  # the first row of data
    notes: list[str]
    literal_width: int | None = None  # If it follows fixed rules, no row may have more filled cells than this.

    @classmethod
    def of(cls, head: list[list[str]], header: Header | None = None) -> Self:
        """Find the layout in the first rows of a file. `header` is the header's row, or names in place of one."""
        head = [[cell.strip() for cell in row] for row in head]
        if not any(map(any, head)):
            raise TreeAssetsError("it is empty. Export it again.")
        refuse_oversize(0, max(map(len, head)), "it")
        if isinstance(header, list):
            return cls._with_given_names(head, header)
        if header and not any(map(any, head[header - 1 : header])):
            raise TreeAssetsError(
                f"`header` is row {header}, which is empty or past the first {HEAD_ROWS}. Correct it."
            )
        position = header - 1 if header else _header_row(head)
        spanning = None if header else _spanning_header(head, position)
        position, names = spanning or (position, head[position])
        body = [row for row in head[position + 1 :] if any(row)]
        width = max(len(names), int(np.median([len(row) for row in body])) if body else 0)
        if body and all(len(row) == len(names) + 1 for row in body) and any(row[-1] for row in body):
            names = ["", *names]  # R writes no heading for its row names.
        names = [" ".join(name.split()) if "\n" in name else name for name in _padded(names, width)]
        body = [_padded(row, width) for row in body]
        if not header and data_score(names, body) > 0:
            raise _no_header(position)
        names = unescape_formulas(pd.Series(names, dtype="str")).tolist()
        refuse_repeated([name for name in names if name])
        notes = [f"Took row {position + 1} as the header, and skipped those above it."] * any(map(any, head[:position]))
        notes = [f"Joined rows {position} and {position + 1} as the header."] if spanning else notes
        if len(body) > 3 and any(head[position + 1]) and _holds_units(body[0], body[1:]):
            return cls(names, position + 2, [*notes, f"Skipped row {position + 2}, which seems to hold units."])
        return cls(names, position + 1, notes)

    @classmethod
    def literal(cls, head: list[list[str]], header: Header | None = None) -> Self:
        """The layout by fixed rules: the header is the first row, or as declared. What `of` finds can only refuse."""
        found, head = cls.of(head, header), [[cell.strip() for cell in row] for row in head]
        first = next((j for j, row in enumerate(head) if any(row) and (j or not row[0].startswith("sep="))), 0)
        if isinstance(header, list):
            names, start = header, first + (head[first] == _padded(header, len(head[first])))
        else:
            start = header or first + 1
            names = [" ".join(name.split()) if "\n" in name else name for name in head[start - 1]]
            names = unescape_formulas(pd.Series(names, dtype="str")).tolist()
            refuse_repeated([name for name in names if name])
        if isinstance(header, list) and found.start > start:
            raise TreeAssetsError("with `epsilon`, it must hold only rows. Remove the titles or comments above them.")
        if not header and found.start != start:
            raise TreeAssetsError(
                "it may have a title, units or two rows of names. With `epsilon` that is not guessed, since someone's "
                "row could be taken for the header. Set `header` to the row of the names, such as `header: 1`."
            )
        return cls(_padded(names, max(map(len, head[start:]), default=0)), start, [], len(names))

    @classmethod
    def _with_given_names(cls, head: list[list[str]], names: list[str]) -> Self:
        """The layout of a file whose columns the user has named. Its data starts after any title or comment."""
        refuse_repeated(names)
        rows = {j: row for j, row in enumerate(head) if any(row) and not row[0].startswith(_COMMENTS)}
        start = next((j for j, row in rows.items() if len(row) >= len(names)), 0)
        body = [row for j, row in rows.items() if j >= start]
        width = max(map(len, body), default=0)
        used = [j for j in range(width) if width == len(names) or any(any(row[j : j + 1]) for row in body)]
        if len(used) != len(names):
            raise TreeAssetsError(f"it has {len(used)} columns, and `header` names {len(names)}. Name each, in order.")
        by_position = dict(zip(used, names, strict=True))
        padded = [by_position.get(j, "") for j in range(width)]
        start += _padded(head[start], width) == padded  # If the file has the same header, it is skipped.
        return cls(padded, start, [f"Took row {start + 1} as the first row of data."] * any(map(any, head[:start])))

    def cells(self, chunks: Iterable[list[pd.Series]]) -> Iterator[Cells]:
        """The rows from `start` on, without empty rows or a footer. A skipped footer is reported in `notes`."""
        waiting: list[list[pd.Series]] = []
        for chunk in chunks:
            waiting.append(chunk)
            if len(waiting) > 2:  # The footer may span the last two chunks.
                yield self._trimmed(waiting.pop(0), is_last=False)
        yield self._trimmed([pd.concat(parts, ignore_index=True) for parts in zip(*waiting, strict=True)], is_last=True)

    def _trimmed(self, columns: list[pd.Series], is_last: bool) -> Cells:
        filled, used = np.zeros(len(columns[0]), np.int16), {}
        for position, (name, column) in enumerate(zip(self.names, columns, strict=True)):
            is_filled = (column.notna() if column.dtype.kind == "f" else column.str.len() > 0).to_numpy()
            filled += is_filled
            if self.literal_width and position >= self.literal_width and is_filled.any():
                raise TreeAssetsError(
                    f"a row has more cells than the {self.literal_width} of the header. With `epsilon` no name is "
                    "moved, so name each column in the header, and put quotes round a value that holds the separator."
                )
            if name or is_filled.any():
                used[name or f"column_{position + 1}"] = column
        # In a table of one column, an empty row is an empty cell.
        length = len(np.trim_zeros(filled, "b") if is_last else filled)
        rows = np.flatnonzero(filled) if len(used) > 1 or self.literal_width else np.arange(length)
        if footer := is_last and _footer_rows(list(used.values()), rows, filled):
            self.notes.append(f"Skipped the totals or remarks in the last {footer} of its rows.")
        rows = rows[: len(rows) - footer]
        return {
            name: (cells.iloc[rows] if len(rows) < len(cells) else cells).reset_index(drop=True)
            for name, cells in used.items()
        }


def _spanning_header(head: list[list[str]], position: int) -> tuple[int, list[str]] | None:
    """The position of the lower row of a two-row header, and the joined names, if the file has such a header.

    A cell of the upper row spans the empty cells to its right.
    """
    for top in range(max(position - 2, 0), min(position + 1, len(head) - 2)):
        width = max(len(head[top]), len(head[top + 1]))
        upper, lower, below = _padded(head[top], width), _padded(head[top + 1], width), head[top + 2 :]
        if sum(map(bool, upper)) < 2 or not any(lower) or upper[0].startswith(_COMMENTS):
            continue
        spans = pd.Series(upper).replace("", None).ffill().fillna("").tolist()
        pairs = list(zip(upper, spans, lower, strict=True))
        needs_lower = _has_duplicates(upper) or any(span and low and not up for up, span, low in pairs)
        needs_upper = top == position or _has_duplicates(lower) or any(up and not low for up, _, low in pairs)
        are_years = all(map(_YEAR.fullmatch, filter(None, lower)))
        if needs_lower and needs_upper and (are_years or data_score(lower, below) < 0):
            names = [" ".join(dict.fromkeys([span, low])).strip() if low else up for up, span, low in pairs]
            if data_score(names, below) <= 0:
                return top + 1, names
    return None


def _has_duplicates(row: list[str]) -> bool:
    return len(set(filter(None, row))) < sum(map(bool, row))


def _header_row(head: list[list[str]]) -> int:
    """The position of the header, which is usually the first full row.

    If that row may be data, and a comment above it has a name for each column, the comment is the header.
    """
    position = _past_wide_titles(head, _first_full_row(head))
    score = data_score(head[position], head[position + 1 :])
    width = sum(map(bool, head[position]))
    for above in reversed(range(position)):
        row = head[above]
        if any(row) and row[0].startswith("# ") and sum(map(bool, row)) >= width and len(row) <= len(head[position]):
            return above if score > 0 or (score == 0 and width > 1) else position
    return position


def _past_wide_titles(head: list[list[str]], position: int) -> int:
    """Skip titles whose commas give them more cells than the table has columns. The header is then below them."""
    rows = [j for j in range(position, len(head)) if any(head[j])]
    modal_width = Counter(len(head[j]) for j in rows).most_common(1)[0][0]
    first = next(j for j in rows if len(head[j]) == modal_width)
    return first if len(head[position]) > modal_width and data_score(head[first], head[first + 1 :]) < 0 else position


def _first_full_row(head: list[list[str]]) -> int:
    """Find the first row that has about as many filled cells as any, skipping a title that a gap sets apart."""
    filled = [sum(map(bool, row)) for row in head]
    fullest = sorted(filled)[-2 if sum(map(bool, filled)) > 10 else -1]
    enough, full = min(0.7 * fullest, fullest - 1 + (fullest < 3)), []
    for position, row in enumerate(head[:_TITLE_ROWS]):
        if filled[position] and not row[0].startswith(_COMMENTS):
            lacks_only_first = not row[0] and filled[position] == len(row) - 1  # An index column has no heading.
            if filled[position] + lacks_only_first >= enough:
                full.append(position)
    for position in full[1:]:
        # A title can be as wide as a narrow table. Then a gap follows it, and after that names above numbers.
        is_names = not any(map(_NUMBER.match, head[position])) and all(head[position][1:])
        is_above_numbers = any(_NUMBER.match(cell) for row in head[position + 1 : position + 2] for cell in row)
        if not filled[position - 1] and is_names and is_above_numbers:
            return position if fullest <= 3 else full[0]
    return full[0] if full else filled.index(max(filled))


def _no_header(position: int) -> TreeAssetsError:
    # No cell is quoted: the row may be a person's, and the message reaches logs.
    return TreeAssetsError(
        "it seems to have no header: its first row holds values like those below. Add a row of column names above it, "
        "or name the columns with the source's `header: [NAME, NAME]` (--header NAME,NAME). "
        f"If row {position + 1} does hold the names, set `header: {position + 1}`."
    )


def _holds_units(row: list[str], below: list[list[str]]) -> bool:
    """Whether `row` is a row of units: it has no number, and it has text above the numeric columns and little else."""
    numeric = [
        any(map(_NUMBER.match, column)) and all(cell in BLANK or _NUMBER.match(cell) for cell in column)
        for column in zip(*below, strict=False)
    ]
    above = [cell for cell, is_numeric in zip(row, numeric, strict=False) if is_numeric]
    beside = [cell for cell, is_numeric in zip(row, numeric, strict=False) if not is_numeric]
    units = [cell for cell in above if cell not in BLANK]
    is_bare = all(cell in ("", "-") for cell in beside)
    return not any(map(_NUMBER.match, row)) and (len(set(units)) > 1 or (is_bare and bool(units or "-" in above)))


def _footer_rows(columns: list[pd.Series], rows: np.ndarray, filled: np.ndarray) -> int:
    """Count the last `rows` that are totals or remarks. `filled` is each row's number of filled cells."""
    for count, row in enumerate(rows[::-1][:_FOOTER_ROWS]):
        column = next((cells for cells in columns if cells.iloc[row] != "" and pd.notna(cells.iloc[row])), None)
        if column is None or not isinstance(label := column.iloc[row], str):
            return count
        is_remark = filled[row] == 1 and column is columns[0] and np.median(filled) > 1 and _REMARK.fullmatch(label)
        is_total = _TOTAL.fullmatch(label) and (column == label).sum() == 1
        if not (is_remark or is_total or label == "```"):
            return count
    return 0


def _padded(row: list[str], width: int) -> list[str]:
    return row + [""] * (width - len(row))
