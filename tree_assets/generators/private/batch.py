"""A batch of a private copy while it is drawn."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.frames.dtypes import taken
from tree_assets.generators.private import cells
from tree_assets.generators.private.plan import ENTITIES, Plan, TablePlan
from tree_assets.generators.private.rules import Values


@dataclass
class Rows:
    """Drawn rows: their bins by attribute, their values by `Decoder.name`, and their parents' positions."""

    bins: np.ndarray  # (attributes, rows)
    values: Values
    parents: np.ndarray

    def __len__(self) -> int:
        return len(self.parents)

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.bins[:, rows], {name: cell[rows] for name, cell in self.values.items()}, self.parents[rows])

    @staticmethod
    def stacked(parts: list["Rows"]) -> "Rows":
        values = {name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values}
        return Rows(np.hstack([part.bins for part in parts]), values, np.concatenate([part.parents for part in parts]))


class Batch:
    """The tables that are drawn so far, each as `rows` and as one of the `frames`, which have the public ones too."""

    def __init__(self, plan: Plan, public: Mapping[str, pd.DataFrame]) -> None:
        self._plan = plan
        self.rows: dict[str, Rows] = {}
        self.frames = dict(public)
        keys = (key for table in plan.tables.values() for key in table.references)
        self._labels = {key: pd.Index(cells.keys(public[key.parent], key.references)) for key in keys}

    def above(self, table: str, parents: np.ndarray, ancestor: str) -> np.ndarray:
        """The rows of an ancestor, for rows of `table` that have these parents."""
        lineage = self._plan.lineage(table)
        for name in lineage[1 : lineage.index(ancestor)]:
            parents = self.rows[name].parents[parents]
        return parents

    def given_columns(self, table: TablePlan, rows: Rows) -> dict[str, pd.Series]:
        """The columns that rows take from other tables: their foreign keys, and what is fixed for their entity."""
        if table.owner and table.owner.parent == ENTITIES:
            return {name: taken(fixed, rows.parents) for name, fixed in self.frames[ENTITIES].items()}
        positions = {}
        for key in table.references:
            drawn = rows.values[cells.SEPARATOR.join(key.columns)]
            positions[key] = np.where(pd.isna(drawn), -1, self._labels[key].get_indexer_for(drawn))
        for key in [*table.inherited, table.owner] if table.owner else ():
            positions[key] = self.above(table.name, rows.parents, key.parent)
        return {
            column: taken(self.frames[key.parent][reference], found)
            for key, found in positions.items()
            for column, reference in zip(key.columns, key.references, strict=True)
        }
