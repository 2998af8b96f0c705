"""The synthesizer's view of a table: a float64 matrix of cells, with a field for each column that is modelled."""

from dataclasses import dataclass
from functools import cached_property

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
    schema: Schema
    column_fields: list[ColumnField]
    gap_fields: list[Field]
    combinations: list[CombinationConstraint]
    comparisons: list[ComparisonConstraint]
    distinct: list[UniqueConstraint]

    @cached_property
    def fields(self) -> list[Field]:
        return [*self.column_fields, *self.gap_fields]

    @property
    def pins(self) -> bool:
        return bool(self.distinct)

    def field_of(self, column: str) -> int | None:
        return self._places.get(column)

    def missing_code(self, field: int) -> int | None:
        """The level that stands for an empty cell."""
        return self.fields[field].levels - 1 if self.fields[field].levels and self.fields[field].missing else None

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """NaN is a missing number, or a level too rare to keep."""
        frame = named(frame)
        cells = np.empty((len(frame), len(self.fields)))
        for place, field in enumerate(self.column_fields):
            cells[:, place] = field.encode(frame[field.column])
        self._measure_gaps(cells)
        return cells

    def encode_known(self, frame: pd.DataFrame, lenient: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Partial rows as cells, and which of them are known. Unless lenient, what cannot be drawn is an error."""
        frame = named(frame)
        if not lenient:
            self._refuse_unmodelled(list(frame.columns))
        cells = np.full((len(frame), len(self.fields)), np.nan)
        for place, field in enumerate(self.column_fields):
            if field.column in frame:
                cells[:, place] = field.encode_known(frame[field.column], lenient)
        self._measure_gaps(cells)
        known = ~np.isnan(cells)
        if not lenient:
            self._refuse_broken(cells, known)
        return cells, known

    def pin(
        self, cells: np.ndarray, known: np.ndarray, seed: int, first_row: int, total_rows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each row its own value of every unique column of numbers or dates, to be treated as known."""
        cells, known = cells.copy(), known.copy()
        for distinct in self.distinct:
            own = distinct.numbers(first_row + np.arange(len(cells)), total_rows, seed)
            cells[:, distinct.field] = np.where(known[:, distinct.field], cells[:, distinct.field], own)
            known[:, distinct.field] = True
        return cells, known

    def settle(self, cells: np.ndarray, known: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Drawn cells at the source's precision, with the rules made to hold; and the rows in which that worked."""
        cells, held, ok = np.array(cells, float), np.array(known), np.ones(len(cells), bool)
        numeric = [(place, f) for place, f in enumerate(self.column_fields) if isinstance(f, NumberField)]
        for place, field in numeric:
            cells[:, place] = np.where(known[:, place], cells[:, place], field.rounded(cells[:, place]))
        for combination in self.combinations:
            combination.repair(cells, held, rng)
        for comparison in self.comparisons:
            comparison.repair(cells, known, held)
        self._measure_gaps(cells)
        for place, field in numeric:
            ok &= known[:, place] | field.source.within_limits(cells[:, place])
        for combination in self.combinations:
            ok &= combination.holds(cells) | ~combination.admits(cells, known)
        for comparison in self.comparisons:
            ok &= self._is_kept(comparison, cells, known)
        return cells, ok

    def decode(self, cells: np.ndarray, seed: int, first_row: int, total_rows: int) -> pd.DataFrame:
        """Rows `first_row` onward of a copy of `total_rows`. All its batches take the same seed."""
        rows = first_row + np.arange(len(cells))
        columns = {column.name: self._decoded(column, cells, rows, total_rows, seed) for column in self.schema.kept}
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {field.column: place for place, field in enumerate(self.column_fields)}

    def _decoded(self, column: Column, cells: np.ndarray, rows: np.ndarray, total_rows: int, seed: int) -> pd.Series:
        place = self.field_of(column.name)
        field = None if place is None else self.column_fields[place]
        if isinstance(field, NumberField | CategoricalField):
            return field.decode(cells[:, place])
        if isinstance(column, Measured):
            return column.from_numbers(np.full(len(rows), np.nan))
        assert isinstance(column, Invented)
        values = column.invent(rows, total_rows, seed, self.schema.people)
        return column.restore(values.mask(field.is_empty(cells[:, place])) if field else values)

    def _numbers(self, keeper: ComparisonConstraint, cells: np.ndarray) -> np.ndarray:
        return np.column_stack([self.column_fields[place].numbers(cells[:, place]) for place in keeper.fields])

    def _measure_gaps(self, cells: np.ndarray) -> None:
        for keeper in self.comparisons:
            if keeper.gap is not None:
                cells[:, keeper.gap] = keeper.gaps(cells[:, keeper.fields])

    def _is_kept(self, keeper: ComparisonConstraint, cells: np.ndarray, known: np.ndarray) -> np.ndarray:
        holds, given = keeper.rule.holds(self._numbers(keeper, cells)), known[:, keeper.fields]
        plausible = holds.copy()
        for place in keeper.fields:
            if isinstance(field := self.column_fields[place], NumberField):
                plausible &= field.is_plausible(cells[:, place])
        # What a user fixed may force an odd value, or break a habit. Where all is fixed, no draw can help.
        return np.where(given.any(axis=1), holds | given.all(axis=1) | (not keeper.declared), plausible)

    def _refuse_unmodelled(self, names: list[str]) -> None:
        require(names, (column.name for column in self.schema.columns), "The given")
        for column in map(self.schema.column, names):
            place = self.field_of(column.name)
            if place is None or isinstance(self.column_fields[place], MissingnessField):
                reason = "always empty" if isinstance(column, Measured) else f"of kind {column.kind}"
                raise TreeAssetsError(f"Column {column.name!r} is {reason}, so it is not modelled and cannot be given.")

    def _refuse_broken(self, cells: np.ndarray, known: np.ndarray) -> None:
        verdicts = {k.rule.text: k.rule.holds(self._numbers(k, cells)) for k in self.comparisons if k.declared}
        verdicts |= {keeper.text: keeper.admits(cells, known) for keeper in self.combinations}
        for distinct in self.distinct:
            if known[:, distinct.field].any():
                own = pd.Series(cells[:, distinct.field])
                verdicts[f"{distinct.column.name}: unique"] = (own.notna() & ~own.duplicated()).to_numpy()
        for rule, holds in verdicts.items():
            if not holds.all():
                where = f" in row {np.argmin(holds) + 1}" if len(cells) > 1 else ""
                raise TreeAssetsError(f"The given values break `{rule}`{where}. Give others, or fewer.")


def fit_codec(frame: pd.DataFrame, schema: Schema, min_category_count: int) -> Codec:
    frame = named(frame)
    fields = [_field(column, frame[column.name], min_category_count) for column in schema.kept]
    fields = [f for f in fields if f.missing or not isinstance(f, MissingnessField)] or fields[:1]
    places = {field.column: place for place, field in enumerate(fields) if not isinstance(field, MissingnessField)}

    def cells_of(names: list[str]) -> np.ndarray:
        return np.column_stack([fields[places[name]].encode(frame[name]) for name in names])

    combinations = []
    for combination in schema.combinations:
        if names := [name for name in combination.names if name in places]:
            cells, own = cells_of(names), [places[name] for name in names]
            rare = np.isnan(cells[:, [fields[place].levels > 0 for place in own]]).any(axis=1)
            combinations.append(CombinationConstraint.fit(combination.text, own, cells[~rare], min_category_count))
    comparisons: list[ComparisonConstraint] = []
    gaps: list[Field] = []
    for rule in (*schema.comparisons, *infer_constraints(frame, schema)):
        if set(rule.names) <= set(places):  # a column that is always empty breaks no rule
            numbers, own = rule.numbers(frame), [places[name] for name in rule.names]
            keeper = ComparisonConstraint.fit(rule, own, numbers, len(fields) + len(gaps), rule in schema.comparisons)
            comparisons.append(keeper)
            if keeper.gap is not None:
                gaps.append(Field(column=rule.text, missing=bool(np.isnan(keeper.gaps(numbers)).any())))
    distinct = [
        UniqueConstraint.fit(place, field.source, field.encode(frame[field.column]))
        for place, field in enumerate(fields)
        if isinstance(field, NumberField) and field.source.declared.unique
    ]
    return Codec(schema, fields, gaps, combinations, in_working_order(comparisons), distinct)


def _field(column: Column, series: pd.Series, min_category_count: int) -> ColumnField:
    if isinstance(column, Invented):
        return MissingnessField.fit(column.name, series.isna().to_numpy())
    if not isinstance(column, Measured):
        return CategoricalField.fit(column, series, min_category_count)
    numbers = column.to_numbers(series)
    empty = np.isnan(numbers)
    return MissingnessField.fit(column.name, empty) if empty.all() else NumberField.fit(column, numbers)
