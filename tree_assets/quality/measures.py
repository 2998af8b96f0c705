"""What is measured of a copy, before any threshold. It holds no rare category and no extreme value of the source."""

import math
from dataclasses import dataclass, field
from typing import Literal, Self

from tree_assets.core.records import Array
from tree_assets.quality.estimates import Estimate
from tree_assets.relational.source.options import LONE

Role = Literal["subject", "private", "tiny", "public", "empty"]
Attacks = dict[str, list[Estimate]]  # by the name of its check, an attack's result, or one for each column


@dataclass(frozen=True)
class MatchRate:
    """How often a row equals a training row."""

    columns: list[str]  # those that are compared
    rate: float  # among the copy's rows
    control: float  # among held-out rows or, without any, among the training rows of other entities
    held_out: float  # the fraction of the copy's rows that equal a held-out row instead
    limit: float  # the highest rate that a copy which remembers nothing may show
    excess: float = 0.0  # the part of `rate` that neither common rows nor the real rows' own repeats explain


@dataclass(frozen=True)
class Cells:
    """What a column of the copy holds, counted over all its rows and all the source's."""

    kind: Literal["category", "number", "invented"]
    real: float  # the fraction of its filled cells that equal some cell of the source's column
    invented: float  # the fraction of its filled cells
    lost: float = 0.0  # the fraction of the real rows whose value is common, and yet not in the copy
    overlap: float | None = None  # for categories, one minus the total variation distance over all their values


@dataclass(frozen=True)
class Leak:
    """Real values in one place. It names the place and never a value, since it is shown in reports and logs."""

    place: str
    count: int
    origin: str | None = None  # the source's column that holds them, where that is known and another than the place


@dataclass(frozen=True)
class Scan:
    """What was searched for real values, and what was found."""

    cells: int  # of text
    statements: int  # of the schema
    leaks: list[Leak]


@dataclass(frozen=True)
class Utility:
    """The held-out score of a model trained on real rows, and what is lost by training on the copy."""

    metric: str
    real: float
    loss: Estimate

    @property
    def synthetic(self) -> float:
        """The score of the model that was trained on the copy."""
        return self.real - self.loss.value


@dataclass(frozen=True)
class Bar:
    """The fraction of the real and of the synthetic rows that have one value."""

    label: str
    is_value: bool  # false for a word of ours, such as "empty"
    real: float
    synthetic: float


@dataclass(frozen=True)
class Histogram:
    """The fraction of the real and of the synthetic rows in each bin."""

    real: list[float]
    synthetic: list[float]
    ticks: list[tuple[int, str]]  # a bin, and the label of its left edge


@dataclass(frozen=True)
class Distribution:
    """A column's chart. Each row is in one bar or in one bin of the histogram."""

    column: str
    bars: list[Bar]
    histogram: Histogram | None


@dataclass(frozen=True)
class Pairs:
    """Total variation distances between the joint distributions of two columns, and the association matrices."""

    worst: list[Estimate]
    mean_error: float
    real_associations: Array  # (columns, columns): Spearman's ρ, or Cramér's V where either is categorical
    synthetic_associations: Array


@dataclass(frozen=True)
class Fidelity:
    """How closely the copy follows the real rows."""

    marginals: list[Estimate]  # each column's total variation distance
    distributions: list[Distribution]
    pairs: Pairs | None  # None for a single column
    detection: Estimate
    utility: Utility | None


@dataclass(frozen=True)
class Dynamic:
    """One way in which histories unfold, with a figure that sums it up on each side."""

    measure: str  # length, gap, transitions or autocorrelation
    column: str
    real: float
    synthetic: float
    error: Estimate


@dataclass(frozen=True)
class Example:
    """A synthetic history, for the report to draw."""

    length: int
    fixed: dict[str, str]  # the columns that do not change in it, as text
    beginnings: dict[str, list[str]]  # the first values of the others
    curves: dict[str, Array]  # those of them that are numbers, with more values, and NaN where one is empty


@dataclass(frozen=True)
class Quality:
    """All that was measured of the copy of a table."""

    rows: int
    train_rows: int
    holdout_rows: int
    entity: list[str]
    target: str | None
    steered: bool
    min_category_count: int
    violations: dict[str, int]  # for each rule that is broken, the rows that break it
    copies: MatchRate | None  # None where every column is invented
    attacks: Attacks  # pooled over the fits, once it is cross-fitted; empty without enough held-out entities
    invariants: dict[str, Estimate]  # by its text, how much more often the copy breaks each than real rows do
    approximations: list[str]  # the loose equations that the model found, which are listed but not checked
    fidelity: Fidelity | None  # None where there are too few rows to compare
    dynamics: list[Dynamic] = field(default_factory=list)  # empty without histories
    examples: list[Example] = field(default_factory=list)

    @property
    def fits(self) -> int:
        """The models whose copies were attacked."""
        return max((estimate.fits for attack in self.attacks.values() for estimate in attack), default=0)

    @property
    def headline(self) -> dict[str, float]:
        """The figures to follow from run to run, which are the ones that a limit of the same name is set on.

        Those that could not be measured are left out.
        """
        figures = {
            "exact_copies": self.copies.rate if self.copies else None,
            "membership_auc": max((attack.value for attack in self.attacks.get("membership", ())), default=None),
        }
        if fidelity := self.fidelity:
            figures["detection_auc"] = fidelity.detection.value
            figures["shape_error"] = max(error.value for error in fidelity.marginals)
            figures["pair_error"] = max(pair.value for pair in fidelity.pairs.worst) if fidelity.pairs else None
            if fidelity.utility:
                figures |= {"utility": fidelity.utility.synthetic, "utility_real": fidelity.utility.real}
        return _rounded(figures)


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
class Sample:
    """The part of a large source that its copy was learned from and compared with."""

    rows: int
    source_rows: int


