"""Finding the keys that a source does not declare. A name is only a hint: the values must agree with it.

Small serial ids are contained in one another whether or not they are related. So the less a column's name says, the
more its values must: they must be spread over the parent's keys, or be too scattered to match by chance.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import category_counts, factorized
from tree_assets.frames.dtypes import is_text, unboxed
from tree_assets.frames.naming import PEOPLE, ends_with, has_word, hints_at_a_key, names_a_key, words_of
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.keys import EMPTY, Frames, parent_positions, repeats
from tree_assets.relational.source.options import ForeignKeyOptions, RelatedTableOptions
from tree_assets.schema.structures.trees import named_for_a_tree

_KEY_ENDINGS = "id key no nr num number code ref uuid"
_POSITIONS = "line seq sequence position year date day month visit stint"
_SUPERIORS = "parent manager boss supervisor reports referrer referred"
_ROLES = f"{PEOPLE} creator editor approver actor inviter follower"
_PEOPLE_TABLES = "user people person employee staff member account"
_TYPE_ENDINGS = "type class kind model table ct contenttype"
_POLYMORPHIC_WORDS = f"{_TYPE_ENDINGS} name content object obj id pk uuid key"
_MAX_COLUMNS = 4  # of a composite key
_MIN_VALUES = 3  # for values alone to suggest a key
_MAX_CHANCE = 1e-6  # that unrelated numbers would all be keys of the parent
_MIN_SPREAD = 0.25  # the mean rank of a column's values among the parent's keys. Counts and codes lie near 0.
_MIN_TYPED = 0.5  # of a polymorphic key's rows, that find a parent. A log also names rows that were deleted.


class _Hint(IntEnum):
    """What a column's name says of a parent, from least to most."""

    NONE = 0  # `ship_via`
    ROLE = 1  # `author_id`, of users
    PART = 2  # `billing_address_id`, of addresses, or `order_id`, of shop_order
    WHOLE = 3  # `user_id`, of users


_MIN_MATCHED = {_Hint.NONE: 0.9, _Hint.ROLE: 0.95, _Hint.PART: 0.9, _Hint.WHOLE: 0.7}  # of the filled rows


def suggest_primary_keys(frames: Frames) -> dict[str, list[str]]:
    """Each table's likely primary key, which is empty if it has none."""
    return {name: _primary_key(name, frame, frames) for name, frame in frames.items()}


def suggest_foreign_keys(
    frames: Frames, tables: Mapping[str, RelatedTableOptions]
) -> dict[str, list[ForeignKeyOptions]]:
    """Find the likely foreign keys of the private tables, beside those that they have.

    Parameters
    ----------
    frames : mapping of str to DataFrame
        The rows. They may have only the `columns_to_examine`.
    tables : mapping of str to RelatedTableOptions
        What is known already, with the primary keys. A column that has a `kind` is not taken for a key.

    Returns
    -------
    dict of str to list of ForeignKeyOptions
        For each table that has any.
    """
    search = _Search(frames, {name: table for name, table in tables.items() if name in frames and not table.empty})
    found = {name: list(search.polymorphic_keys(name)) for name in search.children}
    for key in search.plain_keys(found):
        references = [] if list(key.references) == tables[key.parent].primary_key else list(key.references)
        found[key.child].append(ForeignKeyOptions(columns=list(key.columns), table=key.parent, references=references))
    return {name: keys for name, keys in found.items() if keys}


def referred_columns(
    frames: Frames, tables: Mapping[str, RelatedTableOptions], child: str, fields: Collection[str]
) -> dict[str, tuple[str, str]]:
    """For each of these fields of a table's documents that holds the keys of a table, that table and its column."""
    # An item of the list `tag_ids` is named as one `tag_id` is.
    names = {re.sub(r"(?i)(?<=id)s(?=\[\d+\]$)", "", field): field for field in fields}
    renamed = frames[child].assign(**{name: frames[child][field] for name, field in names.items()})
    search = _Search({**frames, child: renamed}, {name: table for name, table in tables.items() if name in frames})
    keys = {field: search.best_key(child, name) for name, field in names.items()}
    return {field: (key.parent, key.references[0]) for field, key in keys.items() if key}


