"""One column of a table as one column of cells: a number in its own units, or the code of a category."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
import pydantic

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.core.records import Frame
from tree_assets.frames.categorical import MISSING, UNSEEN, category_text, codes_among, factorized, match_category
from tree_assets.frames.dtypes import taken, unboxed
from tree_assets.frames.limits import MAX_CATEGORIES
from tree_assets.schema.entities import count_entities
from tree_assets.schema.kinds.catalogue import Column, MeasuredColumn
from tree_assets.schema.kinds.text import RARE, Label

_OTHER = "other"  # It stands in where no category is common enough to keep.


@dataclass(frozen=True, kw_only=True)
class Field:
    """One column of cells."""

    column: str
    cardinality: int = 0  # 0 for a number. Otherwise the last code means an empty cell, if `missing`.
    missing: bool = False

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        """Its cells as rules compare them."""
        return cells

    def cells(self, numbers: np.ndarray, fallback: np.ndarray) -> np.ndarray:
        """The inverse of `numbers`. What the field cannot hold is taken from the `fallback` cells."""
        return numbers if self.missing else np.where(np.isnan(numbers), fallback, numbers)


@dataclass(frozen=True, kw_only=True)
class NumberField(Field):
    """A number, date or duration, in its own units."""

    role: Literal["number"] = "number"
    source: MeasuredColumn
    bounds: tuple[float, float]  # round numbers well beyond the real ones
    negative: bool

    @classmethod
    def fit(cls, column: MeasuredColumn, numbers: np.ndarray) -> Self:
        low, high = float(np.nanmin(numbers)), float(np.nanmax(numbers))
        span = min(high - low or abs(high) or 1.0, 1e300)
        unit = 10.0 ** np.floor(np.log10(max(span, 1e-300)))
        bounds = float((np.floor((low - span / 4) / unit)) * unit), float(np.ceil((high + span / 4) / unit) * unit)
        return cls(
            column=column.name, missing=bool(np.isnan(numbers).any()), source=column, bounds=bounds, negative=low < 0
        )

    def encode(self, series: pd.Series) -> np.ndarray:
        return self.source.to_numbers(series)

    def decode(self, cells: np.ndarray) -> pd.Series:
        return self.source.from_numbers(cells)

    def rounded(self, cells: np.ndarray) -> np.ndarray:
        allowed = self.source.allowed
        if not len(allowed):
            return self.source.rounded(cells)
        nearest_allowed = allowed[np.searchsorted((allowed[1:] + allowed[:-1]) / 2, cells)]
        return np.where(np.isnan(cells), np.nan, nearest_allowed)

    def is_plausible(self, cells: np.ndarray) -> np.ndarray:
        return ~((cells < (self.bounds[0] if self.negative else max(self.bounds[0], 0))) | (cells > self.bounds[1]))

    def encode_observed(self, series: pd.Series, strict: bool) -> np.ndarray:
        cells = self.encode(series)
        if not strict:
            return cells
        for row in np.flatnonzero(np.isnan(cells) & series.notna().to_numpy()):
            cells[row] = self.source.number_of(series.iloc[row])
        for wrong, problem in [
            (~self.source.within_limits(cells), "breaks the column's `min`, `max` or `values`"),
            (~self.is_plausible(cells), "is far outside the values that the model has seen"),
        ]:
            if wrong.any():
                raise TreeAssetsError(f"{self.column} = {series.iloc[np.argmax(wrong)]} {problem}. Give another value.")
        return cells


@dataclass(frozen=True, kw_only=True)
class CategoricalField(Field):
    """A category's code. One that is too rare to keep is NaN."""

    role: Literal["categorical"] = "categorical"
    source: Column
    categories: Frame  # one column: the categories that are common enough, as plain values

    @classmethod
    def fit(cls, column: Column, series: pd.Series, entities: np.ndarray, min_count: int) -> Self:
        """Keep the categories that at least `min_count` of the rows' `entities` have."""
        codes, _ = factorized(series)
        found, first = np.unique(codes, return_index=True)
        common = series.iloc[first[found >= 0][count_entities(codes, entities)[found[found >= 0]] >= min_count]]
        if len(common) > MAX_CATEGORIES:
            raise TreeAssetsError(
                f"Column {column.name!r} has {len(common):,} categories, and the limit is {MAX_CATEGORIES:,}. "
                "Raise `min_category_count`, or set its `kind` to id, text or drop."
            )
        # Sorted, so that a code says nothing of where a category first appeared.
        values = unboxed(common.sort_values()) if common.dtype == "category" else unboxed(common).sort_values()
        if isinstance(column, Label):
            values = pd.concat([values, pd.Series([RARE])]).drop_duplicates()
        missing = MISSING in found
        if not len(values) and not missing:
            values = _stand_in(column, min_count)
        categories = pd.DataFrame({"category": values.reset_index(drop=True).astype(column.dtype.plain)})
        return cls(
            column=column.name,
            cardinality=len(categories) + missing,
            missing=missing,
            source=column,
            categories=categories,
        )

    def encode(self, series: pd.Series) -> np.ndarray:
        codes = codes_among(series, self._texts)
        if isinstance(self.source, Label):
            codes[codes == UNSEEN] = self._texts.index(RARE)
        return np.select([codes >= 0, (codes == MISSING) & self.missing], [codes, len(self.categories)], np.nan)

    def decode(self, cells: np.ndarray) -> pd.Series:
        return pd.Series(self._values.array.take(cells.astype(int)), dtype=self._values.dtype)

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        return np.append(self._numbers, np.nan)[np.nan_to_num(cells, nan=-1).astype(int)]

    def cells(self, numbers: np.ndarray, fallback: np.ndarray) -> np.ndarray:
        codes = self._numbers.get_indexer(numbers)
        return np.where(codes < 0, fallback, codes)

    def encode_observed(self, series: pd.Series, strict: bool) -> np.ndarray:
        codes = codes_among(series, self._texts)
        if strict:
            for typed in series[codes == UNSEEN].unique():
                codes[(series == typed).to_numpy(bool, na_value=False)] = self.code_of(typed)
        return np.where(codes < 0, np.nan, codes)

    def code_of(self, typed: Any) -> int:
        category = match_category(typed, self._values.iloc[: len(self.categories)])
        if category is None:
            hint = (
                did_you_mean(typed, self._texts) or f" Its categories include {', '.join(map(repr, self._texts[:5]))}."
            )
            raise TreeAssetsError(
                f"Column {self.column!r} has no category {typed!r}, or too few rows for `min_category_count`.{hint}"
            )
        return self._texts.index(category_text(category))

    @cached_property
    def _values(self) -> pd.Series:
        """The value of each code, in the source's dtype."""
        dtype, values = self.source.dtype, self.categories.iloc[:, 0]
        codes = [*range(len(values)), *[-1] * self.missing]
        if dtype.box in ("category", "ordered"):
            return pd.Series(pd.Categorical.from_codes(codes, pd.Index(values), ordered=dtype.box == "ordered"))
        return dtype.restore(taken(values, np.array(codes)))

    @cached_property
    def _numbers(self) -> pd.Index:
        return pd.Index(self.source.to_numbers(self._values))

    @cached_property
    def _texts(self) -> list[str]:
        return list(factorized(self._values)[1])


