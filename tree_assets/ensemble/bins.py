"""Histogram binning: features as small integer codes, on which LightGBM trains and the kernels predict."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.core.records import Array
from tree_assets.ensemble.kernels import count_edges_below, read_only
from tree_assets.ensemble.lightgbm_params import MAX_BIN

MISSING = 0
MAX_CATEGORIES = 1023  # A feature's rarer categories count as missing.
_STANDARD_ERRORS = 2.0


@dataclass(frozen=True)
class Bins:
    """The quantile bins of each numeric feature, and the categories of each categorical one."""

    edges: Array  # (features, MAX_BIN), padded with inf. A number's code is 1 + the count of edges below it
    # (features,): the code of a missing number, which is the median's code if no training value was missing.
    missing_codes: Array
    categories: dict[int, Array]  # each categorical feature's commonest values, whose code is 1 + their position

    def __post_init__(self) -> None:
        # The kernels assume that codes stay below `code_count`, and a saved model may come from an untrusted source.
        count = len(self.edges)
        layout = [(array.dtype, array.shape) for array in (self.edges, self.missing_codes)]
        if layout != [(np.float64, (count, MAX_BIN)), (np.uint8, (count,))]:
            raise ValueError("bins of the wrong shape")
        for feature, kept in self.categories.items():
            if not (0 <= feature < count and len(kept) <= MAX_CATEGORIES and np.array_equal(kept, np.unique(kept))):
                raise ValueError("categories that are too many, or out of order")

    @property
    def sizes(self) -> np.ndarray:
        """Each feature's highest code."""
        sizes = 1 + np.isfinite(self.edges).sum(axis=1)
        sizes[list(self.categories)] = [len(categories) for categories in self.categories.values()]
        return sizes

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.sizes.max() <= MAX_BIN else np.uint16)

    @property
    def code_count(self) -> int:
        """An exclusive upper bound on the codes of any rows."""
        return 1 + (MAX_BIN if self.dtype == np.uint8 else MAX_CATEGORIES)

    def encode(self, matrix: np.ndarray) -> np.ndarray:
        """Convert a float32 matrix (rows, features) to bin codes of the same shape."""
        if matrix.shape[1] != len(self.edges):
            raise ValueError(f"expected {len(self.edges)} features, not {matrix.shape[1]}")
        numbers = count_edges_below(read_only(matrix), read_only(self.edges)) + 1
        codes = np.where(np.isnan(matrix), self.missing_codes, numbers).astype(self.dtype, copy=False)
        for feature, categories in self.categories.items():
            column = matrix[:, feature]
            codes[:, feature] = np.where(np.isin(column, categories), 1 + np.searchsorted(categories, column), MISSING)
        return codes


def fit_bins(
    sample: np.ndarray, categorical: list[bool], max_bin: int, min_count: int, entities: np.ndarray | None = None
) -> Bins:
    """Learn the bins from float32 (rows, features). No edge has fewer than `min_count` entities on either side.

    `entities` (rows,) numbers each row's entity. By default each row is a separate entity.
    """
    edges = np.full((len(categorical), MAX_BIN), np.inf)
    missing_codes = np.full(len(categorical), MISSING, np.uint8)
    categories = {}
    for feature, column in enumerate(sample.T):
        values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        if categorical[feature]:
            categories[feature] = np.sort(values[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]])
            continue
        # An edge beside an extreme value would disclose it, and would cut off fewer rows than a leaf needs.
        is_interior = np.minimum(counts.cumsum(), counts[::-1].cumsum()[::-1]) >= min_count
        if entities is not None:
            ranges = pd.Series(column).where(np.isfinite(column)).groupby(entities).agg(["min", "max"]).dropna()
            is_interior &= np.searchsorted(np.sort(ranges["min"]), values, "right") >= min_count
            is_interior &= len(ranges) - np.searchsorted(np.sort(ranges["max"]), values) >= min_count
        cuts = _cuts(values[is_interior].astype(float), counts[is_interior], max_bin)
        edges[feature, : len(cuts)] = cuts
        if counts.sum() == len(column):
            median = values[np.searchsorted(counts.cumsum(), len(column) / 2)]
            missing_codes[feature] = 1 + np.searchsorted(cuts, median)
    return Bins(edges, missing_codes, categories)


def equal_width_bins(values: np.ndarray, count: int) -> np.ndarray:
    """Each value's bin among `count` that span the values' range, closed on the right."""
    return np.searchsorted(np.linspace(values.min(), values.max(), count + 1)[1:-1], values)


def _cuts(values: np.ndarray, counts: np.ndarray, max_bin: int) -> np.ndarray:
    """Edges between distinct values that leave about as many rows in each bin."""
    midpoints = (values[:-1] + values[1:]) / 2
    if len(values) <= max_bin:
        return midpoints
    # A very common value fills only one bin, so its count is capped at the bin size, which lowers that size in turn.
    while counts.max() > 1.1 * (bin_size := counts.sum() / max_bin):
        counts = np.minimum(counts, bin_size)
    middles = counts.cumsum() - counts / 2
    return midpoints[np.diff(middles // bin_size) > 0][: max_bin - 1]


@dataclass(frozen=True)
class BinnedRows:
    """Rows as the sub-models are trained on them: bin codes, targets and weights."""

    codes: Array  # (rows, features)
    y: Array  # (rows,), from `Objective.encode`
    weights: Array  # (rows,): the user's sample weights, scaled to a mean of 1
    exposures: Array | None = None  # (rows,)
    times: Array | None = None  # (rows,): the values of `Binned.clock` or, without one, the numbers of the dates

    def take(self, rows: np.ndarray | slice) -> "BinnedRows":
        return BinnedRows(**{name: values[rows] for name, values in self._arrays.items()})

    def concatenate(self, rows: "BinnedRows") -> "BinnedRows":
        if not len(self.y):
            return rows
        return BinnedRows(**{name: np.r_[values, rows._arrays[name]] for name, values in self._arrays.items()})

    @property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in vars(self).items() if values is not None}

    def is_clearly_positive(self, values: np.ndarray) -> bool:
        """Whether the weighted mean of `values` (rows,) is above 0 by more than sampling error explains."""
        weighted = values * self.weights
        return bool(weighted.mean() > _STANDARD_ERRORS * weighted.std() / np.sqrt(len(weighted)))
