"""Finding the columns that are totals of the rows below them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import cast

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.predicates import TIMES, Predicates
from tree_assets.constraints.discovery.sample import NEARLY_ALL, Sample
from tree_assets.relational.context.attributes import Attribute, joined_frame
from tree_assets.relational.context.discovery import MIN_EXPECTED_VIOLATIONS, holds
from tree_assets.relational.context.relations import qualified
from tree_assets.relational.context.totals import Aggregate, Function, Total, differs, in_units_of
from tree_assets.relational.source.description import ForeignKey, Path
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.namespace import Namespace
from tree_assets.rules.tree import ONE, Aggregation, Compare, Expression, Name, call, constant
from tree_assets.schema.declared.conditional import Conditional, conjunction, values_of
from tree_assets.schema.declared.rules import rule_key
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import MeasuredColumn
from tree_assets.schema.table import Schema

_PARENTS, _ROWS = 500, 20_000
_SCREENED = 16  # parents, of whom most must obey a total before the others are asked
_MAX_FACTORS, _MAX_DISCOUNTED, _MAX_RATES, _MAX_CONDITIONS = 12, 6, 3, 24
_MAX_STATES = 8  # of a column whose values may decide which children count


def find_totals(
    namespace: Namespace, key: ForeignKey, inherited: set[str], rng: np.random.Generator
) -> Iterator[Total]:
    """Each column of a private parent that is an aggregate of its children, perhaps with another column added."""
    foreign = namespace.joins.database.foreign_columns(namespace.name)
    terms = [
        term
        for term in namespace.attributes.values()
        if len(term.path) <= 1
        and term.path != (key,)
        and namespace.is_immediate(term.path)
        and term.name not in foreign
    ]
    found = _search(namespace.joins, (key,), None, namespace.schema(key.parent), terms, inherited, rng)
    return _heeded(found, namespace.schema(key.parent), namespace.schema(key.child))


def find_distant_totals(
    joins: JoinIndex, schemas: Mapping[str, Schema], known: set[tuple[str, str]], rng: np.random.Generator
) -> Iterator[Total]:
    """Each column that sums up its table's grandchildren, or the rows below a parent that has only that one row of it.

    `schemas` are those of the tables that are learned, and `known` has each table and column that is a total already.
    """
    database, searches = joins.database, list[tuple[Path, ForeignKey | None]]()
    keys = [key for key in database.foreign_keys if {key.child, key.parent} <= set(schemas) and key.child != key.parent]
    paths: list[Path] = [(key,) for key in keys]
    paths += [(key, up) for key, up in product(keys, keys) if up.child == key.parent and up.parent != key.child]
    holders = [key for key in keys if joins.counts(key).max(initial=0) == 1]
    for path in paths:
        passed = {key.child for key in path}
        searches += [(path, None)] * (len(path) > 1)
        searches += [(path, key) for key in holders if key.parent == path[-1].parent and key.child not in passed]
    for path, holder in searches:
        table, below = holder.child if holder else path[-1].parent, schemas[path[0].child]
        free = replace(schemas[table], columns=[c for c in schemas[table].kept if (table, c.name) not in known])
        terms = [Attribute((), column.name, column) for column in below.kept]
        for total in _heeded(_search(joins, path, holder, free, terms, set(), rng), free, below):
            known = known | {(table, total.column.name)}
            yield total


def with_childless(total: Total, joins: JoinIndex) -> Total:
    """Give the total with `if_childless` set from the real parents that have no children."""
    partials = total.partials(joins)
    rows = ~partials.xs("count", axis=1, level=1).to_numpy().any(axis=1)
    kept = total.column.to_numbers(joins.frames[total.table][total.column.name])[rows]
    computed = total.values(joins, partials)[rows]
    if np.isnan(kept).sum() > len(kept) / 2:
        return replace(total, if_childless="empty")
    is_sum = all(aggregate.function in ("sum", "count") for aggregate in total.aggregates.values())
    is_computed = is_sum and differs(total.column, kept, computed).sum() <= (1 - NEARLY_ALL) * len(kept)
    return total if is_computed else replace(total, if_childless="drawn")


def _heeded(totals: Iterator[Total], *schemas: Schema) -> Iterator[Total]:
    """The totals whose text neither of their tables ignores."""
    return (total for total in totals if not any([rule_key(total.text)] in schema.ignored for schema in schemas))


def _search(
    joins: JoinIndex,
    path: Path,
    holder: ForeignKey | None,
    schema: Schema,
    terms: list[Attribute],
    inherited: set[str],
    rng: np.random.Generator,
) -> Iterator[Total]:
    """Each column of `schema` that is an aggregate of the `terms`, over the rows from which `path` leads to its row."""
    child, table = path[0].child, holder.child if holder else path[-1].parent
    targets = [c for c in schema.measured if not (c.declared.unique or schema.is_ignored([c.name]))]
    targets = [column for column in targets if joins.frames[table][column.name].nunique() > 1]
    if not targets:
        return
    parents = joins.follow(child, path)
    if holder:
        parents = _held(joins, holder, parents)
    counts = np.bincount(parents[parents >= 0], minlength=1)
    chosen = rng.permutation(np.flatnonzero(counts))[:_PARENTS]
    chosen = chosen[: max(np.searchsorted(np.cumsum(counts[chosen]), _ROWS), 3 * _SCREENED)]
    if counts[chosen].sum() < len(chosen) + MIN_EXPECTED_VIOLATIONS:  # With only children, a sum is the child's value.
        return
    places = pd.Index(chosen).get_indexer(parents)
    rows = np.argsort(places, kind="stable")[np.sum(places < 0) :]
    starts, sizes = np.cumsum(counts[chosen]) - counts[chosen], counts[chosen]
    frame = joined_frame(terms, joins, child).iloc[rows]
    values = values_of(frame, [term.column for term in terms])
    sample = Sample({term.name: term.column for term in terms}, values, joins.subjects(child)[rows], joins.min_count)
    kept = {c.name: c.to_numbers(joins.frames[table][c.name].iloc[chosen]) / c.rule_unit for c in targets}
    varied = (target for target in targets if joins.frames[table][target.name].nunique() > 1)
    if not (options := [(target, sign, other) for target in varied for sign, other in _addends(target, targets)]):
        return
    wanted = np.array([kept[t.name] - {"+": 1, "-": -1}[sign] * (kept[o.name] if o else 0) for t, sign, o in options])
    # This is looser than any total allows, so that the screen loses none.
    margins = np.array([[max(t.resolution / t.rule_unit, t.kind == "date")] for t, *_ in options]) * (1 + 2 * sizes)
    margins, order, found = margins + 1e-6 * np.abs(wanted), rng.permutation(len(chosen)), set[str]()
    for aggregate in _aggregates(terms, inherited, sample, frame, rng):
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
                    total = _total(path, holder, column, aggregate, sign, cast(MeasuredColumn | None, other))
                    yield with_childless(replace(total, slack=slack), joins)
                    break


def _held(joins: JoinIndex, holder: ForeignKey, ancestors: np.ndarray) -> np.ndarray:
    """For each of these ancestors, the position of its one child by the key `holder`, or -1."""
    parents, children = joins.parents(holder), np.full(len(joins.frames[holder.parent]) + 1, -1)
    children[parents[parents >= 0]] = np.flatnonzero(parents >= 0)
    return children[ancestors]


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


def _total(
    path: Path,
    holder: ForeignKey | None,
    column: MeasuredColumn,
    aggregate: Aggregate,
    sign: str,
    other: MeasuredColumn | None,
) -> Total:
    """Build `column == aggregate`, with `other` added to it or taken from it."""
    child, table, result = path[0].child, holder.child if holder else path[-1].parent, Name("(all)")
    others = [Attribute((), other.name, replace(other, name=f"{table}.{other.name}"))] if other else []
    formula = call(sign, result, Name(others[0].name)) if others else result
    aggregation = Aggregation(
        aggregate.function,
        aggregate.expression if aggregate.expression.names else Name(child),
        conjunction(aggregate.where),
    )
    right = formula.replaced({result: qualified(aggregation, child, aggregate.attributes)})
    text = str(Compare(Name(f"{table}.{column.name}"), "==", right))
    return Total(path[0], column, formula, {result.name: aggregate}, others, text, further=path[1:], holder=holder)