def columns_to_examine(
    columns: Mapping[str, list[str]], tables: Mapping[str, RelatedTableOptions]
) -> dict[str, list[str]]:
    """The columns whose names hint at a key that is not declared, and those that they may refer to."""
    tables = {name: table for name, table in tables.items() if not table.empty}
    wanted: dict[str, set[str]] = {name: set() for name in tables}
    for child in (name for name, table in tables.items() if _may_gain_keys(table)):
        for column in filter(_is_named_as_a_key, _free_columns(columns[child], tables[child])):
            for parent, table in tables.items():
                for reference in _references(parent, table, columns[parent], column):
                    if _hint(child, column, parent, reference, tables[child]):
                        wanted[child].add(column)
                        wanted[parent].add(reference)
        for column, type_column in _typed_columns(columns[child], tables[child]):
            wanted[child] |= {column, type_column}
            for name, table in tables.items():
                wanted[name].update(table.primary_key[:1] * (len(table.primary_key) == 1))
            if (key := _key_on(type_column, tables[child])) and tables[key.table].public:
                wanted[key.table].update(columns[key.table])
    return {name: [column for column in columns[name] if column in wanted[name]] for name in tables if wanted[name]}


def possible_parents(examined: Mapping[str, list[str]], tables: Mapping[str, RelatedTableOptions]) -> set[str]:
    """The tables that a key may be found to refer to, given the `columns_to_examine`. All their rows are needed."""
    return {
        name
        for name, columns in examined.items()
        if tables[name].public or any(_references(name, tables[name], columns, column) for column in columns)
    }


def may_be_a_key(column: str) -> bool:
    """Whether a column is named as keys often are."""
    return names_a_key(column) or hints_at_a_key(column) or ends_with(column, _KEY_ENDINGS)


@dataclass(frozen=True)
class _Values:
    """The cells of one column, as keys are compared."""

    cells: pd.Series

    @cached_property
    def counts(self) -> pd.Series:
        return category_counts(self.cells)

    @cached_property
    def is_unique(self) -> bool:
        return len(self.counts) == len(self.cells)

    @cached_property
    def sort(self) -> str | None:
        """Whether it holds text or whole numbers. Nothing else is taken for a key."""
        plain = unboxed(self.cells.dropna().head(1000))
        is_whole = plain.dtype.kind in "iu" or (plain.dtype.kind == "f" and bool((plain % 1 == 0).all()))
        return None if plain.empty else "text" if is_text(plain) else "numbers" if is_whole else None

    @cached_property
    def numbers(self) -> np.ndarray:
        """The distinct values in order, if they are numbers or digits."""
        is_digits = self.counts.index.str.fullmatch(r"-?\d{1,18}").all()
        return np.sort(self.counts.index.astype("int64")) if is_digits else np.empty(0)

    def matched(self, parent: "_Values") -> float:
        """The fraction of the filled cells that the parent has."""
        is_found = parent.counts.index.get_indexer(self.counts.index) >= 0
        return float(self.counts[is_found].sum() / max(self.counts.sum(), 1))

    def is_spread_over(self, parent: "_Values") -> bool:
        ranks = np.searchsorted(parent.numbers, self.numbers) + 0.5
        return len(ranks) >= _MIN_VALUES and bool(ranks.mean() >= _MIN_SPREAD * len(parent.numbers))

    def is_beyond_chance(self, parent: "_Values") -> bool:
        """Whether unrelated values of this sort would hardly be among the parent's."""
        if len(self.counts) < _MIN_VALUES or not len(self.numbers):
            return len(self.counts) >= _MIN_VALUES
        places = np.flatnonzero(np.isin(parent.numbers, self.numbers))
        # The chance of hitting a key is one over the gap to the next. Round numbers, such as prices, count in steps.
        gaps = np.diff(parent.numbers.astype(float))[places[:-1]] / np.gcd.reduce(np.diff(self.numbers))
        return len(places) >= _MIN_VALUES and bool(np.median(gaps).clip(1) ** -len(gaps) < _MAX_CHANCE)


