"""Which invented columns go together: the parts of one person's name, and whatever a repeating key determines."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.tables.categorical import determines, factorized
from tree_assets.tables.fake.locales import name_parts
from tree_assets.tables.fake.repeats import Repeats
from tree_assets.tables.fake.words import romanized
from tree_assets.tables.frames import sample_of
from tree_assets.tables.kinds.invented import Id, Invented
from tree_assets.tables.kinds.personal import Name, Personal
from tree_assets.tables.naming import PEOPLE, SUBJECTS, words_of

# Words that say which part of a person a column holds, and not which person.
_PARTS = (
    "first last given family full name surname forename firstname lastname fullname fname lname vorname nachname "
    "e mail email address username login"
)
_COMPARED_ROWS = 200


def with_parents(frame: pd.DataFrame, columns: Sequence[Invented]) -> dict[str, Invented]:
    """The columns by name, each with the parent from which it takes its groups, if it has one."""
    linked = {column.name: column for column in columns}
    codes = {name: factorized(frame[name])[0] for name in linked}
    for person, members in enumerate(_people(frame, [column for column in columns if isinstance(column, Personal)])):
        root = max(members, key=lambda c: (c.declared.unique, c.identifies, -c.repeats.mean))
        if not root.identifies and len(members) > 1:  # a first and a last name identify someone together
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
    """The columns of each person in a row. No one has two columns of one sort, so a middle name is another's."""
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
    """`agent_name` and `agent_email` do. So do `customer_name` and `email`, and `prénom` and `nom`."""
    first, second = (set(words_of(column.name)) - set(_PARTS.split()) for column in (a, b))
    if {_sort(a), _sort(b)} == {"first", "last"} and (first | second).isdisjoint(PEOPLE.split()):
        return True
    return first == second or (not (first and second) and first | second <= set(SUBJECTS.split()))
