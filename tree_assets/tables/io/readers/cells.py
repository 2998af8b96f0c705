"""A table as text, which is how CSV, Excel and JSON Lines all arrive."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.opaque import to_text


@dataclass(frozen=True)
class TextTable:
    """The columns of a file before they are parsed, and notes on what was skipped."""

    columns: dict[str, pd.Series]  # of text; or of floats, where a reader has made sure
    notes: list[str] = field(default_factory=list)
    separator: str | None = None


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX") and not name.endswith("/")]
        if len(members) != 1:
            raise TreeAssetsError(f"the archive holds {len(members)} files. Unpack the one that is wanted.")
        return archive.open(members[0])


UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda path: pa.input_stream(str(path), compression="zstd"),
}


def open_text(path: Path, encoding: str | None) -> TextIO:
    """Open a text file, which may be compressed."""
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise TreeAssetsError(f"{encoding!r} is not an encoding. Give one such as cp1252 or utf-16.") from None
    unpack = UNPACKERS.get(path.suffix.lower())
    return io.TextIOWrapper(unpack(path) if unpack else path.open("rb"), encoding or "utf-8-sig")


def as_text(values: Iterable[Any]) -> pd.Series:
    """Python values as the text that a CSV would hold."""
    return pd.Series([value if type(value) is str else _text(value) for value in values], dtype="str")


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return to_text(value)
    return str(pd.Timedelta(value) if isinstance(value, timedelta) else value)
