"""Each column's chart, as fractions of rows. No bar shows a rare category, and no extreme value sets an axis."""

import math
from datetime import timedelta

import numpy as np
import pandas as pd

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.measures import Bar, Distribution, Histogram
from tree_assets.quality.ranks import sorted_observed
from tree_assets.schema.entities import count_entities
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.times import DAY, Date, Datetime, Duration

MAX_BARS = 7
MAX_BINS = 30
POINT_MASS = 0.5  # a value in this fraction of the rows gets a separate bar, or it would flatten the histogram
TAIL = 0.01
_AXIS_CHARACTERS = 44
_TIME_UNITS = (60, 3600, DAY)


def distributions(
    encoder: OrdinalEncoder, real: np.ndarray, copy: np.ndarray, entities: np.ndarray, min_count: int
) -> list[Distribution]:
    """A chart of each column, which shows no value that fewer than `min_count` of the real rows' `entities` have."""
    charts = []
    for column, *sides in zip(encoder.columns, real.T, copy.T, strict=True):
        codes, values = pd.factorize(sides[0], sort=True)
        counts = pd.Series(np.bincount(codes[codes >= 0]), values)
        common = counts[count_entities(codes, entities) >= min_count].sort_values(ascending=False, kind="stable")
        if isinstance(column, Measured):
            bars, histogram = _numbers(column, sides, common, entities, min_count)
        else:
            texts = encoder.categories[column.name]
            shown = [code for code in common.index if code < len(texts)][:MAX_BARS]
            bars, histogram = _bars({code: texts[int(code)] for code in shown}, sides), None
        empty = _bar("empty", [np.isnan(side) for side in sides], is_value=False)
        charts.append(
            Distribution(column.name, [bar for bar in (*bars, empty) if bar.real or bar.synthetic], histogram)
        )
    return charts


def _numbers(
    column: Measured, sides: list[np.ndarray], common: pd.Series, entities: np.ndarray, min_count: int
) -> tuple[list[Bar], Histogram | None]:
    """The chart of a numeric column. `common` has the row count of each value that may be shown, largest first."""
    point_masses = common.index[common >= POINT_MASS * len(sides[0])]
    rest = [np.where(np.isin(side, point_masses), np.nan, side) for side in sides]
    if pd.Series(sides[0]).nunique() > MAX_BARS and (span := _inner_range(rest[0], entities, min_count)):
        bars = _bars({value: f"exactly {_label(column, value)}" for value in point_masses}, sides)
        return bars[:-1], _histogram(column, rest, *span)
    return _bars({value: _label(column, value) for value in sorted(common.index[:MAX_BARS])}, sides), None


def _inner_range(values: np.ndarray, entities: np.ndarray, min_count: int) -> tuple[float, float] | None:
    """The range without the tails and without `min_count` entities at each end, or None if nothing is left."""
    by_entity = pd.Series(values).groupby(entities)
    lows, highs = (sorted_observed(ends.to_numpy()) for ends in (by_entity.min(), by_entity.max()))
    if len(lows) <= 2 * min_count:
        return None
    low, high = np.nanquantile(values, [TAIL, 1 - TAIL], method="nearest")
    low, high = max(low, lows[min_count]), min(high, highs[-min_count - 1])
    return (low, high) if low < high else None


def _bars(labels: dict[float, str], sides: list[np.ndarray]) -> list[Bar]:
    """A bar for each of these values, and a last one for all others."""
    bars = [_bar(label, [side == value for side in sides]) for value, label in labels.items()]
    remaining = [~np.isnan(side) & ~np.isin(side, list(labels)) for side in sides]
    return [*bars, _bar("others" if bars else "filled", remaining, is_value=False)]


def _bar(label: str, chosen: list[np.ndarray], is_value: bool = True) -> Bar:
    return Bar(label, is_value, float(chosen[0].mean()), float(chosen[1].mean()))


def _histogram(column: Measured, sides: list[np.ndarray], low: float, high: float) -> Histogram:
    """A histogram whose edges are round numbers from `low` to `high`. The end bins hold all that lies beyond."""
    bins = np.clip(3 * np.isfinite(sides[0]).sum() ** (1 / 3), 6, MAX_BINS)
    min_step = max((high - low) / bins, column.resolution)
    units = _TIME_UNITS if isinstance(column, Datetime | Duration) else ()
    unit = max((unit for unit in units if unit <= 2 * min_step), default=1)
    step = unit * _round_step(max(min_step / unit, 1) if unit > 1 else min_step)
    multiples = np.arange(math.ceil(low / step), math.floor(high / step) + 1)
    # Each edge is lowered very slightly, since 0.3 as written is less than 3 times 0.1.
    edges = (multiples - 1e-6) * step
    real, copy = (
        np.bincount(np.searchsorted(edges, sorted_observed(side)), minlength=len(edges) + 1) for side in sides
    )
    ticks = _ticks(column, multiples, step)
    return Histogram((real / len(sides[0])).tolist(), (copy / len(sides[1])).tolist(), ticks)


def _round_step(min_step: float) -> float:
    """The next step of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step * (1 - 1e-9))


def _ticks(column: Measured, multiples: np.ndarray, step: float) -> list[tuple[int, str]]:
    """Labels for as many of the edges as there is room for: the roundest, or else the first and the last."""
    ticks = [(index + 1, _label(column, multiple * step, step)) for index, multiple in enumerate(multiples)]
    for every in (1, 2, 5, 10):
        kept = [tick for tick, multiple in zip(ticks, multiples, strict=True) if multiple % every == 0]
        room = _AXIS_CHARACTERS * every / (len(ticks) + 1)
        if len(kept) > 1 and all(len(label) + 2 <= room for _, label in kept):
            return kept
    return ticks[:1] + ticks[1:][-1:]


def _label(column: Measured, number: float, step: float = 0) -> str:
    if isinstance(column, Date):
        return str(np.datetime64(int(number), "D"))
    if isinstance(column, Datetime):
        moment = str(column.wall_clock(np.array([number]))[0].astype("datetime64[s]"))
        return moment[: 10 if step >= DAY else 16 if step >= 60 else None].replace("T", " ")
    if isinstance(column, Duration):
        return ("-" if number < 0 else "") + str(timedelta(seconds=abs(number)))
    scale, suffix = (1e6, "M") if step >= 1e5 else (1e3, "k") if step >= 1e3 else (1, "")
    return f"{number / scale:.12g}{suffix}" if number else "0"