class _Search:
    """Compares the columns of some tables, each of which it summarizes once."""

    def __init__(self, frames: Frames, tables: Mapping[str, RelatedTableOptions]) -> None:
        self._frames, self._tables = frames, tables
        self._values = cache(lambda name, column: _Values(frames[name][column]))
        self.children = [name for name, table in tables.items() if _may_gain_keys(table)]
        # Where tables share a key, one to one, it belongs to the one that it is named for, or else to the largest.
        self._parents = sorted(
            (name for name in tables if len(frames[name])),
            key=lambda name: (not _is_named_for(tables[name].primary_key, name), -len(frames[name])),
        )

    def plain_keys(self, polymorphic: Mapping[str, list[ForeignKeyOptions]]) -> list[ForeignKey]:
        """The best parent of each column, and the composite keys, without those that others imply."""
        found: list[ForeignKey] = []
        for child in self.children:
            columns, table = list(self._frames[child]), self._tables[child]
            typed = {name for pair in _typed_columns(columns, table) for name in pair if polymorphic[child]}
            keys = (self.best_key(child, column) for column in _free_columns(columns, table) if column not in typed)
            found += filter(None, keys)
            found += self._composite_keys(child)
        known = found + [
            ForeignKey(name, tuple(key.columns), key.table, tuple(key.references))
            for name, table in self._tables.items()
            for key in table.foreign_keys
        ]
        return [key for key in found if not any(self._yields_to(key, other, known, found) for other in known)]

    def best_key(self, child: str, column: str) -> ForeignKey | None:
        """The key that a column most likely is, if any."""
        candidates = dict(self._candidates(child, column))
        return max(candidates, key=candidates.__getitem__, default=None)

    def polymorphic_keys(self, child: str) -> Iterator[ForeignKeyOptions]:
        """For each column of ids, the column of types that finds the most parents for it."""
        frame, best = self._frames[child], dict[str, tuple[float, ForeignKeyOptions]]()
        for column, type_column in _typed_columns(list(frame), self._tables[child]):
            codes, labels = factorized(frame[type_column])
            tables, matched = {}, 0.0
            for label, name in self._type_names(child, type_column, list(labels)).items():
                ids = _Values(frame[column][codes == labels.get_loc(label)])
                if parent := self._table_of_type(name, ids):
                    tables[label], matched = parent, matched + ids.counts.sum() * ids.matched(self._key_of(parent))
            if matched > max(_MIN_TYPED * frame[column].count(), best.get(column, (0,))[0]):
                key = ForeignKeyOptions(columns=[column], type_column=type_column, tables=dict(sorted(tables.items())))
                best[column] = matched, key
        return (key for _, key in best.values())

    def _candidates(self, child: str, column: str) -> Iterator[tuple[ForeignKey, tuple[float, ...]]]:
        """The keys that a column could be, each with its merit."""
        values, table = self._values(child, column), self._tables[child]
        for parent in self._parents if values.sort else ():
            for reference in _references(parent, self._tables[parent], self._frames[parent].columns, column):
                hint, keys = _hint(child, column, parent, reference, table), self._values(parent, reference)
                if (child, column) == (parent, reference) or keys.sort != values.sort or not keys.is_unique:
                    continue
                if (matched := values.matched(keys)) < _MIN_MATCHED[hint]:
                    continue
                is_named = hint and (values.sort == "text" or _is_named_as_a_key(column) or values.is_spread_over(keys))
                if is_named or (not _is_identifier(child, column, table) and values.is_beyond_chance(keys)):
                    is_beside = words_of(child)[:1] == words_of(parent)[:1]  # as the tables of one Django app are
                    merit = hint, matched, has_word(parent, "user users"), is_beside
                    yield ForeignKey(child, (column,), parent, (reference,)), merit

    def _composite_keys(self, child: str) -> Iterator[ForeignKey]:
        for parent in (name for name in self._parents if name != child):
            columns = tuple(self._tables[parent].primary_key)
            is_known = any(set(columns) <= set(key.columns) for key in self._tables[child].foreign_keys)
            is_free = all(column not in _with_kinds(self._tables[child]) for column in columns)
            is_read = all(column in self._frames[name] for name in (child, parent) for column in columns)
            if len(columns) > 1 and is_free and is_read and not is_known:
                positions = parent_positions(key := ForeignKey(child, columns, parent, columns), self._frames)
                is_alike = all(self._values(child, c).sort == (self._values(parent, c).sort or "") for c in columns)
                matched = (positions >= 0).sum() / max((positions != EMPTY).sum(), 1)
                if is_alike and matched >= _MIN_MATCHED[_Hint.WHOLE]:
                    yield key

    def _yields_to(self, key: ForeignKey, other: ForeignKey, known: list[ForeignKey], found: list[ForeignKey]) -> bool:
        """Whether another key is this one the other way round, has the same columns, or has it as a part."""
        is_prior = other not in found or self._parents.index(other.parent) < self._parents.index(key.parent)
        if (other.child, other.parent, other.columns) == (key.parent, key.child, key.references):
            return is_prior
        if (other.child, other.parent) == (key.parent, key.child) and set(other.columns) < set(key.references):
            return True  # Each would take its columns from the other.
        if other.child != key.child or not set(key.columns) <= set(other.columns):
            return False
        is_inherited = any((third.child, third.columns) == (other.parent, key.columns) for third in known)
        return is_prior if key.columns == other.columns else is_inherited

    def _type_names(self, child: str, type_column: str, labels: list[str]) -> dict[str, str]:
        """What each value of a column of types is called: itself, or its row in a public table of content types."""
        if not (key := _key_on(type_column, self._tables[child])):
            return {label: label for label in labels if re.fullmatch(r"[^\W\d][\w.:\\/-]*", label)}
        if key.table not in self._tables or not self._tables[key.table].public:
            return {}
        types, [reference] = self._frames[key.table], key.references or self._tables[key.table].primary_key
        texts = types[[name for name in types if name != reference and is_text(types[name])]].fillna("")
        names = dict(zip(map(str, types[reference]), map(" ".join, texts.to_numpy()), strict=True))
        return {label: names[label] for label in labels if label in names}

    def _table_of_type(self, name: str, ids: _Values) -> str | None:
        """The table that a type such as `Blog::Post` is named for, or else the one that surely has its ids."""
        merits = {}
        for parent in (table for table in self._parents if self._has_key(table)):
            hint, matched = _named_for(name, parent), ids.matched(self._key_of(parent))
            is_sure = matched >= _MIN_MATCHED[_Hint.NONE] and ids.is_beyond_chance(self._key_of(parent))
            if (hint and matched) or is_sure:
                merits[parent] = hint, matched
        return max(merits, key=merits.__getitem__, default=None)

    def _has_key(self, name: str) -> bool:
        return len(key := self._tables[name].primary_key) == 1 and key[0] in self._frames[name]

    def _key_of(self, name: str) -> _Values:
        return self._values(name, self._tables[name].primary_key[0])


