"""The forward process q(x_t | x_0), and the noisy copies of the training rows that the denoisers learn from."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.generators.diffusion.encoding.training_set import TrainingSet
from tree_assets.generators.diffusion.limits import noisy_rows
from tree_assets.generators.diffusion.process.schedule import Timestep, make_timestep
from tree_assets.generators.options import NoiseSettings
from tree_assets.learning.rows import Rows, draw_codes


@dataclass(frozen=True)
class Corrupted:
    """The training pairs of one timestep."""

    timestep: Timestep
    noisy: Rows
    clean: Rows
    groups: Array  # for each pair, the group of its training row
    marginals: list[Array]
    class_column: int | None
    first_type: int  # the index of the first value type among the codes


def corrupt(timestep: int, training: TrainingSet, settings: NoiseSettings, seed: int) -> Corrupted:
    """Make noisy copies of the training rows at one timestep."""
    rng = stream(seed, "corrupt", timestep)
    outputs = len(training.space.numerics) + sum(training.space.cardinalities[len(training.space.categoricals) :])
    count = noisy_rows(len(training), len(training.space.numerics) + len(training.marginals), outputs, settings)
    rows = rng.permutation(len(training))[np.arange(count) % len(training)]
    clean, groups = training.dequantized(rows, rng), training.groups[rows].astype(np.int32)
    t = make_timestep(timestep, settings, training.marginals, training.class_column)
    return Corrupted(
        t,
        add_noise(clean, t, rng),
        clean,
        groups,
        training.marginals,
        training.class_column,
        len(training.space.categoricals),
    )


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
