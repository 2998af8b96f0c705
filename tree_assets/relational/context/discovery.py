"""Finding the values that a child repeats, the keys that are unique together, and the rules for choosing a parent."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.denials import find_denials
from tree_assets.constraints.discovery.predicates import TIMES
from tree_assets.constraints.discovery.sample import NEARLY_ALL
from tree_assets.relational.context.attributes import Attribute, learned_frame
from tree_assets.relational.context.relations import FamilyRule, InheritedColumn, Rule
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import matching_groups, repeats
from tree_assets.relational.source.namespace import Namespace
from tree_assets.rules.tree import Name
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.declared.conditional import Conditional
from tree_assets.schema.declared.denial import Denial
from tree_assets.schema.declared.rules import rule_key
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Invented

MIN_EXPECTED_VIOLATIONS = 8  # rows that would break a relation if its columns were unrelated
_ROWS = 3_000
_MAX_FAMILY = 50  # children, on average. Larger families have every property by chance.
_MAX_RULES = 8  # for each key, since every parent that is proposed is tried against each


def find_inherited_columns(namespace: Namespace, rng: np.random.Generator) -> Iterator[InheritedColumn]:
    """Each column that nearly always equals one of an ancestor's, or the same one of its parent in the same table."""
    joins, name = namespace.joins, namespace.name
    rows = rng.permutation(len(joins.frames[name]))[:_ROWS]
    paths = [path for path in namespace.paths.values() if namespace.is_immediate(path) or path[0].parent == name]
    paths.sort(key=lambda path: not namespace.is_immediate(path))
    sources = [source for path in paths for source in namespace.of(path)]
    joined = [source.series(joins, name).iloc[rows] for source in sources]
    texts = [set(values.dropna().drop_duplicates().map(_loosely)) for values in joined]
    for column in namespace.schema(name).kept:
        cells = joins.frames[name][column.name].iloc[rows]
        examples = set(cells.dropna().head(20).map(_loosely))
        for source, values, known in zip(sources, joined, texts, strict=True):
            is_another_column = source.path[0].parent == name and source.source != column.name
            if examples & known and not is_another_column and not _is_row_identifier(joins, name, column, source):
                has_parent = joins.follow(name, source.path)[rows] >= 0
                left, right = matching_groups(cells[has_parent].to_frame(), values[has_parent].to_frame())
                is_ignored = namespace.schema(name).is_ignored([column.name])
                if not is_ignored and holds(left != right, left != np.roll(right, 1)):
                    yield InheritedColumn(name, column.name, source)
                    break


def find_orders(namespace: Namespace, known: list[Attribute], of_parent: list[Attribute]) -> Iterator[Rule]:
    """Find each inequality between a date that is `known` before a key is drawn and a date of that key's parent."""
    joins, name = namespace.joins, namespace.name
    dates = (
        [date for date in side if date.column.kind in TIMES and not date.is_derived] for side in (known, of_parent)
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
        if holds(~comparison.holds(numbers), ~comparison.holds(unrelated)):
            yield Rule(name, Conditional([], comparison), [row_date, parent_date])


def find_parent_rules(
    namespace: Namespace, known: list[Attribute], of_parent: list[Attribute], rows: np.ndarray, orders: list[Rule]
) -> Iterator[Rule]:
    """Find the other constraints, besides the `orders`, between what is `known` of these rows and their parents."""
    joins, name = namespace.joins, namespace.name
    sides = [[attribute for attribute in side if not attribute.is_derived] for side in (of_parent, known)]
    named = {attribute.name: attribute for side in sides for attribute in side}
    ordered = [set(o.rule.names) for o in orders]

    def is_wanted(denial: Denial) -> bool:
        names = set(denial.rule.names)
        is_across = all(any(attribute.name in names for attribute in side) for side in sides)
        return is_across and names not in ordered and not namespace.schema(name).is_ignored(names)

    if all(sides):
        frame, (drawn, given) = learned_frame(named.values(), joins, name), ([a.column for a in side] for side in sides)
        alone, subjects = np.arange(len(rows)), joins.subjects(name)[rows]
        for denial in find_denials(frame.iloc[rows], drawn, given, alone, subjects, None, joins.min_count, is_wanted)[
            :_MAX_RULES
        ]:
            yield Rule(name, denial.rule, [named[column] for column in denial.rule.names])


def find_family_rules(namespace: Namespace, key: ForeignKey, drawn: list[Column]) -> Iterator[FamilyRule]:
    """Find what the children by a key other than their owner's have together, such as at least one admin."""
    joins, name, parents = namespace.joins, namespace.name, namespace.joins.parents(key)
    counts = joins.counts(key)
    if not joins.min_subjects <= np.count_nonzero(counts) < counts.sum() <= _MAX_FAMILY * np.count_nonzero(counts):
        return
    given = [attribute for attribute in namespace.predictors((key,)) if not attribute.is_derived]
    named = {attribute.name: attribute for attribute in (*given, *(Attribute((), c.name, c) for c in drawn))}
    rows = np.argsort(parents, kind="stable")[np.sum(parents < 0) :]

    def is_wanted(denial: Denial) -> bool:
        is_of_family = any(summary.scope == "siblings" for summary in denial.summaries)
        names = [*(column.name for column in denial.columns), rule_key(str(denial.tree))]
        return is_of_family and not namespace.schema(name).is_ignored(names)

    # A family has rows of several subjects, so the held-out ones are needed to see it whole.
    frame, families = learned_frame(named.values(), joins, name).iloc[rows], parents[rows]
    subjects = pd.Series(joins.subjects(name)[rows]).groupby(families).transform("min").to_numpy()
    for denial in find_denials(
        frame, drawn, [a.column for a in given], families, subjects, None, joins.min_count, is_wanted
    ):
        read = [named[column.name] for column in denial.columns]
        yield FamilyRule(name, denial, read, list(key.columns), [], names_key=joins.owner(name) is not None)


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


def _is_row_identifier(joins: JoinIndex, table: str, column: Column, source: Attribute) -> bool:
    """Whether a column identifies its own row, though it equals `source`, as two serial keys often do by chance.

    A primary key does. So does an invented column that never repeats, which a public `source` would give real values.
    """
    tables = joins.database.tables
    is_public = isinstance(column, Invented) and tables[source.path[-1].parent].public
    return tables[table].primary_key == [column.name] or (
        is_public and not repeats(joins.frames[table], [column.name]).any()
    )


def holds(is_broken: np.ndarray, by_chance: np.ndarray) -> bool:
    """Whether nearly all of the rows that might have broken a relation obey it."""
    return by_chance.sum() >= MIN_EXPECTED_VIOLATIONS and is_broken.sum() <= (1 - NEARLY_ALL) * by_chance.sum()


def _loosely(value: object) -> str:
    """Text that equal values share, whatever their dtypes."""
    return str(value).rstrip("0").rstrip(".").rstrip("0")
