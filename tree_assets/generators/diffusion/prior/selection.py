"""Model selection for the prior: held-out likelihood, minus a penalty for memorization.

A membership inference attack exploits the gap between the likelihoods of training rows and held-out rows. The held-out
likelihood is flat around its maximum, so giving up a little of it closes much of that gap.
"""

from dataclasses import dataclass, replace

import numpy as np

from tree_assets.generators.diffusion.prior.em import Shrinkage, Statistics, e_step
from tree_assets.generators.diffusion.prior.mixture import LogJoint, Mixture
from tree_assets.learning.rows import Rows

GAP_PENALTY = 0.25, 6.0  # nats charged for each nat of the gap: for a large table, and for a small one
PENALIZED_ROWS = 3_000  # Between those two limits, the penalty is this divided by the number of rows.
_COVARIANCE_GRID = 4.0 ** np.arange(1, 7)
_THRESHOLD_GRID = (0.0, 4.0, 9.0, 16.0)
_CATEGORY_GRID = np.array([0.25, 1, 4, 16, 64, 256, 1e4], np.float32)
_MAX_SPARSE_DIMENSIONS = 100


@dataclass(frozen=True)
class CrossValidation:
    """For each fold, a sample of its training rows, and its held-out rows."""

    seen: list[Rows]
    held_out: list[Rows]
    independent_rows: float  # of the whole table

    def score(self, mixtures: list[Mixture]) -> float:
        """The penalized mean log-likelihood of the folds' mixtures."""
        seen, held_out = np.mean(
            [
                [log_joint.log_likelihood(rows).mean() for rows in row_sets]
                for log_joint, *row_sets in zip(map(LogJoint.of, mixtures), self.seen, self.held_out, strict=True)
            ],
            axis=0,
        )
        return float(self._penalized(seen, held_out))

    def tune(self, statistics: list[Statistics], shrinkage: Shrinkage) -> Shrinkage:
        """Improve the shrinkage by one pass of coordinate ascent."""
        components, dimensions = statistics[0].means.shape
        if components == 1:
            thresholds = _THRESHOLD_GRID if dimensions <= _MAX_SPARSE_DIMENSIONS else _THRESHOLD_GRID[2:3]
            return self._best(statistics, [replace(shrinkage, threshold=threshold) for threshold in thresholds])
        near = _COVARIANCE_GRID[np.abs(np.log(_COVARIANCE_GRID / shrinkage.covariance)) < 2]
        shrinkage = self._best(statistics, [replace(shrinkage, covariance=strength) for strength in near])
        seen, held_out = np.mean(
            [
                [_category_likelihoods(fold, fold.m_step(shrinkage), rows) for rows in row_sets]
                for fold, *row_sets in zip(statistics, self.seen, self.held_out, strict=True)
            ],
            axis=0,
        )
        return replace(shrinkage, categories=_CATEGORY_GRID[self._penalized(seen, held_out).argmax(axis=1)])

    def _best(self, statistics: list[Statistics], candidates: list[Shrinkage]) -> Shrinkage:
        return max(candidates, key=lambda candidate: self.score([fold.m_step(candidate) for fold in statistics]))

    def _penalized(self, seen: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        return held_out - np.clip(PENALIZED_ROWS / self.independent_rows, *GAP_PENALTY) * (seen - held_out)


def _category_likelihoods(statistics: Statistics, mixture: Mixture, rows: Rows) -> np.ndarray:
    """The mean log-probability of a code given the rest of its row, as (variables, smoothing strengths)."""
    responsibilities, result = e_step(mixture, rows), np.empty((rows.codes.shape[1], len(_CATEGORY_GRID)))
    inverse = 1 / (statistics.sizes[:, None] + _CATEGORY_GRID).astype(np.float32)
    for j, codes in enumerate(rows.codes.T):
        given_rest = responsibilities / mixture.probabilities[j].T[codes]
        smoothed = statistics.marginals[j][codes, None] * (given_rest @ (inverse * _CATEGORY_GRID))
        result[j] = np.log((given_rest * statistics.counts[j].T[codes]) @ inverse + smoothed).mean(axis=0)
        result[j] -= np.log(given_rest.sum(axis=1)).mean()
    return result
