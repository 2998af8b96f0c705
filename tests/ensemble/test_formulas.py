"""The fast steps against slow, literal versions of the method, which ask LightGBM itself for every prediction."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from tests.ensemble.support import run_graph, simulated
from tree_assets.ensemble.boost import plan_training
from tree_assets.ensemble.boosters import train_boosters
from tree_assets.ensemble.options import Reweighting
from tree_assets.ensemble.reweighting import reweight
from tree_assets.ensemble.selection import draw_features, feature_scores
from tree_assets.ensemble.trees import CELLS, parse_trees

LOSSES = [("mse", 0), ("mae", 0), ("huber", 0), ("log_loss", 2), ("log_loss", 3)]


def raw_scores(booster, codes, **rounds):
    return booster.predict(CELLS[codes], raw_score=True, **rounds).reshape(len(codes), -1)


def literal_losses(binned, margins):
    y, objective = binned.train.y, binned.objective
    if len(objective.classes) == 2:
        return -np.log(expit(np.where(y == 1, margins[:, 0], -margins[:, 0])))
    if objective.classes:
        return -np.log(softmax(margins, axis=1)[np.arange(len(y)), y.astype(int)])
    error, delta = np.abs(y - margins[:, 0]), objective.huber_delta
    huber = np.where(error <= delta, error**2 / 2, delta * (error - delta / 2))
    return {"mse": error**2, "mae": error, "huber": huber}[objective.loss]


def boosters_of(run):
    """Each sub-model as LightGBM's own booster, with the positions of its features."""
    for k, sub_model in enumerate(run.sub_models, 1):
        weights = reweight(run.binned, run.sub_models[: k - 1], Reweighting(enable_sr=True)).values if k > 1 else 1.0
        kept = [run.binned.names.index(name) for name in sub_model.history.features]
        yield train_booster(run, k, weights, kept), kept


def train_booster(run, k, weights, kept):
    training = plan_training(k, run.binned, kept, run.options.boosting)
    return train_boosters(run.binned, weights * np.ones(len(run.binned.train.y)), training, 1)[0][0]


def mean_of(boosters, codes):
    return np.mean([raw_scores(booster, codes[:, kept]) for booster, kept in boosters], axis=0)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    classes=st.sampled_from([0, 2, 4]),
    categories=st.sampled_from([3, 40, 300]),
    leaves=st.integers(2, 40),
    kept=st.sets(st.integers(0, 4), min_size=1).map(sorted),
)
def test_the_walks_equal_lightgbms_predictions_and_shap_values(seed, classes, categories, leaves, kept):
    params = {"num_leaves": leaves, "min_data_in_leaf": 2, "min_data_per_group": 2, "cat_smooth": 1}
    params["extra_trees"] = seed % 2 == 1
    frame = simulated(500 + 4 * categories, classes, seed, categories)
    run = run_graph(frame, num_models=1, epochs=4, lightgbm_params=params, min_category_count=1)
    binned, codes = run.binned, run.binned.train.codes
    booster = train_booster(run, 1, 1.0, kept)
    trees = parse_trees(booster.model_to_string(), kept, binned.encoder.bins.code_count, binned.objective.outputs)
    shuffled = np.random.default_rng(seed).permuted(codes, axis=0)

    margins = trees.margins(codes, binned.objective.outputs)
    changes = np.zeros((codes.shape[1], *margins.shape))
    trees.add_shuffle_changes(changes, codes, shuffled)

    np.testing.assert_allclose(margins, raw_scores(booster, codes[:, kept]), atol=1e-10)
    shap = trees.shap_values(codes[:70], np.arange(codes.shape[1]), margins.shape[1])[:, [*kept, -1]]
    expected = booster.predict(CELLS[codes[:70, kept]], pred_contrib=True)
    np.testing.assert_allclose(shap.transpose(2, 0, 1).reshape(expected.shape), expected, atol=1e-9)
    for feature, change in enumerate(changes):
        mixed = np.where(np.arange(codes.shape[1]) == feature, shuffled, codes)
        np.testing.assert_allclose(margins + change, raw_scores(booster, mixed[:, kept]), atol=1e-10)


