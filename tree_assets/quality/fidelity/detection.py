"""A classifier two-sample test of the copy against real rows."""

import numpy as np
import pandas as pd

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate, auc_standard_error
from tree_assets.quality.fidelity.boosting import MAX_ROWS, fit_booster, predict
from tree_assets.quality.ranks import placements

TOP_COLUMNS = 3


def detection(encoder: OrdinalEncoder, real: np.ndarray, copy: np.ndarray, entities: np.ndarray) -> Estimate:
    """The cross-validated AUC of boosted trees, and the columns with the most gain."""
    count = min(len(real), len(copy), MAX_ROWS)
    rows, is_copy = np.vstack([real[:count], copy[:count]]), np.repeat([False, True], count)
    # The rows of one entity stay in one fold, or the trees would learn to recognise the entity.
    odd = np.append(pd.factorize(entities[:count])[0], np.arange(count)) % 2 == 1
    aucs, gains = [], np.zeros(len(encoder.names))
    for fold in (odd, ~odd):
        model = fit_booster(rows[fold], is_copy[fold], encoder.categorical, "binary")
        aucs.append(placements(is_copy[~fold], predict(model, rows[~fold]))[0].mean())
        gains += model.feature_importance("gain")
    top_columns = [encoder.names[index] for index in np.argsort(-gains)[:TOP_COLUMNS] if gains[index]]
    return Estimate(float(np.mean(aucs)), auc_standard_error(count, count), top_columns)
