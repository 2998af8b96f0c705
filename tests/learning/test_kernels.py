"""Each compiled or rearranged computation of the shared models, beside a slow and literal version of it."""

import numpy as np
import pytest
import xgboost
from scipy.special import log_expit

from tree_assets.fake.words import choose_words, filler_text
from tree_assets.generators.autoregressive.conditional.bisection import DEPTH, _base_odds, _truncated_logistic
from tree_assets.learning import linear
from tree_assets.learning.boosting import _quantile_matrix
from tree_assets.learning.quantiles import interpolate
from tree_assets.learning.rows import draw_each

SEEDS = pytest.mark.parametrize("seed", range(5))


@SEEDS
def test_each_row_draws_the_code_at_which_its_cumulative_weights_pass_a_uniform_number(seed):
    rng = np.random.default_rng(seed)
    weights = (rng.random((seed + 1, 200)) ** 4).astype(np.float32)
    thresholds = np.random.default_rng(0).random(200, np.float32) * weights.sum(axis=0)
    literal = [np.searchsorted(np.cumsum(own)[:-1], at, "right") for own, at in zip(weights.T, thresholds, strict=True)]
    assert draw_each(weights, np.random.default_rng(0)).tolist() == literal


@SEEDS
def test_a_newton_step_has_the_penalty_with_the_most_evidence(seed):
    rng, starts = np.random.default_rng(seed), np.array([0, 1, 2, 5, 300])
    hessian = rng.exponential(10**seed, (3, 300)).astype(np.float32)
    gradient = (rng.normal(size=(3, 300)) * hessian**0.5 * np.repeat([0.1, 9, 3, 2], np.diff(starts))).astype("f")
    weights = (rng.normal(size=(3, 300)) / (1 + hessian)).astype(np.float32)
    steps, gains = linear._newton_step(gradient, hessian, weights, starts)
    for feature, columns in enumerate(map(slice, starts[:-1], starts[1:])):
        g, h, w = (array[:, columns].astype(float) for array in (gradient, hessian, weights))
        z = g + h * w
        evidence, penalty = max((np.sum(z**2 / (h + p) - np.log1p(h / p)) / 2, p) for p in linear.PENALTIES)
        step = np.clip(z / (h + penalty) * (evidence > linear.MIN_EVIDENCE) - w, -linear.MAX_STEP, linear.MAX_STEP)
        assert steps[:, columns] == pytest.approx(step, rel=1e-3, abs=1e-5)
        assert gains[feature] == pytest.approx(np.sum((h + penalty) * step**2) / 2, rel=1e-3)


@SEEDS
def test_the_odds_of_a_split_are_those_of_the_logistic_distribution_even_far_out(seed):
    rng, depth = np.random.default_rng(seed), seed + 2
    edges, nodes = np.sort(rng.normal(size=2**DEPTH + 1)), rng.integers(2**depth, size=500)
    location, scale, width = rng.normal(size=500), 10 ** rng.uniform(-4, 1, 500), 2 ** (DEPTH - depth)
    low, middle, high = ((edges[nodes * width + width * half // 2] - location) / scale for half in range(3))
    upper, lower = (log_expit(b) + log_expit(-a) + np.log(-np.expm1(a - b)) for a, b in ((middle, high), (low, middle)))
    log_odds, _ = _base_odds(edges, depth, nodes, location, scale)
    assert log_odds == pytest.approx(np.clip(upper - lower, -12, 12), abs=1e-4)


@SEEDS
def test_a_truncated_logistic_draw_has_its_quantile_even_far_out(seed):
    rng = np.random.default_rng(seed)
    low, uniform = rng.normal(size=500) * 10**seed, rng.uniform(0.01, 0.99, 500)
    high = low + 10 ** rng.uniform(-2, 3, 500)
    drawn = _truncated_logistic(low, high, uniform)
    below, whole = (log_expit(end) + np.log(-np.expm1(low - end)) for end in (drawn, high))
    assert np.exp(below - whole) == pytest.approx(uniform, abs=1e-6)


@pytest.mark.parametrize("count", [1, 2, 3, 64, 999])
def test_interpolation_is_numpys_at_repeated_knots_beyond_the_ends_and_where_empty(count):
    rng = np.random.default_rng(count)
    knots, values = np.sort(rng.integers(0, count, count)) / 7, rng.normal(size=count).astype(np.float32)
    points = np.r_[rng.uniform(-1, count / 7 + 1, 600), knots, np.nan, np.inf, -np.inf]
    np.testing.assert_allclose(interpolate(points, knots, values), np.interp(points, knots, values), rtol=1e-12)


def test_the_distinct_values_give_the_cuts_that_xgboost_sketches_from_all_rows():
    rng = np.random.default_rng(0)
    binned = np.array([rng.binomial(255, p, 3000) for p in (0, 0.002, 0.5, 0.01, rng.random(3000))], np.uint8)
    layout = {"feature_types": list("qqqcq"), "enable_categorical": True, "nthread": 1}
    ours, literal = _quantile_matrix(binned, 256, layout), xgboost.QuantileDMatrix(binned.T, **layout)
    assert all(map(np.array_equal, ours.get_quantile_cut(), literal.get_quantile_cut()))


@SEEDS
def test_filler_text_takes_each_word_that_still_fits(seed):
    rng, words = np.random.default_rng(seed), ["a", "éta", "gamma", "epsilonic"]
    sizes, groups = rng.integers(0, 40, 200), rng.integers(10**9, size=200)
    texts = choose_words(words, groups, seed, "note", 0).map(str.capitalize)
    for position in range(1, 60):
        longer = texts + " " + choose_words(words, groups, seed, "note", position)
        if (longer.str.len() > sizes).all():
            break
        texts = longer.where(longer.str.len() <= sizes, texts)
    assert filler_text(words, sizes, groups, seed, "note").tolist() == texts.tolist()
