"""Pairs of levels that never meet in a real row, such as a free plan and a fee. They do not meet in the copy either."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tree_assets.core.records import Array
from tree_assets.diffusion.mixture import one_hot

MISSED_MEETINGS = 10  # that chance would have brought about, before none at all is taken for a law
MIN_SHARE = 0.005  # of a level, so that categories of many levels do not make the search long


@dataclass(frozen=True)
class Exclusions:
    pairs: Array  # (2, pairs): places among the levels of all categories

    def broken_by(self, codes: np.ndarray, sizes: list[int]) -> np.ndarray:
        if not self.pairs.size:
            return np.zeros(len(codes), bool)
        levels = one_hot(codes, sizes)
        excluded = sparse.csr_array((np.ones(self.pairs.shape[1], np.float32), tuple(self.pairs)), (sum(sizes),) * 2)
        return (levels @ excluded).multiply(levels).sum(axis=1) > 0


NONE = Exclusions(np.empty((2, 0), int))


def find_exclusions(codes: np.ndarray, sizes: list[int]) -> Exclusions:
    levels = one_hot(codes, sizes)
    counts = levels.sum(axis=0)
    common = np.flatnonzero(counts >= max(MIN_SHARE * len(codes), MISSED_MEETINGS))
    levels, counts, owners = levels[:, common], counts[common], np.repeat(np.arange(len(sizes)), sizes)[common]
    never = (levels.T @ levels).toarray() == 0
    expected = np.outer(counts, counts) / len(codes)
    return Exclusions(common[np.argwhere(never & (expected >= MISSED_MEETINGS) & (owners[:, None] < owners)).T])
