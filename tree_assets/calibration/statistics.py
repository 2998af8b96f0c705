"""Statistics: means of single terms, and of products of two or three.

Products of two terms decide every linear regression and group mean. Products of three give curves and interactions.
A product is a row of three positions of terms, filled up with `ONE`.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tree_assets.calibration.terms import NUMBER, Sample, Terms
from tree_assets.core.compiled import compiled

ONE = -1  # the position of the constant term
MAX_INTERACTING = 40  # terms, that products of three are made of
MAX_KURTOSIS = 30  # of such a term, which leaves out a flag that under 3% of the rows have
MAX_PRODUCT = 15  # Two rare flags would give a row a product in the hundreds, and so decide the weights of all rows.
MIN_UNEXPLAINED = 0.15  # of a product's variance. The matched ones are not matched exactly.
_CELLS_AT_ONCE, _CELLS_IN_CACHE = 1_000_000, 100_000


class Measures(NamedTuple):
    """What the real rows and a pool of candidates show of some products. Each is an array over the products."""

    means: np.ndarray  # of the real rows
    scales: np.ndarray  # the standard deviation in a row
    errors: np.ndarray  # the standard error of the real mean, clustered by subject
    pool_means: np.ndarray
    support: np.ndarray  # the effective number of subjects, which is near 1 if one of them decides the mean

    @property
    def discrepancies(self) -> np.ndarray:
        """How far the pool's means are from the real ones, in standard errors."""
        return np.abs(self.means - self.pool_means) / self.errors


@dataclass(frozen=True)
class Evidence:
    """The terms of the real rows and of a pool of candidates, each as (terms + 1, rows)."""

    sample: Sample
    terms: Terms
    real: np.ndarray
    pool: np.ndarray

    def marginals(self) -> np.ndarray:
        """Each term by itself, and then the square of each number."""
        singles = np.flatnonzero(self.terms.columns < self.sample.drawn)
        factors = singles[singles < self.terms.factors]
        squares = [[term, term, ONE] for term in factors[self.terms.kinds[factors] == NUMBER]]
        return np.array([*([term, ONE, ONE] for term in singles), *squares], int).reshape(-1, 3)

    def strongest(self, degree: int, weights: np.ndarray | None, count: int) -> np.ndarray:
        """The `count` products of two or three terms that lie furthest from the weighted pool's, or else from zero.

        Each row is taken for a subject here, so that a few matrix products screen them all.
        """
        products, distances = [np.zeros((0, 3), int)], [np.zeros(0)]
        is_common = (self.real[: min(self.terms.factors, MAX_INTERACTING)] ** 4).mean(axis=1) < MAX_KURTOSIS
        for third in [ONE] if degree == 2 else np.flatnonzero(is_common).tolist():
            size = self.terms.factors if third == ONE else third + 1
            mean, variance = _moments(self.real, size, third, np.float32(1 / self.real.shape[1]))
            if weights is not None:
                pool_mean, pool_variance = _moments(self.pool, size, third, weights)
                mean, variance = mean - pool_mean, np.maximum(variance, pool_variance)
            first, second = np.triu_indices(size, degree == 2)
            if degree == 3:
                first, second = (terms[is_common[first] & is_common[second]] for terms in (first, second))
            products.append(np.column_stack([first, second, np.full(len(first), third)]))
            distances.append((np.abs(mean) / np.sqrt(np.maximum(variance, 1e-3)))[first, second])
        return self.meaningful(np.vstack(products)[np.argsort(-np.concatenate(distances), kind="stable")])[:count]

    def measure(self, products: np.ndarray, weights: np.ndarray, matched: np.ndarray) -> Measures:
        """Measure these products. The pool's `weights` add up to 1.

        The errors leave out what the products that are `matched` already explain, since the pool shares that part.
        """
        explained = self._by_subject(multiplied(self.real, matched))
        gram = (explained.T @ explained).astype(float)
        factor = np.linalg.cholesky(gram + np.diag(1e-3 * gram.diagonal() + 1e-6))
        basis = explained, np.linalg.inv(factor).astype(np.float32)  # Their product would take as much memory again.
        blocks = np.array_split(
            products, 1 + len(products) * max(self.pool.shape[1], self.real.shape[1]) // _CELLS_AT_ONCE
        )
        return Measures(
            *map(np.concatenate, zip(*(self._measure(block, weights, basis) for block in blocks), strict=True))
        )

    def _by_subject(self, real: np.ndarray) -> np.ndarray:
        """The deviations of (products, rows) from their means, summed up as (subjects, products). It centres `real`."""
        real -= real.mean(axis=1, keepdims=True)
        count = self.sample.subject_count
        return real.T if count == real.shape[1] else membership(self.sample.subjects, count) @ real.T

    def _measure(self, products: np.ndarray, weights: np.ndarray, basis: tuple[np.ndarray, np.ndarray]) -> Measures:
        real, pool, rows = multiplied(self.real, products), multiplied(self.pool, products), self.real.shape[1]
        means, pool_means = real.mean(axis=1), pool @ weights
        sums, pool = self._by_subject(real), (pool - pool_means[:, None]) ** 2
        variances, pool_variances, shares = np.einsum("ij,ij->i", real, real) / rows, pool @ weights, sums**2
        scales, totals = np.sqrt(np.maximum(variances, pool_variances)), shares.sum(axis=0, dtype=float)
        support = totals**2 / ((shares**2).sum(axis=0, dtype=float) + 1e-30)
        # A pair of rare flags that no real row happens to have looks well supported, but not in the pool.
        pool_support = rows * pool_variances**2 / (pool**2 @ weights + 1e-30)
        matched, whitening = basis
        explained = ((whitening @ (matched.T @ sums)) ** 2).sum(axis=0)
        unexplained = (1 - explained / (totals + 1e-30)) / (1 - matched.shape[1] / len(matched))
        errors = np.maximum(np.sqrt(totals) / rows, scales / rows**0.5) + 1e-12
        errors *= np.sqrt(np.clip(unexplained, MIN_UNEXPLAINED, 1))
        return Measures(means, scales, errors, pool_means, np.minimum(support, pool_support) * (scales > 1e-3))

    def meaningful(self, products: np.ndarray) -> np.ndarray:
        """The products that have a drawn column, and name a column twice only as a power of its number."""
        columns = np.where(products == ONE, np.inf, self.terms.columns[products])
        is_meaningful = (columns < self.sample.drawn).any(axis=1)
        for a, b in combinations(range(3), 2):
            is_power = (products[:, a] == products[:, b]) & (self.terms.kinds[products[:, a]] == NUMBER)
            is_meaningful &= (columns[:, a] != columns[:, b]) | is_power
        return products[is_meaningful]


