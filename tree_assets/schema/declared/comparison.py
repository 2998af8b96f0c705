"""An inequality or equality between columns. Like SQL's CHECK, it holds in a row that has a missing value."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.rules.clauses import OPPOSITES
from tree_assets.rules.evaluation import evaluate, invertible_names, solve
from tree_assets.rules.functions import COMPARISONS, FUNCTIONS, MINUTES_IN_A_DAY, shortest_way
from tree_assets.rules.parser import StoredExpression
from tree_assets.rules.tree import Call, Compare, Constant, Expression, Name, Text
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.numbers import Number
from tree_assets.schema.kinds.times import Datetime

_DATE_KINDS = ("date", "datetime")
_SINGLE_PRECISION = 1e-6  # Numbers with many decimals have often been through a 32-bit float.

Values = Mapping[str, np.ndarray]
"""Each column's cells, by its name, as its `to_numbers` gives them."""


def precision(column: Measured, numbers: np.ndarray) -> np.ndarray:
    """Give the size of the last digit that can be trusted in each number, in the column's own units."""
    is_long = isinstance(column, Number) and (column.decimals is None or column.decimals > 4)
    return np.maximum(np.abs(numbers) * (_SINGLE_PRECISION if is_long else 1e-14), column.resolution or 1e-100)


