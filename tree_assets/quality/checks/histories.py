"""The check of how the copy's histories unfold. It only warns."""

from dataclasses import replace

from tree_assets.quality.checks.decide import decide
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, inapplicable
from tree_assets.quality.measures import Dynamic
from tree_assets.quality.wording import percent


def check_histories(dynamics: list[Dynamic], thresholds: Thresholds) -> Verdict:
    """The verdict on the worst of the lengths, the gaps, the transitions and the autocorrelations."""
    if not dynamics:
        return inapplicable("histories", "the copy has no histories, which need `entity` or `order_by`")
    errors = [replace(dynamic.error, tests=len(dynamics)) for dynamic in dynamics]
    return decide("histories", errors, thresholds, lambda worst: _describe(dynamics[errors.index(worst)]))


def _describe(worst: Dynamic) -> str:
    if worst.measure == "autocorrelation":
        return (
            f"The worst is {worst.column!r}, whose correlation from one row to the next is {worst.synthetic:.2f} "
            f"in the copy and {worst.real:.2f} in the real rows."
        )
    subject = {
        "length": "the number of rows in a history",
        "gap": f"the gap in {worst.column!r} from one row to the next",
        "transitions": f"how {worst.column!r} changes from one row to the next",
    }[worst.measure]
    return f"The worst is {subject}, where {percent(worst.error.value)} would have to change to match."
