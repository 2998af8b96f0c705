"""Expectation-maximization (Dempster et al., 1977) for the mixture, with shrinkage toward the pooled estimates."""

from dataclasses import dataclass, field, replace

import numpy as np

from tree_assets.core.workers import stop_if_cancelled
from tree_assets.generators.diffusion.prior.conditional import Conditional
from tree_assets.generators.diffusion.prior.mixture import LogJoint, Mixture, scatter_matrices
from tree_assets.learning.probabilities import one_hot
from tree_assets.learning.rows import Rows

RIDGE = 1e-4
_MAX_PARENTS = 24
_IMPUTATION_ROWS = 10_000
_IMPUTATION_ITERATIONS = 8


@dataclass(frozen=True)
class Shrinkage:
    """How the mixture is regularized. The strengths of the conjugate priors are in pseudo-rows."""

    categories: np.ndarray  # for each categorical variable, how strongly a component is shrunk to its marginal
    covariance: float = 64.0  # how strongly a component is shrunk to the pooled covariance
    threshold: float = 0.0  # the t² that a dependence between two numbers needs, to stay in the pooled covariance

    @property
    def dense(self) -> "Shrinkage":
        """The same without the threshold, which is slow to apply."""
        return replace(self, threshold=0.0)


@dataclass(frozen=True)
class Statistics:
    """The sufficient statistics of each component."""

    sizes: np.ndarray  # (components,)
    means: np.ndarray  # (components, dimensions)
    scatters: np.ndarray  # (components, dimensions, dimensions), about the means
    counts: list[np.ndarray]  # for each categorical variable, (components, categories)
    marginals: list[np.ndarray]
    _pooled: dict[float, np.ndarray] = field(default_factory=dict)  # by threshold

    @classmethod
    def of(cls, rows: Rows, responsibilities: np.ndarray, marginals: list[np.ndarray]) -> "Statistics":
        """Sum the rows, weighted by `responsibilities`, (rows, components). An empty component is dropped."""
        sizes = responsibilities.sum(0, dtype=float)
        if (sizes < 0.5).any():
            responsibilities, sizes = responsibilities[:, sizes >= 0.5], sizes[sizes >= 0.5]
        means = (responsibilities.T @ rows.numbers) / sizes[:, None]
        scatters = scatter_matrices(rows.numbers, responsibilities) - np.einsum("k,ki,kj->kij", sizes, means, means)
        cardinalities = [len(marginal) for marginal in marginals]
        counts = (one_hot(rows.codes, cardinalities).T @ responsibilities).T
        return cls(sizes, means, scatters, np.split(counts, np.cumsum(cardinalities, dtype=int), 1)[:-1], marginals)

    def m_step(self, shrinkage: Shrinkage) -> Mixture:
        """The maximum a posteriori mixture."""
        total, identity = self.sizes.sum(), np.eye(self.means.shape[1])
        if shrinkage.threshold not in self._pooled:
            pooled = self.scatters.sum(0) / max(total - len(self.sizes), 1) + RIDGE * identity
            self._pooled[shrinkage.threshold] = sparse_covariance(pooled, total, shrinkage.threshold)
        strength = shrinkage.covariance if len(self.sizes) > 1 else 1e9
        weights = (np.maximum(self.sizes - 1, 0) + strength)[:, None, None]
        covariances = (self.scatters + strength * self._pooled[shrinkage.threshold]) / weights + RIDGE * identity
        probabilities = [
            ((counts + strength * marginal) / (self.sizes + strength)[:, None]).astype(np.float32)
            for counts, strength, marginal in zip(self.counts, shrinkage.categories, self.marginals, strict=True)
        ]
        return Mixture(self.sizes / total, self.means, covariances, probabilities)


def e_step(mixture: Mixture, rows: Rows) -> np.ndarray:
    """The responsibilities, (rows, components)."""
    stop_if_cancelled()
    return LogJoint.of(mixture).responsibilities(rows)


def sparse_covariance(covariance: np.ndarray, rows: float, threshold: float) -> np.ndarray:
    """The covariance with a sparse inverse Cholesky factor (Pourahmadi, 1999), which has fewer parameters to overfit.

    Each number is regressed on the earlier ones by forward selection, for as long as one has a t² over `threshold`.
    On a table with few rows for its columns, the full covariance would reveal which rows it was fitted to.
    """
    if not threshold:
        return covariance
    factor, variances = np.eye(len(covariance)), covariance.diagonal().copy()
    for i in range(1, len(covariance)):
        partial, chosen = covariance[: i + 1, : i + 1].copy(), list[int]()
        while len(chosen) < min(i, _MAX_PARENTS):
            explained = partial[i, :i] ** 2 / np.maximum(partial.diagonal()[:i], RIDGE / 2)
            if explained[j := int(explained.argmax())] * (rows - len(chosen)) <= threshold * partial[i, i]:
                break
            chosen.append(j)
            partial -= np.outer(partial[j], partial[j] / partial[j, j])
        factor[i, chosen] = -np.linalg.solve(covariance[np.ix_(chosen, chosen)], covariance[chosen, i])
        variances[i] = partial[i, i]
    inverse = np.linalg.inv(factor)
    return (inverse * variances) @ inverse.T


def split(rows: Rows, responsibilities: np.ndarray, components: int, rng: np.random.Generator) -> np.ndarray:
    """Hard responsibilities for up to `components` clusters, made by repeatedly bisecting the largest with 2-means."""
    labels = responsibilities.argmax(axis=1)
    for new in range(responsibilities.shape[1], components):
        members = np.flatnonzero(labels == np.bincount(labels).argmax())
        labels[members[_bisect(rows[members], rng)]] = new
    return np.eye(components, dtype=np.float32)[labels]


def impute_scores(rows: Rows, missing: np.ndarray, marginals: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Draw each `missing` score given the rest of its row, by stochastic EM.

    Scores drawn independently of their rows would weaken the correlations.
    """
    chosen = rng.permutation(len(rows))[:_IMPUTATION_ROWS]
    sample, shrinkage = rows[chosen], Shrinkage(np.full(len(marginals), 8.0))
    responsibilities = np.ones((len(chosen), 1), np.float32)
    # A single Gaussian is fitted first, so that no component forms around the random initial scores.
    for components in (1, int(np.clip(len(sample) // (20 * missing.shape[1]), 1, 16))):
        responsibilities = split(sample, responsibilities, components, rng)
        for _ in range(_IMPUTATION_ITERATIONS):
            stop_if_cancelled()
            conditional = Conditional(Statistics.of(sample, responsibilities, marginals).m_step(shrinkage))
            responsibilities, _, numbers = conditional.sample(sample, ~missing[chosen], rng)
            sample = replace(sample, numbers=numbers)
    return conditional.sample(rows, ~missing, rng)[2]


def _bisect(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """Which rows lie on one side of the approximate first principal axis of the numbers and the one-hot codes."""
    indicators = one_hot(rows.codes, list(rows.codes.max(axis=0) + 1))
    numbers, projection = rows.numbers * np.float32(0.5), rng.standard_normal(len(rows), np.float32)
    for _ in range(3):
        projection = (projection - projection.mean()) / (projection.std() + 1e-9)
        projection = numbers @ (projection @ numbers) + indicators @ (projection @ indicators)
    return projection > projection.mean()
