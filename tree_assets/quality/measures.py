"""What `assess` measures, before any threshold. It holds no rare category and no extreme value of the source."""

from dataclasses import dataclass
from statistics import fmean

from tree_assets.core.records import Array


@dataclass(frozen=True)
class Estimate:
    """A measured value, the margin by which sampling error may raise it, and the columns that it is about."""

    value: float
    margin: float
    columns: list[str]


@dataclass(frozen=True)
class MatchRate:
    """How often a row equals a training row."""

    rate: float  # among the copy's rows
    control: float  # among held-out rows or, without any, among the other training rows
    limit: float  # the highest rate that a copy which remembers nothing may show


@dataclass(frozen=True)
class Utility:
    """The held-out score of a model trained on real rows and of one trained on the copy, and their gap's margin."""

    metric: str
    real: float
    synthetic: float
    margin: float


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
class Quality:
    """All that was measured of one copy."""

    rows: int
    train_rows: int
    holdout_rows: int
    target: str | None
    steered: bool
    min_category_count: int
    violations: dict[str, int]  # for each rule that is broken, the rows that break it
    real_identities: dict[str, int]  # for each key, personal or text column, the copy's cells that hold a real value
    copies: MatchRate | None  # None where every column is invented
    membership: Estimate | None
    fidelity: Fidelity | None  # None where there are too few rows to compare

    @property
    def headline(self) -> dict[str, float]:
        """The figures to follow from run to run. Those that could not be measured are left out."""
        figures = {
            "exact_copies": self.copies.rate if self.copies else None,
            "membership_auc": self.membership.value if self.membership else None,
        }
        if fidelity := self.fidelity:
            figures["detection_auc"] = fidelity.detection.value
            figures["shape_error"] = fmean(error.value for error in fidelity.marginals)
            figures["pair_error"] = fidelity.pairs.mean_error if fidelity.pairs else None
            if fidelity.utility:
                figures |= {"utility": fidelity.utility.synthetic, "utility_real": fidelity.utility.real}
        return {name: round(value, 4) for name, value in figures.items() if value is not None}
