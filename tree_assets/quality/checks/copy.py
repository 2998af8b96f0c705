"""The checks of the synthetic copy."""

from tree_assets.quality.checks.fidelity import check_fidelity, check_invariants
from tree_assets.quality.checks.histories import check_histories
from tree_assets.quality.checks.privacy import check_privacy
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, at_most, at_the_gate
from tree_assets.quality.measures import Quality
from tree_assets.quality.wording import NAMES_SHOWN, counted


def check_copy(quality: Quality, thresholds: Thresholds) -> list[Verdict]:
    """The verdict of each check of the copy: its rules, its privacy, then its fidelity."""
    verdicts = [
        check_rules(quality.violations),
        *check_privacy(quality, thresholds),
        *check_fidelity(quality, thresholds),
        check_invariants(quality.invariants, thresholds),
        check_histories(quality.dynamics, thresholds),
    ]
    return at_the_gate(verdicts, thresholds)


def check_rules(violations: dict[str, int]) -> Verdict:
    """The verdict on the declared rules, from the count of rows that break each broken one."""
    broken = [f"Broken in {counted(rows, 'row')}: {rule}." for rule, rows in violations.items()][:NAMES_SHOWN]
    return at_most("copy_rules", sum(violations.values()), 0, " ".join(broken) or "No row breaks them.")
