"""From estimates to a verdict, by two one-sided tests.

A check fails if an estimate is above its tolerance by more than sampling error explains. It passes if, besides, every
95% interval lies below its ceiling. Otherwise there are too few rows to tell, and it is undecided.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tree_assets.core.errors import listed
from tree_assets.quality.checks.catalogue import CHECKS, Check
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Excess, Verdict, at_most, inapplicable
from tree_assets.quality.estimates import BLOCKING_ALPHA, WARNING_ALPHA, Estimate
from tree_assets.quality.wording import percent, told_apart


def margin(check: Check, estimate: Estimate) -> float:
    """What sampling error may add to the estimate, at the check's significance level."""
    return estimate.margin(BLOCKING_ALPHA if check.blocking else WARNING_ALPHA)


def limit(name: str, estimate: Estimate, thresholds: Thresholds) -> float:
    """The threshold that the user set, or else the check's tolerance plus the estimate's allowance and margin."""
    check, chosen = CHECKS[name], thresholds.chosen(CHECKS[name])
    return check.tolerance + estimate.allowance + margin(check, estimate) if chosen is None else chosen


def decide(
    name: str, estimates: Sequence[Estimate], thresholds: Thresholds, describe: Callable[[Estimate], str]
) -> Verdict:
    """The verdict on the largest of the estimates that fail or, if none does, on the largest of all."""
    check, chosen = CHECKS[name], thresholds.chosen(CHECKS[name])
    worst = max(estimates, key=lambda estimate: (estimate.value > limit(name, estimate, thresholds), estimate.value))
    verdict = at_most(name, worst.value, limit(name, worst, thresholds), describe(worst), chosen is not None)
    excesses = [_excess(each, limit(name, each, thresholds)) for each in estimates]
    if verdict.status == "failed":
        return replace(verdict, excesses=tuple(each for each in excesses if each.names and each.figure > each.limit))
    bounds = [(_highest(check, each), max(check.ceiling + each.allowance, chosen or 0)) for each in estimates]
    if bound := max(((high, ceiling) for high, ceiling in bounds if high > ceiling), default=None):
        high, ceiling = told_apart(*bound, check.unit)
        why = f"Too few rows make this figure uncertain: it could be up to {high}, and a pass needs under {ceiling}."
        return replace(verdict, status="undecided", summary=f"{verdict.summary} {why}", bound=bound)
    # With few rows, the margin takes the limit past the ceiling, or even past 100%. The ceiling is then what decides.
    bound = max(bounds)
    return replace(verdict, bound=bound) if limit(name, worst, thresholds) > bound[1] else verdict


def _highest(check: Check, estimate: Estimate) -> float:
    """How high the true figure could be. Two sets of rows that are alike have not drifted, however few they are."""
    return estimate.value if check.is_drift and estimate.value <= check.tolerance else estimate.interval[1]


def _excess(estimate: Estimate, allowed: float) -> Excess:
    columns = list(estimate.columns)
    return Excess([estimate.label] if estimate.label else columns, estimate.value, allowed, columns=columns)


def check_distances(name: str, distances: Sequence[Estimate], thresholds: Thresholds) -> Verdict:
    """The verdict on the distances between distributions of columns, or of pairs of them."""
    if not distances:
        return inapplicable(name, "there are too few columns to compare")
    largest = max(distance.value for distance in distances)

    def describe(worst: Estimate) -> str:
        among = "" if worst.value == largest else " of those over their limit"
        what = f"pair{among}" if len(worst.columns) > 1 else f"column{among}"
        columns, rows = listed(worst.columns, " and "), percent(worst.value)
        return f"The worst {what} is {columns}: the two distributions are {rows} apart, where 0% is identical."

    return decide(name, distances, thresholds, describe)
