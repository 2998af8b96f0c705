"""The next sub-model's features, sampled by their permutation importance."""

import math

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.ensemble.binned import Binned
from tree_assets.ensemble.bins import equal_width_bins
from tree_assets.ensemble.boost import Selection, SubModel, mean_margins
from tree_assets.ensemble.options import Selecting
from tree_assets.ensemble.permutation import loss_increases, standardized

_MAX_ROWS = 50_000  # More rows would hardly change the features' ranks.
_CLEARLY_USEFUL = 1.0  # A feature with an importance of this many standard errors is always kept.


def select_features(
    binned: Binned, sub_models: list[SubModel], options: Selecting, n_jobs: int | None = None
) -> Selection:
    """DoubleEnsemble's feature selection (Zhang et al., 2020): sample features by permutation importance.

    Unless `enable_fs` is set, the importances are those on held-out rows, and a feature that helps there always stays.
    """
    all_features, rng = list(range(len(binned.names))), stream(options.random_state, "select", len(sub_models))
    if options.enable_fs:
        order = rng.permutation(len(binned.train.y))
        scores = feature_scores(
            binned, sub_models, order if options.preset == "reference" else order[:_MAX_ROWS], n_jobs
        )
        return Selection(draw_features(scores, options.sample_ratios, rng))
    if options.enable_fs is False or not len(binned.held_out.y):
        return Selection(all_features)
    scores = np.nanmean(np.array([sub_model.held_out_scores for sub_model in sub_models]), axis=0)
    useful = np.flatnonzero(scores > _CLEARLY_USEFUL).tolist()
    return Selection(sorted({*useful, *draw_features(scores, options.sample_ratios, rng)}))


def feature_scores(binned: Binned, sub_models: list[SubModel], order: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Permutation importances (features,) on the training rows, under the plain mean of the sub-models.

    `order` lists the rows to score, all or some, in the order into which a feature is shuffled.
    """
    trees, margins = [sub_model.trees for sub_model in sub_models], mean_margins(binned, sub_models)
    scored = np.sort(order) if len(order) < len(margins) else slice(None)
    rows, shuffle = binned.train.take(scored), np.argsort(np.argsort(order))
    return standardized(loss_increases(trees, rows, margins[scored], binned.objective, shuffle, n_jobs) / len(order))


def draw_features(scores: np.ndarray, ratios: tuple[float, ...], rng: np.random.Generator) -> list[int]:
    """Bin the scores, and draw the fraction `ratios[i]` of the features in the i-th best bin that is not empty."""
    bins = equal_width_bins(scores, len(ratios))
    kept = []
    for ratio, best in zip(ratios, np.unique(bins)[::-1], strict=False):
        members = np.flatnonzero(bins == best)
        count = math.ceil(round(ratio * len(members), 9))  # As a float, 0.55 * 100 is slightly above 55.
        kept += rng.choice(members, count, replace=False).tolist()
    return sorted(kept)
