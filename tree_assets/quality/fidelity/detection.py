"""A classifier two-sample test of the copy against real rows."""

import heapq

import numpy as np
import pandas as pd

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate, auc_standard_error
from tree_assets.quality.fidelity.boosting import fit_booster, predict
from tree_assets.quality.fidelity.derived import Feature, derived_features
from tree_assets.quality.ranks import placements

MAX_ROWS = 6000  # of each side
MAX_DERIVED = 80
TOP_COLUMNS = 3
_FOLDS = 3
_PARAMETERS = {"num_iterations": 80, "num_leaves": 31, "max_bin": 127, "feature_fraction": 0.35}


def detection(
    encoder: OrdinalEncoder, real: np.ndarray, copy: np.ndarray, entities: np.ndarray, owners: np.ndarray
) -> Estimate:
    """The cross-validated AUC of boosted trees on the columns and derived features, and the columns with most gain.

    Parameters
    ----------
    real, copy : ndarray of shape (rows, columns)
        Encoded rows, of which the first are used.
    entities, owners : ndarray of shape (rows,)
        The entity of each real row, and of each synthetic one. Its rows stay in one fold, or the trees would learn to
        recognise it.
    """
    count = min(len(real), len(copy), MAX_ROWS)
    rows, is_copy = np.vstack([real[:count], copy[:count]]), np.repeat([False, True], count)
    groups = np.append(pd.factorize(entities[:count])[0], count + pd.factorize(owners[:count])[0])
    derived = [(columns, values.astype(np.float32)) for columns, values in derived_features(encoder, rows, groups)]
    scores, gains = np.zeros(len(rows)), np.zeros(len(encoder.names))
    for fold in range(_FOLDS):
        train = groups % _FOLDS != fold
        chosen = _screened(derived, train & ~is_copy, train & is_copy)
        features = np.column_stack([rows, *(values for _, values in chosen)])
        model = fit_booster(features[train], is_copy[train], encoder.categorical, "binary", **_PARAMETERS)
        scores[~train] = predict(model, features[~train])
        sources = [*([index] for index in range(len(gains))), *(columns for columns, _ in chosen)]
        for columns, gain in zip(sources, model.feature_importance("gain"), strict=True):
            gains[columns] += gain
    top_columns = [encoder.names[index] for index in np.argsort(-gains)[:TOP_COLUMNS] if gains[index]]
    return Estimate(float(placements(is_copy, scores)[0].mean()), auc_standard_error(count, count), top_columns)


def _screened(features: list[Feature], left: np.ndarray, right: np.ndarray) -> list[Feature]:
    """The features that differ most between two masks of rows. The trees then cost a fraction, and lose little."""
    return heapq.nlargest(MAX_DERIVED, features, key=lambda feature: _kuiper(feature[1][left], feature[1][right]))


def _kuiper(left: np.ndarray, right: np.ndarray) -> float:
    """Kuiper's two-sample statistic, which sees a point mass or a narrower spread as well as a shift."""
    left, right = np.sort(left), np.sort(right)
    points = np.append(left[::8], right[::8])  # every eighth is close enough for a ranking

    def cdf(values: np.ndarray) -> np.ndarray:
        return np.append(values.searchsorted(points, "left"), values.searchsorted(points, "right")) / max(
            len(values), 1
        )

    return float(np.ptp(np.append(cdf(left) - cdf(right), 0)))
