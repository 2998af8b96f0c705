"""The prior's exact posterior p(x_0 | x_t). A mixture with noise added is a mixture again, so Bayes' rule is enough."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tree_assets.diffusion.prior.conditional import Conditional
from tree_assets.diffusion.prior.mixture import LogJoint, Mixture, softmax
from tree_assets.diffusion.process.schedule import Timestep
from tree_assets.diffusion.rows import UNOBSERVED, Rows, draw_each


class Posterior:
    """The posterior at one timestep. Within component k, x_0 is normal with mean `offset_k + gain_k · x_t`."""

    def __init__(self, prior: Mixture, t: Timestep) -> None:
        self.prior, self.t = prior, t
        noisy = [
            (keep * own + (1 - keep) * replacement).astype(np.float32)
            for own, keep, replacement in zip(prior.probabilities, t.keep, t.replacements, strict=True)
        ]
        self._inverse_noisy = [np.ascontiguousarray(1 / own.T) for own in noisy]
        # An observed code is evidence without noise, so it indexes a second set of categories, after the noisy ones.
        self._noisy_then_clean = [np.hstack(pair) for pair in zip(noisy, prior.probabilities, strict=True)]
        covariances = t.alpha_bar * prior.covariances + t.noise**2 * np.eye(prior.means.shape[1])
        self._log_joint = LogJoint.of(
            Mixture(prior.weights, t.signal * prior.means, covariances, self._noisy_then_clean)
        )
        gains = t.signal * prior.covariances @ np.linalg.inv(covariances)
        self._gains = gains.astype(np.float32)
        self._offsets = (prior.means - t.signal * np.einsum("kij,kj->ki", gains, prior.means)).astype(np.float32)
        self._cholesky = np.linalg.cholesky((gains + gains.mT) / 2 * t.noise**2 / t.signal).astype(np.float32)

    def responsibilities(self, x_t: Rows) -> np.ndarray:
        """p(component | x_t), as (rows, components)."""
        return softmax(self._log_joint(x_t))

    def mean(self, x_t: Rows, responsibilities: np.ndarray) -> np.ndarray:
        """E[x_0 | x_t] of the numbers, as (rows, dimensions)."""
        components, dimensions = self._offsets.shape
        mean = responsibilities @ self._offsets
        if dimensions > components:
            for gain, column in zip(self._gains, responsibilities.T, strict=True):
                mean += column[:, None] * (x_t.numbers @ gain.T)
            return mean
        gains = (responsibilities @ self._gains.reshape(components, -1)).reshape(len(x_t), dimensions, dimensions)
        return mean + np.einsum("nij,nj->ni", gains, x_t.numbers)

    def probabilities(self, x_t: Rows, responsibilities: np.ndarray, j: int) -> np.ndarray:
        """p(c_0 | x_t) of categorical variable `j`, as (categories, rows)."""
        c_t, keep = x_t.codes[:, j], self.t.keep[j]
        given_others = self._inverse_noisy[j].take(c_t, axis=0) * responsibilities
        probabilities = self.prior.probabilities[j].T @ given_others.T
        unchanged = c_t, np.arange(len(c_t))
        kept = np.float32(keep) * probabilities[unchanged]
        probabilities *= ((1 - keep) * self.t.replacements[j]).astype(np.float32)[c_t]
        probabilities[unchanged] += kept
        return probabilities

    def sample(self, x_t: Rows, observed: Rows, rng: np.random.Generator) -> tuple[Rows, np.ndarray]:
        """Draw x_0 given x_t and the `observed` part of x_0. Return it with the responsibilities."""
        cardinalities = np.array([own.shape[1] for own in self.prior.probabilities], np.int32)
        evidence = observed.filled(x_t)
        evidence = replace(evidence, codes=evidence.codes + cardinalities * (observed.codes != UNOBSERVED))
        if (is_observed := ~np.isnan(observed.numbers)).any():
            responsibilities, components, numbers = self._conditional.sample(evidence, is_observed, rng)
        else:
            responsibilities = self.responsibilities(evidence)
            components = draw_each(responsibilities.T, rng)
            numbers = self._sample_numbers(x_t.numbers, components, rng)
        return Rows(numbers, self._sample_codes(x_t.codes, components, rng)), responsibilities

    @cached_property
    def _conditional(self) -> Conditional:
        return Conditional(replace(self.prior, probabilities=self._noisy_then_clean), self.t.alpha_bar)

    def _sample_numbers(self, x_t: np.ndarray, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        order = np.argsort(components.astype(np.uint16), kind="stable")
        x_t, drawn = x_t[order], rng.standard_normal(x_t.shape, np.float32)
        ends = np.cumsum(np.bincount(components)).tolist()
        for k, rows in enumerate(map(slice, [0, *ends], ends)):
            drawn[rows] = self._offsets[k] + x_t[rows] @ self._gains[k].T + drawn[rows] @ self._cholesky[k].T
        x_0 = np.empty_like(drawn)
        x_0[order] = drawn
        return x_0

    def _sample_codes(self, c_t: np.ndarray, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Either a code was kept, or it was replaced and c_0 depends on the component alone."""
        c_0 = c_t.copy(order="F")
        for j, own in enumerate(self.prior.probabilities):
            kept = (np.float32(self.t.keep[j]) * own * self._inverse_noisy[j].T)[components, c_t[:, j]]
            replaced = np.flatnonzero(rng.random(len(kept), np.float32) > kept * np.float32(1 + 1e-6))
            c_0[replaced, j] = _draw_by_component(own, components[replaced], rng)
        return c_0


def _draw_by_component(probabilities: np.ndarray, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A code for each row from its component's `probabilities`, by one binary search."""
    cumulative = np.cumsum(probabilities, axis=1, dtype=float)
    cumulative = cumulative / cumulative[:, -1:] + np.arange(len(probabilities))[:, None]
    found = np.searchsorted(cumulative.ravel(), components + rng.random(len(components)), side="right")
    return np.minimum(found - components * probabilities.shape[1], probabilities.shape[1] - 1)
