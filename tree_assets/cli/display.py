"""What `run` shows of a table: each step as it ends, then the checks, the headline figures and the files."""

import time
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from tree_assets.cli.terminal import printable, say_error
from tree_assets.pipeline.outcome import Outcome
from tree_assets.quality.checks.verdict import Verdict, tallies
from tree_assets.quality.wording import in_words

_LOG_SECONDS = 2  # the interval between progress lines when the output is not a terminal
_PATTERNS_SHOWN = 15
_WHOLE_FROM = 1000
HEADLINES = {
    "measurements": "Guarantee",
    "quality": "Copy",
    "predictions": "Predictions",
    "walk_forward": "Walk-forward",
}


class Display:
    """The progress and the summary of one table's run, on the console."""

    def __init__(self, table: str, source: str, width: int) -> None:
        self.outcomes: list[Outcome] = []
        self._table, self._source, self._width = table, source, width
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = TextColumn(" "), SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
        self._spinner = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._task = self._spinner.add_task("starting", total=None)
        self._logged = 0.0

    def __enter__(self) -> Self:
        self._say(f"{self._table}, from {self._source}", "bold")
        self._spinner.start()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._spinner.stop()
        if not error_type:
            self._say_summary()

    def working(self, asset: str, detail: str = "") -> None:
        if not detail:
            self._spinner.reset(self._task)
        self._spinner.update(self._task, description=f"{asset} {detail}")
        if detail and not self._console.is_terminal and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            self._say(f"  {asset:<{self._width}}{detail}")

    def finished(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        state = "failed" if outcome.exit_code else "computed" if outcome.computed else "cached"
        style = {"failed": "red", "computed": "", "cached": "dim"}[state]
        count = outcome.metadata.rows
        rows = "" if count is None else f"  {count:>9,} row{'s' * (count != 1)}"
        self._say(f"  {outcome.asset + ' ':<{self._width}}{state:<9}{outcome.seconds:6.1f} s{rows}", style)
        treatments = outcome.metadata.treatments
        width = min(max(map(len, treatments), default=0), 30)
        for column, treatment in treatments.items():
            self._say(f"    {column:<{width}}  {treatment}", "dim")
        self._say_patterns(outcome.metadata.invariants + outcome.metadata.approximations)
        for note in outcome.metadata.notes:
            self._say(f"    {note}", "yellow")

    def _say_patterns(self, patterns: list[str]) -> None:
        if patterns:
            dropping = "To drop one, add `- ignore: <the pattern as printed>` under the table's `rules`."
            self._say(f"    The copy follows these patterns of the real rows. {dropping}", "dim")
        for text in patterns[:_PATTERNS_SHOWN]:
            self._say(f"      {text}" + (f"  # {words}" if (words := in_words(text)) else ""), "dim")
        if more := patterns[_PATTERNS_SHOWN:]:
            self._say(f"      and {len(more):,} more, which the report lists", "dim")

    def _say_summary(self) -> None:
        self._say("")
        verdicts = [
            _placed(verdict, outcome.asset) for outcome in self.outcomes for verdict in outcome.metadata.verdicts
        ]
        self._say_skipped([verdict for verdict in verdicts if verdict.status == "skipped" and not verdict.unproven])
        for verdict in sorted(verdicts, key=lambda verdict: verdict.blocks):
            if verdict.status in ("failed", "undecided") or verdict.unproven:
                self._say_finding(verdict)
        for in_share in (outcome.in_share for outcome in self.outcomes if outcome.in_share):
            say_error(in_share)
        for part, tally in tallies(verdicts).items():
            self._say(f"Checks of the {part}: {tally}")
        for outcome in self.outcomes:
            if (title := title_of(outcome.asset)) and outcome.metadata.figures:
                self._say(f"{title}: {headline(outcome.metadata.figures)}")
        self._say_files()
        for error in dict.fromkeys(str(outcome.error) for outcome in self.outcomes if outcome.error):
            say_error(f"{self._table} ({self._source}): {error}")

    def _say_files(self) -> None:
        written = [path for outcome in self.outcomes for path in outcome.written]
        for path in (path for outcome in self.outcomes for path in outcome.removed if path not in written):
            self._say(removal(path), "yellow")
        for path in written:
            self._say(f"Wrote {short_path(path)}", "green")
        if versions := [outcome.version for outcome in self.outcomes if outcome.version]:
            self._say(f"This is version {versions[-1]}. `tree-assets history` lists them all.")

    def _say_skipped(self, verdicts: list[Verdict]) -> None:
        """Name the checks that did not run, in one line for each reason."""
        names = defaultdict(list)
        for verdict in verdicts:
            names[verdict.applies, verdict.summary].append(verdict.name)
        for (applies, summary), alike in names.items():
            self._say(
                f"{'Warning from ' * applies}{', '.join(dict.fromkeys(alike))}: {summary}",
                "yellow" if applies else "dim",
            )

    def _say_finding(self, verdict: Verdict) -> None:
        text = f"{verdict.headline}\n  {verdict.summary}\n  {verdict.remedy}"
        if verdict.blocks:
            say_error(f"{self._table} ({self._source}): {text}")
        else:
            self._say(text, "yellow")

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(printable(text), style=style)


def _placed(verdict: Verdict, asset: str) -> Verdict:
    """Say which table of a database a verdict on predictions is about."""
    table = asset.rpartition("/")[0]
    is_placed = table and verdict.applies and verdict.check.subject in ("predictions", "scored")
    return replace(verdict, summary=f"In {table!r}: {verdict.summary}") if is_placed else verdict


def title_of(asset: str) -> str | None:
    """Give the title of an asset's figures, if they are headline figures. Those of a table's own `quality` are not."""
    table, _, role = asset.rpartition("/")
    if table and role in HEADLINES.keys() - {"quality"}:
        return f"{HEADLINES[role]} for {table}"
    return HEADLINES.get(asset)


def headline(figures: dict[str, float]) -> str:
    """Format the figures on one line, each with its baselines in brackets."""

    def baselines_of(name: str) -> str:
        others = [
            f"{baseline} {_figure(figures[f'{name}_{baseline}'])}"
            for baseline in ("baseline", "constant", "unchanged")
            if f"{name}_{baseline}" in figures
        ]
        return f" ({', '.join(others)})" if others else ""

    names = [name for name in figures if not name.endswith(("_baseline", "_constant", "_unchanged", "_low", "_high"))]
    return ", ".join(f"{name} {_figure(figures[name])}{baselines_of(name)}" for name in names)


def _figure(value: float) -> str:
    """Give four significant digits, or all those before the point, and never an exponent."""
    return f"{value:.0f}" if abs(value) >= _WHOLE_FROM else f"{Decimal(f'{value:.4g}'):f}"


def removal(path: object) -> str:
    """Say why a file is gone from `output`."""
    return f"Removed {short_path(path)}, since it belonged to the model that was replaced."


def short_path(path: object) -> object:
    return path.relative_to(Path.cwd()) if isinstance(path, Path) and path.is_relative_to(Path.cwd()) else path
