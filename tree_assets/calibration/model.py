"""`Calibration`: the statistics that a copy is to have, and choosing the candidates that have them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tree_assets.calibration.balancing import Quotas, balanced_order, balanced_sample, entropy_balance, whiten
from tree_assets.calibration.exclusions import Exclusions
from tree_assets.calibration.selection import Statistics, first_statistics, further_statistics, untargeted_pairs
from tree_assets.calibration.statistics import ONE, Evidence, membership, multiplied
from tree_assets.calibration.terms import Sample, Terms
from tree_assets.core.compiled import compiled
from tree_assets.core.records import Array

EXCLUSION_PENALTY = 20  # nats, so that such a row is chosen only when no other is left
SHORTLIST_RATIO, MIN_SHORTLIST = 3, 12_288  # the candidates that are balanced: for each row, and in all
_ROWS_AT_ONCE = 500  # so that their products stay in the processor's cache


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

    @cached_property
    def owners(self) -> np.ndarray:
        """The candidate that each row belongs to."""
        return np.arange(len(self.values)) if self.families is None else self.families

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of rows of each candidate."""
        return np.bincount(self.owners, minlength=len(self.log_weights))

    def summed(self, by_row: np.ndarray) -> np.ndarray:
        """Add up the rows of each candidate, along the first axis."""
        return by_row if self.families is None else membership(self.families, len(self.log_weights)) @ by_row

    def row_weights(self, log_weights: np.ndarray) -> np.ndarray:
        """Each row's share of the chosen rows, if the candidates have these weights."""
        probabilities = self.quotas.probabilities(log_weights)
        weights = probabilities[self.owners]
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
        slopes, log_weights = first._with(first.untargeted)._balance(pool)[:2]  # The whitened pool is let go at once.
        statistics = further_statistics(evidence, pool.row_weights(log_weights), statistics)
        second = replace(first, statistics=statistics, slopes=np.pad(slopes, (0, len(statistics) - len(slopes))))
        untargeted = untargeted_pairs(evidence, statistics)
        del evidence  # Its terms take as much memory as the balancing does.
        return replace(second, slopes=second._with(second.untargeted)._balance(pool)[0])._with(untargeted)

    def retargeted(self, values: np.ndarray) -> Self:
        """The calibration with the means of all these real rows, if it was fitted to only a sample of them."""
        sums = [block.sum(axis=1) for _, block in self._products(values, self.statistics.products)]
        return replace(
            self, statistics=replace(self.statistics, targets=np.sum(sums, axis=0, dtype=float) / len(values))
        )

    def log_weights(self, candidates: Candidates) -> np.ndarray:
        """The candidates' log weights under the stored tilt."""
        statistics, tilts = self.statistics, np.empty(len(candidates.values), np.float32)
        slopes = (self.slopes / statistics.scales).astype(np.float32)
        for rows, products in self._products(candidates.values, statistics.products):
            tilts[rows] = slopes @ products
        return _prior(candidates, self.exclusions) + candidates.summed(tilts - slopes @ statistics.targets)

    def choose(self, candidates: Candidates, rng: np.random.Generator) -> np.ndarray:
        """The positions of candidates that meet the quotas and have the statistics.

        They come group by group. Those of a lone group are in an order in which every head has the statistics too.
        """
        kept, candidates = self._shortlisted(candidates, rng)
        _, log_weights, whitened = self._balance(candidates)
        chosen = balanced_sample(whitened, log_weights, candidates.quotas, rng)
        if len(candidates.quotas.sizes) > 1:
            return kept[chosen]
        centred = whitened[chosen]
        centred -= centred.mean(axis=0)
        return kept[chosen[balanced_order(centred, rng)]]

    def _shortlisted(self, candidates: Candidates, rng: np.random.Generator) -> tuple[np.ndarray, Candidates]:
        """The positions of the rows to balance, which costs many times what the tilt does, and those rows.

        They are a sample by the stored tilt. Each weight is divided by its chance to be in it, so no row's chance to be
        chosen changes. A declared analysis has no stored tilt, and a family has few alternatives, so those keep all.
        """
        quotas, values = candidates.quotas, candidates.values
        ratio = max(SHORTLIST_RATIO, MIN_SHORTLIST / quotas.counts.sum())
        shortlist = Quotas(quotas.sizes, np.minimum(quotas.sizes, np.ceil(ratio * quotas.counts).astype(int)))
        if (
            candidates.families is not None
            or candidates.influences is not None
            or shortlist.counts.sum() == len(values)
        ):
            return np.arange(len(candidates.log_weights)), candidates
        tilted = self.log_weights(candidates)
        kept = shortlist.sample(tilted, rng)
        log_weights = candidates.log_weights - np.minimum(shortlist.normalized(tilted)[0], 0)
        return kept, Candidates(values[kept], Quotas(shortlist.counts, quotas.counts), log_weights[kept])

    def _balance(self, candidates: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slopes and log weights that balance these candidates, and their whitened deviations."""
        declared = 0 if candidates.influences is None else candidates.influences.shape[1]
        deviations, targeted = self._deviations(candidates, declared), declared + len(self.statistics)
        log_weights = _prior(candidates, self.exclusions) + deviations[:, declared:targeted] @ self.slopes
        # The matrix is triangular, so the first whitened columns mix only the targeted statistics.
        matrix = whiten(deviations, declared)
        slopes = entropy_balance(deviations[:, :targeted], log_weights, candidates.quotas)
        log_weights = log_weights + deviations[:, :targeted] @ slopes
        return self.slopes + matrix[declared:targeted, :targeted] @ slopes, log_weights, deviations

    def _deviations(self, candidates: Candidates, declared: int) -> np.ndarray:
        """Each candidate's declared influences, targeted statistics and untargeted products, as a row.

        This is the largest array of a draw, so it is made once and changed in place.
        """
        count = len(self.untargeted)
        statistics = self.statistics.joined(Statistics(self.untargeted, np.zeros(count), np.ones(count)))
        deviations = np.zeros((len(candidates.log_weights), declared + len(statistics)), np.float32)
        shifts = np.array([statistics.targets, 1 / statistics.scales], np.float32).reshape(2, len(statistics))
        for rows, products in self._products(candidates.values, statistics.products):
            _add_deviations(products, shifts, candidates.owners[rows], deviations)
        if candidates.influences is not None:
            deviations[:, :declared] = candidates.summed(_standardized(candidates.influences))
        untargeted, lengths = deviations[:, declared + len(self.statistics) :], candidates.lengths.astype(np.float32)
        means = untargeted.sum(axis=0) / max(len(candidates.values), 1)
        for block in _blocks(len(deviations)):
            untargeted[block] -= np.outer(lengths[block], means)
        return deviations

    def _products(self, values: np.ndarray, products: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block of the rows, with these products in it as (products, rows)."""
        return ((rows, multiplied(self.terms.transform(values[rows]), products)) for rows in _blocks(len(values)))

    def _with(self, untargeted: np.ndarray) -> Self:
        """The calibration with these untargeted products, and without the terms that no product uses."""
        used = np.setdiff1d(np.vstack([self.statistics.products, untargeted]), [ONE])
        positions = np.append(np.searchsorted(used, np.arange(len(self.terms))), ONE)
        statistics = replace(self.statistics, products=positions[self.statistics.products])
        return replace(self, terms=self.terms[used], statistics=statistics, untargeted=positions[untargeted])


def _prior(candidates: Candidates, exclusions: Exclusions) -> np.ndarray:
    """The log weights less a penalty for the share of each candidate's rows that no real row is like."""
    violations = candidates.summed(exclusions.violated(candidates.values).astype(float))
    return candidates.log_weights - EXCLUSION_PENALTY * violations / np.maximum(candidates.lengths, 1)


def _standardized(influences: np.ndarray) -> np.ndarray:
    return (influences / (np.sqrt((influences**2).mean(axis=0)) + 1e-30)).astype(np.float32)


def _blocks(rows: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows, _ROWS_AT_ONCE)]


@compiled(fastmath=True)
def _add_deviations(products: np.ndarray, shifts: np.ndarray, owners: np.ndarray, sums: np.ndarray) -> None:
    """Add each row's products, less their targets and over their scales, to the last columns of its owner's sums."""
    targets, precisions = shifts[0], shifts[1]
    for row in range(len(owners)):
        total = sums[owners[row], sums.shape[1] - len(products) :]
        for k in range(len(products)):
            total[k] += (products[k, row] - targets[k]) * precisions[k]
