"""Indicators of categories, and probabilities from logits."""

import numpy as np
from scipy import sparse

from tree_assets.core.compiled import compiled

# The lowest logit, relative to the highest. It keeps probabilities clear of subnormal floats, which are very slow.
_FLOOR = -30


def one_hot(codes: np.ndarray, cardinalities: list[int]) -> sparse.csr_array:
    """The indicator matrix, (rows, categories of all variables)."""
    columns = (codes + np.cumsum([0, *cardinalities], dtype=np.int32)[:-1]).ravel()
    starts = np.arange(len(codes) + 1, dtype=np.int32) * len(cardinalities)
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), (len(codes), sum(cardinalities)))


def softmax(logits: np.ndarray, axis: int = 1) -> np.ndarray:
    """Probabilities from logits, in place."""
    if axis == 1:
        _center(logits)
        _normalize(np.exp(logits, out=logits))
        return logits
    logits -= logits.max(axis=0)
    np.exp(np.maximum(logits, _FLOOR, out=logits), out=logits)
    logits /= logits.sum(axis=0)
    return logits


@compiled(fastmath=True)
def _center(logits: np.ndarray) -> None:
    for row in logits:
        top = row[0]
        for k in range(len(row)):
            top = row[k] if row[k] > top else top
        for k in range(len(row)):
            row[k] = max(row[k] - top, np.float32(_FLOOR))


@compiled(fastmath=True, error_model="numpy")
def _normalize(weights: np.ndarray) -> None:
    for row in weights:
        total = np.float32(0)
        for k in range(len(row)):
            total += row[k]
        for k in range(len(row)):
            row[k] /= total


def log_sum_exp(logits: np.ndarray) -> np.ndarray:
    """The logarithm of the sum of the exponentials in each row."""
    top = logits.max(axis=1)
    return top + np.log(np.exp(np.maximum(logits - top[:, None], _FLOOR)).sum(axis=1))
