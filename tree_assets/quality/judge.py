"""From measures and thresholds to verdicts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tree_assets.quality.thresholds import Thresholds
from tree_assets.quality.verdict import Verdict, at_most, skipped
from tree_assets.quality.wording import NAMES_SHOWN, listed, number, percent, several

if TYPE_CHECKING:
    from tree_assets.quality.measures import Fidelity, Figure, Quality
    from tree_assets.quality.scores import Scores

# What a good copy of an endless table may show. A default threshold is this plus what luck may add.
MEMBERSHIP_AUC = 0.53
SHAPE_ERROR = 0.05
PAIR_ERROR = 0.08
DETECTION_AUC = 0.75
UTILITY_LOSS = 0.05

_ALL_INVENTED = "every column is invented"
_NO_HOLDOUT = "it needs held-out rows, and holdout is 0"


def judge_source(bad_share: float, max_bad_rows: float, problem: str | None = None) -> Verdict:
    """`problem` is the message of a failed validation."""
    fine = f"{percent(bad_share)} of the rows broke them, and were dropped." if bad_share else "No row breaks them."
    return Verdict("source_rules", "failed" if problem else "passed", problem or fine, bad_share, max_bad_rows)


def judge_copy(quality: Quality, thresholds: Thresholds) -> list[Verdict]:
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
        worst_of("shapes", fidelity.shapes, thresholds.max_shape_error, SHAPE_ERROR),
        worst_of("pairs", fidelity.pairs.worst if fidelity.pairs else [], thresholds.max_pair_error, PAIR_ERROR),
        _detection(fidelity.detection, thresholds.max_detection_auc),
        _utility(quality, fidelity, thresholds.max_utility_loss),
    ]


def judge_predictions(scores: Scores) -> list[Verdict]:
    """They fail only if the whole interval of the difference lies on the worse side."""
    metric = scores.headline
    if metric.difference is None or metric.low is None or metric.high is None:
        return [skipped("baseline", f"{metric.label} is undefined on these test rows")]
    loss = 0 - metric.difference if metric.higher_is_better else metric.difference  # a minus sign alone would give -0
    least_loss = -metric.high if metric.higher_is_better else metric.low
    summary = f"The test {metric.label} is {number(metric.ensemble)}, and the plain model's {number(metric.baseline)}."
    return [at_most("baseline", loss, loss - least_loss, summary)]


def limit(chosen: float | None, base: float, chance: float) -> float:
    return base + chance if chosen is None else chosen


def worst_of(name: str, figures: list[Figure], chosen: float | None, base: float) -> Verdict:
    """The verdict on the column, or pair of columns, whose share of misplaced rows is furthest above its limit."""
    if not figures:
        return skipped(name, "there are too few columns to compare")
    worst = max(figures, key=lambda figure: figure.value - limit(chosen, base, figure.chance))
    columns = listed(worst.columns, " with ")
    summary = f"The worst is {columns}, where {percent(worst.value)} of the rows would have to change to match."
    return at_most(name, worst.value, limit(chosen, base, worst.chance), summary)


def _rules(violations: dict[str, int]) -> Verdict:
    broken = [f"Broken in {several(rows, 'row')}: {rule}." for rule, rows in violations.items()][:NAMES_SHOWN]
    return at_most("copy_rules", sum(violations.values()), 0, " ".join(broken) or "No row breaks them.")


def _exact_copies(quality: Quality, chosen: float | None) -> Verdict:
    if not (copies := quality.copies):
        return skipped("exact_copies", _ALL_INVENTED)
    others = "of the held-out rows do" if quality.holdout_rows else "of the training rows equal another"
    summary = f"{percent(copies.share)} of the copy's rows equal a training row; {percent(copies.natural)} {others}."
    return at_most("exact_copies", copies.share, limit(chosen, 0, copies.allowed), summary)


def _membership(quality: Quality, chosen: float | None) -> Verdict:
    if not (attack := quality.membership):
        few = "too few rows were held out" if quality.holdout_rows else _NO_HOLDOUT
        return skipped("membership", few if quality.copies else _ALL_INVENTED)
    summary = (
        "Given the copy and two real rows, only one of which it was made from, "
        f"an attacker picks that one {attack.value:.0%} of the time. A coin gets 50%."
    )
    return at_most("membership", attack.value, limit(chosen, MEMBERSHIP_AUC, attack.chance), summary)


def _identities(found: dict[str, int]) -> Verdict:
    leaks = [f"{name!r} holds a real value in {several(count, 'row')}." for name, count in found.items() if count]
    fine = f"No value of {listed(list(found))} is a real one." if found else "The table has no such column."
    return at_most("identities", sum(found.values()), 0, " ".join(leaks) or fine)


def _detection(found: Figure, chosen: float | None) -> Verdict:
    threshold = limit(chosen, DETECTION_AUC, found.chance)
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
    return at_most("utility", found.real - found.synthetic, limit(chosen, UTILITY_LOSS, found.chance), summary)
