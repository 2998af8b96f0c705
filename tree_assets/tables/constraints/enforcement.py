"""Enforcing constraints on sampled rows, by repairs that change as little of each row as possible."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.tables.categorical import row_hashes
from tree_assets.tables.constraints.comparison import Comparison

_TRIAL_ROWS = 2_000
_TIGHT = 0.5


@dataclass(frozen=True)
class ComparisonConstraint:
    """Works one column out from the others: by an identity alone, or by a comparison and the gap drawn for it.

    Two dates a few days apart, in a table of many years, are modelled far better as one date and a gap.
    """

    rule: Comparison
    fields: list[int]
    movable: list[int]  # places in `fields`, the best first
    gap: int | None  # the field of the distance between the two sides
    always: bool  # false if only the rows that break the rule are changed
    declared: bool  # false for an inferred constraint, which gives way to what a user asks for

    @classmethod
    def fit(cls, rule: Comparison, fields: list[int], numbers: np.ndarray, next_field: int, declared: bool) -> Self:
        numbers = numbers[~np.isnan(numbers).any(axis=1)]
        numbers = numbers[:: max(len(numbers) // _TRIAL_ROWS, 1)]
        is_identity = rule.sign == "=="
        if rule.sign == "!=" or not rule.solvable or not len(numbers) or (len(fields) == 1 and not is_identity):
            return cls(rule, fields, [], None, False, declared)
        movable = [place for place in rule.solvable if not rule.columns[place].declared.unique]
        movable.sort(key=lambda place: _sensitivity(rule, numbers, place))
        if is_identity:
            return cls(rule, fields, movable, None, True, declared)
        return cls(rule, fields, movable, next_field, _is_tight(rule, numbers), declared)

    def gaps(self, numbers: np.ndarray) -> np.ndarray:
        """Counted in the columns' last places, so that equal gaps are exactly equal."""
        gaps = self.rule.excess(numbers) / self._gap_unit
        return np.where(np.isfinite(gaps), np.round(gaps, 3) if self.rule.grain else gaps, np.nan) + 0.0

    def repair(self, cells: np.ndarray, observed: np.ndarray, fixed: np.ndarray) -> None:
        """Repair `cells` in place. `fixed` marks those that earlier constraints depend on, and gains this one's."""
        if not self.movable:
            return
        numbers = cells[:, self.fields]
        excess = 0.0 if self.gap is None else cells[:, self.gap] * self._gap_unit
        broken = ~self.rule.holds(numbers)
        pending = (broken | self.always) & ~np.isnan(numbers).any(axis=1)
        for immovable, rows in ((fixed, pending), (observed, broken)):
            for place in self.movable:
                if (moving := rows & pending & ~immovable[:, self.fields[place]]).any():
                    solved = self.rule.solved(numbers, place, excess)
                    moving &= ~np.isnan(solved)
                    cells[moving, self.fields[place]] = solved[moving]
                    pending &= ~moving
        fixed[:, self.fields] = True

    @property
    def _gap_unit(self) -> float:
        return (self.rule.grain or 1.0) * (-1 if "<" in self.rule.sign else 1)


@dataclass(frozen=True)
class CombinationConstraint:
    """Keeps some fields to the combinations of values that enough real rows have."""

    text: str
    fields: list[int]  # that with the fewest values first, since it is modelled best
    rows: Array  # the combinations that are common enough, as cells
    counts: Array

    @classmethod
    def fit(cls, text: str, fields: list[int], cells: np.ndarray, min_count: int) -> Self:
        """Count the combinations among `cells`, which hold these fields alone."""
        order = np.argsort([len(pd.unique(column)) for column in cells.T], kind="stable")
        fields, cells = [fields[place] for place in order], cells[:, order]
        _, first, counts = np.unique(row_hashes(cells), return_index=True, return_counts=True)
        common = counts >= min_count
        if not common.any():
            raise TreeAssetsError(
                f"No {text} stands in {min_count} rows, so none may be copied. "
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


def in_working_order(constraints: list[ComparisonConstraint]) -> list[ComparisonConstraint]:
    """An order in which, if there is one, each rule can move a column that no earlier rule rests on."""
    pending, ordered = list(constraints), []
    while pending:
        uses = Counter(field for constraint in pending for field in constraint.fields)
        # The last is the one whose own column is highest in its preference. Failing that, not an identity.
        ranks = [
            next(
                (rank for rank, place in enumerate(k.movable) if uses[k.fields[place]] == 1),
                len(uses) + (k.gap is None),
            )
            for k in pending
        ]
        ordered.append(pending.pop(int(np.argmin(ranks))))
    return ordered[::-1]


def _sensitivity(rule: Comparison, numbers: np.ndarray, place: int) -> float:
    """How far a column's ranks move if it is solved for from other columns that are slightly perturbed."""
    rng = np.random.default_rng(0)
    ranks = numbers.argsort(axis=0).argsort(axis=0) + rng.normal(0, 0.02 * len(numbers) + 1, numbers.shape)
    perturbed = np.take_along_axis(np.sort(numbers, axis=0), np.clip(ranks, 0, len(numbers) - 1).astype(int), axis=0)
    perturbed[:, place] = rule.solved(perturbed, place, 0.0 if rule.sign == "==" else rule.excess(numbers))
    real, solved = np.sort(numbers[:, place]), perturbed[:, place]
    displacement = np.abs(np.searchsorted(real, solved) - np.searchsorted(real, numbers[:, place])).mean() / len(real)
    failed = np.mean(~rule.holds(perturbed) | np.isnan(solved) | (solved < real[0]) | (solved > real[-1]))
    return float(displacement + failed)


def _is_tight(rule: Comparison, numbers: np.ndarray) -> bool:
    """Whether the gap varies much less than it would between unrelated columns."""
    unrelated = np.random.default_rng(0).permuted(numbers, axis=0)
    real, loose = (np.subtract(*np.nanquantile(rule.excess(rows), [0.75, 0.25])) for rows in (numbers, unrelated))
    return bool(real <= _TIGHT * loose)
