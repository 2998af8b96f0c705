"""The joins of a database: each row's parents, its owner among them, and its subject.

A row's owner is the parent that it is drawn with, as an order's line is with its order. Its subject is the person or
other unit whose privacy it concerns.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from tree_assets.frames.columns import with_text_labels
from tree_assets.relational.source.description import Database, ForeignKey, Path, reachable
from tree_assets.relational.source.keys import EMPTY, ORPHAN, Frames, matching_groups, parent_positions, with_variants
from tree_assets.relational.source.options import LONE
from tree_assets.relational.source.schemas import table_schema
from tree_assets.relational.source.subjects import Subjects, find_subjects, is_signature, lone_subjects
from tree_assets.schema.table import Schema

T = TypeVar("T")

MIN_SUBJECTS = 20  # and twice `min_category_count`, for a table to be learned
_MIN_OWNERS = 50  # rows of a parent outside the subject's tree. A smaller one is a list of categories.
_NEARLY_AS_FULL = 0.9


class JoinIndex:
    """Frames, with the position of each row's parents. It computes only what is asked for, from the tables it needs.

    Parameters
    ----------
    database : Database
    frames : mapping of str to DataFrame
    min_count : int
        The synthesizer's `min_category_count`.
    subjects : mapping of str to Subjects, optional
        From `find_subjects`, if they are known already. They must be given unless this is the whole database.
    schemas : mapping of str to Schema, optional
        What the method `schema` gives for some tables, if that is known already.
    counts : mapping of ForeignKey to ndarray, optional
        What the method `counts` gives for some keys. The frames of their children are then not needed.
    """

    def __init__(
        self,
        database: Database,
        frames: Frames,
        min_count: int = 5,
        subjects: Mapping[str, Subjects] | None = None,
        schemas: Mapping[str, Schema] | None = None,
        counts: Mapping[ForeignKey, np.ndarray] | None = None,
    ) -> None:
        self._subjects, self._schemas, self._counts = subjects, dict(schemas or {}), counts or {}
        self.database, self.min_count = database, min_count
        self.frames = {
            name: with_variants(database, name, with_text_labels(frame).reset_index(drop=True))
            for name, frame in frames.items()
        }
        self._as_read = dict(frames)  # with the formats that the reader found, and without any column added later
        self.positions: dict[ForeignKey, np.ndarray] = {}
        self._known: dict[tuple[str, str], Any] = {}

    def schema(self, name: str) -> Schema:
        """The kinds of a table's columns, before subjects are counted."""
        if name not in self._schemas:
            self._schemas[name] = table_schema(self.database, name, self._as_read[name].reset_index(drop=True))
        return self._schemas[name]

    def size(self, name: str) -> int:
        """A table's rows in the source, of which its frame may be a sample."""
        return self.database.sizes.get(name, len(self.frames[name]))

    def parents(self, key: ForeignKey) -> np.ndarray:
        """For each row of the key's table, the position of its parent, or `EMPTY` or `ORPHAN`, which are negative."""
        if key not in self.positions:
            self.positions[key] = parent_positions(key, self.frames)
        return self.positions[key]

    def follow(self, name: str, path: Path) -> np.ndarray:
        """For each row of a table, the position of the ancestor that these keys lead to, or -1."""
        rows = np.arange(len(self.frames[name]))
        for key in path:
            rows = np.append(np.maximum(self.parents(key), EMPTY), EMPTY)[rows]
        return rows

    def counts(self, key: ForeignKey) -> np.ndarray:
        """For each row of the parent, the number of its children."""
        if key in self._counts:
            return self._counts[key]
        parents = self.parents(key)
        return np.bincount(parents[parents >= 0], minlength=len(self.frames[key.parent]))

    def is_deferred(self, key: ForeignKey) -> bool:
        """Whether a key closes a cycle, so that it is drawn after all tables. It points to the larger table."""
        return key in self._once("deferred", key.child, self._deferred_keys)

    def owner(self, name: str) -> ForeignKey | None:
        """The key to the parent that a table's rows belong to, and are drawn with. A root table has none."""
        known = self.database.owners
        return known[name] if name in known else self._once("owner", name, self._owner)

    def lineage(self, name: str) -> Path:
        """The keys from a table to its owner, to that one's owner, and so on up to a root table."""
        return (key, *self.lineage(key.parent)) if (key := self.owner(name)) else ()

    def root(self, name: str) -> str:
        """The table at the top of its lineage."""
        return path[-1].parent if (path := self.lineage(name)) else name

    @cached_property
    def subject(self) -> str:
        """The subject's table. By default it is the root table with the most rows below it, which needs all tables."""
        if self.database.subject and self._is_subject(self.database.subject):
            return self.database.subject
        rows = pd.Series({name: self.size(name) for name in self.database.private})
        return str(rows.groupby(self.root).sum().idxmax())

    def root_rows(self, name: str) -> np.ndarray:
        """For each row of a table, the position of its ancestor in the root table.

        A row without an owner has a negative number, which its descendants and its orphaned siblings share.
        """
        return self._once("root rows", name, self._root_rows)

    @property
    def all_subjects(self) -> Mapping[str, Subjects]:
        """The subjects of each table."""
        if self._subjects is None:
            self._subjects = find_subjects(self)
        return self._subjects

    def subjects(self, name: str) -> np.ndarray:
        """For each row of a table, the number of the subject whom it is about. Privacy counts these, not rows."""
        return self.all_subjects[name].codes

    def is_tiny(self, name: str) -> bool:
        """Whether a private table is about too few subjects to learn from. A lone table never is."""
        return not self.database.is_lone and self._has_few("subjects", name, self.subjects)

    def is_fixed(self, name: str) -> bool:
        """Whether a table's rows in the copy stand one to one for its real rows, as public and tiny tables' do."""
        return self.database.tables[name].public or self.is_tiny(name)

    @property
    def min_subjects(self) -> int:
        """The fewest subjects that a table is learned from."""
        return max(MIN_SUBJECTS, 2 * self.min_count)

    def _has_few(self, what: str, name: str, units: Callable[[str], np.ndarray]) -> bool:
        if self.database.tables[name].public:
            return False
        count, key = self._once(f"count of {what}", name, lambda table: len(pd.unique(units(table)))), self.owner(name)
        return count < self.min_subjects or bool(key and self._has_few(what, key.parent, units))

    def _is_small(self, name: str) -> bool:
        """Whether the keys alone show a table to be tiny. Owners are chosen by this, before subjects are known."""
        return self._has_few("root rows", name, self.root_rows)

    def _once(self, what: str, name: str, compute: Callable[[str], T]) -> T:
        if (what, name) not in self._known:
            self._known[what, name] = compute(name)
        return self._known[what, name]

    def _is_subject(self, name: str) -> bool:
        # A handful of `users` who only sign the rows is not whom a database is about.
        database = self.database
        return name == database.subject and (
            database.is_subject_declared or len(self.frames[name]) >= self.min_subjects
        )

    def _deferred_keys(self, name: str) -> list[ForeignKey]:
        database = self.database
        cycle = {table for table in database.ancestors(name) if name in database.ancestors(table)}

        def priority(key: ForeignKey) -> tuple[bool, float, bool]:
            is_identifying = set(key.columns) <= set(database.tables[key.child].primary_key)
            growth = (self.size(key.parent) + 1) / (self.size(key.child) + 1)
            return (
                not is_identifying,
                growth / max(np.count_nonzero(self.parents(key) >= 0) / max(len(self.parents(key)), 1), 0.01),
                key.parent != database.subject,
            )

        immediate, deferred = list[ForeignKey](), list[ForeignKey]()
        for key in sorted((key for key in database.foreign_keys if {key.child, key.parent} <= cycle), key=priority):
            (deferred if key.child in (key.parent, *reachable(key.parent, immediate)) else immediate).append(key)
        return deferred

    def _owner(self, name: str) -> ForeignKey | None:
        """Choose the foreign key to the subject with the fewest nulls. Ties go to the deepest parent.

        If no key leads to the subject, choose the one to the largest table.
        """
        database = self.database
        keys = [
            key for key in database.keys_from(name) if not (database.tables[key.parent].public or self.is_deferred(key))
        ]
        filled = {key: np.count_nonzero(self.parents(key) >= 0) for key in keys}
        keys = [key for key in keys if filled[key] > (self.size(name) / 2 if self._is_small(key.parent) else 0)]
        if self._is_subject(name):
            return None
        keys = [key for key in keys if not (self._is_subject(key.parent) and is_signature(self, key))]
        keys = [key for key in keys if self._is_subject(self.root(key.parent))] or [
            key
            for key in keys
            if np.count_nonzero(self.counts(key)) >= max(_MIN_OWNERS, self.min_subjects)
            and not self._is_small(key.parent)
        ]
        keys = [key for key in keys if filled[key] >= _NEARLY_AS_FULL * max(filled[other] for other in keys)]
        depths = {
            key: sum(other.parent in database.ancestors(key.parent) for other in keys if other.parent != key.parent)
            for key in keys
        }
        # Of two keys to one table, the one with the smaller families wins, whatever their names and order.
        ranks = {key: (depths[key], self.size(key.parent), -np.sum(self.counts(key) ** 2)) for key in keys}
        return max(keys, key=ranks.__getitem__, default=None)

    def _root_rows(self, name: str) -> np.ndarray:
        rows = np.arange(len(self.frames[name]))
        if not (key := self.owner(name)):
            return rows
        above, parents = self.root_rows(key.parent), self.parents(key)
        if len(orphans := np.flatnonzero(parents == ORPHAN)):  # Those with one key had one parent.
            values = self.frames[name][list(key.columns)].iloc[orphans]
            rows[orphans] = orphans[matching_groups(values, values)[0]]
        return np.where(parents >= 0, above[np.maximum(parents, 0)], above.min(initial=0) - 1 - rows)


def find_subjects_of(
    database: Database, frames: Frames, schemas: Mapping[str, Schema], min_count: int
) -> Mapping[str, Subjects]:
    """Find whom each row of each table is about. A related table's schema is fitted if it is not given."""
    if database.is_lone:
        return {LONE: lone_subjects(frames[LONE], schemas[LONE])}
    return JoinIndex(database, frames, min_count, schemas=schemas).all_subjects
