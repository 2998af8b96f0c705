"""What a check found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from tree_assets.quality.checks.catalogue import CHECKS, Check
from tree_assets.quality.wording import listed, percent

if TYPE_CHECKING:
    from tree_assets.quality.measures import Estimate


@dataclass(frozen=True)
class Verdict:
    """The result of one check."""

    name: str
    status: Literal["passed", "failed", "skipped"]
    summary: str  # plain text, which may hold users' column names and values
    figure: float | None = None
    threshold: float | None = None  # the highest figure that passes

    @property
    def check(self) -> Check:
        """The check that it is a result of."""
        return CHECKS[self.name]

    @property
    def passed(self) -> bool:
        """A check that did not run stops nothing."""
        return self.status != "failed"

    @property
    def blocks(self) -> bool:
        """Whether it stops the run."""
        return self.check.blocking and not self.passed


def at_most(name: str, figure: float, threshold: float, summary: str) -> Verdict:
    """A verdict that passes if `figure` is at most `threshold`."""
    return Verdict(name, "passed" if figure <= threshold else "failed", summary, float(figure), float(threshold))


def skipped(name: str, reason: str) -> Verdict:
    """The verdict of a check that did not run."""
    return Verdict(name, "skipped", f"Did not run: {reason}.")


def limit(chosen: float | None, base: float, margin: float) -> float:
    """The threshold that the user chose, or else `base` plus the margin of sampling error."""
    return base + margin if chosen is None else chosen


def check_columns(name: str, errors: list[Estimate], chosen: float | None, base: float) -> Verdict:
    """The verdict on the column, or pair of columns, whose error is furthest above its limit."""
    if not errors:
        return skipped(name, "there are too few columns to compare")
    worst = max(errors, key=lambda error: error.value - limit(chosen, base, error.margin))
    columns = listed(worst.columns, " with ")
    summary = f"The worst is {columns}, where {percent(worst.value)} of the rows would have to change to match."
    return at_most(name, worst.value, limit(chosen, base, worst.margin), summary)
