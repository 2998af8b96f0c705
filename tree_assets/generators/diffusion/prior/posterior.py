"""The prior's exact posterior p(x_0 | x_t). A mixture with noise added is a mixture again, so Bayes' rule is enough."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tree_assets.core.compiled import compiled
from tree_assets.generators.diffusion.prior.conditional import Conditional
from tree_assets.generators.diffusion.prior.mixture import LogJoint, Mixture, mix
from tree_assets.generators.diffusion.process.schedule import Timestep
from tree_assets.learning.rows import UNOBSERVED, Rows, draw_codes

_EXACT_VARIANCE = 1e-8
_MIN_PATTERN_ROWS = 256  # rows with the same numbers observed that it takes to build a posterior just for them
_ROUNDING = 1e-6  # the rounding error of a sum of probabilities


class Posterior:
    """The posterior at one timestep. Within component k, x_0 is normal with mean `offset_k + gain_k · x_t`.

    The numbers that are `exact` are read from x_t as they are, without noise.
    """

    def __init__(self, prior: Mixture, t: Timestep, exact: np.ndarray | None = None) -> None:
        self.prior, self.t, self._by_pattern = prior, t, dict[bytes, Posterior]()
        exact = np.zeros(prior.means.shape[1], bool) if exact is None else exact
        signal, variance = np.where(exact, 1, t.signal), np.where(exact, _EXACT_VARIANCE, t.noise**2)
        noisy = [
            (keep * clean + (1 - keep) * replacement).astype(np.float32)
            for clean, keep, replacement in zip(prior.probabilities, t.keep, t.replacements, strict=True)
        ]
        # An observed code is evidence without noise, so it indexes a second set of categories, after the noisy ones.
        self._noisy_then_clean = [np.hstack(pair) for pair in zip(noisy, prior.probabilities, strict=True)]
        covariances = np.outer(signal, signal) * prior.covariances + np.diag(variance)
        self._log_joint = LogJoint.of(Mixture(prior.weights, signal * prior.means, covariances, self._noisy_then_clean))
        self._offsets, self._gains, self._cholesky = _normal_posterior(prior, signal, variance)
        # `_cumulative` and `_kept` are (components, categories of all variables).
        empty = np.empty((len(prior), 0), np.float32)
        self._starts = np.cumsum([0, *(table.shape[1] for table in noisy)])
        cumulative = (clean.cumsum(1, float) for clean in prior.probabilities)
        self._cumulative = np.hstack([empty, *cumulative], dtype=np.float32)
        kept = (keep * clean / table for keep, clean, table in zip(t.keep, prior.probabilities, noisy, strict=True))
        self._kept = np.hstack([empty, *kept], dtype=np.float32)  # p(the code was not replaced | the noisy code)

    def responsibilities(self, x_t: Rows) -> np.ndarray:
        """p(component | x_t), as (rows, components)."""
        return self._log_joint.responsibilities(x_t)

    def mean(self, x_t: Rows, responsibilities: np.ndarray) -> np.ndarray:
        """E[x_0 | x_t] of the numbers, as (rows, dimensions)."""
        components, dimensions = self._offsets.shape
        mean = responsibilities @ self._offsets
        if dimensions > components:
            for gain, column in zip(self._gains, responsibilities.T, strict=True):
                mean += column[:, None] * (x_t.numbers @ gain)
            return mean
        gains = (responsibilities @ self._gains.reshape(components, -1)).reshape(len(x_t), dimensions, dimensions)
        return mean + np.einsum("nji,nj->ni", gains, x_t.numbers)

    def probabilities(self, x_t: Rows, responsibilities: np.ndarray, j: int) -> np.ndarray:
        """p(c_0 | x_t) of categorical variable `j`, as (categories, rows)."""
        categories, c_t = slice(*self._starts[j : j + 2]), np.ascontiguousarray(x_t.codes[:, j])
        probabilities = mix(
            self.prior.probabilities[j], responsibilities, np.maximum(1 - self._kept[:, categories], 0), c_t
        )
        probabilities[c_t, np.arange(len(c_t))] += np.maximum(1 - probabilities.sum(axis=0), 1e-12)
        return probabilities

    def sample(self, x_t: Rows, observed: Rows, rng: np.random.Generator) -> tuple[Rows, np.ndarray]:
        """Draw x_0 given x_t and the `observed` part of x_0. Return it with the responsibilities."""
        evidence, is_observed = observed.filled(x_t), ~np.isnan(observed.numbers)
        if (is_clean := observed.codes != UNOBSERVED).any():
            evidence = replace(evidence, codes=evidence.codes + np.diff(self._starts) * is_clean)
        if (is_observed != is_observed[0]).any() or len(x_t) < _MIN_PATTERN_ROWS * is_observed.any():
            responsibilities, components, numbers = self._conditional.sample(evidence, is_observed, rng)
        else:
            posterior = self._given(is_observed[0])
            responsibilities = posterior.responsibilities(evidence)
            components = _draw_components(responsibilities, rng.random(len(x_t), np.float32))
            numbers = posterior._sample_numbers(evidence.numbers, components, rng)
        return Rows(numbers, self._sample_codes(x_t.codes, components, rng)), responsibilities

    def sample_prior(self, x_t: Rows, rng: np.random.Generator) -> Rows:
        """Draw x_0 at a timestep that has no signal left, where the responsibilities are the weights."""
        components = draw_codes(self.prior.weights, len(x_t), rng)
        return Rows(self._sample_numbers(x_t.numbers, components, rng), self._sample_codes(x_t.codes, components, rng))

    def _given(self, exact: np.ndarray) -> "Posterior":
        """The posterior for rows that all have the same numbers observed, which is as fast as with none."""
        if exact.any() and exact.tobytes() not in self._by_pattern:
            self._by_pattern[exact.tobytes()] = Posterior(self.prior, self.t, exact)
        return self._by_pattern.get(exact.tobytes(), self)

    @cached_property
    def _conditional(self) -> Conditional:
        return Conditional(replace(self.prior, probabilities=self._noisy_then_clean), self.t.alpha_bar)

    def _sample_numbers(self, x_t: np.ndarray, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal(x_t.shape, np.float32)
        return _affine(
            self._offsets, self._gains, self._cholesky, components, np.ascontiguousarray(x_t, np.float32), noise
        )

    def _sample_codes(self, c_t: np.ndarray, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        c_0 = c_t.astype(np.int32, order="C")
        _redraw_codes(self._kept, self._cumulative, self._starts, components, rng.random(c_t.shape, np.float32), c_0)
        return c_0


def _normal_posterior(prior: Mixture, signal: np.ndarray, variance: np.ndarray) -> list[np.ndarray]:
    """Each component's offset, gain and Cholesky factor, given x_t = signal · x_0 + noise of this variance.

    The matrices are transposed, so that the kernel adds up their rows.
    """
    covariances = np.linalg.inv(np.linalg.inv(prior.covariances) + np.diag(signal**2 / variance))
    gains = covariances * (signal / variance)
    offsets = prior.means - np.einsum("kij,kj->ki", gains, signal * prior.means)
    cholesky = np.linalg.cholesky((covariances + covariances.mT) / 2)
    return [np.ascontiguousarray(array, np.float32) for array in (offsets, gains.mT, cholesky.mT)]


@compiled()
def _draw_components(responsibilities: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    drawn = np.empty(len(uniform), np.int64)
    for row in range(len(uniform)):
        k, rest = 0, uniform[row] - responsibilities[row, 0]
        while rest > _ROUNDING and k + 1 < responsibilities.shape[1]:
            k += 1
            rest -= responsibilities[row, k]
        drawn[row] = k if rest <= _ROUNDING else responsibilities[row].argmax()
    return drawn


@compiled(fastmath=True)
def _affine(
    offsets: np.ndarray,
    gains: np.ndarray,
    cholesky: np.ndarray,
    components: np.ndarray,
    x_t: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    """offset_k + gain_k · x_t + cholesky_k · noise, with each row's own component k."""
    x_0 = np.empty_like(x_t)
    for row in range(len(x_t)):
        k, clean = components[row], x_0[row]
        for i in range(len(clean)):
            clean[i] = offsets[k, i]
        for j in range(len(clean)):
            gain, root, x, z = gains[k, j], cholesky[k, j], x_t[row, j], noise[row, j]
            for i in range(len(clean)):
                clean[i] += gain[i] * x + root[i] * z
    return x_0


@compiled(error_model="numpy")
def _redraw_codes(
    kept: np.ndarray,
    cumulative: np.ndarray,
    starts: np.ndarray,
    components: np.ndarray,
    uniform: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Draw c_0 from c_t, in place. Either a code was kept, or it was replaced and only the component matters."""
    for row in range(len(codes)):
        k = components[row]
        for j in range(codes.shape[1]):
            stays = kept[k, starts[j] + codes[row, j]]
            if uniform[row, j] > stays * (1 + 1e-6):
                low, high = starts[j], starts[j + 1] - 1
                wanted = (uniform[row, j] - stays) / (1 - stays) * cumulative[k, high]
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if cumulative[k, middle] < wanted else (low, middle)
                codes[row, j] = low - starts[j]