@pytest.mark.parametrize(("loss", "classes"), LOSSES)
def test_feature_scores_are_those_of_the_formula(loss, classes):
    run = run_graph(simulated(1200, classes).assign(constant=1.0), loss=loss)
    boosters, codes = list(boosters_of(run)), run.binned.train.codes
    order = np.random.default_rng(0).permutation(len(codes))
    before = literal_losses(run.binned, mean_of(boosters, codes))
    expected = []
    for feature in range(codes.shape[1]):
        mixed = codes.copy()
        mixed[:, feature] = codes[order, feature]
        rise = literal_losses(run.binned, mean_of(boosters, mixed)) - before
        expected.append(rise.mean() / (rise.std() + 1e-7))
    np.testing.assert_allclose(feature_scores(run.binned, run.sub_models, order, 1), expected, atol=1e-7)


@pytest.mark.parametrize(("loss", "classes"), LOSSES)
def test_weights_and_loss_curves_are_those_of_the_formula(loss, classes):
    run = run_graph(simulated(500, classes), loss=loss, num_models=2, epochs=25)
    boosters, codes = list(boosters_of(run)), run.binned.train.codes
    last, kept = boosters[-1]
    curve = pd.DataFrame(
        {r: literal_losses(run.binned, raw_scores(last, codes[:, kept], num_iteration=r)) for r in range(1, 26)}
    )
    ranks, losses = curve.rank(pct=True), pd.Series(literal_losses(run.binned, mean_of(boosters, codes)))
    trend = ranks[[24, 25]].mean(axis=1) / ranks[[1, 2]].mean(axis=1)
    h = 0.7 * (-losses).rank(pct=True) + 1.2 * trend.rank(pct=True)
    edges = np.linspace(h.min(), h.max(), 8)[1:-1]
    expected = 1 / (0.6**2 * h.groupby([sum(value > edges) for value in h]).transform("mean") + 0.1)

    options = Reweighting(enable_sr=True, alpha1=0.7, alpha2=1.2, bins_sr=7, decay=0.6)
    np.testing.assert_allclose(reweight(run.binned, run.sub_models, options).values, expected)
    np.testing.assert_allclose(run.sub_models[-1].history.train_loss, curve.mean())


def test_ratios_go_to_the_bins_that_are_not_empty_best_first():
    scores = np.array([1.0] * 10 + [0.5] * 100 + [0.0] * 3)
    kept = np.array(draw_features(scores, (0.8, 0.55, 0.5, 0.0, 0.0), np.random.default_rng(0)))
    assert [np.sum(scores[kept] == score) for score in (1.0, 0.5, 0.0)] == [8, 55, math.ceil(1.5)]
    assert len(set(kept)) == len(kept)


@pytest.mark.parametrize("classes", [0, 3])
def test_the_prediction_and_importances_are_weighted_by_sub_weights(classes):
    run = run_graph(simulated(classes=classes), sub_weights=[3, 1, 2])
    boosters, codes = list(boosters_of(run)), run.binned.train.codes
    margins = np.average([raw_scores(booster, codes[:, kept]) for booster, kept in boosters], 0, [3, 1, 2])
    expected = softmax(margins, axis=1) if classes else margins[:, 0] + run.binned.objective.centre
    np.testing.assert_allclose(run.predictor.predict(run.frame.iloc[run.splits.rows(0)]), expected)
    splits = np.zeros(codes.shape[1])
    for weight, (booster, kept) in zip([3, 1, 2], boosters, strict=True):
        splits[kept] += weight * booster.feature_importance("split")
    np.testing.assert_allclose(run.predictor.importances("split"), splits)


def test_switched_off_steps_leave_every_weight_and_feature():
    last = run_graph(simulated(), enable_sr=False, enable_fs=False).sub_models[-1].history
    assert (last.row_weights, last.features) == ([1.0], ["a", "sparse", "shop", "noise", "count"])
