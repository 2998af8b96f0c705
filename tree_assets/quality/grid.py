"""The modelled columns as a matrix: a number as it is, a level as its place in order of frequency, missing as NaN."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.tables.categorical import MISSING, UNSEEN, category_counts, codes_among
from tree_assets.tables.kinds.base import BaseColumn, Measured

MAX_LEVELS = 250  # the rest share one code


@dataclass(frozen=True)
class Grid:
    columns: Sequence[BaseColumn]
    levels: dict[str, pd.Series]  # for each column that is no number, the rows of its commonest levels

    @classmethod
    def of(cls, columns: Sequence[BaseColumn], rows: pd.DataFrame) -> Self:
        names = [column.name for column in columns if not isinstance(column, Measured)]
        return cls(columns, {name: category_counts(rows[name]).nlargest(MAX_LEVELS) for name in names})

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def categorical(self) -> list[bool]:
        return [column.name in self.levels for column in self.columns]

    def matrix(self, rows: pd.DataFrame) -> np.ndarray:
        matrix = np.empty((len(rows), len(self.columns)), order="F")
        for place, column in enumerate(self.columns):
            series = rows[column.name]
            matrix[:, place] = column.to_numbers(series) if isinstance(column, Measured) else self._codes(series)
        return matrix

    def _codes(self, series: pd.Series) -> np.ndarray:
        levels = self.levels[series.name].index
        codes = codes_among(series, levels)
        return np.select([codes == MISSING, codes == UNSEEN], [np.nan, len(levels)], codes)


def present(values: np.ndarray) -> np.ndarray:
    """The values that are not missing, in order."""
    return np.sort(values[~np.isnan(values)])


def ranks(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Each value's place among `ordered`, from 0 to 1. Tied values get the middle of their run."""
    distinct, back = np.unique(values, return_inverse=True)  # a search in order is several times faster
    places = np.searchsorted(ordered, distinct, "left") + np.searchsorted(ordered, distinct, "right")
    return np.where(np.isnan(distinct), np.nan, places / (2 * max(len(ordered), 1)))[back]
