"""The limits that a SQL schema sets on text: the length of a `varchar(n)`, and NOT NULL."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.frames.dtypes import is_text
from tree_assets.io.databases.catalog import SqlTable
from tree_assets.relational.source.description import Database


@dataclass(frozen=True)
class TextLimit:
    """What the text of one column must obey."""

    length: int | None
    nullable: bool
    is_unique: bool


def text_limits(database: Database, name: str, definition: SqlTable) -> dict[str, TextLimit]:
    """The limits of a table's columns. Those that join tables are left as they are, so that they still join."""
    keys = {*database.foreign_columns(name), *(column for key in database.keys_to(name) for column in key.references)}
    unique = set(definition.primary_key).union(*definition.unique, *database.unique_sets(name))
    return {
        column.name: TextLimit(column.length, column.nullable, column.name in unique)
        for column in definition.columns
        if column.name not in keys and (column.length or not column.nullable)
    }


def within_limits(frame: pd.DataFrame, limits: Mapping[str, TextLimit]) -> pd.DataFrame:
    """The rows with no text longer than its column allows, and a blank where a text may not be null."""
    changed = {}
    for name, limit in limits.items():
        if name in frame and is_text(cells := frame[name]):
            if limit.length:
                # What sets an email or a numbered text apart is at its end.
                is_end_kept = cells.str.contains("@") | limit.is_unique
                overflowed = cells[cells.str.len() > limit.length]
                cells = cells.str[: limit.length].mask(is_end_kept, cells.str[-limit.length :])
                for row, number in overflowed[overflowed.str.isdecimal()].items():
                    cells[row] = _lettered(int(number), limit.length)
            changed[name] = cells if limit.nullable else cells.fillna("")
    return frame.assign(**changed)


def _lettered(number: int, length: int) -> str:
    """A code for a new number that is too long. Cut to its length, it would be among the real ones that it passed."""
    return f"X{np.base_repr(number % 36 ** (length - 1), 36):0>{length - 1}}"[:length]
