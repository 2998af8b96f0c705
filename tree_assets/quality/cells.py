"""Count, over every row of a copy and of its source, which of the copy's cells are real and which are invented."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from tree_assets.quality.measures import Cells
from tree_assets.schema.kinds.base import BaseColumn, Measured
from tree_assets.schema.kinds.invented import Invented

# A value counts as lost if so large a fraction of the real rows have it, and so many of the copy's should.
_COMMON, _EXPECTED_ROWS = 0.01, 20


def count_cells(
    columns: Sequence[BaseColumn],
    source: Iterable[pd.DataFrame],
    copy: Iterable[pd.DataFrame],
    derived: Collection[str] = (),
) -> dict[str, Cells]:
    """Compare each column of the copy with the same column of the source. It holds 8 bytes for each real cell.

    Parameters
    ----------
    source, copy : iterable of DataFrame
        All the rows, in batches. The source's have the real values, and no stand-ins.
    derived : collection of str
        The columns that are filled from others. Whatever their kind, they hold real values if those do.
    """
    buffers = [bytearray() for _ in columns]
    for batch in source:
        for column, buffer in zip(columns, buffers, strict=True):
            buffer += column.to_numbers(batch[column.name]).astype(float).tobytes()
    tallies = [
        _Tally(column, np.frombuffer(buffer), column.name in derived)
        for column, buffer in zip(columns, buffers, strict=True)
    ]
    for batch in copy:
        for tally in tallies:
            tally.add(batch)
    return {column.name: tally.cells() for column, tally in zip(columns, tallies, strict=True)}


class _Tally:
    """Looks up the cells of one column of the copy among the `real` numbers, which it sorts in place."""

    def __init__(self, column: BaseColumn, real: np.ndarray, is_derived: bool) -> None:
        real.sort()
        self._column, self._real, self._rows, self._empty, self._matches = column, real, 0, 0, 0
        # Of a category it counts each real value. Of any other column, only those that are common enough to be lost.
        self._is_invented = isinstance(column, Invented) and not is_derived
        is_category = not (isinstance(column, Measured) or self._is_invented)
        self._least, self._counts = 1 if is_category else _COMMON * len(real), Counter[float]()

    def add(self, batch: pd.DataFrame) -> None:
        numbers = self._column.to_numbers(batch[self._column.name])
        values, rows = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
        self._rows, self._empty = self._rows + len(numbers), self._empty + len(numbers) - int(rows.sum())
        real_rows = self._real_rows(values)
        self._matches += int(rows[real_rows > 0].sum())
        is_counted = real_rows >= max(self._least, 1)
        self._counts.update(dict(zip(values[is_counted].tolist(), rows[is_counted].tolist(), strict=True)))

    def cells(self) -> Cells:
        filled, size = self._rows - self._empty, len(self._real)
        real = self._matches / max(filled, 1)
        if self._is_invented:
            return Cells("invented", real, invented=1.0)
        candidates = np.unique(self._real[:: max(int(_COMMON * size), 1)])  # No common value lies between two.
        absent = self._real_rows(np.setdiff1d(candidates[~np.isnan(candidates)], list(self._counts))) / size
        # A column whose values are mostly new, as measurements are, is not meant to repeat even a common one.
        lost = float(absent[absent >= max(_COMMON, _EXPECTED_ROWS / self._rows)].sum()) if real > 0.5 else 0.0
        if isinstance(self._column, Measured):
            return Cells("number", real, invented=0.0, lost=lost)
        values, rows = np.array([*self._counts.items(), (np.nan, self._empty)]).T
        overlap = float(np.minimum(self._real_rows(values) / size, rows / self._rows).sum())
        return Cells("category", real, invented=1 - real if filled else 0.0, lost=lost, overlap=overlap)

    def _real_rows(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._real, values, "right") - np.searchsorted(self._real, values, "left")
