"""Count, over every row of a copy and of its source, which of the copy's cells are real and which are invented."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from tree_assets.quality.measures import Cells
from tree_assets.schema.kinds.base import BaseColumn, Measured
from tree_assets.schema.kinds.invented import Invented

# A value counts as lost if so large a fraction of the real rows have it, and so many of the copy's should.
_COMMON, _EXPECTED_ROWS = 0.01, 5

Counts = tuple[np.ndarray, np.ndarray]  # a column's distinct numbers in order, NaN last, and the rows that have each


def count_cells(
    columns: Sequence[BaseColumn],
    source: Iterable[pd.DataFrame],
    copy: Iterable[pd.DataFrame],
    derived: Collection[str] = (),
) -> dict[str, Cells]:
    """Compare each column of the copy with the same column of the source.

    Parameters
    ----------
    source, copy : iterable of DataFrame
        All the rows, in batches. The source's have the real values, and no stand-ins.
    derived : collection of str
        The columns that are filled from others. Whatever their kind, they hold real values if those do.
    """
    sides = zip(columns, _counts(columns, source), _counts(columns, copy), strict=True)
    return {column.name: _cells(column, real, drawn, column.name in derived) for column, real, drawn in sides}


def _counts(columns: Sequence[BaseColumn], batches: Iterable[pd.DataFrame]) -> list[Counts]:
    parts = [
        [np.unique(column.to_numbers(batch[column.name]), return_counts=True) for column in columns]
        for batch in batches
    ]
    merged = []
    for of_column in zip(*parts, strict=True):
        values, counts = map(np.concatenate, zip(*of_column, strict=True))
        distinct, positions = np.unique(values, return_inverse=True)
        merged.append((distinct, np.bincount(positions, counts)))
    return merged


def _cells(column: BaseColumn, source: Counts, copy: Counts, is_derived: bool) -> Cells:
    (real_values, real_rows), (values, rows) = source, copy
    _, in_source, in_copy = np.intersect1d(real_values, values, assume_unique=True, return_indices=True)
    filled = rows[~np.isnan(values)].sum()
    real = float(rows[in_copy].sum() / max(filled, 1))
    if isinstance(column, Invented) and not is_derived:
        return Cells("invented", real, invented=1.0)
    real_shares, shares = real_rows / real_rows.sum(), rows / rows.sum()
    is_lost = ~np.isnan(real_values) & (real_shares >= max(_COMMON, _EXPECTED_ROWS / rows.sum()))
    is_lost[in_source] = False
    # A column whose values are mostly new, as measurements are, is not meant to repeat even a common one.
    lost = float(real_shares[is_lost].sum()) if real > 0.5 else 0.0
    if isinstance(column, Measured):
        return Cells("number", real, invented=0.0, lost=lost)
    empty = min(real_shares[np.isnan(real_values)].sum(), shares[np.isnan(values)].sum())
    overlap = float(np.minimum(real_shares[in_source], shares[in_copy]).sum() + empty)
    return Cells("category", real, invented=1 - real if filled else 0.0, lost=lost, overlap=overlap)
