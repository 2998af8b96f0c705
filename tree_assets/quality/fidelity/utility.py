"""Utility: train on synthetic rows, test on real ones."""

import math

import numpy as np

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate
from tree_assets.quality.fidelity.boosting import fit_booster, predict
from tree_assets.quality.measures import Utility
from tree_assets.quality.ranks import placements

MAX_ROWS = 10_000  # of each side
MIN_ROWS = 10
MAX_CLASSES = 5  # the AUC is averaged over the commonest


def utility(
    encoder: OrdinalEncoder, real: np.ndarray, copy: np.ndarray, holdout: np.ndarray, target: str
) -> Utility | None:
    """Score two models of `target` on the held-out rows: one trained on real rows, one on as many synthetic ones."""
    index = encoder.names.index(target)
    real, copy, holdout = (side[~np.isnan(side[:, index])] for side in (real, copy, holdout))
    count, truth = min(len(real), len(copy), MAX_ROWS), holdout[:, index]
    if len(encoder.names) < 2 or min(count, len(truth)) < MIN_ROWS or np.ptp(truth) == 0:
        return None
    categorical, test = np.delete(encoder.categorical, index).tolist(), np.delete(holdout, index, axis=1)

    def predictions(category: float | None = None) -> list[np.ndarray]:
        predicted = []
        for side in (real[:count], copy[:count]):
            labels, objective = (side[:, index], "l2") if category is None else (side[:, index] == category, "binary")
            predicted.append(predict(fit_booster(np.delete(side, index, axis=1), labels, categorical, objective), test))
        return predicted

    categories, rows = np.unique(truth, return_counts=True)
    if encoder.categorical[index] or len(np.unique(np.append(real[:, index], truth))) == 2:
        classes = categories[np.argsort(-rows, kind="stable")][: 1 if len(categories) == 2 else MAX_CLASSES]
        metric = "AUC"
        figures = np.mean([_aucs(truth == category, *predictions(category)) for category in classes], axis=0)
    else:
        metric, figures = "R²", np.array(_r_squared(truth, *predictions()))
    on_real, on_copy, error = figures.tolist()
    return Utility(metric, on_real, Estimate(on_real - on_copy, error))


def _aucs(positive: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    """Two AUCs, and DeLong's standard error of their difference."""
    first_placements, second_placements = placements(positive, first), placements(positive, second)
    # A single row has no sample variance, so it gets that of the difference of two uniform placements.
    pairs = zip(first_placements, second_placements, strict=True)
    variances = [np.var(a - b, ddof=1) / len(a) if len(a) > 1 else 1 / 6 for a, b in pairs]
    return first_placements[0].mean(), second_placements[0].mean(), math.sqrt(sum(variances))


def _r_squared(truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    """Two R², and the standard error of their difference."""
    first_terms, second_terms = (1 - (truth - predicted) ** 2 / truth.var() for predicted in (first, second))
    return first_terms.mean(), second_terms.mean(), np.std(first_terms - second_terms, ddof=1) / math.sqrt(len(truth))
