"""What a check found, in the words that the terminal, the UI, the JUnit file and the report all use."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal, get_args

from tree_assets.quality.checks.catalogue import CHECKS, Check
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.wording import told_apart

Status = Literal["passed", "failed", "undecided", "skipped"]
Result = Literal["passed", "blocked", "warning", "undecided", "did not run", "does not apply"]

_ACCEPTING = (
    "To accept the risk and send the copy as it is, set `checks: {undecided: send}` in the config or, if you have no "
    "config, run with `--undecided send`."
)
_LESS_NOISE = "The privacy noise blurs the copy. Give it more source rows or fewer columns, or raise `epsilon`."
_COIN = 0.5  # the AUC of an attack that learns nothing


@dataclass(frozen=True)
class Excess:
    """A column, a pair of them, a key or a pattern whose figure is over its limit."""

    names: list[str]
    figure: float
    limit: float
    table: str = ""
    columns: Sequence[str] = ()  # those that take part in it


@dataclass(frozen=True)
class Verdict:
    """The result of one check."""

    name: str
    status: Status
    summary: str  # plain text, which may hold users' column names and values
    figure: float | None = None
    threshold: float | None = None  # the highest figure that does not fail
    configured: bool = False  # whether the user set the threshold, or declared the analysis that failed
    applies: bool = True  # false for a check that was skipped because the table has nothing for it to examine
    # What the gate did about a blocking check of the copy that neither passed nor failed. None for any other verdict.
    unproven: Literal["block", "send"] | None = None
    # Where the limit alone does not decide: how high the true figure could be, and what that must be under to pass.
    bound: tuple[float, float] | None = None
    has_noise: bool = False  # whether the copy was made with `epsilon`
    excesses: tuple[Excess, ...] = ()
    advice: str = ""  # a remedy for this result, where the check's usual one would not work

    @property
    def check(self) -> Check:
        """The check that it is a result of."""
        return CHECKS[self.name]

    @property
    def blocking(self) -> bool:
        """Whether a failure would stop the run."""
        return self.check.is_blocking(self.configured)

    @property
    def blocks(self) -> bool:
        """Whether it stops the run."""
        return (self.blocking and self.status == "failed") or self.unproven == "block"

    @property
    def needs_attention(self) -> bool:
        """Whether it failed, or left open a question that applies to this table."""
        return self.status != "passed" and self.applies

    @property
    def result(self) -> Result:
        """The status as users read it."""
        if self.status == "failed":
            return "blocked" if self.blocking else "warning"
        if self.status == "skipped":
            return "did not run" if self.applies else "does not apply"
        return self.status

    @property
    def headline(self) -> str:
        """What happened, by which check, and against which limit. It holds no text of the user's."""
        if self.unproven:
            cause = f"{self.name} {'could not decide' if self.status == 'undecided' else 'did not run'}"
            if self.unproven == "block":
                return f"The copy was blocked, since it was not shown to be safe: {cause}. share/ is unchanged."
            return f"Warning: the copy was not shown to be safe, since {cause}. Its owner accepts that risk."
        if self.blocks:
            if self.check.subject == "predictions":
                return f"The predictor was blocked by {self.name}: {self.finding}. The published one stays."
            subject = "copy" if self.check.subject in ("copy", "database") else "run"
            return f"The {subject} was blocked by {self.name}: {self.finding}. share/ is unchanged."
        if self.status == "failed":
            return f"Warning from {self.name}: {self.finding}."
        if self.status == "undecided":
            return f"Warning: {self.name} could not decide, so it has not passed."
        if self.status == "skipped" and self.applies:
            return f"Warning: {self.name} did not run, so it has not passed."
        if self.status == "skipped":
            return f"{self.name} does not apply, since it has nothing to examine."
        return f"Passed {self.name}: {self.finding}." if "{figure}" in self.check.finding else f"Passed {self.name}."

    @property
    def remedy(self) -> str:
        """What to do about it, if anything."""
        if self.unproven == "block":
            more = "Give it more source rows" + ", or raise `holdout`" * (self.status == "skipped")
            return f"{more}. In a database, give `public: true` to a table that is not about people. {_ACCEPTING}"
        if self.status == "undecided":
            rows = "rows to score" if self.check.subject == "scored" else "source rows"
            return self.advice or f"Give it more {rows}, or judge the figure yourself."
        if self.status != "failed":
            return ""
        setting, remedy = self.check.setting, _LESS_NOISE if self.has_noise else self.advice or self.check.remedy
        if setting not in Thresholds.model_fields:
            return remedy
        if self.configured and self.check.tolerance > _COIN >= (self.threshold or 0):
            return f"Even a perfect copy scores about 50%, so raise `{setting}` under `checks`, or remove it."
        if self.configured:
            return f"{remedy} Or raise your limit, `{setting}` under `checks`, or remove it to get the default."
        return f"{remedy} If you can accept this figure, set a higher `{setting}` under `checks`."

    @property
    def message(self) -> str:
        """The headline, the summary and the remedy."""
        return " ".join(filter(None, [self.headline, self.summary, self.remedy]))

    @property
    def finding(self) -> str:
        """What the check found, as a clause, with its figure and its limit where those mean something to a reader."""
        check = self.check
        if self.figure is None or self.threshold is None or "{figure}" not in check.finding:
            return check.finding
        figure, limit = told_apart(self.figure, self.threshold, check.unit)
        if self.bound:
            return check.finding.format(figure=figure)
        origin = f" ({'set by' if self.configured else 'the default of'} {check.setting})" if check.setting else ""
        return f"{check.finding.format(figure=figure)}, and the limit is {limit}{origin}"


