"""Numbers, with the precision that the source gives them."""

import decimal
import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.tables.dtypes import arrow_type, is_text
from tree_assets.tables.io.spelling.numbers import NumberFormat, parse_numbers
from tree_assets.tables.kinds.base import Measured
from tree_assets.tables.kinds.censoring import Censored, fit_censored
from tree_assets.tables.kinds.grid import odd_allowance, widest_grid

_EXACT_UP_TO = 1e13  # a float times a power of ten is still a whole number to within rounding below this
_MAX_DECIMALS = 22  # the last power of ten that a float holds exactly
_MIN_MULTIPLES = 8  # distinct values, before their common divisor is more than chance
_SENTINEL = r"-\d|-?9{2,}[789]?"


@dataclass(frozen=True, kw_only=True)
class Number(Measured):
    """Integers or floats, rounded as the source rounds them."""

    kind: Literal["number"] = "number"
    decimals: int | None = None  # None if the source does not round
    stride: int = 1  # in last places: 5 for half stars, 500 for round salaries
    sentinels: list[float] = field(default_factory=list)  # codes such as -1 and 9999, which are off the stride
    censored: list[Censored] = field(default_factory=list)
    padded: bool = True  # whether text has every decimal place, as in 1.50

    treatment = "modelled as a number"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        column = cls(**common)
        numbers = column.to_numbers(values)
        numbers = numbers[~np.isnan(numbers)]
        column = replace(column, decimals=_decimals(numbers, column._width))
        if is_text(values):
            censored = fit_censored(values, column.format, numbers, column.resolution)
            column = replace(column, censored=censored, padded=_is_padded(values, column.format))
        return column if column.decimals is None else column._with_stride(numbers)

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
        rounded = numbers
        if self.decimals is not None:
            scale = 10.0**self.decimals
            rounded = np.round(numbers * scale / self.stride) * self.stride / scale
        for sentinel in self.sentinels:
            rounded = np.where(np.abs(numbers - sentinel) < self.resolution / 2, sentinel, rounded)
        for censored in self.censored:
            rounded = np.where(censored.covers(numbers), censored.number, rounded)
        return np.clip(rounded, *self._capacity).astype(self._width).astype(float) + 0.0  # no negative zero

    def formatted(self, series: pd.Series) -> pd.Series:
        has_places = series.dtype.kind == "f" and self.resolution
        if series.dtype.kind not in "iuf" or not (self.format or has_places or self.censored):
            return series
        texts = NumberFormat.parse(self.format).write(series, self.decimals, self.padded)
        for censored in self.censored:
            texts = texts.mask(censored.covers(series.to_numpy(float, na_value=np.nan)), censored.text)
        return texts

    def _with_stride(self, numbers: np.ndarray) -> Self:
        scale = 10 ** (self.decimals or 0)
        numbers = numbers[np.abs(numbers) < 2**53 / scale]
        ends = numbers[[numbers.argmin(), numbers.argmax()]] if len(numbers) else []
        codes = [float(end) for end in ends if end % 1 == 0 and re.fullmatch(_SENTINEL, f"{end:.0f}")]
        units = np.round(numbers[~np.isin(numbers, codes)] * scale).astype(np.int64)
        stride = widest_grid(units)[0]
        if self.declared.unique or len(pd.unique(units[:100_000])) < _MIN_MULTIPLES:
            stride = math.gcd(stride, scale, 1000)
        sentinels, decimals = [code for code in codes if code * scale % stride], self.decimals or 0
        while decimals and stride % 10 == 0:
            decimals, stride = decimals - 1, stride // 10
        return replace(self, decimals=decimals, stride=stride, sentinels=sentinels)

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
            numbers = parse_numbers(values, self.format)
            for censored in self.censored:
                numbers = numbers.mask(values.isin([censored.text]), censored.number)
            return numbers.to_numpy(float)
        if values.dtype.kind in "mM":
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


def _is_padded(texts: pd.Series, format: str | None) -> bool:
    """Whether round numbers are written with trailing zeros, as far as the first rows show."""
    digits = NumberFormat.parse(format).digits(texts.head(10_000).astype("str")).dropna()
    places = digits.str.replace(r"^[^.]*\.?", "", regex=True).str.len()
    return bool(digits.str.contains(r"\.\d*0$").sum() >= (places < places.max()).sum() / 20)


def _decimals(numbers: np.ndarray, width: type) -> int | None:
    """The fewest decimal places that write all but a few numbers, forgiving the noise of sums such as 0.1 + 0.2."""
    noise = 4e-16 if width is np.float64 else float(np.finfo(width).eps) / 2
    allowance = odd_allowance(numbers)

    def suffice(decimals: int, part: np.ndarray) -> bool:
        is_exact = np.abs(part) <= (_EXACT_UP_TO / 10.0**decimals if decimals else np.inf)
        exact = part[is_exact]
        rounded = np.round(exact, decimals)
        is_odd = np.abs(rounded - exact) > noise * np.abs(exact)
        # Numbers that would round to zero are no errors: the column spans several scales.
        return bool(is_odd.sum() + (~is_exact).sum() <= allowance and (rounded[is_odd] == 0).sum() <= 1)

    head = numbers[: 2 * allowance + 100]
    return next((d for d in range(_MAX_DECIMALS + 1) if suffice(d, head) and suffice(d, numbers)), None)
