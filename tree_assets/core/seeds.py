"""Random streams that depend on the seed and their place, never on the order in which threads run."""

from zlib import crc32

import numpy as np


def stream(seed: int, *place: str | int) -> np.random.Generator:
    """The generator of one place in the work, such as `stream(0, "corrupt", 3)`."""
    path = tuple(crc32(part.encode()) if isinstance(part, str) else int(part) for part in place)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))
