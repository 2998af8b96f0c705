"""Estimates with their sampling error, so that a small table neither fails a check by chance nor passes it untested."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

# One-sided significance levels: the fraction of runs in which sampling error may exceed its margin.
BLOCKING_ALPHA = 0.001
WARNING_ALPHA = 0.01

_Z_95 = 1.96
_TOLERATED_ODDS_RATIO = 1.25  # a model rightly favours common rows, and so repeats a few more of them
_DRAWS = 20_000


@dataclass(frozen=True)
class Estimate:
    """A measured value, of which lower is better, and the columns that it is about."""

    value: float
    standard_error: float
    columns: Sequence[str] = ()
    bias: float = 0.0  # what two samples of one distribution are expected to show
    tests: int = 1  # the number of such estimates, of which the worst is checked
    control: float = 0.0  # for a difference of rates, the one that was subtracted
    allowance: float = 0.0  # what an attack may gain because the subjects are few. It raises the tolerance and ceiling.
    fits: int = 1  # the models whose copies were attacked
    label: str = ""  # what it is called if not by its columns, as a pattern or a foreign key is

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval."""
        half = _Z_95 * self.standard_error
        low, high = self.value - half, min(self.value + half, 1.0)
        if not self.bias:
            return low, high
        # A true distance and the one that sampling adds combine about in quadrature. One below its bias is only chance.
        high = max(high, self.bias + half)
        low, high = (math.sqrt(max(max(end, 0) ** 2 - self.bias**2, 0)) for end in (low, high))
        return low, high

    def margin(self, alpha: float) -> float:
        """What sampling error may add at significance level `alpha`, with Bonferroni's correction."""
        return self.bias + NormalDist().inv_cdf(1 - alpha / self.tests) * self.standard_error


def rate_difference(hit: np.ndarray, in_group: np.ndarray, columns: Sequence[str] = (), tests: int = 1) -> Estimate:
    """The rate of `hit` in a group less that in the other rows, the control, with Agresti and Caffo's standard error.

    Both arrays are boolean, of shape (rows,). For an attack's successes on members, it is the attack's advantage.
    """
    sides = hit[in_group], hit[~in_group]
    smoothed = [((side.sum() + 1) / (len(side) + 2), len(side) + 2) for side in sides]
    # A few rows that all happen to miss show no variance, so it is at least that under the null hypothesis.
    null_variance = hit.var() * sum(1 / len(side) for side in sides)
    error = math.sqrt(max(sum(rate * (1 - rate) / trials for rate, trials in smoothed), null_variance))
    rate, control = (float(side.mean()) for side in sides)
    return Estimate(rate - control, error, columns, tests=tests, control=control)


def auc_standard_error(left_rows: int, right_rows: int) -> float:
    """The standard error of an AUC, from the variance of the Mann-Whitney statistic under the null hypothesis."""
    return math.sqrt((left_rows + right_rows + 1) / (12 * left_rows * right_rows))


def total_variation(
    left: np.ndarray, right: np.ndarray, design_effect: np.ndarray | float = 1
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The total variation distance between two histograms, and how it varies if they have one distribution.

    Parameters
    ----------
    left, right : ndarray of shape (..., bins)
        Counts.
    design_effect : float or ndarray of shape (...), default=1
        The factor by which the variance grows because the rows of one entity are alike.

    Returns
    -------
    distance, standard_error, bias : ndarray of shape (...)
    """
    left_rows, right_rows = left.sum(-1, keepdims=True), right.sum(-1, keepdims=True)
    distance = np.abs(left / left_rows - right / right_rows).sum(-1) / 2
    pooled = (left + right) / (left_rows + right_rows)
    variance = (1 / left_rows + 1 / right_rows) * np.expand_dims(design_effect, -1)
    # Each bin's gap is half-normal, so two samples of one distribution have a positive expected distance.
    bias = np.sqrt(2 / math.pi * pooled * (1 - pooled) * variance).sum(-1) / 2
    return distance, np.sqrt((1 - 2 / math.pi) * variance[..., 0]) / 2, bias


def kolmogorov_moments(left_rows: int, right_rows: int) -> tuple[float, float]:
    """The standard error and the bias of the Kolmogorov-Smirnov distance between samples of one distribution."""
    scale, mean = math.sqrt(1 / left_rows + 1 / right_rows), math.sqrt(math.pi / 2) * math.log(2)
    return scale * math.sqrt(math.pi**2 / 12 - mean**2), scale * mean


def rate_limit(successes: float, trials: float, rows: int, rng: np.random.Generator) -> float:
    """An upper prediction limit for the success rate of `rows` new trials: beta-binomial, with Jeffreys' prior."""
    rates = rng.beta(successes + 0.5, trials - successes + 0.5, _DRAWS)
    rates = _TOLERATED_ODDS_RATIO * rates / (_TOLERATED_ODDS_RATIO * rates + 1 - rates)
    return float(np.quantile(rng.binomial(rows, np.minimum(rates, 1)), 1 - BLOCKING_ALPHA, method="higher") / rows)
