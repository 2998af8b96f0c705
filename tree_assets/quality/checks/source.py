"""The check that the source obeys its schema and rules."""

from tree_assets.quality.checks.verdict import Status, Verdict
from tree_assets.quality.wording import percent


def check_source(bad_fraction: float | None, max_bad_rows: float, problem: str | None = None) -> Verdict:
    """The verdict on validation, which failed if it gave the message `problem`.

    `bad_fraction` is None where the fault is in the columns, so that no rows were counted.
    """
    fine = (
        f"{percent(bad_fraction)} of the rows broke the schema or rules, and were dropped."
        if bad_fraction
        else "No row breaks the schema or rules."
    )
    status: Status = "failed" if problem else "passed"
    return Verdict("source_rules", status, problem or fine, bad_fraction, max_bad_rows, configured=max_bad_rows > 0)