@dataclass(frozen=True)
class Comparison:
    """The constraint `left sign right`, where each side is an arithmetic expression of `columns`.

    Its methods take `numbers`, of shape (rows, columns), with each column in its own units.
    """

    left: StoredExpression
    sign: str
    right: StoredExpression
    columns: list[Column]

    @classmethod
    def of(cls, tree: Compare, columns: Mapping[str, Column]) -> Self:
        """Look up the columns that a comparison names."""
        return cls(tree.left, tree.sign, tree.right, [columns[name] for name in dict.fromkeys(tree.names)])

    @property
    def tree(self) -> Compare:
        return Compare(self.left, self.sign, self.right)

    @cached_property
    def text(self) -> str:
        return str(self.tree)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def measured(self) -> list[Measured]:
        return [column for column in self.columns if isinstance(column, Measured)]

    @cached_property
    def is_simple(self) -> bool:
        """Whether each side is a single column or constant."""
        return not any(isinstance(side, Call) for side in (self.left, self.right))

    @property
    def solvable(self) -> list[int]:
        """The positions of the columns that occur once, and so can be solved for."""
        names, invertible = self._difference.names, invertible_names(self._difference)
        return [place for place, c in enumerate(self.measured) if names.count(c.name) == 1 and c.name in invertible]

    @property
    def determined(self) -> list[int]:
        """Those of them that the other columns determine. `month == month(day)` does not determine `day`."""
        return [place for place in self.solvable if self.names[place] in invertible_names(self._difference, True)]

    @property
    def grain(self) -> float:
        """The finest resolution among its columns, in the rule's units."""
        return min(column.resolution / column.rule_unit for column in self.measured)

    def numbers(self, frame: pd.DataFrame) -> np.ndarray:
        """Read its columns from a frame."""
        return np.column_stack([column.to_numbers(frame[column.name]) for column in self.columns])

    def stacked(self, values: Values) -> np.ndarray:
        """Take its columns from `values`."""
        return np.stack([values[column.name] for column in self.columns]).T

    def left_side(self, values: Values) -> np.ndarray:
        """Evaluate the left side alone, for each row."""
        with np.errstate(all="ignore"):
            return evaluate(self.left, self._values(self.stacked(values)))

    def excess(self, numbers: np.ndarray) -> np.ndarray:
        """Compute the left side minus the right side, for each row."""
        with np.errstate(all="ignore"):
            excess = evaluate(self._difference, self._values(numbers))
            return shortest_way(excess, MINUTES_IN_A_DAY) if self._is_circular else excess

    def holds(self, numbers: np.ndarray) -> np.ndarray:
        """Tell for each row whether it satisfies the constraint. An equality allows for its operands' rounding."""
        excess, tolerance = self.excess(numbers), self._tolerance(numbers)
        beyond = np.abs(excess) > tolerance
        if self.sign == "==" and not self.is_simple and beyond.any():
            beyond[beyond] = (np.abs(excess) - tolerance)[beyond] > self.rounding_error(numbers[beyond])
        order = np.sign(excess) * beyond
        return COMPARISONS[self.sign](order, 0) & ~np.isnan(order) | np.isnan(numbers).any(axis=1)

    def violated(self, values: Values) -> np.ndarray:
        """Mask the rows that break the constraint."""
        if self._plain_sides:
            return self._plainly(OPPOSITES[self.sign], values)
        return ~self.holds(self.stacked(values))

    def is_true(self, values: Values) -> np.ndarray:
        """Mask the rows that meet it as a condition, which a row with a missing value does not."""
        if self._plain_sides:
            return self._plainly(self.sign, values)
        numbers = self.stacked(values)
        return self.holds(numbers) & ~np.isnan(numbers).any(axis=1)

    def sensitivity(self, numbers: np.ndarray, place: int) -> np.ndarray:
        """Compute how far the excess moves when the column at `place` moves by its `precision`."""
        moved = numbers.copy(order="F")
        moved[:, place] += precision(self.measured[place], numbers[:, place])
        with np.errstate(invalid="ignore"):
            change = self.excess(moved) - self.excess(numbers)
            return np.maximum(np.abs(shortest_way(change, MINUTES_IN_A_DAY) if self._is_circular else change), 1e-100)

    def rounding_error(self, numbers: np.ndarray) -> np.ndarray:
        """Bound the excess that rounding can cause, to first order. Whole numbers and dates count as exact."""
        rounded = [place for place, c in enumerate(self.measured) if isinstance(c, Number) and c.decimals != 0]
        return sum((self.sensitivity(numbers, place) for place in rounded), np.zeros(len(numbers))) / 2

    def solved(self, numbers: np.ndarray, place: int, excess: np.ndarray | float) -> np.ndarray:
        """Solve `left - right == excess` for the column at `place`, rounded to that column's precision."""
        column, values = self.measured[place], self._values(numbers)
        with np.errstate(all="ignore"):
            if self._is_circular:
                excess = excess + evaluate(self._difference, values) - self.excess(numbers)
            wanted = solve(self._difference, column.name, excess, values) * column.rule_unit
            if self._in_local_time(column):
                wanted = wanted + (numbers[:, place] - values[column.name] * column.rule_unit)
        return column.rounded(np.where(np.isfinite(wanted), wanted, np.nan))

    @cached_property
    def constants(self) -> dict[Text, float]:
        """Its quoted dates and times, in the rule's units."""
        texts = list(self._difference.find(Text))
        if not texts:
            return {}
        timed = [column for column in self.measured if not isinstance(column, Number)]
        if not timed:
            name = texts[0].text
            raise TreeAssetsError(f"In the rule {self.text!r}, write a name as [{name}]. Quotes are for dates.")
        return {node: timed[0].number_of(node.text) / timed[0].rule_unit for node in texts}

    @cached_property
    def _plain_sides(self) -> list[str | float] | None:
        """Each side's name or number, if they can be compared as they are, which is far quicker."""
        sides = [
            side.name if isinstance(side, Name) else float(side.digits)
            for side in (self.left, self.right)
            if isinstance(side, Name | Constant)
        ]
        units = {(getattr(column, "rule_unit", 1.0), getattr(column, "zone", None)) for column in self.columns}
        return (
            sides if len(sides) == 2 and len(units | ({(1.0, None)} if len(self.columns) < 2 else set())) == 1 else None
        )

    def _plainly(self, sign: str, values: Values) -> np.ndarray:
        left, right = (values[side] if isinstance(side, str) else side for side in self._plain_sides or ())
        return np.asarray((left < right) | (left > right) if sign == "!=" else COMPARISONS[sign](left, right))

    @cached_property
    def _functions(self) -> set[str]:
        return {node.function for node in self._difference.find(Call)} & FUNCTIONS.keys()

    @property
    def _is_circular(self) -> bool:
        """Whether it equates clock times, and so holds give or take whole days."""
        return self.sign == "==" and "minutes" in self._functions

    @cached_property
    def _difference(self) -> Expression:
        return self.left - self.right

    def _values(self, numbers: np.ndarray) -> dict[Any, Any]:
        values: dict[Any, Any] = dict(self.constants)
        for column, operand in zip(self.columns, numbers.T, strict=True):
            if isinstance(column, Datetime) and self._in_local_time(column):
                operand = column.wall_clock(operand)
            values[column.name] = operand / column.rule_unit if isinstance(column, Measured) else operand
        return values

    def _in_local_time(self, column: object) -> bool:
        """Whether a zoned timestamp counts in local time, as it does beside a date, or for its calendar."""
        local = (c.kind == "date" or (isinstance(c, Datetime) and not c.zone) for c in self.columns)
        calendar = (FUNCTIONS[name].reads_calendar for name in self._functions)
        return isinstance(column, Datetime) and bool(column.zone) and (any(local) or any(calendar))

    def _tolerance(self, numbers: np.ndarray) -> np.ndarray | float:
        """Allow for floating-point error in arithmetic, and in an equality for the rounding of its result."""
        if self.is_simple:
            return 0.0
        single = any("32" in column.dtype.name and column.dtype.plain.kind == "f" for column in self.measured)
        size = np.abs(numbers / [column.rule_unit for column in self.measured]).max(axis=1)
        noise = size * (5e-7 if single else 1e-13)
        if self.sign != "==":
            return noise
        alone = [side.name for side in (self.left, self.right) if isinstance(side, Name)]
        result = [column for column in self.measured if column.name in alone]
        return (
            noise
            + (result[0].resolution / result[0].rule_unit if result else self.grain * bool(not self._functions)) / 2
        )

    def check_kinds(self) -> None:
        """Raise unless its columns and constants can be compared in this way."""
        kinds = [column.kind for column in self.columns]
        if len(kinds) == 2 and self.is_simple and self.sign in ("==", "!=") and {*kinds} <= {"category", "boolean"}:
            return
        for column in self.columns:
            if not isinstance(column, Measured):
                raise TreeAssetsError(
                    f"The rule {self.text!r} needs numbers or dates, and {column.name!r} is of kind {column.kind}. "
                    "Set its `kind`; or use `values` or a `combination`."
                )
        if self.is_simple and len(kinds) == 2 and (kinds[0] in _DATE_KINDS) != (kinds[1] in _DATE_KINDS):
            raise TreeAssetsError(f"The rule {self.text!r} compares a {kinds[0]} with a {kinds[1]}. Set their `kind`.")
        self.excess(np.empty((0, len(kinds))))  # This raises if a quoted constant cannot be read.
