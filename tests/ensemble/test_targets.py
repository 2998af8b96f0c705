"""Costs, counts, quantiles and trends: the link, the range, the exposure, and the last value."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import mean_tweedie_deviance

from tests.ensemble.support import run_graph
from tree_assets import DoubleEnsembleClassifier, DoubleEnsembleRegressor, TreeAssetsError
from tree_assets.ensemble.objective import Objective
from tree_assets.quality.checks.predictions import check_last_value
from tree_assets.quality.scores import score_predictions


def policies(rows=800, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"risk": rng.normal(size=rows).round(2), "years": rng.uniform(0.1, 3, rows).round(2)})
    return X, rng.poisson(X["years"] * np.exp(X["risk"] - 1)), rng


def prices(growth=1.06, shops=12, years=30):
    """Each row's target is its price in the next year."""
    steps = np.random.default_rng(0).normal(np.log(growth), 0.02, (years + 1, shops))
    price = np.linspace(20, 90, shops) * np.exp(steps.cumsum(axis=0))
    keys = {"year": np.arange(1990, 1990 + years).repeat(shops), "shop": np.tile(list("abcdefghijkl"[:shops]), years)}
    return pd.DataFrame(keys | {"price": price[:-1].ravel().round(2), "y": price[1:].ravel().round(2)})


def rmse(y, predicted):
    return np.sqrt(np.mean((y - predicted) ** 2))


def test_a_cost_that_is_mostly_zero_gets_a_log_link_and_is_explained_in_its_own_unit():
    X, claims, rng = policies(1600)
    y = rng.gamma(2 * claims, 150)
    model = DoubleEnsembleRegressor(num_models=3).fit(X[:800], y[:800])
    predicted, (low, high) = model.predict(X[800:]), model.predict_interval(X[800:]).T
    assert model.predictor_.objective.loss == "tweedie" and predicted.min() > 0 and low.min() == 0
    assert predicted.mean() == pytest.approx(y[800:].mean(), rel=0.12)
    is_covered = pd.Series((low <= y[800:]) & (y[800:] <= high))
    assert is_covered.groupby(pd.qcut(predicted, 4)).mean().min() > 0.83
    np.testing.assert_allclose(model.explain(X[800:850]).sum(axis=1), predicted[:50])


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 100), (1, 5), (-40, 0)])
def test_predictions_and_bounds_stay_in_the_targets_range(low, high):
    X, _, rng = policies(300)
    y = low + (high - low) * np.clip(0.5 + X["risk"] / 2 + X["years"] / 9 + rng.normal(0, 0.1, 300), 0, 1)
    model = DoubleEnsembleRegressor(num_models=1, epochs=30).fit(X[:200], y[:200], eval_set=(X[200:], y[200:]))
    numbers = np.c_[model.predict(X), model.predict_interval(X)]
    assert (numbers.min(), numbers.max()) == (low, high)
    np.testing.assert_allclose(model.explain(X).sum(axis=1), numbers[:, 0], atol=1e-9)


def test_the_range_discloses_no_extreme_and_the_reference_has_none():
    X, claims, _ = policies(200)
    y = np.r_[123_456, 700 + claims[1:] + np.arange(199) / 100]
    limits = (DoubleEnsembleRegressor(num_models=1, epochs=1, preset=preset) for preset in ("default", "reference"))
    assert [model.fit(X, y).predictor_.response.limits for model in limits] == [(0, np.inf), (-np.inf, np.inf)]


def test_a_prediction_is_proportional_to_its_exposure(tmp_path):
    X, claims, _ = policies()
    with pytest.warns(UserWarning, match="'years' is not above 0: 1"):
        fitted = DoubleEnsembleRegressor(num_models=3, exposure="years").fit(
            X.assign(years=X["years"] * (X.index > 0)), claims
        )
    fitted.save(tmp_path / "model.zip")
    model = DoubleEnsembleRegressor.load(tmp_path / "model.zip")
    predicted = model.predict(X)
    np.testing.assert_allclose(model.predict(X.assign(years=2 * X["years"])), 2 * predicted)
    np.testing.assert_allclose(model.explain(X[:20]).sum(axis=1), predicted[:20])
    assert np.median(np.abs(np.log(predicted / (X["years"] * np.exp(X["risk"] - 1))))) < 0.15
    none, _, long = model.predict_interval(X[:3].assign(risk=0, years=[0, 1, 1000]))
    assert none.tolist() == [0, 0] and np.ptp(long) > 100
    with pytest.raises(TreeAssetsError, match="'years' needs a number from 0 up"):
        model.predict(X.assign(years=np.nan))


