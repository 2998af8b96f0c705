"""Relations across rows and tables, declared or found. Each has a `text`, and masks the rows that break it."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal, cast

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
from tree_assets.rules.tree import Aggregation, Found, Name
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.declared.conditional import Conditional
from tree_assets.schema.declared.denial import Denial
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import MeasuredColumn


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
    link_path: Path = ()

    @property
    def routes(self) -> list[Route]:
        return [Route(self.first, self.second[1:], self.bridge_path, self.link_path), *self.other_routes]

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
    names_key: bool = False  # whether its text must name `by`, since that is not the key to the rows' owner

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
        keys = f" for each [{', '.join(f'{self.child}.{name}' for name in self.by)}]" * self.names_key
        return f"{tree.replaced(named) if self.child else tree}{keys}"

    @property
    def computed(self) -> MeasuredColumn | None:
        """The column, if the rule only sets one of the row's equal to a summary of its whole family."""
        rule, summaries = self.denial.rule, self.denial.summaries
        test, is_whole = rule.consequence, len(summaries) == 1 and summaries[0].scope == "siblings"
        if rule.conditions or not (is_whole and isinstance(test, Comparison) and test.is_simple and test.sign == "=="):
            return None
        plain = [
            a.column for a in self.attributes if not a.path and a.name in test.names and isinstance(a.column, Measured)
        ]
        return cast(MeasuredColumn, plain[0]) if plain and plain[0] not in summaries[0].columns else None

    def summary(self, joins: JoinIndex) -> np.ndarray:
        """Its first summary, in each row of `child`."""
        rows, values, families = self._in_families(joins)
        return self.denial.summaries[0].evaluate(values, families)[np.argsort(rows)]

    def _in_families(self, joins: JoinIndex) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
        """The positions of the rows family by family and in order, and in that order their values and families."""
        hashes = key_hashes(joins.frames[self.child], self.by)
        values = joined_values(self.attributes, joins, self.child)
        families = np.where(hashes == NO_KEY, -1 - np.arange(len(hashes)), pd.factorize(hashes)[0])
        rows = np.lexsort([*(_sort_key(by, joins, self.child) for by in reversed(self.order_by)), families])
        return rows, {name: cells[rows] for name, cells in values.items()}, families[rows]

    def violated(self, joins: JoinIndex) -> np.ndarray:
        """Mask the rows of `table` that break it."""
        rows, values, families = self._in_families(joins)
        is_broken = self.denial.violated(values, families)[np.argsort(rows)]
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
    counts = {a.name: found[1] for a in attributes if (found := re.fullmatch(r"\(rows of (.+) by .+\)", a.source))}
    hidden = {Name(name): Aggregation("count", Name(child)) for name, child in counts.items()}
    return tree.replaced({Name(name): Name(f"{table}.{name}") for name in names} | hidden)


def _sort_key(attribute: Attribute, joins: JoinIndex, table: str) -> np.ndarray:
    series, column = attribute.series(joins, table), attribute.column
    return column.to_numbers(series) if isinstance(column, Measured) else series.rank().to_numpy(float, na_value=np.nan)
