"""Choosing among candidates so that their deviations from some targets add up to zero.

Entropy balancing (Hainmueller, 2012) gives each candidate a probability, as near to its prior one as the targets
allow. A sample drawn with those probabilities still has sampling error, which swapping candidates then removes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize
from scipy.special import softmax

from tree_assets.core.compiled import compiled

COLLINEAR = 0.2  # Directions with less variance than this are held less tightly, since only rare rows can move them.
# The ridge keeps a target that is out of reach from skewing the rest. It has a part for each choice, and a fixed one.
RIDGE, MIN_RIDGE = 0.03, 20
DECLARED_WEIGHT = 4  # by which a declared analysis counts more than another statistic
ITERATIONS = 25
MIN_GAIN = 1e-3  # nats for each statistic, that an iteration must bring. It is worth 0.05 standard errors.
MIN_SAMPLE = 5_000  # candidates, that a covariance is estimated from
SWAPS_PER_CHOICE = 60  # that are proposed
CHOICES_PER_PLACE = 32  # rows, of which `balanced_order` takes the best next
MAX_TOTAL_VARIATION = 0.03  # that the chosen rows may keep, for want of more candidates
_BLOCK_ROWS, _STRIP = 512, 128  # the rows and the columns that are whitened at once


@dataclass(frozen=True)
class Quotas:
    """How many candidates to choose from each group. The candidates come group by group."""

    sizes: np.ndarray  # the candidates in each group
    counts: np.ndarray  # how many of them to choose, which is at least 1

    @classmethod
    def one_in(cls, ratio: float, size: int) -> Self:
        """Choose freely among `size` candidates, one for every `ratio` of them."""
        return cls(np.array([size]), np.array([max(round(size / ratio), 1)]))

    @cached_property
    def starts(self) -> np.ndarray:
        """The position of each group's first candidate."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def groups(self) -> np.ndarray:
        """The group of each candidate."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def normalized(self, log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Shift each group's log weights so that the probabilities min(1, weight) add up to its quota.

        Returns
        -------
        shifted : ndarray of shape (candidates,)
        shifts : ndarray of shape (groups,)
        """
        shifts = _shifts(np.ascontiguousarray(log_weights, float), self.sizes, self.counts)
        return log_weights + shifts[self.groups], shifts

    def probabilities(self, log_weights: np.ndarray) -> np.ndarray:
        """Each candidate's chance to be chosen. It is proportional to its weight, but at most 1."""
        return np.exp(np.minimum(self.normalized(log_weights)[0], 0))

    def sample(self, log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The positions of a priority sample (Duffield et al., 2007), group by group, and shuffled in each."""
        ranked = np.lexsort((-log_weights - rng.standard_exponential(len(log_weights)), self.groups))
        chosen = ranked[np.arange(len(ranked)) < (self.starts + self.counts)[self.groups]]
        return chosen[np.lexsort((rng.random(len(chosen)), self.groups[chosen]))]


def whiten(deviations: np.ndarray, declared: int) -> np.ndarray:
    """Make these (candidates, statistics) uncorrelated in place, so that every contrast of them is held alike.

    The first `declared` statistics are then enlarged, so that they hold even where the others cannot. It returns the
    upper triangular matrix that they were multiplied by.
    """
    sample = deviations[:: max(len(deviations) // MIN_SAMPLE, 1)]
    means = sample.mean(axis=0, dtype=float)
    covariance = (sample.T @ sample) / len(sample) - np.outer(means, means)
    ridge = COLLINEAR * max(covariance.trace() / max(len(covariance), 1), 1) * np.eye(len(covariance))
    matrix = solve_triangular(np.linalg.cholesky(covariance + ridge), np.eye(len(ridge)), lower=True).T.astype(
        np.float32
    )
    matrix[:, :declared] *= DECLARED_WEIGHT
    for rows in np.array_split(deviations, 1 + len(deviations) // _BLOCK_ROWS):
        # A strip of columns reads only those up to it. So from right to left, none is read after it is replaced.
        for start in reversed(range(0, len(matrix), _STRIP)):
            stop = start + _STRIP
            rows[:, start:stop] = rows[:, :stop] @ matrix[:stop, start:stop]
    return matrix


def entropy_balance(whitened: np.ndarray, log_weights: np.ndarray, quotas: Quotas) -> np.ndarray:
    """The slopes such that, with `whitened @ slopes` added to the log weights, the expected deviations are near 0."""
    total = quotas.counts.sum()
    ridge = RIDGE * total + MIN_RIDGE

    def dual(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        shifted, shifts = quotas.normalized(log_weights + whitened @ slopes.astype(np.float32))
        probabilities = np.exp(np.minimum(shifted, 0))
        value = np.maximum(shifted, 0).sum() - quotas.counts @ shifts + ridge * slopes @ slopes / 2
        return value / total, (probabilities.astype(np.float32) @ whitened + ridge * slopes) / total

    options = {"maxiter": ITERATIONS, "gtol": 0.03 / total**0.5, "ftol": MIN_GAIN * whitened.shape[1] / total}
    return minimize(dual, np.zeros(whitened.shape[1]), jac=True, method="L-BFGS-B", options=options).x.astype(
        np.float32
    )


def balanced_sample(
    whitened: np.ndarray, log_weights: np.ndarray, quotas: Quotas, rng: np.random.Generator
) -> np.ndarray:
    """The positions of a sample with these weights, whose deviations add up to their expected sum."""
    chosen, probabilities = quotas.sample(log_weights, rng), quotas.probabilities(log_weights)
    error = whitened[chosen].sum(axis=0) - probabilities.astype(np.float32) @ whitened
    odds = probabilities / np.where(quotas.counts[quotas.groups] > 1, 1.001 - probabilities, 1)
    _swap(whitened, error, chosen, odds, quotas.starts[quotas.groups], quotas.sizes[quotas.groups], rng)
    return chosen


def candidates_needed(log_weights: np.ndarray, most: float) -> float:
    """The fewest candidates for each row with which the chosen rows come close to the distribution of these weights."""
    wanted = softmax(log_weights)
    for ratio in np.arange(1.5, most, 0.5):
        probabilities = Quotas.one_in(ratio, len(wanted)).probabilities(log_weights)
        if np.abs(probabilities / probabilities.sum() - wanted).sum() / 2 < MAX_TOTAL_VARIATION:
            return float(ratio)
    return most


@compiled()
def _shifts(log_weights: np.ndarray, sizes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    shifts, weights, stop = np.empty(len(sizes)), np.empty(len(log_weights)), 0
    for group in range(len(sizes)):
        start, stop = stop, stop + sizes[group]
        mean, factor = log_weights[start:stop].sum() / sizes[group], 0.0
        for row in range(start, stop):
            weights[row] = np.exp(min(max(log_weights[row] - mean, -200.0), 200.0))
        for _ in range(50):  # Each round caps more weights at 1, and shares the rest of the quota among the others.
            left, free = counts[group], 0.0
            for row in range(start, stop):
                is_capped = weights[row] * factor >= 1
                left -= is_capped
                free += 0.0 if is_capped else weights[row]
            previous, factor = factor, max(factor, left / max(free, 1e-300))
            if factor - previous <= 1e-6 * previous:
                break
        shifts[group] = np.log(factor) - mean
    return shifts


@compiled(fastmath=True)
def _swap(
    whitened: np.ndarray,
    error: np.ndarray,
    chosen: np.ndarray,
    odds: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Make the random swaps that lower the error. Metropolis's rule keeps each candidate's probability as it is."""
    is_chosen = np.zeros(len(odds), np.bool_)
    is_chosen[chosen] = True
    for proposal in range(SWAPS_PER_CHOICE * len(chosen)):
        place = proposal % len(chosen)
        old = chosen[place]
        new = starts[old] + int(rng.random() * sizes[old])
        if is_chosen[new] or rng.random() * odds[old] >= odds[new]:
            continue
        change = np.float32(0)
        for k in range(len(error)):
            step = whitened[new, k] - whitened[old, k]
            change += step * (error[k] + error[k] + step)
        if change < 0:
            for k in range(len(error)):
                error[k] += whitened[new, k] - whitened[old, k]
            chosen[place], is_chosen[new], is_chosen[old] = new, True, False


@compiled(fastmath=True)
def balanced_order(centred: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An order of these (rows, statistics) in which the running sums stay small, so that every head is balanced too.

    A row is judged by its direction alone. By its size too, the unusual rows would all come first.
    """
    order, error = np.arange(len(centred)), np.zeros(centred.shape[1], np.float32)
    norms = np.array([np.sqrt((row * row).sum()) + 1e-6 for row in centred])
    for place in range(len(order)):
        best, lowest = place, 1e30
        for _ in range(CHOICES_PER_PLACE):
            other, drift = place + int(rng.random() * (len(order) - place)), np.float32(0)
            for k in range(len(error)):
                drift += error[k] * centred[order[other], k]
            if drift / norms[order[other]] < lowest:
                best, lowest = other, drift / norms[order[other]]
        order[place], order[best] = order[best], order[place]
        error += centred[order[place]]
    return order
