"""The checks of what the copy gives away."""

from dataclasses import replace
from functools import partial

from tree_assets.quality.checks.decide import decide
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, at_most, inapplicable, skipped
from tree_assets.quality.estimates import Estimate
from tree_assets.quality.measures import Quality, Scan
from tree_assets.quality.wording import ALL_INVENTED, NAMES_SHOWN, NO_HOLDOUT, counted, listed, percent, points

_WIDEST_MATCH_MARGIN = 0.25  # a rate further above what chance explains has not passed, whatever the default limit
_SUCCESSES = {
    "exact_values": "A value of {column} that no other record has is in the copy",
    "singling_out": "A description taken from the copy fits one record and no other",
    "linkability": "The copy joins one half of a record's columns to the other half",
    "inference": "Knowing the other columns, an attacker guesses {column} from the copy",
}


def check_privacy(quality: Quality, thresholds: Thresholds) -> list[Verdict]:
    """Give the verdict of each privacy check of a table."""
    return [
        _exact_copies(quality, thresholds.max_exact_copies),
        *(_attack(name, quality, thresholds) for name in ("membership", "moments", *_SUCCESSES)),
    ]


def check_scan(scan: Scan | None) -> Verdict:
    """The verdict on the search for real values in all that would be published."""
    if scan is None:
        return skipped("identities", "the copy was not searched")
    if not (scan.cells or scan.statements):
        return inapplicable("identities", "the table holds only numbers and times")
    found = [
        f"{counted(leak.count, 'real value')}{f' of {leak.origin}' * bool(leak.origin)} would be in {leak.place}."
        for leak in scan.leaks
    ]
    searched = f"the copy's {counted(scan.cells, 'cell')} of text" + ", its schema" * bool(scan.statements)
    clean = f"No personal, secret or rare value is in {searched} or the report."
    return at_most("identities", sum(leak.count for leak in scan.leaks), 0, " ".join(found[:NAMES_SHOWN]) or clean)


def _exact_copies(quality: Quality, chosen: float | None) -> Verdict:
    if not (copies := quality.copies):
        return inapplicable("exact_copies", ALL_INVENTED)
    others = "of the held-out rows do" if quality.holdout_rows else "of the training rows equal another"
    summary = f"{percent(copies.rate)} of the copy's rows equal a training row; {percent(copies.control)} {others}."
    if copies.held_out:
        summary += f" {percent(copies.held_out)} equal a held-out row, which can only be chance."
    verdict = at_most(
        "exact_copies", copies.rate, copies.limit if chosen is None else chosen, summary, chosen is not None
    )
    if (
        verdict.status == "passed"
        and chosen is None
        and min(copies.excess, copies.rate - copies.control) > _WIDEST_MATCH_MARGIN
    ):
        return replace(verdict, status="undecided", summary=f"{summary} With so few rows, that gap could be chance.")
    return verdict


def _attack(name: str, quality: Quality, thresholds: Thresholds) -> Verdict:
    if not quality.copies:
        return inapplicable(name, ALL_INVENTED)
    if not quality.attacks:
        few = f"too few {'entities' if quality.entity else 'rows'} were held out"
        return skipped(name, few if quality.holdout_rows else NO_HOLDOUT)
    if not (estimates := quality.attacks.get(name)):
        reason = "it needs two modelled columns" if estimates is None else "no sensitive column is modelled"
        return inapplicable(name, reason)
    return decide(name, estimates, thresholds, partial(_describe, name))


def _describe(name: str, attack: Estimate) -> str:
    (low, high), over = attack.interval, f", over {attack.fits} fits" * (attack.fits > 1)
    if name not in _SUCCESSES:
        known = "the copy" if name == "membership" else "the copy, the source's averages and correlations,"
        return (
            f"Given {known} and two real records, only one of which it was made from, an attacker picks that one "
            f"{attack.value:.0%} of the time (95% interval: {low:.0%} to {high:.0%}{over}). A coin gets 50%."
        ) + " That is the better of two attacks: on single rows, and on whole histories." * (attack.tests > 1)
    members = min(max(attack.control + attack.value, 0), 1)
    success = _SUCCESSES[name].format(column=listed(attack.columns))
    worst = f" That is the largest gap among {attack.tests} columns." if attack.tests > 1 else ""
    return (
        f"{success} for {percent(members)} of the records that it was made from, and for "
        f"{percent(attack.control)} of those held out: a gap of {points(attack.value)} points "
        f"(95% interval: {points(low)} to {points(high)}{over}).{worst}"
    )
