"""A CHECK constraint as rules of a table, and as lists of the values that a column may hold."""

import re
from dataclasses import dataclass, field
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.normalize import normalize

from tree_assets.tables.constraints.arithmetic import quoted

_DIALECTS = {"postgresql": "postgres", "sqlite": "sqlite", "duckdb": "duckdb", "mysql": "mysql", "mariadb": "mysql"}
_SIGNS = {exp.EQ: "==", exp.NEQ: "!=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_OPPOSITES = {"==": "!=", "<": ">=", ">": "<=", "is": "is not"}
_OPPOSITES |= {other: sign for sign, other in _OPPOSITES.items()}
_OPERATORS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}

_Node = Any  # of sqlglot's syntax tree
_Test = tuple[str, str, str]  # its left side, its sign and its right side


@dataclass
class Translation:
    rules: list[str] = field(default_factory=list)
    values: dict[str, list[str]] = field(default_factory=dict)
    is_whole: bool = True  # false if a part of the constraint has no rule


class _UnsupportedError(Exception):
    pass


def translate(check: str, dialect: str, names: list[str]) -> Translation:
    """Translate a constraint over the columns with these `names`, one clause of its conjunctive form at a time."""
    cases, found = {name.lower(): name for name in names} | {name: name for name in names}, Translation()
    try:
        tree = sqlglot.parse_one(check, read=_DIALECTS.get(dialect))
    except sqlglot.errors.SqlglotError:
        return Translation(is_whole=False)
    for column in tree.find_all(exp.Column):
        column.set("this", exp.to_identifier(cases.get(column.name) or cases.get(column.name.lower(), column.name)))
    for clause in _parts(normalize(_simplified(tree)), exp.And):
        tests = _parts(clause, exp.Or)
        try:
            if listed := _listed(tests):
                found.values |= listed
            else:
                found.rules += _rule(list(dict.fromkeys(map(_test, tests))))
        except _UnsupportedError:
            found.is_whole = False
    return found


def _simplified(node: _Node) -> _Node:
    """The tree without casts and parentheses, and with each list or range spelt out as comparisons."""
    while isinstance(node, exp.Paren | exp.Cast):
        node = node.this
    exp.replace_children(node, _simplified)
    if isinstance(node, exp.Between):
        return exp.and_(node.this >= node.args["low"], node.this <= node.args["high"])
    if isinstance(node, exp.In) and node.expressions:
        return exp.or_(*map(node.this.eq, node.expressions))
    if isinstance(node, exp.EQ) and isinstance(node.right, exp.Any) and isinstance(node.right.this, exp.Array):
        return exp.or_(*map(node.left.eq, node.right.this.expressions))
    if isinstance(node, exp.Not) and isinstance(inner := node.this, exp.And | exp.Or):
        join = exp.or_ if isinstance(inner, exp.And) else exp.and_
        return join(*(_simplified(exp.not_(part)) for part in _parts(inner, type(inner))))
    return node


def _parts(node: _Node, connector: Any) -> list[_Node]:
    node = node.unnest()
    return [*_parts(node.this, connector), *_parts(node.expression, connector)] if type(node) is connector else [node]


def _listed(tests: list[_Node]) -> dict[str, list[str]]:
    """The values of one column, if the clause only lists them."""
    filled = [test for test in tests if not (isinstance(test, exp.Is) and isinstance(test.right, exp.Null))]
    is_list = all(isinstance(test, exp.EQ) and isinstance(test.right, exp.Literal) for test in filled)
    if filled and is_list and isinstance(tests[0].this, exp.Column) and len({test.this for test in tests}) == 1:
        return {tests[0].this.name: [test.expression.name for test in filled]}
    return {}


def _rule(tests: list[_Test]) -> list[str]:
    """The rule that one of the tests holds: if the others fail, the last does not."""
    # A comparison holds where one of its columns is empty, in a rule as in SQL.
    compared = {side for left, sign, right in tests if not sign.startswith("is") for side in (left, right)}
    *others, last = [test for test in tests if test[1] != "is" or test[0] not in compared]
    conditions = list(map(_negated, others))
    if any(_negated(test) in tests for test in tests):
        return []
    premise = f"if {' and '.join(map(' '.join, conditions))} then " if conditions else ""
    return [premise + " ".join(last)]


def _negated(test: _Test) -> _Test:
    return test[0], _OPPOSITES[test[1]], test[2]


def _test(node: _Node) -> _Test:
    node = node.unnest()
    if isinstance(node, exp.Not):
        return _negated(_test(node.this))
    if isinstance(node, exp.Is) and isinstance(node.right, exp.Null):
        return _side(node.left), "is not" if node.args.get("negate") else "is", "empty"
    if isinstance(node, exp.Column):
        return _side(node), "==", '"true"'
    if type(node) in _SIGNS:
        return _side(node.this), _SIGNS[type(node)], _side(node.expression)
    raise _UnsupportedError


def _side(node: _Node) -> str:
    node = node.unnest()
    if isinstance(node, exp.Column):
        return quoted(node.name)
    if isinstance(node, exp.Boolean):
        return f'"{str(node.this).lower()}"'
    if isinstance(node, exp.Literal) and '"' not in node.name:
        plain = re.fullmatch(r"(\d{4}-\d\d-\d\d)( 00:00:00)?|(-?[\d.]+)", node.name)
        return (plain[1] or plain[3]) if plain else f'"{node.name}"'
    if isinstance(node, exp.Neg):
        return f"-{_side(node.this)}"
    if type(node) in _OPERATORS:
        return f"({_side(node.this)} {_OPERATORS[type(node)]} {_side(node.expression)})"
    raise _UnsupportedError
