"""The schedule, the forward process and the posterior steps, against literal versions of their formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.generators.diffusion.support import MARGINALS, frequencies, noise_of, repeated, timestep_of
from tree_assets.generators.diffusion.process.forward import add_noise
from tree_assets.generators.diffusion.process.reverse import categorical_step, ddim_step, ddpm_step
from tree_assets.generators.diffusion.process.schedule import alpha_bars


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
    timestep = timestep_of(6)
    noisy = add_noise(repeated([2.0], [2, 0]), timestep, np.random.default_rng(0))
    assert noisy.numbers.mean() == pytest.approx(2 * timestep.alpha_bar**0.5, abs=0.01)
    assert noisy.numbers.var() == pytest.approx(1 - timestep.alpha_bar, abs=0.01)
    expected = timestep.keep[0] * np.array([0, 0, 1]) + (1 - timestep.keep[0]) * MARGINALS[0]
    assert frequencies(noisy.codes[:, 0], 3) == pytest.approx(expected, abs=0.01)


@given(st.integers(1, 49), st.tuples(*[st.floats(-3, 3)] * 3))
@settings(derandomize=True, deadline=None)
def test_a_number_takes_a_posterior_step(t, values):
    noisy, clean, z = values
    timestep, previous = timestep_of(t, "reference"), timestep_of(t - 1, "reference")
    now, before = timestep.alpha_bar, previous.alpha_bar
    beta = 1 - now / before
    mean = (before**0.5 * beta * clean + (1 - beta) ** 0.5 * (1 - before) * noisy) / (1 - now)
    ddpm = mean + (beta * (1 - before) / (1 - now)) ** 0.5 * z
    ddim = before**0.5 * clean + (1 - before) ** 0.5 * (noisy - now**0.5 * clean) / (1 - now) ** 0.5
    assert ddpm_step(noisy, clean, timestep, previous, z) == pytest.approx(ddpm, abs=1e-9)
    assert ddim_step(noisy, clean, timestep, previous) == pytest.approx(ddim, abs=1e-9)


@pytest.mark.parametrize(("preset", "t"), [("default", 2), ("default", 8), ("reference", 25)])
@pytest.mark.parametrize(("noisy", "clean"), [(0, 0), (2, 0), (1, 2)])
def test_a_category_takes_a_posterior_step(preset, t, noisy, clean):
    timestep, previous = timestep_of(t, preset), timestep_of(t - 1, preset)
    m, keep = MARGINALS[0] if preset == "default" else np.full(3, 1 / 3), previous.keep[0]
    a, v = timestep.keep[0] / keep, np.arange(3)
    weighted = (a * (v == noisy) + (1 - a) * m[noisy]) * (keep * (v == clean) + (1 - keep) * m)
    rows = (repeated([], [code, 0]).codes for code in (noisy, clean))
    stepped = categorical_step(*rows, timestep, previous, np.random.default_rng(0))
    assert frequencies(stepped[:, 0], 3) == pytest.approx(weighted / weighted.sum(), abs=0.006)
