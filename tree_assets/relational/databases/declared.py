"""Reading the declared rules that span tables, or that name a foreign key."""

import re
from collections.abc import Iterator
from typing import cast

from tree_assets.core.errors import BrokenRulesError, TreeAssetsError, nearest
from tree_assets.relational.databases.discovery import with_childless
from tree_assets.relational.databases.namespace import Namespace
from tree_assets.relational.databases.relations import Aggregate, Copy, Function, Relation, Rule, Total
from tree_assets.tables.constraints.arithmetic import names_in, names_in_rule, parse, quoted, split_chain, with_names
from tree_assets.tables.constraints.conditional import Conditional
from tree_assets.tables.kinds.base import Measured
from tree_assets.tables.kinds.catalogue import MeasuredColumn

_AGGREGATE = re.compile(r"\b(count|sum|mean|avg|min|max)\s*\(((?:[^(),]|\([^()]*\))*)\)", re.IGNORECASE)


def declared_relations(namespace: Namespace) -> list[Relation]:
    """The declared relations that a table's fit enforces. Raise if the real rows break one."""
    linked, name = namespace.linked, namespace.name
    foreign = set(linked.database.foreign_columns(name))
    own = [rule for rule in linked.database.tables[name].rules if isinstance(rule, str)]
    texts = [rule for rule in own if foreign & set(names_in_rule(rule))]
    relations = [relation for text in texts for relation in _row_relations(namespace, text)]
    for text in linked.database.rules.get(name, []):
        relations += [_total(namespace, text)] if _AGGREGATE.search(text) else _row_relations(namespace, text)
    for relation in relations:
        if (broken := relation.violated(linked)).any():
            raise BrokenRulesError(
                f"Table {relation.table!r}: `{relation.text}` fails in {broken.sum():,} of {len(broken):,} rows, such "
                f"as row {broken.argmax() + 1}. Correct the rows or the rule.",
                float(broken.mean()),
            )
    return relations


def _unqualified(text: str, table: str) -> str:
    own = (name for name in names_in_rule(text) if name.startswith(f"{table}."))
    return with_names(text, {name: name.removeprefix(f"{table}.") for name in own})


def _row_relations(namespace: Namespace, text: str) -> Iterator[Relation]:
    name, attributes = namespace.name, namespace.attributes
    text = _unqualified(text, name)
    named = sorted((attributes[own] for own in names_in_rule(text) if own in attributes), key=lambda own: len(own.path))
    if not all(namespace.is_early(own.path[1:]) for own in named):
        raise TreeAssetsError(f"Cannot keep the rule {text!r}, which leads round a cycle of keys. Name nearer tables.")
    if len(named) == 2 and not named[0].path and named[1].path and namespace.is_early(named[1].path):
        sides = {quoted(own.name) for own in named}
        if [({left, right}, sign) for left, sign, right in split_chain(text)] == [(sides, "==")]:
            yield Copy(name, named[0].name, named[1], declared=True)
            return
    for rule in Conditional.parse(text, {own.name: own.column for own in attributes.values()}):
        yield Rule(name, rule, [attributes[own] for own in rule.names], declared=True)


def _total(namespace: Namespace, text: str) -> Total:
    name, attributes, aggregates = namespace.name, namespace.attributes, dict[str, Aggregate]()

    def measured(names: list[str]) -> list[str]:
        for own in (own for own in names if own not in attributes):
            raise TreeAssetsError(f"In the rule {text!r}, {own!r} is not a column.{nearest(own, attributes)}")
        for own in (own for own in names if not isinstance(attributes[own].column, Measured)):
            raise TreeAssetsError(f"The rule {text!r} needs numbers or dates, and {own!r} holds neither.")
        return list(dict.fromkeys(names))

    def named(call: re.Match[str]) -> str:
        function = cast(Function, call[1].lower().replace("avg", "mean"))
        expression = "1" if names_in_rule(call[2]) == [name] else _unqualified(call[2].strip(), name)
        names = names_in(parse(expression))
        read = [
            attributes[own]
            for own in (names if function == "count" and set(names) <= set(attributes) else measured(names))
        ]
        aggregates[f"(aggregate {len(aggregates)})"] = Aggregate(function, expression, read)
        return quoted(list(aggregates)[-1])

    [(left, sign, right), *more] = split_chain(_AGGREGATE.sub(named, text))
    left, right = (right, left) if "(aggregate" in left else (left, right)
    others = [
        attributes[own] for own in measured([own for own in names_in_rule(f"{left} {right}") if own not in aggregates])
    ]
    is_plain = bool(others) and left == quoted(others[0].name) and all(own.path == others[0].path for own in others)
    if more or sign != "==" or not is_plain or len(others[0].path) != 1:
        raise TreeAssetsError(
            f"Cannot keep the rule {text!r}. Set one column of a parent equal to an expression of its children, as in "
            "`orders.total == sum(lines.price * lines.quantity) + orders.shipping`."
        )
    [key] = others[0].path
    column = cast(MeasuredColumn, namespace.schema(key.parent).column(others[0].source))
    if namespace.linked.database.tables[key.parent].public:
        raise TreeAssetsError(f"The rule {text!r} would change {key.parent!r}, which is public and kept as it is.")
    total = Total(key, column, right, aggregates, [own.from_parent() for own in others[1:]], text, declared=True)
    return with_childless(total, namespace.linked)
