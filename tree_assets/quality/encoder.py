"""The modelled columns as a matrix of floats, which every measure reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import MISSING, UNSEEN, category_counts, codes_among, factorized
from tree_assets.schema.entities import count_entities, entity_codes
from tree_assets.schema.kinds.base import BaseColumn, Measured
from tree_assets.schema.table import Schema

MAX_CATEGORIES = 250  # the rest share one code


@dataclass(frozen=True)
class OrdinalEncoder:
    """Numbers stay as they are, categories are coded in order of frequency, and a missing cell is NaN.

    Unlike the predictor's `Features`, it keeps float64 and tells a rare category from a missing cell.
    """

    columns: Sequence[BaseColumn]
    categories: dict[str, pd.Index]  # for each categorical column, its commonest categories

    @classmethod
    def fit(cls, schema: Schema, rows: pd.DataFrame, min_count: int) -> Self:
        """Learn the categories from real rows.

        In a column of kind label, the copy invents the values that fewer than `min_count` entities have. Those share
        the code of unseen categories, so that an invented value stands for any rare one.
        """
        categories = {}
        for column in (column for column in schema.modelled if not isinstance(column, Measured)):
            counts = category_counts(rows[column.name])
            if column.kind == "label":
                codes = factorized(rows[column.name])[0]
                counts = counts[count_entities(codes, entity_codes(rows, schema)) >= min_count]
            categories[column.name] = counts.nlargest(MAX_CATEGORIES).index
        return cls(schema.modelled, categories)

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
            matrix[:, index] = column.to_numbers(series) if isinstance(column, Measured) else self.codes(series)
        return matrix

    def codes(self, series: pd.Series) -> np.ndarray:
        """The code of each cell of a categorical column."""
        categories = self.categories[series.name]
        codes = codes_among(series, categories)
        return np.select([codes == MISSING, codes == UNSEEN], [np.nan, len(categories)], codes)
