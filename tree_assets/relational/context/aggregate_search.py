"""The search for the aggregate of its children that a parent's column equals, in a database or in histories."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.predicates import TIMES, Predicates
from tree_assets.constraints.discovery.sample import Sample
from tree_assets.relational.context.attributes import Attribute
from tree_assets.relational.context.discovery import MIN_EXPECTED_VIOLATIONS, holds
from tree_assets.relational.context.totals import Aggregate, Function, differs, in_units_of
from tree_assets.rules.tree import ONE, Expression, Name, call, constant
from tree_assets.schema.declared.conditional import Conditional, values_of
from tree_assets.schema.entities import holder_codes
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import MeasuredColumn
from tree_assets.schema.table import Schema

_PARENTS, _ROWS = 500, 20_000
_SCREENED = 16  # parents, of whom most must obey a total before the others are asked
_MAX_FACTORS, _MAX_DISCOUNTED, _MAX_RATES, _MAX_CONDITIONS = 12, 6, 3, 24
_MAX_STATES = 8  # of a column whose values may decide which children count


class Children(NamedTuple):
    """The rows that may be aggregated."""

    parents: np.ndarray  # the position of each row's parent, or a negative number
    terms: list[Attribute]
    frame: Callable[[], pd.DataFrame]  # gives the values of the terms, which most searches never need to join
    subjects: np.ndarray
    inherited: set[str]  # the terms that only repeat a column of the parent


class Match(NamedTuple):
    """A column that equals an aggregate, with the parent's `other` column added to it or taken from it."""

    column: MeasuredColumn
    aggregate: Aggregate
    sign: str
    other: MeasuredColumn | None
    slack: float  # the error that each child adds, where its own part is rounded


def possible_totals(schema: Schema, table: pd.DataFrame) -> list[Measured]:
    """The columns of a table of parents that are worth a search."""
    free = (column for column in schema.measured if not (column.declared.unique or schema.is_ignored([column.name])))
    return [column for column in free if column.name in table and table[column.name].nunique() > 1]


def match_totals(
    table: pd.DataFrame, targets: list[Measured], children: Children, min_count: int, rng: np.random.Generator
) -> Iterator[Match]:
    """Find the simplest aggregate that each of the `targets` equals in nearly all rows of the parents' `table`."""
    parents, terms = children.parents, children.terms
    counts = np.bincount(parents[parents >= 0], minlength=1)
    chosen = rng.permutation(np.flatnonzero(counts))[:_PARENTS]
    chosen = chosen[: max(np.searchsorted(np.cumsum(counts[chosen]), _ROWS), 3 * _SCREENED)]
    if counts[chosen].sum() < len(chosen) + MIN_EXPECTED_VIOLATIONS:  # With only children, a sum is the child's value.
        return
    places = pd.Index(chosen).get_indexer(parents)
    rows = np.argsort(places, kind="stable")[np.sum(places < 0) :]
    starts, sizes = np.cumsum(counts[chosen]) - counts[chosen], counts[chosen]
    frame = children.frame().iloc[rows]
    values = values_of(frame, [term.column for term in terms])
    columns = {term.name: term.column for term in terms}
    sample = Sample(columns, values, children.subjects[rows], min_count, holder_codes(frame, columns))
    kept = {c.name: c.to_numbers(table[c.name].iloc[chosen]) / c.rule_unit for c in targets}
    options = [(target, sign, other) for target in targets for sign, other in _addends(target, targets)]
    wanted = np.array([kept[t.name] - {"+": 1, "-": -1}[sign] * (kept[o.name] if o else 0) for t, sign, o in options])
    # This is looser than any total allows, so that the screen loses none.
    margins = np.array([[max(t.resolution / t.rule_unit, t.kind == "date")] for t, *_ in options]) * (1 + 2 * sizes)
    margins, order, found = margins + 1e-6 * np.abs(wanted), rng.permutation(len(chosen)), set[str]()
    for aggregate in _aggregates(terms, children.inherited, sample, frame, rng):
        result = _reduced(aggregate.function, aggregate.terms(values, len(rows)), starts)
        is_near = np.abs(wanted[:, :_SCREENED] - result[:_SCREENED]) <= margins[:, :_SCREENED]
        is_near |= np.isnan(wanted[:, :_SCREENED] + result[:_SCREENED])
        for place in np.flatnonzero(is_near.mean(axis=1) > 0.7):
            target, sign, other = options[place]
            column, added = cast(MeasuredColumn, target), kept[target.name] - wanted[place]
            added = np.nan_to_num(added) + (0 * kept[other.name] if other else 0)
            is_product = aggregate.function == "sum" and len(aggregate.expression.names) > 1
            # A slack for rounding that is as wide as the column's spread would let any sum pass.
            is_rounded = is_product and 2 * column.resolution * sizes.mean() < pd.Series(kept[column.name]).std()
            for slack in [0.0, 2 * column.resolution][: 1 + is_rounded] if target.name not in found else ():
                is_wrong = (
                    differs(
                        column,
                        kept[column.name] * column.rule_unit,
                        in_units_of(column, computed + added),
                        slack * sizes,
                    )
                    | (np.isnan(kept[column.name]) != np.isnan(computed + added))
                    for computed in (result, result[order])
                )
                if (aggregate.function == "sum" or not other) and holds(*is_wrong):
                    found.add(column.name)
                    yield Match(column, aggregate, sign, cast(MeasuredColumn | None, other), slack)
                    break


