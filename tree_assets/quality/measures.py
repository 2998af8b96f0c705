"""What `assess` finds, before any threshold is applied. It holds no rare level and no extreme value of the source."""

from dataclasses import dataclass
from statistics import fmean

from tree_assets.core.records import Array


@dataclass(frozen=True)
class Figure:
    value: float
    chance: float  # how far luck alone may raise it, with this many rows
    columns: list[str]  # those that it is about


@dataclass(frozen=True)
class Copies:
    share: float  # of the copy's rows that equal a training row
    natural: float  # the same of held-out rows, or without any, of training rows that equal another
    allowed: float  # the most that a copy which remembers nothing may show


@dataclass(frozen=True)
class Utility:
    metric: str
    real: float
    synthetic: float
    chance: float


@dataclass(frozen=True)
class Bar:
    label: str
    is_value: bool  # false for a word of ours, such as "empty"
    real: float  # share of the rows
    synthetic: float


@dataclass(frozen=True)
class Histogram:
    real: list[float]  # share of the rows in each bin
    synthetic: list[float]
    ticks: list[tuple[int, str]]  # a label, and the bin that starts there


@dataclass(frozen=True)
class Spread:
    """A column's rows, real and synthetic. Each is in one bar or one bin."""

    column: str
    bars: list[Bar]
    histogram: Histogram | None


@dataclass(frozen=True)
class Pairs:
    worst: list[Figure]
    mean_error: float
    real_links: Array  # (columns, columns): rank correlation, or Cramér's V where one is a category
    synthetic_links: Array


@dataclass(frozen=True)
class Fidelity:
    shapes: list[Figure]  # for each column
    spreads: list[Spread]
    pairs: Pairs | None  # None for a single column
    detection: Figure
    utility: Utility | None


@dataclass(frozen=True)
class Quality:
    rows: int
    train_rows: int
    holdout_rows: int
    target: str | None
    steered: bool
    min_category_count: int
    violations: dict[str, int]  # for each rule that is broken, the rows that break it
    real_identities: dict[str, int]  # for each key, personal or text column, the copy's cells that hold a real value
    copies: Copies | None  # None where every column is invented
    membership: Figure | None
    fidelity: Fidelity | None  # None where there are too few rows to compare

    @property
    def headline(self) -> dict[str, float]:
        """The figures worth following from run to run, but for those that could not be measured."""
        figures = {
            "exact_copies": self.copies.share if self.copies else None,
            "membership_auc": self.membership.value if self.membership else None,
        }
        if fidelity := self.fidelity:
            figures["detection_auc"] = fidelity.detection.value
            figures["shape_error"] = fmean(shape.value for shape in fidelity.shapes)
            figures["pair_error"] = fidelity.pairs.mean_error if fidelity.pairs else None
            if fidelity.utility:
                figures |= {"utility": fidelity.utility.synthetic, "utility_real": fidelity.utility.real}
        return {name: round(value, 4) for name, value in figures.items() if value is not None}
