"""What a check found."""

from dataclasses import dataclass
from typing import Literal

from tree_assets.quality.thresholds import CHECKS, Check


@dataclass(frozen=True)
class Verdict:
    name: str
    status: Literal["passed", "failed", "skipped"]
    summary: str  # plain text, which may hold users' column names and values
    figure: float | None = None
    threshold: float | None = None  # the highest figure that passes

    @property
    def check(self) -> Check:
        return CHECKS[self.name]

    @property
    def passed(self) -> bool:
        """A check that did not run stops nothing."""
        return self.status != "failed"

    @property
    def blocks(self) -> bool:
        return self.check.blocking and not self.passed


def at_most(name: str, figure: float, threshold: float, summary: str) -> Verdict:
    return Verdict(name, "passed" if figure <= threshold else "failed", summary, float(figure), float(threshold))


def skipped(name: str, reason: str) -> Verdict:
    return Verdict(name, "skipped", f"Did not run: {reason}.")
