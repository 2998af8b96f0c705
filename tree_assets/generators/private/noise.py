"""OpenDP's mechanisms, and the account of what they spend.

Each one takes whole numbers, and draws exact noise from the operating system's generator: no seed reaches it. Costs
are in ρ, the unit of zero-concentrated differential privacy, and are those that OpenDP's privacy maps give.
"""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil, sqrt
from statistics import NormalDist
from typing import Literal

import numpy as np
from opendp import combinators, domains, measurements, measures, metrics, mod

THRESHOLD_SHARE = 0.1  # of δ, for the chance that a threshold lets a rare value through
_MARGIN = 1 + 1e-9  # on each scale, so that OpenDP's rounding up never costs more than was asked


@dataclass(frozen=True)
class Charge:
    """One use of a mechanism. The `scale` of its noise is in subjects."""

    mechanism: Literal["counts", "choice", "threshold"]
    about: str
    scale: float
    rho: float
    delta: float = 0.0


class Accountant:
    """Runs mechanisms for as long as their costs add up to at most (ε, δ)."""

    def __init__(self, epsilon: float, delta: float) -> None:
        mod.enable_features("contrib")
        self.threshold_delta = delta * THRESHOLD_SHARE
        self.rho = largest_rho(epsilon, (delta - self.threshold_delta) / _MARGIN)
        self.charges: list[Charge] = []
        self._rho_left, self._delta_left = Fraction(self.rho), Fraction(self.threshold_delta)

    @property
    def rho_left(self) -> float:
        """What can still be spent."""
        return float(self._rho_left) / _MARGIN

    def counts(self, counts: np.ndarray, sensitivity: int, rho: float, about: str) -> np.ndarray:
        """Add discrete Gaussian noise to counts that one subject moves by at most `sensitivity`, in the L2 norm."""
        scale = sensitivity * noise_scale(rho) * _MARGIN
        mechanism = measurements.make_gaussian(_integers(), metrics.l2_distance(T="i64"), scale)
        self._pay(Charge("counts", about, scale / sensitivity, mechanism.map(sensitivity)))
        return np.array(mechanism(counts.astype(np.int64)))

    def choice(self, scores: np.ndarray, sensitivity: int, rho: float, about: str) -> int:
        """Choose a high score, by the exponential mechanism. One subject moves each by at most `sensitivity`."""
        scale, measure = sensitivity * noise_scale(rho) * _MARGIN, measures.zero_concentrated_divergence()
        mechanism = measurements.make_noisy_max(_integers(), metrics.linf_distance(T="i64"), measure, scale)
        self._pay(Charge("choice", about, scale / sensitivity, mechanism.map(sensitivity)))
        return int(mechanism(scores.astype(np.int64)))

    def threshold(self, counts: dict[str, int], rho: float, delta: float, about: str) -> dict[str, int]:
        """Keep the texts whose noisy count passes a threshold. One subject moves one count, by at most 1."""
        scale = noise_scale(rho) * _MARGIN
        space = domains.map_domain(domains.atom_domain(T=str), domains.atom_domain(T="i64"))
        distance = metrics.l02inf_distance(metrics.absolute_distance(T="i64"))
        mechanism = measurements.make_gaussian_threshold(space, distance, scale, threshold_at(rho, delta))
        self._pay(Charge("threshold", about, scale, *mechanism.map((1, 1, 1))))
        return dict(sorted(mechanism(counts).items()))  # Their order must not be that of the rows.

    def _pay(self, charge: Charge) -> None:
        rho, delta = self._rho_left - Fraction(charge.rho), self._delta_left - Fraction(charge.delta)
        if rho < 0 or delta < 0:
            raise RuntimeError(f"Measuring {charge.about} would pass the privacy budget.")
        self._rho_left, self._delta_left = rho, delta
        self.charges.append(charge)


def noise_scale(rho: float) -> float:
    """The standard deviation of the noise that ρ pays for, in subjects."""
    return sqrt(1 / (2 * rho))


def threshold_at(rho: float, delta: float) -> int:
    """A count that noise lifts a count of 1 to with a chance under δ. OpenDP's map has the last word on that."""
    return ceil(-NormalDist().inv_cdf(delta / 2) * noise_scale(rho)) + 2


def largest_rho(epsilon: float, delta: float) -> float:
    """The largest ρ that OpenDP converts to at most (ε, δ)."""

    def cost(scale: float) -> tuple[float, float]:
        gaussian = measurements.make_gaussian(domains.atom_domain(T="i64"), metrics.absolute_distance(T="i64"), scale)
        return gaussian.map(1), combinators.make_zCDP_to_approxDP(gaussian).map(1).delta(epsilon)

    low, high = 1e-2, 1e6
    for _ in range(30):
        middle = sqrt(low * high)
        low, high = (low, middle) if cost(middle)[1] <= delta else (middle, high)
    rho, found = cost(high)
    if found > delta:
        raise RuntimeError(f"No noise gives ε = {epsilon} at δ = {delta}.")
    return rho


def _integers() -> mod.Domain:
    return domains.vector_domain(domains.atom_domain(T="i64"))
