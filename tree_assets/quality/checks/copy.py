"""The checks of the synthetic copy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, at_most, check_columns, limit, skipped
from tree_assets.quality.wording import NAMES_SHOWN, counted, listed, percent

if TYPE_CHECKING:
    from tree_assets.quality.measures import Estimate, Fidelity, Quality

# What a good copy may show without sampling error. A default threshold is this plus the margin.
MEMBERSHIP_AUC = 0.53
SHAPE_ERROR = 0.05
PAIR_ERROR = 0.08
DETECTION_AUC = 0.75
UTILITY_LOSS = 0.05

_ALL_INVENTED = "every column is invented"
_NO_HOLDOUT = "it needs held-out rows, and holdout is 0"


def check_copy(quality: Quality, thresholds: Thresholds) -> list[Verdict]:
    """The verdict of each check of the copy, the blocking ones first."""
    blocking = [
        _rules(quality.violations),
        _exact_copies(quality, thresholds.max_exact_copies),
        _membership(quality, thresholds.max_membership_auc),
        _identities(quality.real_identities),
    ]
    if not (fidelity := quality.fidelity):
        reason = "there are too few rows to compare" if quality.copies else _ALL_INVENTED
        return blocking + [skipped(name, reason) for name in ("shapes", "pairs", "detection", "utility")]
    return [
        *blocking,
        check_columns("shapes", fidelity.marginals, thresholds.max_shape_error, SHAPE_ERROR),
        check_columns("pairs", fidelity.pairs.worst if fidelity.pairs else [], thresholds.max_pair_error, PAIR_ERROR),
        _detection(fidelity.detection, thresholds.max_detection_auc),
        _utility(quality, fidelity, thresholds.max_utility_loss),
    ]


def _rules(violations: dict[str, int]) -> Verdict:
    broken = [f"Broken in {counted(rows, 'row')}: {rule}." for rule, rows in violations.items()][:NAMES_SHOWN]
    return at_most("copy_rules", sum(violations.values()), 0, " ".join(broken) or "No row breaks them.")


def _exact_copies(quality: Quality, chosen: float | None) -> Verdict:
    if not (copies := quality.copies):
        return skipped("exact_copies", _ALL_INVENTED)
    others = "of the held-out rows do" if quality.holdout_rows else "of the training rows equal another"
    summary = f"{percent(copies.rate)} of the copy's rows equal a training row; {percent(copies.control)} {others}."
    return at_most("exact_copies", copies.rate, limit(chosen, 0, copies.limit), summary)


def _membership(quality: Quality, chosen: float | None) -> Verdict:
    if not (attack := quality.membership):
        few = "too few rows were held out" if quality.holdout_rows else _NO_HOLDOUT
        return skipped("membership", few if quality.copies else _ALL_INVENTED)
    summary = (
        "Given the copy and two real rows, only one of which it was made from, "
        f"an attacker picks that one {attack.value:.0%} of the time. A coin gets 50%."
    )
    return at_most("membership", attack.value, limit(chosen, MEMBERSHIP_AUC, attack.margin), summary)


def _identities(found: dict[str, int]) -> Verdict:
    leaks = [f"{name!r} holds a real value in {counted(count, 'row')}." for name, count in found.items() if count]
    fine = f"No value of {listed(list(found))} is a real one." if found else "The table has no such column."
    return at_most("identities", sum(found.values()), 0, " ".join(leaks) or fine)


def _detection(found: Estimate, chosen: float | None) -> Verdict:
    threshold = limit(chosen, DETECTION_AUC, found.margin)
    summary = f"Given a real row and a synthetic one, a classifier picks the real one {found.value:.0%} of the time."
    hint = f" It leans most on {listed(found.columns)}." if found.value > threshold and found.columns else ""
    return at_most("detection", found.value, threshold, f"{summary} A coin gets 50%.{hint}")


def _utility(quality: Quality, fidelity: Fidelity, chosen: float | None) -> Verdict:
    if not (found := fidelity.utility):
        cause = "too few held-out rows differ in the target, or no other column is there to learn from"
        cause = cause if quality.holdout_rows else _NO_HOLDOUT
        return skipped("utility", cause if quality.target else "the table has no target")
    summary = (
        f"Predicting {quality.target!r} for held-out rows, a model trained on the copy has an {found.metric} of "
        f"{found.synthetic:.3f}, and one trained on real rows {found.real:.3f}. 1 is perfect."
    )
    return at_most("utility", found.real - found.synthetic, limit(chosen, UTILITY_LOSS, found.margin), summary)
