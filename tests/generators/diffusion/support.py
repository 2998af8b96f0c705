"""Two categorical variables, and timesteps for them."""

import numpy as np

from tree_assets.generators.diffusion.process.schedule import make_timestep
from tree_assets.generators.options import SynthesizerOptions
from tree_assets.learning.rows import Rows

MARGINALS = [np.array([0.6, 0.3, 0.1]), np.array([0.25, 0.75])]
DRAWS = 100_000


def noise_of(**options):
    return SynthesizerOptions.parse(options).settings.noise


def timestep_of(index, preset="default"):
    return make_timestep(index, noise_of(preset=preset), MARGINALS, None)


def frequencies(codes, size):
    return np.bincount(codes, minlength=size) / len(codes)


def repeated(numbers, codes):
    return Rows(np.tile(np.float32(numbers), (DRAWS, 1)), np.tile(np.int32(codes), (DRAWS, 1)))
