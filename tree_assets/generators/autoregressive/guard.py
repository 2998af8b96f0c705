"""Keeping denial constraints while families are drawn, by ruling out the values that would break one.

A constraint is due at the last of its fields to be drawn. A summary of the whole family is not known until its last
row, so until then it is an interval, and a value is ruled out only if no later rows could mend the constraint.
"""

from collections import Counter
from dataclasses import replace
from itertools import product
from typing import cast

import numpy as np

from tree_assets.generators.autoregressive.conditional.features import Features
from tree_assets.generators.autoregressive.conditional.numbers import NumberConditional
from tree_assets.generators.autoregressive.conditional.rows import FieldModel
from tree_assets.learning.codec import Codec
from tree_assets.rules.tree import Name
from tree_assets.schema.declared.comparison import Comparison, Values
from tree_assets.schema.declared.conditional import Conditional
from tree_assets.schema.declared.denial import Denial, Summary

_CANDIDATES, _MAX_CODES = 8, 64  # A value that is ruled out is drawn so often again, and then so many codes are tried.
_UNBOUNDED = 1e12


class RunningSummary:
    """A summary of each family's rows so far."""

    def __init__(self, summary: Summary, families: int, codec: Codec) -> None:
        self._summary, self._seen = summary, Counter[tuple[int, float]]()
        fields = (field for field in codec.fields if field.column in summary.argument.names)
        is_rising = summary.function == "sum" and not any(getattr(field, "negative", False) for field in fields)
        self._never_falls = summary.function == "max" or (is_rising and isinstance(summary.argument, Name))
        self._counts, self._totals = np.zeros(families), np.full(families, np.nan)

    def add(self, families: np.ndarray, values: Values) -> None:
        """Add a row to each of these families."""
        terms = self._summary.terms(values, len(families))
        if self._summary.function == "repeats":
            self._seen.update(zip(families[~np.isnan(terms)].tolist(), terms[~np.isnan(terms)].tolist(), strict=True))
        else:
            self._counts[families], self._totals[families] = self._with(families, terms)

    def interval(self, families: np.ndarray, values: Values, left: np.ndarray) -> list[np.ndarray]:
        """Its value for the next row of these families, or the lowest and highest that the rows `left` could give."""
        summary = self._summary
        if not summary.reads_row:
            return [
                left if summary.scope == "later" else summary.finished(self._counts[families], self._totals[families])
            ]
        terms = summary.terms(values, len(families))
        if summary.function == "repeats":
            counts = (self._seen.get(pair, 0) for pair in zip(families.tolist(), terms.tolist(), strict=True))
            return [np.fromiter(counts, float, len(terms)) + 0 * terms]
        so_far = summary.finished(*self._with(families, terms))
        if summary.function == "count":
            return [so_far, so_far + left] if summary.columns else [so_far + left]
        lowest = np.fmax(so_far, -_UNBOUNDED) if self._never_falls else -_UNBOUNDED
        highest = np.fmin(so_far, _UNBOUNDED) if summary.function == "min" else _UNBOUNDED
        return [np.where(left > 0, bound, so_far) for bound in (lowest, highest)]

    def _with(self, families: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        function, totals = self._summary.function, self._totals[families]
        if function == "previous":
            totals = np.where(np.isnan(terms) & bool(self._summary.where), totals, terms)
        elif function in ("min", "max"):
            totals = (np.fmin if function == "min" else np.fmax)(totals, terms)
        else:
            totals = np.nan_to_num(totals) + np.nan_to_num(terms)
        return self._counts[families] + ~np.isnan(terms), totals


class Guard:
    """The state of some denial constraints in families that are drawn one rank at a time.

    Parameters
    ----------
    denials : list of Denial
    codec : Codec
    drawn : list of int
        The fields, in the order in which they are drawn.
    time : int, optional
        The field in which each row follows the one before. A family ends when that passes a ceiling, since ruling out
        the later times would crowd all its remaining rows against that ceiling.
    lengths : ndarray of shape (families,)
    rng : numpy.random.Generator
    """

    def __init__(
        self,
        denials: list[Denial],
        codec: Codec,
        drawn: list[int],
        time: int | None,
        lengths: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        denials = [*denials, *filter(None, map(Denial.closing, denials))]
        self._denials, self._codec, self._time, self._rng = denials, codec, time, rng
        self._lengths, self._left = lengths, lengths - 1.0
        summaries = {summary.result.name: summary for denial in denials for summary in denial.summaries}
        self._running = {name: RunningSummary(summary, len(lengths), codec) for name, summary in summaries.items()}
        self._due: dict[int, list[Denial]] = {}
        for denial in denials:
            if fields := [field for field in drawn if codec.fields[field].column in denial.row_names]:
                self._due.setdefault(fields[-1], []).append(denial)

    def add(self, families: np.ndarray, cells: np.ndarray, is_kept: np.ndarray) -> None:
        """Pass a row of each of these families. Only those that are kept count as siblings."""
        if self._running:
            values = {name: own[is_kept] for name, own in self._values(self._denials, cells.T).items()}
            for running in self._running.values():
                running.add(families[is_kept], values)
        np.subtract.at(self._left, families, 1)

    def allows(self, families: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Mask the candidates for these families' next rows that break no constraint."""
        return ~self._violated(self._denials, families, cells.T)

    def sample(self, families: np.ndarray, link: FieldModel, known: np.ndarray, features: Features) -> np.ndarray:
        """Draw a field of these families' next rows, among the values that the constraints leave."""
        conditional, due, field = link.conditional, self._due.get(link.field), self._codec.fields[link.field]
        if not due:
            return conditional.sample(known, features, self._rng)
        limits = np.full((2, len(families)), np.nan)
        if isinstance(conditional, NumberConditional):
            limits, at = self._limits(due, families, link.field, known), len(known)
            conditional = replace(
                conditional, floors=[*conditional.floors, at], ceilings=[*conditional.ceilings, at + 1]
            )
        known = np.vstack([known, limits])

        def sample(rows: np.ndarray | slice) -> np.ndarray:
            drawn = conditional.sample(known[:, rows], features[rows], self._rng)
            return np.where(np.isnan(drawn), np.nan, np.fmax(np.fmin(drawn, limits[1, rows]), limits[0, rows]))

        known[link.field] = sample(slice(None))
        if link.field == self._time or not len(rows := np.flatnonzero(self._violated(due, families, known))):
            return known[link.field]
        others = (
            self._rng.permutation(field.cardinality)[:_MAX_CODES] if field.cardinality else [np.nan] * field.missing
        )
        drawn = sample(rows.repeat(_CANDIDATES)).reshape(len(rows), -1)
        candidates = np.hstack([drawn, self._rng.permuted(np.tile(others, (len(rows), 1)), axis=1)])
        tried = known[: len(self._codec.fields), rows.repeat(candidates.shape[1])]
        tried[link.field] = candidates.ravel()
        is_broken = self._violated(due, families[rows].repeat(candidates.shape[1]), tried).reshape(candidates.shape)
        known[link.field, rows] = candidates[np.arange(len(rows)), is_broken.argmin(axis=1)]
        return known[link.field]

    def _values(self, denials: list[Denial], known: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that some constraints read. One that has no field is invented and never empty: it is zero."""
        codec, names = self._codec, {column.name for denial in denials for column in denial.columns}
        fields = {name: codec.field_of(name) for name in names}
        return {
            name: np.zeros(known.shape[1]) if field is None else codec.fields[field].numbers(known[field])
            for name, field in fields.items()
        }

    def _intervals(self, denials: list[Denial], families: np.ndarray, values: Values) -> dict[str, list[np.ndarray]]:
        names = {summary.result.name for denial in denials for summary in denial.summaries}
        return {name: self._running[name].interval(families, values, self._left[families]) for name in names}

    def _violated(self, denials: list[Denial], families: np.ndarray, known: np.ndarray) -> np.ndarray:
        values, is_broken = self._values(denials, known), np.zeros(len(families), bool)
        intervals = self._intervals(denials, families, values)
        for denial in denials:
            names = [summary.result.name for summary in denial.summaries]
            corners = [values | dict(zip(names, ends, strict=True)) for ends in product(*map(intervals.get, names))]  # type: ignore[arg-type]
            is_broken |= _violated_throughout(denial.rule, corners)
        return is_broken

    def _limits(self, due: list[Denial], families: np.ndarray, field: int, known: np.ndarray) -> np.ndarray:
        """The floor and the ceiling that the constraints give a number in each row, (2, rows), or NaN."""
        name, limits = self._codec.fields[field].column, np.full((2, len(families)), np.nan)
        bounds = [denial for denial in due if _is_bound(denial, name)]
        values = self._values(bounds, known) | {name: np.zeros(len(families))}
        values |= {summary: ends[0] for summary, ends in self._intervals(bounds, families, values).items()}
        for denial in bounds:
            comparison = cast(Comparison, denial.rule.consequence)
            floor, ceiling = np.where(denial.rule.applies(values), _solved(comparison, name, values), np.nan)
            limits = np.array([np.fmax(limits[0], floor), np.fmin(limits[1], ceiling)])
        if field == self._time:
            limits[1, self._left[families] + 1 < self._lengths[families]] = np.nan
        return limits


def _violated_throughout(rule: Conditional, corners: list[dict[str, np.ndarray]]) -> np.ndarray:
    """Mask the rows that break a rule wherever its summaries lie in the box with these corners."""
    if not (is_broken := rule.violated(corners[0])).any():
        return is_broken
    is_broken = np.all([is_broken, *map(rule.violated, corners[1:])], axis=0)
    for test in (*rule.conditions, rule.consequence) if corners[1:] else ():
        if isinstance(test, Comparison) and test.sign in ("==", "!="):
            excesses = [test.excess(test.stacked(values)) for values in corners]
            is_broken &= ~((np.min(excesses, axis=0) < 0) & (np.max(excesses, axis=0) > 0))
    return is_broken


def _is_bound(denial: Denial, name: str) -> bool:
    """Whether a constraint limits this number by values that are all known before it is drawn."""
    consequence, tested = denial.rule.consequence, (c.name for test in denial.rule.conditions for c in test.columns)
    return (
        isinstance(consequence, Comparison)
        and consequence.sign != "!="
        and name in (consequence.names[place] for place in consequence.determined)
        and name not in tested
        and not any(summary.reads_row for summary in denial.summaries)
    )


def _solved(comparison: Comparison, name: str, values: Values) -> np.ndarray:
    """The lowest and the highest value of a column at which a comparison holds, (2, rows). NaN is no limit."""
    place, numbers = comparison.names.index(name), comparison.stacked(values)
    edge = comparison.solved(numbers, place, 0.0)
    step = np.maximum(comparison.measured[place].step, 1e-9 * np.abs(edge) + 1e-12)

    def holds(at: np.ndarray) -> np.ndarray:
        numbers[:, place] = at
        return comparison.holds(numbers)

    below, at_edge, above = holds(edge - step), holds(edge), holds(edge + step)
    floor, ceiling = np.where(at_edge, edge, edge + step), np.where(at_edge, edge, edge - step)
    return np.array([np.where(below, np.nan, floor), np.where(above, np.nan, ceiling)])
