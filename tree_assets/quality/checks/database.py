"""The checks across the tables of a database."""

from dataclasses import replace

from tree_assets.core.errors import NAMES_SHOWN, counted, listed
from tree_assets.quality.checks.decide import check_distances, decide
from tree_assets.quality.checks.privacy import describe_guess
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, at_most, inapplicable, skipped
from tree_assets.quality.estimates import Estimate
from tree_assets.quality.measures import DatabaseQuality
from tree_assets.quality.wording import percent


def check_across_tables(quality: DatabaseQuality, thresholds: Thresholds) -> list[Verdict]:
    """Give the verdicts on the keys, whole subjects, children per parent, joined columns and invented tables."""
    if quality.steered:
        joined = [inapplicable(name, "steering is meant to change this") for name in ("cardinality", "relations")]
    else:
        joined = [_cardinality(quality, thresholds), _relations(quality, thresholds)]
    return [_keys(quality), _membership(quality, thresholds), *joined, _invented_tables(quality, thresholds)]


def _keys(quality: DatabaseQuality) -> Verdict:
    if not (quality.keys or quality.repeats):
        return inapplicable("keys", "no table has a key")
    faults = [f"{key.text} names no parent in {counted(key.broken, 'row')}." for key in quality.keys if key.broken]
    faults += [f"{key} repeats in {counted(rows, 'row')}." for key, rows in quality.repeats.items() if rows]
    orphans = ", except that some keys name no row, as often as in the source" * any(
        key.synthetic.orphans for key in quality.keys
    )
    fine = (
        f"{counted(len(quality.keys), 'foreign key')} and {counted(len(quality.repeats), 'unique key')} hold{orphans}."
    )
    return at_most("keys", quality.broken_keys, 0, " ".join(faults[:NAMES_SHOWN]) or fine)


def _invented_tables(quality: DatabaseQuality, thresholds: Thresholds) -> Verdict:
    rows = {name: table.real_rows for name, table in quality.tables.items() if table.role == "tiny"}
    names, limit = sorted(rows, key=lambda name: -rows[name]), thresholds.max_invented_tables
    summary = f"Invented, with {counted(sum(rows.values()), 'row')} in all: {listed(names)}."
    summary = summary if rows else "Every private table with rows was learned."
    return at_most("invented_tables", len(rows), limit or 0, summary, limit is not None)


def _membership(quality: DatabaseQuality, thresholds: Thresholds) -> Verdict:
    if quality.tables[quality.subject].role == "tiny":
        return inapplicable("subject_membership", f"{quality.subject!r} is so small that its values are all invented")
    if not quality.membership:
        return skipped("subject_membership", f"too few rows of {quality.subject!r} were held out")

    def describe(attack: Estimate) -> str:
        return (
            f"An attacker is shown the copy and two real rows of {quality.subject!r}, each with its rows in the other "
            f"tables. {describe_guess(attack)}"
        )

    return decide("subject_membership", [quality.membership], thresholds, describe)


def _cardinality(quality: DatabaseQuality, thresholds: Thresholds) -> Verdict:
    keys = {key.text: key.cardinality for key in quality.keys if key.cardinality}
    if not keys:
        return inapplicable("cardinality", "no table that was learned refers to a table of more than a few rows")

    def describe(worst: Estimate) -> str:
        among = " of those over their limit" * any(distance.value > worst.value for distance in keys.values())
        parents = percent(worst.value)
        return (
            f"The worst key{among} is {worst.label}: {parents} of the parents would need another number of "
            "children for the copy to match."
        )

    distances = [replace(distance, columns=(), label=text, tests=len(keys)) for text, distance in keys.items()]
    verdict = decide("cardinality", distances, thresholds, describe)
    failing = {name for excess in verdict.excesses for name in excess.names}
    if failing and all(quality.tables[key.parent].role == "public" for key in quality.keys if key.text in failing):
        return replace(verdict, advice="If each parent must have a certain number of children, declare that as a rule.")
    return verdict


def _relations(quality: DatabaseQuality, thresholds: Thresholds) -> Verdict:
    tests = sum(key.pairs[0].tests for key in quality.keys if key.pairs)
    pairs = [replace(pair, tests=tests) for key in quality.keys for pair in key.pairs]
    return check_distances("relations", pairs, thresholds)
