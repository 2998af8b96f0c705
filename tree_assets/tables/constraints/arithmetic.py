"""Parsing a rule's text into expression trees, and evaluating or inverting them. No text is ever executed."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from tree_assets.core.errors import TreeAssetsError, nearest
from tree_assets.tables.constraints.functions import FUNCTIONS

MAX_TERMS = 250
_QUOTED = r"\[(?:[^\]]|\]\])+\]|'[^']*'|\"[^\"]*\""
_BARE_NAME = r"[^\W\d][\w.]*"
_TERM = re.compile(rf"{_QUOTED}|\d{{4}}-\d\d-\d\d|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|{_BARE_NAME}")
KEYWORDS = ("if", "then", "and", "is", "not", "empty")
_SIGN = re.compile(rf"{_QUOTED}|(<=|>=|==|!=|<>|[<>=≤≥≠])")
_SIGNS = {"=": "==", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">="}
_OPERATIONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
}  # fmt: skip
_INVERSES = {ast.Add: operator.sub, ast.Sub: operator.add, ast.Mult: operator.truediv, ast.Div: operator.mul}
_HELP = "Write it like `start <= end` or `total == net + [sales tax]`, with + - * / and brackets round an odd name."


def quoted(name: str) -> str:
    """Write a column's name as a rule must: in square brackets, unless it is an identifier and no keyword."""
    return name if re.fullmatch(_BARE_NAME, name) and name not in KEYWORDS else f"[{name.replace(']', ']]')}]"


def split_at(keyword: str, text: str) -> list[str]:
    """Split a rule at each occurrence of a word that is not in quotes or brackets."""
    found = [term for term in _TERM.finditer(text) if term[0] == keyword]
    starts, ends = [0, *(term.end() for term in found)], [*(term.start() for term in found), len(text)]
    return [text[start:end].strip() for start, end in zip(starts, ends, strict=True)]


def split_chain(rule: str) -> list[tuple[str, str, str]]:
    """Split a chained comparison, such as `a <= b <= c`, into (left, operator, right) triples."""
    signs = [match for match in _SIGN.finditer(rule) if match[1]]
    if not signs:
        raise TreeAssetsError(f"The rule {rule!r} compares nothing. {_HELP}")
    starts, ends = [0, *(sign.end() for sign in signs)], [*(sign.start() for sign in signs), len(rule)]
    sides = [rule[start:end].strip() for start, end in zip(starts, ends, strict=True)]
    return [(sides[i], _SIGNS.get(sign[1], sign[1]), sides[i + 1]) for i, sign in enumerate(signs)]


