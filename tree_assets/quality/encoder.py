"""The modelled columns as a matrix of floats, which every measure reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.tables.categorical import MISSING, UNSEEN, category_counts, codes_among
from tree_assets.tables.kinds.base import BaseColumn, Measured

MAX_CATEGORIES = 250  # the rest share one code


@dataclass(frozen=True)
class OrdinalEncoder:
    """Numbers stay as they are, categories are coded in order of frequency, and a missing cell is NaN.

    Unlike the predictor's `Features`, it keeps float64 and tells a rare category from a missing cell.
    """

    columns: Sequence[BaseColumn]
    categories: dict[str, pd.Series]  # for each categorical column, the counts of its commonest categories

    @classmethod
    def fit(cls, columns: Sequence[BaseColumn], rows: pd.DataFrame) -> Self:
        """Learn the categories from real rows."""
        names = [column.name for column in columns if not isinstance(column, Measured)]
        return cls(columns, {name: category_counts(rows[name]).nlargest(MAX_CATEGORIES) for name in names})

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return [column.name for column in self.columns]

    @property
    def categorical(self) -> list[bool]:
        """Whether each column is categorical."""
        return [column.name in self.categories for column in self.columns]

    def transform(self, rows: pd.DataFrame) -> np.ndarray:
        """The rows as an array of shape (rows, columns)."""
        matrix = np.empty((len(rows), len(self.columns)), order="F")
        for index, column in enumerate(self.columns):
            series = rows[column.name]
            matrix[:, index] = column.to_numbers(series) if isinstance(column, Measured) else self._codes(series)
        return matrix

    def _codes(self, series: pd.Series) -> np.ndarray:
        categories = self.categories[series.name].index
        codes = codes_among(series, categories)
        return np.select([codes == MISSING, codes == UNSEEN], [np.nan, len(categories)], codes)
