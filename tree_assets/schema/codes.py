"""An application's codes, such as statuses, types and flags.

The application accepts no other values in their columns. A code that enough subjects share is no one's own,
so the copy may have it. A rarer one cannot be told from a personal value, so only the owner can release it.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from tree_assets.frames.dtypes import is_text, unboxed
from tree_assets.frames.naming import CODES, PEOPLE, ends_with, has_word, names_a_key
from tree_assets.schema.entities import count_entities
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.sensitive import holds_secrets, is_random_token, sensitive_spans
from tree_assets.schema.kinds.text import IDENTIFIER
from tree_assets.schema.structures.trees import named_for_a_tree

Code = bool | int | float | str

_MAX_CODES = 20
_MAX_LENGTH = 60
_MIN_REPEATS = 5  # rows for each value, on average


def are_numbered_codes(name: str, cells: pd.Series) -> bool:
    """Whether a column holds a few integer codes with gaps between them, which a model of numbers could fall into."""
    values = np.sort(cells.dropna().unique().astype(float)) if cells.dtype.kind in "iu" else np.empty(0)
    is_few = 1 < len(values) <= min(_MAX_CODES, cells.count() / _MIN_REPEATS)
    return is_few and ends_with(name, f"{CODES} code") and bool((np.diff(values) > 1).any())


def common_values(
    column: Column, series: pd.Series, subjects: np.ndarray, min_count: int, needs_all: bool = False
) -> list[Code]:
    """The values that `min_count` subjects have, if they are few and fill half of the filled cells, or all of them.

    An empty text says no more than an empty cell does, so it always counts as common.
    """
    is_modelled = column.kind in ("category", "label", "boolean", "number")
    if not is_modelled or column.declared.values or column.declared.unique or not _is_plain(cells := unboxed(series)):
        return []
    codes, values = pd.factorize(cells, sort=True)
    is_common = (count_entities(codes, subjects) >= min_count) | np.array([value == "" for value in values], bool)
    if isinstance(column, Measured):  # Blanks and stray words are empty cells to it.
        is_common &= ~np.isnan(column.to_numbers(pd.Series(values)))
    is_enough = 0 < is_common.sum() <= _MAX_CODES and is_common[codes[codes >= 0]].mean() >= (1 if needs_all else 0.5)
    return values[is_common].tolist() if is_enough else []


def invented_codes(
    frame: pd.DataFrame, columns: Iterable[Column], subjects: np.ndarray, min_count: int
) -> dict[str, list[Code]]:
    """The values of each column that seems to hold codes, and has too few common ones for the copy to take those."""
    placed = named_for_a_tree(frame.columns)
    columns = (column for column in columns if column.name not in placed)
    rare = (column for column in columns if not common_values(column, frame[column.name], subjects, min_count))
    return {column.name: codes for column in rare if (codes := _likely_codes(column, frame[column.name]))}


def _likely_codes(column: Column, series: pd.Series) -> list[Code]:
    """A column's values, if they look like codes: it is named for codes, or it repeats a few identifiers."""
    cells, is_named = unboxed(series).dropna(), has_word(column.name, CODES)
    declared = column.declared
    is_free = column.kind in ("category", "label", "text", "id", "number") and not (
        declared.values or declared.unique or declared.kind not in (None, "category") or declared.is_told
    )
    if not (is_free and _is_plain(cells) and 0 < len(values := cells.drop_duplicates().sort_values()) <= _MAX_CODES):
        return []
    if not is_text(values):
        return values.tolist() if is_named and values.dtype.kind in "iu" else []
    # A login is spelt as an identifier too.
    is_of_people = names_a_key(column.name) or has_word(column.name, f"{PEOPLE} login username name")
    is_repeated = 2 * len(values) <= len(cells) and values.str.fullmatch(IDENTIFIER).all() and not is_of_people
    is_private = is_random_token(values).any() or len(sensitive_spans(values)) or holds_secrets(column.name, values)
    return (
        values.tolist()
        if (is_named or is_repeated) and values.str.len().max() <= _MAX_LENGTH and not is_private
        else []
    )


def _is_plain(cells: pd.Series) -> bool:
    return is_text(cells) or cells.dtype.kind in "biuf"
