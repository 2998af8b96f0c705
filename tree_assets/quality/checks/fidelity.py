"""The checks of how closely the copy follows the real rows. They only warn."""

import re
from dataclasses import replace

from tree_assets.core.errors import NAMES_SHOWN, TreeAssetsError, counted, listed
from tree_assets.quality.checks.catalogue import CHECKS
from tree_assets.quality.checks.decide import check_distances, decide, limit
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, inapplicable, skipped
from tree_assets.quality.estimates import Estimate
from tree_assets.quality.measures import Quality, Utility
from tree_assets.quality.wording import ALL_INVENTED, NO_HOLDOUT, is_route, percent
from tree_assets.rules.parser import parse_rule

_NAMES = ("shapes", "pairs", "detection", "utility")
_COIN = 0.5
_MOST_FOR_ASSERT = 0.1  # of the rows. An `assert` may have to remove them, and the run stops if it removes more.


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
    named = sorted((replace(each, label=text) for text, each in invariants.items()), key=lambda each: -each.value)
    failing = [each for each in named if each.value > limit("invariants", each, thresholds)]
    broken = [
        f"{each.label}, in {percent(each.control + each.value)} of its rows and {percent(each.control)} of real ones"
        for each in failing
    ]
    kept = "The copy breaks some, each within its limit." if named[0].value > 0 else "So does the copy."
    summary = f"The real rows obey {counted(len(invariants), 'pattern')}. {kept}"
    if broken:
        more = f"; and {len(broken) - NAMES_SHOWN} more" if len(broken) > NAMES_SHOWN else ""
        summary = f"The copy breaks these patterns: {'; '.join(broken[:NAMES_SHOWN])}{more}."
    advice = _mending(failing[0], "the first pattern" if failing[1:] else "the pattern") if failing else ""
    return replace(decide("invariants", named, thresholds, lambda _: summary), advice=advice)


def _mending(pattern: Estimate, which: str) -> str:
    """Say what can be done about a broken pattern. Not all can be declared, and not all can be ignored."""
    if form := _declared_as(pattern.label):
        real = " Some real rows break it too, so set `max_bad_rows` to drop them." * (pattern.control > 0)
        mending = f"Declare {which} under `rules`, {form}, so that every row obeys it.{real}"
    elif not pattern.control and pattern.value <= _MOST_FOR_ASSERT:
        query = "`- assert: <a select of the rows that break it>`"
        mending = f"The rule language cannot state {which}, but SQL can: add {query} under `rules`."
    else:
        script = "mend the rows in its database with a script: `after`, under `to`"
        mending = f"No rule can make the copy obey {which}. If an application needs it, {script}."
    ignoring = " If it does not matter, add `- ignore: <the pattern as printed>` under the table's `rules`."
    return mending + ignoring * (not is_route(pattern.label))


def _declared_as(pattern: str) -> str:
    """The form in which `rules` takes a pattern. It is empty if there is none."""
    if pattern.startswith("unique ["):
        return "as a `unique` rule"
    if re.fullmatch(r"(?!if ).+ == lookup\(.+\)", pattern):
        return "as a `combination` of its columns if they are all categories"
    try:
        parse_rule(pattern)
    except TreeAssetsError:
        return ""
    return "as it is printed"


def _describe_detection(auc: Estimate) -> str:
    summary = f"Given a real row and a synthetic one, a classifier picks the real one {auc.value:.0%} of the time."
    telling = auc.value > CHECKS["detection"].tolerance and auc.columns
    coin = "A coin gets 50%" + ", and less than that also means that it cannot tell" * (auc.value < _COIN)
    return f"{summary} {coin}." + (f" The copy is given away most by {listed(auc.columns)}." if telling else "")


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
