"""Exponential tilting, so that a regression of the target reaches the same conclusions in the copy.

Regularization shrinks what each column says about the target beyond the others, which is just what a coefficient
measures. Of all ways to reweight the sampled rows so that the clearly significant coefficients come out as in the real
rows, an exponential tilt changes the least (Csiszár, 1975). Rejection sampling applies it.
"""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array
from tree_assets.diffusion.refine.raking import acceptance_probabilities

MIN_T = 3.0  # A weaker coefficient is left alone, since matching it would copy the real rows' sampling error.
MAX_CATEGORIES, MIN_CATEGORY_ROWS = 12, 20  # for a column's categories to be regressors
MAX_CLASSES = 3
MAX_REGRESSORS = 400
MIN_ROWS_PER_REGRESSOR = 3
MAX_LOG_WEIGHT = 3.0
ITERATIONS = 16
_COLLINEAR = 0.1  # of a column's standard deviation, that the earlier ones must leave unexplained


@dataclass(frozen=True)
class Terms:
    """Standardized columns of a regression. Each is a field's number, its logarithm, or one category's indicator."""

    fields: Array
    categories: Array  # the cell that is indicated, or NaN for a number, or minus infinity for its logarithm
    means: Array
    scales: Array

    @classmethod
    def fit(cls, terms: list[tuple[int, float]], cells: np.ndarray) -> "Terms":
        """Standardize these (field, category) terms over `cells`."""
        fields, categories = np.array([own[0] for own in terms], int), np.array([own[1] for own in terms], float)
        values = np.ma.masked_invalid(_values(fields, categories, cells))
        return cls(fields, categories, values.mean(axis=0).filled(0), values.std(axis=0).filled(0) + 1e-300)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """The columns, as (rows, terms), with the mean for a missing value."""
        standardized = (_values(self.fields, self.categories, cells) - self.means) / self.scales
        return np.nan_to_num(standardized, copy=False, posinf=0, neginf=0)

    def __getitem__(self, chosen: np.ndarray) -> "Terms":
        return Terms(self.fields[chosen], self.categories[chosen], self.means[chosen], self.scales[chosen])


@dataclass(frozen=True)
class Tilt:
    """The log weight Σ (y − x·β)·(x·θ) of a row, over the outcomes y, where x is 1 and then the regressors."""

    regressors: Terms
    outcomes: Terms
    coefficients: Array  # β, as (1 + regressors, outcomes)
    slopes: Array  # θ, likewise

    def log_weights(self, cells: np.ndarray) -> np.ndarray:
        """The log weight of each row of cells."""
        x, is_known = _with_intercept(self.regressors(cells)), ~np.isnan(cells[:, self.outcomes.fields[0]])
        residuals = self.outcomes(cells) - x @ self.coefficients
        return is_known * np.clip((residuals * (x @ self.slopes)).sum(axis=1), -MAX_LOG_WEIGHT, MAX_LOG_WEIGHT)


