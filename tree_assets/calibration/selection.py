"""Choosing the statistics to calibrate.

Each one that is matched makes the copy lean a little towards the real rows, sampling error and all. So only those that
stand out from that error are matched, and a small table gets only the strongest.
"""

from dataclasses import dataclass

import numpy as np

from tree_assets.calibration.statistics import ONE, Evidence, Measures
from tree_assets.calibration.terms import NUMBER
from tree_assets.core.records import Array

MAX_STATISTICS = 500
SUBJECTS_PER_STATISTIC = 4
SUBJECTS_PER_WEAK_STATISTIC = 50  # With so many, the lean is too slight to matter, and any pair may be matched.
MIN_SCALE = 0.5  # A product of flags that never meet hardly varies, until a candidate has both.
FIRST_SHARE = 0.7  # of the statistics, that the first round may take
MIN_Z = 2.0  # standard errors, by which a statistic must differ from zero or from the candidates'
MIN_INTERACTION_Z = 3.0  # There are so many products of three that chance alone would put hundreds beyond `MIN_Z`.


@dataclass(frozen=True)
class Statistics:
    """Some products of terms, and the means that they are to have."""

    products: Array  # (statistics, 3)
    targets: Array
    scales: Array  # the standard deviation of each in a row

    def __len__(self) -> int:
        return len(self.products)

    def joined(self, other: "Statistics") -> "Statistics":
        """These statistics, and then the others."""
        return Statistics(*(np.concatenate([getattr(part, name) for part in (self, other)]) for name in vars(self)))


def first_statistics(evidence: Evidence, weights: np.ndarray) -> Statistics:
    """Each column's mean and variance, the quantiles that are off, and the pairs of terms that are related."""
    marginals, budget = evidence.marginals(), _budget(evidence)
    products = np.vstack([marginals, evidence.strongest(2, None, 2 * budget)])
    measures = evidence.measure(products, weights, products[:0])
    from_zero, from_pool = np.abs(measures.means) / measures.errors, measures.discrepancies
    # A plain relation that the candidates have already is the first to be left out.
    strengths = np.where(from_zero > MIN_Z, np.minimum(from_zero - MIN_Z, 1) + from_pool, 0)
    is_moment = products[:, 0] < evidence.terms.factors
    strengths[: len(marginals)] = np.where(is_moment, 3 + from_pool, 2 * (from_pool - MIN_Z))[: len(marginals)]
    return _strongest(evidence, products, measures, strengths, int(FIRST_SHARE * budget))


def further_statistics(evidence: Evidence, weights: np.ndarray, first: Statistics) -> Statistics:
    """The `first` statistics, and any others in which the pool still differs from the real rows under these weights."""
    marginals, budget = evidence.marginals(), _budget(evidence)
    products = np.vstack([marginals, *(evidence.strongest(degree, weights, budget) for degree in (2, 3))])
    products = _without(products, first.products)
    measures = evidence.measure(products, weights, first.products)
    strengths = measures.discrepancies - np.where(products[:, 2] == ONE, MIN_Z, MIN_INTERACTION_Z)
    # A product of three moves the pairs within it, even past zero, unless those are held. So the pairs come first.
    strengths[(strengths > 0) & (products[:, 2] == ONE)] += strengths.max(initial=0)
    is_pair = (products[:, 1] != ONE) & (products[:, 2] == ONE)
    spare = max(evidence.sample.subject_count // SUBJECTS_PER_WEAK_STATISTIC - len(first), 0)
    weak = np.flatnonzero(is_pair)[:spare]
    strengths[weak] = np.maximum(strengths[weak], 1e-3)
    chosen = first.joined(_strongest(evidence, products, measures, strengths, budget - len(first)))
    # The generator has each column's distribution already, so to hold its moments makes the copy lean no further.
    moments = _without(marginals[marginals[:, 0] < evidence.terms.factors], chosen.products)
    measures = evidence.measure(moments, weights, moments[:0])
    return chosen.joined(_strongest(evidence, moments, measures, np.ones(len(moments)), MAX_STATISTICS - len(chosen)))


def untargeted_pairs(evidence: Evidence, statistics: Statistics) -> np.ndarray:
    """The pairs of the commonest terms that are not among the statistics, as many as there is room for."""
    second, first = np.tril_indices(evidence.terms.factors, -1)
    pairs = evidence.meaningful(np.column_stack([first, second, np.full(len(first), ONE)]))
    return _without(pairs[: 2 * MAX_STATISTICS], statistics.products)[: MAX_STATISTICS - len(statistics)]


def _budget(evidence: Evidence) -> int:
    return min(MAX_STATISTICS, evidence.sample.subject_count // SUBJECTS_PER_STATISTIC)


def _strongest(
    evidence: Evidence, products: np.ndarray, measures: Measures, strengths: np.ndarray, count: int
) -> Statistics:
    """At most `count` of the products whose strength is positive, and that enough subjects support."""
    # The subjects of a group add unequal amounts to its mean of a number, so they count for less than one each.
    has_number = ((products != ONE) & (evidence.terms.kinds[products] == NUMBER)).any(axis=1) & (products[:, 2] == ONE)
    needed = np.where(has_number, max(evidence.sample.min_count / 2, 2), evidence.sample.min_count)
    eligible = np.flatnonzero((strengths > 0) & (measures.support >= needed))
    chosen = eligible[np.argsort(-strengths[eligible], kind="stable")[:count]]
    return Statistics(products[chosen], measures.means[chosen], np.maximum(measures.scales[chosen], MIN_SCALE))


def _without(products: np.ndarray, others: np.ndarray) -> np.ndarray:
    return products[~(products[:, None] == others).all(axis=2).any(axis=1)]
