"""A copy and its source as the measures read them, for a lone table and for a table of a database alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from tree_assets.frames.linkage import combine_codes
from tree_assets.quality.privacy.attacks import Attacker, Comparable, attacked_rows, secret_columns
from tree_assets.relational.layout import TableLayout
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.holdout import is_held_out
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import Frames
from tree_assets.relational.source.options import LONE
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.kinds.fit import fit_column
from tree_assets.schema.options import ColumnOptions
from tree_assets.schema.table import Schema

_MIN_ALIKE = 0.9


class Copy(Protocol):
    """A synthetic copy, which is read by table, or in batches that join by themselves."""

    @property
    def shared(self) -> list[str]:
        """The tables that every batch refers to, and holds whole."""

    def batches(self, name: str, columns: list[str] | None = None) -> Iterator[pd.DataFrame]:
        """Yield the rows of a table, each once."""

    def joined(self, names: list[str]) -> Iterator[Frames]:
        """Yield these tables in batches of whole subjects."""


class BatchJoins(JoinIndex):
    """A batch of the copy whose rows belong to the same tables as the real rows do, however few it has."""

    def __init__(self, real: JoinIndex, frames: Frames) -> None:
        super().__init__(real.database, frames, real.min_count)
        self._real = real

    def owner(self, name: str) -> ForeignKey | None:
        return self._real.owner(name)

    def subjects(self, name: str) -> np.ndarray:
        return self.root_rows(name)  # Each row of a root table is drawn as another subject.


@dataclass(frozen=True)
class Records:
    """The real rows that a table's copy is judged against. The rows of a subject count as one record."""

    name: str
    real: pd.DataFrame  # It has a default index and no foreign key.
    schema: Schema
    subjects: np.ndarray  # whom each row is about
    held_out: np.ndarray  # the mask of the rows that the model was not fitted on
    min_count: int = 5
    seed: int = 0
    target: str | None = None
    sensitive: Sequence[str] = ()  # the columns that the inference attack guesses
    comparable: Comparable | None = None  # for a steered copy
    joins: JoinIndex | None = None  # None for a lone table

    @classmethod
    def alone(cls, train: pd.DataFrame, holdout: pd.DataFrame, schema: Schema, **options: Any) -> Self:
        """Give the records of a lone table that is split already. The `options` set the fields that have a default."""
        real = pd.concat([train, holdout], ignore_index=True)
        return cls(LONE, real, schema, entity_codes(real, schema), np.arange(len(real)) >= len(train), **options)

    @classmethod
    def of(
        cls, name: str, joins: JoinIndex, schema: Schema, holdout: float, seed: int, sensitive: Sequence[str] = ()
    ) -> Self:
        """Give the records of a table. In a database, where a subject has several rows, a new column says whose."""
        subjects, held_out = joins.subjects(name), is_held_out(joins, name, holdout, seed)
        options = joins.min_count, seed, joins.database.tables[name].target, sensitive
        if joins.database.is_lone:
            return cls(name, joins.frames[name], schema, subjects, held_out, *options)
        rows, roots = joins.frames[name][schema.names], joins.root_rows(name)
        counts = [
            len(pd.unique(units)) for units in (subjects, roots, combine_codes([subjects, pd.factorize(roots)[0]]))
        ]
        # The copy draws the rows of one root row together, so only those can be compared with it as histories.
        has_histories = bool(joins.owner(name)) and min(counts) >= _MIN_ALIKE * max(counts)
        if joins.owner(name) or counts[0] < len(subjects):
            entity = f"row of {joins.root(name)}" if has_histories else "subject of the row"
            rows = rows.assign(**{entity: subjects})
            column = fit_column(entity, rows[entity], ColumnOptions(kind="id"), None, is_target=False)
            # This is the order that the fit used, whether it was declared or inferred.
            layout = TableLayout(joins, name, seed)
            order, measured = layout.order_by if has_histories else [], [field.name for field in schema.measured]
            if order and layout.numbering and len(joins.lineage(name)) > 1:
                # The numbers start again in each of a customer's orders, so they do not order that customer's lines.
                measured = [field for field in measured if field != layout.numbering.column.name]
            schema = replace(
                schema,
                columns=[*schema.columns, column],
                entity=[entity],
                has_histories=has_histories,
                order_by=[field for field in order if field in measured],
            )
        return cls(name, rows, schema, subjects, held_out, *options, joins=joins)

    def steered(self, comparable: Comparable) -> Self:
        """Give the records for a steered copy. `comparable` picks the rows of the root table that are steered alike."""
        if not (self.joins and self.joins.owner(self.name)):
            return replace(self, comparable=comparable)
        roots = comparable(self.joins.frames[self.joins.root(self.name)]).index
        subjects = self.subjects[np.isin(self.joins.root_rows(self.name), roots)]
        return replace(self, comparable=lambda rows: rows[rows[self.schema.entity[0]].isin(subjects)])

    @property
    def lineage(self) -> list[str]:
        """The table, the parent that its rows belong to, and so on."""
        return [self.name, *(key.parent for key in (self.joins.lineage(self.name) if self.joins else ()))]

    @cached_property
    def attacked(self) -> pd.DataFrame:
        """The real rows to attack, with their index."""
        return attacked_rows(self.real, self.schema, self.comparable)

    def attacker(self, held_out: np.ndarray) -> Attacker:
        """Prepare the attacks on a copy whose model was not fitted on the rows in the mask `held_out`."""
        secrets = secret_columns(self.schema, self.seed, self.target, self.sensitive)
        return Attacker(self.attacked, held_out[self.attacked.index], self.schema, secrets, self.min_count, self.seed)

    def synthetic(self, batches: Iterable[Frames]) -> Iterator[pd.DataFrame]:
        """Yield the table's rows in each batch of a copy that has any, in the columns of `schema`."""
        for frames in (frames for frames in batches if len(frames[self.name])):
            rows = frames[self.name]
            if self.joins and self.schema.entity:
                rows = rows.assign(**{self.schema.entity[0]: BatchJoins(self.joins, frames).subjects(self.name)})
            yield rows[self.schema.names] if self.joins else rows
