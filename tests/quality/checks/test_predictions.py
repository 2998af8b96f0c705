import pytest

from tree_assets.quality.checks.predictions import check_predictions
from tree_assets.quality.scores import Metric, Scores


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
    (verdict,) = check_predictions(Scores(100, "rows", [Metric(name, 0.8 + difference, 0.8, difference, low, high)]))
    assert verdict.status == status and not verdict.blocks
