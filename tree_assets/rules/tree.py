"""The syntax tree of a rule, whether it was declared, read from a CHECK or discovered. `str(tree)` prints it."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

Found = TypeVar("Found", bound="Node")

KEYWORDS = ("if", "then", "and", "or", "not", "is", "empty", "in")
WORD = re.compile(r"[^\W\d][\w.]*")
NEGATE = "unary -"
# An operator with a higher precedence binds more tightly.
PRECEDENCE = {"if": 0, "or": 1, "and": 2, "not": 3, "==": 4, "+": 5, "-": 5, "*": 6, "/": 6, NEGATE: 7}


@dataclass(frozen=True)
class Node:
    """A node of the tree. Those of its fields that hold nodes, or tuples of them, are its operands."""

    def __str__(self) -> str:
        return _printed(self)

    def __reduce__(self) -> tuple[Callable[[str], "Node"], tuple[str]]:
        # A long sum is a deep tree, and pickle would run out of stack in it.
        from tree_assets.rules.parser import parse

        return parse, (str(self),)

    @property
    def operands(self) -> list["Node"]:
        parts = (part for value in self._fields for part in (value if isinstance(value, tuple) else [value]))
        return [part for part in parts if isinstance(part, Node)]

    @cached_property
    def names(self) -> list[str]:
        """The names of the columns in it from left to right, with repeats."""
        return [node.name for node in self.find(Name)]

    def find(self, kind: type[Found]) -> Iterator[Found]:
        """Yield each node of a kind, from left to right."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            if isinstance(node, kind):
                yield node
            waiting += reversed(node.operands)

    def replaced(self, replacements: Mapping[Any, "Node"]) -> Self:
        """Give the tree with other nodes in the place of some."""

        def rebuilt(part: Any) -> Any:
            if isinstance(part, Node):
                return replacements.get(part) or type(part)(*map(rebuilt, part._fields))
            return tuple(map(rebuilt, part)) if isinstance(part, tuple) else part

        return rebuilt(self)

    @property
    def _fields(self) -> list[Any]:
        return [getattr(self, name) for name in self.__match_args__]  # type: ignore[var-annotated]


class Expression(Node):
    """A node that has a value in each row. Python's arithmetic operators build larger ones."""

    def __add__(self, other: "Expression") -> "Expression":
        return call("+", self, other)

    def __sub__(self, other: "Expression") -> "Expression":
        return call("-", self, other)

    def __mul__(self, other: "Expression") -> "Expression":
        return call("*", self, other)

    def __truediv__(self, other: "Expression") -> "Expression":
        return call("/", self, other)

    def __neg__(self) -> "Expression":
        is_unsigned = isinstance(self, Constant) and not self.digits.startswith("-")
        return Constant(f"-{self}") if is_unsigned else call(NEGATE, self)


class Condition(Node):
    """A node that is true, false or, as in SQL, unknown in each row."""


@dataclass(frozen=True)
class Name(Expression):
    """A column, or in `count(lines)` a table."""

    name: str


@dataclass(frozen=True)
class Constant(Expression):
    """A number. It keeps its spelling, since `zip == 0150` may name a category."""

    digits: str


@dataclass(frozen=True)
class Text(Expression):
    """A category, a date or a time."""

    text: str


@dataclass(frozen=True)
class Call(Expression):
    """An arithmetic operator or a function, applied within one row."""

    function: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class Aggregation(Expression):
    """A function of an expression over other rows, such as a sum over a row's children, or its previous value."""

    function: str
    argument: Expression
    where: Condition | None = None  # which of those rows count


@dataclass(frozen=True)
class Compare(Condition):
    left: Expression
    sign: str
    right: Expression


@dataclass(frozen=True)
class IsEmpty(Condition):
    operand: Expression


@dataclass(frozen=True)
class In(Condition):
    operand: Expression
    choices: tuple[Expression, ...]


@dataclass(frozen=True)
class Not(Condition):
    operand: Condition


@dataclass(frozen=True)
class And(Condition):
    parts: tuple[Condition, ...]


@dataclass(frozen=True)
class Or(Condition):
    parts: tuple[Condition, ...]


@dataclass(frozen=True)
class IfThen(Condition):
    premise: Condition
    conclusion: Condition


def call(function: str, *arguments: Expression) -> Expression:
    """Apply an operator or a function."""
    return Call(function, arguments)


def constant(number: float) -> Expression:
    """Write a number with as many digits as a float can be trusted for."""
    return Constant(f"{number:.15g}")


def implication(conditions: list[Condition], consequence: Condition) -> Condition:
    """Build the rule that `consequence` holds wherever all the `conditions` do, of which there may be none."""
    if not conditions:
        return consequence
    return IfThen(And(tuple(conditions)) if conditions[1:] else conditions[0], consequence)


ZERO, ONE = constant(0), constant(1)


def _printed(node: Node, context: int = 0) -> str:  # noqa: C901
    """Write a node in the rule language, in parentheses if its precedence is below that of its `context`."""
    level, side = PRECEDENCE["=="], PRECEDENCE["+"]
    match node:
        case Name(name):
            return name if WORD.fullmatch(name) and name not in KEYWORDS else f"[{name.replace(']', ']]')}]"
        case Constant(digits):
            return digits
        case Text(text):
            quote = "'" if '"' in text else '"'
            return quote + text.replace(quote, 2 * quote) + quote
        case Call(function, (operand,)) if function == NEGATE:
            return f"-{_printed(operand, PRECEDENCE[NEGATE])}"
        case Call(sign, (left, right)) if sign in PRECEDENCE:
            level = PRECEDENCE[sign]
            text = f"{_printed(left, level)} {sign} {_printed(right, level + 1)}"
        case Aggregation(function, argument, Condition() as where):
            return f"{function}({_printed(argument)} where {_printed(where)})"
        case Call(function) | Aggregation(function):
            return f"{function}({', '.join(map(_printed, node.operands))})"
        case Compare(left, sign, right):
            text = f"{_printed(left, side)} {sign} {_printed(right, side)}"
        case IsEmpty(operand) | Not(IsEmpty(operand)):
            text = f"{_printed(operand, side)} is {'not ' * isinstance(node, Not)}empty"
        case In(operand, choices) | Not(In(operand, choices)):
            text = f"{_printed(operand, side)} {'not ' * isinstance(node, Not)}in ({', '.join(map(_printed, choices))})"
        case Not(condition):
            return f"not ({_printed(condition)})"
        case And(parts) | Or(parts):
            word = type(node).__name__.lower()
            level = PRECEDENCE[word]
            text = f" {word} ".join([_printed(part, level + 1) for part in parts])
        case IfThen(premise, conclusion):
            level, text = 0, f"if {_printed(premise, 1)} then {_printed(conclusion)}"
    return f"({text})" if level < context else text
