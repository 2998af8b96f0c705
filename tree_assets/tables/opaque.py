"""Converting lists, structs, maps, UUIDs and bytes to text, which is how they are modelled, and back."""

import base64
import json
import re
from datetime import time
from typing import Any
from uuid import UUID

import pandas as pd
import pyarrow as pa


def is_opaque(datatype: pa.DataType) -> bool:
    """Whether this is an Arrow type that pandas can hold, but cannot compare or sort."""
    return pa.types.is_nested(datatype) or datatype == pa.uuid()


def is_bytes(datatype: pa.DataType) -> bool:
    """Whether this is one of Arrow's binary types."""
    return pa.types.is_binary(datatype) or pa.types.is_large_binary(datatype) or pa.types.is_fixed_size_binary(datatype)


def to_text(value: Any) -> str:
    """Write bytes in hexadecimal as PostgreSQL does, a UUID in its usual form, and anything else as JSON."""
    return _leaf(value) if isinstance(value, bytes | UUID) else json.dumps(value, default=_leaf)


def from_text(texts: pd.Series, datatype: pa.DataType) -> pa.Array:
    """The inverse of `to_text`, for values of this type."""
    codes, distinct = pd.factorize(texts)
    values = [_typed(json.loads(text) if pa.types.is_nested(datatype) else text, datatype) for text in distinct]
    return pa.array(values, datatype).take(pa.array(codes, mask=codes < 0))


def saved_type(datatype: pa.DataType) -> str:
    """Serialize an Arrow type as text. Its printed name would not do, since Arrow cannot parse that."""
    return base64.b64encode(pa.schema([("", datatype)]).serialize()).decode()


def loaded_type(text: str) -> pa.DataType:
    """The inverse of `saved_type`."""
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))).types[0]


def _leaf(value: Any) -> Any:
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _typed(value: Any, datatype: pa.DataType) -> Any:
    if value is None:
        return None
    if pa.types.is_map(datatype):
        return [(_typed(key, datatype.key_type), _typed(item, datatype.item_type)) for key, item in value]
    if pa.types.is_struct(datatype):
        return {field.name: _typed(value[field.name], field.type) for field in datatype}
    if isinstance(value, list):
        return [_typed(item, datatype.value_type) for item in value]
    if datatype == pa.uuid():  # An invented key may hold any letter.
        return bytes.fromhex(re.sub(r"[^0-9a-f]", "f", value.replace("-", "")).zfill(32)[-32:])
    if is_bytes(datatype):
        return bytes.fromhex(value[2:]) if re.fullmatch(r"\\x([0-9a-f]{2})*", value) else value.encode()
    if pa.types.is_time(datatype) or pa.types.is_duration(datatype):
        return time.fromisoformat(value) if pa.types.is_time(datatype) else pd.Timedelta(value)
    is_written_as_text = pa.types.is_temporal(datatype) or pa.types.is_decimal(datatype)
    return pa.scalar(value).cast(datatype).as_py() if is_written_as_text else value
