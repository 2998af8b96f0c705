"""Suggesting the keys of tables that declare none. A name is only a hint: the values must agree with it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from tree_assets.frames.dtypes import is_text
from tree_assets.frames.naming import ends_with, has_word, hints_at_a_key, names_a_key, words_of
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.keys import EMPTY, Frames, parent_positions, repeats

_KEY_ENDINGS = "id key no nr num number code ref"
_POSITIONS = "line seq sequence position year date day month visit stint"
_SUPERIORS = "parent manager boss supervisor reports referrer referred"
_MAX_COLUMNS = 4  # of a composite key
_MIN_MATCHED = {True: 0.7, False: 0.9}  # of the filled rows, by whether the names agree
_MIN_VALUES = 3  # for values alone to suggest a key


def suggest_keys(frames: Frames) -> tuple[dict[str, list[str]], list[ForeignKey]]:
    """Each table's likely primary key, which is empty if it has none, and the likely foreign keys."""
    primary = {name: _primary_key(name, frame, frames) for name, frame in frames.items()}
    found: dict[tuple[str, tuple[str, ...]], ForeignKey] = {}
    # Where tables share a key, one to one, it belongs to the one that it is named for, or else to the largest.
    parents = sorted(frames, key=lambda name: (not _is_named_for(primary[name], name), -len(frames[name])))
    for parent in (name for name in parents if primary[name]):
        for child in frames:
            for key, is_named in _candidates(child, parent, primary, frames):
                is_backward = any(
                    (known.child, known.parent, known.columns) == (parent, child, key.references)
                    for known in found.values()
                )
                if not is_backward and _matches(key, frames, is_named):
                    found.setdefault((child, key.columns), key)
    return primary, [
        key for key in found.values() if not any(_is_implied(key, other, found) for other in found.values())
    ]


def may_be_a_key(column: str) -> bool:
    """Whether a column is named as keys often are."""
    return names_a_key(column) or hints_at_a_key(column) or ends_with(column, _KEY_ENDINGS)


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


def _candidates(
    child: str, parent: str, primary: Mapping[str, list[str]], frames: Frames
) -> Iterator[tuple[ForeignKey, bool]]:
    """The keys that could lead from one table to another, and whether their names say so."""
    references, frame = tuple(primary[parent]), frames[child]
    if len(references) > 1:
        if child != parent and set(references) <= set(frame):
            yield ForeignKey(child, references, parent, references), True
        return
    for column in frame:
        is_primary = primary[child] == [column]
        if is_primary and (child == parent or words_of(column) == ["id"] or _is_named_for([column], child)):
            continue
        is_named = _stem(column) == _stem(references[0]) != "" or _stem(column).endswith(_stem(parent))
        is_named = has_word(column, _SUPERIORS) if child == parent else is_named
        if is_text(frame[column]) == is_text(frames[parent][references[0]]) and (is_named or is_text(frame[column])):
            yield ForeignKey(child, (column,), parent, references), is_named


def _matches(key: ForeignKey, frames: Frames, is_named: bool) -> bool:
    positions = parent_positions(key, frames)
    filled = positions[positions != EMPTY]
    is_varied = is_named or len(np.unique(filled)) >= _MIN_VALUES
    return bool(len(filled) and is_varied and (filled >= 0).mean() >= _MIN_MATCHED[is_named])


def _is_implied(key: ForeignKey, other: ForeignKey, found: Mapping[tuple[str, tuple[str, ...]], ForeignKey]) -> bool:
    """Whether a key is part of a longer one, whose parent has it too."""
    return key.child == other.child and set(key.columns) < set(other.columns) and (other.parent, key.columns) in found


def _is_named_for(key: Sequence[str], table: str) -> bool:
    return len(key) == 1 and _stem(key[0]) in ("", _stem(table))


def _stem(name: str) -> str:
    """A name without its plural, or a word for a key: `Categories` and `category_id` both give categor."""
    stem = "".join(word for word in words_of(name) if word not in _KEY_ENDINGS.split())
    return stem.removesuffix("id").rstrip("seiy")
