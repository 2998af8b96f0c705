"""The constraints other than equations and look-ups: inequalities, conditional rules, calendars and ties."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
import pydantic

from tree_assets.constraints.enforcement.base import BaseConstraint, Batch, Limits, within
from tree_assets.constraints.enforcement.equation import Equation
from tree_assets.constraints.enforcement.lookup import Dependency, Domain, Range
from tree_assets.constraints.enforcement.places import Offset, Places
from tree_assets.rules.tree import Name
from tree_assets.schema.declared.comparison import Comparison, Values
from tree_assets.schema.declared.conditional import Conditional, Match
from tree_assets.schema.kinds.catalogue import Column


@dataclass(frozen=True, kw_only=True)
class Inequality(BaseConstraint):
    """A comparison that is repaired by moving one column, or only checked if none is `movable`.

    If it is `modelled`, the column moves to the gap that was drawn between the two sides. Two dates a few days apart,
    in a table of many years, are modelled far better as one date and a gap. Otherwise it is reflected in the bound.
    """

    kind: Literal["inequality"] = "inequality"
    rule: Comparison
    movable: list[int] = field(default_factory=list)  # These are places among the rule's columns, the target first.
    always: bool = False  # If false, only the rows that break the rule are changed.
    limits: dict[str, Limits] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self.rule.text

    @property
    def columns(self) -> list[Column]:
        return self.rule.columns

    @property
    def target(self) -> str | None:
        return self.rule.names[self.movable[0]] if self.movable else None

    def measure(self, values: Values) -> np.ndarray:
        """Count the gap in the columns' last places, so that equal gaps are exactly equal."""
        gaps = self.rule.excess(self.rule.stacked(values)) / self._unit
        return np.where(np.isfinite(gaps), np.round(gaps, 3) if self.rule.grain else gaps, np.nan) + 0.0

    def repair(self, batch: Batch, rows: np.ndarray | bool = True) -> None:
        if self.target is None:
            return
        if self.always:
            solved = self.rule.solved(self.rule.stacked(batch.values), self.movable[0], self._drawn_excess(batch))
            free = ~batch.is_fixed(self.target) & ~np.isnan(solved + batch.values[self.target])
            batch.assign(self.target, free, solved, pin=False)
        if (rows := rows & self.violated(batch.values)).any():
            batch.solve(self.rule, self.movable, rows, self._drawn_excess(batch), self.limits)

    def violated(self, values: Values) -> np.ndarray:
        return self.rule.violated(values)

    @property
    def _unit(self) -> float:
        return (self.rule.grain or 1.0) * (-1 if "<" in self.rule.sign else 1)

    def _drawn_excess(self, batch: Batch) -> np.ndarray:
        if self.modelled:
            return batch.auxiliary[self.text] * self._unit
        # The mirror lies half a step beyond the last value that is allowed.
        half_steps = (-1 if "=" in self.rule.sign else 1) * bool(self.rule.grain)
        return (half_steps - self.measure(batch.values)) * self._unit


@dataclass(frozen=True, kw_only=True)
class Implication(BaseConstraint):
    """A conditional rule. It forces a category or an empty cell, or applies a `remedy`, or else is only checked."""

    kind: Literal["implication"] = "implication"
    rule: Conditional
    forces: bool = False
    remedy: Annotated[Equation | Inequality, pydantic.Field(discriminator="kind")] | None = None

    @property
    def text(self) -> str:
        return self.rule.text

    @property
    def columns(self) -> list[Column]:
        return self.rule.columns

    @property
    def target(self) -> str | None:
        if self.forces:
            return self.rule.consequence.columns[0].name
        return self.remedy.target if self.remedy else None

    @property
    def empties(self) -> bool:
        """Whether its consequence is an empty cell."""
        consequence = self.rule.consequence
        return isinstance(consequence, Match) and consequence.category is None and not consequence.negated

    def repair(self, batch: Batch) -> None:
        if self.target is None:
            return
        applies, consequence = self.rule.applies(batch.values), self.rule.consequence
        if isinstance(consequence, Match):
            batch.assign(self.target, applies & consequence.violated(batch.values), consequence.number)
        elif isinstance(self.remedy, Equation):
            # A drawn value that is merely within the rounding of its operands is computed too.
            is_loose = consequence.is_true(batch.values) & ~batch.is_fixed(self.target)
            rows, excess = applies & (consequence.violated(batch.values) | is_loose), np.zeros(len(applies))
            batch.solve(consequence, self.remedy.movable, rows, excess, {})
            batch.pinned[self.target] = batch.pinned[self.target] | applies
        elif self.remedy:
            self.remedy.repair(batch, applies)

    def violated(self, values: Values) -> np.ndarray:
        return self.rule.violated(values)