def at_most(name: str, figure: float, threshold: float, summary: str, configured: bool = False) -> Verdict:
    """A verdict that passes if `figure` is at most `threshold`."""
    status: Status = "passed" if figure <= threshold else "failed"
    return Verdict(name, status, summary, float(figure), float(threshold), configured)


def skipped(name: str, reason: str) -> Verdict:
    """The verdict of a check that applies, but could not run."""
    return Verdict(name, "skipped", f"Did not run: {reason}.")


def inapplicable(name: str, reason: str) -> Verdict:
    """The verdict of a check that has nothing to examine."""
    return Verdict(name, "skipped", f"Does not apply: {reason}.", applies=False)


def at_the_gate(verdicts: Iterable[Verdict], thresholds: Thresholds) -> list[Verdict]:
    """The verdicts on a copy. A blocking check that is undecided or did not run blocks, unless the owner waives it."""
    return [
        replace(verdict, unproven=thresholds.undecided)
        if verdict.blocking and verdict.needs_attention and verdict.status != "failed"
        else verdict
        for verdict in verdicts
    ]


def as_metrics(verdicts: Sequence[Verdict]) -> dict[str, object]:
    """The part of `metrics.json` on the checks. A copy that is sent at its owner's risk has not passed."""
    return {
        "passed": not any(verdict.blocks or verdict.unproven for verdict in verdicts),
        "blocked": any(verdict.blocks for verdict in verdicts),
        "checks": [asdict(verdict) | {"blocking": verdict.blocking} for verdict in verdicts],
    }


def tally(verdicts: Iterable[Verdict]) -> str:
    """How many checks had each result, such as "9 passed, 1 undecided"."""
    counts = Counter(verdict.result for verdict in verdicts)
    words = {"blocked": "failed", "warning": "warned", "does not apply": "did not apply"}
    return ", ".join(f"{counts[result]} {words.get(result, result)}" for result in get_args(Result) if counts[result])


def tallies(verdicts: Collection[Verdict]) -> dict[str, str]:
    """A tally of the checks of the "source", of the "copy" and of the "predictions", as far as there are any."""
    parts = dict.fromkeys(verdict.check.part for verdict in verdicts)
    return {part: tally(verdict for verdict in verdicts if verdict.check.part == part) for part in parts}