def fit_tilt(
    real: np.ndarray,
    sampled: np.ndarray,
    is_categorical: list[bool],
    target: int,
    log_odds: np.ndarray,
    candidates: float,
    weight: float,
) -> Tilt | None:
    """Fit the tilt, or return None if no coefficient is significant.

    Parameters
    ----------
    real, sampled : ndarray of shape (rows, fields)
        The cells of the training rows and of a pool of candidates.
    is_categorical : list of bool
        For each field that is a column.
    log_odds, candidates
        The discriminator's odds of the pool, and the candidates for each accepted row.
    weight : float
        What a real row is worth in independent ones.
    """
    real, has_target = real[~np.isnan(real[:, target])], ~np.isnan(sampled[:, target])
    sampled, log_odds = sampled[has_target], log_odds[has_target]
    outcomes = Terms.fit(_outcome_terms(real[:, target], target, is_categorical[target]), real)
    regressors = _regressors(real, is_categorical, target)
    if (
        not len(sampled)
        or not len(outcomes.fields)
        or len(real) < MIN_ROWS_PER_REGRESSOR * (len(regressors.fields) + 1)
    ):
        return None
    wanted, errors = _least_squares(_with_intercept(regressors(real)), outcomes(real))
    terms, columns = np.nonzero((np.abs(wanted) * weight**0.5 > MIN_T * errors) & (errors > 1e-3 / len(real) ** 0.5))
    if not len(terms):
        return None
    x, y, theta = _with_intercept(regressors(sampled)), outcomes(sampled), np.zeros(len(terms))
    accepted = acceptance_probabilities(log_odds, candidates)
    inverse = np.linalg.pinv((x.T * accepted) @ x / accepted.sum(), hermitian=True, rtol=1e-6)
    coefficients = inverse @ (x.T * accepted) @ y / accepted.sum()
    coefficients[terms, columns] = wanted[terms, columns]
    # The mean of each of these over the accepted rows is the error of one coefficient.
    influences = (x @ inverse[:, terms]) * (y - x @ coefficients)[:, columns]
    for _ in range(ITERATIONS):
        accepted = acceptance_probabilities(
            log_odds + np.clip(influences @ theta, -MAX_LOG_WEIGHT, MAX_LOG_WEIGHT), candidates
        )
        hessian = (influences.T * accepted) @ influences
        theta -= np.linalg.solve(hessian + 0.02 * np.diag(hessian.diagonal() + 1e-9), accepted @ influences)
    slopes = inverse[:, terms] @ (theta[:, None] * np.eye(y.shape[1])[columns])
    return Tilt(regressors, outcomes, coefficients, slopes)


def _outcome_terms(values: np.ndarray, field: int, is_categorical: bool) -> list[tuple[int, float]]:
    """The commonest classes but for one; or a number, and its logarithm too if that is what one would regress."""
    if is_categorical:
        classes, counts = np.unique(values, return_counts=True)
        return [(field, own) for own in classes[np.argsort(-counts, kind="stable")][:-1][:MAX_CLASSES]]
    is_skewed = len(values) > 0 and values.min() > 0 and values.mean() > 1.05 * np.median(values)
    return [(field, np.nan), (field, -np.inf)] if is_skewed else [(field, np.nan)]


def _regressors(real: np.ndarray, is_categorical: list[bool], target: int) -> Terms:
    """The numbers and the common categories, less each column's commonest category and whatever is collinear."""
    terms: list[tuple[int, float]] = []
    for field in (own for own in range(len(is_categorical)) if own != target):
        if not is_categorical[field]:
            terms.append((field, np.nan))
        elif len((found := np.unique(real[:, field], return_counts=True))[0]) <= MAX_CATEGORIES:
            order = np.argsort(-found[1], kind="stable")[1:]
            terms += [(field, own) for own in found[0][order][found[1][order] >= MIN_CATEGORY_ROWS]]
    regressors = Terms.fit(terms[:MAX_REGRESSORS], real)
    x = _with_intercept(regressors(real))  # Standardizing a constant can blow its rounding error up to a column of 1.
    unexplained = np.linalg.cholesky(x.T @ x / max(len(x), 1) + 1e-6 * np.eye(x.shape[1])).diagonal()
    return regressors[unexplained[1:] > _COLLINEAR]


def _least_squares(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and their standard errors, each as (regressors, outcomes)."""
    inverse = np.linalg.inv(x.T @ x)
    coefficients = inverse @ (x.T @ y)
    variances = ((y - x @ coefficients) ** 2).sum(axis=0) / (len(x) - x.shape[1])
    return coefficients, np.sqrt(np.outer(inverse.diagonal(), variances))


def _values(fields: np.ndarray, categories: np.ndarray, cells: np.ndarray) -> np.ndarray:
    values, is_log = cells[:, fields], np.isneginf(categories)
    values[:, is_log] = np.log(np.where(values[:, is_log] > 0, values[:, is_log], np.nan))
    return np.where(np.isfinite(categories), values == categories, values)


def _with_intercept(x: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(x)), x])
