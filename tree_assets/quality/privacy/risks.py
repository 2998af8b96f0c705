"""Singling out, linkability and attribute inference, after Anonymeter (Giomi et al., 2023).

Each attack takes encoded real rows and encoded rows of the copy, both of shape (rows, columns), and returns whether it
succeeded on each real row. None is told which rows are members, so the held-out rows among them are its control.
"""

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches

from tree_assets.frames.categorical import row_hashes
from tree_assets.quality.privacy.embedding import Embedding
from tree_assets.quality.ranks import midranks, sorted_observed

RANK_TOLERANCE = 0.05  # a guess of a number is right within so many of the rows
_BLOCK_ROWS = 128
_COLUMN_ORDERS = 8
_MAX_CONDITIONS = 30
_SPLITS = 4  # each condition on a number narrows its range to one of so many parts
_ROWS_PER_NEIGHBOUR, _MAX_NEIGHBOURS = 200, 10


def singled_out(real: np.ndarray, copy: np.ndarray, categorical: list[bool], rng: np.random.Generator) -> np.ndarray:
    """Whether a predicate that isolates one row of the copy also isolates this real row, among all of `real`.

    Each row of the copy gives the shortest such predicate, with conditions on the columns in a random order.
    """
    copy = copy[np.unique(row_hashes(copy), return_index=True)[1]]
    rows = np.vstack([real, copy])
    for index in np.flatnonzero(np.logical_not(categorical)):
        rows[:, index] = midranks(rows[:, index], sorted_observed(copy[:, index]))
    orders = [rng.permutation(len(categorical)) for _ in range(_COLUMN_ORDERS)]
    isolated = np.array([_isolated(rows, len(real), categorical, order) for order in orders])
    return isolated[np.arange(len(real)) % _COLUMN_ORDERS, np.arange(len(real))]


def linked(real: np.ndarray, copy: np.ndarray, embed: Embedding, rng: np.random.Generator) -> np.ndarray:
    """Whether two halves of the row's columns have a nearest neighbour in common in the copy, which joins them."""
    count = min(1 + len(copy) // _ROWS_PER_NEIGHBOUR, _MAX_NEIGHBOURS)
    halves = np.array_split(rng.permutation(real.shape[1]), 2)
    left, right = (_neighbours(embed(real, half), embed(copy, half), count) for half in halves)
    return (left[:, :, None] == right[:, None, :]).any(axis=(1, 2))


def inferred(real: np.ndarray, copy: np.ndarray, embed: Embedding, secrets: list[int]) -> np.ndarray:
    """Whether the row of the copy that is nearest in all other columns gives the row's value in a secret column.

    Returns
    -------
    ndarray of shape (secrets, rows)
    """
    # The columns that are never secret count alike for every guess, so their part of the distance is computed once.
    parts = [np.setdiff1d(np.arange(real.shape[1]), secrets), *(np.delete(secrets, k) for k in range(len(secrets)))]
    shared, *others = ((embed(real, part), embed(copy, part)) for part in parts)
    nearest = np.empty((len(secrets), len(real)), np.int64)
    for block in gen_batches(len(real), _BLOCK_ROWS):
        base = _ranking_distances(shared[0][block], shared[1])
        for guesses, (points, among) in zip(nearest, others, strict=True):
            guesses[block] = (base + _ranking_distances(points[block], among)).argmin(axis=1)
    errors = [
        embed(copy[rows], [secret]) - embed(real, [secret]) for rows, secret in zip(nearest, secrets, strict=True)
    ]
    return np.array([np.linalg.norm(error, axis=1) <= RANK_TOLERANCE for error in errors])


def _isolated(rows: np.ndarray, real_rows: int, categorical: list[bool], order: np.ndarray) -> np.ndarray:
    """Split the real rows, which come first, and the copy's into ever smaller cells, a condition at a time."""
    cells, isolated = np.zeros(len(rows), np.int64), np.zeros(real_rows, bool)
    undecided = np.ones(real_rows, bool)
    for step in range(_MAX_CONDITIONS):
        visit, index = step // len(order) + 1, order[step % len(order)]
        values = rows[:, index] if categorical[index] else np.floor(rows[:, index] * _SPLITS**visit)
        cells = pd.factorize(cells * len(rows) + pd.factorize(values, use_na_sentinel=False)[0])[0]
        real_cells, others = cells[:real_rows], cells[real_rows:]
        in_real, in_copy = (np.bincount(side, minlength=len(rows))[real_cells] for side in (real_cells, others))
        isolated |= undecided & (in_copy == 1) & (in_real == 1)
        undecided &= in_copy > 1
        if not undecided.any():
            break
    return isolated


def _neighbours(points: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(among).kneighbors(points, return_distance=False)


def _ranking_distances(points: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Squared distances, of shape (points, among), less each point's own squared norm, which changes no ranking."""
    return np.einsum("ij,ij->i", among, among) - 2 * points @ among.T
