"""Computing a column from others: exactly, or with a residual that is modelled in the column's place."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from tree_assets.constraints.enforcement.base import BaseConstraint, Batch, Limits, within
from tree_assets.constraints.enforcement.lookup import Lookup
from tree_assets.rules.tree import ZERO
from tree_assets.schema.declared.comparison import Comparison, Values
from tree_assets.schema.kinds.catalogue import Column

_DIGITS = 9  # Residuals are rounded to this many digits, so that those which should be equal are.
_HALF = 0.50001  # A number that is halfway between two roundings may have gone either way.

Fit = Literal["exact", "partial", "approximate"]


def is_multiple(numbers: np.ndarray, unit: float) -> np.ndarray:
    """Mask the multiples of `unit`. A unit of zero has none."""
    quotients = numbers / (unit or np.nan)
    return np.abs(quotients - np.round(quotients)) <= 1e-12 * np.abs(quotients)


@dataclass(frozen=True, kw_only=True)
class Equation(BaseConstraint):
    """The equation `left == right + offset + residual`, solved for one of its columns.

    The offset is looked up, if there is a table. The residual is the auxiliary variable. Where it is missing, the
    column keeps the value that was drawn for it. An "exact" equation holds in every row, up to rounding. A "partial"
    one holds in some, and has no residual in the others. An "approximate" one has a residual of any size, except where
    the column has one of the `exempt` values.
    """

    kind: Literal["equation"] = "equation"
    rule: Comparison
    movable: list[int]  # These are places among the rule's columns, the target first.
    fit: Fit = "exact"
    offsets: Lookup | None = None
    exempt: list[float] = field(default_factory=list)
    heap: float = 0.0  # If the value that was drawn is a multiple of this, so is an approximate solution.
    limits: dict[str, Limits] = field(default_factory=dict)

    @property
    def is_invariant(self) -> bool:  # type: ignore[override]
        return self.fit == "exact"

    @cached_property
    def text(self) -> str:
        terms = [str(self.rule.right)] * (self.rule.right != ZERO or not self.offsets)
        right = " + ".join([*terms, self.offsets.text] if self.offsets else terms)
        sign, remark = ("≈", "") if self.fit == "approximate" else ("==", " in some rows" * (self.fit == "partial"))
        return f"{self.rule.left} {sign} {right}{remark}"

    @property
    def columns(self) -> list[Column]:
        return [*self.rule.columns, *(self.offsets.columns if self.offsets else ())]

    @property
    def target(self) -> str:
        return self.rule.names[self.movable[0]]

    def errors(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Give each row's residual, and the change in it that the target's last digit makes.

        A residual within half of that change is zero, since the target rounds to the same value without it.
        """
        numbers, (offset, scale) = self.rule.stacked(values), self._offsets(values)
        errors, steps = self.rule.excess(numbers) - offset, self.rule.sensitivity(numbers, self.movable[0])
        errors = np.select([~np.isfinite(errors), np.abs(errors) > steps * _HALF], [np.nan, errors], 0.0)
        return errors / scale + 0.0, steps / scale

    def measure(self, values: Values) -> np.ndarray:
        errors, _ = self.errors(values)
        if self.fit == "approximate":
            errors[np.isin(values[self.target], self.exempt)] = np.nan
        elif self.fit == "partial":
            errors = np.where(self.misses(values, errors), np.nan, errors * 0 + 0.0)
        else:
            errors[self.misses(values, errors)] = 0
        mantissas, exponents = np.frexp(errors)
        return np.ldexp(np.round(mantissas, _DIGITS), exponents)

    def misses(self, values: Values, errors: np.ndarray) -> np.ndarray:
        """Mask the `errors` that are too large to come from rounding."""
        numbers, misses = self.rule.stacked(values), np.abs(errors) > 0
        allowed = self.rule.rounding_error(numbers[misses])
        allowed += self.rule.sensitivity(numbers[misses], self.movable[0]) * _HALF
        misses[misses] = np.abs(errors[misses]) > allowed
        return misses

    def repair(self, batch: Batch, rows: np.ndarray | bool = True) -> None:
        """Solve for the target in the masked rows. Where the target is fixed, solve for another column."""
        numbers, (offset, scale) = self.rule.stacked(batch.values), self._offsets(batch.values)
        residuals = batch.auxiliary[self.text] if self.modelled else np.zeros(len(numbers))
        excess = offset + scale * (np.nan_to_num(residuals) if self.fit == "exact" else residuals)
        rows = rows & ~np.isnan(numbers.sum(axis=1) + excess)
        solved, is_fixed = self.rule.solved(numbers, self.movable[0], excess), batch.is_fixed(self.target)
        if self.heap:
            is_round = is_multiple(batch.drawn[self.target], self.heap) & (residuals != 0)
            solved = np.where(is_round, np.round(solved, -round(np.log10(self.heap))), solved)
        batch.assign(self.target, rows & ~is_fixed & within(solved, self.limits.get(self.target)), solved, pin=False)
        rows &= (solved != numbers[:, self.movable[0]]) & (
            is_fixed if self.is_invariant else batch.observed[self.target]
        )
        if rows.any():
            batch.solve(self.rule, self.movable, rows, excess, self.limits)

    def violated(self, values: Values) -> np.ndarray:
        if self.declared:
            return self.rule.violated(values)
        return self.misses(values, self.errors(values)[0]) if self.is_invariant else super().violated(values)

    def rejected(self, batch: Batch) -> np.ndarray:
        """Also mask the rows whose keys the table lacks, unless the model drew them as such rows."""
        if not (self.offsets and self.is_invariant):
            return self.violated(batch.values)
        present = ~np.isnan(sum(batch.values[name] for name in self.names))
        expected = ~np.isnan(batch.auxiliary[self.text]) if self.modelled else True
        return self.violated(batch.values) | (present & expected & np.isnan(self._offsets(batch.values)[0]))

    def _offsets(self, values: Values) -> tuple[np.ndarray | float, np.ndarray | float]:
        return self.offsets.find(values) if self.offsets else (0.0, 1.0)