def _primary_key(name: str, frame: pd.DataFrame, frames: Frames) -> list[str]:
    """One column that is named as a key or stands first, or else the fewest leading keys and positions."""
    others = {column for table in frames if table != name for column in frames[table]}
    filled = [column for column in frame if frame[column].dtype.kind not in "fb" and not frame[column].hasnans]
    first = [column for column in filled if column == frame.columns[0] and (is_text(frame[column]) or column in others)]
    singles = sorted(filter(may_be_a_key, filled), key=lambda column: not _is_named_for([column], name))
    parts = [column for column in filled if may_be_a_key(column) or has_word(column, _POSITIONS) or column in others]
    composites = [parts[:count] for count in range(2, min(len(parts), _MAX_COLUMNS) + 1)]
    keys = [*([column] for column in singles + first), *composites]
    return next((key for key in keys if not repeats(frame, key).any()), [])


def _may_gain_keys(table: RelatedTableOptions) -> bool:
    is_cleared = "foreign_keys" in table.model_fields_set and not table.foreign_keys
    return not (table.public or table.empty or is_cleared)


def _with_kinds(table: RelatedTableOptions) -> set[str]:
    return {name for name, column in table.columns.items() if column.model_dump(exclude_defaults=True)}


def _free_columns(columns: Collection[str], table: RelatedTableOptions) -> list[str]:
    """The columns that are in no foreign key or tree, and of which the config says nothing."""
    keyed = {column for key in table.foreign_keys for column in (*key.columns, key.type_column)}
    taken = keyed | _with_kinds(table) | named_for_a_tree(columns)
    return [column for column in columns if column not in taken]


