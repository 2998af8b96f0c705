"""Membership inference with shadow models: the offline likelihood-ratio attack of Carlini et al. (2022)."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from benchmarks.results import Result
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.privacy.embedding import Embedding
from tree_assets.quality.privacy.moments import leanings
from tree_assets.schema.table import infer_schema

MODELS, NEIGHBOURS = 16, 3
FALSE_POSITIVES, OUTLIERS = 0.01, 0.1


def attack(table: pd.DataFrame, synthesize: Callable[[pd.DataFrame, int], pd.DataFrame]) -> Result:
    """Fit on halves of the table, and judge how near each copy comes to a row, and how its moments lean to it."""
    encoder = OrdinalEncoder.fit(infer_schema(table), table, 1)
    embed = Embedding(encoder.transform(table), encoder.categorical)
    points = embed(real := encoder.transform(table))
    # Each row is a member of exactly half of the models.
    is_member = np.random.default_rng(0).permuted(np.tile(np.arange(MODELS)[:, None] % 2 == 0, len(table)), axis=0)
    copies = [encoder.transform(synthesize(table[own], seed)) for seed, own in enumerate(is_member)]
    nearness = [-np.log(_nearest(points, embed(copy))[:, :NEIGHBOURS].mean(axis=1) + 1e-3) for copy in copies]
    scores = _calibrated(np.array(nearness), is_member)
    moments = _calibrated(np.array([leanings(real, copy, embed) for copy in copies]), is_member)
    isolation = _nearest(points, points)[:, 1 : NEIGHBOURS + 1].mean(axis=1)
    far = isolation >= np.quantile(isolation, 1 - OUTLIERS)
    return {
        "auc": float(roc_auc_score(is_member.ravel(), scores.ravel())),
        "tpr": _true_positives(scores, is_member),
        "outlier_tpr": _true_positives(scores[:, far], is_member[:, far]),
        "moment_auc": float(roc_auc_score(is_member.ravel(), moments.ravel())),
        "moment_tpr": _true_positives(moments, is_member),
    }


def _calibrated(signals: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    """Standardize each model's signal for each row by those of the other models that did not see the row."""
    scores = np.empty_like(signals)
    for model in range(MODELS):
        unseen = np.delete(np.where(is_member, np.nan, signals), model, axis=0)
        scores[model] = (signals[model] - np.nanmean(unseen, axis=0)) / np.sqrt(_pooled(np.nanvar(unseen, axis=0)))
    return scores


def _nearest(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.sort(cdist(points, others), axis=1)


def _pooled(variances: np.ndarray) -> np.ndarray:
    """A few models give a noisy variance, so each row's is averaged with that of all rows."""
    return (variances + variances.mean()) / 2


def _true_positives(scores: np.ndarray, is_member: np.ndarray) -> float:
    return float(np.mean(scores[is_member] > np.quantile(scores[~is_member], 1 - FALSE_POSITIVES)))
