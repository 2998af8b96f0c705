"""A field of a document that holds the key of a row, as `{"order_id": 7}` or an array of ids does."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import text_hashes
from tree_assets.frames.columns import as_texts
from tree_assets.frames.dtypes import Dtype, taken

_MIN_EQUAL = 0.95  # of the filled fields
_MIN_VALUES = 3


@dataclass(frozen=True)
class Link:
    """A field that takes its values from `column` of `table`, or else from that column of its own row."""

    name: str
    column: str
    table: str | None = None

    @property
    def treatment(self) -> str:
        return f"replaced by keys of {self.table}" if self.table else f"set to the row's {self.column}"

    def cells(self, frame: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> pd.Series:
        """The field's cells in these drawn rows. Those that were drawn equal get the same key."""
        drawn = frame[self.name]
        if not self.table:
            keys = as_texts(frame[self.column])
        elif self.table in tables and len(known := as_texts(tables[self.table][self.column]).dropna()):
            keys = taken(known, (text_hashes(drawn) % np.uint64(len(known))).astype(int)).set_axis(frame.index)
        else:
            return drawn
        return Dtype.of(drawn).restore(keys.where(drawn.notna()))


def repeated_key(frame: pd.DataFrame, name: str, keys: list[str]) -> Link | None:
    """The link of a field that repeats one of these columns of its own row."""
    rows = frame[frame[name].notna()]
    if (texts := as_texts(rows[name])).nunique() < _MIN_VALUES:
        return None
    return next((Link(name, key) for key in keys if (as_texts(rows[key]) == texts).mean() >= _MIN_EQUAL), None)
