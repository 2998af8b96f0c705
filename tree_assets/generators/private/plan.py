"""What is declared of a source, and so is public. Nothing in a plan may have been read from a private row."""

from dataclasses import dataclass, field

from tree_assets.io.databases.catalog import SqlColumn
from tree_assets.schema.keys import Key
from tree_assets.schema.options import ColumnOptions

ENTITIES = "(entities)"  # the parent that a table of histories is given. It has a row for each entity.


@dataclass(frozen=True)
class TablePlan:
    """One private table.

    Attributes
    ----------
    names : list of str
        All columns of the copy, in order.
    columns : dict of str to ColumnOptions
        Those of them that are in no foreign key.
    owner : Key, optional
        The key that leads towards the subject. Only the subject's table has none.
    inherited : list of Key
        The keys to the owner's ancestors. The copy takes them from the owner, and a row where they differ is ignored.
    references : list of Key
        The keys to public tables.
    analysed : list of list of (str, str)
        The sets of columns that the declared analyses relate, each column with its table.
    texts : dict of str to int
        The columns that the schema declares to be text, each with its most characters, or with 0.
    left_out : list of SqlColumn
        The columns of the schema that the copy lacks, each with only its name, its family and whether it is nullable.
    """

    name: str
    names: list[str]
    columns: dict[str, ColumnOptions]
    owner: Key | None = None
    inherited: list[Key] = field(default_factory=list)
    references: list[Key] = field(default_factory=list)
    order_by: str | None = None
    target: str | None = None
    analysed: list[list[tuple[str, str]]] = field(default_factory=list)
    unique_sets: list[tuple[str, ...]] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)
    texts: dict[str, int] = field(default_factory=dict)
    left_out: list[SqlColumn] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """The private tables, each after its owner, and the keys among the public ones."""

    tables: dict[str, TablePlan]
    public_keys: dict[str, list[Key]] = field(default_factory=dict)

    @property
    def subject(self) -> TablePlan:
        """The table whose rows are the subjects."""
        return next(iter(self.tables.values()))

    def lineage(self, name: str) -> list[str]:
        """The table, its owner, and so on up to the subject's."""
        owner = self.tables[name].owner
        return [name, *(self.lineage(owner.parent) if owner else ())]

    def children(self, name: str) -> list[TablePlan]:
        """The tables that it owns."""
        return [table for table in self.tables.values() if table.owner and table.owner.parent == name]
