"""Column names. Inside the package they are text, whatever labels a DataFrame came with."""

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError, nearest

# What a reader leaves in DataFrame.attrs.
FORMATS = "tree_assets.formats"  # how the file wrote each column that is text no more
SEPARATOR = "tree_assets.separator"
NOTES = "tree_assets.notes"  # what it skipped or mended
_SAMPLE_ROWS = 2_000

Rows = TypeVar("Rows", pd.Series, pd.DataFrame)


def named(frame: pd.DataFrame) -> pd.DataFrame:
    """The same data under names that are text, and distinct."""
    if not isinstance(frame, pd.DataFrame):
        raise TreeAssetsError(f"Expected a pandas DataFrame, not a {type(frame).__name__}.")
    names = [str(label) for label in frame.columns]
    refuse_repeated(names)
    frame = frame.set_axis(names, axis="columns")
    frame.attrs = {}  # pandas would copy them for every column that is taken out
    return frame


def case_matches(present: Iterable[str], wanted: Iterable[str]) -> dict[str, str]:
    """The name that is wanted for each column that has it but for the letter case, where that leaves no doubt."""
    present, wanted = set(present), set(wanted)
    odd, lacking = (
        Counter(map(str.casefold, present - wanted)),
        {name.casefold(): name for name in sorted(wanted - present)},
    )
    return {
        name: lacking[name.casefold()]
        for name in present - wanted
        if name.casefold() in lacking and odd[name.casefold()] == 1
    }


def refuse_repeated(names: list[str]) -> None:
    index = pd.Index(names)
    if index.has_duplicates:
        raise TreeAssetsError(f"Two columns are named {index[index.duplicated()][0]!r}. Rename one of them.")


def require(names: Iterable[str], present: Iterable[str], role: str = "The column") -> None:
    known = set(present)
    for name in names:
        if name not in known:
            raise TreeAssetsError(f"{role} {name!r} is not a column of the table.{nearest(name, known)}")


def sample_of(values: Rows) -> Rows:
    """The same few rows every time, from all over, for guesses that need not read the whole."""
    if len(values) <= _SAMPLE_ROWS:
        return values
    return values.iloc[np.sort(np.random.default_rng(0).choice(len(values), _SAMPLE_ROWS, replace=False))]
