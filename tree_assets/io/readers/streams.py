"""Telling a file's format by its suffix, and opening it as bytes or as text, also if it is compressed."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TextIO

import pyarrow as pa

from tree_assets.core.errors import TreeAssetsError

FILE_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv", ".dat", ".data"], "CSV"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "Excel"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "JSON Lines"),
}


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX") and not name.endswith("/")]
        if len(members) != 1:
            raise TreeAssetsError(f"the archive holds {len(members)} files. Unpack the one that is wanted.")
        try:
            return archive.open(members[0])
        except RuntimeError:
            raise TreeAssetsError("the archive has a password, or an unusual compression. Unpack it.") from None


_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda path: pa.input_stream(str(path), compression="zstd"),
}


def inner_suffix(path: Path) -> str:
    """The suffix of the file or, if it is compressed, of what it holds."""
    if path.suffix.lower() == ".zip":
        with _only_member(path) as member:
            return Path(member.name).suffix.lower()
    return unpacked_path(path).suffix.lower()


def unpacked_path(path: Path) -> Path:
    """The path without the suffix of a compression."""
    return path.with_suffix("") if path.suffix.lower() in _UNPACKERS else path


def open_seekable(path: Path) -> IO[bytes]:
    """Open a file for a reader that needs to seek. A compressed file is unpacked in memory."""
    if unpack := _UNPACKERS.get(path.suffix.lower()):
        with unpack(path) as file:
            return io.BytesIO(file.read())
    return path.open("rb")


def open_text(path: Path, encoding: str | None) -> TextIO:
    """Open a text file, past its byte order mark if it has one."""

    def opened() -> TextIO:
        unpack = _UNPACKERS.get(path.suffix.lower())
        return io.TextIOWrapper(unpack(path) if unpack else path.open("rb"), encoding or "utf-8")

    try:
        codecs.lookup(encoding or "utf-8")
        with opened() as file:
            has_mark = file.read(1) == "\ufeff"
    except LookupError:
        raise TreeAssetsError(f"{encoding!r} is not an encoding. Give one such as cp1252 or utf-16.") from None
    file = opened()
    file.read(has_mark)
    return file
