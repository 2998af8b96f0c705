"""Numbers, with the precision, sentinels and censored values that the source has."""

import decimal
import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.frames.dtypes import arrow_type, is_text
from tree_assets.frames.spelling.numbers import NumberFormat, parse_numbers
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.grid import max_outliers, widest_grid

_CENSORING_SIGN = r"^(?:[<>]=?|[≤≥]) ?|\+$"
_MIN_CENSORED_ROWS = 5  # A rarer censored value is treated as a stray word, and so as missing.
_EXACT_UP_TO = 1e13  # Below this, a float times a power of ten rounds to the right integer.
_FLOAT_DIGITS = 15  # that a float always holds exactly
_MAX_DECIMALS = 22  # the last power of ten that a float holds exactly
_MIN_MULTIPLES = 8  # Fewer distinct values than this may have a common divisor by chance.
_SENTINEL = r"-\d|-?9{2,}[789]?"


@dataclass(frozen=True)
class Censored:
    """A censored value, such as a lab's `<0.8` or an age of `90+`. It is modelled as a number just beyond its limit."""

    text: str
    number: float
    side: int  # -1 or 1 if the source has no number below or above it, else 0

    def covers(self, numbers: np.ndarray) -> np.ndarray:
        """Whether each number is to be written as this text."""
        return np.isclose(numbers, self.number, rtol=1e-9, atol=0) | (self.side * (numbers - self.number) > 0)


def without_signs(texts: pd.Series) -> pd.Series:
    """Replace each censored value by its limit."""
    return texts.str.replace(_CENSORING_SIGN, "", regex=True)


def _fit_censored(texts: pd.Series, format: str | None, numbers: np.ndarray, resolution: float) -> list[Censored]:
    """The censored values that recur among `texts`, whose other values are `numbers`."""
    counts = texts[texts.str.contains(_CENSORING_SIGN)].value_counts()
    common = pd.Series(counts.index[counts >= _MIN_CENSORED_ROWS], dtype="str").sort_values()
    found = {}
    for text, limit in zip(common, parse_numbers(without_signs(common), format), strict=True):
        if np.isfinite(limit):
            side = -1 if text[0] in "<≤" else 1
            found[text] = (limit + side * (resolution or 1e-6 * (abs(limit) or 1)) / 4, side)
    every = np.append(numbers, [number for number, _ in found.values()])
    return [
        Censored(text, float(x), 0 if (side * (every - x) > 0).any() else side) for text, (x, side) in found.items()
    ]


