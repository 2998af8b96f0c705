"""Reading the declared rules that span rows or tables, or that name a foreign key, as relations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.frames.columns import require_columns
from tree_assets.relational.context.attributes import Attribute
from tree_assets.relational.context.exclusions import Exclusion, with_followers
from tree_assets.relational.context.relations import FamilyRule, InheritedColumn, Relation, Rule
from tree_assets.relational.context.total_discovery import with_childless
from tree_assets.relational.context.totals import Aggregate, Function, Total
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.namespace import Namespace
from tree_assets.rules.tree import ONE, ZERO, Aggregation, Compare, Condition, Found, Name, Text
from tree_assets.schema.declared.conditional import compile_rule
from tree_assets.schema.declared.denial import SCOPES, Denial, Summary, compile_denials
from tree_assets.schema.declared.rules import condition_of, spans_rows, trees_of
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import MeasuredColumn
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.options import ExclusionOptions, RuleOptions
from tree_assets.schema.structures.notations import find_notation

_TOTAL_HELP = (
    "Set one column of a parent equal to an expression of its children, as in "
    "`orders.total == sum(lines.price * lines.quantity) + orders.shipping`."
)


class Siblings(NamedTuple):
    """What makes the rows of a table siblings, and what orders them."""

    by: list[str]
    order_by: list[Attribute]
    owner: ForeignKey | None = None


def declared_relations(namespace: Namespace, siblings: Callable[[], Siblings]) -> list[Relation]:
    """The declared relations that a table's fit enforces. Its `siblings` are asked for only if a rule reads them."""
    joins, name = namespace.joins, namespace.name
    foreign, rules = set(joins.database.foreign_columns(name)), joins.database.tables[name].rules
    keyed = [rule for rule in trees_of(rules) if foreign & set(rule.names) and not spans_rows(rule)]
    relations = [relation for rule in keyed for relation in _row_relations(namespace, rule)]
    spanning: list[RuleOptions] = list(filter(spans_rows, rules))
    for rule in trees_of(joins.database.rules.get(name, [])):
        if not spans_rows(rule):
            relations += _row_relations(namespace, rule)
        elif _is_total(rule, name):
            relations.append(_total(namespace, rule))
        else:
            spanning.append(rule)
    if spanning:
        relations += spanning_relations(name, joins.frames[name], spanning, namespace.attributes, siblings())
    return relations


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
        tree = _unqualified(tree, table).replaced({Name(table): Name("siblings")} if table not in attributes else {})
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


def _is_total(rule: Condition, table: str) -> bool:
    """Whether a rule sets some of another table's columns equal to an expression of all the rows below them."""
    if not isinstance(rule, Compare) or rule.sign != "==":
        return False
    plain = [side for side in (rule.left, rule.right) if not any(side.find(Aggregation))]
    is_ordered = any(node.function in ("previous", "repeats") for node in rule.find(Aggregation))
    is_ordered |= any(name.partition(".")[0] in set(SCOPES) - {table} for name in rule.names)
    return not is_ordered and any(not name.startswith(f"{table}.") for side in plain for name in side.names)


def _unqualified(tree: Found, table: str) -> Found:
    return tree.replaced({Name(name): Name(name.removeprefix(f"{table}.")) for name in tree.names})


def _row_relations(namespace: Namespace, rule: Condition) -> Iterator[Relation]:
    name, attributes, text = namespace.name, namespace.attributes, str(rule)
    rule = _unqualified(rule, name)
    named = [attributes[column] for column in rule.names if column in attributes]
    named.sort(key=lambda attribute: len(attribute.path))
    if not all(namespace.is_immediate(attribute.path[1:]) for attribute in named):
        raise TreeAssetsError(f"Cannot keep the rule {text!r}, which leads round a cycle of keys. Name nearer tables.")
    match rule, named:
        case Compare(Name(), "==", Name()), [inherited, source] if (
            not inherited.path and source.path and namespace.is_immediate(source.path)
        ):
            yield InheritedColumn(name, inherited.name, source, declared=True)
        case _:
            for part in compile_rule(rule, {attribute.name: attribute.column for attribute in attributes.values()}):
                yield Rule(name, part, [attributes[column] for column in part.names], declared=True)


def _total(namespace: Namespace, rule: Condition) -> Total:
    name, attributes, text = namespace.name, namespace.attributes, str(rule)

    def measured(names: list[str]) -> list[str]:
        for column in (column for column in names if column not in attributes):
            raise TreeAssetsError(
                f"In the rule {text!r}, {column!r} is not a column.{did_you_mean(column, attributes)}"
            )
        for column in (column for column in names if not isinstance(attributes[column].column, Measured)):
            raise TreeAssetsError(f"The rule {text!r} needs numbers or dates, and {column!r} holds neither.")
        return list(dict.fromkeys(names))

    def aggregate(aggregation: Aggregation) -> Aggregate:
        expression = ONE if aggregation.argument == Name(name) else _unqualified(aggregation.argument, name)
        is_count = aggregation.function == "count" and isinstance(expression, Name) and expression.name in attributes
        read = [attributes[column] for column in (expression.names if is_count else measured(expression.names))]
        columns = {attribute.name: attribute.column for attribute in attributes.values()}
        where = compile_rule(_unqualified(aggregation.where, name), columns) if aggregation.where else []
        read += [attributes[column] for clause in where for column in clause.names]
        return Aggregate(cast(Function, aggregation.function), expression, read, where)

    results = {node: Name(f"(aggregate {place})") for place, node in enumerate(dict.fromkeys(rule.find(Aggregation)))}
    is_nested = any(any(node.argument.find(Aggregation)) for node in results)
    has_text = any(any(part.find(Text)) for part in (rule.replaced(results), *(node.argument for node in results)))
    if not isinstance(rule, Compare) or is_nested or has_text:
        raise TreeAssetsError(f"Cannot keep the rule {text!r}. {_TOTAL_HELP}")
    aggregates = {result.name: aggregate(node) for node, result in results.items()}
    target, formula = (rule.right, rule.left) if any(rule.left.find(Aggregation)) else (rule.left, rule.right)
    target, formula = target.replaced(results), formula.replaced(results)
    names = [column for column in (*target.names, *formula.names) if column not in aggregates]
    others = [attributes[column] for column in measured(names)]
    is_plain = bool(others) and target == Name(others[0].name) and target.names[0] not in formula.names
    if not is_plain or len(others[0].path) != 1 or any(other.path != others[0].path for other in others):
        raise TreeAssetsError(f"Cannot keep the rule {text!r}. {_TOTAL_HELP}")
    [key] = others[0].path
    column = cast(MeasuredColumn, namespace.schema(key.parent).column(others[0].source))
    if namespace.joins.database.tables[key.parent].public:
        raise TreeAssetsError(f"The rule {text!r} would change {key.parent!r}, which is public and kept as it is.")
    total = Total(key, column, formula, aggregates, [other.from_parent() for other in others[1:]], text, declared=True)
    return with_childless(total, namespace.joins)
