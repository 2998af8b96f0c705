"""The prior: a mixture whose components have a normal over the numbers and independent shares for each category."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from tree_assets.core.records import Array

_CHUNK_CELLS = 1 << 19  # of a working array, so that it stays in the processor's cache


@dataclass(frozen=True)
class Mixture:
    weights: Array  # (components,)
    means: Array  # (components, numbers)
    covariances: Array  # (components, numbers, numbers)
    shares: list[Array]  # for each category, (components, levels)

    def __len__(self) -> int:
        return len(self.weights)

    def without(self, codes: dict[int, int]) -> "Mixture":
        """The mixture given that each of these categories does not have that code."""
        weights, shares = self.weights, list(self.shares)
        for j, code in codes.items():
            rest = np.where(np.arange(shares[j].shape[1]) == code, np.float32(1e-20), shares[j])
            weights, shares[j] = weights * rest.sum(1), rest / rest.sum(1, keepdims=True)
            weights = np.maximum(weights / weights.sum(), 1e-300)
        return Mixture(weights, self.means, self.covariances, shares)


def pooled(mixtures: list[Mixture]) -> Mixture:
    """The mean of several mixtures, which is one mixture again."""
    return Mixture(
        np.concatenate([m.weights for m in mixtures]) / len(mixtures),
        np.concatenate([m.means for m in mixtures]),
        np.concatenate([m.covariances for m in mixtures]),
        [np.concatenate(shares) for shares in zip(*(m.shares for m in mixtures), strict=True)],
    )


@dataclass(frozen=True)
class Evidence:
    """The log of each component's weight times its likelihood of a row, as products of matrices."""

    constant: np.ndarray  # (components,)
    linear: np.ndarray  # (numbers, components)
    precisions: np.ndarray  # (components, numbers, numbers)
    by_level: np.ndarray  # (levels of all categories, components)
    sizes: list[int]

    @classmethod
    def of(cls, mixture: Mixture) -> Self:
        precisions = np.linalg.inv(mixture.covariances)
        linear = np.einsum("kij,kj->ki", precisions, mixture.means)
        volumes = np.linalg.slogdet(mixture.covariances)[1]
        constant = np.log(mixture.weights) - (volumes + (linear * mixture.means).sum(1)) / 2
        by_level = np.log(np.hstack([np.empty((len(mixture), 0)), *mixture.shares]))
        parts = (part.astype(np.float32, order="C") for part in (constant, linear.T, precisions, by_level.T))
        constant, linear, precisions, by_level = parts
        return cls(constant, linear, precisions, by_level, [own.shape[1] for own in mixture.shares])

    def logs(self, numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
        logs = one_hot(codes, self.sizes) @ self.by_level
        logs += self.constant
        logs += numbers @ self.linear
        logs += _quadratic_forms(numbers, -0.5 * self.precisions)
        return logs


def one_hot(codes: np.ndarray, sizes: list[int]) -> sparse.csr_array:
    columns = (codes + np.cumsum([0, *sizes], dtype=np.int32)[:-1]).ravel()
    starts = np.arange(len(codes) + 1, dtype=np.int32) * len(sizes)
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), (len(codes), sum(sizes)))


def normalised(logs: np.ndarray, axis: int = 1) -> np.ndarray:
    """Shares from their logs, in place. The floor keeps them clear of subnormal floats, which are very slow."""
    logs -= logs.max(axis=axis, keepdims=True)
    np.exp(np.maximum(logs, -30, out=logs), out=logs)
    logs /= logs.sum(axis=axis, keepdims=True)
    return logs


def chunks(count: int, cells_per_row: int) -> list[slice]:
    size = max(_CHUNK_CELLS // max(cells_per_row, 1), 128)
    return [slice(start, start + size) for start in range(0, count, size)]


def scatters(numbers: np.ndarray, belongs: np.ndarray) -> np.ndarray:
    """Σ r·x·xᵀ for each component, by the route with the smaller working array."""
    components, width = belongs.shape[1], numbers.shape[1]
    if width > components:
        return np.stack([(numbers.T * column) @ numbers for column in belongs.T]).astype(float)
    first, second = np.triu_indices(width)
    sums = np.empty((components, width, width))
    parts = (_pairs(numbers[rows]) @ belongs[rows] for rows in chunks(len(numbers), width**2))
    sums[:, first, second] = sums[:, second, first] = sum(parts, np.zeros((len(first), components))).T
    return sums


def _quadratic_forms(numbers: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """xᵀ·M·x for each row and each symmetric matrix, likewise."""
    components, width = matrices.shape[:2]
    if width > components:
        return np.column_stack([np.einsum("ni,ni->n", numbers @ matrix, numbers) for matrix in matrices])
    first, second = np.triu_indices(width)
    flat = (matrices[:, first, second] * np.where(first == second, 1, np.float32(2))).T
    return np.vstack([_pairs(numbers[rows]).T @ flat for rows in chunks(len(numbers), width**2)])


def _pairs(numbers: np.ndarray) -> np.ndarray:
    """(pairs, rows): the product of each two numbers of a row, in the order of `triu_indices`."""
    columns = np.ascontiguousarray(numbers.T)
    return np.concatenate([columns[:0], *(column * columns[i:] for i, column in enumerate(columns))])
