"""The sweep's parts, against slow and literal versions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tree_assets.calibration import exclusions
from tree_assets.generators.diffusion.prior.mixture import LogJoint, Mixture
from tree_assets.generators.diffusion.refine import gibbs
from tree_assets.learning.linear import Design, gaussian, multinomial
from tree_assets.learning.rows import Rows, draw_each

SEEDS = settings(derandomize=True, deadline=None, max_examples=20)


@given(st.integers(0, 1000))
@SEEDS
def test_the_priors_conditional_and_its_update(seed):
    rng = np.random.default_rng(seed)
    tables = [rng.dirichlet(np.ones(size), 4).astype(np.float32) for size in (3, 2)]
    prior = Mixture(rng.dirichlet(np.ones(4)), rng.normal(size=(4, 1)), np.ones((4, 1, 1)), tables)
    log_joint, rows = LogJoint.of(prior), Rows(np.float32([[0.3]] * 3), np.int32([[0, 1], [1, 1], [2, 1]]))
    likelihoods, responsibilities = np.exp(log_joint.log_likelihood(rows)), log_joint.responsibilities(rows)
    conditional = gibbs.prior_conditional(prior, responsibilities, 0, rows.codes[:, 0])
    assert conditional[:, 1] == pytest.approx(likelihoods / likelihoods.sum(), abs=1e-5)
    gibbs._update(responsibilities, tables[0].T.copy(), rows.codes[:, 0].copy(), rows.codes[::-1, 0].copy())
    assert responsibilities == pytest.approx(log_joint.responsibilities(rows[::-1]), abs=1e-5)


@given(st.integers(0, 1000))
@SEEDS
def test_a_repair_changes_only_codes_that_clash_with_a_fixed_or_earlier_one(seed):
    rng, zeros = np.random.default_rng(seed), np.zeros((9, 9), bool)
    zeros[[0, 1, 4], [3, 8, 7]] = zeros[[3, 8, 7], [0, 1, 4]] = True
    codes, fixed = rng.integers(0, 3, (50, 3)), np.arange(3) == rng.integers(0, 4, (50, 1))
    repaired = exclusions.repair(codes, fixed, sparse.csc_array(zeros * 1.0), [np.full(3, 1 / 3)] * 3, rng)
    for before, after, is_fixed in zip(codes + 3 * np.arange(3), repaired + 3 * np.arange(3), fixed, strict=True):
        assert not zeros[np.ix_(after, after)].any()
        for j in range(3):
            settled = after[is_fixed | (np.arange(3) < j)]
            assert (after[j] != before[j]) == (not is_fixed[j] and zeros[before[j], settled].any())


def test_a_linear_model_finds_its_few_effects_among_many_features():
    rng, effects = np.random.default_rng(0), np.linspace(-2, 2, 200)
    rows = Rows(rng.standard_normal((4000, 10), np.float32), rng.integers(0, [200, 5, 5], (4000, 3), np.int32))
    design, truth = Design(rows, [200, 5, 5]), 0.7 * rows.numbers[:, 3] + effects[rows.codes[:, 0]]
    regression = design.fit(gaussian(truth + rng.normal(0, 0.5, 4000)), np.zeros((1, 4000)), [])
    assert {3, 10} <= set(regression.features) and len(regression.features) <= 3
    assert (regression.predict(rows)[0] - truth).std() < 0.15
    classes = draw_each(np.exp([np.zeros(4000), rows.numbers[:, 0], -rows.numbers[:, 0]]), rng)
    classifier = design.fit(multinomial(classes), np.zeros((3, 4000)), [])
    assert (classifier.weights[0] - classifier.weights[0][0]).ravel() == pytest.approx([0, 1, -1], abs=0.1)
