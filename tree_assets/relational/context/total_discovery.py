"""Finding the columns that are totals of the rows below them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from tree_assets.constraints.discovery.sample import NEARLY_ALL
from tree_assets.relational.context.aggregate_search import Children, Match, match_totals, possible_totals
from tree_assets.relational.context.attributes import Attribute, learned_frame
from tree_assets.relational.context.relations import qualified
from tree_assets.relational.context.totals import Total, differs
from tree_assets.relational.source.description import ForeignKey, Path
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.namespace import Namespace
from tree_assets.rules.tree import Aggregation, Compare, Name, call
from tree_assets.schema.declared.conditional import conjunction
from tree_assets.schema.declared.rules import rule_key
from tree_assets.schema.table import Schema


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
    if joins.database.sizes and total.table == total.key.parent:  # A sample may lack a parent's children.
        parents = joins.parents(total.key)
        rows &= joins.counts(total.key) == np.bincount(parents[parents >= 0], minlength=len(rows))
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
    if not (targets := possible_totals(schema, joins.frames[table])):
        return
    parents = joins.follow(child, path)
    parents = _held(joins, holder, parents) if holder else parents
    children = Children(parents, terms, lambda: learned_frame(terms, joins, child), joins.subjects(child), inherited)
    for match in match_totals(joins.frames[table], targets, children, joins.min_count, rng):
        yield with_childless(_total(path, holder, match), joins)


def _held(joins: JoinIndex, holder: ForeignKey, ancestors: np.ndarray) -> np.ndarray:
    """For each of these ancestors, the position of its one child by the key `holder`, or -1."""
    parents, children = joins.parents(holder), np.full(len(joins.frames[holder.parent]) + 1, -1)
    children[parents[parents >= 0]] = np.flatnonzero(parents >= 0)
    return children[ancestors]


def _total(path: Path, holder: ForeignKey | None, match: Match) -> Total:
    """Write a match as a rule between two tables."""
    column, aggregate, sign, other, slack = match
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
    return Total(
        path[0], column, formula, {result.name: aggregate}, others, text, further=path[1:], holder=holder, slack=slack
    )
