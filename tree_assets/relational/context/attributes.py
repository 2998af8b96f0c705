"""Attributes: the columns of a row and of its ancestors, each with the foreign keys that lead to it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import category_text, codes_among, factorized
from tree_assets.frames.dtypes import taken, unboxed
from tree_assets.generators.autoregressive.conditional.features import Feature
from tree_assets.relational.source.description import ForeignKey, Path
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.schema.declared.conditional import values_of
from tree_assets.schema.entities import count_entities, holder_column
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.fit import fit_column
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.times import Date, Datetime
from tree_assets.schema.options import ColumnOptions, Kind

ROW = "(row)"  # the source of the attribute that tells which row of a public or tiny table it is
MAX_CATEGORIES = 250  # of an attribute


@dataclass(frozen=True)
class Attribute:
    """The column `source` of the table that `path` leads to, or of the table itself if the path is empty."""

    path: Path
    source: str
    column: Column  # under the name that rules give it, such as `customers.joined_at`
    categories: list[str] = field(default_factory=list)  # those that enough subjects have
    is_derived: bool = False  # whether it is computed, and so is no column of the source
    year_of: Date | Datetime | None = None  # if it is only the year of this date

    @property
    def name(self) -> str:
        return self.column.name

    def series(self, joins: JoinIndex, table: str) -> pd.Series:
        """Its value for each row of a table. It is empty where the row has no such ancestor."""
        frame = joins.frames[holder := self.path[-1].parent if self.path else table]
        if self.source not in frame:  # A finished copy no longer has its hidden counts.
            keys = (key for key in joins.database.keys_to(holder) if count_name(key) == self.source)
            frame = frame.assign(**{count_name(key): joins.counts(key) for key in keys})
        values = pd.Series(np.arange(len(frame))) if self.source == ROW else unboxed(frame[self.source])
        values = self.year_of.timestamps(values).dt.year if self.year_of else values
        return taken(values, joins.follow(table, self.path))

    def holders(self, joins: JoinIndex, table: str) -> np.ndarray | None:
        """Whom its value is about in each real row of a table, or None if that is always the row's subject.

        A value that few of the ancestor's own subjects have is theirs, however many other subjects refer to them.
        """
        if not self.path or self.source == ROW or joins.database.tables[ancestor := self.path[-1].parent].public:
            return None
        if joins.root(table) == joins.subject and all(key == joins.owner(key.child) for key in self.path):
            return None
        (codes, texts), owners = factorized(replace(self, path=()).series(joins, ancestor)), joins.subjects(ancestor)
        is_listed = texts.isin(list(map(category_text, self.column.declared.listed)))
        is_rare = np.append((count_entities(codes, owners) < joins.min_count) & ~is_listed, False)[codes]
        rows, subjects = np.maximum(joins.follow(table, self.path), -1), joins.subjects(table)
        others = subjects.max(initial=0) + 1 + np.append(owners, 0)[rows]
        return np.where(np.append(is_rare, False)[rows], others, subjects)

    def feature(self, series: pd.Series) -> Feature:
        """Encode its values for a model. Of an invented column, the model sees only whether each cell is empty."""
        if isinstance(self.column, Measured):
            return Feature(self.column.to_numbers(series))
        if isinstance(self.column, Invented):
            return Feature(series.isna().to_numpy(float), 2)
        return Feature(codes_among(series, self.categories) + 2.0, len(self.categories) + 2)

    def from_parent(self) -> "Attribute":
        """The same column, with a path that starts at the first parent."""
        return replace(self, path=self.path[1:])


def count_name(key: ForeignKey) -> str:
    """The name of the parent's hidden column that counts its children."""
    return f"(rows of {key.child} by {', '.join(key.columns)})"


def joined_values(attributes: Collection[Attribute], joins: JoinIndex, table: str) -> dict[str, np.ndarray]:
    """The attributes of each row of a table, as rules compare them."""
    return values_of(joined_frame(attributes, joins, table), [attribute.column for attribute in attributes])


def joined_frame(attributes: Iterable[Attribute], joins: JoinIndex, table: str) -> pd.DataFrame:
    """The attributes of each row of a table."""
    columns = {attribute.name: attribute.series(joins, table) for attribute in attributes}
    return pd.DataFrame(columns, joins.frames[table].index)


def learned_frame(attributes: Collection[Attribute], joins: JoinIndex, table: str) -> pd.DataFrame:
    """The attributes of each real row of a table, with the hidden columns that `holder_codes` reads."""
    holders = {holder_column(attribute.name): attribute.holders(joins, table) for attribute in attributes}
    hidden = pd.DataFrame({name: codes for name, codes in holders.items() if codes is not None})
    frame = joined_frame(attributes, joins, table)
    return pd.concat([frame, hidden.set_axis(frame.index)], axis=1) if len(hidden) else frame


def plain_column(name: str, series: pd.Series, kind: Kind) -> Column:
    """A column of a known kind, of which nothing else is declared."""
    return fit_column(name, series, ColumnOptions(kind=kind), None, is_target=False)


def attribute_of(joins: JoinIndex, table: str, path: Path, prefix: str, column: Column) -> Attribute:
    """A column of `table`, which `path` leads to. Its name gets the prefix."""
    renamed = replace(column, name=f"{prefix}.{column.name}" if prefix else column.name)
    if isinstance(column, Measured | Invented):
        return Attribute(path, column.name, renamed)
    codes, texts = factorized(joins.frames[table][column.name])
    subjects = count_entities(codes, pd.factorize(joins.subjects(table))[0])
    commonest = np.argsort(-subjects, kind="stable")[:MAX_CATEGORIES]
    least = 1 if joins.database.tables[table].public else joins.min_count
    return Attribute(path, column.name, renamed, sorted(texts[commonest[subjects[commonest] >= least]]))
