"""Fitting a mixture by expectation-maximization (Dempster et al., 1977), from a k-means++ start."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tree_assets.core.workers import stop_if_cancelled
from tree_assets.diffusion.prior.conditional import Conditional
from tree_assets.diffusion.prior.mixture import LogJoint, Mixture, one_hot, scatter_matrices, softmax
from tree_assets.diffusion.rows import Rows

ITERATIONS = 24
MAX_ROWS = 40_000
MAX_COMPONENTS = 96
ROWS_PER_DIMENSION = 10  # in each component, or it would memorize the rows of a small table
MAX_COST = 120_000  # components × dimensions², which a row costs at every timestep
COVARIANCE_SHRINKAGE = 4.0  # pseudo-rows of the pooled covariance in each component
CATEGORY_SMOOTHING = 1.0  # pseudo-rows of the marginal distribution
RIDGE = 1e-4
_WARM_UP = 8


def auto_components(rows: int, dimensions: int) -> int:
    """The number of components for a table of this size."""
    well_filled = max(rows // (ROWS_PER_DIMENSION * (dimensions + 1)), 2)
    return max(min(int(rows**0.5 / 2), well_filled, MAX_COMPONENTS, MAX_COST // max(dimensions, 1) ** 2), 1)


def fit_mixture(
    dequantized: Callable[[], Rows], marginals: list[np.ndarray], components: int, rng: np.random.Generator
) -> Mixture:
    """Run EM on the rows that `dequantized` gives. It is called often, or the components would fit its noise."""
    rows = dequantized()
    mixture = m_step(rows, kmeans_plus_plus(rows, components, rng), marginals)
    for iteration in range(ITERATIONS):
        stop_if_cancelled()
        if iteration % 3 == 0:
            rows = dequantized()
        mixture = m_step(rows, softmax(LogJoint.of(mixture)(rows)), marginals)
    return mixture


def impute_scores(rows: Rows, missing: np.ndarray, marginals: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Draw each `missing` score given the rest of its row, by stochastic EM. Random ones would weaken correlations."""
    chosen = rng.permutation(len(rows))[: MAX_ROWS // 2]
    sample, responsibilities = rows[chosen], np.ones((len(chosen), 1), np.float32)
    for iteration in range(_WARM_UP + ITERATIONS):
        stop_if_cancelled()
        if iteration == _WARM_UP:  # One normal comes first, so that no component forms around the random start.
            responsibilities = kmeans_plus_plus(sample, auto_components(*sample.numbers.shape), rng)
        conditional = Conditional(m_step(sample, responsibilities, marginals))
        responsibilities, _, numbers = conditional.sample(sample, ~missing[chosen], rng)
        sample = replace(sample, numbers=numbers)
    parts = (slice(start, start + MAX_ROWS) for start in range(0, len(rows), MAX_ROWS))
    return np.vstack([conditional.sample(rows[part], ~missing[part], rng)[2] for part in parts])


def kmeans_plus_plus(rows: Rows, components: int, rng: np.random.Generator) -> np.ndarray:
    """Hard responsibilities, (rows, components), from seeds drawn in proportion to their squared distance."""
    numbers, codes = rows.numbers.T.copy(), rows.codes.T.copy()

    def distances_to(row: int) -> np.ndarray:
        return ((numbers - numbers[:, [row]]) ** 2).sum(0) / 2 + (codes != codes[:, [row]]).sum(0)

    nearest, distances = np.zeros(len(rows), int), distances_to(int(rng.integers(len(rows))))
    for component in range(1, components):
        cumulative = np.cumsum(distances)
        new = distances_to(int(np.searchsorted(cumulative[:-1], rng.random() * cumulative[-1])))
        nearest[new < distances] = component
        distances = np.minimum(distances, new)
    return np.eye(components, dtype=np.float32)[nearest]


def m_step(rows: Rows, responsibilities: np.ndarray, marginals: list[np.ndarray]) -> Mixture:
    """The likeliest mixture, with each component shrunk toward the pooled covariance and marginals."""
    sizes = responsibilities.sum(0, dtype=float) + 1e-3
    means = (responsibilities.T @ rows.numbers) / sizes[:, None]
    scatters = (
        scatter_matrices(rows.numbers, responsibilities) - sizes[:, None, None] * means[:, :, None] * means[:, None]
    )
    pooled = scatters.sum(0) / sizes.sum()
    covariances = (scatters + COVARIANCE_SHRINKAGE * pooled) / (sizes + COVARIANCE_SHRINKAGE)[:, None, None]
    cardinalities = [len(own) for own in marginals]
    counts = np.split(
        (one_hot(rows.codes, cardinalities).T @ responsibilities).T, np.cumsum(cardinalities, dtype=int), 1
    )
    probabilities = [
        ((count + CATEGORY_SMOOTHING * own) / (sizes + CATEGORY_SMOOTHING)[:, None]).astype(np.float32)
        for count, own in zip(counts, marginals, strict=False)
    ]
    return Mixture(sizes / sizes.sum(), means, covariances + RIDGE * np.eye(means.shape[1]), probabilities)
