"""The mixture: a latent class model, in which each component has a normal and independent categorical variables."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from tree_assets.core.records import Array
from tree_assets.diffusion.rows import Rows

_CHUNK_CELLS = 1 << 19  # of a working array, so that it stays in the processor's cache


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


def average(mixtures: list[Mixture]) -> Mixture:
    """The mean of several mixtures, which is one mixture again."""
    return Mixture(
        np.concatenate([m.weights for m in mixtures]) / len(mixtures),
        np.concatenate([m.means for m in mixtures]),
        np.concatenate([m.covariances for m in mixtures]),
        [np.concatenate(probabilities) for probabilities in zip(*(m.probabilities for m in mixtures), strict=True)],
    )


@dataclass(frozen=True)
class LogJoint:
    """log p(row, component), up to a constant, as products of matrices."""

    constant: np.ndarray  # (components,)
    linear: np.ndarray  # (dimensions, components)
    precisions: np.ndarray  # (components, dimensions, dimensions)
    categorical: np.ndarray  # (categories of all variables, components)
    cardinalities: list[int]

    @classmethod
    def of(cls, mixture: Mixture) -> Self:
        """Expand the mixture's log densities into their constant, linear and quadratic terms."""
        precisions = np.linalg.inv(mixture.covariances)
        linear = np.einsum("kij,kj->ki", precisions, mixture.means)
        log_determinants = np.linalg.slogdet(mixture.covariances)[1]
        constant = np.log(mixture.weights) - (log_determinants + (linear * mixture.means).sum(1)) / 2
        categorical = np.log(np.hstack([np.empty((len(mixture), 0)), *mixture.probabilities]))
        parts = (part.astype(np.float32, order="C") for part in (constant, linear.T, precisions, categorical.T))
        constant, linear, precisions, categorical = parts
        return cls(constant, linear, precisions, categorical, [own.shape[1] for own in mixture.probabilities])

    def __call__(self, rows: Rows) -> np.ndarray:
        """The log joint, as (rows, components)."""
        logits = one_hot(rows.codes, self.cardinalities) @ self.categorical
        logits += self.constant
        logits += rows.numbers @ self.linear
        logits += _quadratic_forms(rows.numbers, -0.5 * self.precisions)
        return logits


def one_hot(codes: np.ndarray, cardinalities: list[int]) -> sparse.csr_array:
    """The indicator matrix, (rows, categories of all variables)."""
    columns = (codes + np.cumsum([0, *cardinalities], dtype=np.int32)[:-1]).ravel()
    starts = np.arange(len(codes) + 1, dtype=np.int32) * len(cardinalities)
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), (len(codes), sum(cardinalities)))


def softmax(logits: np.ndarray, axis: int = 1) -> np.ndarray:
    """Probabilities from logits, in place. The floor keeps them clear of subnormal floats, which are very slow."""
    logits -= logits.max(axis=axis, keepdims=True)
    np.exp(np.maximum(logits, -30, out=logits), out=logits)
    logits /= logits.sum(axis=axis, keepdims=True)
    return logits


def chunks(count: int, cells_per_row: int) -> list[slice]:
    """Slices of so many rows, each small enough for the processor's cache."""
    size = max(_CHUNK_CELLS // max(cells_per_row, 1), 128)
    return [slice(start, start + size) for start in range(0, count, size)]


def scatter_matrices(numbers: np.ndarray, responsibilities: np.ndarray) -> np.ndarray:
    """Σ r·x·xᵀ for each component's responsibilities r, by the route with the smaller working array."""
    components, dimensions = responsibilities.shape[1], numbers.shape[1]
    if dimensions > components:
        return np.stack([(numbers.T * column) @ numbers for column in responsibilities.T]).astype(float)
    first, second = np.triu_indices(dimensions)
    sums = np.empty((components, dimensions, dimensions))
    parts = (_products(numbers[rows]) @ responsibilities[rows] for rows in chunks(len(numbers), dimensions**2))
    sums[:, first, second] = sums[:, second, first] = sum(parts, np.zeros((len(first), components))).T
    return sums


def _quadratic_forms(numbers: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """xᵀ·M·x for each row and each symmetric matrix M, by the route with the smaller working array."""
    components, dimensions = matrices.shape[:2]
    if dimensions > components:
        return np.column_stack([np.einsum("ni,ni->n", numbers @ matrix, numbers) for matrix in matrices])
    first, second = np.triu_indices(dimensions)
    flat = (matrices[:, first, second] * np.where(first == second, 1, np.float32(2))).T
    return np.vstack([_products(numbers[rows]).T @ flat for rows in chunks(len(numbers), dimensions**2)])


def _products(numbers: np.ndarray) -> np.ndarray:
    """(pairs, rows): the product of each two numbers of a row, in the order of `triu_indices`."""
    columns = np.ascontiguousarray(numbers.T)
    return np.concatenate([columns[:0], *(column * columns[i:] for i, column in enumerate(columns))])
