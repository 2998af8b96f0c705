"""The small, repeatable LightGBM model behind the detection and utility measures."""

from typing import Any

import lightgbm as lgb
import numpy as np

_PARAMETERS = {"num_iterations": 60, "num_leaves": 15, "learning_rate": 0.15, "max_bin": 63, "feature_fraction": 0.7}
_REPEATABLE = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "seed": 0, "verbosity": -1}


def fit_booster(
    rows: np.ndarray, labels: np.ndarray, categorical: list[bool], objective: str, **overrides: Any
) -> lgb.Booster:
    """Boosted trees for `labels` (rows,) from `rows` (rows, features), with smaller leaves on a small table."""
    leaf_size = int(np.clip(len(rows) // 20, 2, 20))
    parameters: dict[str, Any] = (
        _PARAMETERS | _REPEATABLE | overrides | {"objective": objective, "min_data_in_leaf": leaf_size}
    )
    data = lgb.Dataset(rows, labels.astype(float), categorical_feature=np.flatnonzero(categorical).tolist())
    return lgb.train(parameters | {"min_data_per_group": leaf_size, "feature_pre_filter": False}, data)


def predict(model: lgb.Booster, rows: np.ndarray) -> np.ndarray:
    """The model's prediction for each row, on one thread."""
    return np.asarray(model.predict(rows, num_threads=1))
