"""Parsing a model formula such as `event ~ arm * sex + log(age)`. No text is ever executed."""

import re
from functools import lru_cache
from typing import NamedTuple, NoReturn

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.rules.functions import COMPARISONS
from tree_assets.rules.parser import NUMBER
from tree_assets.rules.tree import WORD

MAX_TERMS = 200
_MAX_TOKENS = 400  # This also bounds the depth of the recursion.
_TOKEN = re.compile(
    rf"""(?P<name>`[^`]+`|\[[^\]]+\])|(?P<text>'[^']*'|"[^"]*")|(?P<number>{NUMBER})|(?P<word>{WORD.pattern})"""
    r"|(?P<symbol>\*\*|[<>=!]=|\S)"
)
_PRECEDENCE = dict.fromkeys(COMPARISONS, 1) | {"+": 2, "-": 2, "*": 3, "/": 3, ":": 4, "^": 5, "**": 5}
CATEGORICAL = ("C", "factor")
FUNCTIONS = ("I", *CATEGORICAL, "offset", "log", "log1p", "sqrt", "exp", "abs", "year", "month", "weekday", "hour")


class Node(NamedTuple):
    """An operator or a function with its operands, or a leaf, whose `operator` is "name", "text" or "number"."""

    operator: str
    operands: tuple["Node", ...]
    text: str  # as it was typed

    @property
    def value(self) -> str:
        """A leaf's text without its quotes."""
        return self.text[1:-1] if self.text[0] in "`['\"" else self.text

    @property
    def names(self) -> list[str]:
        """The columns that it reads. A quoted text is a column's name too, unless something is compared with it."""
        if self.operator in ("name", "text"):
            return [self.value]
        is_literal = self.operator in COMPARISONS and self.operands[1].operator == "text"
        return [name for operand in self.operands[: 1 if is_literal else None] for name in operand.names]


Term = tuple[str, ...]  # the variables that are multiplied, each as it was typed


class Formula(NamedTuple):
    """A formula with its products expanded. The terms begin with the intercept, and lower orders come first."""

    outcome: str
    terms: list[Term]
    offsets: list[str]


def parse_formula(text: str) -> Formula:
    """Parse `outcome ~ terms`. Raise `TreeAssetsError` if it cannot be read."""
    parser = _Parser(text)
    outcome = parser.expression()
    parser.expect("~")
    terms = _expanded(parser.whole())
    offsets = [term[0] for term in terms if len(term) == 1 and parse_variable(term[0]).operator == "offset"]
    terms = [term for term in terms if term and set(term).isdisjoint(offsets)]
    return Formula(outcome.text, [(), *sorted(terms, key=len)], offsets)


@lru_cache(maxsize=1024)
def parse_variable(text: str) -> Node:
    """Parse a column's name, or an expression over columns."""
    return _Parser(text).whole()


def _expanded(node: Node) -> list[Term]:
    if node.operator in ("+", "*", ":"):
        left, right = map(_expanded, node.operands)
        products = [tuple(dict.fromkeys(first + second)) for first in left for second in right]
        terms = {"+": left + right, ":": products, "*": left + right + products}[node.operator]
        distinct: dict[frozenset[str], Term] = {}
        for term in terms:
            distinct.setdefault(frozenset(term), term)
        if len(distinct) > MAX_TERMS:
            raise TreeAssetsError(f"The formula has more than {MAX_TERMS} terms.")
        return list(distinct.values())
    # In R these would remove terms, nest them or cross them, so to take them as arithmetic would mislead.
    is_crossing = node.operator == "^" and node.operands[0].operator in ("+", "*", ":")
    if node.text != "1" and (is_crossing or node.operator in ("-", "/") or not node.names):
        raise TreeAssetsError(
            f"`{node.text}` is not a term. Join terms with +, : and *, and put arithmetic inside I(...). "
            "The intercept cannot be removed."
        )
    return [() if node.text == "1" else (node.text,)]


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.end = text, 0
        self.waiting = list(_TOKEN.finditer(text))[::-1]
        if len(self.waiting) > _MAX_TOKENS:
            raise TreeAssetsError(f"The formula has more than {_MAX_TOKENS} words and signs.")

    def whole(self) -> Node:
        node = self.expression()
        if self.waiting:
            self._fail("an operator")
        return node

    def expression(self, context: int = 1) -> Node:
        """Read an operand, and then each operator whose precedence is at least that of the `context`."""
        start = self.waiting[-1].start() if self.waiting else 0
        node = self._operand()
        while (level := _PRECEDENCE.get(self._next, 0)) >= context:
            operator = self._take()[0].replace("**", "^")
            node = Node(operator, (node, self.expression(level + 1)), self.text[start : self.end])
        return node

    def expect(self, text: str) -> None:
        if self._next != text:
            self._fail(f"`{text}`")
        self._take()

    def _operand(self) -> Node:
        if not self.waiting or (self.waiting[-1].lastgroup == "symbol" and self._next not in "(-"):
            self._fail("a column")
        token = self._take()
        if token[0] == "-":
            operands = (Node("number", (), "0"), self.expression(_PRECEDENCE["^"]))
            return Node("-", operands, self.text[token.start() : self.end])
        if token[0] == "(":
            node = self.expression()
            self.expect(")")
            return node
        if token.lastgroup != "word" or self._next != "(":
            return Node(str(token.lastgroup).replace("word", "name"), (), token[0])
        if (function := token[0].removeprefix("np.")) not in FUNCTIONS:
            hint = did_you_mean(function, FUNCTIONS) or f" Known: {', '.join(FUNCTIONS)}."
            if function == "Surv":
                hint = " Write a Cox model like `{formula: days ~ arm + age, model: cox, event: death}`."
            raise TreeAssetsError(f"There is no function {function!r}.{hint}")
        return Node(function, (self._operand(),), self.text[token.start() : self.end])

    @property
    def _next(self) -> str:
        return self.waiting[-1][0] if self.waiting else ""

    def _take(self) -> re.Match[str]:
        self.end = self.waiting[-1].end()
        return self.waiting.pop()

    def _fail(self, wanted: str) -> NoReturn:
        place = f"in the place of `{self._next}`" if self._next else "at its end"
        raise TreeAssetsError(
            f"It needs {wanted} {place}. Write it like `event ~ arm * sex + log(age) + [blood pressure]`."
        )
