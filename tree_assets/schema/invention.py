"""Inventing the columns of a row together, so that they agree with each other and with the modelled columns.

`link_invented` finds two kinds of dependency in the source, and `invent_columns` keeps them in a copy. A column's
parent is an invented column that determines it, as a customer's key determines their email address. Its context is a
modelled column that it agrees with, as a first name agrees with sex.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.fake.locales import name_parts
from tree_assets.fake.people import FEMALE, MALE, names_like
from tree_assets.fake.postcodes import CodeRanges
from tree_assets.fake.repeats import Repeats
from tree_assets.fake.words import romanized
from tree_assets.frames.categorical import are_one_to_one, determines, factorized
from tree_assets.frames.columns import sample_of
from tree_assets.frames.dtypes import unboxed
from tree_assets.frames.naming import PEOPLE, SUBJECTS, words_of
from tree_assets.schema.entities import count_entities, entity_codes
from tree_assets.schema.kinds.invented import Context, Id, Invented, Postcode, Request
from tree_assets.schema.kinds.personal import Name, Personal, given_names
from tree_assets.schema.kinds.text import RARE, Label
from tree_assets.schema.table import Schema

# Words that say which part of a person a column holds, and not which person.
_PART_WORDS = (
    "first last given family full name surname forename firstname lastname fullname fname lname vorname nachname "
    "e mail email address username login"
)
_COMPARED_ROWS = 200
_MAX_SEXES = 8  # A column of titles, such as Mr, Mrs and Dr, also tells the sex.
_MIN_CLUSTERING = 0.2
_ROWS = 20_000


def link_invented(frame: pd.DataFrame, schema: Schema, min_count: int, unlinked: Collection[str] = ()) -> Schema:
    """Give each invented column the parent and the context that it has in these training rows.

    The schema then holds categories, but only those of at least `min_count` entities. The columns in `unlinked` stay
    independent, which a key needs if its rows must get distinct values.
    """
    if not schema.invented:
        return schema
    linked: dict[str, Any] = _with_contexts(frame, schema, _with_parents(frame, schema.invented), min_count)
    linked = {name: column for name, column in linked.items() if name not in unlinked}
    return replace(schema, columns=[linked.get(column.name, column) for column in schema.columns])


def group_numbers(
    schema: Schema, name: str, rows: np.ndarray, total_rows: int, seed: int, known: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, int]:
    """The group of each of `rows` in an invented column, and about how many groups a copy of `total_rows` has."""
    column, units, total = schema.column(name), rows, total_rows
    assert isinstance(column, Invented)
    if column.parent:
        units, total = group_numbers(schema, column.parent, rows, total_rows, seed, known)
    groups = known[name] if name in known else column.repeats.groups(units, total, seed)
    return groups, round(total / column.repeats.mean)


def invent_columns(
    schema: Schema,
    drawn: Mapping[str, pd.Series],
    rows: np.ndarray,
    total_rows: int,
    seed: int,
    known: Mapping[str, np.ndarray] | None = None,
) -> dict[str, pd.Series]:
    """Invent values for some rows of a copy.

    Parameters
    ----------
    schema : Schema
        From `link_invented`.
    drawn : mapping of str to Series
        The values of each modelled column in these rows, and for each invented one whether its cell is empty.
    rows : ndarray of shape (rows,)
        Their positions in the copy. Values do not depend on how it is batched.
    total_rows, seed : int
        The same for all batches of a copy.
    known : mapping of str to ndarray, optional
        For some keys and labels, the group of each row. Other groups follow from the rows' positions.

    Returns
    -------
    dict of str to Series
        Each invented column, and each label with its rare values invented, in the source's dtype.
    """
    invented, keys_of, no_context, known = {}, {}, np.full(len(rows), -1), known or {}
    for column in schema.invented:
        groups, _ = group_numbers(schema, column.name, rows, total_rows, seed, known)
        context = column.context.encode(drawn[column.context.column]) if column.context else no_context
        texts = column.invent(Request(groups, context, seed, schema.people))
        invented[column.name] = column.restore(texts.mask(drawn[column.name]))
        if isinstance(column, Id) and column.context:
            keys_of[column.context.column] = groups
    for label in (column for column in schema.columns if isinstance(column, Label)):
        # A rare label that has a key is invented with it, so that the two stay one to one.
        invent = label.rare.invent if label.name in keys_of else label.invent
        rare = invent(Request(keys_of.get(label.name, known.get(label.name, rows)), no_context, seed, schema.people))
        texts = unboxed(drawn[label.name]).astype("str")
        invented[label.name] = label.dtype.restore(texts.mask(texts == RARE, rare))
    return invented


def _with_parents(frame: pd.DataFrame, columns: Sequence[Invented]) -> dict[str, Invented]:
    """Map each name to its column, with `parent` set if another invented column determines it."""
    linked = {column.name: column for column in columns}
    codes = {name: factorized(frame[name])[0] for name in linked}
    for person, members in enumerate(_people(frame, [column for column in columns if isinstance(column, Personal)])):
        root = max(members, key=lambda c: (c.declared.unique, c.identifies, -c.repeats.mean))
        if not root.identifies and len(members) > 1:  # A first and a last name identify someone together.
            codes[root.name] = frame.groupby([c.name for c in members], observed=True).ngroup().fillna(-1).to_numpy(int)
            root = replace(root, repeats=Repeats.fit(pd.Series(codes[root.name][codes[root.name] >= 0])))
        linked |= {c.name: replace(c, person=person, parent=root.name, repeats=Repeats.none()) for c in members}
        linked[root.name] = replace(root, person=person)
    # A parent has at least as many values as its child. In this order there can be no cycle.
    free = [column for column in linked.values() if not column.parent and column.repeats.any]
    free.sort(key=lambda column: (-codes[column.name].max(initial=0), not isinstance(column, Id)))
    for position, child in enumerate(free):
        parents = (parent.name for parent in reversed(free[:position]) if parent.identifies)
        if name := next((name for name in parents if determines(codes[name], codes[child.name])), None):
            pairs = pd.DataFrame({"parent": codes[name], "child": codes[child.name]})
            children = pairs[(pairs >= 0).all(axis=1)].drop_duplicates("parent")["child"]
            linked[child.name] = replace(child, parent=name, repeats=Repeats.fit(children))
    return linked


def _people(frame: pd.DataFrame, columns: Sequence[Personal]) -> Iterator[list[Personal]]:
    """Group the columns by the person whom they describe. A person has at most one column of each sort."""
    sample = sample_of(frame[[column.name for column in columns]]).head(_COMPARED_ROWS)
    pending = sorted(columns, key=lambda column: not (isinstance(column, Name) and column.identifies))
    while pending:
        members = [pending.pop(0)]
        for is_same_person in (_share_words, _share_a_role):
            for column in list(pending):
                is_new = _sort(column) not in map(_sort, members)
                if is_new and any(is_same_person(sample, column, member) for member in members):
                    members.append(column)
                    pending.remove(column)
        yield members


def _sort(column: Personal) -> str:
    return column.layout if isinstance(column, Name) else column.kind


def _share_words(sample: pd.DataFrame, a: Personal, b: Personal) -> bool:
    def has_part_of(text: str, other: str) -> bool:
        letters = romanized(text.partition("@")[0])
        return any(len(part) > 2 and part in letters for part in map(romanized, name_parts(other.partition("@")[0])))

    pairs = sample[[a.name, b.name]].dropna().astype("str").to_numpy()
    return bool(len(pairs) and np.mean([has_part_of(x, y) or has_part_of(y, x) for x, y in pairs]) > 0.3)


def _share_a_role(_: pd.DataFrame, a: Personal, b: Personal) -> bool:
    """Whether the columns' names refer to one person, as `agent_name` and `agent_email` or `prénom` and `nom` do."""
    first, second = (set(words_of(column.name)) - set(_PART_WORDS.split()) for column in (a, b))
    if {_sort(a), _sort(b)} == {"first", "last"} and (first | second).isdisjoint(PEOPLE.split()):
        return True
    return first == second or (not (first and second) and first | second <= set(SUBJECTS.split()))


