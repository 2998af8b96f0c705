"""The check of how the copy's histories unfold. It only warns."""

from dataclasses import replace

from tree_assets.quality.checks.decide import decide
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, inapplicable
from tree_assets.quality.measures import Dynamic


def check_histories(dynamics: list[Dynamic], thresholds: Thresholds) -> Verdict:
    """The verdict on the worst of the lengths, the gaps, the transitions and the autocorrelations."""
    if not dynamics:
        return inapplicable("histories", "the copy has no histories, which need `entity` or `order_by`")
    errors = [
        replace(
            each.error, columns=[each.column] * (each.measure != "length"), label=_subject(each), tests=len(dynamics)
        )
        for each in dynamics
    ]
    return decide("histories", errors, thresholds, lambda worst: _describe(dynamics[errors.index(worst)]))


def _subject(dynamic: Dynamic) -> str:
    return {
        "length": "the number of rows in a history",
        "gap": f"the gap in {dynamic.column!r} from one row to the next",
        "transitions": f"how {dynamic.column!r} changes from one row to the next",
        "autocorrelation": f"the correlation of {dynamic.column!r} from one row to the next",
    }[dynamic.measure]


def _describe(worst: Dynamic) -> str:
    if worst.measure == "autocorrelation":
        detail = f"It is {worst.synthetic:.2f} in the copy, and {worst.real:.2f} in the real rows."
    else:
        detail = f"That difference is {worst.error.value:.2f}, on a scale from 0 for none to 1."
    return f"The largest difference is in {_subject(worst)}. {detail}"
