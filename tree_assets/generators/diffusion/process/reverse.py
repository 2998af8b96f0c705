"""The reverse process: from noise to clean rows, by sampling x_0 at each timestep and taking a posterior step."""

from dataclasses import replace

import numpy as np

from tree_assets.core.compiled import compiled
from tree_assets.core.workers import stop_if_cancelled
from tree_assets.generators.diffusion.model import Model
from tree_assets.generators.diffusion.prior.posterior import Posterior
from tree_assets.generators.diffusion.process.forward import add_noise, pure_noise
from tree_assets.generators.diffusion.process.schedule import Timestep
from tree_assets.generators.options import Sampler
from tree_assets.learning.rows import UNOBSERVED, Rows, draw_codes, stack

_NO_SIGNAL = 1e-8
_BLOCK = 2048  # rows that go through all timesteps together, within the processor's cache


class ReverseProcess:
    """A model with its prior's posteriors, which are computed once for many batches.

    Where a timestep has no trees, the prior's posterior is exact, and the process skips that timestep.
    """

    def __init__(self, model: Model) -> None:
        self.model, self._last = model, model.denoisers[-1].timestep
        denoisers = [denoiser for denoiser in reversed(model.denoisers) if denoiser.has_trees or not model.prior]
        self._steps = [
            (denoiser, Posterior(model.prior, denoiser.timestep) if model.prior else None) for denoiser in denoisers
        ]
        no_signal = replace(self._last, alpha_bar=_NO_SIGNAL, keep=np.zeros_like(self._last.keep))
        self._prior = Posterior(model.prior, no_signal) if model.prior else None

    def sample(self, observed: Rows, rng: np.random.Generator) -> Rows:
        """Draw a clean row for each row of `observed`, keeping the scores and codes that are observed."""
        return stack(
            [self._sample_block(observed[start : start + _BLOCK], rng) for start in range(0, len(observed), _BLOCK)]
        )

    def _sample_block(self, observed: Rows, rng: np.random.Generator) -> Rows:
        model, t = self.model, None
        x_0 = x_t = self._start(observed, rng)
        for denoiser, posterior in self._steps:
            stop_if_cancelled()
            if t:
                x_t = posterior_step(x_t, x_0, t, denoiser.timestep, model.settings.sampler, rng)
            elif posterior:
                x_t = add_noise(x_0, denoiser.timestep, rng)
            x_0 = denoiser.sample_x0(x_t, observed, posterior, model.binner, model.class_column, rng)
            t = denoiser.timestep
        return x_0

    def _start(self, observed: Rows, rng: np.random.Generator) -> Rows:
        """A draw of x_0 from the prior or, without one, of x_T."""
        if self._prior:
            nothing = Rows(np.zeros_like(observed.numbers), np.zeros_like(observed.codes))
            if np.isnan(observed.numbers).all() and (observed.codes == UNOBSERVED).all():
                return self._prior.sample_prior(nothing, rng)
            return observed.filled(self._prior.sample(nothing, observed, rng)[0])
        noise = pure_noise(observed.numbers.shape, self._last, rng)
        if (j := self.model.class_column) is not None:
            noise.codes[:, j] = draw_codes(self.model.marginals[j], len(observed), rng)
        noisy = add_noise(observed, self._last, rng)
        return Rows(noisy.numbers, np.where(observed.codes == UNOBSERVED, UNOBSERVED, noisy.codes)).filled(noise)


def posterior_step(x_t: Rows, x_0: Rows, t: Timestep, s: Timestep, sampler: Sampler, rng: np.random.Generator) -> Rows:
    """Draw from q(x_s | x_t, x_0), where `s` is an earlier timestep than `t`."""
    noise = rng.standard_normal(x_t.numbers.shape, np.float32)
    numbers = (
        ddpm_step(x_t.numbers, x_0.numbers, t, s, noise)
        if sampler == "ddpm"
        else ddim_step(x_t.numbers, x_0.numbers, t, s)
    )
    return Rows(numbers, categorical_step(x_t.codes, x_0.codes, t, s, rng))


def ddpm_step(x_t: np.ndarray, x_0: np.ndarray, t: Timestep, s: Timestep, noise: np.ndarray) -> np.ndarray:
    """The Gaussian posterior of Ho et al. (2020), given standard normal `noise`."""
    alpha = t.alpha_bar / s.alpha_bar
    mean = (s.signal * (1 - alpha) * x_0 + alpha**0.5 * s.noise**2 * x_t) / t.noise**2
    return mean + (1 - alpha) ** 0.5 * s.noise / t.noise * noise


def ddim_step(x_t: np.ndarray, x_0: np.ndarray, t: Timestep, s: Timestep) -> np.ndarray:
    """The deterministic step of Song et al. (2021), which keeps the noise that x_t and x_0 imply."""
    return s.signal * x_0 + s.noise * (x_t - t.signal * x_0) / t.noise


def categorical_step(
    c_t: np.ndarray, c_0: np.ndarray, t: Timestep, s: Timestep, rng: np.random.Generator
) -> np.ndarray:
    """The categorical posterior (Austin et al., 2021): a code survived from s to t, or c_s depends on c_0 alone."""
    starts, probabilities = np.cumsum([0, *map(len, t.replacements)]), np.concatenate([[], *t.replacements])
    c_s, variates = c_t.astype(np.int32, order="C"), rng.random((2, *c_t.shape), np.float32)
    _categorical_step(c_s, c_0.astype(np.int32, order="C"), t.keep / s.keep, s.keep, probabilities, starts, variates)
    return c_s


@compiled(error_model="numpy")
def _categorical_step(
    codes: np.ndarray,
    c_0: np.ndarray,
    alpha: np.ndarray,
    keep: np.ndarray,
    replacements: np.ndarray,
    starts: np.ndarray,
    uniform: np.ndarray,
) -> None:
    cumulative = np.cumsum(replacements)
    for row in range(len(codes)):
        for j in range(codes.shape[1]):
            replacement = replacements[starts[j] + codes[row, j]]
            survived = alpha[j] * (keep[j] * (codes[row, j] == c_0[row, j]) + (1 - keep[j]) * replacement)
            if uniform[0, row, j] * (survived + (1 - alpha[j]) * replacement) >= survived:
                fresh = (uniform[1, row, j] - keep[j]) / (1 - keep[j])
                thresholds = cumulative[starts[j] : starts[j + 1] - 1]
                codes[row, j] = c_0[row, j] if fresh < 0 else np.searchsorted(thresholds, j + fresh)
