"""The noisy copies of the training rows, one level at a time."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.diffusion.encoded import Encoded
from tree_assets.diffusion.inputs import Inputs
from tree_assets.diffusion.limits import MAX_CLASSES, noisy_rows
from tree_assets.diffusion.options import NoiseSettings
from tree_assets.diffusion.rows import Rows
from tree_assets.diffusion.schedule import Level, add_noise, make_level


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
    outputs = encoded.inputs.numbers + sum(min(size, MAX_CLASSES) for size in encoded.space.sizes)
    count = noisy_rows(len(ranked), outputs, settings)
    sources = np.arange(count, dtype=np.int32) % len(ranked)
    clean = ranked[rng.permutation(len(ranked))[sources]].draw(rng)
    noise = make_level(level, settings, encoded.shares, encoded.held)
    return Corrupted(noise, add_noise(clean, noise, rng), clean, sources, encoded.inputs, encoded.held)
