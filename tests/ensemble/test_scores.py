import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics

from tree_assets.quality import scores as scoring


def score_predictions(y, ensemble, baseline, **given):
    return scoring.score_predictions(
        y, ensemble, baseline, np.broadcast_to(baseline.mean(axis=0), baseline.shape), **given
    )


def by_name(scores):
    return {metric.name: metric for metric in scores.metrics}


def numbers(rows, seed=0):
    y, first, second = np.random.default_rng(seed).normal(size=(3, rows))
    return y, y + first, y + second


def classes(rows, count):
    rng = np.random.default_rng(0)
    y = rng.integers(count, size=rows)
    margins = np.eye(count)[y] + rng.normal(size=(2, rows, count)).round()  # rounded, for ties
    return y.astype(float), *softmax(margins, axis=2)


def test_figures_of_numbers_are_scikit_learns():
    y, ensemble, baseline = (values + 1e6 for values in numbers(2500))
    found = by_name(score_predictions(y, ensemble, baseline))
    known = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    for name, metric in known.items():
        assert (found[name].ensemble, found[name].baseline) == pytest.approx((metric(y, ensemble), metric(y, baseline)))


@pytest.mark.parametrize("count", [2, 4])
def test_figures_of_classes_are_scikit_learns(count):
    y, ensemble, baseline = classes(2500, count)
    auc = metrics.roc_auc_score(y, ensemble[:, 1] if count == 2 else ensemble, multi_class="ovr")
    expected = [auc, metrics.log_loss(y, ensemble), metrics.accuracy_score(y, ensemble.argmax(axis=1))]
    assert [metric.ensemble for metric in score_predictions(y, ensemble, baseline).metrics] == pytest.approx(expected)


def test_ic_is_the_mean_correlation_within_a_date():
    y, ensemble, baseline = numbers(900)
    dates = np.random.default_rng(0).integers(30, size=900)
    ensemble[dates == 3] = 0.1
    by_date = pd.DataFrame({"y": y, "p": ensemble})[dates != 3].groupby(dates[dates != 3])
    ic, rank_ic = (by_date.corr(method).xs("y", level=1)["p"] for method in ("pearson", "spearman"))
    scores = score_predictions(y, ensemble, baseline, dates=dates)
    assert [metric.ensemble for metric in scores.metrics[3:]] == pytest.approx(
        [ic.mean(), rank_ic.mean(), ic.mean() / ic.std()]
    )
    assert [metric.name for metric in scores.metrics[3:]] == ["ic", "rank_ic", "icir"]


@pytest.mark.parametrize("rows_of_date", [2, 9])
def test_ic_needs_enough_rows_in_a_date(rows_of_date):
    assert by_name(score_predictions(*numbers(900), dates=np.arange(900) // rows_of_date))["ic"].ensemble is None


def test_the_calibration_bins_show_probabilities_that_are_too_low():
    chances = np.random.default_rng(0).random((2, 5000))
    halved = np.c_[1 - chances[0] / 2, chances[0] / 2]
    predicted, observed, errors = np.transpose(
        score_predictions(1.0 * (chances[1] < chances[0]), halved, halved).calibration
    )
    assert len(predicted) == 10 and (np.abs(observed - 2 * predicted) < 4 * errors).all()


def test_the_interval_of_auc_is_that_of_redrawing_rows():
    y, ensemble, baseline = classes(1500, 2)
    draws = np.random.default_rng(1).integers(1500, size=(200, 1500))
    differences = [
        np.subtract(*(metrics.roc_auc_score(y[rows], p[rows, 1]) for p in (ensemble, baseline))) for rows in draws
    ]
    auc = score_predictions(y, ensemble, baseline).headline
    assert auc.high - auc.low == pytest.approx(2 * 1.96 * np.std(differences), rel=0.15)


@pytest.mark.parametrize("unit", ["groups", "dates"])
def test_the_interval_covers_no_difference_though_rows_come_in_clusters(unit):
    clusters = np.repeat(np.arange(150), 10)

    def covers(seed, **given):
        rmse = score_predictions(*(values[clusters] for values in numbers(150, seed)), **given).headline
        return rmse.low < 0 < rmse.high

    assert np.mean([covers(seed, **{unit: clusters}) for seed in range(30)]) > 0.85
    assert not all(covers(seed) for seed in range(5))


def test_undefined_figures_are_none():
    _, ensemble, baseline = classes(20, 2)
    y = np.r_[np.zeros(19), np.nan]
    scores = score_predictions(np.zeros(20), ensemble, baseline, dates=np.arange(20))
    found = json.loads(json.dumps(scores.as_json(), allow_nan=False))["metrics"]
    assert [name for name, metric in found.items() if metric["ensemble"] is None] == ["auc", "ic", "rank_ic", "icir"]
    assert score_predictions(y, ensemble, baseline).metrics[1].ensemble > scores.metrics[1].ensemble


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_r2_of_a_constant_target_is_undefined(value):
    _, ensemble, baseline = numbers(30)
    assert by_name(score_predictions(np.full(30, value), ensemble, baseline))["r2"].ensemble is None


def test_a_handful_of_rows_gives_no_interval():
    rmse = score_predictions(*numbers(2)).headline
    assert rmse.difference and rmse.low is None
