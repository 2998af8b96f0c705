"""Margins of sampling error, so that a good copy of a small table does not fail a check by chance."""

import math
from statistics import NormalDist

import numpy as np

# One-sided significance levels: the fraction of runs in which sampling error may exceed its margin.
BLOCKING_ALPHA = 0.001
WARNING_ALPHA = 0.01

_TOLERATED_ODDS_RATIO = 1.25
_DRAWS = 20_000


def critical_value(alpha: float, tests: int = 1) -> float:
    """The one-sided normal critical value, with Bonferroni's correction for `tests` comparisons."""
    return NormalDist().inv_cdf(1 - alpha / tests)


def auc_margin(left_rows: int, right_rows: int, alpha: float) -> float:
    """The margin of an AUC, from the variance of the Mann-Whitney statistic under the null hypothesis."""
    return critical_value(alpha) * math.sqrt((left_rows + right_rows + 1) / (12 * left_rows * right_rows))


def total_variation(left: np.ndarray, right: np.ndarray, tests: int) -> tuple[np.ndarray, np.ndarray]:
    """The total variation distance between two histograms, and its margin.

    Parameters
    ----------
    left, right : ndarray of shape (..., bins)
        Counts.
    tests : int
        The number of distances of which the largest is checked.

    Returns
    -------
    distance, margin : ndarray of shape (...)
    """
    left_rows, right_rows = left.sum(-1, keepdims=True), right.sum(-1, keepdims=True)
    distance = np.abs(left / left_rows - right / right_rows).sum(-1) / 2
    pooled, variance = (left + right) / (left_rows + right_rows), 1 / left_rows + 1 / right_rows
    # Each bin's gap is half-normal, so two samples of one distribution have a positive expected distance.
    expected = np.sqrt(2 / math.pi * pooled * (1 - pooled) * variance).sum(-1) / 2
    deviation = np.sqrt((1 - 2 / math.pi) * variance[..., 0]) / 2
    return distance, expected + critical_value(WARNING_ALPHA, tests) * deviation


def ks_margin(left_rows: int, right_rows: int, tests: int) -> float:
    """The critical value of the two-sample Kolmogorov-Smirnov distance, with Bonferroni's correction."""
    return math.sqrt(math.log(2 * tests / WARNING_ALPHA) / 2 * (1 / left_rows + 1 / right_rows))


def rate_limit(successes: float, trials: float, rows: int, rng: np.random.Generator) -> float:
    """An upper prediction limit for the success rate of `rows` new trials: beta-binomial, with Jeffreys' prior.

    The odds are raised a little, since a model rightly favours common rows and so repeats more of them.
    """
    rates = rng.beta(successes + 0.5, trials - successes + 0.5, _DRAWS)
    rates = _TOLERATED_ODDS_RATIO * rates / (_TOLERATED_ODDS_RATIO * rates + 1 - rates)
    return float(np.quantile(rng.binomial(rows, np.minimum(rates, 1)), 1 - BLOCKING_ALPHA, method="higher") / rows)
