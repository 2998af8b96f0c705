"""Sparse generalized linear models of one variable, given the numbers and categories of the rest of its row.

Trees need many rows to learn many small additive effects, or one for each of hundreds of categories. These models
learn both from few. Each feature gets the ridge penalty that maximizes its marginal likelihood, and is left out if
that is too small (automatic relevance determination: MacKay, 1992; Tipping and Faul, 2003).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tree_assets.core.compiled import compiled
from tree_assets.core.records import Array
from tree_assets.core.workers import stop_if_cancelled
from tree_assets.learning.probabilities import one_hot, softmax
from tree_assets.learning.rows import Rows

ROUNDS = 8
UPDATES_PER_ROUND = 12
MIN_EVIDENCE = 2.0  # nats, for a feature to enter
MIN_IMPROVEMENT = 0.5  # nats, for an update to be worth making
MAX_STEP = 3.0
PENALTIES = 0.05 * 6 ** np.arange(7, dtype=np.float32)

Derivatives = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # of the log-likelihood, at (outputs, rows) margins


@dataclass(frozen=True)
class LinearModel:
    """An intercept, and a term for each selected feature. Features count the numbers first, and then the codes."""

    intercept: Array  # (outputs, 1)
    features: list[int]
    weights: list[Array]  # for each, (outputs, 1) slopes of a number, or (outputs, categories) effects

    def predict(self, rows: Rows) -> np.ndarray:
        """The margins, as (outputs, rows)."""
        margins = self.intercept.repeat(len(rows), axis=1)
        for feature, weights in zip(self.features, self.weights, strict=True):
            margins += _term(rows, feature, weights)
        return margins


class Design:
    """The design matrix of some rows, which the models of all their variables share."""

    def __init__(self, rows: Rows, cardinalities: list[int], weight: float = 1.0) -> None:
        self.rows, self._weight = Rows(np.asfortranarray(rows.numbers), np.asfortranarray(rows.codes)), weight
        self._indicators, self._squares = one_hot(rows.codes, cardinalities).T, self.rows.numbers**2
        self._starts = np.cumsum([0, *[1] * rows.numbers.shape[1], *cardinalities])

    def fit(self, derivatives: Derivatives, base_margins: np.ndarray, excluded: list[int]) -> LinearModel:
        """Fit a model that adds to `base_margins`, (outputs, rows), by greedy coordinate-wise Newton steps."""
        margins, starts = base_margins.astype(np.float32), self._starts
        intercept, weights = np.zeros((len(margins), 1), np.float32), np.zeros((len(margins), starts[-1]), np.float32)
        for _ in range(ROUNDS):
            stop_if_cancelled()
            gradient, hessian = derivatives(margins)
            step = np.clip(gradient.sum(1, keepdims=True) / (hessian.sum(1, keepdims=True) + 1), -MAX_STEP, MAX_STEP)
            intercept, margins = intercept + step, margins + step
            sums = self._all_sums(*derivatives(margins))
            improvements = _newton_step(*sums, weights, starts)[1]
            improvements[excluded] = 0
            best = np.argsort(-improvements, kind="stable")[:UPDATES_PER_ROUND]
            for feature in best[improvements[best] > MIN_IMPROVEMENT]:
                current = weights[:, starts[feature] : starts[feature + 1]]
                sums = self._sums(feature, size := current.shape[1], *derivatives(margins))
                step = _newton_step(*sums, current.copy(), np.array([0, size]))[0]
                current += step
                margins += _term(self.rows, feature, step)
            if improvements.max() <= MIN_IMPROVEMENT:
                break
        used = {i: part.copy() for i, part in enumerate(np.split(weights, starts[1:-1], axis=1)) if part.any()}
        return LinearModel(intercept, list(used), list(used.values()))

    def _all_sums(self, gradient: np.ndarray, hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and second derivatives with respect to every weight, each as (outputs, columns)."""
        numbers = self.rows.numbers
        by_category = np.split((self._indicators @ np.vstack([gradient, hessian]).T).T, 2)
        first = np.hstack([gradient @ numbers, by_category[0]])
        second = np.hstack([hessian @ self._squares, by_category[1]])
        return self._weighted(first, second)

    def _sums(
        self, feature: int, size: int, gradient: np.ndarray, hessian: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same for the weights of one feature."""
        if (j := feature - self.rows.numbers.shape[1]) < 0:
            number = self.rows.numbers[:, feature, None]
            return self._weighted(gradient @ number, hessian @ number**2)
        codes = self.rows.codes[:, j].astype(np.intp)
        first, second = (
            np.array([np.bincount(codes, output, size) for output in part], np.float32) for part in (gradient, hessian)
        )
        return self._weighted(first, second)

    def _weighted(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums with the rows' weight, in one type and layout, for which alone the kernel is compiled."""
        return (first * self._weight).astype(np.float32, "C"), (second * self._weight).astype(np.float32, "C")


def multinomial(codes: np.ndarray) -> Derivatives:
    """The derivatives of multinomial logistic regression."""
    observed = codes, np.arange(len(codes))

    def derivatives(margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient = -softmax(margins.copy(), axis=0)
        # All classes step at once, which would overshoot without Friedman's factor.
        hessian = -gradient * (1 + gradient) * np.float32(len(margins) / (len(margins) - 1))
        gradient[observed] += 1
        return gradient, hessian

    return derivatives


def gaussian(values: np.ndarray) -> Derivatives:
    """The derivatives of linear regression, at the variance that the current residuals have."""

    def derivatives(margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residuals = values - margins
        precision = 1 / ((residuals**2).mean() + np.float32(1e-6))
        return residuals * precision, np.full_like(residuals, precision)

    return derivatives


def laplace_scale(residuals: np.ndarray) -> Derivatives:
    """The derivatives of the log scale of Laplace residuals, which outliers sway less than that of normal ones."""
    return lambda margins: (np.minimum(np.abs(residuals) * np.exp(-margins), 8) - 1, np.ones_like(margins))


@compiled(error_model="numpy")
def _newton_step(
    gradient: np.ndarray, hessian: np.ndarray, weights: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The step of each weight, and what it would gain for each feature, whose columns lie between `starts`."""
    steps, gains = np.empty_like(weights), np.zeros(len(starts) - 1)
    for feature in range(len(gains)):
        columns = range(starts[feature], starts[feature + 1])
        penalty, evidence = _best_penalty(gradient, hessian, weights, columns)
        for output in range(len(weights)):
            for j in columns:
                h, weight = hessian[output, j], weights[output, j]
                wanted = (gradient[output, j] + h * weight) / (h + penalty) if evidence > MIN_EVIDENCE else 0
                steps[output, j] = step = min(max(wanted - weight, -MAX_STEP), MAX_STEP)
                gains[feature] += (h + penalty) * step * step / 2
    return steps, gains


@compiled(error_model="numpy")
def _best_penalty(
    gradient: np.ndarray, hessian: np.ndarray, weights: np.ndarray, columns: range
) -> tuple[float, float]:
    """The penalty that gives one feature's columns the highest log marginal likelihood, and that likelihood.

    In the quadratic approximation, under a penalty λ it is Σ (z²/(h + λ) − log(1 + h/λ))/2, where z is the gradient
    with the feature left out.
    """
    best, highest = 0.0, -np.inf
    for penalty in PENALTIES:
        total, product = 0.0, 1.0  # Logarithms are slow, so their arguments are multiplied while that cannot overflow.
        for output in range(len(weights)):
            for j in columns:
                h = hessian[output, j]
                total += (gradient[output, j] + h * weights[output, j]) ** 2 / (h + penalty)
                product *= 1 + h / penalty
                if product > 1e200:
                    total, product = total - np.log(product), 1.0
        evidence = (total - np.log(product)) / 2
        if evidence > highest:
            best, highest = penalty, evidence
    return best, highest


def _term(rows: Rows, feature: int, weights: np.ndarray) -> np.ndarray:
    j = feature - rows.numbers.shape[1]
    return weights * rows.numbers[:, feature] if j < 0 else weights.take(rows.codes[:, j], axis=1)
