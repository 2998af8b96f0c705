"""Rank statistics."""

import numpy as np


def sorted_observed(values: np.ndarray) -> np.ndarray:
    """The values that are not missing, in order."""
    return np.sort(values[~np.isnan(values)])


def midranks(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Each value's mid-rank among `ordered`, from 0 to 1. NaN stays NaN."""
    distinct, inverse = np.unique(values, return_inverse=True)  # a search in order is several times faster
    ranks = np.searchsorted(ordered, distinct, "left") + np.searchsorted(ordered, distinct, "right")
    return np.where(np.isnan(distinct), np.nan, ranks / (2 * max(len(ordered), 1)))[inverse]


def placements(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """DeLong's placement values of the positive rows and of the negative ones. The mean of either is the AUC."""
    high, low = scores[positive], scores[~positive]
    return midranks(high, np.sort(low)), 1 - midranks(low, np.sort(high))


def rank_correlations(rows: np.ndarray) -> np.ndarray:
    """Spearman's ρ of every two columns of `rows`, of shape (columns, columns)."""
    centred = np.column_stack([midranks(column, sorted_observed(column)) - 0.5 for column in rows.T])
    known, centred = ~np.isnan(centred), np.nan_to_num(centred)
    squares = (centred**2).T @ known.astype(float)  # over the rows in which both columns are present
    return centred.T @ centred / np.maximum(np.sqrt(squares * squares.T), 1e-12)
