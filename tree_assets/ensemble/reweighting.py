"""The next sub-model's row weights, from how each row's loss moved in training."""

import numpy as np

from tree_assets.ensemble.batches import each_batch
from tree_assets.ensemble.binned import Binned
from tree_assets.ensemble.bins import equal_width_bins
from tree_assets.ensemble.blending import fit_blend
from tree_assets.ensemble.boost import SubModel, Weights, mean_margins, start_margins, trial_margins
from tree_assets.ensemble.options import Reweighting

_TRIAL_FOLDS = 2


def reweight(binned: Binned, sub_models: list[SubModel], options: Reweighting, n_jobs: int | None = None) -> Weights:
    """DoubleEnsemble's sample reweighting (Zhang et al., 2020): a weight for each training row.

    Rows are binned by h = α₁·rank(−loss) + α₂·rank(loss trend), and weigh 1 / (decayᵏ · their bin's mean h + 0.1). So
    rows that the ensemble gets wrong, but that the last sub-model was learning, count for more.

    Unless `enable_sr` is set, the second sub-model's weights are first tried on the folds, and the verdict holds for
    the later ones.
    """
    uniform, is_on_trial = np.ones(len(binned.train.y)), options.enable_sr is None
    if options.enable_sr is False or (is_on_trial and sub_models[1:] and len(sub_models[1].history.row_weights) == 1):
        return Weights(uniform)
    losses = binned.objective.losses(binned.train.y, mean_margins(binned, sub_models))
    trends = _loss_trends(binned, sub_models[-1], n_jobs)
    h = options.alpha1 * percentile_ranks(-losses) + options.alpha2 * percentile_ranks(trends)
    bins = equal_width_bins(h, options.bins_sr)
    mean_h = np.bincount(bins, h)[bins] / np.bincount(bins)[bins]
    weights = 1 / (options.decay ** len(sub_models) * mean_h + 0.1)
    return Weights(uniform if is_on_trial and not sub_models[1:] and not _helps(binned, weights, n_jobs) else weights)


def _helps(binned: Binned, weights: np.ndarray, n_jobs: int | None) -> bool:
    """Whether a quick model, once calibrated, is clearly better on held-out rows with these weights than without."""
    trial = binned.first_folds(_TRIAL_FOLDS)
    rows, losses = trial.held_out, []
    if not len(rows.y):
        return False
    for row_weights in (np.ones(len(weights)), weights / weights.mean()):
        margins = trial_margins(trial, row_weights, n_jobs)
        (scale,), offset = fit_blend(margins[None], rows, binned.objective)
        losses.append(binned.objective.losses(rows.y, scale * margins + offset))
    return rows.is_clearly_positive(losses[0] - losses[1])


def percentile_ranks(values: np.ndarray) -> np.ndarray:
    """Each value's rank in (0, 1]. Ties get their mean rank."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - (counts - 1) / 2) / len(values))[positions]


def _loss_trends(binned: Binned, sub_model: SubModel, n_jobs: int | None) -> np.ndarray:
    """A row's mean rank by loss over the last tenth of the rounds, divided by that over the first tenth."""
    rows, trees = binned.train, sub_model.trees
    margins = start_margins(binned, rows.codes, sub_model.from_linear)
    done = 0
    tenth = max(trees.rounds // 10, 1)

    def ranks_after(rounds: int) -> np.ndarray:
        nonlocal done

        def losses(batch: slice) -> np.ndarray:
            trees.add_rounds(margins[batch], rows.codes[batch], range(done, rounds))
            return binned.objective.losses(rows.y[batch], margins[batch])

        ranks = percentile_ranks(np.concatenate(each_batch(losses, len(rows.y), n_jobs)))
        done = rounds
        return ranks

    start = sum(map(ranks_after, range(1, tenth + 1)), np.zeros(()))
    end = sum(map(ranks_after, range(trees.rounds - tenth + 1, trees.rounds + 1)), np.zeros(()))
    return end / start
