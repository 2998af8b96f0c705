"""Finding the values, the empty cells and the formulas that a category or a threshold forces."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.sample import FEW_VALUES, MIN_SUPPORT, Evidence, Sample, roundest
from tree_assets.constraints.discovery.screening import partial_formulas
from tree_assets.constraints.enforcement.equation import Equation
from tree_assets.rules.tree import Name, constant
from tree_assets.schema.declared.comparison import Comparison, precision
from tree_assets.schema.declared.conditional import Conditional, Match, Predicate
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.numbers import Number

_MAX_ATOMS, _MAX_THRESHOLDED = 600, 40
_MIN_EXPECTED = 12  # Chance would break the rule in this many rows of each half.
_DIRTY = 0.015  # Real rows may break it at this fraction of that rate.
_EDGE_ROWS, _SHARP = 20, 0.5  # Just past a threshold, this fraction of the rows must differ as they do overall.
_CONDITIONS_PER_VALUE = 3


def implications(evidence: Evidence, frame: pd.DataFrame, equations: list[Equation]) -> list[Conditional]:
    """Find the rules `if condition then column == value`, and then those with a formula, each the strongest first.

    A condition is a value of another column, or a range of a number. Each must account for rows that the stronger
    conditions for the same value do not. `frame` supplies the text of the categories. `equations` are those
    found so far, and a condition is sought for each that holds in some rows only.
    """
    search, test = evidence.search, evidence.test
    atoms = list(_atoms(search, frame))
    truth = np.array([atom.is_true(search.values) for atom in atoms], bool).reshape(len(atoms), len(search))
    kept = np.sort(np.argsort(np.abs(truth.mean(axis=1) - 0.5), kind="stable")[:_MAX_ATOMS])
    atoms, truth = [atoms[place] for place in kept], truth[kept]
    values = [atom for atom in atoms if not _is_negated(atom)]
    formulas = partial_formulas(search, values, [equation.rule for equation in equations if equation.is_invariant])
    related = [set(formula.names) for formula in formulas]
    formulas += [found.rule for found in equations if found.fit == "partial" and set(found.names) not in related]
    consequences = [*values, *formulas]
    if not consequences:
        return []
    success = np.array([consequence.is_true(search.values) for consequence in consequences])
    failure = np.array([consequence.violated(search.values) for consequence in consequences])
    proposals = [
        *_by_atoms(atoms, truth, consequences, failure),
        *_by_ranges(search, consequences, success, failure),
    ]
    found: list[tuple[float, Conditional]] = []
    explained: dict[str, list[np.ndarray]] = {}
    for _, conditions, consequence in sorted(proposals, key=lambda proposal: -proposal[0]):
        rule, earlier = Conditional(conditions, consequence), explained.setdefault(consequence.text, [])
        is_circular = any(consequence.columns[0].name == condition.columns[0].name for condition in conditions)
        if len(earlier) < (FEW_VALUES if has_formula(rule) else _CONDITIONS_PER_VALUE) and not is_circular:
            applies, fails = rule.applies(test.values), consequence.violated(test.values)
            rows = applies & consequence.is_true(test.values)
            expected = np.sum(rows & ~np.any(earlier, axis=0)) * fails.mean()
            is_tested = has_formula(rule) or rows.sum() >= 0.8 * applies.sum()  # An operand may often be empty.
            is_confirmed = is_tested and np.sum(applies & fails) <= _DIRTY * expected
            if expected >= _MIN_EXPECTED and is_confirmed and test.is_shared(rows):
                earlier.append(rows)
                found.append((expected, rule))
    return [rule for _, rule in sorted(found, key=lambda pair: (has_formula(pair[1]), -pair[0]))]


def has_formula(rule: Conditional) -> bool:
    """Tell whether the consequence relates several columns."""
    return len(rule.consequence.columns) > 1


def _atoms(sample: Sample, frame: pd.DataFrame) -> Iterator[Predicate]:
    """Yield the simplest tests: for a common value of a column, or for an empty cell, and some of their negations."""
    for name, column in sample.columns.items():
        if MIN_SUPPORT <= np.isnan(sample.values[name]).sum() <= len(sample) - MIN_SUPPORT:
            yield from (Match(column, None), Match(column, None, negated=True))
        if isinstance(column, Invented) or sample.cardinality[name] < 2:
            continue
        if not isinstance(column, Measured):
            yield from sample.common_categories(name, frame[name].head(100_000), MIN_SUPPORT)
        elif isinstance(column, Number):
            common = list(sample.common_values(name, MIN_SUPPORT))
            masses = common if sample.cardinality[name] <= FEW_VALUES else sample.point_masses[name]
            yield from (sample.rule(Name(name), "==", constant(mass)) for mass in masses)
            if sample.cardinality[name] > 2:
                yield from (sample.rule(Name(name), "!=", constant(mass)) for mass in masses[:1])


def _is_negated(atom: Predicate) -> bool:
    return atom.negated if isinstance(atom, Match) else atom.sign == "!="


Proposal = tuple[float, list[Predicate], Predicate]


def _by_atoms(
    atoms: list[Predicate], truth: np.ndarray, consequences: list[Predicate], failure: np.ndarray
) -> Iterator[Proposal]:
    broken = truth.astype(np.float32) @ failure.T.astype(np.float32)
    expected = np.outer(truth.sum(axis=1), failure.mean(axis=1))
    for i, j in np.argwhere((expected >= _MIN_EXPECTED) & (broken <= _DIRTY * expected)):
        # A value is preferred to a range that holds the same rows.
        yield expected[i, j] * 1.01, [atoms[i]], consequences[j]


def _by_ranges(
    sample: Sample, consequences: list[Predicate], truth: np.ndarray, failure: np.ndarray
) -> Iterator[Proposal]:
    """For each number and consequence, find the longest range of the number in which the consequence never fails."""
    columns = [c for c in sample.measured if sample.cardinality[c.name] > 4 and c.kind in ("number", "decimal")]
    rates = failure.mean(axis=1)
    for column in columns[:_MAX_THRESHOLDED] if consequences else ():
        cells = sample.values[column.name]
        order = np.argsort(cells)[: np.count_nonzero(~np.isnan(cells))]
        cells, fails = cells[order], failure[:, order]
        # A failure spoils all the rows that have its value.
        first, after = (np.searchsorted(cells, cells, side).astype(np.int16) for side in ("left", "right"))
        starts = np.maximum.accumulate(fails * after, axis=1)
        lengths = np.where(after == np.arange(1, len(cells) + 1), after - starts, 0)
        stops = lengths.argmax(axis=1) + 1
        for j in np.flatnonzero(lengths.max(axis=1) * rates >= _MIN_EXPECTED):
            start, stop = int(starts[j, stops[j] - 1]), int(stops[j])
            edges = [fails[j, max(start - _EDGE_ROWS, 0) : start], fails[j, stop : stop + _EDGE_ROWS]]
            is_sharp = all(edge.mean() >= _SHARP * max(rates[j], 0.5) for edge in edges if len(edge))
            expected = truth[j, order[start:stop]].sum() * rates[j]
            if is_sharp and expected >= _MIN_EXPECTED and first[stop - 1] > start and stop - start < len(cells):
                yield expected, _range(sample, column, order, start, stop), consequences[j]


def _range(sample: Sample, column: Measured, order: np.ndarray, start: int, stop: int) -> list[Predicate]:
    """Bound the rows `order[start:stop]` by round numbers, each chosen from a stretch that several entities span."""
    cells, conditions = sample.values[column.name], []

    def inside(rows: np.ndarray) -> float:
        firsts = np.flatnonzero(~pd.Series(sample.holders_of(column.name)[rows[: len(rows) // 2]]).duplicated())
        return float(cells[rows[firsts[: sample.min_count][-1]]])

    if start:
        conditions.append(_threshold(sample, column, cells[order[start - 1]], inside(order[start:stop]), (">=", ">")))
    if stop < len(order):
        conditions.append(_threshold(sample, column, cells[order[stop]], inside(order[start:stop][::-1]), ("<", "<=")))
    return [*conditions]


def _threshold(sample: Sample, column: Measured, outside: float, inside: float, signs: tuple[str, str]) -> Comparison:
    """Put a round threshold between two values, with whichever of the `signs` admits more rows."""
    low, high = sorted((outside, inside))
    step = min(float(precision(column, np.array(high))), high - low)
    numbers = roundest(min(low + step, high), high, outside), roundest(low, max(high - step, low), outside)
    rules = [
        sample.rule(Name(column.name), sign, constant(number)) for sign, number in zip(signs, numbers, strict=True)
    ]
    return max(rules, key=lambda rule: rule.is_true(sample.values).sum())
