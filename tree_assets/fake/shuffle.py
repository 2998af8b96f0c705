"""Counter-based randomness: each result depends only on a number and a seed, so batches are independent."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream


def hashed_integers(numbers: np.ndarray, among: int, seed: int, *stream_key: str | int) -> np.ndarray:
    """A pseudorandom integer in 0..among-1 for each number."""
    salt = stream(seed, "picks", *stream_key).integers(1 << 62)
    return (pd.util.hash_array(numbers + salt) % np.uint64(among)).astype(np.int64)


def shuffled(numbers: np.ndarray, count: int, seed: int, *stream_key: str | int) -> np.ndarray:
    """A pseudorandom permutation of 0..count-1, applied to `numbers`. Larger numbers stay as they are."""
    side = math.isqrt(max(count - 1, 0)) + 1
    result = numbers.astype(np.int64)
    pending = np.flatnonzero(numbers < count)
    while len(pending):  # This is a Feistel network with cycle walking: a result beyond `count` is permuted again.
        high, low = np.divmod(result[pending], side)
        for turn in range(4):
            high, low = low, (high + hashed_integers(low, side, seed, *stream_key, turn)) % side
        result[pending] = high * side + low
        pending = pending[result[pending] >= count]
    return result


def weighted_choices(numbers: np.ndarray, weights: Sequence[int], seed: int, *stream_key: str | int) -> np.ndarray:
    """A pseudorandom index into `weights` for each number, in proportion to them."""
    ends = np.cumsum(weights)
    return np.searchsorted(ends, hashed_integers(numbers, int(ends[-1]), seed, *stream_key), side="right")
