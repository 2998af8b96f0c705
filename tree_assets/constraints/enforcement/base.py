"""What every constraint can do, and the batch of rows that it repairs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from tree_assets.frames.columns import with_text_labels
from tree_assets.schema.declared.comparison import Comparison, Values
from tree_assets.schema.declared.conditional import values_of
from tree_assets.schema.kinds.catalogue import Column

_MAX_SWEEPS = 4

Limits = tuple[float, float]


@dataclass
class Batch:
    """Sampled rows under repair. Each mapping holds one array of shape (rows,) for each column."""

    values: dict[str, np.ndarray]
    drawn: Values  # These are the values before any repair.
    auxiliary: Values  # These are the variables that constraints added to the model, by the constraint's text.
    observed: Values  # This masks the cells that the user gave, which never change.
    pinned: dict[str, np.ndarray]  # This masks the cells that a repair chose, which change only as a last resort.
    stale: np.ndarray  # This masks the rows in which a repair changed a cell that an earlier one had used.
    used: set[str] = field(default_factory=set)

    def assign(self, name: str, rows: np.ndarray, numbers: np.ndarray | float, pin: bool = True) -> None:
        """Set a column in the masked rows, except where it is observed."""
        cells, rows = self.values[name], rows & ~self.observed[name]
        if name in self.used:
            self.stale |= rows & differ(cells, numbers)
        np.copyto(cells, numbers, where=rows)
        if pin:
            self.pinned[name] = self.pinned[name] | rows

    def is_fixed(self, name: str) -> np.ndarray:
        """Mask a column's cells that are observed or pinned."""
        return self.observed[name] | self.pinned[name]

    def solve(
        self, rule: Comparison, places: Sequence[int], rows: np.ndarray, excess: np.ndarray, limits: dict[str, Limits]
    ) -> None:
        """Give `rule` this excess in the masked rows, by moving the first column among `places` that is free to."""
        for is_blocked in (self.is_fixed, self.observed.__getitem__):
            for place in places:
                name = rule.names[place]
                if (moving := rows & ~is_blocked(name)).any():
                    solved = np.full(len(rows), np.nan)
                    solved[moving] = rule.solved(rule.stacked(self.values)[moving], place, excess[moving])
                    moving &= within(solved, limits.get(name))
                    self.assign(name, moving, solved)
                    rows = rows & ~moving

    def subset(self, rows: np.ndarray) -> "Batch":
        """Copy the rows at these positions."""
        parts = (self.values, self.drawn, self.auxiliary, self.observed, self.pinned)
        values, drawn, auxiliary, observed, pinned = ({name: a[rows] for name, a in part.items()} for part in parts)
        return Batch(values, drawn, auxiliary, observed, pinned, np.zeros(len(rows), bool))


@dataclass(frozen=True, kw_only=True)
class BaseConstraint:
    """Something that the rows of a copy should obey, with a way to repair those that do not."""

    declared: bool = False  # An inferred constraint gives way to a declared one, and to what a user asks for.
    modelled: bool = False  # If true, the model draws an auxiliary variable for it, which `measure` defines.

    is_invariant: ClassVar[bool] = True  # If false, it shapes the rows' distribution, and no row can break it.

    @property
    def text(self) -> str:
        """The constraint on one line, in the syntax of rules."""
        raise NotImplementedError

    @property
    def columns(self) -> list[Column]:
        raise NotImplementedError

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def target(self) -> str | None:
        """The column that its repair changes, unless that is fixed."""
        return None

    @property
    def cardinality(self) -> int:
        """The number of categories of its auxiliary variable, or 0 if that is a number."""
        return 0

    def measure(self, values: Values) -> np.ndarray:
        """Compute its auxiliary variable from finished rows."""
        raise NotImplementedError

    def repair(self, batch: Batch) -> None:
        """Change the batch so that it holds."""

    def violated(self, values: Values) -> np.ndarray:
        """Mask the rows that break it."""
        return np.zeros(len(values[self.names[0]]), bool)

    def rejected(self, batch: Batch) -> np.ndarray:
        """Mask the repaired rows that should be drawn again."""
        return self.violated(batch.values)

    def broken(self, frame: pd.DataFrame) -> np.ndarray:
        """Mask the rows of a table that break it."""
        return self.violated(values_of(with_text_labels(frame), self.columns))


def repair_all(constraints: Sequence[BaseConstraint], batch: Batch, sweeps: int = _MAX_SWEEPS) -> None:
    """Apply each repair in turn, and again to the rows in which a later one changed what an earlier one had used."""
    for constraint in constraints:
        constraint.repair(batch)
        if constraint.target:
            batch.used.update(name for name in constraint.names if name != constraint.target or constraint.is_invariant)
    if sweeps > 1 and len(rows := np.flatnonzero(batch.stale)):
        again = batch.subset(rows)
        repair_all(constraints, again, sweeps - 1)
        for name, cells in again.values.items():
            batch.values[name][rows] = cells


def differ(left: np.ndarray, right: np.ndarray | float) -> np.ndarray:
    """Mask the unequal cells. Two empty ones are equal."""
    return (left != right) & ~(np.isnan(left) & np.isnan(right))


def within(numbers: np.ndarray, limits: Limits | None) -> np.ndarray:
    """Mask the numbers that are present, and within the limits if there are any."""
    return (numbers >= limits[0]) & (numbers <= limits[1]) if limits else ~np.isnan(numbers)
