"""The prior is as large as the evidence allows. The tables are simulated."""

import numpy as np
import pandas as pd
import pytest

from tree_assets.core.workers import Threads
from tree_assets.generators.diffusion import steps
from tree_assets.generators.diffusion.prior.em import sparse_covariance
from tree_assets.generators.diffusion.prior.mixture import LogJoint
from tree_assets.generators.options import SynthesizerOptions
from tree_assets.schema.table import infer_schema


def prior_of(frame):
    settings = SynthesizerOptions().settings
    training = steps.encode(frame, infer_schema(frame), None, settings.encoding, 0)
    return training, steps.fit_prior(training, settings.mixture, 0, Threads(1)).mixture


def test_noise_gets_few_components_and_clusters_get_many():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2000, 3))
    clusters = noise + rng.normal(0, 15, (12, 3))[rng.integers(0, 12, 2000)]
    few, many = (len(prior_of(pd.DataFrame(rows))[1]) for rows in (noise, clusters))
    assert few <= 2 and many >= 12


def test_an_unrelated_category_is_the_same_in_every_component():
    rng = np.random.default_rng(0)
    label = rng.integers(0, 3, 2400)
    frame = pd.DataFrame(rng.normal(size=(2400, 2)) + 4 * label[:, None], columns=["x", "y"])
    training, prior = prior_of(frame.assign(label=label, unrelated=pd.Categorical(rng.integers(0, 60, 2400))))
    unrelated = prior.probabilities[training.space.cardinalities.index(60)]
    assert len(prior) > 1 and np.abs(unrelated - prior.weights @ unrelated).sum(axis=1).max() / 2 < 0.03


def test_the_prior_of_a_wide_table_does_not_tell_its_rows_from_others():
    rows = np.random.default_rng(0).normal(size=(200, 40))
    training, prior = prior_of(pd.DataFrame(rows[:100]))
    seen, unseen = LogJoint.of(prior).log_likelihood(training.space.encode(rows)).reshape(2, 100)
    assert (seen[:, None] > unseen).mean() < 0.75


def test_a_sparse_covariance_keeps_real_dependence_and_drops_chance():
    x = np.random.default_rng(0).normal(size=(300, 4))
    x[:, 2] = x[:, 0] + x[:, 1] + 0.1 * x[:, 2]
    sparse = sparse_covariance(np.cov(x.T), 300, threshold=9)
    assert [sparse[0, 1], *sparse[3, :3]] == pytest.approx([0] * 4)
    assert np.linalg.solve(sparse[:2, :2], sparse[:2, 2]) == pytest.approx([1, 1], abs=0.02)
