"""The checks of what the copy gives away."""

from dataclasses import replace
from functools import partial

from tree_assets.core.errors import NAMES_SHOWN, counted, listed
from tree_assets.quality.checks.catalogue import CHECKS
from tree_assets.quality.checks.decide import decide, limit
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, at_most, inapplicable, skipped
from tree_assets.quality.estimates import Estimate
from tree_assets.quality.measures import Quality, Scan
from tree_assets.quality.wording import ALL_INVENTED, NO_HOLDOUT, percent, points

_WIDEST_MATCH_MARGIN = 0.25  # a rate further above what chance explains has not passed, whatever the default limit
_ATTEMPTS = {
    "exact_values": "An attacker looks in the copy for a value of {column} that only one real record has.",
    "singling_out": "An attacker takes a description from the copy, and tries to make it fit just one real record.",
    "linkability": "An attacker has two halves of a real record's columns, and uses the copy to join them.",
    "inference": "An attacker knows a real record's other columns, and uses the copy to guess {column}.",
}


def check_privacy(quality: Quality, thresholds: Thresholds) -> list[Verdict]:
    """Give the verdict of each privacy check of a table."""
    return [
        _exact_copies(quality, thresholds.max_exact_copies),
        *(_attack(name, quality, thresholds) for name in ("membership", "moments", *_ATTEMPTS)),
    ]


def check_scan(scan: Scan | None, has_public_tables: bool = False) -> Verdict:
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
    clean += (
        " The public tables were not searched: they are real, and so are their values elsewhere." * has_public_tables
    )
    return at_most("identities", sum(leak.count for leak in scan.leaks), 0, " ".join(found[:NAMES_SHOWN]) or clean)


def _exact_copies(quality: Quality, chosen: float | None) -> Verdict:
    if not (copies := quality.copies):
        return inapplicable("exact_copies", ALL_INVENTED)
    others = "held-out real rows do" if quality.holdout_rows else "real rows equal one another"
    labels = " Two rare or invented labels count as equal, which can only raise the figure." * bool(copies.rate)
    summary = (
        f"Rows were compared in {counted(len(copies.columns), 'learned column')} ({listed(copies.columns)}), and not "
        f"in keys or invented columns.{labels} In those columns, "
        f"{percent(copies.rate)} of the copy's rows equal a row that it was made from. {percent(copies.control)} of "
        f"the {others}, which shows how often that happens by chance."
    )
    if copies.held_out:
        summary += (
            f" Besides, {percent(copies.held_out)} of the copy's rows equal only a held-out row, which must be chance."
        )
    verdict = at_most(
        "exact_copies", copies.rate, copies.limit if chosen is None else chosen, summary, chosen is not None
    )
    if (
        verdict.status == "passed"
        and chosen is None
        and min(copies.excess, copies.rate - copies.control) > _WIDEST_MATCH_MARGIN
    ):
        why = f"With so few rows, that gap could be chance. To pass, it must be under {_WIDEST_MATCH_MARGIN:.0%}."
        return replace(verdict, status="undecided", summary=f"{summary} {why}")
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
    return decide(name, estimates, thresholds, partial(_describe, name, thresholds))


def describe_guess(attack: Estimate) -> str:
    """Say how often an attacker tells which of two real records the copy was made from."""
    (low, high), over = attack.interval, f", over {attack.fits} fits" * (attack.fits > 1)
    return (
        f"Only one of the two was used to make the copy, and the attacker picks that one {attack.value:.0%} of the "
        f"time (95% interval: {low:.0%} to {high:.0%}{over}). A coin gets 50%."
    )


def _describe(name: str, thresholds: Thresholds, attack: Estimate) -> str:
    if name not in _ATTEMPTS:
        known = "the copy" if name == "membership" else "the copy, the source's averages and correlations,"
        stronger = " Single rows and whole histories were both attacked, and this is the worse result."
        return f"An attacker is shown {known} and two real records. {describe_guess(attack)}" + stronger * (
            attack.tests > 1
        )
    (low, high), over = attack.interval, f", over {attack.fits} fits" * (attack.fits > 1)
    members = min(max(attack.control + attack.value, 0), 1)
    # With few rows, the check's ceiling decides in the place of a limit that lies above it.
    allowed = limit(name, attack, thresholds)
    is_decisive = allowed <= CHECKS[name].ceiling + attack.allowance or attack.value > allowed
    against = f", against a limit of {points(allowed)}" * is_decisive
    worst = f" The gap is the largest among {attack.tests} columns." if attack.tests > 1 else ""
    return (
        f"{_ATTEMPTS[name].format(column=listed(attack.columns))} This works for {members:.1%} of the records "
        f"that the copy was made from, and for {attack.control:.1%} of those held out. Only the gap between the "
        f"two could be a leak. The gap is {points(attack.value)} points{against} (its 95% interval is "
        f"{points(low)} to {points(high)}{over}).{worst}"
    )