@dataclass(frozen=True)
class _Categories:
    """A candidate context: a column's common categories, and the position of each row's among them, or -1."""

    column: str
    texts: list[str]
    codes: np.ndarray

    def as_context(self) -> Context:
        return Context(self.column, self.texts, list(range(len(self.texts))))


def _with_contexts(
    frame: pd.DataFrame, schema: Schema, columns: Mapping[str, Invented], min_count: int
) -> dict[str, Invented]:
    """Map each name to its column, with `context` set if it has one. A postal code also gets its ranges."""
    entities, linked = entity_codes(frame, schema), dict(columns)

    @cache
    def candidates() -> list[_Categories]:
        names = schema.of_kind("category", "label", "boolean")
        names += [name for name in schema.of_kind("number") if frame[name].head(_ROWS).nunique() == 2]
        return [_common_categories(frame[name], entities, min_count) for name in names]

    parents = {column.parent for column in columns.values()}
    for name, column in columns.items():
        if isinstance(column, Postcode):
            linked[name] = _with_ranges(column, column.to_codes(frame[name]), entities, candidates(), min_count)
        elif isinstance(column, Id) and column.repeats.any and name not in {*schema.entity, *parents}:
            keys = factorized(frame[name])[0]
            twins = (candidate for candidate in candidates() if are_one_to_one(candidate.codes, keys))
            linked[name] = replace(column, context=next((candidate.as_context() for candidate in twins), None))
        elif isinstance(column, Name) and column.layout != "last":
            members = [c for c in columns.values() if isinstance(c, Personal) and c.person == column.person]
            if not _recurs(members):  # Otherwise one person's rows could differ in sex, and so in name.
                context = _sex_context(given_names(frame[name].head(_ROWS).astype("str"), column.layout), candidates())
                linked |= {c.name: replace(c, context=context) for c in members if context}
    return linked


