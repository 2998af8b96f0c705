"""Terms: the standardized functions of one column whose products are calibrated."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from tree_assets.core.compiled import compiled
from tree_assets.core.records import Array
from tree_assets.schema.entities import count_entities

NUMBER, INDICATOR, MISSING = range(3)
MAX_FACTORS = 300  # The rarest categories are left out.
WINSORIZED = 0.01  # at each end of a number, so that a few extreme rows do not carry its products
SUBJECTS_PER_BIN, MAX_BINS = 200, 32  # of a number's distribution

# A term's priority as a factor, which is 0 for none; its column; its kind; and its two bounds.
_Term = tuple[int, int, int, float, float]


@dataclass(frozen=True)
class Sample:
    """The real rows, as numbers.

    Attributes
    ----------
    values : ndarray of shape (rows, columns)
        Numbers, with NaN for an empty cell, and codes of categories.
    subjects : ndarray of shape (rows,)
        Whom each row is about, numbered 0, 1, 2 and so on. Standard errors and thresholds of privacy count these.
    is_categorical : list of bool
    drawn : int
        Only the first so many columns differ between candidates. The others are their context.
    min_count : int
        The fewest subjects that anything may rest on.
    """

    values: np.ndarray
    subjects: np.ndarray
    is_categorical: list[bool]
    drawn: int
    min_count: int

    @property
    def subject_count(self) -> int:
        """The number of subjects."""
        return int(self.subjects.max()) + 1


@dataclass(frozen=True)
class Terms:
    """Each term is a number clipped to its bounds, the indicator of a range or a category, or that of an empty cell.

    The first `factors` of them may be multiplied with one another. The others only describe their column.
    """

    columns: Array
    kinds: Array
    bounds: Array  # (terms, 2)
    means: Array
    scales: Array
    factors: int

    @classmethod
    def fit(cls, real: Sample, synthetic: np.ndarray) -> Self:
        """Find the terms that enough subjects support. Bounds are values of the `synthetic` rows, never real ones."""
        found = [term for column, values in enumerate(synthetic.T) for term in _terms_of(column, real, values)]
        table = np.array(sorted(found, key=lambda term: -term[0]), float).reshape(-1, 5)
        priorities, columns, kinds, bounds = table[:, 0], table[:, 1].astype(int), table[:, 2].astype(int), table[:, 3:]
        means, scales = np.zeros((2, len(table)))
        for index, term in enumerate(zip(columns, kinds, bounds, strict=True)):
            values = _unscaled(real.values, *term)
            if (values := values[~np.isnan(values)]).min() < values.max():
                with np.errstate(over="ignore", invalid="ignore"):
                    means[index], scales[index] = values.mean(), values.std()
        varies = (scales > 0) & np.isfinite(scales)
        factors = min(int(np.sum(priorities[varies] > 0)), MAX_FACTORS)
        return cls(columns[varies], kinds[varies], bounds[varies], means[varies], scales[varies], factors)

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, chosen: np.ndarray) -> "Terms":
        """The terms at these increasing positions."""
        arrays = {name: array[chosen] for name, array in vars(self).items() if name != "factors"}
        return Terms(**arrays, factors=int(np.sum(chosen < self.factors)))

    def transform(self, values: np.ndarray) -> np.ndarray:
        """The terms of these rows, as (terms + 1, rows). An empty number gives 0, and the last term is always 1."""
        # The kernel checks no bounds, so NumPy checks the columns and the lengths here.
        columns = np.arange(values.shape[1])[self.columns]
        table = np.column_stack([columns, self.kinds, self.bounds, self.means, self.scales])
        return _transform(np.ascontiguousarray(values.T, float), table)


def nearest_quantiles(real: np.ndarray, synthetic: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The highest synthetic value that is not above each real quantile. It cuts the rows alike, and is no one's."""
    known = np.sort(synthetic[~np.isnan(synthetic)])
    return known[np.maximum(np.searchsorted(known, np.nanquantile(real, ranks), side="right") - 1, 0)]


def _terms_of(column: int, real: Sample, synthetic: np.ndarray) -> Iterator[_Term]:
    """A factor's priority is the number of subjects in whom it varies."""
    values = real.values[:, column]
    is_missing = np.isnan(values)
    if real.is_categorical[column]:
        counts = count_entities(np.where(is_missing, -1, values), real.subjects)
        common = np.flatnonzero(counts >= real.min_count)
        # One of two categories says all, and its complement would count each statistic twice.
        for code in common[1:] if len(common) == 2 else common:
            yield min(counts[code], counts.sum() - counts[code]), column, INDICATOR, code, code
        return
    present, missing = (len(np.unique(real.subjects[rows])) for rows in (~is_missing, is_missing))
    if present < real.min_count or np.isnan(synthetic).all():
        return
    low, high = nearest_quantiles(values, synthetic, np.array([WINSORIZED, 1 - WINSORIZED]))
    yield present, column, NUMBER, low, high
    if missing >= real.min_count:
        yield min(present, missing), column, MISSING, 0, 0
    if column < real.drawn:
        yield 0, column, NUMBER, np.nanmin(synthetic), np.nanmax(synthetic)  # With the tails, so that the total holds.
        bins = np.clip(real.subject_count // SUBJECTS_PER_BIN, 2, MAX_BINS)
        distinct = np.unique(synthetic[~np.isnan(synthetic)])
        edges = (
            distinct if len(distinct) <= MAX_BINS else nearest_quantiles(values, synthetic, np.arange(1, bins) / bins)
        )
        for edge in np.unique(edges):
            yield 0, column, INDICATOR, -np.inf, edge


def _unscaled(values: np.ndarray, column: int, kind: int, bounds: np.ndarray) -> np.ndarray:
    cells, (low, high) = values[:, column], bounds
    if kind == NUMBER:
        return np.clip(cells, low, high)
    return (np.isnan(cells) if kind == MISSING else (low <= cells) & (cells <= high)).astype(float)


@compiled(error_model="numpy")
def _transform(columns: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Standardize what `_unscaled` gives. `table` has each term's column, kind, two bounds, mean and scale."""
    transformed = np.empty((len(table) + 1, columns.shape[1]), np.float32)
    transformed[-1] = 1
    for term in range(len(table)):
        column, kind, low, high, mean, scale = table[term]
        cells, result = columns[int(column)], transformed[term]
        no, yes = -mean / scale, (1 - mean) / scale
        if kind == NUMBER:
            for row in range(len(cells)):
                result[row] = 0 if np.isnan(cells[row]) else (min(max(cells[row], low), high) - mean) / scale
        else:
            for row in range(len(cells)):
                is_true = np.isnan(cells[row]) if kind == MISSING else (low <= cells[row]) & (cells[row] <= high)
                result[row] = yes if is_true else no
    return transformed
