"""A generator's view of a table: a float64 matrix of cells, with a field for each column that is modelled."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.groupings import Grouping, find_groupings
from tree_assets.constraints.discovery.infer import Invariant, fit_constraints
from tree_assets.constraints.discovery.ordering import RepairGraph
from tree_assets.constraints.discovery.pairs import unique_date, unique_pair
from tree_assets.constraints.discovery.sample import Evidence
from tree_assets.constraints.enforcement.combination import CombinationConstraint
from tree_assets.constraints.enforcement.lookup import Range
from tree_assets.constraints.enforcement.repairs import Constraint, Implication
from tree_assets.constraints.enforcement.unique import UniqueConstraint
from tree_assets.constraints.enforcement.unique_set import UniqueSetConstraint
from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.columns import require_columns, with_text_labels
from tree_assets.learning.enforcer import Enforcer
from tree_assets.learning.fields import CategoricalField, ColumnField, Field, MissingnessField, NumberField
from tree_assets.learning.ranges import find_ranges, grouping_keys
from tree_assets.schema.declared.combination import UniqueSet
from tree_assets.schema.entities import entity_codes, holder_codes
from tree_assets.schema.invention import invent_columns, link_invented
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.numbers import Number
from tree_assets.schema.table import Schema

__all__ = ["Codec", "Field", "fit_codec"]

_LAYOUT = str.maketrans("", "", " \t\n()[]'\"")


@dataclass(frozen=True)
class Codec:
    """Converts between frames and cells, and holds the constraints on the cells.

    The fields are those of the columns, and then the constraints' auxiliary variables, such as a residual or a weekday.
    A column that a constraint computes keeps its field, so that it can be given like any other.
    """

    schema: Schema
    column_fields: list[ColumnField]
    auxiliary_fields: list[Field]
    combinations: list[CombinationConstraint]
    constraints: list[Constraint]  # in the order of repair
    uniques: list[UniqueConstraint]
    unique_sets: list[UniqueSetConstraint]
    groupings: list[Grouping] = dataclasses.field(default_factory=list)  # the finest key first

    def __post_init__(self) -> None:
        # An auxiliary field has its constraint's text for a name, which an older model spelt as the user had typed it.
        texts = [constraint.text for constraint in self.constraints if constraint.modelled]
        spellings = {text.translate(_LAYOUT): text for text in texts}
        for place, field in enumerate(self.auxiliary_fields):
            if field.column not in texts and (text := spellings.get(field.column.translate(_LAYOUT))):
                self.auxiliary_fields[place] = replace(field, column=text)

    @cached_property
    def fields(self) -> list[Field]:
        """All fields, in the order of the cells."""
        return [*self.column_fields, *self.auxiliary_fields]

    @property
    def invariants(self) -> list[Invariant]:
        """The inferred constraints that nearly all real rows obey."""
        pairs = [unique_set.rule for unique_set in self.unique_sets if not unique_set.declared]
        return [
            *(constraint for constraint in self.constraints if constraint.is_invariant and not constraint.declared),
            *pairs,
            *(dependency for grouping in self.groupings for dependency in grouping.dependencies),
        ]

    @property
    def approximations(self) -> list[str]:
        """The texts of the inferred constraints that hold only approximately, or only in some rows."""
        return [
            constraint.text
            for constraint in self.constraints
            if constraint.kind in ("equation", "domain", "range", "offset") and not constraint.is_invariant
        ]

    def never_emptying(self) -> "Codec":
        """The codec without the inferred constraints that force an empty cell."""
        kept = [
            constraint
            for constraint in self.constraints
            if constraint.declared or not (isinstance(constraint, Implication) and constraint.empties)
        ]
        return replace(self, constraints=kept)

    def field_of(self, column: str) -> int | None:
        """The index of a column's field, if it has one."""
        return self._indices.get(column)

    def fields_of(self, columns: Iterable[str]) -> list[int]:
        """The fields of those columns that have one."""
        return [self._indices[column] for column in columns if column in self._indices]

    def missing_code(self, field: int) -> int | None:
        """The code that stands for an empty cell."""
        return (
            self.fields[field].cardinality - 1
            if self.fields[field].cardinality and self.fields[field].missing
            else None
        )

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """The cells, (rows, fields). NaN is a missing number, or a category too rare to keep."""
        frame = with_text_labels(frame)
        cells = np.empty((len(frame), len(self.fields)))
        for index, field in enumerate(self.column_fields):
            cells[:, index] = field.encode(frame[field.column])
        self._enforcer.measure(cells)
        return cells

    def encode_observed(self, frame: pd.DataFrame, strict: bool = True) -> np.ndarray:
        """Partial rows as cells, with NaN for what is absent. If `strict`, a value that cannot be drawn is an error."""
        frame = with_text_labels(frame)
        if strict:
            self._refuse_unmodelled(list(frame.columns))
        cells = self.unobserved(len(frame))
        for index, field in enumerate(self.column_fields):
            if field.column in frame:
                cells[:, index] = field.encode_observed(frame[field.column], strict)
        self._enforcer.measure(cells)
        return cells

    def encode_values(self, values: Mapping[Any, Any]) -> np.ndarray:
        """One partial row as cells, (1, fields)."""
        for column, value in values.items():
            if not pd.api.types.is_scalar(value) or pd.isna(value):
                raise TreeAssetsError(
                    f"given needs one value for column {column!r}. For several, give a DataFrame of partial rows."
                )
        return self.encode_observed(pd.DataFrame({column: [value] for column, value in values.items()}, [0]))

    def measured(self, cells: np.ndarray) -> np.ndarray:
        """A copy of the cells, with the auxiliary fields computed from the columns' fields."""
        cells = cells.copy()
        self._enforcer.measure(cells)
        return cells

    def unobserved(self, rows: int) -> np.ndarray:
        """The cells of this many rows, all NaN."""
        return np.full((rows, len(self.fields)), np.nan)

    def admitted_by_rule(self, observed: np.ndarray) -> dict[str, np.ndarray]:
        """For each declared rule, whether each row's observed cells leave a way to obey it."""
        return self._enforcer.admitted_by_rule(observed)

    def admits(self, observed: np.ndarray) -> np.ndarray:
        """Whether each row's observed cells leave a way to obey all the declared rules."""
        return np.all([np.ones(len(observed), bool), *self.admitted_by_rule(observed).values()], axis=0)

    def refuse_repeats(self, observed: np.ndarray) -> None:
        """Raise unless each unique column is either never observed, or has its own value in every row."""
        for unique in self.uniques:
            values = pd.Series(observed[:, unique.field])
            if values.count() and values.nunique() < len(values):
                raise TreeAssetsError(
                    f"The given values break `{unique.column.name}: unique`. Give each row its own value, or none."
                )
        for unique_set in self.unique_sets:
            unique_set.refuse_repeats(observed)

    def with_unique_values(self, observed: np.ndarray, first_row: int, total_rows: int, seed: int) -> np.ndarray:
        """Give each row a distinct value of every unique number or date, or tuple of columns, that is not observed."""
        cells, rows = observed.copy(), first_row + np.arange(len(observed))
        # Columns that rules compare get the same ranks, which keeps the order between them.
        compared = {
            field for rule in self.schema.comparisons if len(rule.names) > 1 for field in map(self.field_of, rule.names)
        }
        for unique in self.uniques:
            values = unique.numbers(rows, total_rows, seed, "" if unique.field in compared else unique.column.name)
            np.copyto(cells[:, unique.field], values, where=np.isnan(cells[:, unique.field]))
        for unique_set in self.unique_sets:
            unique_set.assign(cells, rows, total_rows, seed)
        return cells

    def holds(self, cells: np.ndarray) -> np.ndarray:
        """Whether each complete row obeys its columns' limits and every constraint, declared or inferred."""
        return self._enforcer.holds(cells)

    def enforce(
        self, cells: np.ndarray, is_observed: np.ndarray, rng: np.random.Generator, strict: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Round and repair sampled cells. Return them, and which rows are valid. See `Enforcer.enforce`."""
        return self._enforcer.enforce(cells, is_observed, rng, strict)

    def decode(
        self,
        cells: np.ndarray,
        seed: int,
        first_row: int,
        total_rows: int,
        groups: Mapping[str, np.ndarray] | None = None,
    ) -> pd.DataFrame:
        """Rows `first_row` onward of a copy of `total_rows`, whose batches share the seed. `regroup` gives `groups`."""
        drawn = {column.name: self._decoded(column, cells) for column in self.schema.kept}
        invented = invent_columns(self.schema, drawn, first_row + np.arange(len(cells)), total_rows, seed, groups)
        return pd.DataFrame(drawn | invented, copy=False)

    def decode_candidates(self, cells: np.ndarray) -> pd.DataFrame:
        """Rows that have no place in a copy yet. A value that is to be invented is a placeholder, fit to be counted."""
        drawn = {column.name: self._decoded(column, cells) for column in self.schema.kept}
        invented = (column.name for column in self.schema.kept if isinstance(column, Invented))
        return pd.DataFrame(drawn | {name: np.where(drawn[name], np.nan, np.inf) for name in invented})

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {field.column: index for index, field in enumerate(self.column_fields)}

    @cached_property
    def _enforcer(self) -> Enforcer:
        return Enforcer(self.column_fields, self.auxiliary_fields, self.combinations, self.constraints)

    def _decoded(self, column: Column, cells: np.ndarray) -> pd.Series:
        """A column's values; or, if they are to be invented, whether each is empty."""
        index = self.field_of(column.name)
        field = None if index is None else self.column_fields[index]
        if isinstance(field, NumberField | CategoricalField):
            return field.decode(cells[:, index])
        if isinstance(column, Measured):
            return column.from_numbers(np.full(len(cells), np.nan))
        return pd.Series(field.is_empty(cells[:, index]) if field else np.zeros(len(cells), bool))

    def _refuse_unmodelled(self, names: list[str]) -> None:
        require_columns(names, (column.name for column in self.schema.columns), "The given")
        for column in map(self.schema.column, names):
            index = self.field_of(column.name)
            if index is None or isinstance(self.column_fields[index], MissingnessField):
                reason = "always empty" if isinstance(column, Measured) else f"of kind {column.kind}"
                raise TreeAssetsError(f"Column {column.name!r} is {reason}, so it is not modelled and cannot be given.")


def fit_codec(frame: pd.DataFrame, schema: Schema, min_category_count: int) -> Codec:
    """Fit a field to each column, and a constraint to each declared or inferred rule."""
    frame, entities = with_text_labels(frame), entity_codes(frame, schema)
    holders = dict.fromkeys(schema.names, entities) | holder_codes(frame, schema.names)
    frame = _without_scarce_numbers(frame, schema, holders, min_category_count)
    fields = [_field(column, frame[column.name], holders[column.name], min_category_count) for column in schema.kept]
    fields = [f for f in fields if f.missing or not isinstance(f, MissingnessField)] or fields[:1]
    indices = {field.column: index for index, field in enumerate(fields) if not isinstance(field, MissingnessField)}

    def cells_of(names: list[str]) -> np.ndarray:
        return np.column_stack([fields[indices[name]].encode(frame[name]) for name in names])

    combinations = []
    for combination in schema.combinations:
        if names := [name for name in combination.names if name in indices]:
            cells, members = cells_of(names), [indices[name] for name in names]
            rare = np.isnan(cells[:, [fields[index].cardinality > 0 for index in members]]).any(axis=1)
            combinations.append(
                CombinationConstraint.fit(combination.text, members, cells[~rare], entities[~rare], min_category_count)
            )
    graph = RepairGraph(fit_constraints(frame, schema, min_category_count))
    constraints = _with_ranges(graph, frame, schema, min_category_count)
    auxiliary = {
        constraint.text: Field(column=constraint.text, cardinality=constraint.cardinality)
        for constraint in constraints
        if constraint.modelled
    }
    uniques = [
        UniqueConstraint.fit(index, field.source, field.encode(frame[field.column]))
        for index, field in enumerate(fields)
        if isinstance(field, NumberField) and field.source.declared.unique
    ]
    unique_sets = []
    for rule in schema.unique_sets or _inferred_unique_sets(frame, schema, constraints, min_category_count):
        modelled = {name: indices[name] for name in rule.names if name in indices}
        cells = cells_of(list(modelled)) if modelled else np.empty((len(frame), 0))
        declared = rule in schema.unique_sets
        unique_sets.append(
            UniqueSetConstraint.fit(rule, declared, modelled, frame, cells, entities, min_category_count)
        )
    schema = link_invented(
        frame, schema, min_category_count, [unique_set.key for unique_set in unique_sets if unique_set.key]
    )
    groupings = find_groupings(frame, schema)
    return Codec(schema, fields, list(auxiliary.values()), combinations, constraints, uniques, unique_sets, groupings)


def _with_ranges(graph: RepairGraph, frame: pd.DataFrame, schema: Schema, min_count: int) -> list[Constraint]:
    """Add the range of each number whose scale depends on another column, unless either is computed from the other."""
    columns: list[Column] = [column for column in schema.kept if not isinstance(column, Invented)]
    sample = Evidence.of(frame, schema, columns, min_count).full
    keys = grouping_keys(sample.values)
    for column in (column for column in columns if isinstance(column, Number)):
        if column.declared.unique or graph.computes(name := column.name):
            continue
        usable = {
            key: keys[key] for key in keys if key != name and (graph.allows(name, [key]) or not graph.computes(key))
        }
        found = find_ranges(column, sample.values[name], usable, sample.holders_of(name), sample.holders, min_count)
        if found and not schema.is_ignored([name, found[0]]):
            graph.add(Range(column=column, key=sample.columns[found[0]], ranges=found[1]))
    return graph.ordered()


def _without_scarce_numbers(
    frame: pd.DataFrame, schema: Schema, holders: dict[str, np.ndarray], min_count: int
) -> pd.DataFrame:
    """Empty each number or date that too few entities have at all, since any summary would reveal their values."""
    ruled = {name for rule in schema.rules for name in rule.names}
    filled = {column.name: frame[column.name].notna().to_numpy() for column in schema.measured if column.nullable}
    scarce = [
        name
        for name, rows in filled.items()
        if name not in ruled and not rows.all() and 0 < len(pd.unique(holders[name][rows])) < min_count
    ]
    return frame.assign(**{name: frame[name].mask(filled[name]) for name in scarce})


def _inferred_unique_sets(
    frame: pd.DataFrame, schema: Schema, constraints: list[Constraint], min_count: int
) -> list[UniqueSet]:
    """A date that is unique, or else a pair of columns, unless a rule or a formula already decides one of them."""
    if date := unique_date(frame, schema, min_count):
        is_declared = any(column.declared.unique for column in schema.modelled)
        return [] if is_declared or any(rule.names == date.names for rule in schema.rules) else [date]
    pair, ruled = unique_pair(frame, schema), {name for rule in schema.rules for name in rule.names}
    ruled |= {
        constraint.target
        for constraint in constraints
        if constraint.target and constraint.kind in ("equation", "dependency")
    }
    return [pair] if pair and ruled.isdisjoint(pair.names) else []


def _field(column: Column, series: pd.Series, entities: np.ndarray, min_category_count: int) -> ColumnField:
    if isinstance(column, Invented):
        return MissingnessField.fit(column.name, series.isna().to_numpy())
    if not isinstance(column, Measured):
        return CategoricalField.fit(column, series, entities, min_category_count)
    numbers = column.to_numbers(series)
    empty = np.isnan(numbers)
    return MissingnessField.fit(column.name, empty) if empty.all() else NumberField.fit(column, numbers)
