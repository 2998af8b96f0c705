"""Converting a column from any pandas dtype to plain values, and back."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

Box = Literal["object", "json", "category", "ordered", "sparse"]


@dataclass(frozen=True)
class Dtype:
    """A pandas dtype in a form that can be saved: that of the plain values, and the container around them."""

    name: str  # of the plain values
    box: Box | None = None  # what held them

    @classmethod
    def of(cls, series: pd.Series) -> Self:
        values, box = _unbox(series)
        return cls(_name(values.dtype), box)

    @cached_property
    def plain(self) -> Any:
        if digits := re.fullmatch(r"decimal(\d+)\((\d+), (-?\d+)\)\[pyarrow\]", self.name):
            return pd.ArrowDtype(getattr(pa, f"decimal{digits[1]}")(int(digits[2]), int(digits[3])))
        return pd.api.types.pandas_dtype(self.name)

    @property
    def is_text(self) -> bool:
        return self.name in ("str", "string", "string[pyarrow]", "large_string[pyarrow]")

    def restore(self, values: pd.Series) -> pd.Series:
        """Plain values in this dtype, or in its nullable counterpart if some are missing."""
        return self.boxed(values.astype(_nullable(self.plain) if values.hasnans else self.plain))

    def boxed(self, values: pd.Series) -> pd.Series:
        """Plain values in the source's container: object, JSON, categorical or sparse."""
        match self.box:
            case "object":
                return values.astype(object).where(values.notna(), None)
            case "json":
                return pd.Series([json.loads(text) for text in values.fillna("null")], values.index, dtype=object)
            case "category" | "ordered":
                return values.astype(pd.CategoricalDtype(ordered=self.box == "ordered"))
            case "sparse":
                return values.astype(pd.SparseDtype(values.dtype))
        return values


def unboxed(series: pd.Series) -> pd.Series:
    """The values in a dtype that says what they are: not object, categorical or sparse."""
    return _unbox(series)[0]


def taken(values: pd.Series, positions: np.ndarray) -> pd.Series:
    """The values at these positions, and a missing one at -1."""
    values = values.astype(_nullable(values.dtype)) if (positions < 0).any() else values
    return pd.Series(values.array.take(positions, allow_fill=True))


def is_text(series: pd.Series) -> bool:
    """Whether the series has a string dtype."""
    return Dtype(_name(series.dtype)).is_text


def arrow_type(series: pd.Series) -> pa.DataType:
    """The Arrow type of a series."""
    return pa.array(series.iloc[:0]).type


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """An Arrow table as a frame, losslessly: integers with nulls, dates and decimals keep their types."""
    frame = table.to_pandas(
        split_blocks=True, types_mapper=lambda kind: pd.ArrowDtype(kind) if _is_exact(kind) else None
    )
    for name, cells in zip(table.column_names, table.columns, strict=True):
        is_whole = pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)
        if is_whole and cells.null_count and name in frame and isinstance(frame[name].dtype, np.dtype):
            frame[name] = _nullable(np.dtype(cells.type.to_pandas_dtype())).__from_arrow__(cells)
    return frame


def _is_exact(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_time(kind) or pa.types.is_decimal(kind) or pa.types.is_nested(kind)


def _unbox(series: pd.Series) -> tuple[pd.Series, Box | None]:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        values = taken(unboxed(pd.Series(dtype.categories)), series.cat.codes.to_numpy())
        return values.set_axis(series.index), "ordered" if dtype.ordered else "category"
    if isinstance(dtype, pd.SparseDtype):
        return unboxed(series.sparse.to_dense()), "sparse"
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
        return series.astype(pd.ArrowDtype(dtype.pyarrow_dtype.value_type)), "category"
    if pd.api.types.is_object_dtype(dtype) or dtype.kind in "cS" or _is_nested(dtype):
        return _from_objects(series.astype(object))
    return series, None


def _from_objects(series: pd.Series) -> tuple[pd.Series, Box]:
    content = pd.api.types.infer_dtype(series.dropna())
    if content in ("string", "empty"):
        return series.astype("str"), "object"
    try:
        if content not in ("mixed", "mixed-integer", "complex", "period", "interval", "unknown-array"):
            return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(series, from_pandas=True)), series.index), "object"
    except (pa.ArrowException, OverflowError):
        pass  # such as integers beyond 64 bits
    return series.map(_as_json, na_action="ignore").astype("str"), "json"


def _as_json(value: Any) -> str:
    return json.dumps(value, default=lambda part: part.tolist() if hasattr(part, "tolist") else str(part))


def _is_nested(dtype: Any) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and pa.types.is_nested(dtype.pyarrow_dtype)


def _nullable(dtype: Any) -> Any:
    if isinstance(dtype, np.dtype) and dtype.kind in "iub":
        return pd.array(np.zeros(0, dtype)).dtype
    return dtype


def _name(dtype: Any) -> str:
    if isinstance(dtype, pd.DatetimeTZDtype):
        return f"datetime64[{dtype.unit}, {pa.lib.tzinfo_to_string(dtype.tz)}]"
    if dtype == pd.ArrowDtype(pa.string()):
        return "large_string[pyarrow]"  # its own name is taken by another dtype
    return str(dtype)
