"""Relations across tables, declared or found. Each has a `text`, and masks the rows that break it."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from tree_assets.relational.context.attributes import Attribute, joined_frame
from tree_assets.relational.source.description import ForeignKey, Path
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import matching_groups
from tree_assets.rules.evaluation import evaluate
from tree_assets.rules.parser import StoredExpression
from tree_assets.rules.tree import Found, Name
from tree_assets.schema.declared.conditional import Conditional, values_of
from tree_assets.schema.kinds.catalogue import MeasuredColumn

Function = Literal["count", "sum", "mean", "min", "max"]
MERGED = {"count": "sum", "sum": "sum", "min": "min", "max": "max"}  # how each partial aggregate joins another


@dataclass(frozen=True)
class InheritedColumn:
    """A column that repeats one of an ancestor's, as an invoice does its customer's address."""

    table: str
    column: str
    source: Attribute
    declared: bool = False
    kind: Literal["copy"] = "copy"

    @property
    def text(self) -> str:
        return f"{Name(f'{self.table}.{self.column}')} == {Name(self.source.name)}"

    def violated(self, joins: JoinIndex) -> np.ndarray:
        """Mask the rows of `table` whose value differs. As in SQL, an empty cell differs from none."""
        cells, inherited = joins.frames[self.table][[self.column]], self.source.series(joins, self.table).to_frame()
        left, right = matching_groups(cells, inherited)
        return (left != right) & (left >= 0) & (right >= 0)


@dataclass(frozen=True)
class Rule:
    """A comparison, perhaps with conditions, among the `attributes` of one row."""

    table: str
    rule: Conditional
    attributes: list[Attribute]
    declared: bool = False
    kind: Literal["rule"] = "rule"

    @property
    def text(self) -> str:
        return str(qualified(self.rule.tree, self.table, self.attributes))

    def violated(self, joins: JoinIndex) -> np.ndarray:
        """Mask the rows of `table` that break it."""
        return self.rule.violated(values_of(joined_frame(self.attributes, joins, self.table), self.rule.columns))


@dataclass(frozen=True)
class Agreement:
    """Two paths from a row that lead to the same ancestor, as to a student's course and to that of their assessment."""

    table: str
    first: Path
    second: Path
    declared: bool = False
    kind: Literal["agreement"] = "agreement"

    @property
    def text(self) -> str:
        sides = (".".join([self.table, *(key.columns[-1] for key in path)]) for path in (self.second, self.first))
        return f"{' and '.join(sides)} lead to the same row of {self.second[-1].parent}"

    def violated(self, joins: JoinIndex) -> np.ndarray:
        """Mask the rows of `table` from which they lead to different rows."""
        first, second = joins.follow(self.table, self.first), joins.follow(self.table, self.second)
        return (first != second) & (first >= 0) & (second >= 0)


@dataclass(frozen=True)
class Aggregate:
    """A function of an `expression` over a parent's children, whose names are those of `attributes`."""

    function: Function
    expression: StoredExpression
    attributes: list[Attribute]

    def partial(self, joins: JoinIndex, key: ForeignKey) -> pd.DataFrame:
        """For each parent, the count, sum, min and max of the values that are not empty."""
        frame, parents = joined_frame(self.attributes, joins, key.child), joins.parents(key)
        values = {attribute.name: in_rule_units(attribute, frame[attribute.name]) for attribute in self.attributes}
        with np.errstate(all="ignore"):
            results = pd.Series(evaluate(self.expression, values) + np.zeros(len(parents)))
        found = results.groupby(parents).agg(list(MERGED)).reindex(joins.frames[key.parent].index)
        return found.fillna({"count": 0, "sum": 0})

    def result(self, partial: pd.DataFrame) -> np.ndarray:
        """Its value for each parent."""
        return (partial["sum"] / partial["count"] if self.function == "mean" else partial[self.function]).to_numpy(
            float
        )


@dataclass(frozen=True)
class Total:
    """A column that a parent keeps of its children, such as their sum, their count or their latest date."""

    key: ForeignKey
    column: MeasuredColumn
    formula: StoredExpression  # of the parent's `others`, and of the aggregates by their names
    aggregates: dict[str, Aggregate]
    others: list[Attribute]
    text: str
    if_childless: Literal["computed", "empty", "drawn"] = "computed"
    declared: bool = False
    kind: Literal["total"] = "total"

    @property
    def table(self) -> str:
        return self.key.parent

    def partials(self, joins: JoinIndex, earlier: pd.DataFrame | None = None) -> pd.DataFrame:
        """The partial aggregates side by side, merged with the `earlier` ones of other children."""
        found = pd.concat(
            {name: aggregate.partial(joins, self.key) for name, aggregate in self.aggregates.items()}, axis=1
        )
        if earlier is None:
            return found
        return pd.concat([earlier, found]).groupby(level=0).agg({label: MERGED[label[1]] for label in found.columns})

    def values(self, joins: JoinIndex, partials: pd.DataFrame) -> np.ndarray:
        """What the column should hold, as numbers that are not yet rounded."""
        values = {other.name: in_rule_units(other, other.series(joins, self.table)) for other in self.others}
        values |= {name: aggregate.result(partials[name]) for name, aggregate in self.aggregates.items()}
        with np.errstate(all="ignore"):
            computed = in_units_of(self.column, evaluate(self.formula, values))
        has_children = partials.xs("count", axis=1, level=1).to_numpy().any(axis=1)
        drawn = self.column.to_numbers(joins.frames[self.table][self.column.name])
        otherwise = {"computed": computed, "empty": drawn * np.nan, "drawn": drawn}
        return np.where(has_children, computed, otherwise[self.if_childless])

    def violated(self, joins: JoinIndex, partials: pd.DataFrame | None = None) -> np.ndarray:
        """Mask the rows of the parent whose column is off by more than rounding, by default for these children."""
        kept = self.column.to_numbers(joins.frames[self.table][self.column.name])
        return differs(self.column, kept, self.values(joins, self.partials(joins) if partials is None else partials))


Relation = Annotated[InheritedColumn | Rule | Agreement | Total, Field(discriminator="kind")]


def qualified(tree: Found, table: str, attributes: list[Attribute]) -> Found:
    """Write the table's own columns among the `attributes` as `table.column`, as a rule across tables does."""
    return tree.replaced(
        {Name(column.name): Name(f"{table}.{column.name}") for column in attributes if not column.path}
    )


def in_rule_units(attribute: Attribute, series: pd.Series) -> np.ndarray:
    """An attribute's values as rules count them, which is in days for times."""
    return attribute.column.to_numbers(series) / getattr(attribute.column, "rule_unit", 1.0)


def in_units_of(column: MeasuredColumn, values: np.ndarray) -> np.ndarray:
    """The inverse of `in_rule_units`. A date is the day that a time falls on."""
    return np.floor(values) if column.kind == "date" else values * column.rule_unit


def differs(column: MeasuredColumn, kept: np.ndarray, computed: np.ndarray) -> np.ndarray:
    """Mask the kept numbers that are not the computed ones, rounded. An empty one never differs."""
    noise = 1e-14 if column.kind in ("date", "datetime") else 1e-6 if "32" in column.dtype.name else 1e-9
    with np.errstate(invalid="ignore"):
        return np.abs(kept - computed) > 0.5001 * column.resolution + noise * np.abs(computed)
