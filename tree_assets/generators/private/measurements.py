"""All that leaves the curator, as a record. Whatever is computed from it keeps the guarantee."""

from dataclasses import dataclass, field

from tree_assets.generators.private.noise import Charge
from tree_assets.generators.private.questions import Variable
from tree_assets.schema.options import Kind


@dataclass(frozen=True)
class Scope:
    """A key stays within the key `columns` of the ancestor `table`. Each of its bins has one of `bins`, and a rank."""

    table: str
    columns: tuple[str, ...]
    bins: list[int]
    ranks: list[int]


@dataclass(frozen=True)
class Attribute:
    """A variable, with its noisy histogram.

    Attributes
    ----------
    name : str
        What the report calls it.
    kind : str
        That of the column in the copy. The bins of an invented one tell only whether a cell is empty.
    counts, variances : list of float
        The noisy count of each bin in subjects, and the variance of its noise. Both are empty if none was measured.
    shares : list of float
        The fraction of the rows in each bin, with the noise taken out as far as it can be.
    groupings : list of list of int
        The group of each bin, from the finest grouping to the coarsest. Each merges groups of the one before.
    form : str
        The commonest form of its cells, if that was measured.
    is_open : bool
        Whether its labels were found, so that the column may have others.
    is_drawn : bool
        Whether the mixture draws it. Otherwise it follows from other attributes, and serves only as context.
    """

    name: str
    kind: Kind
    variable: Variable
    counts: list[float]
    variances: list[float]
    shares: list[float]
    groupings: list[list[int]]
    form: str = ""
    is_open: bool = False
    is_drawn: bool = True
    scope: Scope | None = None


@dataclass(frozen=True)
class Slot:
    """An attribute of a row or of its ancestor in `table`, or of the sibling before it."""

    table: str
    attribute: int
    is_previous: bool = False


@dataclass(frozen=True)
class Marginal:
    """A noisy histogram of some slots, each in one of its groupings."""

    slots: list[Slot]
    groupings: list[int]
    counts: list[float]
    scale: float  # of the noise


@dataclass(frozen=True)
class TableMeasurements:
    """What was measured of one table. Up to `bound` rows of a subject count in full, and more share that weight."""

    bound: int
    total: float  # the weight of all its rows, in subjects
    attributes: list[Attribute]
    marginals: list[Marginal] = field(default_factory=list)


@dataclass(frozen=True)
class Measurements:
    """The answers for each table, and what each question cost."""

    epsilon: float
    delta: float
    tables: dict[str, TableMeasurements]
    charges: list[Charge]
