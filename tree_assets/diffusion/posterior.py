"""What the prior says of the clean row behind a noisy one. All of it is exact."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tree_assets.diffusion.conditional import Conditional
from tree_assets.diffusion.mixture import Evidence, Mixture, normalised
from tree_assets.diffusion.rows import Known, Rows, draw_each
from tree_assets.diffusion.schedule import Level


class Posterior:
    """The prior at one level. `belongs` are responsibilities, (rows, components)."""

    def __init__(self, prior: Mixture, level: Level) -> None:
        self.prior, self.level = prior, level
        # For each category, (components, levels): the chance of seeing that level in a noisy row.
        seen = [
            (keep * own + (1 - keep) * replacement).astype(np.float32)
            for own, keep, replacement in zip(prior.shares, level.keep, level.replacements, strict=True)
        ]
        self._unseen = [np.ascontiguousarray(1 / own.T) for own in seen]
        # A known cell is evidence with no noise: it takes its code from a second set, past the noisy ones.
        self._both = [np.hstack(pair) for pair in zip(seen, prior.shares, strict=True)]
        spread = level.alpha_bar * prior.covariances + level.noise**2 * np.eye(prior.means.shape[1])
        self._evidence = Evidence.of(Mixture(prior.weights, level.signal * prior.means, spread, self._both))
        gains = level.signal * prior.covariances @ np.linalg.inv(spread)
        self._gains = gains.astype(np.float32)
        self._offsets = (prior.means - level.signal * np.einsum("kij,kj->ki", gains, prior.means)).astype(np.float32)
        self._roots = np.linalg.cholesky((gains + gains.mT) / 2 * level.noise**2 / level.signal).astype(np.float32)

    def responsibilities(self, noisy: Rows) -> np.ndarray:
        return normalised(self._evidence.logs(noisy.numbers, noisy.codes))

    def mean(self, noisy: Rows, belongs: np.ndarray) -> np.ndarray:
        components, width = self._offsets.shape
        mean = belongs @ self._offsets
        if width > components:
            for gain, column in zip(self._gains, belongs.T, strict=True):
                mean += column[:, None] * (noisy.numbers @ gain.T)
            return mean
        gains = (belongs @ self._gains.reshape(components, -1)).reshape(len(noisy), width, width)
        return mean + np.einsum("nij,nj->ni", gains, noisy.numbers)

    def shares(self, noisy: Rows, belongs: np.ndarray, category: int) -> np.ndarray:
        """(levels, rows)"""
        now, keep = noisy.codes[:, category], self.level.keep[category]
        others = self._unseen[category].take(now, axis=0)
        others *= belongs
        shares = self.prior.shares[category].T @ others.T
        cells = now, np.arange(len(now))
        unchanged = np.float32(keep) * shares[cells]
        shares *= ((1 - keep) * self.level.replacements[category]).astype(np.float32)[now]
        shares[cells] += unchanged
        return shares

    def draw(self, noisy: Rows, known: Known, rng: np.random.Generator) -> tuple[Rows, np.ndarray]:
        """Clean rows, and the responsibilities that they were drawn by."""
        sizes = np.array([own.shape[1] for own in self.prior.shares], np.int32)
        seen = known.over(noisy)
        seen = replace(seen, codes=seen.codes + sizes * known.codes)
        if known.numbers.any():
            belongs, picked, numbers = self._conditional.draw(seen, known.numbers, rng)
        else:
            belongs = self.responsibilities(seen)
            picked = draw_each(belongs.T, rng)
            numbers = self._draw_numbers(noisy.numbers, picked, rng)
        return Rows(numbers, self._draw_codes(noisy.codes, picked, rng)), belongs

    @cached_property
    def _conditional(self) -> Conditional:
        return Conditional(replace(self.prior, shares=self._both), self.level.alpha_bar)

    def _draw_numbers(self, noisy: np.ndarray, picked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        order = np.argsort(picked.astype(np.uint16), kind="stable")
        noisy, drawn = noisy[order], rng.standard_normal(noisy.shape, np.float32)
        ends = np.cumsum(np.bincount(picked)).tolist()
        for k, rows in enumerate(map(slice, [0, *ends], ends)):
            drawn[rows] = self._offsets[k] + noisy[rows] @ self._gains[k].T + drawn[rows] @ self._roots[k].T
        numbers = np.empty_like(drawn)
        numbers[order] = drawn
        return numbers

    def _draw_codes(self, noisy: np.ndarray, picked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Either a cell was kept, or it was replaced and its component alone speaks for it."""
        codes = noisy.copy(order="F")
        for j, own in enumerate(self.prior.shares):
            kept = (np.float32(self.level.keep[j]) * own * self._unseen[j].T)[picked, noisy[:, j]]
            replaced = np.flatnonzero(rng.random(len(kept), np.float32) > kept * np.float32(1 + 1e-6))
            codes[replaced, j] = _draw_from(own, picked[replaced], rng)
        return codes


def _draw_from(shares: np.ndarray, picked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A code for each row from its component's shares, in a time that does not grow with the levels."""
    bounds = np.cumsum(shares, axis=1, dtype=float)
    bounds = bounds / bounds[:, -1:] + np.arange(len(shares))[:, None]
    places = np.searchsorted(bounds.ravel(), picked + rng.random(len(picked)), side="right")
    return np.minimum(places - picked * shares.shape[1], shares.shape[1] - 1)
