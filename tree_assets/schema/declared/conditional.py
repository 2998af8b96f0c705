"""Rules that hold in some rows only: `if status == "paid" then balance == 0`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.categorical import category_text, match_category
from tree_assets.frames.columns import require_columns
from tree_assets.rules.clauses import clauses, negated
from tree_assets.rules.tree import (
    Aggregation,
    And,
    Compare,
    Condition,
    Constant,
    IsEmpty,
    Name,
    Not,
    Or,
    Text,
    implication,
)
from tree_assets.schema.declared.comparison import Comparison, Values
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Invented


@dataclass(frozen=True)
class Match:
    """A test of whether a column holds one `category`, given as text, or is empty if that is None."""

    column: Column
    category: str | None
    negated: bool = False

    @property
    def tree(self) -> Condition:
        name = Name(self.column.name)
        test = IsEmpty(name) if self.category is None else Compare(name, "==", Text(self.category))
        return negated(test) if self.negated else test

    @cached_property
    def text(self) -> str:
        return str(self.tree)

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

    @property
    def tree(self) -> Condition:
        return implication([condition.tree for condition in self.conditions], self.consequence.tree)

    @cached_property
    def text(self) -> str:
        return str(self.tree)

    @property
    def columns(self) -> list[Column]:
        return list({c.name: c for part in (*self.conditions, self.consequence) for c in part.columns}.values())

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def applies(self, values: Values) -> np.ndarray:
        """Mask the rows that meet the conditions."""
        every_row = np.ones(len(values[self.consequence.columns[0].name]), bool)
        return reduce(np.logical_and, (condition.is_true(values) for condition in self.conditions), every_row)

    def violated(self, values: Values) -> np.ndarray:
        """Mask the rows that break the rule."""
        return self.applies(values) & self.consequence.violated(values)

    def is_true(self, values: Values) -> np.ndarray:
        """Mask the rows that SQL's WHERE would keep, which leaves out those in which the rule is unknown."""
        failing = (test.violated(values) for test in self.conditions)
        return reduce(np.logical_or, failing, self.consequence.is_true(values))


def values_of(frame: pd.DataFrame, columns: list[Column]) -> dict[str, np.ndarray]:
    """Read columns as `Values`. Of an invented column, only whether each cell is empty is read."""
    return {
        column.name: np.where(frame[column.name].isna(), np.nan, 0.0)
        if isinstance(column, Invented)
        else column.to_numbers(frame[column.name])
        for column in columns
    }


def meets(clauses: list[Conditional], values: Values, rows: int) -> np.ndarray:
    """Mask the rows in which a condition is true, given as its clauses."""
    return reduce(np.logical_and, (clause.is_true(values) for clause in clauses), np.ones(rows, bool))


def conjunction(clauses: list[Conditional]) -> Condition | None:
    """Give the tree of a condition that is given as its clauses, or None if it has none."""
    trees = tuple(Or((*(negated(test.tree) for test in c.conditions), c.consequence.tree)) for c in clauses)
    parts = tuple(tree if tree.parts[1:] else tree.parts[0] for tree in trees)
    return And(parts) if parts[1:] else next(iter(parts), None)


def compile_rule(rule: Condition, columns: Mapping[str, Column]) -> list[Conditional]:
    """Bind a rule to a table's columns. Each clause becomes a rule that if its other tests fail, the last holds."""
    for aggregation in rule.find(Aggregation):
        raise TreeAssetsError(f"`{aggregation}` reads other rows, so it cannot stand in a `where`.")
    return [
        Conditional([_predicate(negated(test), columns) for test in others], _predicate(last, columns))
        for *others, last in clauses(rule)
    ]


def _predicate(test: Condition, columns: Mapping[str, Column]) -> Predicate:
    if isinstance(test, Compare) and (match := _category(test, columns)):
        return match
    require_columns(test.names, columns, f"In the rule {str(test)!r},")
    if not test.names:
        raise TreeAssetsError(f"The rule {str(test)!r} names no column. Put a name of digits in [brackets].")
    if isinstance(test, Compare):
        comparison = Comparison.of(test, columns)
        comparison.check_kinds()
        return comparison
    if (column := columns[test.names[0]]).kind == "drop":
        raise TreeAssetsError(
            f"The rule {str(test)!r} names a column of kind drop. Remove the rule, or keep the column."
        )
    return Match(column, None, negated=isinstance(test, Not))


def _category(test: Compare, columns: Mapping[str, Column]) -> Match | None:
    """Read `column == constant`, or `!=`, where the column is categorical."""
    name, value = (test.left, test.right) if isinstance(test.left, Name) else (test.right, test.left)
    column = columns.get(name.name) if isinstance(name, Name) else None
    if test.sign not in ("==", "!=") or column is None or isinstance(column, Measured | Invented):
        return None
    is_truth = isinstance(value, Name) and value.name.lower() in ("true", "false") and value.name not in columns
    if column.kind == "drop" or not (isinstance(value, Constant | Text) or is_truth):
        return None
    typed = value.text if isinstance(value, Text) else str(value)
    candidates = [True, False] if column.dtype.plain.kind == "b" else [pd.to_numeric(typed, errors="coerce")]
    meant = None if column.dtype.is_text else match_category(typed, candidates)
    return Match(column, typed if meant is None else category_text(meant), test.sign == "!=")
