"""The rules across the rows of a lone table, whose siblings are the rows of one entity."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.frames.columns import with_text_labels
from tree_assets.generators.protocol import TrainingRows
from tree_assets.relational.context.aggregate_search import Children, Match, match_totals, possible_totals
from tree_assets.relational.context.attributes import Attribute
from tree_assets.relational.context.exclusions import Exclusion, find_exclusions, not_yet_kept
from tree_assets.relational.context.relations import FamilyRule, Relation
from tree_assets.relational.context.spanning import Siblings, denials_of, found_relations, spanning_relations
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.options import LONE
from tree_assets.rules.tree import Name
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.declared.conditional import Conditional
from tree_assets.schema.declared.denial import Denial, Summary
from tree_assets.schema.declared.rules import rule_key
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.table import Schema


def declared_relations(database: Database, frame: pd.DataFrame, schema: Schema) -> list[Relation]:
    """The declared rules that read other rows."""
    rules = database.tables[LONE].rules
    return list(spanning_relations(LONE, with_text_labels(frame), rules, _attributes(schema), _siblings(schema)))


def with_denials(rows: TrainingRows, declared: list[Relation]) -> TrainingRows:
    """The rows of histories, with the constraints by which their generator keeps the declared relations."""
    return replace(rows, denials=list(denials_of(declared, lambda: _attributes(rows.schema), rows.schema.entity)))


def found_exclusions(rows: TrainingRows, declared: list[Relation], min_count: int) -> list[Exclusion]:
    """The periods that never overlap, unless that is declared, or follows from drawing each history in order."""
    frame, schema, by = with_text_labels(rows.frame), rows.schema, _siblings(rows.schema).by
    found = find_exclusions(LONE, frame, schema, [], entity_codes(frame, schema), min_count)
    return not_yet_kept(found, declared, by, schema.order_by)


def found_totals(rows: TrainingRows, declared: list[Relation], min_count: int) -> Iterator[Relation]:
    """The fixed columns of histories that count or sum up their rows, as an order's total does in a flat export."""
    schema, families = rows.schema, rows.families
    known = {rule.computed.name for rule in declared if isinstance(rule, FamilyRule) and rule.computed}
    assert families and rows.fixed is not None
    frame, entities = with_text_labels(rows.frame).iloc[families.rows], families.numbers
    first_rows = frame.iloc[families.starts][[name for name in rows.fixed if name not in known]]
    if not (targets := possible_totals(schema, first_rows)):
        return
    changing = [attribute for attribute in _attributes(schema).values() if attribute.name not in rows.fixed]
    children = Children(entities, changing, lambda: frame, entities, set())
    for match in match_totals(first_rows, targets, children, min_count, np.random.default_rng(0)):
        denial = _as_denial(match)
        is_ignored = schema.is_ignored([*(column.name for column in denial.columns), rule_key(str(denial.tree))])
        # A constraint on siblings has no place for a further column, or for the rounding of each row's part.
        if not (is_ignored or match.other or match.slack):
            yield from found_by([denial], schema)


def found_by(denials: list[Denial], schema: Schema) -> Iterator[Relation]:
    """The relations of those constraints that the generator of histories found."""
    return found_relations(LONE, denials, _attributes(schema), lambda: _siblings(schema))


def _as_denial(match: Match) -> Denial:
    column, aggregate = match.column, match.aggregate
    read = {attribute.name: attribute.column for attribute in aggregate.attributes}
    arguments = [read[name] for name in dict.fromkeys(aggregate.expression.names)]
    summary = Summary(aggregate.function, "siblings", aggregate.expression, arguments, aggregate.where)
    test = Comparison(Name(column.name), "==", Name(summary.result.name), [column, summary.result])
    return Denial(Conditional([], test), [summary])


def _attributes(schema: Schema) -> dict[str, Attribute]:
    return {column.name: Attribute((), column.name, column) for column in schema.kept}


def _siblings(schema: Schema) -> Siblings:
    attributes = _attributes(schema)
    by = [name for name in schema.entity if name in attributes and schema.has_histories]
    return Siblings(by, [attributes[name] for name in schema.order_by])
