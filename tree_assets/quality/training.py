"""What the report shows of a predictor's training. It holds no level and no value of the source."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SubModelSummary:
    train_loss: list[float]  # after each round
    valid_loss: list[float]  # empty without validation rows
    features: list[str]
    share: float  # its weight in the prediction
    weights: list[float]  # of its training rows, from `weight_quantiles`


@dataclass(frozen=True)
class Training:
    target: str
    split: str  # how the rows were parted, such as "at random"
    rows: dict[str, int]  # in each part
    importances: dict[str, float]  # of every feature
    sub_models: list[SubModelSummary]


def weight_quantiles(weights: np.ndarray) -> list[float]:
    """Each percentile of the rows' weights, as a multiple of their mean."""
    return np.quantile(weights / weights.mean(), np.linspace(0, 1, 101)).tolist()
