"""The mixture: a latent class model whose components each have a Gaussian and independent categorical variables."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tree_assets.core.compiled import compiled
from tree_assets.core.records import Array
from tree_assets.learning.probabilities import log_sum_exp, softmax
from tree_assets.learning.rows import Rows

_CHUNK_CELLS = 1 << 17  # of a working array, so that it stays in the processor's cache


@dataclass(frozen=True)
class Mixture:
    """p(x, c) = Σ_k weight_k · N(x | mean_k, covariance_k) · Π_j probabilities_j[k, c_j]."""

    weights: Array  # (components,)
    means: Array  # (components, dimensions)
    covariances: Array  # (components, dimensions, dimensions)
    probabilities: list[Array]  # for each categorical variable, (components, categories)

    def __len__(self) -> int:
        return len(self.weights)

    def excluding(self, codes: dict[int, int]) -> "Mixture":
        """The mixture given that each categorical variable j does not have the code `codes[j]`."""
        weights, probabilities = self.weights, list(self.probabilities)
        for j, code in codes.items():
            rest = np.where(np.arange(probabilities[j].shape[1]) == code, np.float32(1e-20), probabilities[j])
            weights, probabilities[j] = weights * rest.sum(1), rest / rest.sum(1, keepdims=True)
            weights = np.maximum(weights / weights.sum(), 1e-300)
        return Mixture(weights, self.means, self.covariances, probabilities)


@dataclass(frozen=True)
class LogJoint:
    """log p(row, component), up to a constant that depends on the dimensions alone, as products of matrices."""

    mixture: Mixture
    constant: np.ndarray  # (components,)
    linear: np.ndarray  # (dimensions, components)
    precisions: np.ndarray  # (components, dimensions, dimensions)
    coefficients: np.ndarray  # (monomials, components): the same terms, for the columns of `monomials`
    categorical: np.ndarray  # (categories of all variables, components)
    starts: np.ndarray  # the first row of each variable in `categorical`

    @classmethod
    def of(cls, mixture: Mixture) -> Self:
        """Expand the mixture's log densities into their constant, linear and quadratic terms."""
        precisions = np.linalg.inv(mixture.covariances)
        linear = np.einsum("kij,kj->ki", precisions, mixture.means)
        log_determinants = np.linalg.slogdet(mixture.covariances)[1]
        constant = np.log(mixture.weights) - (log_determinants + (linear * mixture.means).sum(1)) / 2
        first, second = np.triu_indices(linear.shape[1])
        coefficients = np.column_stack(
            [constant, linear, precisions[:, first, second] / np.where(first == second, -2, -1)]
        )
        categorical = np.log(np.hstack([np.empty((len(mixture), 0), np.float32), *mixture.probabilities]))
        parts = (constant, linear.T, precisions, coefficients.T, categorical.T)
        constant, linear, precisions, coefficients, categorical = (part.astype(np.float32, order="C") for part in parts)
        starts = np.cumsum([0, *(probabilities.shape[1] for probabilities in mixture.probabilities)])[:-1]
        return cls(mixture, constant, linear, precisions, coefficients, categorical, starts)

    def __call__(self, rows: Rows) -> np.ndarray:
        """The log joint, as (rows, components)."""
        logits, numbers = np.empty((len(rows), len(self.constant)), np.float32), rows.numbers
        if numbers.shape[1] > 2 * len(self.constant):  # With few components, the monomials would cost the most.
            logits[:] = self.constant + numbers @ self.linear
            logits -= (
                np.column_stack([np.einsum("ni,ni->n", numbers @ precision, numbers) for precision in self.precisions])
                / 2
            )
        else:
            for chunk in chunks(len(rows), len(self.coefficients)):
                np.matmul(monomials(numbers[chunk]).T, self.coefficients, out=logits[chunk])
        add_rows(logits, self.categorical, np.ascontiguousarray(rows.codes + self.starts))
        return logits

    def responsibilities(self, rows: Rows) -> np.ndarray:
        """p(component | row), as (rows, components)."""
        return softmax(self(rows))

    def log_likelihood(self, rows: Rows) -> np.ndarray:
        """log p(row)."""
        return log_sum_exp(self(rows))

    def conditional_log_likelihood(self, rows: Rows, i: int) -> np.ndarray:
        """The log density of number `i` given the rest of its row."""
        logits, precision = self(rows), self.precisions[:, i, i]
        slope = rows.numbers @ self.precisions[:, i].T - self.linear[i]
        return log_sum_exp(logits) - log_sum_exp(logits + (slope**2 / precision + np.log(2 * np.pi / precision)) / 2)


