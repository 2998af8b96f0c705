"""Lists, structs, maps, UUIDs and bytes. They are modelled as text, and a copy gets them back in their type."""

import base64
import json
import re
from datetime import time
from typing import Any
from uuid import UUID

import pandas as pd
import pyarrow as pa


def is_opaque(kind: pa.DataType) -> bool:
    """Whether this is an Arrow type that pandas can hold, but cannot compare or sort."""
    return pa.types.is_nested(kind) or kind == pa.uuid()


def is_bytes(kind: pa.DataType) -> bool:
    """Whether this is one of Arrow's binary types."""
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind)


def to_text(value: Any) -> str:
    """Bytes in hexadecimal, as PostgreSQL writes them; a UUID as usual; and anything else as JSON."""
    return _leaf(value) if isinstance(value, bytes | UUID) else json.dumps(value, default=_leaf)


def from_text(texts: pd.Series, kind: pa.DataType) -> pa.Array:
    """The inverse of `to_text`, for values of this type."""
    codes, distinct = pd.factorize(texts)
    values = [_typed(json.loads(text) if pa.types.is_nested(kind) else text, kind) for text in distinct]
    return pa.array(values, kind).take(pa.array(codes, mask=codes < 0))


def saved_type(kind: pa.DataType) -> str:
    """An Arrow type as text. Its printed name would not do, since nothing parses that."""
    return base64.b64encode(pa.schema([("", kind)]).serialize()).decode()


def loaded_type(text: str) -> pa.DataType:
    """The inverse of `saved_type`."""
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))).types[0]


def _leaf(value: Any) -> Any:
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _typed(value: Any, kind: pa.DataType) -> Any:
    if value is None:
        return None
    if pa.types.is_map(kind):
        return [(_typed(key, kind.key_type), _typed(item, kind.item_type)) for key, item in value]
    if pa.types.is_struct(kind):
        return {field.name: _typed(value[field.name], field.type) for field in kind}
    if isinstance(value, list):
        return [_typed(item, kind.value_type) for item in value]
    if kind == pa.uuid():  # An invented key may hold any letter.
        return bytes.fromhex(re.sub(r"[^0-9a-f]", "f", value.replace("-", "")).zfill(32)[-32:])
    if is_bytes(kind):
        return bytes.fromhex(value[2:]) if re.fullmatch(r"\\x([0-9a-f]{2})*", value) else value.encode()
    if pa.types.is_time(kind) or pa.types.is_duration(kind):
        return time.fromisoformat(value) if pa.types.is_time(kind) else pd.Timedelta(value)
    is_spelt = pa.types.is_temporal(kind) or pa.types.is_decimal(kind)
    return pa.scalar(value).cast(kind).as_py() if is_spelt else value
