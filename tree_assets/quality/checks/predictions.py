"""The checks of the predictions."""

from dataclasses import replace

from scipy.stats import binom

from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, at_most, inapplicable, skipped
from tree_assets.quality.estimates import WARNING_ALPHA
from tree_assets.quality.scores import Metric, Scores
from tree_assets.quality.wording import number, percent

MIN_UNSEEN_ROWS = 20
_COVERAGE_TOLERANCE = 0.03


def check_predictions(scores: Scores) -> list[Verdict]:
    return [_against_baseline(scores), _clearly_better("constant", scores.against_constant, "a constant's")]


def check_last_value(loss: Metric | None, described: str | None, name: str = "last_value") -> Verdict:
    """`loss` has the last value as its baseline, which is `described` in words."""
    if not loss:
        return inapplicable(name, "it is for a number that is predicted with `time`")
    return _clearly_better(name, loss, "the last value's", f" That is {described}.")


def check_coverage(interval: dict[str, float] | None, rows: int) -> Verdict:
    """`interval` holds the coverage that was `asked`, and the `coverage` on so many test rows."""
    if not interval:
        return inapplicable("coverage", "no `interval` was asked for")
    asked, found = interval["asked"], interval["coverage"]
    limit = binom.ppf(1 - WARNING_ALPHA, rows, min(1 - asked + _COVERAGE_TOLERANCE, 1)) / rows
    summary = f"The {percent(asked)} intervals hold the target in {percent(found)} of the test rows."
    return at_most("coverage", 1 - found, limit, summary)


def check_against_published(loss: Metric, rows: int, thresholds: Thresholds) -> Verdict:
    """It fails if the rise in loss is above `max_loss_increase` or, without that, if its whole interval is above 0."""
    if rows < MIN_UNSEEN_ROWS or loss.difference is None or loss.low is None or not loss.baseline:
        return skipped("published_model", f"only {rows:,} test rows are new to the published predictor")
    summary = (
        f"On {rows:,} test rows that neither saw, the {loss.label} is {number(loss.ensemble)}, "
        f"and the published predictor's {number(loss.baseline)}."
    )
    allowed, margin = thresholds.max_loss_increase, (loss.difference - loss.low) / loss.baseline
    figure = loss.difference / loss.baseline
    return at_most("published_model", figure, margin if allowed is None else allowed, summary, allowed is not None)


def _against_baseline(scores: Scores) -> Verdict:
    """It fails only if the whole interval of the difference is on the worse side."""
    metric = scores.headline
    if metric.difference is None or metric.low is None or metric.high is None:
        return skipped("baseline", f"{metric.label} is undefined on these test rows")
    loss = 0 - metric.difference if metric.higher_is_better else metric.difference  # a minus sign alone would give -0
    least_loss = -metric.high if metric.higher_is_better else metric.low
    summary = f"The test {metric.label} is {number(metric.ensemble)}, and the plain model's {number(metric.baseline)}."
    return at_most("baseline", loss, loss - least_loss, summary)


def _clearly_better(name: str, metric: Metric, rival: str, note: str = "") -> Verdict:
    """It passes only if the whole interval of the difference is on the better side."""
    if metric.difference is None or metric.high is None:
        return skipped(name, "there are too few test rows")
    summary = f"The test {metric.label} is {number(metric.ensemble)}, and {rival} {number(metric.baseline)}.{note}"
    if metric.difference < 0 <= metric.high:
        summary += " So small a gain could be chance."
    verdict = at_most(name, metric.difference, metric.difference - metric.high, summary)
    return verdict if metric.high < 0 else replace(verdict, status="failed")
