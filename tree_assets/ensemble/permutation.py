"""Permutation importance: how much the rows' loss rises when one feature is shuffled."""

import numpy as np

from tree_assets.ensemble.batches import each_batch, slices
from tree_assets.ensemble.bins import BinnedRows
from tree_assets.ensemble.kernels import BLOCK_ROWS
from tree_assets.ensemble.objective import Objective
from tree_assets.ensemble.trees import BoostedTrees

_BLOCK_CELLS = 1 << 17  # margins held at once by one thread


def loss_increases(
    models: list[BoostedTrees],
    rows: BinnedRows,
    margins: np.ndarray,
    objective: Objective,
    order: np.ndarray,
    n_jobs: int | None,
) -> np.ndarray:
    """The sum of the rows' loss increases and of their squares, as (2, features).

    `margins` are those of the mean of `models`. One permutation, `order`, serves all features, since no two are
    shuffled at the same time.
    """
    codes, y, features = rows.codes, rows.y, rows.codes.shape[1]
    block_rows = int(np.clip(_BLOCK_CELLS // (features * objective.outputs), 32, BLOCK_ROWS))

    def sums_of_powers(batch: slice) -> np.ndarray:
        sums = np.zeros((2, features))
        for block in slices(batch.start, batch.stop, block_rows):
            original, shuffled = codes[block], codes[order[block]]
            changes = np.zeros((features, len(original), objective.outputs))
            for trees in models:
                trees.add_shuffle_changes(changes, original, shuffled)
            before = objective.losses(y[block], margins[block])
            increases = objective.losses(y[block], margins[block] + changes / len(models)) - before
            sums += increases.sum(axis=1), (increases * increases).sum(axis=1)
        return sums

    return sum(each_batch(sums_of_powers, len(y), n_jobs), np.zeros((2, features)))


def standardized(moments: np.ndarray, min_deviation: float = 1e-7) -> np.ndarray:
    """The mean increase in loss divided by its standard deviation, given the mean and the mean square."""
    mean, mean_square = moments
    return np.nan_to_num(mean / (np.sqrt(np.maximum(mean_square - mean**2, 0)) + min_deviation))
