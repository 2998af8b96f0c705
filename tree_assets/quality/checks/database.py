"""The checks of a database's copy: those across its tables, and for each check of a table, the worst table's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tree_assets.quality.checks.catalogue import checks_of
from tree_assets.quality.checks.copy import check_copy, check_rules
from tree_assets.quality.checks.decide import check_distances, decide
from tree_assets.quality.checks.fidelity import check_invariants
from tree_assets.quality.checks.privacy import check_scan
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, at_most, at_the_gate, inapplicable, skipped
from tree_assets.quality.databases.measures import DatabaseQuality, TableQuality
from tree_assets.quality.estimates import Estimate
from tree_assets.quality.wording import NAMES_SHOWN, counted, listed, percent

_ACROSS = ""  # in the place of a table's name
_GRAVEST_FIRST = ("blocked", "warning", "undecided", "did not run", "passed", "does not apply")


def check_database(
    quality: DatabaseQuality, tables: Mapping[str, TableQuality], thresholds: Thresholds
) -> list[Verdict]:
    """The verdict of each check, which is all that the gate reads."""
    across = [check_rules({rule: rows for rule, rows in quality.violations.items() if rows})] * bool(quality.violations)
    across.append(check_invariants(quality.invariants, thresholds))
    own = worst_of({name: check_table(table, thresholds) for name, table in tables.items()} | {_ACROSS: across})
    whole = [inapplicable("utility", "a database has no target"), check_scan(quality.scan)]
    found = {verdict.name: verdict for verdict in (*own, *whole)}
    verdicts = [
        _keys(quality),
        _membership(quality, thresholds),
        _cardinality(quality, thresholds),
        _relations(quality, thresholds),
        *(found.get(check.name) or inapplicable(check.name, "no table was learned") for check in checks_of("copy")),
    ]
    return at_the_gate(verdicts, thresholds)


def check_table(table: TableQuality, thresholds: Thresholds) -> list[Verdict]:
    """Give the verdicts on a table of a database. A tiny table is invented, so it is neither attacked nor compared."""
    names = ["copy_rules"] if table.is_tiny else [check.name for check in checks_of("table")]
    verdicts = check_copy(table.quality, thresholds) if table.quality else []
    return [verdict for verdict in verdicts if verdict.name in names]


def worst_of(tables: Mapping[str, Sequence[Verdict]]) -> list[Verdict]:
    """For each check, the gravest of the tables' verdicts. Its summary says which tables it is about."""
    by_check: dict[str, dict[str, Verdict]] = {}
    for table, verdicts in tables.items():
        for verdict in verdicts:
            by_check.setdefault(verdict.name, {})[table] = verdict
    return list(map(_worst, by_check.values()))


def _worst(verdicts: dict[str, Verdict]) -> Verdict:
    ranked = sorted(
        verdicts, key=lambda name: (_GRAVEST_FIRST.index(verdicts[name].result), -(verdicts[name].figure or 0))
    )
    worst = verdicts[ranked[0]]
    if not worst.applies:
        return worst
    alike = [name for name in ranked[1:] if name and verdicts[name].result == worst.result]
    if worst.status == "passed" and not worst.figure:
        return replace(worst, summary=f"None was found, in {counted(len(alike) + 1, 'table')}.")
    place = f"In {ranked[0]!r}" if ranked[0] else "Across tables"
    if worst.status == "passed":
        return replace(worst, summary=f"{place}{f', the worst of {len(alike) + 1}' * bool(alike)}: {worst.summary}")
    return replace(worst, summary=f"{place}: {worst.summary}" + f" Likewise in {listed(alike)}." * bool(alike))


def _keys(quality: DatabaseQuality) -> Verdict:
    if not (quality.keys or quality.repeats):
        return inapplicable("keys", "no table has a key")
    faults = [f"{key.text} names no parent in {counted(key.broken, 'row')}." for key in quality.keys if key.broken]
    faults += [f"{key} repeats in {counted(rows, 'row')}." for key, rows in quality.repeats.items() if rows]
    orphans = ", but for orphans at the source's own rate" * any(key.synthetic.orphans for key in quality.keys)
    fine = (
        f"{counted(len(quality.keys), 'foreign key')} and {counted(len(quality.repeats), 'unique key')} hold{orphans}."
    )
    return at_most("keys", quality.headline["broken_keys"], 0, " ".join(faults[:NAMES_SHOWN]) or fine)


def _membership(quality: DatabaseQuality, thresholds: Thresholds) -> Verdict:
    if quality.tables[quality.subject].role == "tiny":
        return inapplicable("subject_membership", f"{quality.subject!r} is so small that its values are all invented")
    if not quality.membership:
        return skipped("subject_membership", f"too few rows of {quality.subject!r} were held out")

    def describe(attack: Estimate) -> str:
        return (
            f"Given the copy and all that is known of two rows of {quality.subject!r}, only one of which it was made "
            f"from, an attacker picks that one {attack.value:.0%} of the time (95% interval: {attack.interval[0]:.0%} "
            f"to {attack.interval[1]:.0%}{f', over {attack.fits} fits' * (attack.fits > 1)}). A coin gets 50%."
        )

    return decide("subject_membership", [quality.membership], thresholds, describe)


def _cardinality(quality: DatabaseQuality, thresholds: Thresholds) -> Verdict:
    keys = {key.text: key.cardinality for key in quality.keys if key.cardinality}
    if not keys:
        return inapplicable("cardinality", "no learned table has a key to more than a few rows")

    def describe(worst: Estimate) -> str:
        return f"The worst is {worst.columns[0]}, where {percent(worst.value)} of the parents would have to change."

    distances = [replace(own, columns=[text], tests=len(keys)) for text, own in keys.items()]
    return decide("cardinality", distances, thresholds, describe)


def _relations(quality: DatabaseQuality, thresholds: Thresholds) -> Verdict:
    tests = sum(key.pairs[0].tests for key in quality.keys if key.pairs)
    pairs = [replace(pair, tests=tests) for key in quality.keys for pair in key.pairs]
    return check_distances("relations", pairs, thresholds)
