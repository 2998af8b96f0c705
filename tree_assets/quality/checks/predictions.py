"""The check of the predictions."""

from tree_assets.quality.checks.verdict import Verdict, at_most, skipped
from tree_assets.quality.scores import Scores
from tree_assets.quality.wording import number


def check_predictions(scores: Scores) -> list[Verdict]:
    """Compare the ensemble with the baseline. It fails only if the whole interval of their difference is worse."""
    metric = scores.headline
    if metric.difference is None or metric.low is None or metric.high is None:
        return [skipped("baseline", f"{metric.label} is undefined on these test rows")]
    loss = 0 - metric.difference if metric.higher_is_better else metric.difference  # a minus sign alone would give -0
    least_loss = -metric.high if metric.higher_is_better else metric.low
    summary = f"The test {metric.label} is {number(metric.ensemble)}, and the plain model's {number(metric.baseline)}."
    return [at_most("baseline", loss, loss - least_loss, summary)]
