"""The conditional of a numeric field: first its value type, and then its value, if the type leaves that open.

The types are: missing; a value drawn directly; a change from an anchor, such as the previous row; each exact formula.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tree_assets.constraints.enforcement.lookup import GroupRanges
from tree_assets.generators.autoregressive.conditional.bisection import Bisection
from tree_assets.generators.autoregressive.conditional.calendar import Calendar, closures
from tree_assets.generators.autoregressive.conditional.classifier import Classifier
from tree_assets.generators.autoregressive.conditional.examples import Examples
from tree_assets.generators.autoregressive.conditional.features import Features
from tree_assets.generators.autoregressive.conditional.formulas import (
    MAX_SPREAD,
    Formula,
    differences,
    find_anchor,
    find_floors,
    find_formulas,
    point_masses,
)
from tree_assets.learning.quantiles import winsorize
from tree_assets.schema.kinds.catalogue import MeasuredColumn
from tree_assets.schema.kinds.times import Date, Datetime

MISSING, VALUE, CHANGE, FIRST_FORMULA = range(4)
_MAX_TERM_RATIO = 1e12
_MAX_DRAWS = 8  # attempts at a time that falls in a closure, or that its calendar moves out of bounds
_LEFT_OUT = -1  # the type of a row that is not learned from


@dataclass(frozen=True)
class NumberConditional:
    """Draws a field's numbers. `known` holds the row's cells so far and then its context, (columns, rows)."""

    column: MeasuredColumn
    limits: tuple[float, float]  # of the numbers that are drawn. A formula may go beyond them.
    anchor: int | None  # the column of `known` that changes are counted from
    never_falls: bool  # whether a value is always at least its anchor
    formulas: list[Formula]
    types: Classifier
    values: Bisection | None
    changes: Bisection | None
    calendar: Calendar | None
    floors: list[int] = field(default_factory=list)  # the columns of `known` that a value is never below
    ceilings: list[int] = field(default_factory=list)
    closures: list[tuple[float, float]] = field(default_factory=list)  # the intervals that a time may not fall in
    value_calendar: Calendar | None = None  # for values drawn directly, with weeks counted from the earliest time
    group: int | None = None  # the column of `known` on which the number's range and decimals depend
    ranges: GroupRanges | None = None

    @classmethod
    def fit(
        cls,
        column: MeasuredColumn,
        numbers: np.ndarray,
        before: int | None,
        terms: list[int],
        known: np.ndarray,
        examples: Examples,
    ) -> Self:
        """Fit it to a number for each row.

        `before` is the column of `known` with the field's previous value, and `terms` are the columns in the same
        units.
        """
        present = np.flatnonzero(~np.isnan(numbers))
        if not len(present):
            return cls.constant(column, examples, None)
        values = numbers[present]
        known_present = known[:, present]
        entities = examples.entities[present]
        # In floats, the difference from a far larger number would round every value away.
        largest = _MAX_TERM_RATIO * (np.abs(values).max() or np.inf)
        terms = [term for term in terms if not (np.abs(known_present[term]) > largest).any()]
        anchor = _anchor(column, values, known_present, before, terms)
        starts = [start for start in dict.fromkeys([before, anchor]) if start is not None]
        formulas = find_formulas(column, values, known_present, terms, starts, entities, examples.min_count)
        types = np.full(len(numbers), MISSING)
        types[present] = _types(column, values, known_present, anchor, formulas, entities, examples.min_count)
        anchors, is_value, is_change = _anchors(known, anchor), types == VALUE, types == CHANGE
        winsorized, kept = winsorize(values, entities, examples.min_count), types != _LEFT_OUT
        if not kept.any():
            return cls.constant(column, examples, before)
        bisection = Bisection.fit(numbers[is_value], examples[is_value]) if is_value.any() else None
        free = is_value & _between_knots(bisection, numbers) if bisection else is_value
        return cls(
            column,
            (float(winsorized.min()), float(winsorized.max())),
            anchor,
            anchor is not None and not (numbers < anchors).any(),
            formulas,
            Classifier.fit(types[kept], examples[kept], _possible(known, anchors, formulas)[:, kept]),
            bisection,
            Bisection.fit(differences(numbers, anchors)[is_change], examples[is_change]) if is_change.any() else None,
            Calendar.fit(column, numbers[is_change], anchors[is_change], examples[is_change]),
            find_floors(values, known_present, terms),
            find_floors(-values, -known_present, terms),
            closures(column, winsorized, entities, examples.min_count),
            Calendar.fit(column, numbers[free], _origin(column, winsorized.min(), free.sum()), examples[free]),
        )

    @classmethod
    def constant(cls, column: MeasuredColumn, examples: Examples, source: int | None) -> Self:
        """The conditional that repeats a column of `known`, or is always missing if there is no such `source`."""
        code, formulas = (MISSING, []) if source is None else (FIRST_FORMULA, [Formula([source], [])])
        return cls(column, (0, 0), None, False, formulas, Classifier.fit(np.array([code]), examples), None, None, None)

    def sample(self, known: np.ndarray, features: Features, rng: np.random.Generator) -> np.ndarray:
        """Draw a number for each row, rounded as the source rounds."""
        anchors, numbers = _anchors(known, self.anchor), np.full(len(features), np.nan)
        limits, allowed = np.array(self.limits, float)[:, None].repeat(len(anchors), 1), self._allowed(known, anchors)
        if self.ranges:
            limits = np.clip(self.ranges.limits_of(known[self.group]), *limits)
        if self.never_falls:
            limits[0] = np.fmax(limits[0], anchors)
        floor, ceiling = self._bounds(known)
        limits = np.clip(limits, floor, ceiling)
        types = self.types.sample(features, rng, allowed)
        for code, formula in enumerate(self.formulas, FIRST_FORMULA):
            numbers[types == code] = formula.evaluate(known)[types == code]
        if self.values and len(rows := np.flatnonzero(types == VALUE)):
            numbers[rows] = self._values(self.values, features[rows], limits[:, rows], rng)
        rows = np.flatnonzero((types == CHANGE) & ~np.isnan(anchors))
        for _ in range(_MAX_DRAWS):
            if self.changes and len(rows):
                numbers[rows] = self._changed(self.changes, features[rows], anchors[rows], limits[:, rows], rng)
                rows = rows[self._is_closed(numbers[rows])]
        if self.ranges:
            rounded = self.ranges.rounded(numbers, known[self.group])
            fits = (floor <= rounded) & (rounded <= ceiling) & ~(self.never_falls & (rounded < anchors))
            numbers = np.where(fits & (types < FIRST_FORMULA), rounded, numbers)
        return self.column.rounded(numbers)

    def _values(
        self, values: Bisection, features: Features, limits: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        drawn = values.sample(features, limits, rng)
        if not self.value_calendar:
            return drawn
        rows = np.flatnonzero(_between_knots(values, drawn))
        for _ in range(_MAX_DRAWS):
            if not len(rows):
                break
            times, origin = self.column.rounded(drawn[rows]), _origin(self.column, self.limits[0], len(rows))
            moved = self.value_calendar.redraw(self.column, times, origin, self.limits[1], features[rows], rng)
            fits = (np.clip(moved, *limits[:, rows]) == moved) & ~self._is_closed(moved)
            drawn[rows[fits]], rows = moved[fits], rows[~fits]
        return drawn

    def _is_closed(self, times: np.ndarray) -> np.ndarray:
        return (np.searchsorted(np.ravel(self.closures), times) % 2 == 1) & ~np.isin(times, self.closures)

    def _changed(
        self, changes: Bisection, features: Features, anchors: np.ndarray, limits: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        drawn = self.column.rounded(anchors + changes.sample(features, limits - anchors, rng))
        return (
            self.calendar.redraw(self.column, drawn, anchors, self.limits[1], features, rng) if self.calendar else drawn
        )

    def _bounds(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.fmax.reduce(known[self.floors], initial=-np.inf), np.fmin.reduce(known[self.ceilings], initial=np.inf)

    def _allowed(self, known: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        allowed = _possible(known, anchors, self.formulas)
        if self.values and self.never_falls:
            allowed[VALUE] = ~(anchors > self.values.highest)
        floor, ceiling = self._bounds(known)
        for code, formula in enumerate(self.formulas, FIRST_FORMULA):
            value = self.column.rounded(formula.evaluate(known))
            allowed[code] &= (floor <= value) & (value <= ceiling)
            if formula.constant and not self.never_falls:  # A counter may run on, but no month follows the twelfth.
                allowed[code] &= np.clip(value, *self.limits) == value
        return allowed


def _anchor(
    column: MeasuredColumn, values: np.ndarray, known: np.ndarray, before: int | None, terms: list[int]
) -> int | None:
    """The column of `known` from which changes are measured, if there is one.

    A monotone number is measured from its previous value, and a date from another date. A term that the number stays
    far closer to takes precedence, as a deadline does for the day of handing in.
    """
    changes = values - _anchors(known, before)
    if before is not None and (changes > 0).any() != (changes < 0).any():
        rows = np.flatnonzero(~np.isnan(changes))
        other_terms = [term for term in terms if term != before]
        closer = find_anchor(changes[rows], known[:, rows] - known[before, rows], other_terms, MAX_SPREAD)
        return before if closer is None else closer
    return find_anchor(values, known, terms, 2 if isinstance(column, Date | Datetime) else MAX_SPREAD)


def _anchors(known: np.ndarray, anchor: int | None) -> np.ndarray:
    return np.full(known.shape[1], np.nan) if anchor is None else known[anchor]


def _between_knots(values: Bisection, numbers: np.ndarray) -> np.ndarray:
    """Mask the numbers that are interpolated, and so ignore the calendar. A value that many rows share is a knot."""
    return ~np.isin(numbers, values.quantiles.values)


def _origin(column: MeasuredColumn, earliest: float, rows: int) -> np.ndarray:
    """The day before the earliest time, as each row's anchor."""
    return np.full(rows, earliest - column.rule_unit)


