import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator, check_fit2d_1feature, check_fit2d_1sample

from tests.ensemble.support import QUICK, simulated, with_dates, xy
from tree_assets import DoubleEnsembleClassifier, DoubleEnsembleRegressor, TreeAssetsError


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [DoubleEnsembleRegressor, DoubleEnsembleClassifier])
def test_scikit_learns_checks_pass(estimator):
    binning = {"check_sample_weight_equivalence_on_dense_data": "Bins are placed by rows, not by their weights."}
    # Some checks' classes are separable, so without a least gain their loss would fall for thousands of rounds.
    quick = estimator(
        num_models=1, early_stopping_rounds=1, lightgbm_params={"eta": 0.5, "early_stopping_min_delta": 0.01}
    )
    check_estimator(quick, expected_failed_checks=binning)
    # These have so few rows or columns that the defaults, which they strain the most, are quick too.
    for check in (check_fit2d_1sample, check_fit2d_1feature):
        check(estimator.__name__, estimator())


def test_they_work_in_scikit_learns_tools():
    X, y = xy(simulated(classes=2))
    assert cross_val_score(DoubleEnsembleClassifier(**QUICK), X, y, cv=2, scoring="roc_auc").min() > 0.85
    X, y = xy(simulated().drop(columns="shop"))
    pipeline = make_pipeline(StandardScaler(), DoubleEnsembleRegressor(num_models=2))
    search = GridSearchCV(pipeline, {"doubleensembleregressor__epochs": np.array([1, 20])}, cv=2).fit(X, y)
    assert search.best_params_ == {"doubleensembleregressor__epochs": 20}


def test_one_sub_model_is_as_good_as_lightgbm_on_the_raw_table():
    (X, y), test = xy(simulated(3000)), xy(simulated(3000, seed=1))
    plain = lightgbm.LGBMRegressor(n_estimators=40, verbosity=-1, n_jobs=1).fit(X, y).score(*test)
    assert DoubleEnsembleRegressor(num_models=1, epochs=40).fit(X, y).score(*test) == pytest.approx(plain, abs=0.005)


@pytest.mark.parametrize("loss", ["mse", "mae", "huber"])
@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-12, 0), (1, 1e9)])
def test_each_loss_learns_a_target_of_any_unit(loss, scale, offset):
    (X, y), (X_test, y_test) = xy(simulated()), xy(simulated(seed=1))
    model = DoubleEnsembleRegressor(num_models=2, epochs=40, loss=loss).fit(X, y * scale + offset)
    assert model.score(X_test, y_test * scale + offset) > 0.8


@pytest.mark.parametrize("loss", ["mae", "huber"])
def test_robust_losses_resist_wild_labels(loss):
    X, y = xy(simulated())
    model = DoubleEnsembleRegressor(num_models=1, epochs=40, loss=loss).fit(X, y.mask(y.index % 50 == 0, 1e4))
    assert model.score(*xy(simulated(seed=1))) > 0.7


def test_columns_go_by_name():
    X, y = xy(simulated())
    X = X.rename(columns={"a": 'größe [m], "x": <1>'})
    model = DoubleEnsembleRegressor(**QUICK).fit(X, y)
    assert model.predict(X.iloc[:, ::-1].assign(extra="x")).tolist() == model.predict(X).tolist()
    assert model.feature_names_in_.tolist() == list(X)
    assert set(model.feature_importance("gain").index[:3]) == {'größe [m], "x": <1>', "sparse", "shop"}
    with pytest.raises(TreeAssetsError, match="'sparse' is not a column"):
        model.predict(X.drop(columns="sparse"))


def test_an_unseen_level_is_missing_however_the_levels_are_held():
    X, y = xy(simulated())
    model = DoubleEnsembleRegressor(**QUICK).fit(X, y)
    assert model.predict(X.assign(shop="new")).tolist() == model.predict(X.assign(shop=None)).tolist()
    assert model.predict(X.astype({"shop": object})).tolist() == model.predict(X).tolist()


def test_dates_are_features_and_keys_and_personal_columns_are_not():
    X = with_dates(pd.DataFrame({"email": [f"user{row}@example.org" for row in range(600)]}), per_date=2)
    X["customer_id"] = np.arange(600)
    y = X["day"].dt.day_of_week >= 5
    model = DoubleEnsembleClassifier(num_models=1, epochs=10)
    with pytest.warns(UserWarning, match="gives the target away"):
        model.fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) == 1
    assert model.feature_importances_.tolist() == [0, 1, 0]
    assert model.predict(X).dtype == bool


def test_columns_overrides_a_kind():
    X, y = xy(simulated())
    model = DoubleEnsembleRegressor(**QUICK, columns={"a": {"kind": "drop"}}).fit(X, y)
    assert "a" not in model.feature_importance()


def test_awkward_columns_do_no_harm():
    X, y = xy(simulated(4000))
    X = X.assign(empty=np.nan, constant=1, code=[f"k{row % 3000}" for row in range(4000)], a=X["a"] + 1e9)
    X.loc[:3, "noise"] = [np.inf, -np.inf, 1e300, -1e300]
    assert DoubleEnsembleRegressor(num_models=2, epochs=30).fit(X, y).score(X, y) > 0.85


def test_rows_without_a_target_are_left_out():
    X, y = xy(simulated(classes=2))
    with pytest.warns(UserWarning, match="no target: 100"):
        model = DoubleEnsembleClassifier(**QUICK).fit(X, y.mask(y.index < 100))
    alone = DoubleEnsembleClassifier(**QUICK).fit(X[100:], y[100:])
    assert model.predict_proba(X).tolist() == alone.predict_proba(X).tolist()


