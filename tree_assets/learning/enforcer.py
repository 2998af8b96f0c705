"""Applying a table's constraints to a matrix of cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tree_assets.constraints.enforcement.base import Batch, repair_all
from tree_assets.constraints.enforcement.combination import CombinationConstraint
from tree_assets.constraints.enforcement.repairs import Constraint
from tree_assets.learning.fields import ColumnField, Field, NumberField


@dataclass(frozen=True)
class Enforcer:
    """Translates between cells, (rows, fields), and the named columns that constraints read and repair."""

    column_fields: list[ColumnField]
    auxiliary_fields: list[Field]
    combinations: list[CombinationConstraint]
    constraints: list[Constraint]

    def admitted_by_rule(self, observed: np.ndarray) -> dict[str, np.ndarray]:
        """For each declared rule, whether each row's observed cells leave a way to obey it."""
        values, is_observed = self._values(observed), self._by_column(~np.isnan(observed))
        verdicts = {
            constraint.text: ~(constraint.violated(values) & self._all_observed(constraint, is_observed))
            for constraint in self.constraints
            if constraint.declared
        }
        return verdicts | {
            combination.text: combination.admits(observed, ~np.isnan(observed)) for combination in self.combinations
        }

    def holds(self, cells: np.ndarray) -> np.ndarray:
        """Whether each complete row obeys its columns' limits and every constraint, without repair."""
        values = self._values(cells)
        verdicts = [
            *(field.source.within_limits(cells[:, index]) for index, field in self._numeric_fields),
            *(combination.holds(cells) for combination in self.combinations),
            *(~constraint.violated(values) for constraint in self.constraints),
        ]
        return np.all([np.ones(len(cells), bool), *verdicts], axis=0)

    def enforce(
        self, cells: np.ndarray, is_observed: np.ndarray, rng: np.random.Generator, strict: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Round sampled cells to the source's precision and repair them. Return them, and which rows obey the rules.

        Unless `strict`, only the declared rules count, and the inferred constraints give way to them.
        """
        cells, fixed = np.array(cells, float, order="F"), np.array(is_observed, order="F")
        for index, field in self._numeric_fields:
            np.copyto(cells[:, index], field.rounded(cells[:, index]), where=~is_observed[:, index])
        for combination in self.combinations:
            combination.repair(cells, fixed, rng)
        repaired, is_valid = self._repair(self.constraints, cells, is_observed, fixed, strict)
        if not strict and len(rows := np.flatnonzero(~is_valid)):
            declared = [constraint for constraint in self.constraints if constraint.declared]
            repaired[rows], is_valid[rows] = self._repair(declared, cells[rows], is_observed[rows], fixed[rows], strict)
        self.measure(repaired)
        return repaired, is_valid

    def measure(self, cells: np.ndarray) -> None:
        """Compute the auxiliary fields from the columns' fields, in place."""
        values, by_text = self._values(cells), {constraint.text: constraint for constraint in self.constraints}
        for index, field in enumerate(self.auxiliary_fields, len(self.column_fields)):
            cells[:, index] = by_text[field.column].measure(values)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {field.column: index for index, field in enumerate(self.column_fields)}

    @cached_property
    def _numeric_fields(self) -> list[tuple[int, NumberField]]:
        return [(index, field) for index, field in enumerate(self.column_fields) if isinstance(field, NumberField)]

    @cached_property
    def _constrained(self) -> list[str]:
        return list(dict.fromkeys(name for constraint in self.constraints for name in constraint.names))

    def _by_column(self, matrix: np.ndarray) -> dict[str, np.ndarray]:
        """Each constrained column's part of a matrix. One that has no field is invented and never empty: it is zero."""
        absent = np.zeros(len(matrix), matrix.dtype)
        return {name: matrix[:, self._indices[name]] if name in self._indices else absent for name in self._constrained}

    def _values(self, cells: np.ndarray) -> dict[str, np.ndarray]:
        """A copy of the constrained columns, as rules compare them."""
        return {
            name: np.array(self.column_fields[self._indices[name]].numbers(column) if name in self._indices else column)
            for name, column in self._by_column(cells).items()
        }

    def _repair(
        self, constraints: list[Constraint], drawn: np.ndarray, is_observed: np.ndarray, fixed: np.ndarray, strict: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Apply the constraints to a copy of the `drawn` cells. Also tell which rows are then valid."""
        auxiliary = {
            field.column: drawn[:, i] for i, field in enumerate(self.auxiliary_fields, len(self.column_fields))
        }
        observed, pinned, cells = self._by_column(is_observed), self._by_column(fixed), drawn.copy(order="F")
        batch = Batch(self._values(drawn), self._values(drawn), auxiliary, observed, pinned, np.zeros(len(drawn), bool))
        repair_all(constraints, batch)
        for name in self._indices.keys() & batch.values:
            index = self._indices[name]
            cells[:, index] = self.column_fields[index].cells(batch.values[name], drawn[:, index])
        batch.values, is_valid = self._values(cells), self._is_within_limits(cells, is_observed)
        for constraint in constraints:
            if strict or constraint.declared:
                # If all of a rule's cells are observed, no draw can help.
                is_valid &= ~constraint.rejected(batch) | self._all_observed(constraint, observed)
        return cells, is_valid

    def _is_within_limits(self, cells: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
        """Whether each row keeps to its columns' limits and the combinations, and has no implausible number."""
        is_valid, is_free = np.ones(len(cells), bool), ~is_observed.any(axis=1)
        for index, field in self._numeric_fields:
            is_valid &= is_observed[:, index] | field.source.within_limits(cells[:, index])
            if field.column in self._constrained:
                is_valid &= field.is_plausible(cells[:, index]) | ~is_free  # What a user fixed may force an odd value.
        for combination in self.combinations:
            is_valid &= combination.holds(cells) | ~combination.admits(cells, is_observed)
        return is_valid

    @staticmethod
    def _all_observed(constraint: Constraint, is_observed: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.all([is_observed[name] for name in constraint.names], axis=0)
