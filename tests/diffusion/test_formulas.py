"""The schedule, the steps back and the prior's posterior, against slow and literal versions of their formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from tree_assets.diffusion.conditional import Conditional
from tree_assets.diffusion.denoiser import coupled
from tree_assets.diffusion.mixture import Mixture
from tree_assets.diffusion.options import SynthesizerOptions
from tree_assets.diffusion.posterior import Posterior
from tree_assets.diffusion.rows import Known, Rows, draw_codes
from tree_assets.diffusion.schedule import add_noise, alpha_bars, make_level, step_codes, step_numbers

SHARES = [np.array([0.6, 0.3, 0.1]), np.array([0.25, 0.75])]
DRAWS = 100_000


def noise_of(**options):
    return SynthesizerOptions.parse(options).settings.noise


def level_of(index, preset="default"):
    return make_level(index, noise_of(preset=preset), SHARES, None)


def shares_of(codes, size):
    return np.bincount(codes, minlength=size) / len(codes)


def mixture_of(components, width, rng):
    roots = rng.normal(0, 0.5, (components, width, width))
    return Mixture(
        rng.dirichlet(np.full(components, 5)),
        rng.normal(0, 0.7, (components, width)),
        roots @ roots.mT + 0.2 * np.eye(width),
        [rng.dirichlet(np.full(len(own), 2), components).astype(np.float32) for own in SHARES],
    )


def repeated(numbers, codes):
    return Rows(np.tile(np.float32(numbers), (DRAWS, 1)), np.tile(np.int32(codes), (DRAWS, 1)))


def literal_posterior(prior, level, numbers, codes):
    """The responsibilities, the numbers' mean and covariance, and each category's shares."""
    a, weights, means, seconds, shares = level.alpha_bar, [], [], [], []
    for k, (weight, mean, covariance) in enumerate(zip(prior.weights, prior.means, prior.covariances, strict=True)):
        spread = a * covariance + (1 - a) * np.eye(len(mean))
        weight *= multivariate_normal(a**0.5 * mean, spread).pdf(numbers)
        own = []
        for j, code in enumerate(codes):
            keep, theta = level.keep[j], prior.shares[j][k]
            weight *= keep * theta[code] + (1 - keep) * SHARES[j][code]
            chances = theta * (keep * (np.arange(len(theta)) == code) + (1 - keep) * SHARES[j][code])
            own.append(chances / chances.sum())
        gain = covariance @ np.linalg.inv(spread)
        means.append(mean + a**0.5 * gain @ (numbers - a**0.5 * mean))
        seconds.append(covariance - a * gain @ covariance + np.outer(means[-1], means[-1]))
        weights.append(weight)
        shares.append(own)
    r = np.array(weights) / sum(weights)
    mean = r @ means
    return r, mean, np.tensordot(r, seconds, 1) - np.outer(mean, mean), [r @ own for own in zip(*shares, strict=True)]


@pytest.mark.parametrize(("steps", "low", "high", "eps"), [(50, 0.1, 8.0, 0.0), (7, 0.5, 20.0, 0.01)])
def test_the_linear_schedule(steps, low, high, eps):
    expected, product = [], 1.0
    for t in range(steps):
        point = eps + (1 - eps) * t / (steps - 1)
        product *= 1 - min(max((1 - eps) / steps * (low + point * (high - low)), 1e-8), 1 - 1e-8)
        expected.append(product)
    noise = noise_of(schedule="linear", timesteps=steps, beta_min=low, beta_max=high, eps=eps)
    assert alpha_bars(noise) == pytest.approx(expected, rel=1e-6, abs=1e-29)


def test_the_geometric_schedule():
    bars = alpha_bars(noise_of(timesteps=4, sigma_min=0.01, sigma_max=10))
    assert np.sqrt((1 - bars) / bars) == pytest.approx([0.01, 0.1, 1, 10])


def test_corruption():
    level = level_of(6)
    noisy = add_noise(repeated([2.0], [2, 0]), level, np.random.default_rng(0))
    assert noisy.numbers.mean() == pytest.approx(2 * level.alpha_bar**0.5, abs=0.01)
    assert noisy.numbers.var() == pytest.approx(1 - level.alpha_bar, abs=0.01)
    expected = level.keep[0] * np.array([0, 0, 1]) + (1 - level.keep[0]) * SHARES[0]
    assert shares_of(noisy.codes[:, 0], 3) == pytest.approx(expected, abs=0.01)


@given(st.integers(1, 49), st.tuples(*[st.floats(-3, 3)] * 3))
@settings(derandomize=True, deadline=None)
def test_a_number_steps_back(t, values):
    noisy, guess, z = values
    level, below = level_of(t, "reference"), level_of(t - 1, "reference")
    now, before = level.alpha_bar, below.alpha_bar
    beta = 1 - now / before
    mean = (before**0.5 * beta * guess + (1 - beta) ** 0.5 * (1 - before) * noisy) / (1 - now)
    ddpm = mean + (beta * (1 - before) / (1 - now)) ** 0.5 * z
    ddim = before**0.5 * guess + (1 - before) ** 0.5 * (noisy - now**0.5 * guess) / (1 - now) ** 0.5
    assert step_numbers(noisy, guess, level, below, "ddpm", z) == pytest.approx(ddpm, abs=1e-9)
    assert step_numbers(noisy, guess, level, below, "ddim", z) == pytest.approx(ddim, abs=1e-9)


@pytest.mark.parametrize(("preset", "t"), [("default", 2), ("default", 8), ("reference", 25)])
@pytest.mark.parametrize(("noisy", "guess"), [(0, 0), (2, 0), (1, 2)])
def test_a_category_steps_back(preset, t, noisy, guess):
    level, below = level_of(t, preset), level_of(t - 1, preset)
    m, keep = SHARES[0] if preset == "default" else np.full(3, 1 / 3), below.keep[0]
    a, v = level.keep[0] / keep, np.arange(3)
    chances = (a * (v == noisy) + (1 - a) * m[noisy]) * (keep * (v == guess) + (1 - keep) * m)
    rows = (repeated([], [code, 0]).codes for code in (noisy, guess))
    stepped = step_codes(*rows, level, below, np.random.default_rng(0))
    assert shares_of(stepped[:, 0], 3) == pytest.approx(chances / chances.sum(), abs=0.006)


@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 9), st.integers(0, 1000))
@settings(derandomize=True, deadline=None, max_examples=40)
def test_the_posterior(components, width, t, seed):
    rng, level = np.random.default_rng(seed), level_of(t)
    prior, noisy = (
        mixture_of(components, width, rng),
        Rows(rng.standard_normal((1, width), np.float32), np.int32([[2, 0]])),
    )
    r, mean, _, shares = literal_posterior(prior, level, noisy.numbers[0], noisy.codes[0])
    posterior = Posterior(prior, level)
    belongs = posterior.responsibilities(noisy)
    assert belongs[0] == pytest.approx(r, abs=1e-4)
    assert posterior.mean(noisy, belongs)[0] == pytest.approx(mean, abs=1e-4)
    for j, own in enumerate(shares):
        assert posterior.shares(noisy, belongs, j)[:, 0] == pytest.approx(own, abs=1e-4)


def test_draws_from_the_posterior():
    rng, level = np.random.default_rng(0), level_of(6)
    prior, noisy = mixture_of(3, 2, rng), repeated([0.5, -1], [1, 1])
    _, mean, covariance, shares = literal_posterior(prior, level, noisy.numbers[0], noisy.codes[0])
    nothing = np.zeros((DRAWS, 2), bool)
    drawn, _ = Posterior(prior, level).draw(noisy, Known(noisy, nothing, nothing), rng)
    assert drawn.numbers.mean(axis=0) == pytest.approx(mean, abs=0.01)
    assert np.cov(drawn.numbers.T) == pytest.approx(covariance, abs=0.01)
    assert shares_of(drawn.codes[:, 0], 3) == pytest.approx(shares[0], abs=0.006)


def test_draws_given_a_known_number():
    rng = np.random.default_rng(1)
    prior, known = mixture_of(3, 2, rng), np.tile([True, False], (DRAWS, 1))
    (mx, my), (vx, cxy) = prior.means.T, prior.covariances[:, 0].T
    r = prior.weights * np.exp(-((1.5 - mx) ** 2) / vx / 2) / vx**0.5 * prior.shares[0][:, 2] * prior.shares[1][:, 0]
    belongs, _, numbers = Conditional(prior).draw(repeated([1.5, 0], [2, 0]), known, rng)
    assert belongs[0] == pytest.approx(r / r.sum(), abs=1e-4)
    assert numbers.mean(axis=0, dtype=float) == pytest.approx(
        [1.5, r @ (my + cxy / vx * (1.5 - mx)) / r.sum()], abs=0.01
    )


def test_coupling_reaches_the_trees_shares_and_changes_no_more_than_it_must():
    rng, wanted = np.random.default_rng(0), np.array([0.4, 0.3, 0.3])
    drawn = draw_codes(SHARES[0], DRAWS, rng)
    codes = coupled(drawn, *(np.tile(own[:, None], DRAWS) for own in (SHARES[0], np.log(wanted / SHARES[0]))), rng)
    assert shares_of(codes, 3) == pytest.approx(wanted, abs=0.006)
    assert np.mean(codes != drawn) == pytest.approx(0.2, abs=0.006)
