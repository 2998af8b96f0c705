"""Choices that look random but depend only on a number and a seed, so that batches need not know of each other."""

import math

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream


def picks(numbers: np.ndarray, among: int, seed: int, *place: str | int) -> np.ndarray:
    """For each number, one of 0..among-1."""
    salt = stream(seed, "picks", *place).integers(1 << 62)
    return (pd.util.hash_array(numbers + salt) % np.uint64(among)).astype(np.int64)


def shuffled(numbers: np.ndarray, count: int, seed: int, *place: str | int) -> np.ndarray:
    """Where each of 0..count-1 goes in a shuffle of them all. Larger numbers stay as they are."""
    side = math.isqrt(max(count - 1, 0)) + 1
    result = numbers.astype(np.int64)
    waiting = np.flatnonzero(numbers < count)
    while len(waiting):  # a Feistel network shuffles a square; what lands beyond `count` goes round again
        high, low = np.divmod(result[waiting], side)
        for turn in range(4):
            high, low = low, (high + picks(low, side, seed, *place, turn)) % side
        result[waiting] = high * side + low
        waiting = waiting[result[waiting] >= count]
    return result
