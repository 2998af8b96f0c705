"""Helpers for DataFrames and their column names, which inside the package are always strings."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.frames.categorical import factorized
from tree_assets.frames.dtypes import taken

# A reader stores these keys in DataFrame.attrs.
FORMATS = "tree_assets.formats"  # the format of each column that was parsed from text
SEPARATOR = "tree_assets.separator"
NOTES = "tree_assets.notes"  # messages about what the reader skipped or corrected
_SAMPLE_ROWS = 2_000

Table = TypeVar("Table", pd.Series, pd.DataFrame)
Batches = Callable[[], Iterator[pd.DataFrame]]  # Each call starts again from the table's first batch.
ReadColumns = Callable[[list[str] | None], Iterator[pd.DataFrame]]  # The same, in some columns or else in all.


def in_one_batch(frame: pd.DataFrame) -> ReadColumns:
    """A table that is in memory, for a function that takes one in batches."""
    return lambda columns: iter([frame if columns is None else frame[columns]])


def with_text_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """The same frame with its column labels as strings, which must be distinct."""
    if not isinstance(frame, pd.DataFrame):
        raise TreeAssetsError(f"Expected a pandas DataFrame, not a {type(frame).__name__}.")
    names = [str(label) for label in frame.columns.tolist()]
    refuse_repeated(names)
    is_plain = frame.columns.dtype == "str" and frame.columns.name is None and not frame.columns.hasnans
    frame = frame.copy(deep=False) if is_plain else frame.set_axis(names, axis="columns")
    frame.attrs = {}  # pandas would deep-copy them each time a column is selected.
    return frame


def case_matches(present: Iterable[str], wanted: Iterable[str]) -> dict[str, str]:
    """Map each name in `present` to the one in `wanted` that differs only in letter case, where that is unambiguous."""
    present, wanted = set(present), set(wanted)
    unmatched = {name: name.casefold() for name in present - wanted}
    counts, absent = Counter(unmatched.values()), {name.casefold(): name for name in sorted(wanted - present)}
    return {name: absent[folded] for name, folded in unmatched.items() if folded in absent and counts[folded] == 1}


def refuse_repeated(names: list[str]) -> None:
    """Raise if a column name occurs twice."""
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise TreeAssetsError(f"Two columns are named {name!r}. Rename one of them.")


def require_columns(names: Iterable[str], present: Iterable[str], role: str = "The column") -> None:
    """Raise, with a suggestion, if one of `names` is not in `present`. `role` begins the message."""
    known = set(present)
    for name in names:
        if name not in known:
            raise TreeAssetsError(f"{role} {name!r} is not a column of the table.{did_you_mean(name, known)}")


def as_texts(cells: pd.Series) -> pd.Series:
    """Each cell as text, so that 1, 1.0 and "1" are equal. An empty one stays empty."""
    codes, texts = factorized(cells)
    return taken(pd.Series(texts), codes).set_axis(cells.index)


def sample_of(values: Table) -> Table:
    """A fixed random sample of at most 2,000 rows, in their order, for inference that need not read them all."""
    if len(values) <= _SAMPLE_ROWS:
        return values
    return values.iloc[np.sort(np.random.default_rng(0).choice(len(values), _SAMPLE_ROWS, replace=False))]
