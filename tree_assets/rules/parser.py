"""Parsing the rule language by precedence climbing. No text is ever executed."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, NamedTuple, NoReturn

from pydantic import PlainSerializer, PlainValidator

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.rules import tree
from tree_assets.rules.functions import AGGREGATES, COMPARISONS, FUNCTIONS
from tree_assets.rules.tree import NEGATE, PRECEDENCE, Condition, Expression, Node

MAX_TOKENS, MAX_NESTING, MAX_HEIGHT = 10_000, 60, 260
DATE, NUMBER = r"\d{4}-\d\d-\d\d", r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_TOKEN = re.compile(
    rf"""(?P<name>\[(?:[^\]]|\]\])*\])|(?P<text>'(?:[^']|'')*'|"(?:[^"]|"")*")|(?P<date>{DATE})|(?P<number>{NUMBER})"""
    rf"|(?P<word>{tree.WORD.pattern})|(?P<symbol><=|>=|==|!=|<>|\S)"
)
_SIGNS = {sign: sign for sign in COMPARISONS}
_SIGNS |= {"=": "==", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">="}
_INFIX = {word: PRECEDENCE[word] for word in ("or", "and", *"+-*/")}
_INFIX |= dict.fromkeys([*_SIGNS, "is", "in", "not"], PRECEDENCE["=="])
_HELP = (
    'Write it like `total == net + [sales tax]` or `if status == "paid" and age >= 18 then note is not empty`, '
    "with + - * / and square brackets round an odd name."
)


class _Token(NamedTuple):
    kind: str
    text: str

    @property
    def value(self) -> str:
        """Its text without the quotes or square brackets."""
        end = self.text[-1]
        return self.text[1:-1].replace(2 * end, end) if self.kind in ("name", "text") else self.text


@lru_cache(maxsize=1024)
def parse(text: str) -> Node:
    """Parse a rule or an expression. Raise `TreeAssetsError` if it cannot be read, or is too large."""
    return _Parser(text).whole()


def parse_rule(rule: str | Condition) -> Condition:
    """Parse a rule, unless it is a tree already."""
    node = parse(rule) if isinstance(rule, str) else rule
    if not isinstance(node, Condition):
        raise TreeAssetsError(f"The rule {rule!r} compares nothing. {_HELP}")
    return node


def words_in(text: str) -> list[str]:
    """List the names and keywords, but not the functions, in a text that need not be a rule, such as `a ≈ place(b)`."""
    tokens = _tokens(text)
    return [word.value for word, after in pairwise(tokens) if word.kind in ("name", "word") and after.text != "("]


def refuse_deep(node: Node) -> None:
    """Raise if a tree is too deep for the functions that recurse through it."""
    level = [node]
    for _ in range(MAX_HEIGHT):
        if not (level := [operand for parent in level for operand in parent.operands]):
            return
    raise TreeAssetsError(f"A rule has more than {MAX_HEIGHT} operations in a row. Split it into shorter ones.")


def _stored_expression(stored: object) -> Expression:
    if not isinstance(node := parse(stored) if isinstance(stored, str) else stored, Expression):
        raise ValueError("expected an expression")
    return node


StoredExpression = Annotated[Expression, PlainValidator(_stored_expression), PlainSerializer(str, return_type=str)]
"""A record's field that holds an expression. On disk it is text."""


def _tokens(text: str) -> list[_Token]:
    return [*(_Token(str(match.lastgroup), match[0]) for match in _TOKEN.finditer(text)), _Token("end", "")]


