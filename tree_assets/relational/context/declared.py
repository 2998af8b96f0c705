"""Reading the declared rules that span rows or tables, or that name a foreign key, as relations."""

from collections.abc import Callable, Iterator
from typing import cast

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.relational.context.relations import InheritedColumn, Relation, Rule
from tree_assets.relational.context.spanning import Siblings, spanning_relations, unqualified
from tree_assets.relational.context.total_discovery import with_childless
from tree_assets.relational.context.totals import Aggregate, Function, Total
from tree_assets.relational.source.namespace import Namespace
from tree_assets.rules.tree import ONE, Aggregation, Compare, Condition, Name, Text
from tree_assets.schema.declared.conditional import compile_rule
from tree_assets.schema.declared.denial import SCOPES
from tree_assets.schema.declared.rules import spans_rows, trees_of
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import MeasuredColumn
from tree_assets.schema.options import RuleOptions

_TOTAL_HELP = (
    "Set one column of a parent equal to an expression of its children, as in "
    "`orders.total == sum(lines.price * lines.quantity) + orders.shipping`."
)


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


def _is_total(rule: Condition, table: str) -> bool:
    """Whether a rule sets some of another table's columns equal to an expression of all the rows below them."""
    if not isinstance(rule, Compare) or rule.sign != "==":
        return False
    plain = [side for side in (rule.left, rule.right) if not any(side.find(Aggregation))]
    is_ordered = any(node.function in ("previous", "repeats") for node in rule.find(Aggregation))
    is_ordered |= any(name.partition(".")[0] in set(SCOPES) - {table} for name in rule.names)
    return not is_ordered and any(not name.startswith(f"{table}.") for side in plain for name in side.names)


def _row_relations(namespace: Namespace, rule: Condition) -> Iterator[Relation]:
    name, attributes, text = namespace.name, namespace.attributes, str(rule)
    rule = unqualified(rule, name)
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
        expression = ONE if aggregation.argument == Name(name) else unqualified(aggregation.argument, name)
        is_count = aggregation.function == "count" and isinstance(expression, Name) and expression.name in attributes
        read = [attributes[column] for column in (expression.names if is_count else measured(expression.names))]
        columns = {attribute.name: attribute.column for attribute in attributes.values()}
        where = compile_rule(unqualified(aggregation.where, name), columns) if aggregation.where else []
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
