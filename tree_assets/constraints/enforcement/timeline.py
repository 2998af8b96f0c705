"""Times that never repeat, and that keep a regular step, business days and opening hours.

A tick is one step. A slot is a tick on which a row may fall, so a Monday's slot follows a Friday's in business days.
A timeline holds how many slots go unused up to each stretch of rows, and no row's own time.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tree_assets.core.records import Array
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import MeasuredColumn

_MAX_KNOTS, _MAX_BINS = 1_000, 7 * 24 * 60
_JITTER = 0.1  # of a regular step
_REGULAR = 0.98  # of the gaps are multiples of a regular step
_CLOSED = 0.2  # A part of the week is closed if it has less than this fraction of the usual rows.


@dataclass(frozen=True)
class Timeline:
    """Lays out distinct times like the real ones.

    Attributes
    ----------
    column : Measured
    origin, step : float
        The time of tick 0, and the length of a tick.
    width : int
        The ticks in a bin. The bins make up a week or a day, and repeat.
    capacities : ndarray of shape (bins,)
        The slots in each bin.
    minor : list of float
        The values of a second column that divides each time, as a month does a year. They multiply the slots.
    rows : int
    spare : ndarray of shape (knots,)
        At evenly spaced rows, the slot less the row's rank. Each is the mean of several rows.
    """

    column: MeasuredColumn
    origin: float
    step: float
    width: int
    capacities: Array
    minor: list[float]
    rows: int
    spare: Array

    @classmethod
    def fit(cls, column: MeasuredColumn, times: np.ndarray, min_count: int) -> tuple[Self, np.ndarray]:
        """Fit it to `times`, (rows, one or two columns), of which none is empty. Also give each row's slot."""
        distinct, places = np.unique(times[:, 0], return_inverse=True)
        step = _step(column, np.diff(distinct))
        ticks = np.cumsum(np.r_[0, np.maximum(np.round(np.diff(distinct) / step), 1)]).astype(np.int64)
        shift = round(ticks[:min_count].mean())
        if column.kind == "datetime":  # The bins start on the hour.
            shift -= int((distinct[0] + shift * step) % 3600 // step)
        width, capacities = _week(column, step, ticks - shift, min_count)
        cycles, offsets = np.divmod(ticks - shift, width * len(capacities))
        bins, starts = offsets // width, np.cumsum(capacities) - capacities
        slots = (cycles * capacities.sum() + starts[bins] + offsets % width * (capacities[bins] / width)).astype(int)
        minor, parts = np.unique(times[:, 1:].sum(axis=1), return_inverse=True)
        slots = slots[places] * len(minor) + parts
        used = np.unique(slots)
        stretches = np.array_split(used - np.arange(len(used)), np.clip(len(used) // (2 * min_count), 1, _MAX_KNOTS))
        spare, origin = np.array([stretch.mean() for stretch in stretches]), float(distinct[0] + shift * step)
        timeline = cls(column, origin, step, width, capacities, [], len(used), spare)
        return replace(timeline, minor=minor.tolist() * (times.shape[1] > 1)), slots

    @property
    def expected_repeats(self) -> float:
        """How many of the rows would repeat an earlier time, were each drawn by itself."""
        rows = self.rows / len(self.spare)
        filled = rows / (rows + np.diff(self.spare))
        return float(rows * np.sum(1 + np.expm1(-filled) / filled))

    def consecutive(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The first so many slots of a copy, in order. More than the real rows go on past their end."""
        rows = self.rows / len(self.spare)
        ranks = np.sort((np.arange(count) // rows + rng.random(count)) * rows)
        rate = np.median(np.diff(self.spare)) / rows if len(self.spare) > 1 else 0
        spare = np.interp(ranks, self._ranks(self.rows), self.spare) + rate * np.maximum(ranks - self.rows, 0)
        return np.arange(count) + np.round(spare).astype(np.int64)

    def spread(self, ranks: np.ndarray, count: int) -> np.ndarray:
        """The slots at these fractional ranks among `count` rows, which fill the real range before they pass it."""
        spare = self.spare + self._ranks(self.rows) - self._ranks(count)
        spare = np.minimum(np.maximum.accumulate(spare), max(spare[0], spare[-1]))
        return (np.floor(ranks) + np.round(np.interp(ranks, self._ranks(count), spare))).astype(np.int64)

    def times(self, slots: np.ndarray) -> np.ndarray:
        """The time of each slot, as (slots, one or two columns). It is NaN beyond the column's limits."""
        slots, parts = np.divmod(slots, len(self.minor) or 1)
        cycles, offsets = np.divmod(slots, self.capacities.sum())
        ends = np.cumsum(self.capacities)
        bins = np.searchsorted(ends, offsets, "right")
        within = np.floor((offsets - ends[bins] + self.capacities[bins]) * (self.width / self.capacities[bins]))
        ticks = (cycles * len(self.capacities) + bins) * self.width + within
        times = self.column.rounded(self.origin + ticks * self.step)
        times = np.where(self.column.within_limits(times), times, np.nan)
        return np.column_stack([times, np.array(self.minor)[parts]]) if self.minor else times[:, None]

    def _ranks(self, count: int) -> np.ndarray:
        return np.linspace(0, count, len(self.spare))


def _step(column: Measured, gaps: np.ndarray) -> float:
    """The usual gap, if nearly all gaps are about multiples of it, and otherwise the finest that the column allows."""
    finest = column.step or 1e-6 * float(np.median(gaps))
    multiples = gaps / np.quantile(gaps, 0.5, method="lower")
    is_regular = (np.abs(multiples - np.round(multiples)) <= _JITTER) & (multiples > 0.5)
    if is_regular.mean() < _REGULAR or np.median(gaps) < 1.5 * finest:
        return finest
    return float(gaps[is_regular].sum() / np.round(multiples[is_regular]).sum())


def _week(column: Measured, step: float, ticks: np.ndarray, min_count: int) -> tuple[int, np.ndarray]:
    """Find the finest pattern of a week, or else of a day, that there are enough rows to see."""
    day, span = column.rule_unit / step, np.ptp(ticks) + 1
    patterns = ((7 * day, 1), (day, 1), (7 * day, day / 24), (day, day / 24))
    for cycle, width in patterns if column.kind in ("date", "datetime") else ():
        if not (width % 1 == (cycle / width) % 1 == 0 and 1 < cycle / width <= _MAX_BINS and span >= 2 * cycle):
            continue
        counts = np.bincount(ticks % int(cycle) // int(width), minlength=int(cycle / width))
        usual = np.median(counts[counts > 0])
        if usual >= (min(min_count, span // cycle) if width == 1 else 2 * min_count):
            # Scattered events are more frequent in some hours than in others, whereas a regular series fills its hours.
            weights = counts / counts.max() if width > 1 and usual < width / 2 else counts > _CLOSED * usual
            return int(width), np.round(width * weights).astype(np.int64)
    return 1, np.ones(1, np.int64)
