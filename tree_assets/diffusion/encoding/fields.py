"""One column of a table as one column of cells: a number in its own units, or the code of a level."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
import pydantic

from tree_assets.core.errors import TreeAssetsError, nearest
from tree_assets.core.records import Frame
from tree_assets.tables.categorical import MISSING, UNSEEN, category_text, codes_among, factorized, match_category
from tree_assets.tables.dtypes import taken, unboxed
from tree_assets.tables.kinds.catalogue import Column, MeasuredColumn
from tree_assets.tables.limits import MAX_CATEGORIES

_OTHER = "other"  # stands in where no level is common enough to keep


@dataclass(frozen=True, kw_only=True)
class Field:
    column: str
    levels: int = 0  # 0 for a number; else the last is "empty", if `missing`
    missing: bool = False

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        """Its cells as rules compare them."""
        return cells


@dataclass(frozen=True, kw_only=True)
class NumberField(Field):
    role: Literal["number"] = "number"
    source: MeasuredColumn
    reach: tuple[float, float]  # round numbers well beyond the real ones
    negative: bool

    @classmethod
    def fit(cls, column: MeasuredColumn, numbers: np.ndarray) -> Self:
        low, high = float(np.nanmin(numbers)), float(np.nanmax(numbers))
        span = min(high - low or abs(high) or 1.0, 1e300)
        unit = 10.0 ** np.floor(np.log10(max(span, 1e-300)))
        reach = float((np.floor((low - span / 4) / unit)) * unit), float(np.ceil((high + span / 4) / unit) * unit)
        return cls(
            column=column.name, missing=bool(np.isnan(numbers).any()), source=column, reach=reach, negative=low < 0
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
        return ~((cells < (self.reach[0] if self.negative else max(self.reach[0], 0))) | (cells > self.reach[1]))

    def encode_known(self, series: pd.Series, lenient: bool) -> np.ndarray:
        cells = self.encode(series)
        if lenient:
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
    role: Literal["levels"] = "levels"
    source: Column
    kept: Frame  # one column: the levels that are common enough, as plain values

    @classmethod
    def fit(cls, column: Column, series: pd.Series, min_count: int) -> Self:
        codes, _ = factorized(series)
        found, first, counts = np.unique(codes, return_index=True, return_counts=True)
        common = series.iloc[first[(found >= 0) & (counts >= min_count)]]
        if len(common) > MAX_CATEGORIES:
            raise TreeAssetsError(
                f"Column {column.name!r} has {len(common):,} levels, and the limit is {MAX_CATEGORIES:,}. "
                "Raise `min_category_count`, or set its `kind` to id, text or drop."
            )
        # Sorted, so that a code says nothing of where a level first stood.
        values = unboxed(common.sort_values()) if common.dtype == "category" else unboxed(common).sort_values()
        missing = MISSING in found
        if not len(values) and not missing:
            values = _stand_in(column, min_count)
        kept = pd.DataFrame({"level": values.reset_index(drop=True).astype(column.dtype.plain)})
        return cls(column=column.name, levels=len(kept) + missing, missing=missing, source=column, kept=kept)

    def encode(self, series: pd.Series) -> np.ndarray:
        codes = codes_among(series, self._texts)
        return np.select([codes >= 0, (codes == MISSING) & self.missing], [codes, len(self.kept)], np.nan)

    def decode(self, cells: np.ndarray) -> pd.Series:
        return pd.Series(self._values.array.take(cells.astype(int)), dtype=self._values.dtype)

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        numbers = np.append(self.source.to_numbers(self._values), np.nan)
        return numbers[np.nan_to_num(cells, nan=-1).astype(int)]

    def encode_known(self, series: pd.Series, lenient: bool) -> np.ndarray:
        codes = codes_among(series, self._texts)
        if not lenient:
            for typed in series[codes == UNSEEN].unique():
                codes[(series == typed).to_numpy(bool, na_value=False)] = self.code_of(typed)
        return np.where(codes < 0, np.nan, codes)

    def code_of(self, typed: Any) -> int:
        level = match_category(typed, self._values.iloc[: len(self.kept)])
        if level is None:
            hint = nearest(typed, self._texts) or f" Its levels include {', '.join(map(repr, self._texts[:5]))}."
            raise TreeAssetsError(
                f"Column {self.column!r} has no level {typed!r}, or too few rows of it for `min_category_count`.{hint}"
            )
        return self._texts.index(category_text(level))

    @cached_property
    def _values(self) -> pd.Series:
        """The value of each code, in the source's dtype."""
        dtype, levels = self.source.dtype, self.kept["level"]
        codes = [*range(len(levels)), *[-1] * self.missing]
        if dtype.box in ("category", "ordered"):
            return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels), ordered=dtype.box == "ordered"))
        return dtype.restore(taken(levels, np.array(codes)))

    @cached_property
    def _texts(self) -> list[str]:
        return list(factorized(self._values)[1])


@dataclass(frozen=True, kw_only=True)
class MissingnessField(Field):
    """All that is modelled of an invented column, or a wholly empty one: whether a cell is empty."""

    role: Literal["emptiness"] = "emptiness"

    @classmethod
    def fit(cls, name: str, empty: np.ndarray) -> Self:
        return cls(column=name, levels=len(np.unique(empty)), missing=bool(empty.any()))

    def encode(self, series: pd.Series) -> np.ndarray:
        return series.isna().to_numpy(float) * (self.levels - 1)

    def is_empty(self, cells: np.ndarray) -> np.ndarray:
        return (cells == self.levels - 1) & self.missing

    def encode_known(self, series: pd.Series, lenient: bool) -> np.ndarray:
        return np.where(series.notna(), 0.0, np.nan)


ColumnField = Annotated[NumberField | CategoricalField | MissingnessField, pydantic.Field(discriminator="role")]


def _stand_in(column: Column, min_count: int) -> pd.Series:
    if column.dtype.box == "json" or not column.dtype.is_text:
        raise TreeAssetsError(
            f"No value of column {column.name!r} stands in {min_count} rows, so none may be copied. "
            "Lower `min_category_count`, or give the column another `kind`."
        )
    return pd.Series(column.declared.values or [_OTHER]).head(1).astype("str")
