"""Membership inference by how far the copy's means and covariances lean towards a row (Homer et al., 2008)."""

import numpy as np

from tree_assets.quality.privacy.embedding import Embedding

_MAX_COLUMNS = 200  # of a wider table, evenly spaced, since the cost grows with their cube
_RIDGE = 0.05  # of the mean variance. It keeps a direction in which the real rows hardly vary from drowning the others.


def leanings(real: np.ndarray, copy: np.ndarray, embed: Embedding) -> np.ndarray:
    """Score each real row by its log-likelihood ratio, to first order, between two normal distributions.

    One has the copy's moments, and the other those of all the `real` rows, members or not. Both arrays are encoded, of
    shape (rows, columns). A copy can match many moments of its members while none of its rows is close to one.
    """
    columns = np.unique(np.linspace(0, real.shape[1] - 1, _MAX_COLUMNS).round().astype(int))
    targets, points = (embed(rows, columns).astype(float) for rows in (real, copy))
    centre = targets.mean(axis=0)
    targets, points = targets - centre, points - centre
    covariance = targets.T @ targets / len(targets)
    ridge = _RIDGE * covariance.diagonal().mean() or 1
    natural = np.linalg.solve(covariance + ridge * np.eye(len(centre)), targets.T).T
    excess = points.T @ points / max(len(points), 1) - covariance
    return natural @ points.sum(axis=0) / max(len(points), 1) + np.einsum("ij,ij->i", natural @ excess, natural) / 2
