"""The checks of how closely the copy follows the real rows. They only warn."""

from dataclasses import replace

from tree_assets.core.errors import NAMES_SHOWN, counted, listed
from tree_assets.quality.checks.catalogue import CHECKS
from tree_assets.quality.checks.decide import check_distances, decide, limit
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, inapplicable, skipped
from tree_assets.quality.estimates import Estimate
from tree_assets.quality.measures import Quality, Utility
from tree_assets.quality.wording import ALL_INVENTED, NO_HOLDOUT, percent

_NAMES = ("shapes", "pairs", "detection", "utility")


def check_fidelity(quality: Quality, thresholds: Thresholds) -> list[Verdict]:
    """The verdict of each check that compares the copy with a sample of the real rows."""
    if not quality.copies:
        return [inapplicable(name, ALL_INVENTED) for name in _NAMES]
    if not (fidelity := quality.fidelity):
        return [skipped(name, "there are too few rows to compare") for name in _NAMES]
    return [
        check_distances("shapes", fidelity.marginals, thresholds),
        check_distances("pairs", fidelity.pairs.worst if fidelity.pairs else [], thresholds),
        decide("detection", [fidelity.detection], thresholds, _describe_detection),
        _utility(quality, fidelity.utility, thresholds),
    ]


def check_invariants(invariants: dict[str, Estimate], thresholds: Thresholds) -> Verdict:
    """The verdict on what the real rows obey. It names each invariant that the copy breaks too often."""
    if not invariants:
        return inapplicable("invariants", "no formula, bound or condition was found in the real rows")
    broken = [
        f"{text}, in {percent(excess.control + excess.value)} of its rows and {percent(excess.control)} of real ones"
        for text, excess in sorted(invariants.items(), key=lambda item: -item[1].value)
        if excess.value > limit("invariants", excess, thresholds)
    ]
    summary = f"The real rows obey {counted(len(invariants), 'pattern')}, and so does the copy."
    if broken:
        more = f"; and {len(broken) - NAMES_SHOWN} more" if len(broken) > NAMES_SHOWN else ""
        summary = f"The copy breaks these patterns: {'; '.join(broken[:NAMES_SHOWN])}{more}."
    named = [replace(excess, columns=[text]) for text, excess in invariants.items()]
    return decide("invariants", named, thresholds, lambda _: summary)


def _describe_detection(auc: Estimate) -> str:
    summary = f"Given a real row and a synthetic one, a classifier picks the real one {auc.value:.0%} of the time."
    telling = auc.value > CHECKS["detection"].tolerance and auc.columns
    return f"{summary} A coin gets 50%." + (
        f" The copy is given away most by {listed(auc.columns)}." if telling else ""
    )


def _utility(quality: Quality, utility: Utility | None, thresholds: Thresholds) -> Verdict:
    if not quality.target:
        return inapplicable("utility", "the table has no target")
    if not utility:
        cause = "too few held-out rows differ in the target, or no other column is there to learn from"
        return skipped("utility", cause if quality.holdout_rows else NO_HOLDOUT)
    summary = (
        f"Two models were tested on predicting {quality.target!r}. The one trained on the copy has an {utility.metric} "
        f"of {utility.synthetic:.3f}, and the one trained on real rows {utility.real:.3f}. 1 is perfect."
    )
    return decide("utility", [utility.loss], thresholds, lambda _: summary)
