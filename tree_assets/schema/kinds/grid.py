"""The regular grid that a column's values lie on. A few outliers, such as typing errors, may be off it."""

import numpy as np
import pandas as pd

from tree_assets.frames.columns import sample_of

_MIN_VALUES = 30  # With fewer values than this, none may be off the grid.
_OUTLIER_FRACTION = 0.005
_BLOCK = 6  # This many values seldom share a divisor by chance, and seldom include an outlier.


def max_outliers(values: np.ndarray) -> int:
    """How many of the values may be off the grid. The commonest value, which may be a zero, is not counted."""
    if not len(values):
        return 0
    informative = len(values) * (1 - sample_of(pd.Series(values)).value_counts(normalize=True).iloc[0])
    return max(int(informative * _OUTLIER_FRACTION), 1) if informative > _MIN_VALUES else 0


def widest_grid(counts: np.ndarray, period: int = 0) -> tuple[int, int]:
    """The largest stride, and its phase, such that all but a few integers are `phase + stride * n`.

    The stride divides `period`. Without a period it may be any integer, and the phase is 0.
    """
    if not len(counts):
        return 1, 0
    exact = int(np.gcd(np.gcd.reduce(counts - counts[0] if period else counts), period)) or 1
    sample = sample_of(pd.Series(counts))
    distinct = np.random.default_rng(0).permutation(sample.unique())
    blocks = distinct[: len(distinct) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
    divisors = np.gcd(np.gcd.reduce(blocks - blocks[:, :1] if period else blocks, axis=1), period)
    for stride in sorted(pd.Series(divisors[divisors > exact]).value_counts().index[:3], reverse=True):
        phase = int((sample % stride).mode()[0]) if period else 0
        if np.count_nonzero(counts % stride != phase) <= max_outliers(counts):
            return int(stride), phase
    return exact, int(counts[0] % exact)


def on_grid(numbers: np.ndarray, stride: int, phase: int) -> np.ndarray:
    """The nearest numbers of the form `phase + stride * n`."""
    return np.round((numbers - phase) / stride) * stride + phase
