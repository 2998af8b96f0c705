"""Whom each row of a database is about, followed through its joins and, where they do not tell, found from its cells.

- A row below the subject's table is about the subject that its owners lead to.
- A row that the subjects refer to, however indirectly, is about one of them, unless `min_count` or more share it.
- Any other row is about whomever its owner is about. Without an owner it is a subject by itself, together with the
  rows that repeat its key or its traits.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tree_assets.core.records import Array
from tree_assets.frames.dtypes import is_text
from tree_assets.frames.linkage import connected_components, link_rows
from tree_assets.frames.naming import has_word
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.options import LONE
from tree_assets.schema.declared.rules import named_in
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.kinds.entity import infer_entity, with_kinds_by_subject
from tree_assets.schema.table import Schema

if TYPE_CHECKING:
    from tree_assets.relational.source.join_index import JoinIndex

_NONE, _MANY = -1, -2  # in the place of the subject who refers to a row
_MAX_SHARE = 0.2  # of a table's rows. A subject with more is dominant.
_MAX_SHARED = 0.05  # of the rows that subjects refer to, for a table's rows to be theirs and not their owners'
# The names of a key to someone who handles the rows of others. A row may be about its owner, author or agent.
_HANDLERS = "assigned assignee handled approver approved reviewed moderated resolved processed verified responsible"


@dataclass(frozen=True)
class Subjects:
    """The subjects of one table's rows. A subject's home is the table in which their first row stands."""

    codes: Array  # (rows,): the place of each row's subject among those of all `homes`, taken in turn
    homes: list[tuple[str, int]]  # each with the number of its subjects, whether or not this table has them all
    counted_by: list[str] = field(default_factory=list)  # the table's columns by which rows were linked
    dominant: list[int] = field(default_factory=list)  # the subjects who have a large share of any table's rows


def lone_subjects(frame: pd.DataFrame, schema: Schema) -> Subjects:
    """The subjects of a lone table, which are its entities."""
    codes = entity_codes(frame, schema)
    return Subjects(codes, [(LONE, int(codes.max()) + 1)], schema.counted_by, _dominant(codes).tolist())


def find_subjects(joins: "JoinIndex") -> dict[str, Subjects]:
    """Find the subjects of every table. It reads the whole database."""
    database, frames, subject = joins.database, joins.frames, joins.subject
    names = sorted(database.tables, key=lambda name: (joins.root(name) != subject, _depth(joins, name)))
    # A subject's label is the place of their first row among the rows of all these tables.
    starts = np.cumsum([0, *(len(frames[name]) for name in names)])
    labels, counted_by, served = dict[str, np.ndarray](), dict[str, list[str]](), None
    for name, start in zip(names, starts, strict=False):
        found, is_free = start + np.arange(len(frames[name])), np.full(len(frames[name]), name in database.private)
        if key := joins.owner(name):
            parents = joins.parents(key)
            is_free = parents < 0
            # Orphans with one key had one parent.
            _, first, families = np.unique(joins.root_rows(name), return_index=True, return_inverse=True)
            found = np.where(
                is_free, start + first[families], np.append(labels[key.parent], 0)[np.maximum(parents, -1)]
            )
        for key in (key for key in _other_owners(joins, name) if key.parent in labels):
            has_parent = joins.parents(key) >= 0
            found[has_parent], is_free = labels[key.parent][joins.parents(key)[has_parent]], is_free & ~has_parent
        if joins.root(name) != subject and name in database.private:
            served = _referring_subjects(joins, labels) if served is None else served
            found = np.where(served[name] >= 0, served[name], found)
            is_free = (is_free & (served[name] == _NONE)) | (served[name] >= len(frames[subject]))
        labels[name], counted_by[name] = _with_linked_rows(joins, name, found, is_free)
    members = [
        np.unique(labels[name][(start <= labels[name]) & (labels[name] < stop)])
        for name, start, stop in zip(names, starts, starts[1:], strict=False)
    ]
    learned = (name for name in database.private if len(pd.unique(labels[name])) >= joins.min_subjects)
    dominant, subjects = [label for name in learned for label in _dominant(labels[name])], {}
    for name in database.tables:
        homes = np.unique(np.searchsorted(starts, labels[name], side="right") - 1)
        known = np.concatenate([[-1], *(members[home] for home in homes)])[1:]
        subjects[name] = Subjects(
            np.searchsorted(known, labels[name]),
            [(names[home], len(members[home])) for home in homes],
            counted_by[name],
            np.flatnonzero(np.isin(known, dominant)).tolist(),
        )
    return subjects


def is_signature(joins: "JoinIndex", key: ForeignKey) -> bool:
    """Whether a key names the few staff who handle a table's rows, among many subjects, and not whom they are about.

    Its name tells that, or the many other people's addresses in its rows, or that the same staff handle the rows above.
    """
    frame, enough = joins.frames[key.child], joins.min_subjects
    if not np.count_nonzero(joins.counts(key)) < enough <= min(len(frame), len(joins.frames[key.parent])):
        return False
    emails = (cells for name, cells in frame.items() if has_word(name, "email") and is_text(cells))
    has_others = (cells[cells.str.contains("@", na=False)].nunique() >= enough for cells in emails)
    if has_word(key.columns[-1], _HANDLERS) or any(has_others):
        return True
    parents = {other.parent for other in joins.database.keys_from(key.child) if not joins.is_deferred(other)}
    above = (other for name in parents for other in joins.database.keys_from(name) if other.parent == key.parent)
    return any(
        other.child != key.parent and joins.counts(other)[joins.counts(key) > 0].any() and is_signature(joins, other)
        for other in above
    )


def describe_subjects(subjects: Mapping[str, Subjects]) -> list[str]:
    """A note on each table in which rows were linked by their cells."""
    return [
        f"In {name!r}, rows that agree in {', '.join(map(repr, table.counted_by))} count as one subject, "
        f"so its {len(table.codes):,} rows count as {len(np.unique(table.codes)):,} subjects."
        for name, table in subjects.items()
        if table.counted_by and name != LONE
    ]


def counted_by_subject(joins: "JoinIndex", name: str, schema: Schema, rules: list[str]) -> Schema:
    """Give a table's schema the kinds that follow from counting subjects, except in the columns that rules name.

    A row that refers to two subjects, as a payment does, is counted by each in turn. `rules` are those across tables.
    """
    if joins.is_fixed(name):
        return schema
    ruled = {column.removeprefix(f"{name}.") for column in named_in([*joins.database.tables[name].rules, *rules])}
    roles, owner = [joins.subjects(name)], joins.owner(name)
    for key in (key for key in joins.database.keys_from(name) if owner not in (None, key)):
        if key.parent == joins.root(name) and len(pd.unique(joins.parents(key))) >= joins.min_subjects:
            roles.append(connected_components([joins.parents(key)], len(joins.frames[name])))
    columns = {column.name: column for column in schema.columns}
    for subjects in roles:
        columns = with_kinds_by_subject(joins.frames[name], columns, subjects, ruled)
    return replace(schema, columns=list(columns.values()))


def _other_owners(joins: "JoinIndex", name: str) -> list[ForeignKey]:
    """Where a table's owner is a variant of a polymorphic key, the other variants that lead to the same root."""
    owner, private = joins.owner(name), joins.database.private
    keys = (key for key in joins.database.keys_from(name) if owner and owner.excludes(key) and key.parent in private)
    return [key for key in keys if not joins.is_deferred(key) and joins.root(key.parent) == joins.root(name)]