@dataclass(frozen=True)
class TableQuality:
    """A private table's own measures. There are none if it is empty, or has no column but its foreign keys."""

    quality: Quality | None
    is_tiny: bool = False
    cells: dict[str, Cells] = field(default_factory=dict)  # by column
    sample: Sample | None = None  # None where all its real rows were learned from or held out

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
    steered: bool = False

    @property
    def broken_keys(self) -> int:
        """The rows that name no parent, or that repeat a unique key."""
        return sum(key.broken for key in self.keys) + sum(self.repeats.values())


@dataclass(frozen=True)
class Answer:
    """A coefficient or an aggregate, in the real rows and in the copy, each with its standard error."""

    outcome: str  # empty in a declared analysis, whose text names it
    term: str
    covariates: list[str]
    real: float
    synthetic: float  # NaN if the copy cannot estimate it
    real_error: float
    synthetic_error: float
    null: float  # the value that would be no finding; NaN if there is none, as for an intercept
    fault: str  # "lost", "reversed", "invented", "changed", or empty
    suspected: str = ""  # a fault that it seems to have, but that chance could explain
    columns: list[str] = field(default_factory=list)  # those that take part in it

    @property
    def estimate(self) -> float | None:
        """The copy's figure, if it has one."""
        return None if math.isnan(self.synthetic) else self.synthetic


@dataclass(frozen=True)
class Declared:
    """The answers to a declared analysis."""

    text: str
    kind: str  # the model, or "sql"
    answers: list[Answer]
    notes: list[str]


@dataclass(frozen=True)
class Undeclared:
    """The answers to many regressions that nobody declared. A relation is the columns of an outcome and of a term."""

    slopes: int
    agreement: dict[str, float]  # their overlap, and how many are kept, lost and invented
    wrong: list[Answer]  # for each relation with a fault, its worst slope
    examples: list[Answer]  # a few random findings of the real rows, in other relations
    doubtful_columns: list[str]  # that are in several wrong relations, the worst first


@dataclass(frozen=True)
class Answers:
    """What analyses give on the copy and on the real rows."""

    declared: list[Declared] = field(default_factory=list)
    undeclared: Undeclared | None = None  # None if the tables have too few rows or columns


@dataclass(frozen=True)
class CopyQuality:
    """All that was measured of a copy. The gate, the reports and the metrics read nothing else."""

    tables: dict[str, TableQuality]  # the private ones
    across: DatabaseQuality | None = None  # None for a lone table
    scan: Scan | None = None  # It is made last, since it reads the other measures.
    answers: Answers = field(default_factory=Answers)

    @classmethod
    def alone(cls, quality: Quality, scan: Scan | None = None) -> Self:
        """Describe the copy of a lone table."""
        return cls({LONE: TableQuality(quality)}, scan=scan)

    @property
    def lone(self) -> Quality | None:
        """The measures of the lone table, if that is what the copy is."""
        return None if self.across else self.tables[LONE].quality

    @property
    def rows(self) -> int:
        """The rows of all its tables."""
        if self.across:
            return sum(size.rows for size in self.across.tables.values())
        return self.lone.rows if self.lone else 0

    @property
    def sample(self) -> Sample | None:
        """The samples of all its tables together, if any has one."""
        samples = [table.sample for table in self.tables.values() if table.sample]
        return Sample(sum(s.rows for s in samples), sum(s.source_rows for s in samples)) if samples else None

    @property
    def relative_length(self) -> float:
        """The rows of its learned tables, over the real ones that they are compared with."""
        learned = [table.quality for table in self.tables.values() if table.quality and not table.is_tiny]
        return sum(table.rows for table in learned) / (sum(t.train_rows + t.holdout_rows for t in learned) or 1)

    @property
    def headline(self) -> dict[str, float]:
        """The figures to follow from run to run. Each is the worst of its kind, since a limit is judged on that."""
        if not (across := self.across):
            return self.tables[LONE].headline
        aucs = [table.headline.get("membership_auc") for table in self.tables.values()]
        aucs.append(across.membership.value if across.membership else None)
        errors = [key.cardinality.value for key in across.keys if key.cardinality]
        return _rounded(
            {
                "broken_keys": across.broken_keys,
                "cardinality_error": max(errors, default=None),
                "membership_auc": max((auc for auc in aucs if auc is not None), default=None),
            }
        )


def _rounded(figures: dict[str, float | None]) -> dict[str, float]:
    return {name: round(value, 4) for name, value in figures.items() if value is not None}
