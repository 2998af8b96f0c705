"""Finding the values that a child repeats, the totals that a parent keeps, and the dates that follow each other."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, permutations, product
from typing import cast

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.sample import NEARLY_ALL
from tree_assets.relational.context.attributes import Attribute
from tree_assets.relational.context.relations import (
    Aggregate,
    Function,
    InheritedColumn,
    Rule,
    Total,
    differs,
    in_rule_units,
    in_units_of,
    qualified,
)
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import matching_groups, repeats
from tree_assets.relational.source.namespace import Namespace
from tree_assets.rules.evaluation import evaluate
from tree_assets.rules.tree import ONE, Aggregation, Compare, Name, call
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.declared.conditional import Conditional
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column, MeasuredColumn
from tree_assets.schema.kinds.invented import Invented

MIN_EXPECTED_VIOLATIONS = 8  # rows that would break a relation if its columns were unrelated
_ROWS, _PARENTS = 3_000, 500
_MAX_FACTORS, _MAX_DISCOUNTED = 10, 6  # the columns that products are made of
_TIMES = ("date", "datetime")


def find_inherited_columns(namespace: Namespace, rng: np.random.Generator) -> Iterator[InheritedColumn]:
    """Each column that equals one of an ancestor's in nearly all rows, and is empty where that is."""
    joins, name = namespace.joins, namespace.name
    rows = rng.permutation(len(joins.frames[name]))[:_ROWS]
    paths = [path for path in namespace.paths.values() if namespace.is_immediate(path)]
    sources = [source for path in paths for source in namespace.of(path)]
    joined = [source.series(joins, name).iloc[rows] for source in sources]
    texts = [set(values.dropna().head(_ROWS).map(_loosely)) for values in joined]
    for column in namespace.schema(name).kept:
        cells = joins.frames[name][column.name].iloc[rows]
        examples = set(cells.dropna().head(20).map(_loosely))
        for source, values, known in zip(sources, joined, texts, strict=True):
            if examples & known and not _is_row_identifier(joins, name, column, source):
                has_parent = joins.follow(name, source.path)[rows] >= 0
                left, right = matching_groups(cells[has_parent].to_frame(), values[has_parent].to_frame())
                is_ignored = namespace.schema(name).is_ignored([column.name])
                if not is_ignored and _holds(left != right, left != np.roll(right, 1)):
                    yield InheritedColumn(name, column.name, source)
                    break


def find_orders(namespace: Namespace, known: list[Attribute], of_parent: list[Attribute]) -> Iterator[Rule]:
    """Find each inequality between a date that is `known` before a key is drawn and a date of that key's parent."""
    joins, name = namespace.joins, namespace.name
    dates = (
        [date for date in side if date.column.kind in _TIMES and not date.is_derived] for side in (known, of_parent)
    )
    for (row_date, parent_date), sign in product(product(*dates), (">=", "<=")):
        comparison = Comparison(
            Name(row_date.name), sign, Name(parent_date.name), [row_date.column, parent_date.column]
        )
        numbers = np.column_stack(
            [side.column.to_numbers(side.series(joins, name)) for side in (row_date, parent_date)]
        )
        numbers = np.random.default_rng(0).permutation(numbers[~np.isnan(numbers).any(axis=1)])
        unrelated = np.column_stack([numbers[:, 0], np.roll(numbers[:, 1], 1)])
        if _holds(~comparison.holds(numbers), ~comparison.holds(unrelated)):
            yield Rule(name, Conditional([], comparison), [row_date, parent_date])


def find_totals(
    namespace: Namespace, key: ForeignKey, inherited: set[str], rng: np.random.Generator
) -> Iterator[Total]:
    """Each column of a private parent that is an aggregate of its children, perhaps with another column added."""
    joins, name, parents = namespace.joins, namespace.name, namespace.joins.parents(key)
    targets = [
        column
        for column in namespace.of((key,))
        if isinstance(column.column, Measured) and not column.column.declared.unique
    ]
    chosen = np.sort(rng.permutation(np.flatnonzero(joins.counts(key)))[:_PARENTS])
    rows = np.flatnonzero(np.isin(parents, chosen))
    if (
        not targets or len(rows) < len(chosen) + MIN_EXPECTED_VIOLATIONS
    ):  # With only children, a sum is just the child's value.
        return
    of_parents = {
        column.name: in_rule_units(column, column.from_parent().series(joins, key.parent))[chosen] for column in targets
    }
    terms = [term for term in namespace.attributes.values() if _is_term(namespace, term, key)]
    values = {term.name: in_rule_units(term, term.series(joins, name).iloc[rows]) for term in terms}
    order, found = rng.permutation(len(chosen)), set[str]()
    for aggregate in _aggregates(terms, inherited):
        per_child = pd.Series(evaluate(aggregate.expression, values) + np.zeros(len(rows)))
        result = per_child.groupby(parents[rows]).agg(aggregate.function).to_numpy(float)
        for target in (column for column in targets if column.name not in found):
            column = cast(MeasuredColumn, namespace.schema(key.parent).column(target.source))
            for sign, other in _addends(aggregate, target, targets):
                added = {"+": 1, "-": -1}[sign] * of_parents[other.name] if other else 0
                is_wrong = (
                    differs(column, of_parents[target.name] * column.rule_unit, in_units_of(column, computed + added))
                    | (np.isnan(of_parents[target.name]) != np.isnan(computed + added))
                    for computed in (result, result[order])
                )
                if _holds(*is_wrong) and not namespace.schema(key.parent).is_ignored([column.name]):
                    found.add(target.name)
                    yield with_childless(_total(key, column, target, aggregate, sign, other), joins)
                    break