def _depth(joins: "JoinIndex", name: str) -> int:
    owners = [owner, *_other_owners(joins, name)] if (owner := joins.owner(name)) else []
    return max((1 + _depth(joins, key.parent) for key in owners), default=0)


def _dominant(labels: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(labels) > round(_MAX_SHARE * len(labels)))


def _referring_subjects(joins: "JoinIndex", labels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For each row of the tables without `labels`, a subject who refers to it, or else `_NONE` or `_MANY`."""
    database, served = joins.database, {}
    pairs = {name: pd.DataFrame({"row": np.arange(len(found)), "subject": found}) for name, found in labels.items()}
    for name in (name for name in reversed(database.order) if name in database.private and name not in labels):
        parts = [
            pairs[key.child].assign(row=joins.parents(key)[pairs[key.child]["row"]])
            for key in database.keys_to(name)
            if key.child in pairs
        ]
        found = pd.concat(parts or [pd.DataFrame({"row": [], "subject": []}, dtype=np.int64)], ignore_index=True)
        found = found[found["row"] >= 0].drop_duplicates()
        # Of a few subjects, the one with the fewest rows stands for them, or a walk-in customer would take every row.
        found = found.iloc[np.argsort(found.groupby("subject").transform("size").to_numpy(), kind="stable")]
        pairs[name] = found.groupby("row").head(many := max(joins.min_count, 2))
        rows = pairs[name].groupby("row")["subject"].agg(["first", "size"])
        served[name] = np.full(len(joins.frames[name]), _NONE)
        served[name][rows.index] = np.where(rows["size"] < many, rows["first"], _MANY)
        if (owner := joins.owner(name)) and (rows["size"] > 1).mean() > _MAX_SHARED:
            # This is a catalogue. Counted by their chance buyers, one artist's tracks would seem to be many people's.
            served[name][joins.parents(owner) >= 0] = _NONE
    return served


def _with_linked_rows(
    joins: "JoinIndex", name: str, labels: np.ndarray, is_free: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Merge the subjects of the free rows whose cells show them to be one. Give the labels, and those columns."""
    if is_free.sum() < max(joins.min_count, 2):
        return labels, []
    frame, columns = joins.frames[name], {column.name: column for column in joins.schema(name).columns}
    key, match_keys = infer_entity(frame[list(columns)], columns, joins.database.tables[name].columns)
    if name == joins.database.subject and key and frame[key[0]].nunique() < joins.min_subjects:
        key = []  # A handful of accounts or tenants is not whom a table of people is about.
    groups = link_rows(frame, key, match_keys)
    # The lowest label wins, so a guest joins the registered subject whose rows they match.
    lowest = pd.Series(labels).groupby(groups).transform("min").to_numpy()[is_free]
    components = connected_components([pd.factorize(labels[is_free])[0], groups[is_free]], int(is_free.sum()))
    merged = labels.copy()
    merged[is_free] = pd.Series(lowest).groupby(components).transform("min")
    used = dict.fromkeys([*key, *(column for match_key in match_keys for column in match_key)])
    return merged, list(used) if (merged != labels).any() else []
