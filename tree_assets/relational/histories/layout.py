"""A table as histories: its rows in order, the columns that belong to the entity, and the table of first rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.tables.entities import history_order, is_fixed
from tree_assets.tables.fake.repeats import Repeats
from tree_assets.tables.frames import named
from tree_assets.tables.kinds.catalogue import Column
from tree_assets.tables.kinds.fit import fit_column
from tree_assets.tables.kinds.invented import Invented
from tree_assets.tables.options import ColumnOptions
from tree_assets.tables.schema import Schema

LENGTH = "(rows of the history)"  # the column that the table of first rows has besides
MIN_ENTITIES = 10  # and twice `min_category_count`


@dataclass(frozen=True)
class Layout:
    """The rows of a table, history by history."""

    frame: pd.DataFrame
    schema: Schema
    lengths: np.ndarray  # (entities,)
    fixed: list[str]  # the columns that never change within an entity

    @classmethod
    def of(cls, frame: pd.DataFrame, schema: Schema, min_count: int, seed: int) -> Self:
        """Put the rows in order, and raise `TreeAssetsError` if they cannot be drawn as histories."""
        order, lengths = history_order(frame, schema, stream(seed, "order"))
        if len(lengths) < (least := max(MIN_ENTITIES, 2 * min_count)):
            raise TreeAssetsError(
                f"`entity` has {len(lengths):,} values, and histories need at least {least}: with fewer, a synthetic "
                "history would be a real one in disguise. If they are not private, such as cities, set `entity: []`."
            )
        frame = named(frame).iloc[order].reset_index(drop=True)
        fixed = [column.name for column in schema.kept if is_fixed(column, frame[column.name], lengths)]
        layout = cls(frame, schema, lengths, fixed)
        layout._refuse_unique_across_histories()
        return layout

    @property
    def starts(self) -> np.ndarray:
        """The position of each history's first row."""
        return np.cumsum(self.lengths) - self.lengths

    def first_rows(self) -> tuple[pd.DataFrame, Schema]:
        """The first row of each history with its `LENGTH`, as a table of unrelated rows."""
        first = self.frame.iloc[self.starts].reset_index(drop=True).assign(**{LENGTH: self.lengths})
        length = fit_column(LENGTH, first[LENGTH], ColumnOptions(kind="number", min=1), None, is_target=False)
        columns = [*(self._per_entity(column, first) for column in self.schema.columns), length]
        unique_sets = [own for own in self.schema.unique_sets if set(self.schema.entity).isdisjoint(own.names)]
        return first, replace(
            self.schema, columns=columns, unique_sets=unique_sets, entity=[], order_by=[], has_histories=False
        )

    def _per_entity(self, column: Column, first: pd.DataFrame) -> Column:
        if not isinstance(column, Invented):
            return column
        is_unique = column.name in self.schema.entity or column.declared.unique
        return replace(column, repeats=Repeats.none() if is_unique else Repeats.fit(first[column.name]))

    def _refuse_unique_across_histories(self) -> None:
        schema, fixed = self.schema, set(self.fixed)
        sets = {f"{own.name}: unique": [own.name] for own in schema.modelled if own.declared.unique}
        sets |= {own.text: own.names for own in schema.unique_sets}
        modelled = {column.name for column in schema.modelled}
        for text, names in sets.items():
            is_within_one = set(schema.entity) <= set(names) <= modelled | fixed
            if not (is_within_one or fixed >= set(names)):
                raise TreeAssetsError(
                    f"`{text}` cannot be kept in histories, each of which is drawn by itself. Name the entity among "
                    "its columns and no other key, give the column `kind: id`, or remove it."
                )
