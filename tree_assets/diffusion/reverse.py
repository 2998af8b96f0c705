"""The reverse process: from noise, level by level, to clean rows."""

from dataclasses import replace

import numpy as np

from tree_assets.core.workers import stop_if_cancelled
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.posterior import Posterior
from tree_assets.diffusion.rows import Known, Rows, draw_codes
from tree_assets.diffusion.schedule import add_noise, pure_noise, step_back

_NO_SIGNAL = 1e-8


class Reverse:
    """A model with its prior worked out for every level, which is done once for many batches."""

    def __init__(self, model: Model) -> None:
        self.model, self.inputs = model, model.inputs
        self.top = top = model.denoisers[-1].level
        levels = [denoiser.level for denoiser in model.denoisers]
        levels.append(replace(top, alpha_bar=_NO_SIGNAL, keep=np.zeros_like(top.keep)))
        *self.posteriors, self.blind = (Posterior(model.prior, level) if model.prior else None for level in levels)

    def draw(self, known: Known, rng: np.random.Generator) -> Rows:
        model, noisy = self.model, self._start(known, rng)
        for t in reversed(range(len(model.denoisers))):
            stop_if_cancelled()
            denoiser = model.denoisers[t]
            clean = denoiser.guess(noisy, known, self.posteriors[t], self.inputs, model.held, rng)
            if t:
                below = model.denoisers[t - 1].level
                noisy = step_back(noisy, clean, denoiser.level, below, model.settings.sampler, rng)
        return clean

    def _start(self, known: Known, rng: np.random.Generator) -> Rows:
        """The noisiest level still has a little signal, which a prior can supply."""
        noise = pure_noise(len(known), self.inputs.numbers, self.top, rng)
        if self.blind:
            return add_noise(known.over(self.blind.draw(noise, known, rng)[0]), self.top, rng)
        if (held := self.model.held) is not None:
            noise.codes[:, held] = draw_codes(self.model.shares[held], len(known), rng)
        return replace(known, rows=add_noise(known.rows, self.top, rng)).over(noise)