@lru_cache(maxsize=1024)
def parse(side: str) -> ast.expr:
    """Parse one side of a comparison. The tree's leaves are column names, floats and quoted texts."""
    terms = _TERM.findall(side)
    if len(terms) > MAX_TERMS:
        raise TreeAssetsError(f"A rule has {len(terms):,} terms, and the limit is {MAX_TERMS}.")
    leaves = map(_leaf, terms)

    def rebuilt(node: ast.expr) -> ast.expr:
        match node:
            case ast.Name():
                return next(leaves)
            case ast.BinOp() if type(node.op) in _OPERATIONS:
                return ast.BinOp(rebuilt(node.left), node.op, rebuilt(node.right))
            case ast.UnaryOp(op=ast.USub()):
                return ast.BinOp(ast.Constant(0.0), ast.Sub(), rebuilt(node.operand))
            case ast.Call(func=ast.Name(), keywords=[]):
                return _call(ast.unparse(next(leaves)), [rebuilt(argument) for argument in node.args])
        raise SyntaxError

    try:
        skeleton = _TERM.sub(" x ", side).strip()
        if re.search(r"[^x\s(),+*/-]", skeleton):
            raise SyntaxError
        return rebuilt(ast.parse(" ".join(skeleton.split()), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise TreeAssetsError(f"Cannot read {side!r} in a rule. {_HELP}") from None


def names_in(tree: ast.expr) -> list[str]:
    """List the column names in an expression from left to right, with repeats."""
    if isinstance(tree, ast.Name):
        return [tree.id]
    return [name for operand in _operands(tree) for name in names_in(operand)]


def invertible_names(tree: ast.expr, uniquely: bool = False) -> list[str]:
    """List the column names that stand only under operations which have an inverse, or `uniquely` just one."""
    if isinstance(tree, ast.Name):
        return [tree.id]
    operands = _operands(tree)
    if isinstance(tree, ast.Call):
        function = FUNCTIONS[_callee(tree)]
        operands = [operands[place] for place in function.inverses if function.is_one_to_one or not uniquely]
    return [name for operand in operands for name in invertible_names(operand, uniquely)]


@lru_cache(maxsize=4096)
def functions_in(tree: ast.expr) -> set[str]:
    """Name the functions that an expression calls."""
    return {_callee(node) for node in ast.walk(tree) if isinstance(node, ast.Call)}


def names_in_rule(rule: str) -> list[str]:
    """List the words in a rule's text that are neither keywords nor functions, whether or not it can be parsed."""
    terms = [term[0] for term in _TERM.finditer(rule) if not rule[term.end() :].lstrip().startswith("(")]
    return [name for term in terms if term not in KEYWORDS for name in names_in(_leaf(term))]


def with_names(rule: str, names: Mapping[str, str]) -> str:
    """Rewrite a rule's text, with each column that `names` has under its new name."""

    def rewritten(term: re.Match[str]) -> str:
        leaf, is_call = _leaf(term[0]), rule[term.end() :].lstrip().startswith("(")
        is_name = isinstance(leaf, ast.Name) and not is_call and term[0] not in KEYWORDS
        return quoted(names[leaf.id]) if isinstance(leaf, ast.Name) and is_name and leaf.id in names else term[0]

    return _TERM.sub(rewritten, rule)


@lru_cache(maxsize=4096)
def texts_in(tree: ast.expr) -> list[str]:
    """List the quoted constants in an expression, such as dates."""
    return [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def evaluate(tree: ast.expr, values: Mapping[Any, Any]) -> Any:
    """Evaluate an expression. `values` maps each name to an array, and each `(quoted text,)` to a number."""
    match tree:
        case ast.BinOp():
            return _OPERATIONS[type(tree.op)](evaluate(tree.left, values), evaluate(tree.right, values))
        case ast.Call():
            return FUNCTIONS[_callee(tree)].apply(*(evaluate(argument, values) for argument in tree.args))
        case ast.Name():
            return values[tree.id]
        case ast.Constant(value=str()):
            return values[(tree.value,)]
        case ast.Constant(value=float(number)):
            return np.float64(number)  # Unlike a Python float, this can be divided by zero.


def solve(tree: ast.expr, name: str, result: Any, values: Mapping[Any, Any]) -> Any:
    """Solve `tree == result` for `name`, which must occur exactly once, by inverting each operation above it."""
    if isinstance(tree, ast.Call):
        place = next(place for place, argument in enumerate(tree.args) if name in names_in(argument))
        inverse = FUNCTIONS[_callee(tree)].inverses[place]
        return solve(tree.args[place], name, inverse(result, *(evaluate(a, values) for a in tree.args)), values)
    if not isinstance(tree, ast.BinOp):
        return result
    kind = type(tree.op)
    if name in names_in(tree.left):
        return solve(tree.left, name, _INVERSES[kind](result, evaluate(tree.right, values)), values)
    left = evaluate(tree.left, values)
    right = _OPERATIONS[kind](left, result) if kind in (ast.Sub, ast.Div) else _INVERSES[kind](result, left)
    return solve(tree.right, name, right, values)


def _operands(tree: ast.expr) -> list[ast.expr]:
    if isinstance(tree, ast.BinOp):
        return [tree.left, tree.right]
    return tree.args if isinstance(tree, ast.Call) else []


def _callee(call: ast.Call) -> str:
    assert isinstance(call.func, ast.Name)
    return call.func.id


def _call(name: str, arguments: list[ast.expr]) -> ast.Call:
    if name not in FUNCTIONS:
        raise TreeAssetsError(
            f"Cannot read {name}(...) in a rule: there is no such function.{nearest(name, FUNCTIONS)}"
        )
    if len(arguments) != FUNCTIONS[name].arity:
        raise TreeAssetsError(f"In a rule, {name} takes {FUNCTIONS[name].arity} in brackets, not {len(arguments)}.")
    return ast.Call(ast.Name(name), arguments, [])


def _leaf(term: str) -> ast.expr:
    if term[0] == "[":
        return ast.Name(term[1:-1].replace("]]", "]"))
    if term[0] in "'\"" or re.match(r"\d{4}-", term):
        return ast.Constant(term.strip("'\""))
    return ast.Name(term) if re.fullmatch(_BARE_NAME, term) else ast.Constant(float(term))
