"""What the real rows say of one table before anything is fitted: its keys' order, its families and its relations."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.frames.categorical import factorized
from tree_assets.generators.families import Families, Numbering
from tree_assets.relational.context.declared import declared_relations
from tree_assets.relational.context.discovery import (
    MIN_EXPECTED_VIOLATIONS,
    find_family_rules,
    find_inherited_columns,
    find_unique_sets,
    holds,
)
from tree_assets.relational.context.exclusions import Exclusion, find_exclusions, not_yet_kept
from tree_assets.relational.context.relations import FamilyRule, InheritedColumn, Relation
from tree_assets.relational.context.spanning import Siblings
from tree_assets.relational.context.total_discovery import find_totals
from tree_assets.relational.context.totals import Total
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import EMPTY, matching_groups
from tree_assets.relational.source.namespace import Namespace
from tree_assets.schema.entities import without_excess
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.entity import with_things_as_categories
from tree_assets.schema.kinds.fit import as_kind
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.text import Label
from tree_assets.schema.table import Schema

SUBJECT = "(subject)"  # the column of the training rows that privacy is counted by


class TableLayout:
    """One private table of the source. It learns from the `rows` that are not held out."""

    def __init__(self, joins: JoinIndex, name: str, seed: int, held_out: np.ndarray | None = None) -> None:
        self.joins, self.name, self.frame, self.seed = joins, name, joins.frames[name], seed
        self.namespace, self.is_tiny = Namespace(joins, name), joins.is_tiny(name)
        self.owner = None if self.is_tiny else joins.owner(name)
        self.parents = joins.parents(self.owner) if self.owner else np.full(len(self.frame), EMPTY)
        if held_out is None or self.is_tiny:
            held_out = np.zeros(len(self.frame), bool)
        self.rows = np.flatnonzero(~held_out & self._is_representative())
        keys = joins.database.keys_from(name)
        self.deferred = [key for key in keys if joins.is_deferred(key) and not self.keeps_parents(key)]
        self.immediate = sorted((key for key in keys if not joins.is_deferred(key)), key=self._turn)

    def keeps_parents(self, key: ForeignKey) -> bool:
        """Whether each row keeps its parent, as it does between tiny tables."""
        return self.is_tiny and self.joins.is_tiny(key.parent)

    @cached_property
    def schema(self) -> Schema:
        """The schema of the columns outside its foreign keys. An invented column in a unique set is made unique."""
        schema = self.namespace.schema(self.name)
        columns = {column.name: column for column in schema.columns}
        if self.owner:
            frame = self.frame.assign(**{SUBJECT: self.joins.subjects(self.name)})
            columns = with_things_as_categories(frame, columns, [SUBJECT])
        columns = with_unique_inventions(columns, self.joins.database.unique_sets(self.name), self.frame)
        unique_sets = [rule for rule in schema.unique_sets if not _has_invented(rule.names, columns)]
        return replace(schema, columns=list(columns.values()), unique_sets=unique_sets)

    @cached_property
    def numbering(self) -> Numbering | None:
        """The column that numbers the rows of each family, if one does."""
        columns = [
            column for column in self.namespace.schema(self.name).kept if column.kind in ("number", "id", "category")
        ]
        return Numbering.find(columns, self.frame, self.parents) if self.owner else None

    @cached_property
    def order_by(self) -> list[str]:
        """The columns that order siblings: those declared, or the numbering, or the first date in which they differ."""
        if declared := self.joins.database.tables[self.name].order_by:
            return declared
        if self.numbering:
            return [self.numbering.column.name]
        rows, parents = self.frame[self.parents >= 0], self.parents[self.parents >= 0]
        dates = (name for name in self.schema.of_kind("date", "datetime") if rows[name].count() > len(rows) / 2)
        return next(([name] for name in dates if (rows[name].groupby(parents).nunique() > 1).any()), [])

    @cached_property
    def families(self) -> Families:
        """The rows to learn from, grouped by owner and sorted."""
        order = [self._sort_key(name) for name in self.order_by] or [stream(self.seed, "order").random(len(self.frame))]
        return Families.of(self.parents, self.rows, order, bool(self.owner and self.order_by))

    @cached_property
    def unique_sets(self) -> list[tuple[str, ...]]:
        """The sets, declared or found, that drawing must keep unique."""
        found = (
            [] if self.is_tiny else find_unique_sets(self.joins, self.name, self.order_by, stream(self.seed, "unique"))
        )
        database = self.joins.database
        declared = (part for names in database.unique_sets(self.name) for part in database.by_variant(self.name, names))
        sets = {frozenset(unique_set): unique_set for unique_set in (*declared, *found)}
        columns = {column.name: column for column in self.schema.columns}
        return [
            unique_set
            for names, unique_set in sets.items()
            if not (_has_invented(list(unique_set), columns) or any(other < names for other in sets))
        ]

    @cached_property
    def declared(self) -> list[Relation]:
        """The declared relations."""
        return declared_relations(self.namespace, self.siblings)

    @cached_property
    def inherited(self) -> list[InheritedColumn]:
        """Its columns that repeat an ancestor's, declared or found."""
        declared = (relation for relation in self.declared if isinstance(relation, InheritedColumn))
        declared = (relation for relation in declared if relation.column in self.schema.names)
        has_evidence = len(self.frame) >= MIN_EXPECTED_VIOLATIONS
        found = find_inherited_columns(self.namespace, stream(self.seed, "copies")) if has_evidence else ()
        return list({relation.column: relation for relation in (*found, *declared)}.values())

    @cached_property
    def filled(self) -> list[str]:
        """The columns that no model draws: the numbering, and the inherited ones that are exact in every row."""
        exact = [
            relation.column
            for relation in self.inherited
            if self.namespace.is_immediate(relation.source.path)
            and _are_equal(self.frame[relation.column], relation.source.series(self.joins, self.name))
        ]
        return exact + ([self.numbering.column.name] if self.numbering else [])

    def inherited_by(self, key: ForeignKey) -> list[str]:
        """Its columns that repeat those of the parent by this key."""
        return [relation.column for relation in self.inherited if relation.source.path == (key,)]

    def siblings(self) -> Siblings:
        """What makes its rows siblings, and what orders them."""
        owner, attributes = self.joins.owner(self.name), self.namespace.attributes
        return Siblings(list(owner.columns) if owner else [], [attributes[name] for name in self.order_by], owner)

    def found_exclusions(self) -> list[Exclusion]:
        """The exclusion constraints that are not declared, and that drawing each family in order does not keep."""
        keys = [list(key.columns) for key in self.immediate if not key.variant]
        schema = replace(self.schema, columns=self._free_columns)
        frame, subjects = self.frame.iloc[self.rows], self.joins.subjects(self.name)[self.rows]
        found = find_exclusions(self.name, frame, schema, keys, subjects, self.joins.min_count)
        return not_yet_kept(found, self.declared, list(self.owner.columns) if self.owner else [], self.order_by)

    def found_family_rules(self) -> list[FamilyRule]:
        """The rules on the children of each parent other than the owner, whose own are found by the generator."""
        drawn = self._free_columns
        keys = (key for key in self.immediate if key != self.owner and not key.variant and drawn)
        declared = {relation.text for relation in self.declared}
        return [
            rule for key in keys for rule in find_family_rules(self.namespace, key, drawn) if rule.text not in declared
        ]

    def found_totals(self) -> list[Total]:
        """The totals that its private parents keep of it, and that are not declared."""
        declared = {(total.table, total.column.name) for total in self.declared if isinstance(total, Total)}
        database, rng, found = self.joins.database, stream(self.seed, "totals"), list[Total]()
        for key in (key for key in database.keys_from(self.name) if key.parent in database.private and len(self.frame)):
            inherited = {relation.column for relation in self.inherited if relation.source.path[0] == key}
            found += find_totals(self.namespace, key, inherited, rng)
        return [total for total in found if (total.table, total.column.name) not in declared]

    @cached_property
    def family_states(self) -> list[str]:
        """The drawn columns in which all siblings agree. It is empty unless the rows have other parents too."""
        rows, is_later, states = self.families.rows, self.families.ranks > 0, []
        strangers = stream(self.seed, "strangers").permutation(len(rows))
        for name in self.schema.of_kind("category", "boolean", "number") if self.owner and self.immediate[1:] else ():
            codes = factorized(self.frame[name])[0][rows]
            if holds((codes != np.roll(codes, 1)) & is_later, (codes != codes[strangers]) & is_later):
                states.append(name)
        return [name for name in states if name not in self.filled]

    @property
    def _free_columns(self) -> list[Column]:
        """The columns that can change in one row alone, which is how the rules of other parents are kept."""
        return [column for column in self.schema.kept if column.name not in (*self.filled, *self.family_states)]

    def _turn(self, key: ForeignKey) -> tuple[bool, int, float]:
        """When a key is drawn: the owner's first, a parent before its own ancestors, and the finer of two first."""
        counts = self.joins.counts(key)
        fineness = counts.sum() ** 2 / max(np.sum(counts**2), 1)
        return (
            not (key == self.owner or self.keeps_parents(key)),
            -len(self.joins.database.ancestors(key.parent)),
            -fineness,
        )

    def _is_representative(self) -> np.ndarray:
        """Mask all rows but the excess families of a huge subject. A family that is too long is cut short later."""
        if not self.owner:
            return without_excess(self.joins.subjects(self.name), self.joins.min_count)
        is_kept = without_excess(self.joins.subjects(self.owner.parent), self.joins.min_count)
        return np.append(is_kept, True)[np.maximum(self.parents, EMPTY)]

    def _sort_key(self, name: str) -> np.ndarray:
        if name in self.schema.names and isinstance(column := self.schema.column(name), Measured):
            return column.to_numbers(self.frame[name])
        if self.frame[name].dtype.kind in "iuf" or (name,) in self.joins.database.unique_sets(self.name):
            return self.frame[name].rank().to_numpy(float, na_value=np.nan)
        raise TreeAssetsError(f"`order_by` cannot sort by {name!r}. Name a date or a number, or set its `kind`.")


def with_unique_inventions(
    columns: dict[str, Column], unique_sets: list[tuple[str, ...]], frame: pd.DataFrame
) -> dict[str, Column]:
    """Make an invented column of each unique set unique by itself, which keeps the set."""
    columns = dict(columns)
    for names in unique_sets:
        invented = [columns[name] for name in names if isinstance(columns.get(name), Invented | Label)]
        if invented and not any(column.declared.unique for column in invented):
            columns[invented[-1].name] = _made_unique(invented[-1], frame[invented[-1].name])
    return columns


def _has_invented(names: list[str], columns: dict[str, Column]) -> bool:
    return any(isinstance(columns.get(name), Invented) for name in names)


def _made_unique(column: Column, series: pd.Series) -> Column:
    kind = column.rare.kind if isinstance(column, Label) else "id" if column.kind == "postcode" else column.kind
    return as_kind(kind, replace(column, declared=column.declared.model_copy(update={"unique": True})), series)


def _are_equal(left: pd.Series, right: pd.Series) -> bool:
    return bool(np.array_equal(*matching_groups(left.to_frame(), right.to_frame())))
