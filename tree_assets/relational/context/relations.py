"""Relations across rows and tables, declared or found. Each has a `text`, and masks the rows that break it."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from tree_assets.frames.categorical import NO_KEY, key_hashes
from tree_assets.relational.context.attributes import Attribute, joined_values
from tree_assets.relational.context.exclusions import Exclusion
from tree_assets.relational.context.routes import Route
from tree_assets.relational.context.totals import Total
from tree_assets.relational.source.description import ForeignKey, Path
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import matching_groups
from tree_assets.rules.tree import Found, Name
from tree_assets.schema.declared.conditional import Conditional
from tree_assets.schema.declared.denial import Denial
from tree_assets.schema.kinds.base import Measured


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
        return self.rule.violated(joined_values(self.attributes, joins, self.table))


@dataclass(frozen=True)
class Agreement:
    """Two paths from a row that lead to the same ancestor, as to a student's course and to that of their assessment.

    A row whose `second` path starts at a parent that one of the `other_routes` reaches obeys it too.
    """

    table: str
    first: Path
    second: Path
    declared: bool = False
    kind: Literal["agreement"] = "agreement"
    bridge_path: Path = ()  # as for a `Route`
    other_routes: list[Route] = field(default_factory=list)

    @property
    def routes(self) -> list[Route]:
        return [Route(self.first, self.second[1:], self.bridge_path), *self.other_routes]

    @property
    def text(self) -> str:
        return ", or ".join(route.text(self.second[0]) for route in self.routes)

    def violated(self, joins: JoinIndex) -> np.ndarray:
        """Mask the rows of `table` that have a parent which no route reaches."""
        parents = joins.parents(key := self.second[0])
        applies = np.any([route.applies(joins, key, parents) for route in self.routes], axis=0)
        return applies & ~np.any([route.reaches(joins, key, parents) for route in self.routes], axis=0)


@dataclass(frozen=True)
class FamilyRule:
    """A denial constraint that reads a row's siblings, who share its columns `by`."""

    child: str
    denial: Denial
    attributes: list[Attribute]
    by: list[str]
    order_by: list[Attribute]
    key: ForeignKey | None = None  # to the parent, if the rule is about that, and so also about one without children
    kind: Literal["family"] = "family"

    @property
    def table(self) -> str:
        return self.key.parent if self.key else self.child

    @property
    def declared(self) -> bool:
        return self.denial.declared

    @property
    def text(self) -> str:
        tree = qualified(self.denial.tree, self.child, self.attributes)
        named = {
            Name(name): Name(self.child + name.removeprefix("siblings"))
            for name in tree.names
            if f"{name}.".startswith("siblings.")
        }
        return str(tree.replaced(named) if self.child else tree)

    def violated(self, joins: JoinIndex) -> np.ndarray:
        """Mask the rows of `table` that break it."""
        frame, values = joins.frames[self.child], joined_values(self.attributes, joins, self.child)
        hashes = key_hashes(frame, self.by)
        families = np.where(hashes == NO_KEY, -1 - np.arange(len(frame)), pd.factorize(hashes)[0])
        rows = np.lexsort([*(_sort_key(by, joins, self.child) for by in reversed(self.order_by)), families])
        is_broken = np.zeros(len(frame), bool)
        is_broken[rows] = self.denial.violated({name: cells[rows] for name, cells in values.items()}, families[rows])
        if not self.key:
            return is_broken
        size = len(joins.frames[self.table])
        values = joined_values(
            [attribute.from_parent() for attribute in self.attributes if attribute.path[:1] == (self.key,)],
            joins,
            self.table,
        )
        values |= {
            found.result.name: found.finished(np.zeros(size), np.full(size, np.nan)) for found in self.denial.summaries
        }
        is_childless = joins.counts(self.key) == 0
        return np.isin(np.arange(size), joins.parents(self.key)[is_broken]) | (
            is_childless & self.denial.rule.violated(values)
        )


Relation = Annotated[InheritedColumn | Rule | Agreement | FamilyRule | Exclusion | Total, Field(discriminator="kind")]


def qualified(tree: Found, table: str, attributes: list[Attribute]) -> Found:
    """Write the table's own columns among the `attributes` as `table.column`, as a rule across tables does."""
    names = [column.name for column in attributes if table and not column.path]
    return tree.replaced({Name(name): Name(f"{table}.{name}") for name in names})


def _sort_key(attribute: Attribute, joins: JoinIndex, table: str) -> np.ndarray:
    series, column = attribute.series(joins, table), attribute.column
    return column.to_numbers(series) if isinstance(column, Measured) else series.rank().to_numpy(float, na_value=np.nan)