@dataclass(frozen=True, kw_only=True)
class Cycle(BaseConstraint):
    """A periodic part of a column, such as its weekday, which is modelled as an auxiliary variable.

    The column moves to the nearest value that has the part which was drawn.
    """

    kind: Literal["cycle"] = "cycle"
    part: Comparison  # Its left side is the part, and its right side is zero.
    limits: Limits
    modelled: bool = True

    is_invariant = False

    @property
    def text(self) -> str:
        return str(self.part.left)

    @property
    def columns(self) -> list[Column]:
        return self.part.columns

    @property
    def target(self) -> str:
        return self.part.names[self.part.solvable[0]]

    def measure(self, values: Values) -> np.ndarray:
        return self.part.left_side(values)

    def repair(self, batch: Batch) -> None:
        solved = self.part.solved(self.part.stacked(batch.values), self.part.solvable[0], batch.auxiliary[self.text])
        batch.assign(self.target, within(solved, self.limits) & ~batch.is_fixed(self.target), solved, pin=False)


@dataclass(frozen=True, kw_only=True)
class Season(BaseConstraint):
    """A yearly cosine of a date, as an auxiliary variable. What follows the seasons is then nearly linear in it."""

    kind: Literal["season"] = "season"
    day_of_year: Comparison  # Its left side is the date's day of the year.
    peak: float  # the day of the year on which the cosine is 1
    modelled: bool = True

    is_invariant = False

    @property
    def text(self) -> str:
        return f"season of {self.day_of_year.left}"

    @property
    def columns(self) -> list[Column]:
        return self.day_of_year.columns

    def measure(self, values: Values) -> np.ndarray:
        return np.cos(2 * np.pi * (self.day_of_year.left_side(values) - self.peak) / 365.25)


@dataclass(frozen=True, kw_only=True)
class Tie(BaseConstraint):
    """Two columns that are often equal. Where they were drawn equal, `follower` keeps up with repairs to `leader`."""

    kind: Literal["tie"] = "tie"
    leader: Column
    follower: Column

    is_invariant = False

    @property
    def text(self) -> str:
        return f"{Name(self.follower.name)} == {Name(self.leader.name)} in some rows"

    @property
    def columns(self) -> list[Column]:
        return [self.follower, self.leader]

    @property
    def target(self) -> str:
        return self.follower.name

    def repair(self, batch: Batch) -> None:
        leader = batch.values[self.leader.name]
        rows = (batch.drawn[self.target] == batch.drawn[self.leader.name]) & ~np.isnan(leader)
        batch.assign(self.target, rows & ~batch.is_fixed(self.target), leader, pin=False)


@dataclass(frozen=True, kw_only=True)
class Shortcut(BaseConstraint):
    """An equation between two columns that follows from the other equations. It fixes one if the other is observed.

    Only saved models of format 2 hold one.
    """

    kind: Literal["shortcut"] = "shortcut"
    equation: Equation

    @property
    def text(self) -> str:
        return self.equation.text

    @property
    def columns(self) -> list[Column]:
        return self.equation.columns

    def repair(self, batch: Batch) -> None:
        equation, (first, second) = self.equation, (batch.observed[name] for name in self.names)
        rows = (first != second) & ~(batch.is_fixed(self.names[0]) & batch.is_fixed(self.names[1]))
        batch.solve(equation.rule, equation.movable, rows, np.zeros(len(rows)), equation.limits)

    def violated(self, values: Values) -> np.ndarray:
        return self.equation.violated(values)


Constraint = Annotated[
    Equation
    | Inequality
    | Implication
    | Dependency
    | Domain
    | Range
    | Cycle
    | Season
    | Tie
    | Shortcut
    | Places
    | Offset,
    pydantic.Field(discriminator="kind"),
]
