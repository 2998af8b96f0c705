"""Column names. Inside the package they are text, whatever labels a DataFrame came with."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError, nearest

SPELLINGS = "tree_assets.spellings"  # in DataFrame.attrs: how a text file wrote each date, time or boolean column
_SAMPLE_ROWS = 2_000


def named(frame: pd.DataFrame) -> pd.DataFrame:
    """The same data under names that are text, and distinct."""
    if not isinstance(frame, pd.DataFrame):
        raise TreeAssetsError(f"Expected a pandas DataFrame, not a {type(frame).__name__}.")
    names = [str(label) for label in frame.columns]
    refuse_repeated(names)
    return frame.set_axis(names, axis="columns")


def refuse_repeated(names: list[str]) -> None:
    index = pd.Index(names)
    if index.has_duplicates:
        raise TreeAssetsError(f"Two columns are named {index[index.duplicated()][0]!r}. Rename one of them.")


def require(names: Iterable[str], present: Iterable[str], role: str = "The column") -> None:
    known = set(present)
    for name in names:
        if name not in known:
            raise TreeAssetsError(f"{role} {name!r} is not a column of the table.{nearest(name, known)}")


def sample_of(values: pd.Series) -> pd.Series:
    """The same few values every time, from all over a column, for guesses that need not read the whole of it."""
    if len(values) <= _SAMPLE_ROWS:
        return values
    return values.iloc[np.sort(np.random.default_rng(0).choice(len(values), _SAMPLE_ROWS, replace=False))]
