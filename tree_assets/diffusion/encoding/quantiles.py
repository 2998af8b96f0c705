"""A column's quantile function, piecewise linear and flat where a value repeats, and winsorizing its extremes."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array

MAX_KNOTS = 1000
SMOOTHING_ROWS = 32  # between knots. With fewer, the copy would clump wherever the real rows happen to.
_MIN_VALUES_FOR_GAP = 16  # distinct values around a gap, for it to be more than chance


@dataclass(frozen=True)
class Quantiles:
    """The knots of a quantile function."""

    ranks: Array  # increasing from 0 to 1
    values: Array  # increasing; a repeated value stands twice, at the two ends of its ranks

    def value_at(self, ranks: np.ndarray) -> np.ndarray:
        """The quantile at each rank."""
        return np.interp(ranks, self.ranks, self.values)

    def ranks_of(self, values: np.ndarray) -> np.ndarray:
        """The lowest and highest rank of each value, which differ only for a repeated one."""
        # At a knot that stands twice, `interp` takes the later one: the mirror image gives the earlier.
        low = np.interp(-values, -self.values[::-1], self.ranks[::-1])
        return np.array([low, np.interp(values, self.values, self.ranks)])


def fit_quantiles(values: np.ndarray, min_count: int, max_fraction: float = 1.0) -> Quantiles:
    """Place knots at the common values, and at intervals between. No value takes over `max_fraction` of the ranks."""
    distinct, counts = np.unique(values, return_counts=True)
    common = max(min_count, 2, len(values) // MAX_KNOTS)
    repeats, rows_per_knot = counts >= common, max(common, min(int(len(values) ** 0.5), SMOOTHING_ROWS))
    weights = counts.astype(float)
    if len(distinct) > 1 and max_fraction < 1:
        weights = np.minimum(weights, np.maximum((len(values) - counts) * max_fraction / (1 - max_fraction), 1))
    high = np.cumsum(weights) / weights.sum()
    low = np.r_[0, high[:-1]]
    passed = np.cumsum(counts) // rows_per_knot
    kept = repeats | (np.diff(passed, prepend=0) > 0)
    kept[[0, -1]] = True
    kept |= _beside_gaps(distinct, kept)
    middle = np.r_[0, ((low + high) / 2)[1:-1], 1][: len(distinct)]
    ends = np.column_stack([np.where(repeats, low, middle), np.where(repeats, high, middle)])
    return Quantiles(ends[kept].ravel(), np.repeat(distinct[kept], 2))


def _beside_gaps(distinct: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The ends of each empty stretch that takes up much of the way between two knots, as between two modes."""
    knots, gaps = np.flatnonzero(kept), np.diff(distinct)
    steps = np.diff(knots)
    wide = (gaps > np.repeat(np.diff(distinct[knots]), steps) / 3) & np.repeat(steps >= _MIN_VALUES_FOR_GAP, steps)
    return np.r_[wide, False] | np.r_[False, wide]


def winsorize(values: np.ndarray, count: int) -> np.ndarray:
    """Replace the `count` highest and lowest values by extrapolated ones, unless that many rows share them."""
    present = np.flatnonzero(~np.isnan(values))
    count = min(count, len(present) // 4)
    if count < 2:
        return values
    winsorized, order = values.copy(), present[np.argsort(values[present], kind="stable")]
    for sign, outward in ((1, order), (-1, order[::-1])):
        tail = sign * values[outward[-3 * count :]]
        extremes, edge = tail[-count:], tail[-count - 1]
        if extremes[0] < extremes[-1]:
            # They go on at the spacing of the values below them, so a far outlier leaves no trace.
            reach = min(edge + (edge - tail[0]), extremes.mean())
            winsorized[outward[-count:]] = sign * np.linspace(edge, reach, count + 1)[1:]
    return winsorized
