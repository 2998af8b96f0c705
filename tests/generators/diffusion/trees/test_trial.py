"""A user's `xgboost_params`: each takes effect, or is warned of, or is refused by name."""

import re

import pytest
import xgboost

from tests.copies import fitted
from tests.workspace import customers
from tree_assets import Synthesizer, TreeAssetsError
from tree_assets.generators.diffusion.trees.trial import try_xgboost_params


def test_an_alias_overrides_the_preset():
    given = {"eta": 0.05, "lambda": 3, "num_boost_round": 7, "seed": 1}
    params = Synthesizer(preset="reference", xgboost_params=given).options.settings.trees.xgboost_params
    assert params == {"learning_rate": 0.05, "reg_lambda": 3, "n_estimators": 7, "max_depth": 7}


def test_what_works_passes_in_silence():
    works = {"eta": 0.1, "subsample": 0.5, "booster": "gbtree", "device": "cpu", "grow_policy": "lossguide"}
    assert try_xgboost_params(works | {"max_leaves": 300, "num_parallel_tree": 2, "max_bin": 16}) == []


@pytest.mark.parametrize(
    ("params", "warning"),
    [
        ({"max_dpth": 3}, "max_dpth does nothing.*Did you mean 'max_depth'"),
        ({"eta": 0.1, "learning_rate": 0.2}, "eta does nothing, since learning_rate is set too"),
        ({"eval_metric": ["rmse", "mae"]}, "eval_metric does nothing"),
        ({"n_jobs": 4}, "n_jobs_xgb sets it"),
        ({"device": "cuda"}, "device does nothing"),
    ],
)
def test_what_does_nothing_is_warned_of(params, warning, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (text,) = try_xgboost_params(params)
    assert re.search(warning, text)


@pytest.mark.parametrize(
    "params",
    [
        {"multi_strategy": "multi_output_tree"},
        {"max_depth": "deep"},
        {"max_depth": [3, 4]},
        {"max_bin": {"a": 1}},
        {"monotone_constraints": {"age": 1}},
        {"subsample": 7},
        {"n_estimators": "many"},
        {"n_estimators": -1},
    ],
)
def test_what_fails_or_would_be_misread_is_refused_by_name(params):
    with pytest.raises(TreeAssetsError, match=next(iter(params))):
        try_xgboost_params({"eta": 0.1} | params)


def test_dropout_of_trees_is_idle_or_refused():
    if tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 3):
        assert "rate_drop does nothing" in try_xgboost_params({"rate_drop": 0.5})[0]
    else:
        with pytest.raises(TreeAssetsError, match=r"rate_drop.*read wrongly"):
            try_xgboost_params({"rate_drop": 0.5})


def test_the_estimator_and_a_run_pass_the_warning_on(done):
    params = {"n_estimators": 4, "max_dpth": 2}
    with pytest.warns(match="max_dpth does nothing"):
        fitted(customers(30)[["age"]], xgboost_params=params)
    result = done.configure(synthesize={"xgboost_params": {"n_estimators": 4, "n_jobs": 2}}).run()
    assert result.exit_code == 0 and "n_jobs does nothing" in result.output
