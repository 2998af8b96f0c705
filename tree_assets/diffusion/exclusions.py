"""Pairs of levels that never meet in a real row, such as a free plan and a fee. Nor do they meet in the copy."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tree_assets.core.records import Array
from tree_assets.diffusion.mixture import one_hot
from tree_assets.diffusion.rows import draw_each

MISSED_MEETINGS = 10  # that chance would have brought about, before none at all is taken for a law
MIN_SHARE = 0.005  # of a level, so that categories of many levels do not make the search long


@dataclass(frozen=True)
class Exclusions:
    pairs: Array  # (2, pairs): places among the levels of all categories, each pair both ways round
    shares: list[Array]  # of each category, from which a code is drawn again

    def mended(self, codes: np.ndarray, held: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each code that meets a held or earlier one that it should not is drawn again, if any level would do.

        Dropping such rows instead would wipe out a rare pattern that spans many columns.
        """
        if not self.pairs.size:
            return codes
        sizes = [len(own) for own in self.shares]
        excluded = sparse.csc_array((np.ones(self.pairs.shape[1], np.float32), tuple(self.pairs)), (sum(sizes),) * 2)
        levels = one_hot(codes, sizes)
        broken = np.flatnonzero((levels @ excluded).multiply(levels).sum(axis=1))
        codes, settled, firsts = codes.copy(), held[broken], np.cumsum([0, *sizes])
        for j in np.unique(np.searchsorted(firsts, self.pairs[0], side="right") - 1) if len(broken) else ():
            levels = one_hot(codes[broken], sizes)
            levels.data *= settled.ravel()
            barred = levels @ excluded[:, firsts[j] : firsts[j + 1]]
            clashes = np.flatnonzero(barred.multiply(one_hot(codes[broken, j, None], [sizes[j]])).sum(axis=1))
            weights = self.shares[j] * (barred[clashes].toarray() == 0)
            can_move = ~settled[clashes, j] & weights.any(axis=1)
            codes[broken[clashes[can_move]], j] = draw_each(weights[can_move].T, rng)
            settled[:, j] = True
        return codes


NONE = Exclusions(np.empty((2, 0), int), [])


def find_exclusions(codes: np.ndarray, shares: list[np.ndarray]) -> Exclusions:
    sizes = [len(own) for own in shares]
    levels = one_hot(codes, sizes)
    counts = levels.sum(axis=0)
    common = np.flatnonzero(counts >= max(MIN_SHARE * len(codes), MISSED_MEETINGS))
    levels, counts, owners = levels[:, common], counts[common], np.repeat(np.arange(len(sizes)), sizes)[common]
    never = (levels.T @ levels).toarray() == 0
    expected = np.outer(counts, counts) / len(codes)
    pairs = np.argwhere(never & (expected >= MISSED_MEETINGS) & (owners[:, None] != owners))
    return Exclusions(common[pairs.T], shares)
