"""The verdicts on a copy, which are all that the gate reads. Each check of a table gives the worst table's verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tree_assets.core.errors import NAMES_SHOWN, counted, listed
from tree_assets.quality.checks.answers import check_answers
from tree_assets.quality.checks.catalogue import checks_of
from tree_assets.quality.checks.database import check_across_tables
from tree_assets.quality.checks.fidelity import check_fidelity, check_invariants
from tree_assets.quality.checks.histories import check_histories
from tree_assets.quality.checks.privacy import check_privacy, check_scan
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, at_most, at_the_gate, inapplicable
from tree_assets.quality.measures import CopyQuality, TableQuality
from tree_assets.quality.wording import ALL_INVENTED, in_unit
from tree_assets.relational.source.options import LONE

ACROSS = None  # in the place of a table's name, for the verdicts on what spans tables
_OUTCOMES = {"failed": "fails", "undecided": "cannot decide", "skipped": "did not run"}
_GRAVEST_FIRST = ("blocked", "warning", "undecided", "did not run", "passed", "does not apply")


def check_copy(quality: CopyQuality, thresholds: Thresholds) -> list[Verdict]:
    """Give the verdict of each check: those across tables, then the rules, the privacy and the fidelity."""
    places: dict[str | None, list[Verdict]] = {
        name: check_table(table, thresholds) for name, table in quality.tables.items()
    }
    if across := quality.across:
        places[ACROSS] = [check_invariants(across.invariants, thresholds)]
        if across.violations:
            places[ACROSS].append(_check_rules({rule: rows for rule, rows in across.violations.items() if rows}))
    scanned = check_scan(quality.scan, bool(across and any(size.role == "public" for size in across.tables.values())))
    found = {verdict.name: verdict for verdict in (*worst_of(places), scanned, check_answers(quality))}
    verdicts = [
        found.get(check.name) or inapplicable(check.name, "no table was learned") for check in checks_of("copy")
    ]
    return at_the_gate([*(check_across_tables(across, thresholds) if across else ()), *verdicts], thresholds)


def check_private_copy(quality: CopyQuality, thresholds: Thresholds) -> list[Verdict]:
    """Give the verdicts on a copy with `epsilon`. They are about its fidelity, and none blocks it."""
    tables: dict[str | None, list[Verdict]] = {
        name: [*check_fidelity(table.quality, thresholds), check_histories(table.quality.dynamics, thresholds)]
        for name, table in quality.tables.items()
        if table.quality
    }
    verdicts = *worst_of(tables), replace(check_answers(quality), configured=False)
    found = {verdict.name: replace(verdict, has_noise=True) for verdict in verdicts}
    return [found.get(check.name) or inapplicable(check.name, "no table was learned") for check in checks_of("private")]


def check_table(table: TableQuality, thresholds: Thresholds) -> list[Verdict]:
    """Give the verdicts on a table. A tiny table is invented, so it is neither attacked nor compared."""
    if not (quality := table.quality):
        return []
    if table.is_tiny:
        return [_check_rules(quality.violations)]
    verdicts = [
        _check_rules(quality.violations),
        *check_privacy(quality, thresholds),
        *check_fidelity(quality, thresholds),
        check_invariants(quality.invariants, thresholds),
        check_histories(quality.dynamics, thresholds),
    ]
    return at_the_gate(verdicts, thresholds)


def _check_rules(violations: dict[str, int]) -> Verdict:
    broken = [f"Broken in {counted(rows, 'row')}: {rule}." for rule, rows in violations.items()][:NAMES_SHOWN]
    return at_most("copy_rules", sum(violations.values()), 0, " ".join(broken) or "No row breaks the schema or rules.")


def worst_of(tables: Mapping[str | None, Sequence[Verdict]]) -> list[Verdict]:
    """Give, for each check, the gravest of the tables' verdicts. Its summary says which tables it is about."""
    by_check: dict[str, dict[str | None, Verdict]] = {}
    for table, verdicts in tables.items():
        for verdict in verdicts:
            by_check.setdefault(verdict.name, {})[table] = verdict
    return list(map(_worst, by_check.values()))


def _worst(verdicts: dict[str | None, Verdict]) -> Verdict:
    ranked = sorted(
        verdicts, key=lambda name: (_GRAVEST_FIRST.index(verdicts[name].result), -(verdicts[name].figure or 0))
    )
    worst = verdicts[ranked[0]]
    if not worst.applies:  # A table with nothing to examine does not tell why the others were not examined.
        return next((verdict for verdict in verdicts.values() if ALL_INVENTED not in verdict.summary), worst)
    if ranked == [LONE]:
        return worst
    alike = [name for name in ranked[1:] if name and verdicts[name].result == worst.result]
    if alike and worst.status == "passed" and all(verdicts[name].summary == worst.summary for name in alike):
        return replace(worst, summary=f"In each of {len(alike) + 1} tables: {worst.summary}")
    place = f"In {ranked[0]!r}" if ranked[0] else "Across tables"
    if worst.status == "passed":
        return replace(
            worst,
            summary=f"{place}{f', the worst of {len(alike) + 1} tables' * bool(alike and ranked[0])}: {worst.summary}",
        )
    others = f" The check also {_OUTCOMES[worst.status]} in {listed(alike)}." * bool(alike)
    highest = max(ranked, key=lambda name: verdicts[name].figure or 0)
    if worst.status == "failed" and worst.check.setting and (verdicts[highest].figure or 0) > (worst.figure or 0):
        figure = in_unit(verdicts[highest].figure, worst.check.unit)
        others += (
            f" A limit that you set holds for every table, and the figure of {highest or 'another'!r} is {figure}."
        )
    excesses = tuple(replace(excess, table=name or "") for name in ranked for excess in verdicts[name].excesses)
    return replace(worst, summary=f"{place}: {worst.summary}{others}", excesses=excesses)