def _types(
    column: MeasuredColumn,
    values: np.ndarray,
    known: np.ndarray,
    anchor: int | None,
    formulas: list[Formula],
    entities: np.ndarray,
    min_count: int,
) -> np.ndarray:
    """The type of each value.

    A point mass, such as the day of a mailing, is drawn directly, since a drawn change would miss it.
    """
    types = np.where(np.isnan(_anchors(known, anchor)), VALUE, CHANGE)
    for code, formula in reversed(list(enumerate(formulas, FIRST_FORMULA))):
        types[formula.matches(column, values, known)] = code
    if len(rows := np.flatnonzero(types == CHANGE)):
        types[rows[np.isin(values[rows], point_masses(values[rows], entities[rows], min_count))]] = VALUE
    # A distribution that was fitted to a few entities would give their values away.
    for code in (VALUE, CHANGE):
        if len(np.unique(entities[types == code])) < min_count:
            types[types == code] = _LEFT_OUT
    return types


def _possible(known: np.ndarray, anchors: np.ndarray, formulas: list[Formula]) -> np.ndarray:
    """Whether each type's inputs are known in each row, as (types, rows)."""
    always = np.ones(len(anchors), bool)
    return np.array([always, always, ~np.isnan(anchors), *(~np.isnan(formula.evaluate(known)) for formula in formulas)])
