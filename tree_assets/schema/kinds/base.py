"""The base class of all kinds of column, and that of the kinds which are modelled as numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.categorical import text_hashes
from tree_assets.frames.dtypes import Dtype, unboxed
from tree_assets.schema.options import ColumnOptions


@dataclass(frozen=True, kw_only=True)
class BaseColumn:
    """A fitted column of any kind. `treatment` tells the user what the copy does with it."""

    kind: str
    name: str
    dtype: Dtype
    declared: ColumnOptions
    nullable: bool
    format: str | None = None  # how the source writes it as text

    treatment: ClassVar[str]

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        """Fit the column to `values`, which are unboxed and have no missing cell. `common` holds the base fields."""
        return cls(**common)

    def to_numbers(self, series: pd.Series) -> np.ndarray:
        """A number for each cell, the same for equal cells whatever dtype holds them; NaN for an empty one."""
        hashes = text_hashes(series)
        return np.where(hashes == 0, np.nan, hashes >> 11)

    def formatted(self, series: pd.Series) -> pd.Series:
        """The cells as the source would write them in a text file."""
        return series


@dataclass(frozen=True, kw_only=True)
class Measured(BaseColumn):
    """A column that is modelled as a number."""

    rule_unit: ClassVar[float] = 1.0  # the column's units in one unit of a rule, where time is in days

    def to_numbers(self, series: pd.Series) -> np.ndarray:
        """Float64, with NaN for a cell that is missing, infinite or unreadable."""
        numbers = self._to_numbers(unboxed(series))
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def from_numbers(self, numbers: np.ndarray) -> pd.Series:
        """The inverse of `to_numbers`, in the source's dtype."""
        values = self._from_numbers(np.asarray(numbers, dtype=float))
        return self.dtype.restore(self.formatted(values) if self.dtype.is_text else values)

    def number_of(self, value: Any) -> float:
        """A value that a user typed, as a number."""
        number = float(self.to_numbers(pd.Series([value]))[0])
        if np.isnan(number):
            raise TreeAssetsError(f"{value!r} is not a {type(self).__name__.lower()}, as column {self.name!r} needs.")
        return number

    @cached_property
    def bounds(self) -> tuple[float, float]:
        low, high = self.declared.min, self.declared.max
        return -np.inf if low is None else self.number_of(low), np.inf if high is None else self.number_of(high)

    @cached_property
    def allowed(self) -> np.ndarray:
        """The declared `values`, sorted. It is empty if none are declared."""
        return np.unique([self.number_of(value) for value in self.declared.values or ()])

    def within_limits(self, numbers: np.ndarray) -> np.ndarray:
        """Whether each number obeys the declared `min`, `max` and `values`. A missing one does."""
        low, high = self.bounds
        listed = np.isin(numbers, self.allowed) if len(self.allowed) else True
        return np.isnan(numbers) | ((low <= numbers) & (numbers <= high) & listed)

    @property
    def step(self) -> float:
        """The distance between neighbouring results of `rounded`."""
        return self.resolution

    @property
    def resolution(self) -> float:
        """The smallest difference that the source writes down; 0 if it does not round."""
        raise NotImplementedError

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        """The nearest numbers that the source could have held."""
        raise NotImplementedError

    def _to_numbers(self, values: pd.Series) -> np.ndarray:
        raise NotImplementedError

    def _from_numbers(self, numbers: np.ndarray) -> pd.Series:
        raise NotImplementedError
