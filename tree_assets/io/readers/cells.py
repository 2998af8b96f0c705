"""A table whose cells are still text, as the CSV, Excel and JSON Lines readers produce it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import pandas as pd

from tree_assets.frames.dtypes import to_text
from tree_assets.frames.limits import refuse_oversize
from tree_assets.io.spool import Spool

Cells = dict[str, pd.Series]  # columns of text, or of floats where a reader has verified that they are floats
# This prefix marks a fraction that the file stores as a number. Its point is a decimal mark, whatever other cells use.
EXACT = "\ue000"


@dataclass
class TextTable:
    """The rows of some files before they are parsed, in chunks, and notes on what was skipped."""

    spool: Spool[Cells]
    is_literal: bool = False  # whether it is read by fixed rules, so that no row affects how another is read
    names: list[str] = field(default_factory=list)
    rows: int = 0
    notes: list[str] = field(default_factory=list)
    separator: str = ","
    point: str | None = None  # the decimal mark that the file format implies, if any

    def extend(self, chunks: Iterable[Cells]) -> list[str]:
        """Add all of a file's chunks, or none of them if reading one raises. Returns the file's column names."""
        names: dict[str, None] = {}
        rows = self.rows

        def counted(chunk: Cells) -> Cells:
            nonlocal rows
            names.update(dict.fromkeys(chunk))
            refuse_oversize(rows := rows + _length(chunk), len(names), "it")
            return chunk

        self.spool.extend(map(counted, chunks))
        self.names, self.rows = list(dict.fromkeys([*self.names, *names])), rows
        return list(names)

    def chunks(self) -> Iterator[Cells]:
        """The chunks, each with every column. A column that a chunk lacks is filled with empty text."""
        for chunk in self.spool:
            empty = pd.Series("", range(_length(chunk)), dtype="str")
            yield {name: chunk.get(name, empty) for name in self.names}


def stacked(chunks: Iterable[Cells]) -> Cells:
    """Concatenate chunks. The given chunks are emptied, to save memory."""
    parts = list(chunks)
    return {name: pd.concat([part.pop(name) for part in parts], ignore_index=True) for name in list(parts[0])}


def as_text(values: Iterable[Any]) -> pd.Series:
    """Python values as the text that a CSV would hold."""
    return pd.Series([value if type(value) is str else _text(value) for value in values], dtype="str")


def as_cells(values: Iterable[Any]) -> pd.Series:
    """Python values as text, stripped of outer spaces and with `EXACT` before each fraction."""
    return as_text(f"{EXACT}{v!r}" if type(v) is float and v % 1 > 0 else v for v in values).str.strip()


def _length(chunk: Cells) -> int:
    return max(map(len, chunk.values()), default=0)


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