def test_a_row_without_an_exposure_is_neither_learnt_from_nor_tested_on():
    X, claims, _ = policies(200)
    X.loc[[3, 198], "years"], X["day"] = [np.nan, 0], np.arange(200) // 2
    run = run_graph(X.assign(y=claims), exposure="years", time="day", num_models=1)
    predictions = run.evaluation.predictions.loc[[3, 198]]
    assert predictions["split"].tolist() == ["unused"] * 2 and predictions["prediction"].fillna(-1).tolist() == [-1, 0]
    assert all(np.isfinite(values).all() for values in run.evaluation.test_rows.values())


def test_a_quantile_has_that_fraction_of_the_targets_below_it():
    X, _, rng = policies(3000)
    y = X["risk"] + X["years"] * rng.normal(size=3000)
    model = DoubleEnsembleRegressor(num_models=1, loss="quantile", quantile=0.9).fit(X[:1000], y[:1000])
    below = (y[1000:] < model.predict(X[1000:])).groupby(X["years"] > 1.5).mean()
    assert below.between(0.85, 0.95).all()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from([("poisson", 1), ("tweedie", 1.3), ("quantile", 1)]), st.integers(0, 99))
def test_the_gradients_are_those_of_the_losses(loss, seed):
    objective, rng = Objective("y", loss[0], [], quantile=0.8, power=loss[1]), np.random.default_rng(seed)
    y, margins = objective.encode(pd.Series(rng.poisson(1, 20))), rng.normal(size=(20, 1))
    slopes = (objective.losses(y, margins + 1e-7) - objective.losses(y, margins - 1e-7)) / 2e-7
    np.testing.assert_allclose(objective.gradients(y, margins)[:, 0], slopes, atol=1e-5)
    assert objective.losses(y, margins).min() >= 0


@pytest.mark.parametrize("power", [1, 1.5])
def test_the_deviance_is_scikit_learns(power):
    X, claims, _ = policies(100)
    scores = score_predictions(claims, *[X["years"].to_numpy()] * 3, power=power)
    assert scores.against_constant.ensemble == pytest.approx(mean_tweedie_deviance(claims, X["years"], power=power))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (DoubleEnsembleRegressor(loss="poisson"), "never negative"),
        (DoubleEnsembleRegressor(quantile=0.9), "belongs to `loss: quantile`"),
        (DoubleEnsembleRegressor(exposure="yeras"), "Did you mean 'years'"),
        (DoubleEnsembleClassifier(exposure="years"), "`exposure` names a column of numbers"),
    ],
)
def test_an_option_that_does_not_fit_the_target_is_refused(model, message):
    X, claims, _ = policies(50)
    with pytest.raises(TreeAssetsError, match=message):
        model.fit(X, np.sign(claims - 0.5))


@pytest.mark.filterwarnings("ignore:.*gives the target away")
@pytest.mark.parametrize(("others", "limit", "coverage"), [(["price"], 0.6, 0.87), ([], 2, 0.75)])
def test_a_trend_is_followed_beyond_the_training_range_and_its_intervals_cover(others, limit, coverage, tmp_path):
    rows, columns = prices(), ["year", "shop", *others]
    early, late = rows.query("year < 2012"), rows.query("year >= 2012")
    DoubleEnsembleRegressor(num_models=2).fit(early[columns], early["y"], time=early["year"]).save(tmp_path / "m.zip")
    model = DoubleEnsembleRegressor.load(tmp_path / "m.zip")
    assert rmse(late["y"], model.predict(late)) < limit * rmse(late["y"], late["price"])
    assert late["y"].between(*model.predict_interval(late).T).mean() > coverage
    np.testing.assert_allclose(model.explain(late).sum(axis=1), model.predict(late))


def test_without_a_trend_none_is_modelled():
    X, _, rng = policies(400)
    X["day"] = pd.date_range("2024-01-01", periods=400).astype("str")
    model = DoubleEnsembleRegressor(num_models=1).fit(X, np.sin(2 * X["risk"]) + rng.normal(0, 0.3, 400), time=X["day"])
    assert model.predictor_.response.trend is None


def test_a_model_that_goes_flat_fails_against_the_last_value_of_its_series():
    rows = prices()
    evaluation = run_graph(rows, time="year", exclude="price", num_models=1).evaluation
    np.testing.assert_allclose(evaluation.test_rows["last_value"], rows["price"][-len(evaluation.test_rows["y"]) :])
    loss = score_predictions(**evaluation.test_rows).against_last_value
    verdict = check_last_value(loss, evaluation.summary["last_value"])
    assert verdict.status == "failed" and "of the same 'shop'" in verdict.summary
