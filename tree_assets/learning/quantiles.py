"""A column's quantile function, which is piecewise linear, and the stand-ins for its extreme values.

Neither keeps a value that fewer than `min_count` entities have.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from tree_assets.core.compiled import compiled
from tree_assets.core.records import Array
from tree_assets.schema.entities import count_entities

RANK_MARGIN = 1e-5  # keeps a normal score finite
MAX_KNOTS = 1000
SMOOTHING_ROWS = 32  # between knots. With fewer, the copy would clump wherever the real rows happen to.
_MIN_VALUES_FOR_GAP = 16  # distinct values around a gap, for it to be more than chance
_FAR_OUTLIER = 30  # An excess of this many times the tail's scale is no part of the tail.
_MIN_TAIL_PROBABILITY = 1e-4
_SEARCHED_AT_ONCE = 256


@dataclass(frozen=True)
class Quantiles:
    """The knots of a quantile function."""

    ranks: Array  # increasing from 0 to 1
    values: Array  # increasing; a repeated value stands twice, at the two ends of its ranks

    def value_at(self, ranks: np.ndarray) -> np.ndarray:
        """The quantile at each rank."""
        return interpolate(ranks, self.ranks, self.values)

    def unbounded_value_at(self, ranks: np.ndarray) -> np.ndarray:
        """The quantile at each rank, with the outermost stretches replaced by exponential tails of the same mean.

        A tail never crosses zero, and an extreme value that many entities share stays the limit.
        """
        bounded = self.value_at(ranks)
        values, inner = bounded.copy(), np.flatnonzero((self.ranks > 0) & (self.ranks < 1))
        for start, end in ((inner[0], 0), (inner[-1], -1)) if len(inner) else ():
            survival = (ranks - self.ranks[end]) / (self.ranks[start] - self.ranks[end])
            mean_excess = (self.values[end] - self.values[start]) / 2
            tail = self.values[start] - mean_excess * np.log(np.maximum(survival, _MIN_TAIL_PROBABILITY))
            np.copyto(values, tail, where=(survival < 1) & ((tail < 0) == (bounded < 0)))
        return values

    def ranks_of(self, values: np.ndarray) -> np.ndarray:
        """(2, values): the lowest and highest rank of each, which differ only for a repeated value."""
        # At a knot that stands twice, `interpolate` takes the later one: the mirror image gives the earlier.
        low = interpolate(-values, -self.values[::-1], self.ranks[::-1])
        return np.array([low, interpolate(values, self.values, self.ranks)])


def interpolate(points: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """What `np.interp` gives, several times as fast for points in random order."""
    if len(knots) < 2 or np.size(points) < _SEARCHED_AT_ONCE:
        return np.interp(points, knots, values)
    return _interpolate(np.array(points, float).ravel(), np.array([knots, values], float)).reshape(points.shape)


@compiled(error_model="numpy")
def _interpolate(points: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Bisect for many points in step and without branches, which the processor could not predict. It works in place."""
    knots, values = table[0], table[1]
    for start in range(0, len(points), _SEARCHED_AT_ONCE):
        block = points[start : start + _SEARCHED_AT_ONCE]
        lows, left = np.zeros(len(block), np.uint64), len(knots)
        while left > 1:
            half = np.uint64(left // 2)
            for row in range(len(block)):
                lows[row] += half * np.uint64(knots[lows[row] + half] <= block[row])
            left -= left // 2
        for row in range(len(block)):
            point, low = block[row], np.int64(lows[row])
            if point <= knots[low] or low == len(knots) - 1:
                block[row] = values[low]
            else:
                slope = (values[low + 1] - values[low]) / (knots[low + 1] - knots[low])
                block[row] = slope * (point - knots[low]) + values[low]
    return points


def value_counts(values: np.ndarray, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values, and how many rows and how many entities have each."""
    distinct, inverse, rows = np.unique(values, return_inverse=True, return_counts=True)
    return distinct, rows, count_entities(inverse, entities)


def fit_quantiles(values: np.ndarray, entities: np.ndarray, min_count: int) -> Quantiles:
    """Place a knot at each value that enough entities share, and at intervals between.

    `values` must be winsorized, since the lowest and the highest are knots as they are.
    """
    distinct, rows, people = value_counts(values, entities)
    is_common = (people >= max(min_count, 2)) & (rows >= len(values) // MAX_KNOTS)
    high = np.cumsum(rows) / len(values)
    low = np.r_[0, high[:-1]]
    is_knot = is_common | _spaced(np.cumsum(people), max(min_count, 2))
    is_knot[[0, -1]] = True
    is_gap = _gaps(distinct, is_knot)
    is_knot |= np.r_[is_gap, False] | np.r_[False, is_gap]
    is_exact = is_common.copy()
    is_exact[[0, -1]] = True
    knots = np.where(is_exact, distinct, _moving_average(distinct, is_gap | is_common[1:] | is_common[:-1], min_count))
    is_knot &= ~np.isnan(knots)
    middle = np.r_[0, ((low + high) / 2)[1:-1], 1][: len(distinct)]
    ends = np.column_stack([np.where(is_common, low, middle), np.where(is_common, high, middle)])[is_knot]
    integrals = np.interp(ends, np.r_[0, high], np.r_[0, np.cumsum((high - low) * (distinct - distinct[0]))])
    knots = np.maximum.accumulate(knots[is_knot])
    knots += ~is_exact[is_knot] * _mean_preserving_shifts(ends, knots - distinct[0], integrals)
    return Quantiles(ends.ravel(), np.repeat(knots, 2))


def winsorize(values: np.ndarray, entities: np.ndarray, count: int) -> np.ndarray:
    """Replace the values of the `count` highest and lowest entities by stand-ins, unless they all share one value.

    The stand-ins lie within the real range. They have the sum of the values that they replace, unless that sum would
    reveal an outlier.
    """
    present, winsorized = np.flatnonzero(~np.isnan(values)), values.copy()
    order = present[np.argsort(values[present], kind="stable")]
    for sign, inward in ((1, order[::-1]), (-1, order)):
        peak_rows = inward[~pd.Index(entities[inward]).duplicated()]
        peaks = sign * values[peak_rows]
        size = min(count, max(len(peaks) // 4, 2))
        if 2 <= size < len(peaks) - 2 and peaks[size - 1] < peaks[0]:
            edge = peaks[size]
            tail_scale = max(edge - peaks[min(3 * size, len(peaks)) - 1], (edge - peaks[len(peaks) // 2]) / 10)
            beyond = inward[sign * values[inward] >= edge]
            beyond = beyond[np.isin(entities[beyond], entities[peak_rows[: size + 1]])]
            excesses = _stand_in_excesses(sign * values[beyond] - edge, entities[beyond], tail_scale)
            winsorized[beyond] = sign * (edge + excesses)
    return winsorized


def _stand_in_excesses(excesses: np.ndarray, entities: np.ndarray, tail_scale: float) -> np.ndarray:
    """Replace decreasing excesses over a threshold by evenly spaced ones with the same sum, under a dominance rule.

    The entity that contributes most, and any far outlier, together count for no more than the other entities do, plus
    `tail_scale`. Beyond that, their size leaves no trace.
    """
    largest = np.bincount(codes := np.unique(entities, return_inverse=True)[1], excesses).argmax()
    is_dominant = np.isin(codes, [largest, *codes[excesses > _FAR_OUTLIER * tail_scale]])
    allowed = excesses[~is_dominant].sum() + tail_scale
    if excesses[is_dominant].sum() > allowed:
        excesses = np.where(is_dominant, np.minimum(excesses, allowed / is_dominant.sum()), excesses)
    if not (mean := excesses.mean()):
        return excesses
    # The size-biased mean lies between the mean and the maximum, so the highest stand-in stays below the real maximum.
    half_range = min((excesses / excesses.sum() @ excesses - mean) / 2, mean)
    return np.linspace(mean + half_range, mean - half_range, len(excesses))


def _mean_preserving_shifts(ends: np.ndarray, knots: np.ndarray, integrals: np.ndarray) -> np.ndarray:
    """How far to move each knot so that the mean is kept, since straight lines between knots lie above a heavy tail.

    `ends` has the lowest and highest rank of each knot, and `integrals` the real quantile function's integral up to
    them. No knot moves more than a third of the way to its neighbour.
    """
    widths, rises = ends[1:, 0] - ends[:-1, 1], np.diff(knots) / 3
    errors = integrals[1:, 0] - integrals[:-1, 1] - widths * (knots[1:] + knots[:-1]) / 2
    shifts = (np.r_[0, errors] + np.r_[errors, 0]) / np.maximum(np.r_[0, widths] + np.r_[widths, 0], 1e-12)
    return np.clip(shifts, -np.r_[0, rises], np.r_[rises, 0])


def _spaced(cumulative: np.ndarray, min_count: int) -> np.ndarray:
    """Which values get a knot, from the running count of entities. Knots are closer in the tails, which curve most."""
    total = int(cumulative[-1])
    spacing = max(min_count, total // MAX_KNOTS, min(int(total**0.5), SMOOTHING_ROWS))
    tails = min_count * 2 ** np.arange(int(np.log2(spacing / min_count)) + 1)
    marks = np.r_[tails, np.arange(spacing, total - spacing // 2, spacing), total - tails]
    return np.bincount(np.searchsorted(cumulative, np.clip(marks, 0, total)), minlength=len(cumulative)) > 0


def _gaps(distinct: np.ndarray, is_knot: np.ndarray) -> np.ndarray:
    """Mask the values that are followed by a gap of over a third of the distance between two knots, as a mode is."""
    knots = np.flatnonzero(is_knot)
    steps = np.diff(knots)
    is_wide = np.diff(distinct) > np.repeat(np.diff(distinct[knots]), steps) / 3
    return is_wide & np.repeat(steps >= _MIN_VALUES_FOR_GAP, steps)


def _moving_average(distinct: np.ndarray, is_break: np.ndarray, width: int) -> np.ndarray:
    """The mean of `width` neighbouring values with no break between them, or NaN where there are not so many."""
    bounds = np.r_[0, np.flatnonzero(is_break) + 1, len(distinct)]
    first, stop = (np.repeat(edges, np.diff(bounds)) for edges in (bounds[:-1], bounds[1:]))
    starts = np.clip(np.arange(len(distinct)) - width // 2, first, np.maximum(stop - width, first))
    sums = sum(distinct.take(starts + offset, mode="clip") / width for offset in range(min(width, len(distinct))))
    return np.where(stop - first >= width, sums, np.nan)


def normal_scores(ranks: np.ndarray) -> np.ndarray:
    """Φ⁻¹ of ranks from 0 to 1."""
    return ndtri(np.clip(ranks, RANK_MARGIN, 1 - RANK_MARGIN)).astype(np.float32)
