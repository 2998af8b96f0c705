"""The next sub-model's features, drawn by how much shuffling each one hurts."""

import math

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.ensemble.batches import each_batch, slices
from tree_assets.ensemble.binned import Binned
from tree_assets.ensemble.bins import equal_width_bins
from tree_assets.ensemble.boost import Selection, SubModel, mean_margins
from tree_assets.ensemble.kernels import BLOCK_ROWS
from tree_assets.ensemble.options import Selecting

_BLOCK_CELLS = 1 << 17  # margins held at once by one thread


def select_features(
    binned: Binned, sub_models: list[SubModel], options: Selecting, n_jobs: int | None = None
) -> Selection:
    """DoubleEnsemble's feature selection (Zhang et al., 2020): sample features by permutation importance."""
    if not options.enable_fs:
        return Selection(list(range(len(binned.names))))
    rng = stream(options.random_state, "select", len(sub_models))
    scores = feature_scores(binned, sub_models, rng.permutation(len(binned.train.y)), n_jobs)
    return Selection(draw_features(scores, options.sample_ratios, rng))


def feature_scores(binned: Binned, sub_models: list[SubModel], order: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Permutation importances (features,): the mean rise in the rows' loss, over its standard deviation.

    One permutation, `order`, serves all features, since no two are shuffled at the same time.
    """
    codes, y, objective = binned.train.codes, binned.train.y, binned.objective
    features, margins = codes.shape[1], mean_margins(sub_models)
    block_rows = int(np.clip(_BLOCK_CELLS // (features * objective.outputs), 32, BLOCK_ROWS))

    def sums_of_powers(batch: slice) -> np.ndarray:
        sums = np.zeros((2, features))
        for block in slices(batch.start, batch.stop, block_rows):
            own, shuffled = codes[block], codes[order[block]]
            changes = np.zeros((features, len(own), objective.outputs))
            for sub_model in sub_models:
                sub_model.trees.add_shuffle_changes(changes, own, shuffled)
            before = objective.losses(y[block], margins[block])
            rises = objective.losses(y[block], margins[block] + changes / len(sub_models)) - before
            sums += rises.sum(axis=1), (rises * rises).sum(axis=1)
        return sums

    mean, mean_square = np.sum(each_batch(sums_of_powers, len(y), n_jobs), axis=0) / len(y)
    return np.nan_to_num(mean / (np.sqrt(np.maximum(mean_square - mean**2, 0)) + 1e-7))


def draw_features(scores: np.ndarray, ratios: tuple[float, ...], rng: np.random.Generator) -> list[int]:
    """Bin the scores, and draw the fraction `ratios[i]` of the features in the i-th best bin that is not empty."""
    bins = equal_width_bins(scores, len(ratios))
    kept = []
    for ratio, best in zip(ratios, np.unique(bins)[::-1], strict=False):
        members = np.flatnonzero(bins == best)
        count = math.ceil(round(ratio * len(members), 9))  # 0.55 * 100 is a hair above 55
        kept += rng.choice(members, count, replace=False).tolist()
    return sorted(kept)
