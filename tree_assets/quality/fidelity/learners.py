"""What a learner makes of the copy: whether it can tell it from real rows, and whether it can learn from it."""

import math
from typing import Any

import lightgbm as lgb
import numpy as np

from tree_assets.quality.chance import WARNING_RISK, auc_chance, standard_errors
from tree_assets.quality.grid import Grid, ranks
from tree_assets.quality.measures import Figure, Utility

MAX_ROWS = 10_000  # of each side
MIN_ROWS = 10
MAX_CLASSES = 5  # utility is judged on the commonest
GIVEAWAYS = 3
_ROUNDS = 60
_PARAMETERS = {"num_leaves": 15, "learning_rate": 0.15, "max_bin": 63, "feature_fraction": 0.7, "verbosity": -1}
_REPEATABLE = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "seed": 0}


def detection(grid: Grid, real: np.ndarray, copy: np.ndarray) -> Figure:
    """The AUC of boosted trees on rows that they did not train on, and the columns that they lean on most."""
    count = min(len(real), len(copy), MAX_ROWS)
    rows, is_copy = np.vstack([real[:count], copy[:count]]), np.repeat([False, True], count)
    odd = np.arange(2 * count) % 2 == 1
    aucs, gains = [], np.zeros(len(grid.names))
    for fold in (odd, ~odd):
        model = _boost(rows[fold], is_copy[fold], grid.categorical, "binary")
        aucs.append(_placements(is_copy[~fold], _predict(model, rows[~fold]))[0].mean())
        gains += model.feature_importance("gain")
    giveaways = [grid.names[place] for place in np.argsort(-gains)[:GIVEAWAYS] if gains[place]]
    return Figure(float(np.mean(aucs)), auc_chance(count, count, WARNING_RISK), giveaways)


def utility(grid: Grid, real: np.ndarray, copy: np.ndarray, holdout: np.ndarray, target: str) -> Utility | None:
    """How well equally many real and synthetic rows teach a model the target of the held-out rows."""
    place = grid.names.index(target)
    real, copy, holdout = (side[~np.isnan(side[:, place])] for side in (real, copy, holdout))
    count, truth = min(len(real), len(copy), MAX_ROWS), holdout[:, place]
    if len(grid.names) < 2 or min(count, len(truth)) < MIN_ROWS or np.ptp(truth) == 0:
        return None
    categorical, test = np.delete(grid.categorical, place).tolist(), np.delete(holdout, place, axis=1)

    def predictions(level: float | None = None) -> list[np.ndarray]:
        found = []
        for side in (real[:count], copy[:count]):
            taught, objective = (side[:, place], "l2") if level is None else (side[:, place] == level, "binary")
            found.append(_predict(_boost(np.delete(side, place, axis=1), taught, categorical, objective), test))
        return found

    levels, rows = np.unique(truth, return_counts=True)
    if grid.categorical[place] or len(np.unique(np.append(real[:, place], truth))) == 2:
        classes = levels[np.argsort(-rows, kind="stable")][: 1 if len(levels) == 2 else MAX_CLASSES]
        metric, figures = "AUC", np.mean([_aucs(truth == level, *predictions(level)) for level in classes], axis=0)
    else:
        metric, figures = "R²", np.array(_r_squared(truth, *predictions()))
    on_real, on_copy, error = figures.tolist()
    return Utility(metric, on_real, on_copy, standard_errors(WARNING_RISK) * error)


def _boost(rows: np.ndarray, labels: np.ndarray, categorical: list[bool], objective: str) -> lgb.Booster:
    leaf = int(np.clip(len(rows) // 20, 2, 20))
    parameters: dict[str, Any] = _PARAMETERS | _REPEATABLE | {"objective": objective, "min_data_in_leaf": leaf}
    data = lgb.Dataset(rows, labels.astype(float), categorical_feature=np.flatnonzero(categorical).tolist())
    return lgb.train(parameters | {"min_data_per_group": leaf, "feature_pre_filter": False}, data, _ROUNDS)


def _predict(model: lgb.Booster, rows: np.ndarray) -> np.ndarray:
    return np.asarray(model.predict(rows, num_threads=1))


def _placements(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of the other class that each row is rightly ordered against. Either class's mean is the AUC."""
    high, low = scores[positive], scores[~positive]
    return ranks(high, np.sort(low)), 1 - ranks(low, np.sort(high))


def _aucs(positive: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    """Two AUCs, and DeLong's standard error of their difference."""
    ones, others = _placements(positive, first), _placements(positive, second)
    # A lone row shows no variance, so it gets that of the gap between two uniform placements.
    variances = [np.var(a - b, ddof=1) / len(a) if len(a) > 1 else 1 / 6 for a, b in zip(ones, others, strict=True)]
    return ones[0].mean(), others[0].mean(), math.sqrt(sum(variances))


def _r_squared(truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[float, float, float]:
    """Two R², and the standard error of their difference."""
    ones, others = (1 - (truth - predicted) ** 2 / truth.var() for predicted in (first, second))
    return ones.mean(), others.mean(), np.std(ones - others, ddof=1) / math.sqrt(len(truth))
