"""The forward process q(x_t | x_0), and the noisy copies of the training rows that the denoisers learn from."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.diffusion.encoding.training_set import TrainingSet
from tree_assets.diffusion.limits import MAX_CLASSES, noisy_rows
from tree_assets.diffusion.options import NoiseSettings
from tree_assets.diffusion.process.schedule import Timestep, make_timestep
from tree_assets.diffusion.rows import Rows, draw_codes


@dataclass(frozen=True)
class Corrupted:
    """The training pairs of one timestep."""

    timestep: Timestep
    noisy: Rows
    clean: Rows
    sources: Array  # for each pair, an index that the copies of one training row share
    marginals: list[Array]
    class_column: int | None


def corrupt(timestep: int, training: TrainingSet, settings: NoiseSettings, seed: int) -> Corrupted:
    """Make noisy copies of the training rows at one timestep."""
    rng = stream(seed, "corrupt", timestep)
    outputs = len(training.space.numerics) + sum(min(size, MAX_CLASSES) for size in training.space.cardinalities)
    sources = np.arange(noisy_rows(len(training), outputs, settings), dtype=np.int32) % len(training)
    clean = training.dequantized(rng.permutation(len(training))[sources], rng)
    t = make_timestep(timestep, settings, training.marginals, training.class_column)
    return Corrupted(t, add_noise(clean, t, rng), clean, sources, training.marginals, training.class_column)


def add_noise(clean: Rows, t: Timestep, rng: np.random.Generator) -> Rows:
    """Draw from q(x_t | x_0): a number becomes √ᾱ·x_0 + √(1 − ᾱ)·ε, and a category is kept or else replaced."""
    noise = pure_noise(clean.numbers.shape, t, rng)
    kept = rng.random(clean.codes.shape, np.float32) < t.keep
    return Rows(t.signal * clean.numbers + t.noise * noise.numbers, np.where(kept, clean.codes, noise.codes))


def pure_noise(shape: tuple[int, ...], t: Timestep, rng: np.random.Generator) -> Rows:
    """Draw from the stationary distribution: standard normal numbers, and replacements for all categories."""
    codes = np.empty((shape[0], len(t.replacements)), np.int32)
    for j, probabilities in enumerate(t.replacements):
        codes[:, j] = draw_codes(probabilities, shape[0], rng)
    return Rows(rng.standard_normal(shape, np.float32), codes)