class _Parser:
    """A keyword counts as one only where a name cannot stand, so a column may be called `is` or `in`."""

    def __init__(self, text: str) -> None:
        self.text, self.waiting, self.nesting = text, _tokens(text)[::-1], 0

    def whole(self) -> Node:
        if len(self.waiting) > MAX_TOKENS:
            raise TreeAssetsError(f"A rule has more than {MAX_TOKENS:,} words and signs. Split it into shorter ones.")
        node = self._node()
        self._expect("", "an operator")
        refuse_deep(node)
        return node

    def _node(self, context: int = 0) -> Node:
        """Read an operand, and then each operator whose precedence is at least that of the `context`."""
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise TreeAssetsError(f"A rule is nested more than {MAX_NESTING} deep. Split it into simpler ones.")
        node = self._operand()
        while (level := _INFIX.get(operator := self._next, -1)) >= context:
            if operator in ("and", "or"):
                parts = [self._checked(node, Condition)]
                while self._accept(operator):
                    parts.append(self._read(Condition, level + 1))
                node = (tree.And if operator == "and" else tree.Or)(tuple(parts))
            elif level == PRECEDENCE["=="]:
                node = self._test(self._checked(node, Expression))
            else:
                self.waiting.pop()
                node = tree.call(operator, self._checked(node, Expression), self._read(Expression, level + 1))
        self.nesting -= 1
        return node

    def _test(self, left: Expression) -> Condition:
        """Read what follows the left side of a test. A chain such as `a <= b <= c` is a conjunction."""
        links: list[Condition] = []
        while self._next in _SIGNS:
            sign, right = _SIGNS[self.waiting.pop().text], self._read(Expression, PRECEDENCE["+"])
            links.append(tree.Compare(left, sign, right))
            left = right
        if links:
            return tree.And(tuple(links)) if links[1:] else links[0]
        is_emptiness, is_negated = self._accept("is"), self._accept("not")
        self._expect("empty" if is_emptiness else "in")
        test = tree.IsEmpty(left) if is_emptiness else tree.In(left, self._arguments())
        return tree.Not(test) if is_negated else test

    def _operand(self) -> Node:
        if self._accept("("):
            node = self._node()
            self._expect(")")
            return node
        if self._accept("-"):
            return -self._read(Expression, PRECEDENCE[NEGATE])
        if self.waiting[-1].kind in ("symbol", "end"):
            self._fail("a column or a value")
        token = self.waiting.pop()
        is_prefix = self._next not in ("", ")", ",", *(_INFIX.keys() - {"-", "not"}))
        if token.text == "if" and (is_prefix or _Token("word", "then") in self.waiting):
            premise = self._read(Condition)
            self._expect("then")
            return tree.IfThen(premise, self._read(Condition))
        if token.text == "not" and is_prefix:
            return tree.Not(self._read(Condition, PRECEDENCE["not"]))
        if token.kind == "word" and self._next == "(":
            return self._call(token.text)
        return {"number": tree.Constant, "text": tree.Text, "date": tree.Text}.get(token.kind, tree.Name)(token.value)

    def _call(self, name: str) -> Expression:
        if aggregate := AGGREGATES.get(name.lower()):
            self._expect("(")
            argument = self._read(Expression)
            where = self._read(Condition) if self._accept("where") else None
            self._expect(")")
            return tree.Aggregation(aggregate, argument, where)
        if name not in FUNCTIONS:
            hint = did_you_mean(name, [*FUNCTIONS, *AGGREGATES])
            raise TreeAssetsError(f"Cannot read {name}(...) in a rule: there is no such function.{hint}")
        arguments, arity = self._arguments(), FUNCTIONS[name].arity
        if len(arguments) != arity:
            raise TreeAssetsError(f"In a rule, {name} takes {arity} in brackets, not {len(arguments)}.")
        return tree.Call(name, arguments)

    def _arguments(self) -> tuple[Expression, ...]:
        self._expect("(")
        arguments = [self._read(Expression)]
        while self._accept(","):
            arguments.append(self._read(Expression))
        self._expect(")")
        return tuple(arguments)

    def _read(self, kind: type[tree.Found], context: int = 0) -> tree.Found:
        return self._checked(self._node(context), kind)

    def _checked(self, node: Node, kind: type[tree.Found]) -> tree.Found:
        if isinstance(node, kind):
            return node
        refuse_deep(node)
        fault = "compares nothing" if kind is Condition else "is a test, where a value should be"
        raise TreeAssetsError(f"Cannot read the rule {self.text!r}: `{node}` {fault}. {_HELP}")

    @property
    def _next(self) -> str:
        return self.waiting[-1].text

    def _accept(self, text: str) -> bool:
        return self._next == text and bool(self.waiting.pop())

    def _expect(self, text: str, wanted: str = "") -> None:
        if not self._accept(text):
            self._fail(wanted or f"`{text}`")

    def _fail(self, wanted: str) -> NoReturn:
        place = f"in the place of `{self._next}`" if self._next else "at its end"
        raise TreeAssetsError(f"Cannot read the rule {self.text!r}: it needs {wanted} {place}. {_HELP}")
