"""The noisy copies of the training rows, one level at a time."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.diffusion.encoded import Encoded
from tree_assets.diffusion.inputs import Inputs
from tree_assets.diffusion.options import NoiseSettings
from tree_assets.diffusion.rows import Rows
from tree_assets.diffusion.schedule import Level, add_noise, make_level

MAX_COPIES = 30
MIN_BUDGET, MAX_BUDGET = 24_000, 72_000  # noisy rows for each level
WORK = 1_000_000  # noisy rows × the trees of one round


@dataclass(frozen=True)
class Corrupted:
    level: Level
    noisy: Rows
    clean: Rows
    sources: Array  # for each noisy row, the number of the row that it is a copy of
    inputs: Inputs
    held: int | None  # the category whose classes each get their own models


def corrupt(level: int, encoded: Encoded, settings: NoiseSettings, seed: int) -> Corrupted:
    rng = stream(seed, "corrupt", level)
    ranked = encoded.ranked
    if settings.noise_samples_per_row == "auto":
        outputs = encoded.inputs.numbers + sum(min(size, 20) for size in encoded.space.sizes)
        count = min(int(np.clip(WORK // outputs, MIN_BUDGET, MAX_BUDGET)), MAX_COPIES * len(ranked))
    else:
        count = settings.noise_samples_per_row * len(ranked)
    sources = np.arange(count, dtype=np.int32) % len(ranked)
    clean = ranked[rng.permutation(len(ranked))[sources]].draw(rng)
    noise = make_level(level, settings, encoded.shares, encoded.held)
    return Corrupted(noise, add_noise(clean, noise, rng), clean, sources, encoded.inputs, encoded.held)
