"""The generator of a table that is about too few subjects to learn from. Its values are invented."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.workers import Workers
from tree_assets.frames.dtypes import taken
from tree_assets.generators.options import Settings
from tree_assets.generators.protocol import Request, TrainingRows
from tree_assets.schema.codes import Code, common_values
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.invention import invent_columns, link_invented
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.fit import as_invented, as_kind
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.table import Schema

_MAX_ATTEMPTS = 300
_ATTEMPTS_PER_WIDTH = 30  # After so many, the ranges grow, as unique values may need.
_YEAR = {"date": 365.25, "datetime": 365.25 * 86_400}


@dataclass(frozen=True)
class InventionGenerator:
    """A `Generator` that keeps only the forms of the real values, round numbers around them, and the common ones."""

    schema: Schema
    ranges: dict[str, tuple[float, float]]
    empty: dict[str, float]  # the fraction of each column's cells
    common: dict[str, list[Code]] = field(default_factory=dict)  # for the columns that hold only their common values
    kind: Literal["invention"] = "invention"

    @classmethod
    def fit(cls, rows: TrainingRows, settings: Settings, seed: int, workers: Workers, threads: int = 1) -> Self:
        frame, schema = rows.frame, rows.schema
        common = _common(rows, settings.encoding.min_category_count)
        columns = [as_inventable(column, frame[column.name], column.name in common) for column in schema.kept]
        schema = replace(schema, columns=columns, combinations=[], entity=[])
        return cls(
            link_invented(frame, schema, len(frame) + 1) if len(frame) else schema,
            {column.name: _range(column, column.to_numbers(frame[column.name])) for column in schema.measured},
            {name: float(frame[name].isna().sum() / max(len(frame), 1)) for name in schema.names},
            common,
        )

    @property
    def codec(self) -> None:
        return None

    @property
    def treatments(self) -> dict[str, str]:
        """What to tell the user of the columns that a larger table would have had modelled."""
        return {
            column.name: "drawn at random from its common values" if column.name in self.common else "drawn at random"
            for column in self.schema.modelled
        }

    def with_schema(self, schema: Schema) -> Self:
        return replace(self, schema=schema)

    def draw(self, request: Request) -> pd.DataFrame:
        """Invent every row. Those that break a rule are drawn again."""
        rows, seed = len(request.known), request.seed
        # Rows that are drawn again come later in the table, and must get other values and other keys.
        positions = request.first + np.arange(rows)
        rng, numbers = np.random.default_rng(seed + request.first), np.zeros((rows, len(self.schema.kept)))
        pending, index = np.ones(rows, bool), {name: place for place, name in enumerate(self.schema.names)}
        for attempt in range(_MAX_ATTEMPTS):
            for place, column in enumerate(self.schema.kept):
                numbers[pending, place] = self._numbers(column, int(pending.sum()), attempt, rng)
            for rule in (rule for rule in self.schema.comparisons if rule.sign == "==" and rule.determined):
                places, target = [index[name] for name in rule.names], rule.determined[0]
                numbers[:, places[target]] = rule.solved(numbers[:, places], target, 0.0)
            drawn = {column.name: self._values(column, numbers[:, index[column.name]]) for column in self.schema.kept}
            frame = pd.DataFrame(drawn | invent_columns(self.schema, drawn, positions, rows, seed), range(rows))
            if not (pending := request.is_broken(frame)).any():
                return frame
        raise TreeAssetsError(
            "It is too small to learn from, and no invented values could be found that obey its rules. "
            "Loosen the rules, list `values` for its columns, or make it public."
        )

    def _numbers(self, column: Column, count: int, attempt: int, rng: np.random.Generator) -> np.ndarray:
        """A number for a measured column, the place of a choice for a category, and NaN for an empty cell."""
        if not isinstance(column, Measured):
            choices = _choices(column, self.common.get(column.name))
            numbers = rng.integers(max(len(choices), 1), size=count).astype(float)
        elif len(column.allowed):
            numbers = rng.choice(column.allowed, count)
        elif column.name in self.common and attempt < _MAX_ATTEMPTS // 2:  # A rule may need other numbers.
            numbers = rng.choice([column.number_of(value) for value in self.common[column.name]], count)
        else:
            (low, high), widths = self.ranges[column.name], 1 + attempt // _ATTEMPTS_PER_WIDTH
            numbers = column.rounded(rng.uniform(low, low + widths * (high - low), count))
            numbers = np.clip(numbers, *column.bounds)
        return np.where(rng.random(count) < self.empty[column.name], np.nan, numbers)

    def _values(self, column: Column, numbers: np.ndarray) -> pd.Series:
        if isinstance(column, Invented):
            return pd.Series(np.isnan(numbers))
        if isinstance(column, Measured):
            return column.from_numbers(numbers)
        choices = _choices(column, self.common.get(column.name))
        return column.dtype.restore(taken(choices, np.nan_to_num(numbers, nan=-1).astype(int)))


def as_inventable(column: Column, series: pd.Series, has_common: bool = False) -> Column:
    """A category is one of its declared or common values, or else it is made up."""
    if has_common:
        return as_kind("category", column, series) if column.kind == "label" else column
    is_ready = isinstance(column, Measured | Invented) or len(_choices(column))
    return (
        column
        if is_ready
        else as_invented(column, series)
        if series.notna().any()
        else as_kind("category", column, series)
    )


def _common(rows: TrainingRows, min_count: int) -> dict[str, list[Code]]:
    """The common values of each column that is to hold only those. A rule may need all of a column's values."""
    schema, subjects = rows.schema, entity_codes(rows.frame, rows.schema)
    rules = (rule for rules in (schema.comparisons, schema.conditionals, schema.unique_sets) for rule in rules)
    ruled = set[str]().union(*rows.unique_sets, *(rule.names for rule in rules))
    found = {
        column.name: common_values(column, rows.frame[column.name], subjects, min_count, column.name in ruled)
        for column in schema.kept
    }
    return {name: values for name, values in found.items() if values}


def _choices(column: Column, common: list[Code] | None = None) -> pd.Series:
    if column.dtype.plain.kind == "b":
        return pd.Series(common or [False, True])
    values = pd.Series(common or column.declared.values or [], dtype=object)
    return values.astype("str") if column.dtype.is_text else values.astype(column.dtype.plain)


def _range(column: Measured, numbers: np.ndarray) -> tuple[float, float]:
    """Round numbers around the real ones, within the declared limits."""
    if np.isnan(numbers).all():
        return 0.0, 0.0
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    span = high - low or abs(high) or 1.0
    unit = _YEAR.get(column.kind) or 10 ** np.ceil(np.log10(span)) / 2
    low, high = np.floor(low / unit) * unit, np.ceil(high / unit) * unit
    margin = 0.49 * column.step  # so that the ends are as likely as the rest
    return float(max(low, column.bounds[0]) - margin), float(min(high, column.bounds[1]) + margin)
