"""Random streams that depend on the seed and a label, never on the order in which threads run."""

from zlib import crc32

import numpy as np


def stream(seed: int, *labels: str | int) -> np.random.Generator:
    """An independent generator for each sequence of labels, such as `stream(0, "corrupt", 3)`."""
    path = tuple(crc32(part.encode()) if isinstance(part, str) else int(part) for part in labels)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))
