"""The synthesizer's view of a table: a float64 matrix of cells, with a field for each column that is modelled."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.diffusion.encoding.fields import CategoricalField, ColumnField, Field, MissingnessField, NumberField
from tree_assets.tables.constraints.discovery import infer_constraints
from tree_assets.tables.constraints.enforcement import CombinationConstraint, ComparisonConstraint, in_working_order
from tree_assets.tables.constraints.unique import UniqueConstraint
from tree_assets.tables.frames import named, require
from tree_assets.tables.kinds.base import Measured
from tree_assets.tables.kinds.catalogue import Column
from tree_assets.tables.kinds.invented import Invented
from tree_assets.tables.schema import Schema

__all__ = ["Codec", "Field", "fit_codec"]


@dataclass(frozen=True)
class Codec:
    """Converts between frames and cells, and holds the constraints on the cells.

    The fields are those of the columns, and then the gap between the two sides of each inequality.
    """

    schema: Schema
    column_fields: list[ColumnField]
    gap_fields: list[Field]
    combinations: list[CombinationConstraint]
    comparisons: list[ComparisonConstraint]
    uniques: list[UniqueConstraint]

    @cached_property
    def fields(self) -> list[Field]:
        """All fields, in the order of the cells."""
        return [*self.column_fields, *self.gap_fields]

    def field_of(self, column: str) -> int | None:
        """The index of a column's field, if it has one."""
        return self._indices.get(column)

    def missing_code(self, field: int) -> int | None:
        """The code that stands for an empty cell."""
        return (
            self.fields[field].cardinality - 1
            if self.fields[field].cardinality and self.fields[field].missing
            else None
        )

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """The cells, (rows, fields). NaN is a missing number, or a category too rare to keep."""
        frame = named(frame)
        cells = np.empty((len(frame), len(self.fields)))
        for index, field in enumerate(self.column_fields):
            cells[:, index] = field.encode(frame[field.column])
        self._measure_gaps(cells)
        return cells

    def encode_observed(self, frame: pd.DataFrame, strict: bool = True) -> np.ndarray:
        """Partial rows as cells, with NaN for what is absent. If `strict`, a value that cannot be drawn is an error."""
        frame = named(frame)
        if strict:
            self._refuse_unmodelled(list(frame.columns))
        cells = self.unobserved(len(frame))
        for index, field in enumerate(self.column_fields):
            if field.column in frame:
                cells[:, index] = field.encode_observed(frame[field.column], strict)
        self._measure_gaps(cells)
        return cells

    def encode_values(self, values: Mapping[Any, Any]) -> np.ndarray:
        """The same for one partial row, as (1, fields)."""
        for column, value in values.items():
            if not pd.api.types.is_scalar(value) or pd.isna(value):
                raise TreeAssetsError(
                    f"given needs one value for column {column!r}. For several, give a DataFrame of partial rows."
                )
        return self.encode_observed(pd.DataFrame({column: [value] for column, value in values.items()}, [0]))

    def unobserved(self, rows: int) -> np.ndarray:
        """So many rows of cells, all NaN."""
        return np.full((rows, len(self.fields)), np.nan)

    def admitted_by_rule(self, observed: np.ndarray) -> dict[str, np.ndarray]:
        """For each declared rule, whether each row's observed cells leave a way to obey it."""
        verdicts = {
            own.rule.text: own.rule.holds(self._numbers(own, observed)) for own in self.comparisons if own.declared
        }
        return verdicts | {own.text: own.admits(observed, ~np.isnan(observed)) for own in self.combinations}

    def admits(self, observed: np.ndarray) -> np.ndarray:
        """The same for all declared rules together."""
        return np.all([np.ones(len(observed), bool), *self.admitted_by_rule(observed).values()], axis=0)

    def refuse_repeats(self, observed: np.ndarray) -> None:
        """Raise unless each unique column is either never observed, or has its own value in every row."""
        for unique in self.uniques:
            values = pd.Series(observed[:, unique.field])
            if values.count() and values.nunique() < len(values):
                raise TreeAssetsError(
                    f"The given values break `{unique.column.name}: unique`. Give each row its own value, or none."
                )

    def with_unique_values(self, observed: np.ndarray, first_row: int, total_rows: int, seed: int) -> np.ndarray:
        """Deal each row its own value of every unique number or date that is not observed."""
        cells, rows = observed.copy(), first_row + np.arange(len(observed))
        # Columns that rules compare are dealt in one order, which keeps the order between them.
        compared = {field for own in self.comparisons if own.declared and len(own.fields) > 1 for field in own.fields}
        for unique in self.uniques:
            values = unique.numbers(rows, total_rows, seed, "" if unique.field in compared else unique.column.name)
            np.copyto(cells[:, unique.field], values, where=np.isnan(cells[:, unique.field]))
        return cells

    def enforce(
        self, cells: np.ndarray, is_observed: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Round sampled cells to the source's precision and repair them. Return them, and which rows obey the rules."""
        cells, fixed, is_valid = np.array(cells, float), np.array(is_observed), np.ones(len(cells), bool)
        numeric = [(index, f) for index, f in enumerate(self.column_fields) if isinstance(f, NumberField)]
        for index, field in numeric:
            cells[:, index] = np.where(is_observed[:, index], cells[:, index], field.rounded(cells[:, index]))
        for combination in self.combinations:
            combination.repair(cells, fixed, rng)
        for comparison in self.comparisons:
            comparison.repair(cells, is_observed, fixed)
        self._measure_gaps(cells)
        for index, field in numeric:
            is_valid &= is_observed[:, index] | field.source.within_limits(cells[:, index])
        for combination in self.combinations:
            is_valid &= combination.holds(cells) | ~combination.admits(cells, is_observed)
        for comparison in self.comparisons:
            is_valid &= self._is_satisfied(comparison, cells, is_observed)
        return cells, is_valid

    def decode(self, cells: np.ndarray, seed: int, first_row: int, total_rows: int) -> pd.DataFrame:
        """Rows `first_row` onward of a copy of `total_rows`. All its batches take the same seed."""
        rows = first_row + np.arange(len(cells))
        columns = {column.name: self._decoded(column, cells, rows, total_rows, seed) for column in self.schema.kept}
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {field.column: index for index, field in enumerate(self.column_fields)}

    def _decoded(self, column: Column, cells: np.ndarray, rows: np.ndarray, total_rows: int, seed: int) -> pd.Series:
        index = self.field_of(column.name)
        field = None if index is None else self.column_fields[index]
        if isinstance(field, NumberField | CategoricalField):
            return field.decode(cells[:, index])
        if isinstance(column, Measured):
            return column.from_numbers(np.full(len(rows), np.nan))
        assert isinstance(column, Invented)
        values = column.invent(rows, total_rows, seed, self.schema.people)
        return column.restore(values.mask(field.is_empty(cells[:, index])) if field else values)

    def _numbers(self, constraint: ComparisonConstraint, cells: np.ndarray) -> np.ndarray:
        return np.column_stack([self.column_fields[index].numbers(cells[:, index]) for index in constraint.fields])

    def _measure_gaps(self, cells: np.ndarray) -> None:
        for constraint in self.comparisons:
            if constraint.gap is not None:
                cells[:, constraint.gap] = constraint.gaps(cells[:, constraint.fields])

    def _is_satisfied(self, constraint: ComparisonConstraint, cells: np.ndarray, is_observed: np.ndarray) -> np.ndarray:
        holds, given = constraint.rule.holds(self._numbers(constraint, cells)), is_observed[:, constraint.fields]
        plausible = holds.copy()
        for index in constraint.fields:
            if isinstance(field := self.column_fields[index], NumberField):
                plausible &= field.is_plausible(cells[:, index])
        # What a user fixed may force an odd value, or break an inferred rule. If all is fixed, no draw can help.
        return np.where(given.any(axis=1), holds | given.all(axis=1) | (not constraint.declared), plausible)

    def _refuse_unmodelled(self, names: list[str]) -> None:
        require(names, (column.name for column in self.schema.columns), "The given")
        for column in map(self.schema.column, names):
            index = self.field_of(column.name)
            if index is None or isinstance(self.column_fields[index], MissingnessField):
                reason = "always empty" if isinstance(column, Measured) else f"of kind {column.kind}"
                raise TreeAssetsError(f"Column {column.name!r} is {reason}, so it is not modelled and cannot be given.")


def fit_codec(frame: pd.DataFrame, schema: Schema, min_category_count: int) -> Codec:
    """Fit a field to each column, and a constraint to each declared or inferred rule."""
    frame = named(frame)
    fields = [_field(column, frame[column.name], min_category_count) for column in schema.kept]
    fields = [f for f in fields if f.missing or not isinstance(f, MissingnessField)] or fields[:1]
    indices = {field.column: index for index, field in enumerate(fields) if not isinstance(field, MissingnessField)}

    def cells_of(names: list[str]) -> np.ndarray:
        return np.column_stack([fields[indices[name]].encode(frame[name]) for name in names])

    combinations = []
    for combination in schema.combinations:
        if names := [name for name in combination.names if name in indices]:
            cells, own = cells_of(names), [indices[name] for name in names]
            rare = np.isnan(cells[:, [fields[index].cardinality > 0 for index in own]]).any(axis=1)
            combinations.append(CombinationConstraint.fit(combination.text, own, cells[~rare], min_category_count))
    comparisons: list[ComparisonConstraint] = []
    gaps: list[Field] = []
    for rule in (*schema.comparisons, *infer_constraints(frame, schema)):
        if set(rule.names) <= set(indices):  # a column that is always empty breaks no rule
            numbers, own = rule.numbers(frame), [indices[name] for name in rule.names]
            constraint = ComparisonConstraint.fit(
                rule, own, numbers, len(fields) + len(gaps), rule in schema.comparisons
            )
            comparisons.append(constraint)
            if constraint.gap is not None:
                gaps.append(Field(column=rule.text, missing=bool(np.isnan(constraint.gaps(numbers)).any())))
    uniques = [
        UniqueConstraint.fit(index, field.source, field.encode(frame[field.column]))
        for index, field in enumerate(fields)
        if isinstance(field, NumberField) and field.source.declared.unique
    ]
    return Codec(schema, fields, gaps, combinations, in_working_order(comparisons), uniques)


def _field(column: Column, series: pd.Series, min_category_count: int) -> ColumnField:
    if isinstance(column, Invented):
        return MissingnessField.fit(column.name, series.isna().to_numpy())
    if not isinstance(column, Measured):
        return CategoricalField.fit(column, series, min_category_count)
    numbers = column.to_numbers(series)
    empty = np.isnan(numbers)
    return MissingnessField.fit(column.name, empty) if empty.all() else NumberField.fit(column, numbers)
