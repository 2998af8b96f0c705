"""The ensemble that is sized from the data: its folds, calibration, explanations and intervals."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from tests.ensemble.support import QUICK, simulated, with_dates, xy
from tree_assets import DoubleEnsembleClassifier, DoubleEnsembleRegressor, TreeAssetsError
from tree_assets.ensemble.folds import Units, make_folds

seeded = settings(max_examples=40, deadline=None, derandomize=True)


@seeded
@given(st.integers(20, 3000), st.integers(2, 60), st.integers(0, 9))
def test_no_fold_cuts_through_a_group(rows, groups, seed):
    units = np.random.default_rng(seed).permutation(rows) % groups
    for fold in make_folds(np.zeros(rows), Units(units), 0, seed):
        assert len(fold.held_out) and set(units[fold.train]).isdisjoint(units[fold.held_out])


@seeded
@given(st.integers(30, 200), st.integers(0, 5))
def test_a_fold_of_dates_trains_on_those_before_it_less_the_horizon(count, horizon):
    dates = np.arange(5 * count) % count
    *folds, last = make_folds(np.zeros(len(dates)), Units(dates, horizon), 0, 0)
    assert folds and len(last.train) == len(dates)
    assert all(dates[fold.train].max() + horizon < dates[fold.held_out].min() for fold in folds)


def test_a_large_table_pays_for_one_fold():
    assert [len(make_folds(np.zeros(rows), None, 0, 0)) for rows in (1_000, 100_000)] == [5, 1]


@pytest.mark.filterwarnings("error")
def test_it_beats_lightgbms_defaults():
    (X, y), (X_test, y_test) = xy(simulated()), xy(simulated(2000, seed=1))
    models = DoubleEnsembleRegressor(), LGBMRegressor(verbose=-1, n_jobs=1)
    ensemble, plain = (root_mean_squared_error(y_test, model.fit(X, y).predict(X_test)) for model in models)
    assert ensemble < 0.95 * plain


def test_a_class_of_three_percent_is_predicted_at_its_rate_and_better_than_by_a_constant():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 8))
    y = rng.random(len(X)) < 0.019 * np.exp(X[:, 0])
    predicted = DoubleEnsembleClassifier(num_models=3).fit(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 1]
    assert predicted.mean() == pytest.approx(y[:3000].mean(), rel=0.15)
    assert log_loss(y[3000:], predicted) < 0.95 * log_loss(y[3000:], np.full(len(predicted), y.mean()))


def test_a_target_of_noise_gets_a_warning():
    X, y = xy(simulated())
    with pytest.warns(UserWarning, match="not clearly better than a constant"):
        DoubleEnsembleRegressor(num_models=2).fit(X, np.random.default_rng(0).permutation(y))


@pytest.mark.parametrize("options", [{"num_models": 3}, QUICK])
def test_only_the_ratios_of_the_sample_weights_matter(options):
    X, y = xy(simulated(300))
    weights = 1 + np.arange(len(y)) % 3
    first, second = (
        DoubleEnsembleRegressor(**options).fit(X, y, weights * scale).predict(X) for scale in (1, 2.0**-20)
    )
    np.testing.assert_allclose(first, second)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_contributions_of_the_source_columns_add_up_to_the_raw_prediction(classes):
    X, y = xy(with_dates(simulated(400, classes)))
    model = (DoubleEnsembleClassifier if classes else DoubleEnsembleRegressor)(num_models=3).fit(X, y)
    explained, raw = model.explain(X), (model.decision_function if classes else model.predict)(X)
    assert list(explained) == [*X, "baseline"]
    np.testing.assert_allclose(explained.sum(axis=1), raw.max(axis=1) if classes > 2 else raw, atol=1e-5)
    assert set(explained[list(X)].abs().mean().nlargest(3).index) == {"a", "sparse", "shop"}


def test_intervals_cover_and_are_wider_where_the_target_is_noisier():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=6000), "noisy": rng.random(6000) < 0.5})
    y = X["x"] + rng.normal(0, np.where(X["noisy"], 3, 0.5))
    model = DoubleEnsembleRegressor(num_models=2).fit(X[:2000], y[:2000])
    low, high = model.predict_interval(X[2000:], 0.9).T
    tested = X[2000:].assign(covered=y[2000:].between(low, high), width=high - low).groupby("noisy").mean()
    assert tested["covered"].between(0.86, 0.94).all()
    assert tested["width"][True] > 4 * tested["width"][False]
    with pytest.raises(TreeAssetsError, match="allow a coverage of at most"):
        model.predict_interval(X, 0.99999)


@pytest.mark.filterwarnings("ignore:.*not clearly better")
def test_a_fall_between_two_dates_is_not_carried_on_beyond_them():
    rng, dates = np.random.default_rng(0), np.repeat([0, 1], 400)
    X, y = pd.DataFrame({"x": rng.normal(size=800)}), rng.random(800) < np.where(dates, 0.4, 0.7)
    model = DoubleEnsembleClassifier(num_models=1, n_jobs=1).fit(X, y, time=dates)
    assert 0.4 < model.predict_proba(X)[:, 1].mean() < 0.7
