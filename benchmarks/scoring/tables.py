"""Scoring the copy of one table of independent rows."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from xgboost import XGBClassifier

from benchmarks.results import Result
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.fidelity.boosting import fit_booster, predict
from tree_assets.quality.fidelity.detection import detection
from tree_assets.quality.fidelity.utility import utility
from tree_assets.quality.privacy.embedding import Embedding
from tree_assets.quality.privacy.membership import ClosestRecords, membership_auc
from tree_assets.schema.table import infer_schema

FOLDS = 3
MAX_TARGETS = 4_000  # of the membership attack, on each side
_DETECTOR = {"num_iterations": 150, "num_leaves": 31, "learning_rate": 0.1, "max_bin": 255, "feature_fraction": 1}


def score(train: pd.DataFrame, holdout: pd.DataFrame, synthetic: pd.DataFrame, target: str) -> Result:
    encoder = OrdinalEncoder.fit(infer_schema(train, target=target), train, 1)
    real, held, copy = (shuffled(encoder.transform(rows)) for rows in (train, holdout, synthetic))
    useful = utility(encoder, real, copy, held, target)
    assert useful, "the target has too few rows"
    distances = closest_distances(real, held, copy, encoder.categorical)
    return {
        "c2st": c2st(real, copy, encoder.categorical),
        "detection_auc": detection_auc(held, copy, np.arange(len(held)), np.arange(len(copy))),
        "analyst_auc": detection(encoder, held, copy, np.arange(len(held)), np.arange(len(copy))).value,
        "shape_error": 100 * float(np.mean(list(map(_distance, real.T, copy.T, encoder.categorical)))),
        "pair_error": 100 * _pair_distance(real, copy, encoder.categorical),
        "utility": useful.real - useful.loss.value,
        "utility_real": useful.real,
        "membership_auc": membership_auc(*distances).value,
    }


def shuffled(rows: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)


def detection_auc(real: np.ndarray, copy: np.ndarray, real_groups: np.ndarray, copy_groups: np.ndarray) -> float:
    """The mean AUC over folds of LightGBM on the first rows of each side. A group's rows stay in one fold."""
    count = min(len(real), len(copy))
    rows, is_copy = np.vstack([real[:count], copy[:count]]), np.repeat([False, True], count)
    folds = np.concatenate([pd.factorize(own[:count])[0] % FOLDS for own in (real_groups, copy_groups)])

    def auc(test: np.ndarray) -> float:
        model = fit_booster(rows[~test], is_copy[~test], [], "binary", **_DETECTOR)
        return roc_auc_score(is_copy[test], predict(model, rows[test]))

    return float(np.mean([auc(folds == fold) for fold in range(FOLDS)]))


def c2st(real: np.ndarray, copy: np.ndarray, categorical: list[bool]) -> float:
    """The classifier two-sample test as papers report it: default XGBoost, on training rows, coded one-hot."""
    count = min(len(real), len(copy))
    rows, is_copy = pd.DataFrame(np.vstack([real[:count], copy[:count]])), np.repeat([0, 1], count)
    coded = pd.get_dummies(rows, columns=np.flatnonzero(categorical), dummy_na=True).to_numpy(np.float32)
    scores = cross_val_predict(XGBClassifier(n_jobs=1), coded, is_copy, cv=FOLDS, method="predict_proba")[:, 1]
    return min(2 - 2 * float(roc_auc_score(is_copy, scores)), 1)


def closest_distances(
    members: np.ndarray, others: np.ndarray, copy: np.ndarray, categorical: list[bool]
) -> tuple[np.ndarray, np.ndarray]:
    """The squared distance from some real rows to the closest one of the copy, and which of them are members."""
    targets = np.vstack([members[:MAX_TARGETS], others[:MAX_TARGETS]])
    closest = ClosestRecords(targets, Embedding(targets, categorical))
    closest.add(copy)
    return closest.squared_distances, np.arange(len(targets)) < min(len(members), MAX_TARGETS)


def _distance(real: np.ndarray, copy: np.ndarray, is_categorical: bool) -> float:
    real, copy = np.nan_to_num(real, nan=np.inf), np.nan_to_num(copy, nan=np.inf)
    if not is_categorical:
        return float(ks_2samp(real, copy, method="asymp").statistic)
    first, second = (pd.Series(own).value_counts(normalize=True) for own in (real, copy))
    return float(first.sub(second, fill_value=0).abs().sum() / 2)


def _pair_distance(real: np.ndarray, copy: np.ndarray, categorical: list[bool]) -> float:
    """The mean total variation distance of a pair of columns, with numbers cut at their real deciles."""
    columns = []
    for values, is_categorical in zip(np.vstack([real, copy]).T, categorical, strict=True):
        deciles = np.nanquantile(values[: len(real)], np.arange(1, 10) / 10)
        bins = values if is_categorical else np.searchsorted(deciles, values) + 0 * values
        columns.append(pd.factorize(bins, use_na_sentinel=False)[0])
    shares = np.repeat([1 / len(real), -1 / len(copy)], [len(real), len(copy)])
    cells = (pd.factorize(first * len(first) + second)[0] for first, second in combinations(columns, 2))
    return float(np.mean([np.abs(np.bincount(cell, shares)).sum() / 2 for cell in cells]))
