"""The noise schedule: how much of a row is left at each timestep."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array
from tree_assets.generators.options import NoiseSettings


@dataclass(frozen=True)
class Timestep:
    """The noise at one timestep: Gaussian for numbers (Ho et al., 2020), and replacement for categories (D3PM)."""

    index: int
    alpha_bar: float  # ᾱ, the fraction of a number's variance that is still signal
    keep: Array  # for each categorical variable, the probability that a cell is not replaced
    replacements: list[Array]  # for each, the distribution that a replacement is drawn from

    @property
    def signal(self) -> float:
        """√ᾱ, the factor of the clean number."""
        return self.alpha_bar**0.5

    @property
    def noise(self) -> float:
        """√(1 − ᾱ), the standard deviation of the noise."""
        return (1 - self.alpha_bar) ** 0.5


def alpha_bars(settings: NoiseSettings) -> np.ndarray:
    """ᾱ at each timestep. The geometric schedule spaces σ = √((1 − ᾱ)/ᾱ) by a ratio; the linear one spaces β evenly."""
    if settings.schedule == "geometric":
        return 1 / (1 + np.geomspace(settings.sigma_min, settings.sigma_max, settings.timesteps) ** 2)
    points = np.linspace(settings.eps, 1, settings.timesteps)
    rates = settings.beta_min + points * (settings.beta_max - settings.beta_min)
    betas = np.clip((1 - settings.eps) / settings.timesteps * rates, 1e-8, 1 - 1e-8)
    return np.maximum(np.cumprod(1 - betas), 1e-30)


def make_timestep(t: int, settings: NoiseSettings, marginals: list[np.ndarray], class_column: int | None) -> Timestep:
    """Timestep `t` for categorical variables with these `marginals`. The `class_column` is never noised."""
    alpha_bar = float(alpha_bars(settings)[t])
    if settings.schedule == "geometric":
        keep, replacements = np.linspace(0.98, 0.02, settings.timesteps)[t], marginals
    else:
        keep, replacements = alpha_bar, [np.full(len(marginal), 1 / len(marginal)) for marginal in marginals]
    return Timestep(t, alpha_bar, np.where(np.arange(len(marginals)) == class_column, 1.0, keep), replacements)
