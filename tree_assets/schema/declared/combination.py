"""Rules on the tuples of values in a set of columns: `combination` and `unique`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.categorical import row_hashes, text_hashes
from tree_assets.frames.columns import require_columns
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column


@dataclass(frozen=True)
class Combination:
    """Columns that may hold only the tuples of values that the source holds."""

    columns: list[Column]

    @classmethod
    def parse(cls, names: list[str], columns: Mapping[str, Column]) -> Self:
        """Look up the named columns, and refuse any whose values are invented."""
        require_columns(names, columns, "In a combination,")
        rule = cls([columns[name] for name in dict.fromkeys(names)])
        for column in rule.columns:
            if not isinstance(column, Measured) and column.kind not in ("category", "boolean"):
                raise TreeAssetsError(
                    f"The {rule.text} needs real values, and {column.name!r} is of kind {column.kind}. "
                    "Give it `kind: category`, or take it out of the rule."
                )
        return rule

    @property
    def text(self) -> str:
        return f"combination [{', '.join(self.names)}]"

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def hashes(self, frame: pd.DataFrame) -> np.ndarray:
        """Hash each row's tuple of values."""
        return row_hashes(np.column_stack([column.to_numbers(frame[column.name]) for column in self.columns]))


@dataclass(frozen=True)
class UniqueSet:
    """Columns in which no two rows have the same tuple of values. A tuple with an empty cell is exempt, as in SQL."""

    columns: list[Column]

    @classmethod
    def parse(cls, names: list[str], columns: Mapping[str, Column]) -> Self:
        """Look up the named columns, and refuse any that the copy leaves out."""
        require_columns(names, columns, "In a `unique` rule,")
        require_columns(names, [name for name, column in columns.items() if column.kind != "drop"], "In the copy,")
        return cls([columns[name] for name in dict.fromkeys(names)])

    @property
    def text(self) -> str:
        return f"unique [{', '.join(self.names)}]"

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def hashes(self, frame: pd.DataFrame) -> np.ndarray:
        """Hash each row's tuple to a float, which is NaN if the tuple has an empty cell.

        It has 62 bits of the hash. With the 53 of `to_numbers`, two of 20 million keys would collide one time in 45.
        """
        hashes, has_gap = np.zeros(len(frame), np.uint64), np.zeros(len(frame), bool)
        for column in self.columns:
            cells = column.to_numbers(frame[column.name]) if isinstance(column, Measured) else frame[column.name]
            column_hashes = row_hashes(cells[:, None]) if isinstance(cells, np.ndarray) else text_hashes(cells)
            hashes, has_gap = pd.util.hash_array(hashes + column_hashes), has_gap | np.asarray(pd.isna(cells))
        return np.where(has_gap, np.nan, (hashes >> np.uint64(2)).view(float))

    def broken(self, frame: pd.DataFrame) -> np.ndarray:
        """Mask the rows that repeat an earlier row's tuple."""
        hashes = self.hashes(frame)
        return pd.Index(hashes).duplicated() & ~np.isnan(hashes)