def _reduced(function: Function, terms: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Aggregate the terms of each parent, which are adjacent from its start."""
    is_term = ~np.isnan(terms)
    counts = np.add.reduceat(is_term, starts, dtype=float)
    if function in ("min", "max"):
        return (np.fmin if function == "min" else np.fmax).reduceat(terms, starts)
    sums = np.add.reduceat(np.where(is_term, terms, 0), starts)
    return counts if function == "count" else sums if function == "sum" else sums / np.where(counts, counts, np.nan)


def _aggregates(
    terms: list[Attribute], inherited: set[str], sample: Sample, frame: pd.DataFrame, rng: np.random.Generator
) -> Iterator[Aggregate]:
    """The candidates, the simplest first, and those of the child's own columns before those of its other parents."""
    terms, named = sorted(terms, key=lambda term: len(term.path)), {term.name: term for term in terms}
    measured = [term for term in terms if isinstance(term.column, Measured) and sample.cardinality[term.name]]
    simple = [Aggregate("count", ONE, [])]
    for term in (term for term in measured if term.name not in inherited):
        functions: list[Function] = ["min", "max"] if term.column.kind in TIMES else ["sum", "mean", "min", "max"]
        simple += [Aggregate(function, Name(term.name), [term]) for function in functions]
    yield from simple
    numbers = [term.name for term in measured if term.column.kind not in TIMES][:_MAX_FACTORS]
    for expression in _products(numbers, sample):
        yield Aggregate("sum", expression, [named[name] for name in dict.fromkeys(expression.names)])
    predicates = Predicates(sample, frame, [], np.arange(len(frame)), None, rng)
    columns = (term.column for term in terms if not term.path and term.name not in inherited)
    states = [c for c in columns if sample.cardinality[c.name] <= _MAX_STATES or np.isnan(sample.values[c.name]).any()]
    tests = [test for test in predicates.values_of(states) if predicates.is_state(test)][:_MAX_CONDITIONS]
    for test in {test.is_true.tobytes(): test for test in (*map(predicates.negated, tests), *tests)}.values():
        where, tested = [Conditional([], test.predicate)], named[test.predicate.columns[0].name]
        for aggregate in (found for found in simple if not any(term.path for term in found.attributes)):
            yield replace(aggregate, attributes=[*aggregate.attributes, tested], where=where)


def _products(names: Sequence[str], sample: Sample) -> Iterator[Expression]:
    """What a line may cost: an amount, or a price times a quantity, with its rates or with an amount added to it."""
    highest = {name: np.nanmax(np.abs(sample.values[name])) for name in names}
    fractions = [name for name in names if 0 < highest[name] < 1][:_MAX_RATES]
    percents = sorted((name for name in names if 1 <= highest[name] <= 100), key=sample.cardinality.__getitem__)
    rates = [*map(Name, fractions), *(Name(name) / constant(100) for name in percents[:_MAX_RATES])]
    pairs = [Name(first) * Name(second) for first, second in combinations(names, 2)]
    yield from pairs
    for base, count in product([*map(Name, names), *pairs], (1, 2)):
        for chosen in combinations([rate for rate in rates if rate.names[0] not in base.names], count):
            is_alike = len({type(rate) for rate in chosen}) == 1
            for signs in (["-", "+"] if count == 1 else ["-+", "+-", "--"]) if is_alike else ():
                expression = base
                for sign, rate in zip(signs, chosen, strict=True):
                    expression *= call(sign, ONE, rate)
                yield expression
    for first, second in combinations(names[:_MAX_DISCOUNTED], 2):
        for third, sign in product((name for name in names[:_MAX_DISCOUNTED] if name not in (first, second)), "-+"):
            yield call(sign, Name(first) * Name(second), Name(third))


def _addends(target: Measured, targets: list[Measured]) -> list[tuple[str, Measured | None]]:
    """What may be added to a sum: nothing, or another of the parent's numbers, such as the postage."""
    others = [other for other in targets[:_MAX_FACTORS] if other is not target and other.kind == target.kind]
    return [("+", None), *(product("+-", others) if target.kind not in TIMES else ())]
