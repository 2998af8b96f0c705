"""What several stages of discovery need to know of a table's columns."""

from dataclasses import dataclass
from typing import Self

from tree_assets.rules.tree import Expression, call
from tree_assets.tables.constraints.discovery import calendars, pairs
from tree_assets.tables.constraints.discovery.sample import Evidence

_MAX_TIES = 60


@dataclass(frozen=True)
class Survey:
    """The columns that have a role of their own. Dates are expressions, and the others are names."""

    clocks: list[str]
    split_dates: list[tuple[Expression, Expression, Expression]]
    composed_dates: list[Expression]  # These are the split dates that have a year.
    dates: list[Expression]  # These are the date columns, and then the composed dates.
    ties: list[tuple[str, str]]

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        split = calendars.split_dates(evidence)
        composed = [call("date", *parts) for parts in split if parts[0] != calendars.LEAP_YEAR]
        dates, ties = [*calendars.date_columns(evidence.full), *composed], list(pairs.ties(evidence.search))
        return cls(calendars.clock_columns(evidence.full), split, composed, dates, ties[:_MAX_TIES])
