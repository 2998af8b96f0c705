"""Features as small whole numbers. LightGBM trains on these codes and the walks read them, at a byte a cell."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array
from tree_assets.ensemble.kernels import count_edges_below, frozen
from tree_assets.ensemble.lightgbm_params import MAX_BIN

MISSING = 0
MAX_CATEGORIES = 1023  # of one category; rarer levels count as missing


@dataclass(frozen=True)
class Bins:
    edges: Array  # (features, MAX_BIN), padded with inf. A number's code is 1 + the edges below it
    blanks: Array  # (features,): the code of a missing number. The median's, if training saw none missing
    levels: dict[int, Array]  # for each categorical feature, its commonest levels. A level's code is 1 + its position

    def __post_init__(self) -> None:
        # The kernels trust the codes to stay below `code_count`, and a saved model may come from a stranger.
        count = len(self.edges)
        layout = [(array.dtype, array.shape) for array in (self.edges, self.blanks)]
        if layout != [(np.float64, (count, MAX_BIN)), (np.uint8, (count,))]:
            raise ValueError("bins of the wrong shape")
        for feature, levels in self.levels.items():
            if not (
                0 <= feature < count and len(levels) <= MAX_CATEGORIES and np.array_equal(levels, np.unique(levels))
            ):
                raise ValueError("levels that are too many, or out of order")

    @property
    def sizes(self) -> np.ndarray:
        """Each feature's highest code."""
        sizes = 1 + np.isfinite(self.edges).sum(axis=1)
        sizes[list(self.levels)] = [len(levels) for levels in self.levels.values()]
        return sizes

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.sizes.max() <= MAX_BIN else np.uint16)

    @property
    def code_count(self) -> int:
        """No code reaches this, whatever the rows."""
        return 1 + (MAX_BIN if self.dtype == np.uint8 else MAX_CATEGORIES)

    def encode(self, matrix: np.ndarray) -> np.ndarray:
        """float32 (rows, features) to codes of the same shape."""
        if matrix.shape[1] != len(self.edges):
            raise ValueError(f"expected {len(self.edges)} features, not {matrix.shape[1]}")
        numbers = count_edges_below(*frozen(matrix, self.edges)) + 1
        codes = np.where(np.isnan(matrix), self.blanks, numbers).astype(self.dtype, copy=False)
        for feature, levels in self.levels.items():
            column = matrix[:, feature]
            codes[:, feature] = np.where(np.isin(column, levels), 1 + np.searchsorted(levels, column), MISSING)
        return codes


def fit_bins(sample: np.ndarray, categorical: list[bool], max_bin: int, min_count: int) -> Bins:
    edges = np.full((len(categorical), MAX_BIN), np.inf)
    blanks = np.full(len(categorical), MISSING, np.uint8)
    levels = {}
    for feature, column in enumerate(sample.T):
        values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        if categorical[feature]:
            levels[feature] = np.sort(values[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]])
            continue
        # An edge beside an extreme value would give it away, and would cut off fewer rows than a leaf needs.
        usual = np.minimum(counts.cumsum(), counts[::-1].cumsum()[::-1]) >= min_count
        cuts = _cuts(values[usual].astype(float), counts[usual], max_bin)
        edges[feature, : len(cuts)] = cuts
        if counts.sum() == len(column):
            median = values[np.searchsorted(counts.cumsum(), len(column) / 2)]
            blanks[feature] = 1 + np.searchsorted(cuts, median)
    return Bins(edges, blanks, levels)


def equal_width_bins(values: np.ndarray, count: int) -> np.ndarray:
    """Each value's bin among `count` that span the values' range, closed on the right."""
    return np.searchsorted(np.linspace(values.min(), values.max(), count + 1)[1:-1], values)


def _cuts(values: np.ndarray, counts: np.ndarray, max_bin: int) -> np.ndarray:
    """Edges between distinct values that leave about as many rows in each bin."""
    between = (values[:-1] + values[1:]) / 2
    if len(values) <= max_bin:
        return between
    # A pile of equal values can fill only one bin, so it counts as one bin's worth, which shrinks that worth in turn.
    while counts.max() > 1.1 * (worth := counts.sum() / max_bin):
        counts = np.minimum(counts, worth)
    middles = counts.cumsum() - counts / 2
    return between[np.diff(middles // worth) > 0][: max_bin - 1]
