"""Coordinates as a place, which is a category, and an offset from that place's centre."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.cluster.vq import vq

from tree_assets.constraints.enforcement.base import BaseConstraint, Batch, Limits, within
from tree_assets.core.records import Array
from tree_assets.rules.tree import Name
from tree_assets.schema.declared.comparison import Values
from tree_assets.schema.kinds.catalogue import Column, MeasuredColumn


@dataclass(frozen=True, kw_only=True)
class Places(BaseConstraint):
    """Clusters of points. The auxiliary variable is the number of the nearest one."""

    kind: Literal["places"] = "places"
    axes: list[MeasuredColumn]
    centres: Array  # The shape is (places, axes).
    spreads: Array  # This has the same shape.
    modelled: bool = True

    is_invariant = False

    @property
    def text(self) -> str:
        return f"place({', '.join(str(Name(name)) for name in self.names)})"

    @property
    def columns(self) -> list[Column]:
        return [*self.axes]

    @property
    def cardinality(self) -> int:
        return len(self.centres)

    def measure(self, values: Values) -> np.ndarray:
        points = np.column_stack([values[name] for name in self.names])
        return np.where(np.isnan(points).any(axis=1), np.nan, vq(np.nan_to_num(points), self.centres)[0])

    def of(self, places: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the centre and the spread of each of these places along an axis, or NaN for a missing place."""
        rows = np.nan_to_num(places, nan=-1).astype(int)
        return np.append(self.centres[:, axis], np.nan)[rows], np.append(self.spreads[:, axis], np.nan)[rows]


@dataclass(frozen=True, kw_only=True)
class Offset(BaseConstraint):
    """One coordinate, computed from the place that was drawn. The auxiliary variable is its offset, in spreads."""

    kind: Literal["offset"] = "offset"
    places: Places
    axis: int
    limits: Limits
    modelled: bool = True

    is_invariant = False

    @property
    def text(self) -> str:
        return f"{Name(self.target)} ≈ {self.places.text}"

    @property
    def columns(self) -> list[Column]:
        return self.places.columns

    @property
    def target(self) -> str:
        return self.places.names[self.axis]

    def measure(self, values: Values) -> np.ndarray:
        centres, spreads = self.places.of(self.places.measure(values), self.axis)
        return (values[self.target] - centres) / spreads

    def repair(self, batch: Batch) -> None:
        centres, spreads = self.places.of(batch.auxiliary[self.places.text], self.axis)
        solved = self.places.axes[self.axis].rounded(centres + spreads * batch.auxiliary[self.text])
        rows = within(solved, self.limits) & ~np.isnan(batch.values[self.target]) & ~batch.is_fixed(self.target)
        batch.assign(self.target, rows, solved, pin=False)
