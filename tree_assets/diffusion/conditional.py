"""Drawing from the prior when some of a row's numbers are known exactly, and each row may know others."""

import numba
import numpy as np

from tree_assets.diffusion.mixture import Evidence, Mixture
from tree_assets.diffusion.rows import Rows


class Conditional:
    """With an `alpha_bar` above 0, the numbers that are not known are still seen, through that level's noise."""

    def __init__(self, mixture: Mixture, alpha_bar: float = 0.0) -> None:
        self.evidence, self.alpha_bar = Evidence.of(mixture), alpha_bar
        # Components last, so that the kernel works on many of them at once.
        self.precisions = np.ascontiguousarray(self.evidence.precisions.transpose(1, 2, 0), float)

    def draw(
        self, rows: Rows, known: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The responsibilities, the component drawn for each row, and its clean numbers."""
        numbers = np.where(known, rows.numbers, 0).astype(np.float32, order="C")
        belongs = self.evidence.logs(numbers, rows.codes)
        sharpness = self.alpha_bar / (1 - self.alpha_bar)
        pulls = rows.numbers.astype(float, order="C") * self.alpha_bar**0.5 / (1 - self.alpha_bar)
        luck = rng.random(len(rows)), rng.standard_normal(numbers.shape)
        linear = self.evidence.linear.astype(float)
        picked = _draw(self.precisions, linear, sharpness, pulls, known.copy(order="C"), *luck, belongs, numbers)
        return belongs, picked, numbers


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _draw(
    precisions: np.ndarray,
    linear: np.ndarray,
    sharpness: float,
    pulls: np.ndarray,
    known: np.ndarray,
    uniform: np.ndarray,
    normal: np.ndarray,
    logs: np.ndarray,
    numbers: np.ndarray,
) -> np.ndarray:
    """Integrate the free numbers out of `logs`, which become the responsibilities, and draw them into `numbers`.

    In a component the free numbers have the log density bᵀx − xᵀAx/2. With A = LLᵀ and z = L⁻¹b, its integral is
    zᵀz/2 − log|L|, and a draw is L⁻ᵀ(z + noise).
    """
    width, components = linear.shape
    roots, solved = np.empty((width, width, components)), np.empty((width, components))
    volumes, weights, picked = np.empty(components), np.empty(components), np.empty(len(logs), np.int64)
    free, count = np.empty(width, np.int64), -1
    for row in range(len(logs)):
        changed, size = False, 0
        for i in range(width):
            if not known[row, i]:
                changed |= free[size] != i
                free[size] = i
                size += 1
        if changed or size != count:
            count = size
            _factor(precisions, free[:count], sharpness, roots, volumes)
        for k in range(components):
            weights[k] = logs[row, k] - volumes[k]
        _solve(precisions, linear, roots, free[:count], pulls[row], numbers[row], known[row], solved, weights)
        picked[row] = k = _pick(weights, uniform[row], logs[row])
        for i in range(count - 1, -1, -1):
            value = solved[i, k] + normal[row, i]
            for j in range(i + 1, count):
                value -= roots[j, i, k] * numbers[row, free[j]]
            numbers[row, free[i]] = value / roots[i, i, k]
    return picked


@numba.njit(cache=True, error_model="numpy")
def _solve(
    precisions: np.ndarray,
    linear: np.ndarray,
    roots: np.ndarray,
    free: np.ndarray,
    pulls: np.ndarray,
    numbers: np.ndarray,
    known: np.ndarray,
    solved: np.ndarray,
    weights: np.ndarray,
) -> None:
    """For one row, put each component's z into `solved`, and add zᵀz/2 to its weight."""
    components = len(weights)
    for i in range(len(free)):
        for k in range(components):
            solved[i, k] = linear[free[i], k] + pulls[free[i]]
        for j in range(len(known)):
            if known[j]:
                for k in range(components):
                    solved[i, k] -= precisions[free[i], j, k] * numbers[j]
        for j in range(i):
            for k in range(components):
                solved[i, k] -= roots[i, j, k] * solved[j, k]
        for k in range(components):
            solved[i, k] /= roots[i, i, k]
            weights[k] += solved[i, k] ** 2 / 2


@numba.njit(cache=True, error_model="numpy")
def _factor(precisions: np.ndarray, free: np.ndarray, sharpness: float, roots: np.ndarray, volumes: np.ndarray) -> None:
    """Cholesky's L of each component's A, and log|L|."""
    volumes[:] = 0
    for i in range(len(free)):
        for j in range(i + 1):
            for k in range(len(volumes)):
                roots[i, j, k] = precisions[free[i], free[j], k]
            for m in range(j):
                for k in range(len(volumes)):
                    roots[i, j, k] -= roots[i, m, k] * roots[j, m, k]
            if j < i:
                for k in range(len(volumes)):
                    roots[i, j, k] /= roots[j, j, k]
        for k in range(len(volumes)):
            roots[i, i, k] = np.sqrt(max(roots[i, i, k] + sharpness, 1e-6))
            volumes[k] += np.log(roots[i, i, k])


@numba.njit(cache=True, error_model="numpy")
def _pick(logs: np.ndarray, uniform: float, shares: np.ndarray) -> int:
    top, total = -np.inf, 0.0
    for k in range(len(logs)):
        top = max(top, logs[k])
    for k in range(len(logs)):
        shares[k] = np.exp(logs[k] - top) if logs[k] > top - 30 else 1e-13
        total += shares[k]
    picked = 0
    for k in range(len(logs)):
        shares[k] /= total
        uniform -= shares[k]
        picked += uniform > 0
    return min(picked, len(logs) - 1)
