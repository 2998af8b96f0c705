"""Sparse, robust linear regression: forward selection (Efroymson 1960) inside iteratively reweighted least squares."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from tree_assets.constraints.discovery.sample import MIN_SUPPORT, roundest

_REWEIGHTINGS = 4
_ENTER = 0.97  # A term enters if it leaves at most this fraction of the squared error.
_STAY = (1.3, 8.0)  # A term stays if the squared error would grow by such a factor without it. Each gives one fit.
_MAX_UNEXPLAINED = (0.8, 0.3, 0.3)  # Each round of selection must leave less than this of the weighted variance.
_NOISE = 1e-13  # Squared errors below this fraction of the total are those of floating-point arithmetic.
_ROUNDING = 1e-15
_CAUCHY = 3.5  # This is the weight function's scale, in median absolute residuals.


class Design(NamedTuple):
    """Terms as z-scores, of shape (terms, rows). A missing value is zero."""

    scores: np.ndarray
    missing: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, terms: np.ndarray) -> Self:
        """Standardize each term by its median and its mean absolute deviation."""
        centred = terms - np.nanmedian(terms, axis=1, keepdims=True)
        scales = np.maximum(np.nanmean(np.abs(centred), axis=1), 1e-100)
        return cls(np.nan_to_num(centred / scales[:, None]), np.isnan(terms), scales)

    def complete(self, terms: list[int]) -> np.ndarray:
        """Mask the rows that have these terms and the last one."""
        return np.logical_not(self.missing[[*terms, -1]].any(axis=0))

    def take(self, terms: list[int]) -> "Design":
        return Design(self.scores[terms], self.missing[terms], self.scales[terms])


class Regression(NamedTuple):
    """The chosen terms, and their coefficients."""

    terms: list[int]
    coefficients: np.ndarray
    unexplained: float  # This is the weighted fraction of the variance that is left.


def sparse_regressions(design: Design) -> Iterator[Regression]:
    """Fit the last term by an intercept and a few of the others, with coefficients as simple as the rows allow.

    Rows that do not follow the majority lose their weight. A fuller fit and a sparser one are yielded, or none
    if most of the variance is left.
    """
    scores = design.scores
    terms: list[int] = []
    weights = ~design.missing[-1] / np.maximum(np.abs(scores[-1]) / 3, 1) ** 2
    for most in _MAX_UNEXPLAINED:
        previous, (terms, unexplained) = terms, _forward(_covariance(scores, weights))
        usable = design.complete(terms)
        if not terms or unexplained > most or usable.sum() < MIN_SUPPORT + 2 * len(terms):
            return
        if sorted(terms) == sorted(previous):
            break
        weights = _reweighted(scores[[*terms, -1]], weights * usable, usable)
    covariance = _covariance(scores, weights)
    for factor in _STAY:
        terms = _backward(covariance, terms, factor)
        chosen = covariance[np.ix_([*terms, -1], [*terms, -1])]
        coefficients = _simplest(chosen, design.scales[-1] / design.scales[terms], int(usable.sum()), factor)
        yield Regression(terms, coefficients, _solve(chosen)[2] / chosen[-1, -1])


def _covariance(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights / weights.sum()
    weighted = (scores - (scores @ weights)[:, None]) * np.sqrt(weights)
    return weighted @ weighted.T + 1e-100 * np.eye(len(scores))


def _solve(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Regress the last variable on the others. Give the coefficients, the inverse Gram matrix and the squared error."""
    gram = covariance[:-1, :-1]
    scales = np.sqrt(np.diag(gram))
    # Terms can be collinear in the rows that keep their weight, so no eigenvalue may fall below its rounding error.
    eigenvalues, eigenvectors = np.linalg.eigh(gram / np.outer(scales, scales))
    roots = eigenvectors / scales[:, None] / np.sqrt(np.maximum(eigenvalues, len(gram) * _ROUNDING))
    inverse = roots @ roots.T
    coefficients = inverse @ covariance[:-1, -1]
    error = covariance[-1, -1] - coefficients @ covariance[:-1, -1]
    return coefficients, inverse, max(error, _NOISE * covariance[-1, -1])


def _forward(covariance: np.ndarray) -> tuple[list[int], float]:
    """Add the term that most reduces the squared error, while that is worthwhile. Also give the fraction left."""
    left, variances, terms = covariance.copy(), np.diag(covariance), []
    while left[-1, -1] > _NOISE * variances[-1]:
        spare = np.diag(left)[:-1]
        gains = np.where(spare > 1e-10 * variances[:-1] + 1e-90, left[:-1, -1] ** 2 / np.maximum(spare, 1e-100), 0)
        best = int(np.argmax(gains))
        if gains[best] < (1 - _ENTER) * left[-1, -1]:
            break
        terms.append(best)
        left -= np.outer(left[best], left[best]) / left[best, best]
    return terms, left[-1, -1] / variances[-1]


def _backward(covariance: np.ndarray, terms: list[int], factor: float) -> list[int]:
    """Drop the least useful term, while that costs little."""
    while len(terms) > 1:
        coefficients, inverse, error = _solve(covariance[np.ix_([*terms, -1], [*terms, -1])])
        losses = coefficients**2 / np.diag(inverse)
        if losses.min() > (factor - 1) * error:
            break
        terms = list(np.delete(terms, np.argmin(losses)))
    return terms


def _reweighted(scores: np.ndarray, weights: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Weigh each row by Cauchy's function of its residual."""
    for _ in range(_REWEIGHTINGS):
        residuals = (scores[-1] - _solve(_covariance(scores, weights))[0] @ scores[:-1])[usable]
        deviations = np.abs(residuals - _median(residuals))
        weights = np.zeros(len(weights))
        weights[usable] = 1 / (1 + (deviations / max(_CAUCHY * _median(deviations), 1e-8)) ** 2)
    return weights


def _median(numbers: np.ndarray) -> float:
    return np.partition(numbers, len(numbers) // 2)[len(numbers) // 2]


def _simplest(covariance: np.ndarray, units: np.ndarray, rows: int, factor: float) -> np.ndarray:
    """Fix each coefficient in turn at a simple number within its confidence interval, and refit the others.

    Rounding a coefficient to 1 may add a quarter of the squared error that `factor` allows for dropping a term.
    """
    coefficients, inverse, error = _solve(covariance)
    coefficients, inverse = coefficients * units, inverse * np.outer(units, units)
    for term in np.argsort(np.abs(np.abs(coefficients) - 1)):
        spread = np.sqrt(abs(inverse[term, term]) * error)
        simple = _simple_number(coefficients[term], spread * 4 / np.sqrt(rows), spread * np.sqrt(factor - 1) / 2)
        direction = inverse[term] / (inverse[term, term] or 1.0)
        coefficients += (simple - coefficients[term]) * direction
        inverse = inverse - np.outer(inverse[term], direction)
        coefficients[term] = simple
    return coefficients


def _simple_number(number: float, margin: float, wide_margin: float) -> float:
    """Prefer 1, which keeps a residual on its column's grid, and then few digits in the number or its reciprocal."""
    size, margin = abs(number), float(np.clip(margin, 2e-7 * abs(number), abs(number) / 2))
    if abs(size - 1) <= max(margin, wide_margin) or not size:
        return float(np.sign(number))
    plain, divisor = roundest(size - margin, size + margin), round(1 / size)
    is_fraction = divisor and abs(1 / divisor - size) <= margin and len(str(divisor)) < len(f"{plain:g}".strip("0."))
    return float(np.sign(number) * (1 / divisor if is_fraction else plain))
