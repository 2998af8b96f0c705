"""The check that the source obeys its schema and rules."""

from tree_assets.quality.checks.verdict import Verdict
from tree_assets.quality.wording import percent


def check_source(bad_fraction: float, max_bad_rows: float, problem: str | None = None) -> Verdict:
    """The verdict on validation, which failed if it gave the message `problem`."""
    fine = (
        f"{percent(bad_fraction)} of the rows broke them, and were dropped." if bad_fraction else "No row breaks them."
    )
    return Verdict("source_rules", "failed" if problem else "passed", problem or fine, bad_fraction, max_bad_rows)
