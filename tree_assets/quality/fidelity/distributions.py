"""Each column's chart, as fractions of rows. No rare category names a bar, and no extreme value sets an axis."""

import math
from datetime import timedelta

import numpy as np
import pandas as pd

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.measures import Bar, Distribution, Histogram
from tree_assets.quality.ranks import sorted_observed
from tree_assets.tables.kinds.base import Measured
from tree_assets.tables.kinds.times import DAY, Date, Datetime, Duration

MAX_BARS = 7
MAX_BINS = 30
POINT_MASS = 0.5  # a value that this fraction of the rows have gets a bar of its own, or it would flatten the histogram
TAIL = 0.01
_AXIS_CHARACTERS = 48


def distributions(encoder: OrdinalEncoder, real: np.ndarray, copy: np.ndarray, min_count: int) -> list[Distribution]:
    """A chart of each column, which shows no value that fewer than `min_count` real rows have."""
    found = []
    for column, *sides in zip(encoder.columns, real.T, copy.T, strict=True):
        if isinstance(column, Measured):
            bars, histogram = _numbers(column, sides, min_count)
        else:
            bars, histogram = _categories(encoder.categories[column.name], sides, min_count), None
        empty = _bar("empty", [np.isnan(side) for side in sides], is_value=False)
        found.append(Distribution(column.name, [bar for bar in (*bars, empty) if bar.real or bar.synthetic], histogram))
    return found


def _categories(counts: pd.Series, sides: list[np.ndarray], min_count: int) -> list[Bar]:
    shown = counts[counts >= min_count].index[:MAX_BARS]
    return _bars(dict(enumerate(shown)), sides)


def _numbers(column: Measured, sides: list[np.ndarray], min_count: int) -> tuple[list[Bar], Histogram | None]:
    values, counts = np.unique(sorted_observed(sides[0]), return_counts=True)
    common = counts >= min_count
    point_masses = values[common & (counts >= POINT_MASS * len(sides[0]))]
    histogram = None
    if len(values) > MAX_BARS:
        histogram = _histogram(
            column, [np.where(np.isin(side, point_masses), np.nan, side) for side in sides], min_count
        )
    if histogram:
        return _bars({value: f"exactly {_label(column, value)}" for value in point_masses}, sides)[:-1], histogram
    commonest = np.sort(values[common][np.argsort(-counts[common], kind="stable")[:MAX_BARS]])
    return _bars({value: _label(column, value) for value in commonest}, sides), None


def _bars(labels: dict[float, str] | dict[int, str], sides: list[np.ndarray]) -> list[Bar]:
    """A bar for each of these values, and a last one for all others."""
    bars = [_bar(label, [side == value for side in sides]) for value, label in labels.items()]
    others = [~np.isnan(side) & ~np.isin(side, list(labels)) for side in sides]
    return [*bars, _bar("others" if bars else "filled", others, is_value=False)]


def _bar(label: str, chosen: list[np.ndarray], is_value: bool = True) -> Bar:
    return Bar(label, is_value, float(chosen[0].mean()), float(chosen[1].mean()))


def _histogram(column: Measured, sides: list[np.ndarray], min_count: int) -> Histogram | None:
    """Its edges are round numbers well inside the real values. The first and last bins hold all that lies beyond."""
    ordered = sorted_observed(sides[0])
    hidden = max(min_count, int(TAIL * len(ordered)))
    if len(ordered) <= 2 * hidden or (low := ordered[hidden]) == (high := ordered[-hidden - 1]):
        return None
    bins = np.clip(3 * len(ordered) ** (1 / 3), 6, MAX_BINS)
    step = _round_step(max((high - low) / bins, column.resolution))
    multiples = np.arange(math.ceil(low / step), math.floor(high / step) + 1)
    # A hair below each edge, since 0.3 as written is less than 3 times 0.1.
    edges = (multiples - 1e-6) * step
    real, copy = (
        np.bincount(np.searchsorted(edges, sorted_observed(side)), minlength=len(edges) + 1) for side in sides
    )
    ticks = _ticks(column, multiples, step)
    return Histogram((real / len(sides[0])).tolist(), (copy / len(sides[1])).tolist(), ticks)


def _round_step(least: float) -> float:
    """The next step of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def _ticks(column: Measured, multiples: np.ndarray, step: float) -> list[tuple[int, str]]:
    """Labels for as many of the edges as there is room for."""
    for every in (1, 2, 5, 10, 20):
        places = np.flatnonzero(multiples % every == 0).tolist()
        ticks = [(index + 1, _label(column, multiples[index] * step, step)) for index in places]
        if sum(len(label) + 2 for _, label in ticks) <= _AXIS_CHARACTERS:
            break
    return ticks


def _label(column: Measured, number: float, step: float = 0) -> str:
    if isinstance(column, Date):
        return str(np.datetime64(int(number), "D"))
    if isinstance(column, Datetime):
        moment = str(column.wall_clock(np.array([number]))[0].astype("datetime64[s]"))
        return moment[:10] if step >= DAY / 2 else moment.replace("T", " ")
    if isinstance(column, Duration):
        return ("-" if number < 0 else "") + str(timedelta(seconds=abs(number)))
    scale, suffix = (1e6, "M") if step >= 1e5 else (1e3, "k") if step >= 1e3 else (1, "")
    return f"{number / scale:.12g}{suffix}" if number else "0"
