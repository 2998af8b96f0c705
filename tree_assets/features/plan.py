"""The features that were chosen. With these, new rows get the same ones as the training rows."""

from dataclasses import dataclass
from itertools import dropwhile
from typing import Literal

from tree_assets.features.paths import FeatureOptions, Hop, JoinPath
from tree_assets.features.tables import TableColumns
from tree_assets.schema.kinds.catalogue import MeasuredColumn

Statistic = Literal[
    "value", "category", "age",  # of one row
    "count", "change", "since_last", "since_first",  # of several rows
    "sum", "mean", "min", "max", "lag", "recent", "trend", "share", "last_category",  # of one of their columns
]  # fmt: skip


@dataclass(frozen=True)
class Feature:
    """One statistic of some related rows."""

    name: str
    statistic: Statistic
    column: str | None = None
    window: float | None = None  # how far it looks back: in days, in the units of `time`, or for lags in dates
    category: str | None = None

    @property
    def is_categorical(self) -> bool:
        return self.statistic in ("category", "last_category")


@dataclass(frozen=True)
class Related:
    """The rows at the end of a path, and their features. With an `event`, a row counts from that later date of it."""

    path: JoinPath
    event: str | None
    features: list[Feature]

    @property
    def many(self) -> JoinPath:
        """The path from its first hop to many rows. It is empty if the path leads to one row."""
        return tuple(dropwhile(lambda hop: not hop.is_to_many, self.path))


@dataclass(frozen=True)
class Plan:
    """All that computing the features needs, beside the rows."""

    options: FeatureOptions
    time: MeasuredColumn | None
    own: TableColumns  # of the predicted table
    dates: dict[str, str]  # the column that dates the rows of each table that has one
    now: float  # without `time`, the moment from which every row looks back
    related: list[Related]

    def is_dated(self, hop: Hop) -> bool:
        """Whether the rows of a hop have a date: their own, or that of another parent."""
        return hop.table in self.dates or any(map(self.is_dated, hop.parents))

    @property
    def features(self) -> list[Feature]:
        return [feature for related in self.related for feature in related.features]