def mix(probabilities: np.ndarray, responsibilities: np.ndarray, factors: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Σ_k responsibilities[row, k] · factors[k, row's code] · probabilities[k, category], as (categories, rows)."""
    probabilities, factors = (np.ascontiguousarray(matrix.T, np.float32) for matrix in (probabilities, factors))
    return _mix(probabilities, factors, responsibilities, np.ascontiguousarray(codes))


def chunks(count: int, cells_per_row: int) -> list[slice]:
    """Slices that cover `count` rows, each small enough for the processor's cache."""
    size = max(_CHUNK_CELLS // max(cells_per_row, 1), 256)
    return [slice(start, start + size) for start in range(0, count, size)]


def scatter_matrices(numbers: np.ndarray, responsibilities: np.ndarray) -> np.ndarray:
    """Σ r·x·xᵀ for each component's responsibilities r, by the cheaper of two routes."""
    components, dimensions = responsibilities.shape[1], numbers.shape[1]
    if dimensions > 2 * components:
        return np.stack([(numbers.T * column) @ numbers for column in responsibilities.T]).astype(float)
    first, second = np.triu_indices(dimensions)
    sums = np.empty((components, dimensions, dimensions))
    parts = (
        monomials(numbers[rows])[1 + dimensions :] @ responsibilities[rows] for rows in chunks(len(numbers), len(first))
    )
    sums[:, first, second] = sums[:, second, first] = sum(parts, np.zeros((len(first), components))).T
    return sums


def monomials(numbers: np.ndarray) -> np.ndarray:
    """The monomials up to degree 2, as (monomials, rows): 1, each number, and each product in `triu_indices` order."""
    return _monomials(np.ascontiguousarray(numbers.T, np.float32))


@compiled()
def _monomials(columns: np.ndarray) -> np.ndarray:
    dimensions, count = columns.shape
    result, done = np.ones(((dimensions + 1) * (dimensions + 2) // 2, count), np.float32), 1 + dimensions
    for i in range(dimensions):
        for row in range(count):
            result[1 + i, row] = columns[i, row]
        for j in range(i, dimensions):
            for row in range(count):
                result[done, row] = columns[i, row] * columns[j, row]
            done += 1
    return result


@compiled()
def add_rows(sums: np.ndarray, table: np.ndarray, indices: np.ndarray) -> None:
    """Add to each row of `sums` the rows of `table` that its `indices` name."""
    for row in range(len(sums)):
        row_sums = sums[row]
        for j in range(indices.shape[1]):
            term = table[indices[row, j]]
            for k in range(len(row_sums)):
                row_sums[k] += term[k]


@compiled(fastmath=True)
def _mix(probabilities: np.ndarray, factors: np.ndarray, responsibilities: np.ndarray, codes: np.ndarray) -> np.ndarray:
    mixed, weights = np.empty((len(probabilities), len(codes)), np.float32), np.empty(factors.shape[1], np.float32)
    for row in range(len(codes)):
        responsibility, factor = responsibilities[row], factors[codes[row]]
        for k in range(len(weights)):
            weights[k] = responsibility[k] * factor[k]
        for category in range(len(probabilities)):
            total, probability = np.float32(0), probabilities[category]
            for k in range(len(weights)):
                total += weights[k] * probability[k]
            mixed[category, row] = total
    return mixed
