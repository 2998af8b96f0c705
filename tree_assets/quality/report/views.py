"""What the page shows first, and how it writes a figure."""

from dataclasses import dataclass

import numpy as np

from tree_assets.quality.measures import Fidelity, Figure, Pairs, Spread
from tree_assets.quality.verdict import Verdict
from tree_assets.quality.wording import number, percent

ALL_SHOWN_UP_TO = 24  # columns; of a wider table, those that differ most come first and the rest are folded
SHOWN_OF_MANY = 12
MAX_LINKED = 20

_COUNTS = ("column_drift", "copy_rules", "identities")
_SCORES = ("utility", "baseline")


@dataclass(frozen=True)
class Links:
    names: list[str]
    real: np.ndarray
    synthetic: np.ndarray


def figure_of(verdict: Verdict, value: float | None) -> str:
    """A check's figure or threshold, in the check's own unit."""
    if value is None:
        return ""
    if verdict.name in _COUNTS:
        return f"{value:,.0f}"
    return number(value) if verdict.name in _SCORES else percent(value) if value < 0.1 else f"{value:.1%}"


def standing(verdict: Verdict) -> str:
    return "blocked" if verdict.blocks else "warning" if verdict.status == "failed" else verdict.status


def cards(fidelity: Fidelity) -> tuple[list[tuple[Spread, Figure]], list[tuple[Spread, Figure]]]:
    """Each column's chart and error: those to show, and those to fold away."""
    columns = list(zip(fidelity.spreads, fidelity.shapes, strict=True))
    if len(columns) <= ALL_SHOWN_UP_TO:
        return columns, []
    worst = np.argsort([-shape.value for shape in fidelity.shapes], kind="stable")[:SHOWN_OF_MANY]
    return [columns[place] for place in worst], [column for place, column in enumerate(columns) if place not in worst]


def strongest_links(pairs: Pairs, spreads: list[Spread]) -> Links:
    """The columns that are most tied to another, on either side, in the table's order."""
    real, synthetic = pairs.real_links, pairs.synthetic_links
    strengths = (np.maximum(np.abs(real), np.abs(synthetic)) - np.eye(len(real))).max(axis=1)
    kept = np.sort(np.argsort(-strengths, kind="stable")[:MAX_LINKED])
    among = np.ix_(kept, kept)
    return Links([spreads[place].column for place in kept], real[among], synthetic[among])
