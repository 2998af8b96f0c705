"""How far a figure moves by luck alone, so that a good copy of a small table does not fail."""

import math
from statistics import NormalDist

import numpy as np

# The share of runs in which luck may exceed the allowance.
BLOCKING_RISK = 0.001
WARNING_RISK = 0.01

_EXTRA_ODDS = 1.25
_DRAWS = 20_000


def standard_errors(risk: float, tries: int = 1) -> float:
    """How many standard errors the worst of so many figures exceeds, in a share `risk` of runs."""
    return NormalDist().inv_cdf(1 - risk / tries)


def auc_chance(left_rows: int, right_rows: int, risk: float) -> float:
    """From the variance of the Mann-Whitney statistic when the two groups are alike."""
    return standard_errors(risk) * math.sqrt((left_rows + right_rows + 1) / (12 * left_rows * right_rows))


def moved(left: np.ndarray, right: np.ndarray, tries: int) -> tuple[np.ndarray, np.ndarray]:
    """The total variation distance between counts along the last axis, and how much of it luck may explain.

    It is the share of one side's rows that would have to move to another cell for the two to match.
    """
    left_rows, right_rows = left.sum(-1, keepdims=True), right.sum(-1, keepdims=True)
    distance = np.abs(left / left_rows - right / right_rows).sum(-1) / 2
    pooled, variance = (left + right) / (left_rows + right_rows), 1 / left_rows + 1 / right_rows
    # Each cell's gap is the absolute value of a normal, so even like samples are some way apart.
    expected = np.sqrt(2 / math.pi * pooled * (1 - pooled) * variance).sum(-1) / 2
    spread = np.sqrt((1 - 2 / math.pi) * variance[..., 0]) / 2
    return distance, expected + standard_errors(WARNING_RISK, tries) * spread


def cumulative_chance(left_rows: int, right_rows: int, tries: int) -> float:
    """The same for the widest gap between two cumulative shares, from the Kolmogorov-Smirnov tail."""
    return math.sqrt(math.log(2 * tries / WARNING_RISK) / 2 * (1 / left_rows + 1 / right_rows))


def highest_share(hits: float, tries: float, rows: int, rng: np.random.Generator) -> float:
    """The highest share of `rows` new tries that may hit, at the rate seen so far or slightly more.

    A model rightly favours common rows, so its odds of repeating one may be somewhat above those of real rows.
    """
    rates = rng.beta(hits + 0.5, tries - hits + 0.5, _DRAWS)
    rates = _EXTRA_ODDS * rates / (_EXTRA_ODDS * rates + 1 - rates)
    return float(np.quantile(rng.binomial(rows, np.minimum(rates, 1)), 1 - BLOCKING_RISK, method="higher") / rows)
