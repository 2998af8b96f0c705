"""Converting a column from any pandas dtype to plain values, and back.

Lists, structs, maps, UUIDs and bytes are opaque to pandas, so their plain form is text.
"""

import base64
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import time
from functools import cached_property
from hashlib import shake_128
from typing import Any, Literal, Self
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

Box = Literal["object", "json", "bytes", "arrow", "category", "ordered", "sparse"]


@dataclass(frozen=True)
class Dtype:
    """A pandas dtype in a form that can be saved: the dtype of the plain values, and the container that held them."""

    name: str
    box: Box | None = None
    arrow: str | None = None  # the type of a list, struct, map or UUID, from `_saved_type`

    @classmethod
    def of(cls, series: pd.Series) -> Self:
        values, box = _unbox(series)
        return cls(_name(values.dtype), box, _saved_type(series.dtype.pyarrow_dtype) if box == "arrow" else None)

    @cached_property
    def plain(self) -> Any:
        if digits := re.fullmatch(r"decimal(\d+)\((\d+), (-?\d+)\)\[pyarrow\]", self.name):
            return pd.ArrowDtype(getattr(pa, f"decimal{digits[1]}")(int(digits[2]), int(digits[3])))
        return pd.api.types.pandas_dtype(self.name)

    @property
    def is_text(self) -> bool:
        return self.name in ("str", "string", "string[pyarrow]", "large_string[pyarrow]")

    @property
    def is_nested(self) -> bool:
        """Whether the plain values are JSON, which cannot be invented."""
        return self.box == "json" or bool(self.arrow and pa.types.is_nested(_loaded_type(self.arrow)))

    def restore(self, values: pd.Series) -> pd.Series:
        """Convert plain values to this dtype, or to its nullable counterpart if some are missing."""
        return self.boxed(values.astype(_nullable(self.plain) if values.hasnans else self.plain))

    def boxed(self, values: pd.Series) -> pd.Series:
        """Put plain values back in the source's container: object, JSON, bytes, Arrow, categorical or sparse."""
        match self.box:
            case "object":
                return values.astype(object).where(values.notna(), None)
            case "json":
                return pd.Series([json.loads(text) for text in values.fillna("null")], values.index, dtype=object)
            case "bytes":
                return pd.Series(_from_text(values, pa.binary()).to_pylist(), values.index, dtype=object)
            case "arrow" if self.arrow:
                cells = _from_text(values, _loaded_type(self.arrow))
                return pd.Series(pd.arrays.ArrowExtensionArray(cells), values.index)
            case "category" | "ordered":
                return values.astype(pd.CategoricalDtype(ordered=self.box == "ordered"))
            case "sparse":
                return values.astype(pd.SparseDtype(values.dtype))
        return values


def unboxed(series: pd.Series) -> pd.Series:
    """Convert an object, categorical, sparse or nested series to plain values, whose dtype shows their type."""
    return _unbox(series)[0]


def taken(values: pd.Series, positions: np.ndarray) -> pd.Series:
    """Take the values at these positions. The position -1 gives a missing value."""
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
    for j, field in enumerate(table.schema):
        if isinstance(field.type, pa.BaseExtensionType) and not _is_known_extension(field.type):
            table = table.set_column(j, field.name, table[j].cast(field.type.storage_type))
        elif pa.types.is_string_view(field.type):  # pandas would hold each text as a Python object.
            table = table.set_column(j, field.name, table[j].cast(pa.large_string()))
    frame = table.to_pandas(
        split_blocks=True,
        types_mapper=lambda datatype: pd.ArrowDtype(datatype) if _needs_arrow_dtype(datatype) else None,
    )
    for name, cells in zip(table.column_names, table.columns, strict=True):
        is_whole = pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)
        if is_whole and cells.null_count and name in frame and isinstance(frame[name].dtype, np.dtype):
            frame[name] = _nullable(np.dtype(cells.type.to_pandas_dtype())).__from_arrow__(cells)
    return frame


