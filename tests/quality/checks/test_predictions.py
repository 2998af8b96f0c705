import numpy as np
import pytest

from tree_assets.quality.checks.predictions import check_predictions
from tree_assets.quality.scores import Metric, Scores, score_predictions


@pytest.mark.parametrize(
    ("name", "low", "high", "status"),
    [
        ("auc", -0.03, -0.01, "failed"),
        ("auc", -0.03, 0.01, "passed"),
        ("auc", 0.01, 0.03, "passed"),
        ("rmse", 0.01, 0.03, "failed"),
        ("rmse", -0.01, 0.03, "passed"),
        ("rmse", None, None, "skipped"),
    ],
)
def test_predictions_warn_only_if_clearly_worse_than_the_baseline(name, low, high, status):
    difference = 0.0 if low is None else (low + high) / 2
    metric = Metric(name, 0.8 + difference, 0.8, difference, low, high)
    verdict, _ = check_predictions(Scores(100, "rows", [metric], metric, []))
    assert verdict.status == status and not verdict.blocks


@pytest.mark.parametrize(
    ("signal", "noise", "status"), [(1, 1, "passed"), (0, 0, "failed"), (0.0005, 0.01, "failed"), (-1, 1, "failed")]
)
def test_and_unless_clearly_better_than_a_constant(signal, noise, status):
    y, other = np.random.default_rng(0).normal(size=(2, 300))
    predicted = (signal * y + noise * other) / 2
    against_baseline, verdict = check_predictions(score_predictions(y, predicted, predicted, np.zeros(300)))
    assert (against_baseline.status, verdict.status, verdict.blocks) == ("passed", status, False)
