"""Holding drawn rows to the declared rules. A rule is public, and no real row is consulted."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from tree_assets.generators.private import cells
from tree_assets.generators.private.values import Decoder
from tree_assets.rules.clauses import Clause, clauses
from tree_assets.rules.evaluation import evaluate
from tree_assets.rules.functions import COMPARISONS, OPERATIONS
from tree_assets.rules.parser import parse_rule
from tree_assets.rules.tree import (
    And,
    Call,
    Compare,
    Condition,
    Constant,
    Expression,
    IfThen,
    In,
    IsEmpty,
    Name,
    Node,
    Not,
    Or,
    Text,
)

Values = dict[str, np.ndarray]


class Rules:
    """The rules that can be checked on the columns of `decoders`. Those that are `drawn` may be changed to fit."""

    def __init__(self, rules: Sequence[str], decoders: Mapping[str, Decoder], drawn: Mapping[str, str]) -> None:
        self._decoders, self._drawn = decoders, drawn
        trees = [tree for tree in map(parse_rule, rules) if set(column_names(tree)) <= decoders.keys()]
        self._clauses = [clause for tree in trees for clause in clauses(tree)]
        self.names = {name for tree in trees for name in column_names(tree)}

    def repair(self, values: Values) -> None:
        """Where a conclusion such as `total == a + b` or `end is empty` fails, give its column that value."""
        for clause in self._clauses * 2:  # One repair may undo an earlier one.
            match clause[-1]:
                case Compare(Name(name), "==", other) | Compare(other, "==", Name(name)) if name in self._drawn:
                    decoder = self._decoders[name]
                    if not (decoder.is_number or self._is_text(other)):
                        continue
                    fixed = self._numbers(other, values) if decoder.is_number else self._texts(other, values)
                    fixed = np.round(fixed * decoder.steps) / decoder.steps if decoder.is_number else fixed
                case IsEmpty(Name(name)) if name in self._drawn:
                    fixed = np.nan if self._decoders[name].is_number else None
                case _:
                    continue
            repaired = np.where(self._breaks(clause, values), fixed, values[name])
            values |= {alias: repaired for alias, column in self._drawn.items() if column == self._drawn[name]}

    def broken(self, values: Values) -> np.ndarray | bool:
        """Mask the rows that break a rule."""
        return np.any([self._breaks(clause, values) for clause in self._clauses], axis=0) if self._clauses else False

    def _breaks(self, clause: Clause, values: Values) -> np.ndarray:
        rows = len(next(iter(values.values())))
        return np.all([np.broadcast_to(self._is_false(test, values), rows) for test in clause], axis=0)

    def _is_false(self, test: Condition, values: Values) -> Any:
        """As in SQL, a comparison with an empty cell is not false."""
        if isinstance(test, Not):
            return ~self._is_false(test.operand, values)
        if isinstance(test, IsEmpty):
            return np.asarray(pd.notna(self._texts(test.operand, values)))
        assert isinstance(test, Compare)
        sides = test.left, test.right
        if test.sign in ("==", "!=") and all(map(self._is_text, sides)):
            left, right = (self._texts(side, values) for side in sides)
            return pd.notna(left) & pd.notna(right) & np.logical_not(COMPARISONS[test.sign](left, right))
        difference = self._numbers(test.left, values) - self._numbers(test.right, values)
        steps = [self._decoders[side.name].steps for side in sides if isinstance(side, Name) and self._is_number(side)]
        is_computed = test.sign == "==" and steps and not all(isinstance(side, Name | Constant) for side in sides)
        tolerance = 0.501 / min(steps) if is_computed else 1e-9
        difference = np.where(np.abs(difference) <= tolerance, 0, difference)
        return ~np.isnan(difference) & ~COMPARISONS[test.sign](difference, 0)

    def _is_number(self, side: Name) -> bool:
        return side.name in self._decoders and self._decoders[side.name].is_number

    def _is_text(self, side: Expression) -> bool:
        return isinstance(side, Text | Constant) or (isinstance(side, Name) and not self._is_number(side))

    def _texts(self, side: Expression, values: Values) -> Any:
        if isinstance(side, Name):
            return values.get(side.name, side.name.lower())
        return cells.text(side.text if isinstance(side, Text) else cast(Constant, side).digits)

    def _numbers(self, side: Expression, values: Values) -> Any:
        known: dict[object, Any] = {text: _number(text.text) for text in side.find(Text)}
        for name in side.find(Name):
            cell = values.get(name.name, np.array([name.name.lower()], object))
            known[name.name] = cell if self._is_number(name) else cells.each(_number, cell, np.nan)
        with np.errstate(all="ignore"):
            return evaluate(side, known)


def can_enforce(rule: Condition) -> bool:
    """Whether a rule holds only what is understood here, all of which is about one row."""
    known = Compare, IsEmpty, In, Not, And, Or, IfThen, Call, Name, Constant, Text
    is_known = all(type(node) in known for node in rule.find(Node))
    return is_known and all(call.function in OPERATIONS for call in rule.find(Call))


def column_names(rule: Condition) -> list[str]:
    """The names in a rule, less the words true and false."""
    return [name for name in rule.names if name.lower() not in ("true", "false")]


def _number(text: str) -> float:
    """A text as a number. Times count in days."""
    is_plain = not np.isnan(number := cells.number({"true": "1", "false": "0"}.get(text, text), "number"))
    return number if is_plain else cells.rank(text) / cells.DAY
