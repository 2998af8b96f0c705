"""Rules that hold in some rows only: `if status == "paid" then balance == 0`."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.categorical import category_text, match_category
from tree_assets.tables.constraints.arithmetic import parse, quoted, split_at, split_chain
from tree_assets.tables.constraints.comparison import Comparison, Values
from tree_assets.tables.frames import require
from tree_assets.tables.kinds.base import Measured
from tree_assets.tables.kinds.catalogue import Column
from tree_assets.tables.kinds.invented import Invented

_HELP = 'Write it like `if status == "paid" and age >= 18 then balance == 0`, or `if a is empty then b is not empty`.'


@dataclass(frozen=True)
class Match:
    """A test of whether a column holds one `category`, given as text, or is empty if that is None."""

    column: Column
    category: str | None
    negated: bool = False

    @property
    def text(self) -> str:
        name = quoted(self.column.name)
        if self.category is None:
            return f"{name} is {'not ' * self.negated}empty"
        quote = "'" if '"' in self.category else '"'
        return f"{name} {'!=' if self.negated else '=='} {quote}{self.category}{quote}"

    @property
    def columns(self) -> list[Column]:
        return [self.column]

    @cached_property
    def number(self) -> float:
        """The category as `Values` holds it."""
        return np.nan if self.category is None else float(self.column.to_numbers(pd.Series([self.category]))[0])

    def is_true(self, values: Values) -> np.ndarray:
        """Mask the rows that pass the test. An empty cell is neither equal nor unequal to a category."""
        cells = values[self.column.name]
        if self.category is None:
            return np.isnan(cells) != self.negated
        return ((cells == self.number) != self.negated) & ~np.isnan(cells)

    def violated(self, values: Values) -> np.ndarray:
        """Mask the rows that fail the test. An empty cell fails no test for a category."""
        return ~self.is_true(values) & (self.category is None or ~np.isnan(values[self.column.name]))


Predicate = Comparison | Match


@dataclass(frozen=True)
class Conditional:
    """A `consequence` that holds in each row which meets all the `conditions`."""

    conditions: list[Predicate]
    consequence: Predicate

    @classmethod
    def parse(cls, text: str, columns: Mapping[str, Column]) -> list[Self]:
        """Parse `if ... then ...`, or a bare consequence. Each of several consequences gives one rule."""
        before, *clauses = split_at("if", text)
        premise, *conclusions = split_at("then", clauses[0]) if clauses else ("", text)
        if (clauses and (before or not premise)) or len(clauses) > 1 or len(conclusions) != 1:
            raise TreeAssetsError(f"Cannot read the rule {text!r}. {_HELP}")
        conditions = _predicates(premise, columns) if premise else []
        return [cls(conditions, consequence) for consequence in _predicates(conclusions[0], columns)]

    @property
    def text(self) -> str:
        premise = " and ".join(condition.text for condition in self.conditions)
        return f"if {premise} then {self.consequence.text}" if premise else self.consequence.text

    @property
    def columns(self) -> list[Column]:
        return list({c.name: c for part in (*self.conditions, self.consequence) for c in part.columns}.values())

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def applies(self, values: Values) -> np.ndarray:
        """Mask the rows that meet the conditions."""
        every_row = np.ones(len(values[self.names[0]]), bool)
        return np.all([every_row, *(condition.is_true(values) for condition in self.conditions)], axis=0)

    def violated(self, values: Values) -> np.ndarray:
        """Mask the rows that break the rule."""
        return self.applies(values) & self.consequence.violated(values)


def values_of(frame: pd.DataFrame, columns: list[Column]) -> dict[str, np.ndarray]:
    """Read columns as `Values`. Of an invented column, only whether each cell is empty is read."""
    return {
        column.name: np.where(frame[column.name].isna(), np.nan, 0.0)
        if isinstance(column, Invented)
        else column.to_numbers(frame[column.name])
        for column in columns
    }


def _predicates(text: str, columns: Mapping[str, Column]) -> list[Predicate]:
    predicates: list[Predicate] = []
    for clause in split_at("and", text):
        match = _emptiness(clause, columns) or _category(clause, columns)
        predicates += [match] if match else Comparison.parse(clause, columns)
    return predicates


def _emptiness(clause: str, columns: Mapping[str, Column]) -> Match | None:
    subject, *states = split_at("is", clause)
    if not states:
        return None
    name = parse(subject)
    if not isinstance(name, ast.Name) or [state.split() for state in states] not in ([["empty"]], [["not", "empty"]]):
        raise TreeAssetsError(f"Cannot read {clause!r} in a rule. {_HELP}")
    require([name.id], columns, f"In the rule {clause!r},")
    if columns[name.id].kind == "drop":
        raise TreeAssetsError(f"The rule {clause!r} names a column of kind drop. Remove the rule, or keep the column.")
    return Match(columns[name.id], None, "not" in states[0])


def _category(clause: str, columns: Mapping[str, Column]) -> Match | None:
    """Read `column == constant`, or `!=`, where the column is categorical."""
    (left, sign, right), *others = split_chain(clause)
    name, constant = parse(left), parse(right)
    column = columns.get(name.id) if isinstance(name, ast.Name) else None
    if others or sign not in ("==", "!=") or column is None or isinstance(column, Measured | Invented):
        return None
    is_truth = right.lower() in ("true", "false") and right not in columns
    if column.kind == "drop" or not (isinstance(constant, ast.Constant) or is_truth):
        return None
    typed = right[1:-1] if right[0] in "'\"" else right
    candidates = [True, False] if column.dtype.plain.kind == "b" else [pd.to_numeric(typed, errors="coerce")]
    meant = None if column.dtype.is_text else match_category(typed, candidates)
    return Match(column, typed if meant is None else category_text(meant), sign == "!=")