@dataclass(frozen=True, kw_only=True)
class MissingnessField(Field):
    """Whether a cell is empty. Nothing else is modelled of an invented column, or of a wholly empty one."""

    role: Literal["missingness"] = "missingness"

    @classmethod
    def fit(cls, name: str, empty: np.ndarray) -> Self:
        return cls(column=name, cardinality=len(np.unique(empty)), missing=bool(empty.any()))

    def encode(self, series: pd.Series) -> np.ndarray:
        return series.isna().to_numpy(float) * (self.cardinality - 1)

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        return np.where(self.is_empty(cells) | np.isnan(cells), np.nan, 0.0)

    def cells(self, numbers: np.ndarray, fallback: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(numbers), self.cardinality - 1, fallback)

    def is_empty(self, cells: np.ndarray) -> np.ndarray:
        return (cells == self.cardinality - 1) & self.missing

    def encode_observed(self, series: pd.Series, strict: bool) -> np.ndarray:
        return np.where(series.notna(), 0.0, np.nan)


ColumnField = Annotated[NumberField | CategoricalField | MissingnessField, pydantic.Field(discriminator="role")]


def _stand_in(column: Column, min_count: int) -> pd.Series:
    if column.dtype.is_nested or not column.dtype.is_text:
        raise TreeAssetsError(
            f"No value of column {column.name!r} is shared by {min_count} rows or entities, so none may be copied. "
            "Lower `min_category_count`, or give the column another `kind`."
        )
    return pd.Series(column.declared.values or [_OTHER]).head(1).astype("str")
