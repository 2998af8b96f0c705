"""Totals: the columns that a table keeps of the rows below it, such as their sum or their count."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from tree_assets.relational.context.attributes import Attribute, joined_values
from tree_assets.relational.source.description import ForeignKey, Path
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.rules.evaluation import evaluate
from tree_assets.rules.parser import StoredExpression
from tree_assets.schema.declared.conditional import Conditional, meets
from tree_assets.schema.kinds.catalogue import MeasuredColumn

Function = Literal["count", "sum", "mean", "min", "max"]
MERGED = {"count": "sum", "sum": "sum", "min": "min", "max": "max"}  # how each partial aggregate joins another


@dataclass(frozen=True)
class Aggregate:
    """A function of an `expression` over a parent's children, whose names are those of `attributes`."""

    function: Function
    expression: StoredExpression
    attributes: list[Attribute]
    where: list[Conditional] = field(default_factory=list)  # the clauses that a child must meet to count

    def terms(self, values: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """What each child contributes, or NaN, given its attributes as rules compare them."""
        numbers = {a.name: values[a.name] / getattr(a.column, "rule_unit", 1.0) for a in self.attributes}
        with np.errstate(all="ignore"):
            return np.where(meets(self.where, values, rows), evaluate(self.expression, numbers), np.nan)

    def partial(self, joins: JoinIndex, path: Path) -> pd.DataFrame:
        """For each ancestor that a path leads to, the count, sum, min and max of the values that are not empty."""
        parents = joins.follow(child := path[0].child, path)
        terms = pd.Series(self.terms(joined_values(self.attributes, joins, child), len(parents)))
        return terms.groupby(parents).agg(list(MERGED)).reindex(joins.frames[path[-1].parent].index)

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
    further: Path = ()  # the keys from the parent to a further ancestor, if the total is about that one's descendants
    holder: ForeignKey | None = None  # the key to that parent or ancestor from another table, which has the column
    slack: float = 0.0  # the error that each child adds, where its own part is rounded

    @property
    def path(self) -> Path:
        return (self.key, *self.further)

    @property
    def table(self) -> str:
        return self.holder.child if self.holder else self.path[-1].parent

    def partials(self, joins: JoinIndex, earlier: pd.DataFrame | None = None) -> pd.DataFrame:
        """The partial aggregates side by side, merged with the `earlier` ones of other children."""
        found = pd.concat(
            {name: aggregate.partial(joins, self.path) for name, aggregate in self.aggregates.items()}, axis=1
        )
        found = found.reindex(joins.parents(self.holder)).reset_index(drop=True) if self.holder else found
        found = found.fillna({label: 0 for label in found.columns if label[1] in ("count", "sum")})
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
        partials = self.partials(joins) if partials is None else partials
        children = partials.xs("count", axis=1, level=1).to_numpy().max(axis=1)
        return differs(self.column, kept, self.values(joins, partials), self.slack * children)


def in_rule_units(attribute: Attribute, series: pd.Series) -> np.ndarray:
    """An attribute's values as rules count them, which is in days for times."""
    return attribute.column.to_numbers(series) / getattr(attribute.column, "rule_unit", 1.0)


def in_units_of(column: MeasuredColumn, values: np.ndarray) -> np.ndarray:
    """The inverse of `in_rule_units`. A date is the day that a time falls on."""
    return np.floor(values) if column.kind == "date" else values * column.rule_unit


def differs(
    column: MeasuredColumn, kept: np.ndarray, computed: np.ndarray, slack: np.ndarray | float = 0
) -> np.ndarray:
    """Mask the kept numbers that are not the computed ones, rounded. An empty one never differs."""
    # A wider margin would take times in milliseconds, which differ only in their last digits, for equal.
    is_rounded = column.kind in ("date", "datetime") or column.resolution >= 1
    noise = 1e-14 if is_rounded else 1e-6 if "32" in column.dtype.name else 1e-9
    with np.errstate(invalid="ignore"):
        return np.abs(kept - computed) > 0.5001 * column.resolution + noise * np.abs(computed) + slack
