"""A quick look at a fitted model's marginals, for users who run no checks."""

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from tree_assets.core.workers import Threads
from tree_assets.frames.columns import sample_of
from tree_assets.generators.diffusion.model import Model
from tree_assets.generators.diffusion.sampling import FIRST_BATCH, draw

MAX_DISTANCE = 0.3  # Sampling error alone stays under half of this.
MAX_CATEGORIES = 10  # The rarer ones are compared as one.
MIN_ROWS = 100


def distorted_columns(model: Model, frame: pd.DataFrame, seed: int) -> dict[str, float]:
    """The columns whose samples are far from `frame`'s, with their Kolmogorov-Smirnov or total variation distance."""
    if len(frame) < MIN_ROWS:
        return {}
    real = model.codec.encode(sample_of(frame))
    sampled = model.codec.encode(next(draw(model, FIRST_BATCH, seed, Threads(1))))
    unique_fields = {unique.field for unique in model.codec.uniques}  # Their range follows the length of the copy.
    distances = {
        field.column: (_total_variation if field.cardinality else _kolmogorov_smirnov)(real[:, i], sampled[:, i])
        for i, field in enumerate(model.codec.column_fields)
        if i not in unique_fields
    }
    return {name: distance for name, distance in distances.items() if distance > MAX_DISTANCE}


def _kolmogorov_smirnov(real: np.ndarray, sampled: np.ndarray) -> float:
    return float(ks_2samp(*(np.nan_to_num(values, nan=np.inf) for values in (real, sampled)), method="asymp").statistic)


def _total_variation(real: np.ndarray, sampled: np.ndarray) -> float:
    left, right = (pd.Series(values).fillna(-1).value_counts(normalize=True) for values in (real, sampled))
    differences = left.head(MAX_CATEGORIES) - right.reindex(left.index[:MAX_CATEGORIES], fill_value=0)
    return float(differences.abs().sum() + abs(differences.sum())) / 2
