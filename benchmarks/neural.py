"""A detector that is no tree, so that a copy cannot score well by fooling trees alone."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

MAX_ROWS = 20_000  # of each side
MAX_CATEGORIES = 50


def neural_auc(real: pd.DataFrame, synthetic: pd.DataFrame) -> float:
    """The AUC of a small neural network telling real rows from synthetic ones, over two folds. 0.5 is ideal."""
    count = min(len(real), len(synthetic), MAX_ROWS)
    sides = [side[real.columns].sample(count, random_state=0) for side in (real, synthetic)]
    rows = pd.concat(sides, ignore_index=True)
    inputs = np.hstack([_inputs(rows[name]) for name in rows], dtype=np.float32)
    is_synthetic = np.repeat([0, 1], count)
    network = MLPClassifier(
        (64, 32),
        learning_rate_init=0.003,
        batch_size=min(256, count // 4),
        max_iter=40,
        early_stopping=True,
        n_iter_no_change=8,
        random_state=0,
    )
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        chances = cross_val_predict(network, inputs, is_synthetic, cv=folds, method="predict_proba")
    return float(roc_auc_score(is_synthetic, chances[:, 1]))


def _inputs(column: pd.Series) -> np.ndarray:
    """A number as the normal score of its rank, with a flag where it is missing; a category one-hot."""
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        ranks = (column.astype(float).rank() - 0.5) / column.count()
        return np.column_stack([ndtri(ranks.fillna(0.5)), ranks.isna()])
    levels = column.astype("string").fillna("")
    return np.column_stack([levels == level for level in levels.value_counts().index[:MAX_CATEGORIES]]).astype(bool)
