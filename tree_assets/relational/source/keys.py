"""Matching foreign keys to their parents' rows, and refusing keys that cannot hold."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from tree_assets.constraints.violations import Violation
from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.frames.categorical import UNSEEN, codes_among, factorized, key_hashes, repeating_rows
from tree_assets.frames.columns import ReadColumns, in_one_batch
from tree_assets.frames.dtypes import is_text, taken, unboxed
from tree_assets.relational.source.description import Database, ForeignKey

Frames = Mapping[str, pd.DataFrame]

EMPTY, ORPHAN = -1, -2  # in the place of a parent's position
_NOT_EMPTY = "not empty"


def with_variants(database: Database, name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """A table's rows, with the hidden column of each variant of its polymorphic keys."""
    hidden = {
        variant.name: taken(
            unboxed(frame[variant.column]),
            np.where(codes_among(frame[variant.type_column], [variant.label]) == 0, np.arange(len(frame)), -1),
        ).set_axis(frame.index)
        for variant in (key.variant for key in database.keys_from(name))
        if variant
    }
    return frame.assign(**hidden) if hidden else frame


def parent_positions(key: ForeignKey, frames: Frames) -> np.ndarray:
    """For each row of the child, the position of its parent. As in SQL, a key with any empty cell is `EMPTY`."""
    child, parent = frames[key.child], frames[key.parent]
    groups = _groups([child[name] for name in key.columns], [parent[name] for name in key.references])
    positions = np.full(max(side.max(initial=0) for side in groups) + 2, ORPHAN)
    positions[groups[1][::-1]] = np.arange(len(parent))[::-1]
    positions[-1] = EMPTY
    return positions[groups[0]]


def matching_groups(left: pd.DataFrame, right: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Number the rows of two frames so that equal rows share a number. A row with an empty cell gets -1."""
    if not len(left.columns):
        return np.zeros(len(left), np.int64), np.zeros(len(right), np.int64)
    return _groups(*([column for _, column in side.items()] for side in (left, right)))


def _groups(left: list[pd.Series], right: list[pd.Series]) -> tuple[np.ndarray, np.ndarray]:
    groups, is_empty = np.zeros(rows := len(left[0]) + len(right[0]), np.int64), np.zeros(rows, bool)
    for column, other in zip(left, right, strict=True):
        if column.dtype == other.dtype == np.int64:  # Most keys are, and need not be compared as text.
            known, values = pd.factorize(other.to_numpy())
            found = pd.Index(values).get_indexer(column.to_numpy())
            codes = np.concatenate([np.where(found < 0, UNSEEN, found), known])
        else:
            known, values = factorized(other)
            codes = np.concatenate([codes_among(column, values), known])
        groups, is_empty = pd.factorize(groups * (len(values) + 2) + codes + 2)[0], is_empty | (codes == -1)
    groups = np.where(is_empty, -1, groups)
    return groups[: len(left[0])], groups[len(left[0]) :]


def repeats(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Mask the rows that repeat an earlier one in these columns. As in SQL, a row with an empty cell repeats none."""
    keys = frame[list(columns)]
    groups = matching_groups(keys.iloc[:0], keys)[1]
    return pd.Series(groups).duplicated().to_numpy() & (groups >= 0)


def key_violations(database: Database, name: str, read: ReadColumns) -> list[Violation]:
    """The rows of a table whose primary key is empty, and those that repeat an earlier row in a unique set."""

    def hashes(columns: tuple[str, ...]) -> Iterator[np.ndarray]:
        return (key_hashes(batch, columns) for batch in read(list(columns)))

    found = []
    if key := database.tables[name].primary_key:
        is_empty = np.concatenate([batch.isna().any(axis=1) for batch in read(key)])
        found.append(Violation(f"{', '.join(key)}: {_NOT_EMPTY}", key, np.flatnonzero(is_empty)))
    for columns in database.unique_sets(name):
        rows = repeating_rows(partial(hashes, columns))
        found.append(Violation(f"{', '.join(columns)}: unique", list(columns), rows))
    return [violation for violation in found if len(violation.rows)]


def check_keys(database: Database, frames: Frames, tables: Mapping[str, ReadColumns] | None = None) -> None:
    """Raise `TreeAssetsError` if a key names no column or joins unlike types.

    So does a key that is empty or repeats where it must not, unless its table may drop bad rows. If the frames have
    only a few values of each column, `tables` read all the rows.
    """
    for name, table in database.tables.items():
        frame, unique_sets = frames[name], database.unique_sets(name)
        unique = (column for columns in unique_sets for column in columns)
        for column in (*database.key_columns(name), *unique, *table.order_by, *table.sensitive):
            if column not in frame:
                raise TreeAssetsError(f"Table {name!r} has no column {column!r}.{did_you_mean(column, frame.columns)}")
        if table.public or not table.max_bad_rows:
            _refuse_bad_keys(database, name, tables[name] if tables else in_one_batch(frame))
    # The ids of a polymorphic key are often text, so that they can refer to keys of any type.
    for key in (key for key in database.foreign_keys if not key.variant):
        for column, reference in zip(key.columns, key.references, strict=True):
            held, other = _type_of(frames[key.child][column]), _type_of(frames[key.parent][reference])
            if held and other and held != other:
                raise TreeAssetsError(
                    f"The foreign key {key.child}.{column} holds {held}, but {key.parent}.{reference} holds {other}. "
                    "Give both the same type."
                )


def _refuse_bad_keys(database: Database, name: str, read: ReadColumns) -> None:
    for found in key_violations(database, name, read):
        key = f"{name}({', '.join(found.columns)})"
        rows = f"{len(found.rows):,} of {sum(map(len, read(found.columns))):,} rows"
        if found.rule.endswith(_NOT_EMPTY):
            raise TreeAssetsError(f"The primary key {key} is empty in {rows}. Correct the rows, or name another key.")
        role = "primary" if set(found.columns) == set(database.tables[name].primary_key) else "unique"
        raise TreeAssetsError(f"The {role} key {key} repeats in {rows}. Correct the rows, or name more columns.")


def _type_of(series: pd.Series) -> str | None:
    """What a column holds, as far as joins care. None if it is empty."""
    values = unboxed(series.dropna().head(1000))
    if not len(values):
        return None
    return "text" if is_text(values) else "dates" if values.dtype.kind == "M" else "numbers"
