"""Telling a row of column names from a row of data, by whether its cells resemble those below them.

A row of data that is mistaken for the header would reach the copy unchanged, so a doubtful case is an error.
"""

import re
from collections import Counter

import numpy as np

from tree_assets.frames.spelling.text import BLANK

Header = int | list[str]  # the header's row, from 1; or the names of the columns of a file that has no header

_NUMBER = re.compile(r"[-+−(<>$€£ ]*[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?[)%€ ]*")
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_NEARLY_ALL = 0.9  # a fraction of a column's cells


def data_score(row: list[str], below: list[list[str]]) -> float:
    """The evidence that `row` is data like the rows `below`: positive for data, negative for names, 0 for none."""
    if not _has_number(row) and any(map(_has_number, below)):
        below = [lower_row for lower_row in below if lower_row != row]  # Concatenated files repeat their header.
    columns = [filled_cells(below, j) for j in range(len(row))]
    below = [lower_row for lower_row in below if any(lower_row)]
    # A survey's tick box holds either its column's name or nothing, so such a column is no evidence.
    columns = [
        [] if set(cells) == {cell} and len(cells) < len(below) else cells
        for cell, cells in zip(row, columns, strict=True)
    ]
    labels = _numeric_labels(row, columns)
    return sum(
        -1 if j in labels else _cell_score(cell, column)
        for j, (cell, column) in enumerate(zip(row, columns, strict=True))
    )


def filled_cells(rows: list[list[str]], position: int) -> list[str]:
    """The cells of one column that are not blank."""
    return [row[position] for row in rows if position < len(row) and row[position] not in BLANK]


def _has_number(row: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def _cell_score(cell: str, column: list[str]) -> float:
    if not column or cell in BLANK:
        return 0
    counts, pattern = Counter(column), _pattern(cell)
    if cell in counts or (pattern and pattern in map(_pattern, counts)):
        return 1
    if np.mean([bool(_pattern(text)) for text in column]) >= _NEARLY_ALL:
        return 1 if _is_code_like(cell, column) else -1
    # Where nearly all values repeat, a new one is more likely a name, though it may be a rare category.
    return -0.5 if np.mean([counts[text] > 1 for text in column]) >= _NEARLY_ALL else 0


def _pattern(cell: str) -> str:
    """The shape that a number, date, key or email shares with others of its kind, or "" for plain words."""
    if _NUMBER.fullmatch(cell):
        return "0"
    if re.fullmatch(r"\S+@\S+", cell):
        return "@"
    return re.sub(r"\d+", "0", cell) if re.search(r"\d", cell) else ""


def _is_code_like(cell: str, column: list[str]) -> bool:
    """Whether the cell has the column's punctuation and rough length, as a random key or a street address would."""

    def shape(text: str) -> tuple[str, int]:
        return "".join(dict.fromkeys(re.findall(r"[\W_]", text))), len(text) // 8

    is_coded = sum(map(str.isdigit, cell)) >= 3 or cell[0].isdigit()
    return is_coded and shape(cell) in {shape(text) for text in column if not _NUMBER.fullmatch(text)}


def _numeric_labels(row: list[str], columns: list[list[str]]) -> list[int]:
    """The positions of numbers that label their columns, as years, ranks and wavelengths do in a wide table."""
    positions = [j for j, cell in enumerate(row) if _PLAIN_NUMBER.fullmatch(cell)]
    numbers = np.array([float(row[j]) for j in positions])
    steps = np.diff(numbers)
    if len(steps) and not ((steps > 0).all() or (steps < 0).all()):
        return []
    is_even = len(steps) >= 2 and np.allclose(steps, steps[0])
    are_years = len(steps) >= 1 and all(re.fullmatch(r"(19|20)\d\d", row[j]) for j in positions)
    are_outliers = all(_is_outlier(number, columns[j]) for j, number in zip(positions, numbers, strict=True))
    # A row of data can hold two years or an even run by chance, but then other cells resemble their columns too.
    is_alone = not any(_cell_score(c, columns[j]) > 0 for j, c in enumerate(row) if j not in positions)
    return positions if (is_even or are_years or are_outliers) and is_alone else []


def _is_outlier(number: float, column: list[str]) -> bool:
    """Whether a whole number lies outside the column's range by more than the width of that range."""
    values = [float(cell) for cell in column if _PLAIN_NUMBER.fullmatch(cell)]
    return (
        number.is_integer()
        and len(values) >= 5
        and abs(number - (max(values) + min(values)) / 2) > 1.5 * np.ptp(values)
    )