def multiplied(terms: np.ndarray, products: np.ndarray) -> np.ndarray:
    """From (terms + 1, rows) to (products, rows)."""
    return _multiplied(terms, np.arange(len(terms))[products])  # The kernel checks no bounds, so NumPy does.


@compiled(fastmath=True)
def _multiplied(terms: np.ndarray, products: np.ndarray) -> np.ndarray:
    result, limit = np.empty((len(products), terms.shape[1]), np.float32), np.float32(MAX_PRODUCT)
    for k in range(len(products)):
        (i, j, m), product = products[k], result[k]
        first, second, third = terms[i], terms[j], terms[m]
        for row in range(len(product)):
            product[row] = min(max(first[row] * second[row] * third[row], -limit), limit)
    return result


def membership(groups: np.ndarray, count: int) -> sparse.csr_array:
    """The matrix that sums the rows of each of `count` groups."""
    shape = count, len(groups)
    return sparse.csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))), shape)


def _moments(
    terms: np.ndarray, size: int, third: int, weights: np.ndarray | np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each pair of the first `size` terms, times the term `third`."""
    means, squares = np.zeros((2, size, size), np.float32)
    weighted, step = terms[third] * weights, _CELLS_IN_CACHE // max(size, 1)
    for rows in (slice(start, start + step) for start in range(0, terms.shape[1], step)):
        block = terms[:size, rows]
        means += (block * weighted[rows]) @ block.T
        block = block**2
        squares += (block * (weighted[rows] * terms[third, rows])) @ block.T
    return means, squares - means**2
