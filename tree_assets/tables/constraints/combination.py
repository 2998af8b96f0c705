"""The `combination` constraint: a set of columns may hold only the tuples of values that the source holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.categorical import row_hashes
from tree_assets.tables.frames import require
from tree_assets.tables.kinds.base import Measured
from tree_assets.tables.kinds.catalogue import Column


@dataclass(frozen=True)
class Combination:
    """A declared `combination` of columns."""

    columns: list[Column]

    @classmethod
    def parse(cls, names: list[str], columns: Mapping[str, Column]) -> Self:
        """Look up the named columns, and refuse any whose values are invented."""
        require(names, columns, "In a combination,")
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