def test_sample_weight_holds_for_every_sub_model():
    X, y = xy(simulated())
    trusted = np.arange(600) % 2 == 0
    model = DoubleEnsembleRegressor(num_models=3, epochs=40, sub_weights=[0, 0, 1], enable_fs=False)
    model.fit(X, y.where(trusted, y + 10), sample_weight=np.where(trusted, 1, 1e-4))
    assert abs(np.mean(model.predict(X) - y)) < 0.2


def test_early_stopping_keeps_the_best_round():
    model = DoubleEnsembleRegressor(num_models=2, epochs=300, early_stopping_rounds=5)
    for history in model.fit(*xy(simulated()), eval_set=xy(simulated(seed=1))).history_:
        assert len(history.train_loss) == len(history.valid_loss) == 1 + np.argmin(history.valid_loss) < 300


def test_a_second_fit_starts_afresh_and_the_seed_matters():
    X, y = xy(simulated())
    X = X.join(X[["a", "sparse", "noise"]].add(X["count"], axis=0).add_prefix("other_"))
    first = DoubleEnsembleRegressor(**QUICK).fit(X, y).predict(X).tolist()
    assert DoubleEnsembleRegressor(**QUICK).fit(X[:99], -y[:99]).fit(X, y).predict(X).tolist() == first
    assert DoubleEnsembleRegressor(**QUICK, random_state=1).fit(X, y).predict(X).tolist() != first


@pytest.mark.parametrize(("options", "signs"), [(QUICK, [0, 0, 0, -1]), ({"num_models": 3}, {"a": -1})])
def test_a_monotone_constraint_follows_its_feature_into_each_sub_model(options, signs):
    X, y = xy(simulated(300)[["noise", "count", "sparse", "a", "y"]])
    model = DoubleEnsembleRegressor(**options, lightgbm_params={"monotone_constraints": signs}).fit(X, y)
    assert (model.predict(X.assign(a=2.0)) <= model.predict(X.assign(a=-2.0))).all()


def test_so_does_an_interaction_constraint():
    X, y = xy(simulated())
    params = {"interaction_constraints": [["a"], [1, 2]]}
    model = DoubleEnsembleRegressor(**QUICK, lightgbm_params=params).fit(X, y + X["a"] * X["sparse"].fillna(0))
    effects = model.predict(X.assign(a=2.0)) - model.predict(X.assign(a=-2.0))
    assert effects.min() > 1 and np.ptp(effects) < 1e-9


def test_harmless_lightgbm_parameters_change_nothing():
    X, y = xy(simulated())
    copied = lightgbm.LGBMRegressor().get_params() | {"device": "cpu", "n_estimators": None, "linear_tree": False}
    model = DoubleEnsembleRegressor(**QUICK, lightgbm_params=copied).fit(X, y)
    np.testing.assert_allclose(model.predict(X), DoubleEnsembleRegressor(**QUICK).fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(120) % 3, "D"), "holds dates"),
        ([f"2024-03-{1 + row % 12:02}" for row in range(120)], "holds dates"),
        ([f"C-{row:05}" for row in range(120)], "looks like a key"),
        (np.arange(120), "looks like a key"),
    ],
)
def test_a_key_or_a_date_as_the_classes_gets_a_warning(labels, message):
    with pytest.warns(UserWarning, match=message):
        DoubleEnsembleClassifier(num_models=1, epochs=1).fit(xy(simulated(120))[0], labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sub_weights": [1, 1]}, "2 entries, but `num_models` is 6"),
        ({"bins_fs": 3}, "5 entries, but `bins_fs` is 3"),
        ({"num_models": 0}, "num_models"),
        ({"loss": "log_loss"}, "mse or mae or huber or poisson"),
        ({"epochs": 9, "early_stopping_rounds": 3}, "needs validation rows"),
        ({"lightgbm_params": {"num_leafs": 3}}, "Did you mean 'num_leaf"),
        ({"lightgbm_params": {"n_estimators": 3}}, "'epochs' instead"),
        ({"lightgbm_params": {"eta": 0.1, "learning_rate": 0.2}}, "set twice"),
        ({"lightgbm_params": {"num_leaves": 1}}, "LightGBM refused.*num_leaves"),
        ({"lightgbm_params": {"num_leaves": "many"}}, "LightGBM refused.*num_leaves"),
        ({"lightgbm_params": {"forcedsplits_filename": "splits.json"}}, "not a supported"),
        ({"lightgbm_params": {"mc_method": "basic boosting=dart"}}, "lightgbm_params"),
        ({"lightgbm_params": {"boosting_type": "dart"}}, "can only be gbdt"),
        ({"lightgbm_params": {"device": "gpu"}}, "can only be cpu"),
        ({"lightgbm_params": {"monotone_constraints": [0, 0, 1, 0, 0]}}, "'shop', whose categories have no order"),
        ({"lightgbm_params": {"mc": {"shop": -1}}}, "'shop', whose categories have no order"),
        ({"lightgbm_params": {"mc": [2, 0, 0, 0, 0]}}, "-1, 0 or 1 for each"),
        ({"lightgbm_params": {"interaction_constraints": [[0, 9]]}}, "names 9, which is none of a, sparse"),
        ({"lightgbm_params": {"interaction_constraints": [0, 1]}}, "a list of lists"),
        ({"preset": "qlib"}, "preset"),
        ({"n_jobs": 1.5}, "n_jobs"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(TreeAssetsError, match=message):
        DoubleEnsembleRegressor(**options).fit(*xy(simulated(100)))