def find_unique_sets(
    joins: JoinIndex, name: str, order_by: list[str], rng: np.random.Generator
) -> Iterator[tuple[str, ...]]:
    """Find the columns that are unique beyond chance: a foreign key, a pair of them, or one with `order_by`."""
    frame, keys = joins.frames[name], [key.columns for key in joins.database.keys_from(name)]
    for key in joins.database.keys_from(name):
        counts = joins.counts(key)
        if counts.max(initial=0) == 1 and counts.sum() ** 2 / (2 * len(counts)) >= MIN_EXPECTED_VIOLATIONS:
            yield key.columns
    for first, second in [*combinations(keys, 2), *product(keys[:], [tuple(order_by)] if order_by else [])]:
        columns = tuple(dict.fromkeys(first + second))
        if len(columns) > len(first) and not repeats(frame, columns).any():
            order = rng.permutation(len(frame))
            shuffled = {column: frame[column].array[order] for column in columns[len(first) :]}
            unrelated = frame[list(columns)].assign(**shuffled)
            if repeats(unrelated, columns).sum() >= MIN_EXPECTED_VIOLATIONS:
                yield columns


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


def _is_row_identifier(joins: JoinIndex, table: str, column: Column, source: Attribute) -> bool:
    """Whether a column identifies its own row, though it equals `source`, as two serial keys often do by chance.

    A primary key does. So does an invented column that never repeats, which a public `source` would give real values.
    """
    tables = joins.database.tables
    is_public = isinstance(column, Invented) and tables[source.path[-1].parent].public
    return tables[table].primary_key == [column.name] or (
        is_public and not repeats(joins.frames[table], [column.name]).any()
    )


def _holds(is_broken: np.ndarray, by_chance: np.ndarray) -> bool:
    """Whether nearly all of the rows that might have broken a relation obey it."""
    return by_chance.sum() >= MIN_EXPECTED_VIOLATIONS and is_broken.sum() <= (1 - NEARLY_ALL) * by_chance.sum()


def _loosely(value: object) -> str:
    """Text that equal values share, whatever their dtypes."""
    return str(value).rstrip("0").rstrip(".").rstrip("0")


def _is_term(namespace: Namespace, attribute: Attribute, key: ForeignKey) -> bool:
    is_key = attribute.name in namespace.joins.database.foreign_columns(namespace.name)
    is_near = len(attribute.path) <= 1 and attribute.path != (key,) and namespace.is_immediate(attribute.path)
    return is_near and not is_key and isinstance(attribute.column, Measured)


def _aggregates(terms: list[Attribute], inherited: set[str]) -> Iterator[Aggregate]:
    """The candidates, the simplest first, and those of the child's own columns before those of its other parents."""
    yield Aggregate("count", ONE, [])
    terms = sorted(terms, key=lambda term: len(term.path))
    numbers = [term for term in terms if term.column.kind not in _TIMES]
    for term in (term for term in terms if term.name not in inherited):
        functions: list[Function] = ["min", "max"] if term.column.kind in _TIMES else ["sum", "mean", "min", "max"]
        yield from (Aggregate(function, Name(term.name), [term]) for function in functions)
    for pair in combinations(numbers[:_MAX_FACTORS], 2):
        yield Aggregate("sum", Name(pair[0].name) * Name(pair[1].name), list(pair))
    for triple in permutations(numbers[:_MAX_DISCOUNTED], 3):
        a, b, c = (Name(term.name) for term in triple)
        for expression in [a * b * (ONE - c), a * b - c] if a.name < b.name else []:
            yield Aggregate("sum", expression, list(triple))


def _addends(aggregate: Aggregate, target: Attribute, targets: list[Attribute]) -> list[tuple[str, Attribute | None]]:
    """What may be added to an aggregate: nothing, or for a sum another of the parent's numbers, such as the postage."""
    others = [
        other for other in targets[:_MAX_FACTORS] if other is not target and other.column.kind == target.column.kind
    ]
    is_amount = aggregate.function == "sum" and target.column.kind not in _TIMES
    return [("+", None), *(product("+-", others) if is_amount else ())]


def _total(
    key: ForeignKey, column: MeasuredColumn, target: Attribute, aggregate: Aggregate, sign: str, other: Attribute | None
) -> Total:
    """Build `target == aggregate`, with `other` added to it or taken from it."""
    result = Name("(all)")
    formula = call(sign, result, Name(other.name)) if other else result
    argument = qualified(aggregate.expression, key.child, aggregate.attributes)
    aggregation = Aggregation(aggregate.function, argument if aggregate.attributes else Name(key.child))
    text = str(Compare(Name(target.name), "==", formula.replaced({result: aggregation})))
    return Total(key, column, formula, {result.name: aggregate}, [other.from_parent()] if other else [], text)