def _key_on(column: str, table: RelatedTableOptions) -> ForeignKeyOptions | None:
    return next((key for key in table.foreign_keys if key.columns == [column] and key.table), None)


def _typed_columns(columns: list[str], table: RelatedTableOptions) -> Iterator[tuple[str, str]]:
    """The pairs that are named as an id and its type, such as `item_id` and `item_type`."""

    def topic(column: str) -> list[str]:
        return [word for word in words_of(column) if word not in _POLYMORPHIC_WORDS.split()]

    types = [column for column in columns if has_word(column, _TYPE_ENDINGS)]
    types = [name for name in types if name not in table.columns or table.columns[name].kind != "drop"]
    for column in _free_columns(columns, table):
        is_id = ends_with(column, "id pk uuid key") and len(words_of(column)) > 1 and table.primary_key != [column]
        if is_id and column not in types:
            yield from ((column, other) for other in types if topic(other) == topic(column))


def _references(parent: str, table: RelatedTableOptions, columns: Collection[str], column: str) -> list[str]:
    """What a column may refer to in a table: its primary key, or a namesake such as `runs.run_id`."""
    is_namesake = column in columns and _stem(column) == _stem(parent) != "" and _is_named_as_a_key(column)
    primary_key = [name for name in table.primary_key if len(table.primary_key) == 1 and name in columns]
    return list(dict.fromkeys([*primary_key, *[column] * is_namesake]))


def _hint(child: str, column: str, parent: str, reference: str, table: RelatedTableOptions) -> _Hint:
    if _is_identifier(child, column, table):
        return _Hint.NONE
    if child == parent:
        return _Hint.WHOLE if has_word(column, _SUPERIORS) else _Hint.NONE
    hint = _Hint.WHOLE if _stem(column) == _stem(reference) != "" else _named_for(column, parent)
    is_of_people = _stem(words_of(parent)[-1] if words_of(parent) else "") in map(_stem, _PEOPLE_TABLES.split())
    is_role = is_of_people and ends_with(re.sub(r"(?i)_?id$", "", column), _ROLES) and _is_named_as_a_key(column)
    return hint or (_Hint.ROLE if is_role else _Hint.NONE)


def _is_identifier(child: str, column: str, table: RelatedTableOptions) -> bool:
    """Whether a column is the table's own key, and not one that it shares with another."""
    return table.primary_key == [column] and _is_named_for([column], child)


def _is_named_as_a_key(column: str) -> bool:
    return names_a_key(column) or ends_with(column, "by to") or (may_be_a_key(column) and words_of(column)[0] != "num")


def _named_for(name: str, table: str) -> _Hint:
    stem, table_stem = _stem(name), _stem(table)
    if not (stem and table_stem):
        return _Hint.NONE
    is_run_together = len(words_of(name)) == 1 and len(table_stem) > 3 and stem.endswith(table_stem)
    is_part = table_stem in _endings(name) or stem in _endings(table) or is_run_together
    return _Hint.WHOLE if stem == table_stem else _Hint.PART if is_part else _Hint.NONE


def _is_named_for(key: Sequence[str], table: str) -> bool:
    return len(key) == 1 and _stem(key[0]) in ("", *_endings(table))


@cache
def _endings(name: str) -> frozenset[str]:
    """The stems of a name's last word, of its last two, and so on."""
    words = words_of(name)
    return frozenset(_stem(" ".join(words[start:])) for start in range(len(words)))


@cache
def _stem(name: str) -> str:
    """A name without its plural, or a word for a key: `Categories` and `category_id` both give categor."""
    stem = "".join(word for word in words_of(name) if word not in _KEY_ENDINGS.split())
    return re.sub("people$", "person", stem).removesuffix("id").rstrip("seiy")
