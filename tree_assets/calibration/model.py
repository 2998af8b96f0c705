"""`Calibration`: the statistics that a copy is to have, and choosing the candidates that have them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tree_assets.calibration.balancing import Quotas, balanced_order, balanced_sample, entropy_balance, whitening
from tree_assets.calibration.exclusions import Exclusions
from tree_assets.calibration.selection import Statistics, first_statistics, further_statistics, untargeted_pairs
from tree_assets.calibration.statistics import ONE, Evidence, membership, multiplied
from tree_assets.calibration.terms import Sample, Terms
from tree_assets.core.records import Array

EXCLUSION_PENALTY = 20  # nats, so that such a row is chosen only when no other is left
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Candidates:
    """The rows to choose from. A candidate is one row, or a whole family of them.

    Attributes
    ----------
    values : ndarray of shape (rows, columns)
        As in `Sample`.
    quotas : Quotas
    log_weights : ndarray of shape (candidates,)
        The generator's own preference among them.
    families : ndarray of shape (rows,), optional
        The candidate that each row belongs to.
    influences : ndarray of shape (rows, coefficients), optional
        The estimating equations of the declared analyses, which are to add up to zero.
    """

    values: np.ndarray
    quotas: Quotas
    log_weights: np.ndarray
    families: np.ndarray | None = None
    influences: np.ndarray | None = None

    def summed(self, by_row: np.ndarray) -> np.ndarray:
        """Add up the rows of each candidate, along the first axis."""
        return by_row if self.families is None else membership(self.families, len(self.log_weights)) @ by_row

    def row_weights(self, log_weights: np.ndarray) -> np.ndarray:
        """Each row's share of the chosen rows, if the candidates have these weights."""
        probabilities = self.quotas.probabilities(log_weights)
        weights = probabilities if self.families is None else probabilities[self.families]
        return (weights / weights.sum()).astype(np.float32)


@dataclass(frozen=True)
class Calibration:
    """What the real rows show, as means that each rest on enough subjects.

    Attributes
    ----------
    terms : Terms
    statistics : Statistics
    slopes : ndarray of shape (statistics,)
        The exponential tilt that gave the statistics to a pool of candidates. A steered copy, whose statistics are
        meant to differ, gets only this tilt, and any other copy starts from it.
    untargeted : ndarray of shape (pairs, 3)
        Further products. They keep the generator's means, but lose their sampling error, which costs no privacy.
    exclusions : Exclusions
    """

    terms: Terms
    statistics: Statistics
    slopes: Array
    untargeted: Array
    exclusions: Exclusions

    @classmethod
    def fit(cls, real: Sample, pool: Candidates, synthetic: np.ndarray | None = None) -> Self:
        """Choose the statistics in two rounds. The second adds those that are still off once the first ones hold.

        The bounds that it stores are values of the pool. If that holds real values, give `synthetic` ones in its place.
        """
        synthetic = pool.values if synthetic is None else synthetic
        terms, exclusions = Terms.fit(real, synthetic), Exclusions.fit(real, synthetic)
        evidence = Evidence(real, terms, terms.transform(real.values), terms.transform(pool.values))
        statistics = first_statistics(evidence, pool.row_weights(_prior(pool, exclusions)))
        first = cls(terms, statistics, np.zeros(len(statistics), np.float32), statistics.products[:0], exclusions)
        slopes, log_weights = first._balance(pool)[:2]  # The whitened pool is large, and is let go at once.
        statistics = further_statistics(evidence, pool.row_weights(log_weights), statistics)
        second = replace(first, statistics=statistics, slopes=np.pad(slopes, (0, len(statistics) - len(slopes))))
        return replace(second, slopes=second._balance(pool)[0])._with(untargeted_pairs(evidence, statistics))

    def retargeted(self, values: np.ndarray) -> Self:
        """The calibration with the means of all these real rows, if it was fitted to only a sample of them."""
        blocks = np.array_split(values, 1 + len(values) // _ROWS_AT_ONCE)
        sums = [multiplied(self.terms.transform(block), self.statistics.products).sum(axis=1) for block in blocks]
        return replace(self, statistics=replace(self.statistics, targets=np.sum(sums, axis=0) / len(values)))

    def log_weights(self, candidates: Candidates) -> np.ndarray:
        """The candidates' log weights under the stored tilt."""
        deviations = self.statistics.deviations(self.terms.transform(candidates.values))
        return _prior(candidates, self.exclusions) + candidates.summed(self.slopes @ deviations)

    def choose(self, candidates: Candidates, rng: np.random.Generator) -> np.ndarray:
        """The positions of candidates that meet the quotas and have the statistics.

        They come group by group. Those of a lone group are in an order in which every head has the statistics too.
        """
        _, log_weights, whitened = self._balance(candidates)
        chosen = balanced_sample(whitened, log_weights, candidates.quotas, rng)
        if len(candidates.quotas.sizes) > 1:
            return chosen
        return chosen[balanced_order(whitened[chosen] - whitened[chosen].mean(axis=0), rng)]

    def _balance(self, candidates: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slopes and log weights that balance these candidates, and their whitened deviations."""
        terms = self.terms.transform(candidates.values)
        deviations, untargeted = self.statistics.deviations(terms), multiplied(terms, self.untargeted)
        log_weights = _prior(candidates, self.exclusions) + candidates.summed(self.slopes @ deviations)
        declared = terms[:0] if candidates.influences is None else _standardized(candidates.influences.T)
        untargeted -= untargeted.mean(axis=1, keepdims=True)
        has_others = len(declared) or len(untargeted)
        everything = candidates.summed((np.vstack([declared, deviations, untargeted]) if has_others else deviations).T)
        # The matrix is triangular, so the first whitened columns mix only the targeted statistics.
        matrix, targeted = whitening(everything, len(declared)), len(declared) + len(deviations)
        whitened = everything @ matrix
        slopes = entropy_balance(whitened[:, :targeted], log_weights, candidates.quotas)
        log_weights = log_weights + whitened[:, :targeted] @ slopes
        return self.slopes + matrix[len(declared) : targeted, :targeted] @ slopes, log_weights, whitened

    def _with(self, untargeted: np.ndarray) -> Self:
        """The calibration with these untargeted products, and without the terms that no product uses."""
        used = np.setdiff1d(np.vstack([self.statistics.products, untargeted]), [ONE])
        positions = np.append(np.searchsorted(used, np.arange(len(self.terms))), ONE)
        statistics = replace(self.statistics, products=positions[self.statistics.products])
        return replace(self, terms=self.terms[used], statistics=statistics, untargeted=positions[untargeted])


def _prior(candidates: Candidates, exclusions: Exclusions) -> np.ndarray:
    """The log weights less a penalty for the share of each candidate's rows that no real row is like."""
    rows = np.maximum(candidates.summed(np.ones(len(candidates.values))), 1)
    violations = candidates.summed(exclusions.violated(candidates.values).astype(float))
    return candidates.log_weights - EXCLUSION_PENALTY * violations / rows


def _standardized(influences: np.ndarray) -> np.ndarray:
    return (influences / (np.sqrt((influences**2).mean(axis=1, keepdims=True)) + 1e-30)).astype(np.float32)
