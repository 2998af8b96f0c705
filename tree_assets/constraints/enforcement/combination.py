"""Enforcing a `combination`, by giving a broken row a real combination that keeps as many of its cells as can be."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.frames.categorical import row_hashes
from tree_assets.schema.entities import count_entities


@dataclass(frozen=True)
class CombinationConstraint:
    """Keeps some fields to the combinations of values that enough real rows have."""

    text: str
    fields: list[int]  # The field with the fewest values is first, since it is modelled best.
    rows: Array  # the combinations that are common enough, as cells
    counts: Array

    @classmethod
    def fit(cls, text: str, fields: list[int], cells: np.ndarray, entities: np.ndarray, min_count: int) -> Self:
        """Count the combinations among `cells`, which hold these fields alone. Keep those of enough entities."""
        order = np.argsort([len(pd.unique(column)) for column in cells.T], kind="stable")
        fields, cells = [fields[place] for place in order], cells[:, order]
        _, first, groups, counts = np.unique(
            row_hashes(cells), return_index=True, return_inverse=True, return_counts=True
        )
        common = count_entities(groups, entities) >= min_count
        if not common.any():
            raise TreeAssetsError(
                f"No {text} is shared by {min_count} rows or entities, so none may be copied. "
                "Lower `min_category_count`, or take a column out of the rule."
            )
        return cls(text, fields, cells[first[common]], counts[common])

    def holds(self, cells: np.ndarray) -> np.ndarray:
        return np.isin(row_hashes(cells[:, self.fields]), row_hashes(self.rows))

    def admits(self, cells: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Whether some combination agrees with the observed cells of each row."""
        return self._drawn(cells[:, self.fields], observed[:, self.fields], np.zeros(len(cells))) >= 0

    def repair(self, cells: np.ndarray, fixed: np.ndarray, rng: np.random.Generator) -> None:
        """Give each broken row a real combination that keeps its fixed cells, and as many of the others as can be."""
        pending, fields = np.flatnonzero(~self.holds(cells)), np.array(self.fields)
        for leading in reversed(range(len(self.fields))):
            kept = fixed[np.ix_(pending, fields)] | (np.arange(len(self.fields)) < leading)
            drawn = self._drawn(cells[np.ix_(pending, fields)], kept, rng.random(len(pending)))
            cells[np.ix_(pending[drawn >= 0], fields)] = self.rows[drawn[drawn >= 0]]
            pending = pending[drawn < 0]
        fixed[:, self.fields] = True

    def _drawn(self, cells: np.ndarray, fixed: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """For each row, one of the combinations that share its fixed cells, by their counts; or -1."""
        drawn = np.full(len(cells), -1)
        for pattern in np.unique(fixed, axis=0):
            rows = (fixed == pattern).all(axis=1)
            offered, wanted = (row_hashes(np.where(pattern, part, 0.0)) for part in (self.rows, cells[rows]))
            order = np.argsort(offered, kind="stable")
            ends = np.append(0, np.cumsum(self.counts[order]))
            low, high = (ends[np.searchsorted(offered[order], wanted, side)] for side in ("left", "right"))
            picked = np.searchsorted(ends, low + uniform[rows] * (high - low), "right") - 1
            drawn[rows] = np.where(high > low, order[np.minimum(picked, len(order) - 1)], -1)
        return drawn
