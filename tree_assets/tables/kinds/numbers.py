"""Numbers, with the precision that the source gives them."""

import decimal
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.tables.dtypes import arrow_type, is_text
from tree_assets.tables.io.spelling.numbers import NumberFormat, parse_numbers
from tree_assets.tables.kinds.base import Measured

_EXACT_UP_TO = 1e13  # a float times a power of ten is still a whole number to within rounding below this
_MAX_DECIMALS = 22  # the last power of ten that a float holds exactly


@dataclass(frozen=True, kw_only=True)
class Number(Measured):
    """Integers or floats, rounded as the source rounds them."""

    kind: Literal["number"] = "number"
    decimals: int | None = None  # None if the source does not round
    stride: int = 1  # in last places: 5 for half stars, 25 for quarter hours

    treatment = "modelled as a number"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        column = cls(**common)
        numbers = column.to_numbers(values)
        numbers = numbers[~np.isnan(numbers)]
        decimals = _decimals(numbers, column._width)
        return replace(column, decimals=decimals, stride=_stride(numbers, decimals) if decimals else 1)

    @property
    def resolution(self) -> float:
        return 0.0 if self.decimals is None else 10.0**-self.decimals

    @property
    def step(self) -> float:
        return self.resolution * self.stride

    def number_of(self, value: Any) -> float:
        # In the config a number is written plainly, however the source writes it.
        plain = parse_numbers(pd.Series([str(value)]), None)[0]
        return float(self._width(super().number_of(value if np.isnan(plain) else plain)))

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        if self.decimals is not None:
            scale = 10.0**self.decimals
            numbers = np.round(numbers * scale / self.stride) * self.stride / scale
        return np.clip(numbers, *self._capacity).astype(self._width).astype(float) + 0.0  # no negative zero

    def formatted(self, series: pd.Series) -> pd.Series:
        if series.dtype.kind not in "iuf" or not (self.format or (series.dtype.kind == "f" and self.resolution)):
            return series
        return NumberFormat.parse(self.format).write(series, self.decimals)

    @property
    def _numpy(self) -> np.dtype:
        dtype = getattr(self.dtype.plain, "numpy_dtype", self.dtype.plain)
        return dtype if dtype.kind in "iuf" else np.dtype(float)

    @property
    def _width(self) -> type:
        return self._numpy.type if self._numpy.kind == "f" else np.float64

    @property
    def _capacity(self) -> tuple[float, float]:
        if self._numpy.kind == "f":
            return float(np.finfo(self._numpy).min), float(np.finfo(self._numpy).max)
        limits = np.iinfo(self._numpy)
        return float(limits.min), float(np.floor(np.nextafter(limits.max + 1.0, 0)))

    def _to_numbers(self, values: pd.Series) -> np.ndarray:
        if is_text(values):
            values = parse_numbers(values, self.format)
        elif values.dtype.kind in "mM":
            return np.full(len(values), np.nan)
        return values.to_numpy(float, na_value=np.nan)

    def _from_numbers(self, numbers: np.ndarray) -> pd.Series:
        return pd.Series(np.round(numbers) if self._numpy.kind in "iu" else numbers)


@dataclass(frozen=True, kw_only=True)
class Decimal(Number):
    """A number that databases and Parquet hold exactly, with a fixed count of places."""

    kind: Literal["decimal"] = "decimal"  # type: ignore[assignment]

    treatment = "modelled as a number with fixed decimal places"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        column = super().fit(values, **common)
        if column.decimals is None and pa.types.is_decimal(exact := arrow_type(values)):
            return replace(column, decimals=exact.scale)
        return column

    @property
    def _exact(self) -> Any:
        exact = getattr(self.dtype.plain, "pyarrow_dtype", pa.null())
        return exact if pa.types.is_decimal(exact) else None

    @property
    def _capacity(self) -> tuple[float, float]:
        if not self._exact:
            return super()._capacity
        ceiling = 10.0 ** (self._exact.precision - self._exact.scale)
        largest = min(ceiling - 10.0**-self._exact.scale, ceiling * (1 - 1e-15))
        return -largest, largest

    def _to_numbers(self, values: pd.Series) -> np.ndarray:
        # By way of text, since Arrow's own cast can miss the nearest float.
        exact = values.dtype.type is decimal.Decimal
        return super()._to_numbers(values.astype(pd.ArrowDtype(pa.string())) if exact else values)

    def _from_numbers(self, numbers: np.ndarray) -> pd.Series:
        if not self._exact:
            return super()._from_numbers(numbers)
        digits = pa.array(numbers, from_pandas=True).cast(pa.string())
        return pd.Series(pd.arrays.ArrowExtensionArray(digits.cast(self._exact, safe=False)))


def _decimals(numbers: np.ndarray, width: type) -> int | None:
    """The fewest decimal places that write every number, forgiving the noise of sums such as 0.1 + 0.2."""
    if (numbers == np.round(numbers)).all():
        return 0
    noise = 4e-16 if width is np.float64 else float(np.finfo(width).eps) / 2
    largest = np.abs(numbers).max()

    def suffice(decimals: int, part: np.ndarray) -> bool:
        return bool((np.abs(np.round(part, decimals) - part) <= noise * np.abs(part)).all())

    for decimals in range(_MAX_DECIMALS + 1):
        if largest > _EXACT_UP_TO / 10.0**decimals:
            break
        if suffice(decimals, numbers[:100]) and suffice(decimals, numbers):
            return decimals
    return None


def _stride(numbers: np.ndarray, decimals: int) -> int:
    places = np.round(numbers * 10.0**decimals).astype(np.int64)
    return int(np.gcd(np.gcd.reduce(places), 10 ** min(decimals, 3)))