@dataclass(frozen=True, kw_only=True)
class Number(Measured):
    """Integers or floats, rounded as the source rounds them."""

    kind: Literal["number"] = "number"
    decimals: int | None = None  # None if the source does not round
    stride: int = 1  # in units of the last decimal place: 5 for half stars, 500 for round salaries
    sentinels: list[float] = field(default_factory=list)  # codes such as -1 and 9999, which are off the stride
    censored: list[Censored] = field(default_factory=list)
    padded: bool = True  # whether text has every decimal place, as in 1.50
    was_single: bool = False  # whether its doubles were once 32-bit floats, as in an export from Stata

    treatment = "modelled as a number"

    @classmethod
    def fit(cls, values: pd.Series, **common: Any) -> Self:
        column = cls(**common)
        numbers = column.to_numbers(values)
        numbers = numbers[~np.isnan(numbers)]
        column = replace(column, decimals=_decimals(numbers, column._float_type))
        if is_text(values):
            censored = _fit_censored(values, column.format, numbers, column.resolution)
            column = replace(column, censored=censored, padded=_is_padded(values, column.format))
        if column.decimals is not None:
            return column._with_stride(numbers)
        return replace(column, was_single=bool(_is_single(numbers).all()))

    @property
    def resolution(self) -> float:
        return 0.0 if self.decimals is None else 10.0**-self.decimals

    @property
    def step(self) -> float:
        return self.resolution * self.stride

    def number_of(self, value: Any) -> float:
        # In the config a number is written plainly, however the source writes it.
        plain = parse_numbers(pd.Series([str(value)]), None)[0]
        return float(self._float_type(super().number_of(value if np.isnan(plain) else plain)))

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        rounded = np.where(_is_single(numbers), numbers, numbers.astype(np.float32)) if self.was_single else numbers
        if self.decimals is not None:
            scale = 10.0**self.decimals
            rounded = np.round(numbers * scale / self.stride) * self.stride / scale
        for sentinel in self.sentinels:
            rounded = np.where(np.abs(numbers - sentinel) < self.resolution / 2, sentinel, rounded)
        for censored in self.censored:
            rounded = np.where(censored.covers(numbers), censored.number, rounded)
        return (
            np.clip(rounded, *self._dtype_range).astype(self._float_type).astype(float) + 0.0
        )  # Adding 0 turns -0 into 0.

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
    def _numpy_dtype(self) -> np.dtype:
        dtype = getattr(self.dtype.plain, "numpy_dtype", self.dtype.plain)
        return dtype if dtype.kind in "iuf" else np.dtype(float)

    @property
    def _float_type(self) -> type:
        return self._numpy_dtype.type if self._numpy_dtype.kind == "f" else np.float64

    @property
    def _dtype_range(self) -> tuple[float, float]:
        if self._numpy_dtype.kind == "f":
            return float(np.finfo(self._numpy_dtype).min), float(np.finfo(self._numpy_dtype).max)
        limits = np.iinfo(self._numpy_dtype)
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
        return pd.Series(np.round(numbers) if self._numpy_dtype.kind in "iu" else numbers)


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
    def _dtype_range(self) -> tuple[float, float]:
        if not self._exact:
            return super()._dtype_range
        ceiling = 10.0 ** (self._exact.precision - self._exact.scale)
        largest = min(ceiling - 10.0**-self._exact.scale, ceiling * (1 - 1e-15))
        return -largest, largest

    def _to_numbers(self, values: pd.Series) -> np.ndarray:
        if values.dtype.type is not decimal.Decimal:
            return super()._to_numbers(values)
        # Arrow's cast can miss the nearest float. Rounding mends that for short decimals, and others go through text.
        cells = pa.array(values)
        if cells.type.precision <= _FLOAT_DIGITS and 0 <= cells.type.scale <= _FLOAT_DIGITS:
            return np.asarray(cells.cast(pa.float64()), float).round(cells.type.scale)
        return np.asarray(cells.cast(pa.string()).cast(pa.float64()), float)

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


def _is_single(numbers: np.ndarray) -> np.ndarray:
    """Mask the numbers that are 32-bit floats, up to the error of reading them from text."""
    with np.errstate(over="ignore"):
        return np.isclose(numbers, numbers.astype(np.float32).astype(float), rtol=1e-14, atol=0)


def _decimals(numbers: np.ndarray, float_type: type) -> int | None:
    """Find the fewest decimal places that nearly all the numbers need, ignoring float noise such as in 0.1 + 0.2."""
    noise = 4e-16 if float_type is np.float64 else float(np.finfo(float_type).eps) / 2
    allowance = max_outliers(numbers)

    def suffice(decimals: int, part: np.ndarray) -> bool:
        is_exact = np.abs(part) <= (_EXACT_UP_TO / 10.0**decimals if decimals else np.inf)
        exact = part[is_exact]
        rounded = np.round(exact, decimals)
        is_outlier = np.abs(rounded - exact) > noise * np.abs(exact)
        # Several numbers that would round to zero are not typos, but show that the column spans several scales.
        return bool(is_outlier.sum() + (~is_exact).sum() <= allowance and (rounded[is_outlier] == 0).sum() <= 1)

    head = numbers[: 2 * allowance + 100]
    return next((d for d in range(_MAX_DECIMALS + 1) if suffice(d, head) and suffice(d, numbers)), None)
