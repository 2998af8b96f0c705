"""What `assess` measures, before any threshold. It holds no rare category and no extreme value of the source."""

from dataclasses import dataclass, field

from tree_assets.core.records import Array
from tree_assets.quality.estimates import Estimate

Attacks = dict[str, list[Estimate]]  # by the name of its check, an attack's result, or one for each column


@dataclass(frozen=True)
class MatchRate:
    """How often a row equals a training row."""

    rate: float  # among the copy's rows
    control: float  # among held-out rows or, without any, among the training rows of other entities
    held_out: float  # the fraction of the copy's rows that equal a held-out row instead
    limit: float  # the highest rate that a copy which remembers nothing may show
    excess: float = 0.0  # the part of `rate` that neither common rows nor the real rows' own repeats explain


@dataclass(frozen=True)
class RealValues:
    """The columns in which the copy holds real values as they are."""

    categorical: list[str]
    numbers: dict[str, float]  # the fraction of the copy's filled cells that equal some training cell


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
    """All that was measured of one copy."""

    rows: int
    train_rows: int
    holdout_rows: int
    entity: list[str]
    target: str | None
    steered: bool
    min_category_count: int
    violations: dict[str, int]  # for each rule that is broken, the rows that break it
    copies: MatchRate | None  # None where every column is invented
    real_values: RealValues
    attacks: Attacks  # pooled over the fits, once it is cross-fitted; empty without enough held-out entities
    invariants: dict[str, Estimate]  # by its text, how much more often the copy breaks each than real rows do
    approximations: list[str]  # the loose equations that the model found, which are listed but not checked
    fidelity: Fidelity | None  # None where there are too few rows to compare
    dynamics: list[Dynamic] = field(default_factory=list)  # empty without histories
    examples: list[Example] = field(default_factory=list)
    scan: Scan | None = None  # It comes last, since it reads the other measures. A database has one for all tables.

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
        return {name: round(value, 4) for name, value in figures.items() if value is not None}
