"""A classifier two-sample test of the copy against real rows."""

import numpy as np

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.fidelity.boosting import MAX_ROWS, fit_booster, predict
from tree_assets.quality.margins import WARNING_ALPHA, auc_margin
from tree_assets.quality.measures import Estimate
from tree_assets.quality.ranks import placements

TOP_COLUMNS = 3


def detection(encoder: OrdinalEncoder, real: np.ndarray, copy: np.ndarray) -> Estimate:
    """The cross-validated AUC of boosted trees, and the columns with the most gain."""
    count = min(len(real), len(copy), MAX_ROWS)
    rows, is_copy = np.vstack([real[:count], copy[:count]]), np.repeat([False, True], count)
    odd = np.arange(2 * count) % 2 == 1
    aucs, gains = [], np.zeros(len(encoder.names))
    for fold in (odd, ~odd):
        model = fit_booster(rows[fold], is_copy[fold], encoder.categorical, "binary")
        aucs.append(placements(is_copy[~fold], predict(model, rows[~fold]))[0].mean())
        gains += model.feature_importance("gain")
    top_columns = [encoder.names[index] for index in np.argsort(-gains)[:TOP_COLUMNS] if gains[index]]
    return Estimate(float(np.mean(aucs)), auc_margin(count, count, WARNING_ALPHA), top_columns)
