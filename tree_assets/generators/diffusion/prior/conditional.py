"""Sampling from a mixture given some of a row's numbers. Which numbers are observed may differ between rows."""

import numpy as np

from tree_assets.core.compiled import compiled
from tree_assets.generators.diffusion.prior.mixture import LogJoint, Mixture
from tree_assets.learning.rows import Rows


class Conditional:
    """The mixture given the observed numbers and, if `alpha_bar` is above 0, noisy versions of the others."""

    def __init__(self, mixture: Mixture, alpha_bar: float = 0.0) -> None:
        self.log_joint, self.alpha_bar = LogJoint.of(mixture), alpha_bar
        # Components come last, so that the kernel works on many of them at once.
        self.precisions = np.ascontiguousarray(self.log_joint.precisions.transpose(1, 2, 0), float)

    def sample(
        self, rows: Rows, observed: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the responsibilities, the component drawn for each row, and the rows' clean numbers."""
        numbers = np.where(observed, rows.numbers, 0).astype(np.float32, order="C")
        responsibilities = self.log_joint(Rows(numbers, rows.codes))
        snr = self.alpha_bar / (1 - self.alpha_bar)
        potentials = rows.numbers.astype(float, order="C") * self.alpha_bar**0.5 / (1 - self.alpha_bar)
        variates = rng.random(len(rows)), rng.standard_normal(numbers.shape)
        linear = self.log_joint.linear.astype(float)
        drawn = _sample(
            self.precisions, linear, snr, potentials, observed.copy(order="C"), *variates, responsibilities, numbers
        )
        return responsibilities, drawn, numbers


@compiled(error_model="numpy")
def _sample(
    precisions: np.ndarray,
    linear: np.ndarray,
    snr: float,
    potentials: np.ndarray,
    observed: np.ndarray,
    uniform: np.ndarray,
    normal: np.ndarray,
    logits: np.ndarray,
    numbers: np.ndarray,
) -> np.ndarray:
    """Integrate the free numbers out of `logits`, which become the responsibilities, and draw them into `numbers`.

    In a component the free numbers have the log density bᵀx − xᵀAx/2, where the noisy versions add `snr` to
    the diagonal of A, and `potentials` to b. With A = LLᵀ and z = L⁻¹b, its integral is
    zᵀz/2 − log|L|, and a draw is L⁻ᵀ(z + noise).
    """
    dimensions, components = linear.shape
    cholesky, solved = np.empty((dimensions, dimensions, components)), np.empty((dimensions, components))
    log_determinants = np.empty(components)
    weights = np.empty(components)
    drawn = np.empty(len(logits), np.int64)
    free, count = np.empty(dimensions, np.int64), -1
    for row in range(len(logits)):
        changed, size = False, 0
        for i in range(dimensions):
            if not observed[row, i]:
                changed |= free[size] != i
                free[size] = i
                size += 1
        if changed or size != count:
            count = size
            _factor(precisions, free[:count], snr, cholesky, log_determinants)
        for k in range(components):
            weights[k] = logits[row, k] - log_determinants[k]
        _solve(
            precisions, linear, cholesky, free[:count], potentials[row], numbers[row], observed[row], solved, weights
        )
        drawn[row] = k = _draw_component(weights, uniform[row], logits[row])
        for i in range(count - 1, -1, -1):
            value = solved[i, k] + normal[row, i]
            for j in range(i + 1, count):
                value -= cholesky[j, i, k] * numbers[row, free[j]]
            numbers[row, free[i]] = value / cholesky[i, i, k]
    return drawn


@compiled(error_model="numpy")
def _solve(
    precisions: np.ndarray,
    linear: np.ndarray,
    cholesky: np.ndarray,
    free: np.ndarray,
    potentials: np.ndarray,
    numbers: np.ndarray,
    observed: np.ndarray,
    solved: np.ndarray,
    weights: np.ndarray,
) -> None:
    """For one row, put each component's z into `solved`, and add zᵀz/2 to its weight."""
    components = len(weights)
    for i in range(len(free)):
        for k in range(components):
            solved[i, k] = linear[free[i], k] + potentials[free[i]]
        for j in range(len(observed)):
            if observed[j]:
                for k in range(components):
                    solved[i, k] -= precisions[free[i], j, k] * numbers[j]
        for j in range(i):
            for k in range(components):
                solved[i, k] -= cholesky[i, j, k] * solved[j, k]
        for k in range(components):
            solved[i, k] /= cholesky[i, i, k]
            weights[k] += solved[i, k] ** 2 / 2


@compiled(error_model="numpy")
def _factor(
    precisions: np.ndarray, free: np.ndarray, snr: float, cholesky: np.ndarray, log_determinants: np.ndarray
) -> None:
    """Put the Cholesky factor L of each component's A into `cholesky`, and log|L| into `log_determinants`."""
    log_determinants[:] = 0
    for i in range(len(free)):
        for j in range(i + 1):
            for k in range(len(log_determinants)):
                cholesky[i, j, k] = precisions[free[i], free[j], k]
            for m in range(j):
                for k in range(len(log_determinants)):
                    cholesky[i, j, k] -= cholesky[i, m, k] * cholesky[j, m, k]
            if j < i:
                for k in range(len(log_determinants)):
                    cholesky[i, j, k] /= cholesky[j, j, k]
        for k in range(len(log_determinants)):
            cholesky[i, i, k] = np.sqrt(max(cholesky[i, i, k] + snr, 1e-6))
            log_determinants[k] += np.log(cholesky[i, i, k])


@compiled(error_model="numpy")
def _draw_component(logits: np.ndarray, uniform: float, probabilities: np.ndarray) -> int:
    """Put the softmax of `logits` into `probabilities`, and draw from it."""
    top, total = -np.inf, 0.0
    for k in range(len(logits)):
        top = max(top, logits[k])
    for k in range(len(logits)):
        probabilities[k] = np.exp(logits[k] - top) if logits[k] > top - 30 else 1e-13
        total += probabilities[k]
    drawn = 0
    for k in range(len(logits)):
        probabilities[k] /= total
        uniform -= probabilities[k]
        drawn += uniform > 0
    return min(drawn, len(logits) - 1)