def concatenated(batches: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate a table's batches. A categorical column stays categorical, even if the categories differ."""
    first, *others = parts = list(batches)
    if not others:
        return first
    frame = pd.concat(parts, ignore_index=True)
    for name, dtype in first.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and frame[name].dtype != "category":
            frame[name] = frame[name].astype(pd.CategoricalDtype(ordered=dtype.ordered))
    return frame


def holds_opaque(series: pd.Series) -> bool:
    """Whether the values must be unboxed before they can be compared as text."""
    if isinstance(series.dtype, pd.ArrowDtype):
        return is_opaque(series.dtype.pyarrow_dtype) or is_bytes(series.dtype.pyarrow_dtype)
    return series.dtype == object and pd.api.types.infer_dtype(series) == "bytes"


def _is_known_extension(datatype: pa.DataType) -> bool:
    return datatype == pa.uuid() or datatype.extension_name.startswith("pandas.")


def _needs_arrow_dtype(datatype: pa.DataType) -> bool:
    return (
        pa.types.is_date(datatype) or pa.types.is_time(datatype) or pa.types.is_decimal(datatype) or is_opaque(datatype)
    )


def _unbox(series: pd.Series) -> tuple[pd.Series, Box | None]:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        values = taken(unboxed(pd.Series(dtype.categories)), series.cat.codes.to_numpy())
        return values.set_axis(series.index), "ordered" if dtype.ordered else "category"
    if isinstance(dtype, pd.SparseDtype):
        return unboxed(series.sparse.to_dense()), "sparse"
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
        return series.astype(pd.ArrowDtype(dtype.pyarrow_dtype.value_type)), "category"
    if holds_opaque(series):
        values = series.dropna().tolist() if series.dtype == object else pa.array(series.dropna()).to_pylist()
        positions = np.where(series.notna(), np.cumsum(series.notna()) - 1, -1)
        texts = taken(pd.Series(list(map(to_text, values)), dtype="str"), positions).set_axis(series.index)
        return texts, "arrow" if isinstance(dtype, pd.ArrowDtype) and is_opaque(dtype.pyarrow_dtype) else "bytes"
    if pd.api.types.is_object_dtype(dtype) or dtype.kind in "cS":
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
        pass  # Arrow cannot hold integers beyond 64 bits, for example.
    return series.map(_as_json, na_action="ignore").astype("str"), "json"


def _as_json(value: Any) -> str:
    return json.dumps(value, default=lambda part: part.tolist() if hasattr(part, "tolist") else str(part))


def _nullable(dtype: Any) -> Any:
    if isinstance(dtype, np.dtype) and dtype.kind in "iub":
        return pd.array(np.zeros(0, dtype)).dtype
    return dtype


def _name(dtype: Any) -> str:
    if isinstance(dtype, pd.DatetimeTZDtype):
        return f"datetime64[{dtype.unit}, {pa.lib.tzinfo_to_string(dtype.tz)}]"
    if dtype == pd.ArrowDtype(pa.string()):
        return "large_string[pyarrow]"  # pandas would read "string[pyarrow]" as a different dtype.
    return str(dtype)


def is_opaque(datatype: pa.DataType) -> bool:
    """Whether this is an Arrow type that pandas can hold, but cannot compare or sort."""
    return pa.types.is_nested(datatype) or datatype == pa.uuid()


def is_bytes(datatype: pa.DataType) -> bool:
    """Whether this is one of Arrow's binary types."""
    return pa.types.is_binary(datatype) or pa.types.is_large_binary(datatype) or pa.types.is_fixed_size_binary(datatype)


def to_text(value: Any) -> str:
    """Write bytes in hexadecimal as PostgreSQL does, a UUID in its usual form, and anything else as JSON."""
    return _leaf(value) if isinstance(value, bytes | UUID) else json.dumps(value, default=_leaf)


def as_bytes(text: str) -> bytes:
    """The inverse of `to_text` for bytes. An invented key may hold any letter, and then gives a hash of its length."""
    if re.fullmatch(r"\\x([0-9a-f]{2})*", text):
        return bytes.fromhex(text[2:])
    return shake_128(text.encode()).digest(len(text) // 2 - 1) if re.fullmatch(r"\\\w{3,}", text) else text.encode()


def _from_text(texts: pd.Series, datatype: pa.DataType) -> pa.Array:
    """The inverse of `to_text`, for values of this type."""
    codes, distinct = pd.factorize(texts)
    values = [_typed(json.loads(text) if pa.types.is_nested(datatype) else text, datatype) for text in distinct]
    return pa.array(values, datatype).take(pa.array(codes, mask=codes < 0))


def _saved_type(datatype: pa.DataType) -> str:
    """Serialize an Arrow type as text. Its printed name would not do, since Arrow cannot parse that."""
    return base64.b64encode(pa.schema([("", datatype)]).serialize()).decode()


def _loaded_type(text: str) -> pa.DataType:
    """The inverse of `_saved_type`."""
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))).types[0]


def _leaf(value: Any) -> Any:
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _typed(value: Any, datatype: pa.DataType) -> Any:
    if value is None or (value == "" and (pa.types.is_temporal(datatype) or pa.types.is_decimal(datatype))):
        return None
    if pa.types.is_map(datatype):
        return [(_typed(key, datatype.key_type), _typed(item, datatype.item_type)) for key, item in value]
    if pa.types.is_struct(datatype):
        return {field.name: _typed(value.get(field.name), field.type) for field in datatype}
    if isinstance(value, list):
        return [_typed(item, datatype.value_type) for item in value]
    if datatype == pa.uuid():  # An invented key may hold any letter.
        return bytes.fromhex(re.sub(r"[^0-9a-f]", "f", value.replace("-", "")).zfill(32)[-32:])
    if is_bytes(datatype):
        return as_bytes(value)
    if pa.types.is_time(datatype) or pa.types.is_duration(datatype):
        return time.fromisoformat(value) if pa.types.is_time(datatype) else pd.Timedelta(value)
    is_written_as_text = pa.types.is_temporal(datatype) or pa.types.is_decimal(datatype)
    return pa.scalar(value).cast(datatype).as_py() if is_written_as_text else value