def _common_categories(series: pd.Series, entities: np.ndarray, min_count: int) -> _Categories:
    codes, texts = factorized(series)
    common = texts[count_entities(codes, entities) >= min_count].sort_values()
    return _Categories(str(series.name), list(common), np.append(common.get_indexer(texts), -1)[codes])


def _with_ranges(
    column: Postcode, codes: np.ndarray, entities: np.ndarray, candidates: list[_Categories], min_count: int
) -> Postcode:
    """Fit a postal code's ranges. Its region is the category that changes least between neighbouring codes."""
    rows = np.flatnonzero(codes >= 0)
    rows = rows[np.unique(entities[rows], return_index=True)[1]]
    rows = rows[np.unique(codes[rows], return_index=True)[1]]  # This keeps one row for each code, sorted by code.
    gains = [_clustering(candidate.codes[rows]) for candidate in candidates]
    best = candidates[np.argmax(gains)] if max(gains, default=0) > _MIN_CLUSTERING else None
    regions = best.codes[rows] if best else np.full(len(rows), -1)
    known = (regions >= 0) | (best is None)
    ranges = CodeRanges.fit(codes[rows][known], regions[known], min_count)
    return replace(column, ranges=ranges, context=best.as_context() if best else None)


def _clustering(codes: np.ndarray) -> float:
    """The fraction of neighbours that have the same category, less the fraction that would by chance."""
    known = codes[codes >= 0]
    if len(known) < 20:
        return 0.0
    by_chance = np.sum((np.bincount(known) / len(known)) ** 2)
    return float((np.mean(known[1:] == known[:-1]) - by_chance) * len(known) / len(codes))


def _recurs(members: list[Personal]) -> bool:
    """Whether the person whom these columns describe has several rows."""
    root = next(column for column in members if column.parent not in [member.name for member in members])
    return bool(root.parent) or (root.repeats.mean > 1.1 and (root.identifies or len(members) > 1))


def _sex_context(first_names: pd.Series, candidates: list[_Categories]) -> Context | None:
    lists = names_like(first_names)
    female, male = (first_names.isin(set(map(str.lower, names))) for names in (lists.female_first, lists.male_first))
    is_known = (female != male).to_numpy()
    for candidate in (candidate for candidate in candidates if len(candidate.texts) <= _MAX_SEXES):
        codes = candidate.codes[: len(is_known)][is_known]
        counts = female[is_known].groupby(codes).agg(["mean", "size"]).drop(-1, errors="ignore")
        clear = counts[(counts["size"] >= 5) & ((counts["mean"] - 0.5).abs() >= 0.4)]
        sexes = np.where(clear["mean"] > 0.5, FEMALE, MALE).tolist()
        if len(set(sexes)) == 2 and clear["size"].sum() >= 0.7 * len(codes):
            return Context(candidate.column, [candidate.texts[code] for code in clear.index], sexes)
    return None
