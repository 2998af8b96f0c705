"""The fitted model of one table, and that of a database. Neither holds a private row."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from tree_assets.core.records import Frame
from tree_assets.diffusion.model import Model
from tree_assets.relational.databases.columns import ColumnModel
from tree_assets.relational.databases.description import Database, ForeignKey
from tree_assets.relational.databases.families import Numbering
from tree_assets.relational.databases.references.model import Reference
from tree_assets.relational.databases.references.profiles import Profile
from tree_assets.relational.databases.relations import InheritedColumn, Relation, Total
from tree_assets.relational.databases.tiny import TinyModel
from tree_assets.tables.constraints.discovery.infer import Invariant
from tree_assets.tables.dtypes import Dtype
from tree_assets.tables.schema import Schema


@dataclass(frozen=True)
class TableModel:
    """Draws one private table, given the tables that its keys lead to.

    Its rows come from `tiny`, from its `owner`'s counts, or from `root`. The `references` are then chosen in turn, and
    `columns` draws what is left. The `late` keys, which close a cycle, are chosen after all tables are drawn.
    """

    name: str
    schema: Schema  # of the columns that are in no foreign key
    dtypes: dict[str, Dtype]  # of all columns of the copy, in order
    rows: int  # of the source
    unique_sets: list[tuple[str, ...]]
    never_empty: list[str]  # the columns of foreign keys that have a value even where their key is empty
    relations: list[Relation]  # declared, and found
    late: list[ForeignKey]
    references: list[Reference] = field(default_factory=list)  # the late ones last
    owner: ForeignKey | None = None
    ownerless: tuple[int, int] = (0, 0)  # the rows whose owner's key is empty, and the orphans
    is_ordered: bool = False
    numbering: Numbering | None = None
    profiles: list[Profile] = field(default_factory=list)
    root: Model | None = None
    columns: ColumnModel | None = None
    tiny: TinyModel | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def is_tiny(self) -> bool:
        return self.tiny is not None

    @property
    def invariants(self) -> list[Invariant]:
        """What the table's own columns were found to obey."""
        found = [own for part in (self.root, self.columns) if part for own in part.codec.invariants]
        return [own for own in found if set(own.names) <= set(self.schema.names)]

    @property
    def copies(self) -> list[InheritedColumn]:
        return [own for own in self.relations if isinstance(own, InheritedColumn) and own.column in self.schema.names]

    @property
    def copied(self) -> list[str]:
        """The columns that repeat one of an ancestor's."""
        return [own.column for own in self.copies]


@dataclass(frozen=True)
class PublicTable:
    """A table that is kept as it is. Its values are stored plain, since a file cannot hold every dtype."""

    values: Frame
    dtypes: list[Dtype]

    @cached_property
    def frame(self) -> pd.DataFrame:
        columns = zip(self.values.items(), self.dtypes, strict=True)
        return pd.DataFrame({name: dtype.restore(values) for (name, values), dtype in columns}, self.values.index)


@dataclass(frozen=True)
class DatabaseModel:
    """The models of the private tables, in the order in which they are drawn, and the public tables."""

    database: Database
    tables: dict[str, TableModel]
    public: dict[str, PublicTable]

    @cached_property
    def totals(self) -> list[Total]:
        """The totals that are computed, a child's before its parent's. One column is the total of one child only."""
        models = list(self.tables.values())[::-1]
        found = [(own, model.rows) for model in models for own in model.relations if isinstance(own, Total)]
        best = {
            (own.table, own.column.name): own for own, _ in sorted(found, key=lambda pair: (pair[0].declared, pair[1]))
        }
        return [own for own, _ in found if best[own.table, own.column.name] is own]

    @property
    def relations(self) -> list[Relation]:
        """What holds across the tables of a copy."""
        return [own for model in self.tables.values() for own in model.relations if not isinstance(own, Total)] + [
            *self.totals
        ]

    @property
    def notes(self) -> list[str]:
        return [note for model in self.tables.values() for note in model.notes]
