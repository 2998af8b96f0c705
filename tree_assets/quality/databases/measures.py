"""What is measured of a database's copy as a whole, before any threshold."""

from dataclasses import dataclass, field
from typing import Literal

from tree_assets.quality.estimates import Estimate
from tree_assets.quality.measures import Attacks, Quality, Scan

Role = Literal["subject", "private", "tiny", "public"]


@dataclass(frozen=True)
class TableSize:
    role: Role
    real_rows: int
    rows: int


@dataclass(frozen=True)
class Children:
    """How the rows of one side use a foreign key."""

    per_parent: float  # the mean
    childless: float  # the fraction of the parents
    empty: float  # the fraction of the rows
    orphans: int  # the rows whose key names no parent


@dataclass(frozen=True)
class KeyQuality:
    """One foreign key, in the real rows and in the copy."""

    child: str
    columns: list[str]
    parent: str
    real: Children
    synthetic: Children
    broken: int  # the copy's orphans, beyond those that the source's own rate explains
    cardinality: Estimate | None  # the distance between the distributions of children per parent, if they are many
    pairs: list[Estimate]  # for the worst pairs of a child's column and a parent's, the largest first

    @property
    def text(self) -> str:
        return f"{self.child}({', '.join(self.columns)}) -> {self.parent}"


@dataclass(frozen=True)
class TableQuality:
    """A private table's own measures. There are none if it is empty, or has no column but its foreign keys."""

    quality: Quality | None
    is_tiny: bool

    @property
    def headline(self) -> dict[str, float]:
        """The figures to follow from run to run. An invented table has none."""
        return self.quality.headline if self.quality and not self.is_tiny else {}


@dataclass(frozen=True)
class DatabaseQuality:
    """All that was measured across the tables of one copy."""

    subject: str
    held_out: int  # subjects
    tables: dict[str, TableSize]
    keys: list[KeyQuality]
    repeats: dict[str, int]  # for each primary or unique key, the rows that repeat it or leave a primary one empty
    violations: dict[str, int]  # for each declared rule across tables, the rows that break it
    invariants: dict[str, Estimate]  # for each that was found, how much more often the copy breaks it
    membership: Estimate | None  # by whole subjects. None without enough held-out ones
    # For each table that can be attacked, the results to judge. They are pooled over the fits, if it needed several.
    cross_fitted: dict[str, Attacks] = field(default_factory=dict)
    scan: Scan | None = None  # It comes last, since it reads the other measures.

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())

    @property
    def headline(self) -> dict[str, float]:
        """The figures to follow from run to run. Each is the worst one, on which a limit is set, if it was measured."""
        aucs = [attack for attacks in self.cross_fitted.values() for attack in attacks.get("membership", ())]
        figures = {
            "broken_keys": sum(key.broken for key in self.keys) + sum(self.repeats.values()),
            "cardinality_error": max((key.cardinality.value for key in self.keys if key.cardinality), default=None),
            "membership_auc": max((attack.value for attack in (*aucs, self.membership) if attack), default=None),
        }
        return {name: round(value, 4) for name, value in figures.items() if value is not None}
