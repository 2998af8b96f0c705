"""A CHECK constraint as rules of a table, and as lists of the values that a column may hold."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import sqlglot
from sqlglot import exp

from tree_assets.core.errors import TreeAssetsError
from tree_assets.rules import tree
from tree_assets.rules.clauses import Clause, clauses, negated
from tree_assets.rules.parser import DATE, NUMBER, refuse_deep
from tree_assets.rules.tokens import parse_sql
from tree_assets.rules.tree import Compare, Condition, Constant, Expression, IsEmpty, Name, Text

_SIGNS = {exp.EQ: "==", exp.NEQ: "!=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_OPERATORS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}


@dataclass
class Translation:
    rules: list[Condition] = field(default_factory=list)
    values: dict[str, list[str]] = field(default_factory=dict)
    is_whole: bool = True  # This is false if a part of the constraint has no rule.


class _Unknown(Expression):
    """A part of a constraint that the rule language cannot say."""


def translate(check: str, dialect: str, names: list[str], integers: Collection[str] = ()) -> Translation:
    """Translate a constraint over the columns with these `names`, of which `integers` have an integer type.

    A clause that has something unknown, such as LIKE, is left out, and the other clauses are kept.
    """
    try:
        rule = _Converter(names, integers).condition(parse_sql(check, dialect))
        refuse_deep(rule)
        parts = clauses(rule)
    except (sqlglot.errors.SqlglotError, RecursionError, TreeAssetsError):
        return Translation(is_whole=False)
    found = Translation()
    for clause in map(_without_needless_tests, parts):
        if any(tree.Or(clause).find(_Unknown)):
            found.is_whole = False
        elif listed := _listed(clause):
            for name, values in listed.items():
                found.values[name] = [value for value in values if value in found.values.get(name, values)]
        elif not any(negated(test) in clause for test in clause):
            found.rules.append(tree.implication(list(map(negated, clause[:-1])), clause[-1]))
    return found


def translate_condition(node: Any, names: list[str], integers: Collection[str]) -> Condition | None:
    """Translate a condition that sqlglot has parsed, unless the rule language cannot say all of it."""
    condition = _Converter(names, integers).condition(node)
    return None if any(condition.find(_Unknown)) else condition


def _without_needless_tests(clause: Clause) -> Clause:
    """Drop `x is empty` from a clause that compares `x`, since a comparison holds where `x` is empty."""
    needless = {IsEmpty(name) for test in clause if isinstance(test, Compare) for name in test.find(Name)}
    return tuple(test for test in clause if test not in needless)


def _listed(clause: Clause) -> dict[str, list[str]]:
    """Give the values of one column, if the clause only lists them."""
    listed: dict[str, list[str]] = {}
    for test in clause:
        match test:
            case Compare(Name(name), "==", Constant(value) | Text(value)):
                listed.setdefault(name, []).append(value)
            case _:
                return {}
    return listed if len(listed) == 1 else {}


class _Converter:
    """Converts sqlglot's tree. SQL's names ignore letter case, and its casts and parentheses are dropped."""

    def __init__(self, names: list[str], integers: Collection[str]) -> None:
        self._names, self._integers = names, integers

    def condition(self, node: Any) -> Condition:
        match node := unwrapped(node):
            case exp.And() | exp.Or():
                parts = tuple(map(self.condition, node.flatten()))
                return tree.And(parts) if isinstance(node, exp.And) else tree.Or(parts)
            case exp.Not():
                return tree.Not(self.condition(node.this))
            case exp.Is(expression=exp.Null()):
                test = IsEmpty(self.expression(node.this))
                return tree.Not(test) if node.args.get("negate") else test
            case exp.Between() if not node.args.get("symmetric"):
                value, low, high = (self.expression(node.args[part]) for part in ("this", "low", "high"))
                return tree.And((Compare(value, ">=", low), Compare(value, "<=", high)))
            case exp.In(expressions=[_, *_]):
                return tree.In(self.expression(node.this), tuple(map(self.expression, node.expressions)))
            case exp.EQ(expression=exp.Any(this=array)) if choices := _elements(array):
                return tree.In(self.expression(node.this), tuple(map(self.expression, choices)))
            case exp.NEQ(expression=exp.All(this=array) | exp.Anonymous(name="ALL", expressions=[array])) if (
                choices := _elements(array)
            ):
                return tree.Not(tree.In(self.expression(node.this), tuple(map(self.expression, choices))))
            case _ if type(node) in _SIGNS:
                return Compare(self.expression(node.this), _SIGNS[type(node)], self.expression(node.expression))
        return self._truth(node)

    def _truth(self, node: Any) -> Condition:
        """Convert a value that stands for a condition, or a test of one by IS TRUE or IS FALSE."""
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean):
            test, is_known = self.condition(node.this), tree.Not(IsEmpty(self.expression(node.this)))
            truth = tree.And((is_known, test if node.expression.this else tree.Not(test)))
            return tree.Not(truth) if node.args.get("negate") else truth
        is_integer = isinstance(node, exp.Column) and self._is_integer(node)
        return Compare(self.expression(node), *(("!=", tree.ZERO) if is_integer else ("==", Text("true"))))

    def expression(self, node: Any) -> Expression:
        match node := unwrapped(node):
            case exp.Column(name=name):
                return Name(_column_named(name, self._names) or name)
            case exp.Boolean():
                return Text(str(node.this).lower())
            case exp.Literal(name=text):  # PostgreSQL quotes a negative number, and adds a time to a date.
                midnight = re.fullmatch(f"({DATE}) 00:00:00", text)
                return Constant(text) if re.fullmatch(f"-?{NUMBER}", text) else Text(midnight[1] if midnight else text)
            case exp.Neg():
                return -self.expression(node.this)
            case _ if type(node) in _OPERATORS:
                result = tree.call(_OPERATORS[type(node)], self.expression(node.this), self.expression(node.expression))
                return tree.call("trunc", result) if node.args.get("typed") and self._is_integer(node) else result
        return _Unknown()

    def _is_integer(self, node: Any) -> bool:
        """Tell whether SQL computes this in integers, as SQLite and PostgreSQL do even for a division."""
        if isinstance(node, exp.Cast):
            return node.to.is_type(*exp.DataType.INTEGER_TYPES)
        if isinstance(node, exp.Column):
            return self.expression(node).names[0] in self._integers
        return node.is_int if isinstance(node, exp.Literal) else all(map(self._is_integer, node.iter_expressions()))


def columns_in(node: Any, names: list[str]) -> list[str]:
    """List the columns that a node of sqlglot's reads, as `names` spells them. An unknown one gives empty text."""
    return [_column_named(column.name, names) for column in node.find_all(exp.Column)]


def _column_named(name: str, names: list[str]) -> str:
    return name if name in names else {known.lower(): known for known in names}.get(name.lower(), "")


def unwrapped(node: Any) -> Any:
    """Give a node of sqlglot's without its parentheses and casts."""
    while isinstance(node, exp.Paren | exp.Cast):
        node = node.this
    return node


def _elements(node: Any) -> list[Any]:
    """Give the elements of an array, which is how PostgreSQL spells the list of IN."""
    return array.expressions if isinstance(array := unwrapped(node), exp.Array) else []
