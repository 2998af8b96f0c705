"""Calendars: the parts of dates, dates that are split over columns, clock times such as 1435, and price endings."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.stats import chisquare, f_oneway, rankdata

from tree_assets.constraints.discovery.sample import FEW_VALUES, MIN_SUPPORT, NEARLY_ALL, Evidence, Sample
from tree_assets.constraints.enforcement.repairs import Cycle, Inequality, Season
from tree_assets.frames.naming import has_word
from tree_assets.rules.tree import Call, Expression, Name, call, constant
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.kinds.numbers import Number

LEAP_YEAR = constant(2000)
_MAX_DATES = 8
_PERIODS = {"month": 365.25, "day": 30.5, "weekday": 7.0, "time": 1.0}  # These are in days, in the order applied.
_COMMON_ENDING = 0.15
_SIGNIFICANCE = 1e-4
_SEASONAL_CORRELATION = 0.25
_BINS = {"month": (1, 13, 12), "day": (1, 29, 28), "weekday": (1, 8, 7), "time": (0, 1, 24)}


def date_columns(sample: Sample) -> list[Name]:
    """List the dates and timestamps."""
    return [Name(column.name) for column in sample.measured if column.kind in ("date", "datetime")][:_MAX_DATES]


def clock_columns(sample: Sample) -> list[str]:
    """Name the whole numbers that are times of day, whose last two digits never reach 60."""
    clocks = []
    for column in _whole_numbers(sample, 0, 2400):
        hours, minutes = np.divmod(sample.values[column][~np.isnan(sample.values[column])], 100)
        is_spread = len(np.unique(hours)) >= 4 and np.mean(hours > 0) > 0.8 and np.mean(minutes % 50 > 0) > 0.2
        if is_spread and len(hours) >= 2 * MIN_SUPPORT and np.mean(minutes < 60) > 0.995:
            clocks.append(column)
    return clocks


def split_dates(evidence: Evidence) -> list[tuple[Expression, Expression, Expression]]:
    """Find the (year, month, day) columns that always form a date, unless a date column has the same days.

    Where no column holds the year, a leap year stands in for it.
    """
    full, found = evidence.full, list[tuple[Expression, Expression, Expression]]()
    years, places = _whole_numbers(full, 1800, 2200), list(full.columns).index
    months = [name for name in _whole_numbers(full, 1, 12) if full.cardinality[name] >= 4]
    days = [name for name in _whole_numbers(full, 1, 31) if np.nanmax(full.values[name]) >= 30]
    for day in days[:_MAX_DATES]:
        if any(_agree(full, Name(day), call("day", date)) for date in date_columns(full)):
            continue
        for month in sorted(months, key=lambda name: abs(places(name) - places(day)))[:3]:
            year = Name(min(years, key=lambda name: abs(places(name) - places(month)))) if years else LEAP_YEAR
            lengths, cells = full.evaluate(call("days_in_month", year, Name(month))), full.values[day]
            by_chance = np.sum(cells[:, None][:2000] > lengths[:200]) / 200 * max(len(full) / 2000, 1)
            if not np.any(cells > lengths) and (by_chance >= 8 or (has_word(day, "day") and has_word(month, "month"))):
                found.append((year, Name(month), Name(day)))
                break
    return found


def calendar_formulas(search: Sample) -> Iterator[Comparison]:
    """Propose the columns that equal a part of a date, or the whole years or months between two."""
    dates = date_columns(search)
    parts = ("year", "month", "day", "weekday", "day_of_year", "hour", "minute", "time", "floor")
    expressions = [call(part, date) for date in dates for part in parts]
    for a, b in permutations(dates, 2):
        expressions += [call(span, a, b) for span in ("years", "months")]
        expressions += [call(part, b) - call(part, a) for part in ("year", "floor")]
        expressions += [call("floor", (b - a) / constant(length)) for length in (1, 7, 365, 365.25)]
    names = [Name(column.name) for column in search.measured]
    cells = np.array([search.evaluate(name) for name in names])
    for expression in expressions:
        differences = np.abs(cells - search.evaluate(expression))
        equal, compared = np.sum(differences < 1e-6, axis=1), np.sum(~np.isnan(differences), axis=1)
        for place in np.flatnonzero(equal >= np.maximum(0.9 * compared, MIN_SUPPORT)):
            if names[place].name not in expression.names:
                yield search.rule(names[place], "==", expression)


def calendar_parts(sample: Sample, dates: list[Expression]) -> list[Expression]:
    """List the parts of these dates that vary, for other columns to be looked up by."""
    parts = [call(part, date) for date in dates for part in ("weekday", "month", "hour")]
    return [part for part in parts if np.ptp(np.nan_to_num(sample.evaluate(part), nan=1.0)) > 1]


def calendar_cycles(full: Sample, date: Expression, used: str) -> Iterator[tuple[Cycle, float]]:
    """Yield the parts of a date to model, each with its period in days.

    The month, the weekday and the time of day are modelled if the dates span several of their periods, since other
    columns may follow them. The day of the month is if it is uneven, or if the text `used` of other constraints has it.
    """
    days = full.evaluate(date)
    days = days[~np.isnan(days)]
    if len(np.unique(days)) <= 2 * FEW_VALUES:
        return
    span, is_split = np.subtract(*np.quantile(days, [0.99, 0.01])), isinstance(date, Call)
    for part, period in _PERIODS.items():
        rule = full.rule(call(part, date))
        column = rule.measured[rule.solvable[0]]
        is_finer = column.step / column.rule_unit < period / (2 if part == "weekday" else 3)
        if span > 1.5 * period and is_finer and (part == "weekday" or not is_split):
            cycle = Cycle(part=rule, limits=full.limits(column.name))
            if part != "day" or cycle.text in used or _recurs_each_month(full, date):
                yield cycle, period


def _recurs_each_month(full: Sample, date: Expression) -> bool:
    """Test whether the same days of each month are busy, by an analysis of variance of the daily counts.

    Pearson's test would take a few busy dates for that. The month and the day would then let the model remember them.
    """
    months = constant(12) * call("year", date) + call("month", date)
    counts = pd.crosstab(full.evaluate(months), full.evaluate(call("day", date)))
    roots = np.sqrt(counts.reindex(columns=np.arange(1.0, 29), fill_value=0).to_numpy() + 3 / 8)  # after Anscombe
    residuals = roots - roots.mean(axis=1, keepdims=True)
    return len(roots) > 1 and bool(f_oneway(*residuals.T).pvalue < _SIGNIFICANCE)


def seasons(full: Sample, date: Expression) -> Iterator[Season]:
    """Yield the yearly cosine that a number follows most closely, if one does and the dates span most of a year."""
    rule, days = full.rule(call("day_of_year", date)), full.evaluate(date)
    waves = np.exp(2j * np.pi * rule.left_side(full.values) / 365.25)
    harmonics = [0j]
    for column in full.measured:
        rows = ~np.isnan(full.values[column.name] + days)
        is_other = isinstance(column, Number) and full.cardinality[column.name] > FEW_VALUES
        if is_other and rows.sum() >= 10 * MIN_SUPPORT and np.subtract(*np.quantile(days[rows], [0.99, 0.01])) > 300:
            ranks = rankdata(full.values[column.name][rows])
            trend = np.polynomial.Polynomial.fit(days[rows], ranks, 1)(days[rows])
            harmonics.append(np.sqrt(2) * np.mean((ranks - trend) * waves[rows]) / (ranks.std() + 1e-9))
    if abs(strongest := max(harmonics, key=abs)) > _SEASONAL_CORRELATION:
        yield Season(day_of_year=rule, peak=round(float(np.angle(strongest)) * 365.25 / (2 * np.pi)))


def digit_cycles(full: Sample, clocks: list[str]) -> Iterator[tuple[Cycle, float]]:
    """Yield the last two digits of each clock time, and of each amount that favours an ending such as 99 or .95."""
    for column in full.measured:
        if isinstance(column, Number) and column.decimals in (0, 2):
            period = 100 * column.resolution
            if column.name in clocks or _has_endings(np.round(full.values[column.name] / column.resolution)):
                part = full.rule(call("mod", Name(column.name), constant(period)))
                yield Cycle(part=part, limits=full.limits(column.name)), period


def _has_endings(numbers: np.ndarray) -> bool:
    """Tell whether whole numbers spread over many hundreds, and many of them end in the same two uneven digits."""
    distinct, counts = np.unique(numbers[numbers > 0], return_counts=True)
    if len(distinct) <= 2 * FEW_VALUES or np.subtract(*np.quantile(numbers[numbers > 0], [0.75, 0.25])) < 500:
        return False
    endings, weights = (distinct % 100).astype(int), np.minimum(counts, 0.01 * counts.sum() + 1)
    shares = np.bincount(endings, weights, minlength=100) / weights.sum()
    return bool(shares[(np.arange(100) % 10 > 0) & (np.arange(100) % 25 > 0)].max() > _COMMON_ENDING)


def calendar_ranges(evidence: Evidence, dates: list[Expression], clocks: list[str]) -> Iterator[Inequality]:
    """Yield the days of the week and the hours that dates keep to, and that a clock's minutes stay below 60."""
    search, test = evidence.search, evidence.test
    rules = [search.rule(call("mod", Name(name), constant(100)), "<", constant(60)) for name in clocks]
    for date in dates:
        for part, first, last in (("weekday", 1, 7), ("hour", 0, 23)):
            cells = search.evaluate(call(part, date))
            if len(np.unique(cells[~np.isnan(cells)])) >= 3 and len(np.unique(search.evaluate(date))) > FEW_VALUES:
                for sign, edge, end in ((">=", np.nanmin(cells), first), ("<=", np.nanmax(cells), last)):
                    if edge != end and search.is_shared(cells == edge, date.names):
                        rules.append(search.rule(call(part, date), sign, constant(edge)))
    yield from (Inequality(rule=rule) for rule in rules if rule.violated(test.values).mean() < (1 - NEARLY_ALL) / 10)


def _whole_numbers(sample: Sample, low: int, high: int) -> list[str]:
    names = [name for name, column in sample.columns.items() if isinstance(column, Number) and column.decimals == 0]
    present = [name for name in names if sample.cardinality[name]]
    return [name for name in present if low <= np.nanmin(sample.values[name]) <= np.nanmax(sample.values[name]) <= high]


def _agree(sample: Sample, first: Expression, second: Expression) -> bool:
    differences = sample.evaluate(first - second)
    return np.sum(differences == 0) >= NEARLY_ALL * np.count_nonzero(~np.isnan(differences))


def is_uneven(sample: Sample, cycle: Cycle) -> bool:
    """Test whether a part of a date is far from uniform, by Pearson's test. Last digits are known to be."""
    if (name := next(cycle.part.left.find(Call)).function) not in _BINS:
        return True
    (low, high, bins), cells = _BINS[name], cycle.measure(sample.values)
    counts = np.histogram(cells[cells < high], bins, (low, high))[0] + 1e-9
    return bool(chisquare(counts).pvalue < _SIGNIFICANCE)
