"""The relations of the rules that read a row's siblings, or other rows of its table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.columns import require_columns
from tree_assets.relational.context.attributes import Attribute
from tree_assets.relational.context.exclusions import Exclusion, with_followers
from tree_assets.relational.context.relations import FamilyRule, Relation, Rule
from tree_assets.relational.source.description import ForeignKey
from tree_assets.rules.tree import ONE, ZERO, Compare, Found, Name
from tree_assets.schema.declared.conditional import compile_rule
from tree_assets.schema.declared.denial import Denial, Summary, compile_denials
from tree_assets.schema.declared.rules import condition_of, spans_rows, trees_of
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import MeasuredColumn
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.options import ExclusionOptions, RuleOptions
from tree_assets.schema.structures.notations import find_notation


class Siblings(NamedTuple):
    """What makes the rows of a table siblings, and what orders them."""

    by: list[str]
    order_by: list[Attribute]
    owner: ForeignKey | None = None


def spanning_relations(
    table: str,
    frame: pd.DataFrame,
    rules: Sequence[RuleOptions],
    attributes: Mapping[str, Attribute],
    siblings: Siblings,
) -> Iterator[Relation]:
    """The relations of those rules that read other rows of the table. An `assert` gives none."""
    for rule in (rule for rule in rules if isinstance(rule, ExclusionOptions)):
        if not rule.range_column:
            yield _exclusion(table, frame, rule, attributes)
        elif rule.range_column not in frame or find_notation(frame[rule.range_column], "range") != "range":
            raise TreeAssetsError(f"`during` needs a start and an end, or ranges, and {rule.range_column!r} has none.")
    for tree in filter(spans_rows, trees_of(rules)):
        tree = unqualified(tree, table).replaced({Name(table): Name("siblings")} if table not in attributes else {})
        for denial in compile_denials(tree, {name: attribute.column for name, attribute in attributes.items()}):
            yield _family_rule(table, denial, attributes, siblings)


def denials_of(
    relations: Sequence[Relation], attributes: Callable[[], Mapping[str, Attribute]], by: list[str]
) -> Iterator[Denial]:
    """The constraints by which a generator keeps declared relations, where siblings share the columns `by`."""
    for relation in relations if by else ():
        if isinstance(relation, FamilyRule) and relation.by == by and not relation.computed:
            yield relation.denial
        elif isinstance(relation, Exclusion) and (denial := _as_denial(relation, attributes(), by)):
            yield denial


def found_relations(
    table: str, denials: list[Denial], attributes: Mapping[str, Attribute], siblings: Callable[[], Siblings]
) -> Iterator[Relation]:
    """The relations by which a copy is checked for those of a generator's constraints that it found."""
    for denial in (denial for denial in denials if not denial.declared):
        read = [attributes[column.name] for column in denial.columns]
        yield FamilyRule(table, denial, read, *siblings()[:2]) if denial.summaries else Rule(table, denial.rule, read)


def _as_denial(rule: Exclusion, attributes: Mapping[str, Attribute], by: list[str]) -> Denial | None:
    """The constraint as one on each family, if it names their columns `by` and at most one modelled column besides."""
    others = [attributes[name] for name in rule.by if name not in by]
    if rule.period or not set(by) <= set(rule.by) or others[1:]:
        return None
    if any(other.path or isinstance(other.column, Invented) for other in others):
        return None
    summary = replace(
        Summary.of("repeats", others[0].column) if others else Summary.count("siblings"), where=rule.where
    )
    [denial] = compile_rule(
        Compare(Name(summary.result.name), "<=", ZERO if others else ONE), {summary.result.name: summary.result}
    )
    return Denial(denial, [summary], declared=True)


def _family_rule(table: str, denial: Denial, attributes: Mapping[str, Attribute], siblings: Siblings) -> FamilyRule:
    read = [attributes[column.name] for column in denial.columns]
    keys = {attributes[name].path[:1] for name in denial.rule.names if name in attributes}
    is_of_parent = len(keys) <= 1 and () not in keys and all(found.scope == "siblings" for found in denial.summaries)
    key = next((path[0] for path in keys), siblings.owner) if is_of_parent else None
    rule = FamilyRule(table, denial, read, list(key.columns) if key else siblings.by, siblings.order_by, key)
    if not rule.by:
        raise TreeAssetsError(
            f"The rule {rule.text!r} reads a row's siblings, and these rows have none. Give the table an `entity`, or "
            "in a database a key to a private parent. Or write the rule as an `assert`."
        )
    if not siblings.order_by and any(
        found.function == "previous" or found.scope == "later" for found in denial.summaries
    ):
        raise TreeAssetsError(f"The rule {rule.text!r} needs the rows in order. Set `order_by`.")
    return rule


def _exclusion(
    table: str, frame: pd.DataFrame, options: ExclusionOptions, attributes: Mapping[str, Attribute]
) -> Exclusion:
    columns = {name: attribute.column for name, attribute in attributes.items() if name in frame}
    require_columns([*options.unique, *(options.during or ())], columns, "In a `unique` rule,")
    for name in (name for name in options.during or () if not isinstance(columns[name], Measured)):
        raise TreeAssetsError(f"`during` needs two dates or numbers, and {name!r} holds neither. Set its `kind`.")
    where = compile_rule(condition, columns) if (condition := condition_of(options)) else []
    period = [cast(MeasuredColumn, columns[name]) for name in options.during or ()]
    starts, ends = (c.to_numbers(frame[c.name]) / c.rule_unit for c in period) if period else (np.zeros(0),) * 2
    if np.sum(starts > ends) > np.sum(starts < ends):
        raise TreeAssetsError(
            f"In most rows, {period[0].name!r} is after {period[1].name!r}. In `during`, put the start first."
        )
    rule = Exclusion(table, options.unique, where, period, options.inclusive, declared=True)
    return with_followers(rule, frame, [column for name, column in columns.items() if not attributes[name].path])


def unqualified(tree: Found, table: str) -> Found:
    """Write each `table.column` of this table as `column`."""
    return tree.replaced({Name(name): Name(name.removeprefix(f"{table}.")) for name in tree.names})
