"""The reverse process: from noise to clean rows, by sampling x_0 at each timestep and taking a posterior step."""

from dataclasses import replace

import numpy as np

from tree_assets.core.workers import stop_if_cancelled
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.options import Sampler
from tree_assets.diffusion.prior.posterior import Posterior
from tree_assets.diffusion.process.forward import add_noise, pure_noise
from tree_assets.diffusion.process.schedule import Timestep
from tree_assets.diffusion.rows import UNOBSERVED, Rows, draw_codes

_NO_SIGNAL = 1e-8


class ReverseProcess:
    """A model with its prior's posterior at every timestep, which is computed once for many batches."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._last = last = model.denoisers[-1].timestep
        timesteps = [denoiser.timestep for denoiser in model.denoisers]
        timesteps.append(replace(last, alpha_bar=_NO_SIGNAL, keep=np.zeros_like(last.keep)))
        *self._posteriors, self._prior = (Posterior(model.prior, t) if model.prior else None for t in timesteps)

    def sample(self, observed: Rows, rng: np.random.Generator) -> Rows:
        """Draw a clean row for each row of `observed`, whose observed scores and codes it keeps."""
        model, x_t = self.model, self._start(observed, rng)
        for t in reversed(range(len(model.denoisers))):
            stop_if_cancelled()
            denoiser = model.denoisers[t]
            x_0 = denoiser.sample_x0(x_t, observed, self._posteriors[t], model.binner, model.class_column, rng)
            if t:
                previous = model.denoisers[t - 1].timestep
                x_t = posterior_step(x_t, x_0, denoiser.timestep, previous, model.settings.sampler, rng)
        return x_0

    def _start(self, observed: Rows, rng: np.random.Generator) -> Rows:
        """x_T. The last timestep still has a little signal, which a prior can supply."""
        noise = pure_noise(observed.numbers.shape, self._last, rng)
        if self._prior:
            return add_noise(observed.filled(self._prior.sample(noise, observed, rng)[0]), self._last, rng)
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
    c_s = np.empty_like(c_t)
    for j, replacement in enumerate(t.replacements):
        noisy, clean, keep = c_t[:, j], c_0[:, j], s.keep[j]
        alpha = t.keep[j] / keep
        survived = alpha * (keep * (noisy == clean) + (1 - keep) * replacement[noisy])
        stays = rng.random(len(noisy)) * (survived + (1 - alpha) * replacement[noisy]) < survived
        forward = np.where(rng.random(len(noisy)) < keep, clean, draw_codes(replacement, len(noisy), rng))
        c_s[:, j] = np.where(stays, noisy, forward)
    return c_s
