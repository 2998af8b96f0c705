"""Membership inference by the distance to the closest record of the copy."""

import numpy as np

from tree_assets.quality.estimates import Estimate, auc_standard_error
from tree_assets.quality.privacy.embedding import Embedding
from tree_assets.quality.ranks import placements

_BLOCK_ROWS = 256  # so that a block's distances stay in the processor's cache


class ClosestRecords:
    """For each of some real rows, the targets, the closest row among the batches of the copy so far."""

    def __init__(self, targets: np.ndarray, embed: Embedding) -> None:
        self.rows = np.empty_like(targets)
        self._embed, self._targets = embed, embed(targets)
        self._scores = np.full(len(targets), np.inf, np.float32)

    def add(self, rows: np.ndarray) -> None:
        """Search an encoded batch, of shape (rows, columns)."""
        # |p - q|² is |p|² + |q|² - 2p·q. One product gives the last two terms, and `squared_distances` adds the first.
        targets = np.column_stack([-2 * self._targets, np.ones(len(self._targets), np.float32)])
        points = self._embed(rows)
        points = np.column_stack([points, (points**2).sum(1)])
        for start in range(0, len(points), _BLOCK_ROWS):
            scores = points[start : start + _BLOCK_ROWS] @ targets.T
            closer = np.flatnonzero(scores.min(0) < self._scores)
            best = scores[:, closer].argmin(0)
            self._scores[closer], self.rows[closer] = scores[best, closer], rows[start + best]

    def merge(self, other: "ClosestRecords") -> None:
        """Take in what another has found in other batches."""
        closer = other._scores < self._scores
        self._scores[closer], self.rows[closer] = other._scores[closer], other.rows[closer]

    @property
    def squared_distances(self) -> np.ndarray:
        """From each target to its closest record, rounded so that equal distances tie."""
        return (self._scores + (self._targets**2).sum(1)).round(5)


def membership_auc(distances: np.ndarray, is_member: np.ndarray) -> Estimate:
    """The probability that a member is closer to the copy than a non-member is."""
    members, nonmembers = placements(is_member, -distances)
    return Estimate(float(members.mean()), auc_standard_error(len(members), len(nonmembers)))
