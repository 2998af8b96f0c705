"""What the page shows first, and how it writes a figure."""

from dataclasses import dataclass

import numpy as np

from tree_assets.quality.checks.verdict import Verdict
from tree_assets.quality.measures import Distribution, Estimate, Fidelity, Pairs
from tree_assets.quality.wording import number, percent

ALL_SHOWN_UP_TO = 24  # columns; of a wider table, those that differ most come first and the rest are folded
SHOWN_OF_MANY = 12
MAX_ASSOCIATED = 20

_COUNTS = ("column_drift", "copy_rules", "identities")
_SCORES = ("utility", "baseline")


@dataclass(frozen=True)
class Associations:
    """The association matrices of some columns."""

    names: list[str]
    real: np.ndarray
    synthetic: np.ndarray


def formatted(verdict: Verdict, value: float | None) -> str:
    """A check's figure or threshold, in the check's own unit."""
    if value is None:
        return ""
    if verdict.name in _COUNTS:
        return f"{value:,.0f}"
    return number(value) if verdict.name in _SCORES else percent(value) if value < 0.1 else f"{value:.1%}"


def outcome(verdict: Verdict) -> str:
    """The word on a verdict's badge, which is its CSS class too."""
    return "blocked" if verdict.blocks else "warning" if verdict.status == "failed" else verdict.status


def cards(fidelity: Fidelity) -> tuple[list[tuple[Distribution, Estimate]], list[tuple[Distribution, Estimate]]]:
    """Each column's chart and error: those to show, and those to fold away."""
    columns = list(zip(fidelity.distributions, fidelity.marginals, strict=True))
    if len(columns) <= ALL_SHOWN_UP_TO:
        return columns, []
    worst = np.argsort([-error.value for error in fidelity.marginals], kind="stable")[:SHOWN_OF_MANY]
    return [columns[index] for index in worst], [column for index, column in enumerate(columns) if index not in worst]


def strongest_associations(pairs: Pairs, distributions: list[Distribution]) -> Associations:
    """The columns that are most associated with another, on either side, in the table's order."""
    real, synthetic = pairs.real_associations, pairs.synthetic_associations
    strengths = (np.maximum(np.abs(real), np.abs(synthetic)) - np.eye(len(real))).max(axis=1)
    kept = np.sort(np.argsort(-strengths, kind="stable")[:MAX_ASSOCIATED])
    among = np.ix_(kept, kept)
    return Associations([distributions[index].column for index in kept], real[among], synthetic[among])
