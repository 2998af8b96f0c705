"""The fitted model of one table, and that of a database. Neither holds a private row."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from tree_assets.analyses.estimates import Estimates
from tree_assets.constraints.discovery.infer import Invariant
from tree_assets.core.records import Array, Frame
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.dtypes import Dtype, unboxed
from tree_assets.generators.catalogue import StoredGenerator, StoredRootGenerator
from tree_assets.generators.families import Numbering
from tree_assets.generators.private.model import PrivateModel
from tree_assets.generators.protocol import Generator
from tree_assets.learning.codec import Codec
from tree_assets.relational.context.attributes import Attribute
from tree_assets.relational.context.further_counts import FurtherCounts
from tree_assets.relational.context.relations import InheritedColumn, Relation
from tree_assets.relational.context.routes import Route
from tree_assets.relational.context.totals import Total
from tree_assets.relational.references.model import Reference
from tree_assets.relational.references.profiles import Profile
from tree_assets.relational.source.description import Database, ForeignKey
from tree_assets.relational.structures import Structures
from tree_assets.relational.text_limits import TextLimit
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import Schema


@dataclass(frozen=True)
class Histories:
    """What a table of histories knows of its entities."""

    entities: int  # of the source
    fixed: list[str]  # the columns that never change within an entity
    mean_length: float
    max_length: int | None  # of the real histories, winsorized


@dataclass(frozen=True)
class TableModel:
    """Draws one private table, given the tables that its keys lead to.

    Its rows come from its `owner`'s counts of children, from its `structure`, or from the generator `root`. The
    `references` are then chosen in turn, and the generator `columns` draws what is left, given the `context`. The
    deferred foreign keys, which close a cycle, are chosen after all tables are drawn.
    """

    name: str
    schema: Schema  # of the columns that are in no foreign key
    dtypes: dict[str, Dtype]  # of all columns of the copy, in order
    rows: int  # of the source
    unique_sets: list[tuple[str, ...]] = field(default_factory=list)
    never_empty: list[str] = field(default_factory=list)  # the key columns that have a value even in an empty key
    relations: list[Relation] = field(default_factory=list)  # declared, and found
    deferred_foreign_keys: list[ForeignKey] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)  # the deferred ones last
    owner: ForeignKey | None = None
    ownerless: tuple[int, int] = (0, 0)  # the rows whose owner's key is empty, and the orphans
    family_share: float = 1.0  # of the families that its owner draws, that are kept. A sample may have had too many.
    order_by: list[str] = field(default_factory=list)  # the columns that order siblings, declared or inferred
    is_ordered: bool = False
    numbering: Numbering | None = None
    family_states: list[str] = field(default_factory=list)  # the drawn columns in which all siblings agree
    profiles: list[Profile] = field(default_factory=list)
    is_mandatory: bool = False  # whether every real row of the owner's table has rows of this one
    max_children: dict[str, float] = field(default_factory=dict)  # by `count_name`, winsorized
    further_counts: FurtherCounts | None = None  # of the child tables whose counts are not among its columns
    # Only a tiny table has it. For each key, it holds the position of each row's parent if that is tiny too, or else
    # a number that siblings share.
    structure: list[tuple[ForeignKey, Array]] | None = None
    root: StoredRootGenerator | None = None  # Of histories, it draws the first rows.
    columns: StoredGenerator | None = None
    context: list[Attribute] = field(default_factory=list)
    histories: Histories | None = None
    mirrored: Route | None = None  # If it is set, an owner has one child for each parent that this route reaches.
    text_limits: dict[str, TextLimit] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def is_tiny(self) -> bool:
        """Whether it is about too few subjects to learn from, so that its copy keeps its size."""
        return self.structure is not None

    @property
    def codecs(self) -> list[Codec]:
        """The codecs of its generators. That of the first rows of histories is left out, as its rules would mislead."""
        generators: list[Generator | None] = [None if self.histories else self.root, self.columns]
        return [generator.codec for generator in generators if generator and generator.codec]

    @property
    def invariants(self) -> list[Invariant]:
        """What its columns were found to obey among themselves."""
        names = set(self.schema.names)
        return [found for codec in self.codecs for found in codec.invariants if set(found.names) <= names]

    @property
    def approximations(self) -> list[str]:
        """The equations that were found to hold loosely, or in some rows only."""
        return [text for codec in self.codecs for text in codec.approximations]

    @property
    def inherited(self) -> dict[str, InheritedColumn]:
        """The columns that repeat an ancestor's, by name."""
        return {column: relation for column, relation in self._repeated.items() if column not in self.handed_down}

    @property
    def handed_down(self) -> dict[str, InheritedColumn]:
        """The columns that repeat those of a parent in the same table, which is chosen last, by name."""
        late = self.deferred_foreign_keys
        return {column: relation for column, relation in self._repeated.items() if relation.source.path[0] in late}

    @property
    def _repeated(self) -> dict[str, InheritedColumn]:
        found = (relation for relation in self.relations if isinstance(relation, InheritedColumn))
        return {relation.column: relation for relation in found if relation.column in self.schema.names}

    @property
    def bridges(self) -> set[str]:
        """The tables whose rows tell which parents its own may have."""
        scopes = (scope for reference in self.references for scope in reference.eligibility.strict_scopes)
        return {key.child for scope in scopes for route in scope.routes for key in route.bridge_path}

    @property
    def totals(self) -> list[Total]:
        """The totals that its parents keep of it."""
        return [relation for relation in self.relations if isinstance(relation, Total)]


