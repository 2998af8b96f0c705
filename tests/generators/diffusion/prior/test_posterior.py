"""The prior's posterior, against slow and literal versions of its formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from tests.generators.diffusion.support import DRAWS, MARGINALS, frequencies, repeated, timestep_of
from tree_assets.generators.diffusion.prior.conditional import Conditional
from tree_assets.generators.diffusion.prior.mixture import LogJoint, Mixture
from tree_assets.generators.diffusion.prior.posterior import Posterior
from tree_assets.learning.rows import UNOBSERVED, Rows


def mixture_of(components, width, rng):
    roots = rng.normal(0, 0.5, (components, width, width))
    return Mixture(
        rng.dirichlet(np.full(components, 5)),
        rng.normal(0, 0.7, (components, width)),
        roots @ roots.mT + 0.2 * np.eye(width),
        [rng.dirichlet(np.full(len(marginal), 2), components).astype(np.float32) for marginal in MARGINALS],
    )


def literal_posterior(prior, timestep, numbers, codes):
    """The responsibilities, the numbers' mean and covariance, and each category's probabilities."""
    a, weights, means, seconds, probabilities = timestep.alpha_bar, [], [], [], []
    for k, (weight, mean, covariance) in enumerate(zip(prior.weights, prior.means, prior.covariances, strict=True)):
        spread = a * covariance + (1 - a) * np.eye(len(mean))
        weight *= multivariate_normal(a**0.5 * mean, spread).pdf(numbers)
        by_variable = []
        for j, code in enumerate(codes):
            keep, theta = timestep.keep[j], prior.probabilities[j][k]
            weight *= keep * theta[code] + (1 - keep) * MARGINALS[j][code]
            weighted = theta * (keep * (np.arange(len(theta)) == code) + (1 - keep) * MARGINALS[j][code])
            by_variable.append(weighted / weighted.sum())
        gain = covariance @ np.linalg.inv(spread)
        means.append(mean + a**0.5 * gain @ (numbers - a**0.5 * mean))
        seconds.append(covariance - a * gain @ covariance + np.outer(means[-1], means[-1]))
        weights.append(weight)
        probabilities.append(by_variable)
    r = np.array(weights) / sum(weights)
    mean = r @ means
    return (
        r,
        mean,
        np.tensordot(r, seconds, 1) - np.outer(mean, mean),
        [r @ by_component for by_component in zip(*probabilities, strict=True)],
    )


@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 9), st.integers(0, 1000))
@settings(derandomize=True, deadline=None, max_examples=40)
def test_the_posterior(components, width, t, seed):
    rng, timestep = np.random.default_rng(seed), timestep_of(t)
    prior, noisy = (
        mixture_of(components, width, rng),
        Rows(rng.standard_normal((1, width), np.float32), np.int32([[2, 0]])),
    )
    r, mean, _, probabilities = literal_posterior(prior, timestep, noisy.numbers[0], noisy.codes[0])
    posterior = Posterior(prior, timestep)
    responsibilities = posterior.responsibilities(noisy)
    assert responsibilities[0] == pytest.approx(r, abs=1e-4)
    assert posterior.mean(noisy, responsibilities)[0] == pytest.approx(mean, abs=1e-4)
    for j, expected in enumerate(probabilities):
        assert posterior.probabilities(noisy, responsibilities, j)[:, 0] == pytest.approx(expected, abs=1e-4)


def test_draws_from_the_posterior():
    rng, timestep = np.random.default_rng(0), timestep_of(6)
    prior, noisy = mixture_of(3, 2, rng), repeated([0.5, -1], [1, 1])
    _, mean, covariance, probabilities = literal_posterior(prior, timestep, noisy.numbers[0], noisy.codes[0])
    drawn, _ = Posterior(prior, timestep).sample(noisy, repeated([np.nan] * 2, [UNOBSERVED] * 2), rng)
    assert drawn.numbers.mean(axis=0) == pytest.approx(mean, abs=0.01)
    assert np.cov(drawn.numbers.T) == pytest.approx(covariance, abs=0.01)
    assert frequencies(drawn.codes[:, 0], 3) == pytest.approx(probabilities[0], abs=0.006)


def test_draws_given_an_observed_number():
    rng = np.random.default_rng(1)
    prior, observed = mixture_of(3, 2, rng), np.tile([True, False], (DRAWS, 1))
    (mx, my), (vx, cxy) = prior.means.T, prior.covariances[:, 0].T
    r = (
        prior.weights
        * np.exp(-((1.5 - mx) ** 2) / vx / 2)
        / vx**0.5
        * prior.probabilities[0][:, 2]
        * prior.probabilities[1][:, 0]
    )
    responsibilities, _, numbers = Conditional(prior).sample(repeated([1.5, 0], [2, 0]), observed, rng)
    assert responsibilities[0] == pytest.approx(r / r.sum(), abs=1e-4)
    assert numbers.mean(axis=0, dtype=float) == pytest.approx(
        [1.5, r @ (my + cxy / vx * (1.5 - mx)) / r.sum()], abs=0.01
    )


def test_rows_that_share_their_observed_numbers_get_the_same_posterior_as_rows_that_do_not():
    rng, timestep = np.random.default_rng(2), timestep_of(6)
    posterior, noisy = Posterior(mixture_of(3, 3, rng), timestep), repeated([0.2, 0.5, -1], [1, 1])
    alike, mixed = (repeated([1.5, np.nan, np.nan], [2, UNOBSERVED]) for _ in range(2))
    mixed.numbers[-1, 0] = np.nan
    (fast, fast_weights), (slow, slow_weights) = (posterior.sample(noisy, observed, rng) for observed in (alike, mixed))
    assert fast_weights[0] == pytest.approx(slow_weights[0], abs=1e-4)
    assert fast.numbers.mean(axis=0, dtype=float) == pytest.approx(slow.numbers.mean(axis=0, dtype=float), abs=0.01)
    assert np.cov(fast.numbers.T) == pytest.approx(np.cov(slow.numbers.T), abs=0.01)


@given(st.integers(1, 4), st.integers(2, 9), st.integers(0, 1000))
@settings(derandomize=True, deadline=None, max_examples=20)
def test_the_likelihoods(components, width, seed):
    rng = np.random.default_rng(seed)
    prior, row = (
        mixture_of(components, width, rng),
        Rows(rng.standard_normal((1, width), np.float32), np.int32([[2, 0]])),
    )

    def literal(first):
        normals = [
            multivariate_normal(m[first:], c[first:, first:])
            for m, c in zip(prior.means, prior.covariances, strict=True)
        ]
        weights = prior.weights * prior.probabilities[0][:, 2] * prior.probabilities[1][:, 0]
        return np.log(weights @ [normal.pdf(row.numbers[0, first:]) for normal in normals])

    log_joint = LogJoint.of(prior)
    assert log_joint.log_likelihood(row)[0] - width * np.log(2 * np.pi) / 2 == pytest.approx(literal(0), abs=1e-3)
    assert log_joint.conditional_log_likelihood(row, 0)[0] == pytest.approx(literal(0) - literal(1), abs=1e-3)
