"""How closely each column of the copy follows the real one."""

import numpy as np

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate, total_variation
from tree_assets.quality.ranks import midranks, sorted_observed

MAX_BINS = 20


def marginal_errors(encoder: OrdinalEncoder, real: np.ndarray, copy: np.ndarray, effects: np.ndarray) -> list[Estimate]:
    """The total variation distance of each column's binned distribution, whose design `effects` widen its margin."""
    count = int(np.clip(min(len(real), len(copy)) ** (1 / 3), 2, MAX_BINS))
    sides = (discretize(encoder, side, real, count) for side in (real, copy))
    left, right = (np.array([np.bincount(column, minlength=count + 1) for column in side]) for side in sides)
    distances = np.column_stack(total_variation(left, right, effects)).tolist()
    return [
        Estimate(distance, error, [name], bias, tests=len(distances))
        for name, (distance, error, bias) in zip(encoder.names, distances, strict=True)
    ]


def design_effects(encoder: OrdinalEncoder, rows: np.ndarray, entities: np.ndarray) -> np.ndarray:
    """The variance of each column's mean bin, relative to that of as many independent rows (Kish, 1965)."""
    bins, groups = discretize(encoder, rows, rows, MAX_BINS), np.unique(entities, return_inverse=True)[1]
    centred = bins - bins.mean(axis=1, keepdims=True)
    between = np.array([np.square(np.bincount(groups, column)).sum() for column in centred])
    return np.maximum(between / np.maximum(np.square(centred).sum(axis=1), 1e-9), 1)


def discretize(encoder: OrdinalEncoder, rows: np.ndarray, real: np.ndarray, count: int) -> np.ndarray:
    """Each cell's bin, of shape (columns, rows).

    A number has `count` quantile bins of the `real` rows, and a categorical column has its commonest categories.
    Missing cells are in bin `count`.
    """
    bins = np.empty(rows.T.shape, np.int64)
    for index, categorical in enumerate(encoder.categorical):
        codes = rows[:, index] if categorical else midranks(rows[:, index], sorted_observed(real[:, index])) * count
        bins[index] = np.nan_to_num(np.minimum(codes, count - 1), nan=count)
    return bins