@dataclass(frozen=True)
class PublicTable:
    """A table that is kept as it is. Its values are stored plain, since a file cannot hold every dtype."""

    values: Frame
    dtypes: list[Dtype]
    pinned: Array | None = None  # Only a window of a large table has it, from `pinned_rows`.

    @classmethod
    def of(cls, frame: pd.DataFrame, options: TableOptions, pinned: Array | None = None) -> "PublicTable":
        """The table without the columns that its options drop."""
        dropped = [column for column, declared in options.columns.items() if declared.kind == "drop"]
        frame = with_text_labels(frame).drop(columns=dropped, errors="ignore").reset_index(drop=True)
        values = pd.DataFrame({column: unboxed(series) for column, series in frame.items()}, frame.index)
        return cls(values, [Dtype.of(series) for _, series in frame.items()], pinned)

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
    estimates: list[Estimates] = field(default_factory=list)  # of the declared analyses, in all the real rows
    structures: Structures = field(default_factory=Structures)  # The tables' models draw the parts of documents.
    private: PrivateModel | None = None  # With `epsilon`, it draws all the private tables, and `tables` is empty.

    @cached_property
    def subject(self) -> TableModel:
        """The table of the subjects. By default it is the root table with the most rows below it."""
        table = self.tables.get(self.database.subject or "")
        if table and (self.database.is_subject_declared or not table.is_tiny):
            return table
        rows = Counter[str]()
        for table in self.tables.values():
            rows[self.root_of(table).name] += table.rows
        return self.tables[rows.most_common(1)[0][0]]

    @property
    def pinned(self) -> dict[str, Array]:
        """The public tables of which it has only a window, each with the rows that every window has."""
        return {name: table.pinned for name, table in self.public.items() if table.pinned is not None}

    def with_ancestors(self, names: Iterable[str]) -> "DatabaseModel":
        """The part of the model that draws these tables. It names its subject only if that is among them."""
        database = self.database
        kept = {ancestor for name in names for ancestor in (name, *database.ancestors(name))}
        part = replace(
            database,
            tables={name: table for name, table in database.tables.items() if name in kept},
            foreign_keys=[key for key in database.foreign_keys if key.child in kept],
            subject=self.subject.name if self.subject.name in kept else None,
            is_subject_declared=self.subject.name in kept,
        )
        tables = {name: table for name, table in self.tables.items() if name in kept}
        public = {name: table for name, table in self.public.items() if name in kept}
        return replace(self, database=part, tables=tables, public=public)

    def root_of(self, table: TableModel) -> TableModel:
        """The table at the top of a table's chain of owners."""
        return self.root_of(self.tables[table.owner.parent]) if table.owner else table

    @cached_property
    def totals(self) -> list[Total]:
        """The totals that are computed, a child's before its parent's. One column is the total of one child only."""
        found = [(total, table.rows) for table in reversed(self.tables.values()) for total in table.totals]
        found = [(total, rows) for total, rows in found if total.table in self.tables]
        ranked = sorted(found, key=lambda pair: (pair[0].declared, pair[1]))
        best = {(total.table, total.column.name): total for total, _ in ranked}
        return [total for total, _ in found if best[total.table, total.column.name] is total]

    @property
    def relations(self) -> list[Relation]:
        """What holds across the tables of a copy."""
        found = (relation for table in self.tables.values() for relation in table.relations)
        return [*(relation for relation in found if not isinstance(relation, Total)), *self.totals]

    @property
    def notes(self) -> list[str]:
        return [note for table in self.tables.values() for note in table.notes] + self.analysis_notes

    @property
    def analysis_notes(self) -> list[str]:
        """What the declared analyses leave out."""
        return [f"In the analysis {found.text!r}: {note}" for found in self.estimates for note in found.notes]
