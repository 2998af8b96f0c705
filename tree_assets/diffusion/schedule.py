"""How much noise each level has, how a row is corrupted to a level, and the step back from one."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array
from tree_assets.diffusion.options import NoiseSettings, Sampler
from tree_assets.diffusion.rows import Rows, draw_codes


@dataclass(frozen=True)
class Level:
    index: int
    alpha_bar: float  # the share of a number's variance that is still signal
    keep: Array  # for each category, the chance that a cell is not replaced
    replacements: list[Array]  # for each category, the shares that a replacement is drawn from

    @property
    def signal(self) -> float:
        return self.alpha_bar**0.5

    @property
    def noise(self) -> float:
        return (1 - self.alpha_bar) ** 0.5


def alpha_bars(noise: NoiseSettings) -> np.ndarray:
    if noise.schedule == "geometric":
        return 1 / (1 + np.geomspace(noise.sigma_min, noise.sigma_max, noise.timesteps) ** 2)
    points = np.linspace(noise.eps, 1, noise.timesteps)
    betas = (1 - noise.eps) / noise.timesteps * (noise.beta_min + points * (noise.beta_max - noise.beta_min))
    return np.maximum(np.cumprod(1 - np.clip(betas, 1e-8, 1 - 1e-8)), 1e-30)


def make_level(index: int, noise: NoiseSettings, shares: list[np.ndarray], held: int | None) -> Level:
    """`shares` are each category's own; the category `held` is never noised."""
    alpha_bar = float(alpha_bars(noise)[index])
    if noise.schedule == "geometric":
        keep, replacements = np.linspace(0.98, 0.02, noise.timesteps)[index], shares
    else:
        keep, replacements = alpha_bar, [np.full(len(own), 1 / len(own)) for own in shares]
    return Level(index, alpha_bar, np.where(np.arange(len(shares)) == held, 1.0, keep), replacements)


def add_noise(clean: Rows, level: Level, rng: np.random.Generator) -> Rows:
    noise = pure_noise(len(clean), clean.numbers.shape[1], level, rng)
    kept = rng.random(clean.codes.shape, np.float32) < level.keep
    return Rows(level.signal * clean.numbers + level.noise * noise.numbers, np.where(kept, clean.codes, noise.codes))


def pure_noise(count: int, width: int, level: Level, rng: np.random.Generator) -> Rows:
    codes = np.empty((count, len(level.replacements)), np.int32)
    for j, shares in enumerate(level.replacements):
        codes[:, j] = draw_codes(shares, count, rng)
    return Rows(rng.standard_normal((count, width), np.float32), codes)


def step_back(noisy: Rows, clean: Rows, level: Level, below: Level, sampler: Sampler, rng: np.random.Generator) -> Rows:
    """Draw the rows one level down, given a guess of the clean rows."""
    noise = rng.standard_normal(noisy.numbers.shape, np.float32)
    numbers = step_numbers(noisy.numbers, clean.numbers, level, below, sampler, noise)
    return Rows(numbers, step_codes(noisy.codes, clean.codes, level, below, rng))


def step_numbers(
    noisy: np.ndarray, clean: np.ndarray, level: Level, below: Level, sampler: Sampler, noise: np.ndarray
) -> np.ndarray:
    if sampler == "ddim":
        return below.signal * clean + below.noise * (noisy - level.signal * clean) / level.noise
    alpha = level.alpha_bar / below.alpha_bar
    mean = (below.signal * (1 - alpha) * clean + alpha**0.5 * below.noise**2 * noisy) / level.noise**2
    return mean + (1 - alpha) ** 0.5 * below.noise / level.noise * noise


def step_codes(
    noisy: np.ndarray, clean: np.ndarray, level: Level, below: Level, rng: np.random.Generator
) -> np.ndarray:
    """Either the cell came through this level untouched, or it was replaced here and says nothing of the one below."""
    codes = np.empty_like(noisy)
    for j, shares in enumerate(level.replacements):
        now, guess, keep = noisy[:, j], clean[:, j], below.keep[j]
        passes = level.keep[j] / keep
        untouched = passes * (keep * (now == guess) + (1 - keep) * shares[now])
        stays = rng.random(len(now)) * (untouched + (1 - passes) * shares[now]) < untouched
        afresh = np.where(rng.random(len(now)) < keep, guess, draw_codes(shares, len(now), rng))
        codes[:, j] = np.where(stays, now, afresh)
    return codes
