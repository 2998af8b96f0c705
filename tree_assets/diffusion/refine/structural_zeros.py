"""Structural zeros: pairs of categories that never occur together, such as a free plan and a fee."""

import numpy as np
from scipy import sparse

from tree_assets.diffusion.prior.mixture import one_hot
from tree_assets.diffusion.rows import draw_each

MIN_EXPECTED = 10  # rows that a pair would have under independence, for a count of zero to be structural
MIN_FREQUENCY = 0.005  # of a category, which keeps the search short


def repair(
    codes: np.ndarray, fixed: np.ndarray, zeros: sparse.csc_array, marginals: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Draw again, from its marginal, each code that forms a structural zero with a `fixed` or an earlier one.

    Rejecting those rows instead would wipe out a rare pattern that spans many columns.
    """
    if not zeros.nnz:
        return codes
    sizes = [len(own) for own in marginals]
    indicators = one_hot(codes, sizes)
    broken = np.flatnonzero((indicators @ zeros).multiply(indicators).sum(axis=1))
    codes, settled, firsts = codes.copy(), fixed[broken], np.cumsum([0, *sizes])
    for j in np.unique(np.searchsorted(firsts, zeros.indices, side="right") - 1) if len(broken) else ():
        indicators = one_hot(codes[broken], sizes)
        indicators.data *= settled.ravel()
        barred = indicators @ zeros[:, firsts[j] : firsts[j + 1]]
        clashes = np.flatnonzero(barred.multiply(one_hot(codes[broken, j, None], [sizes[j]])).sum(axis=1))
        weights = marginals[j] * (barred[clashes].toarray() == 0)
        can_move = ~settled[clashes, j] & weights.any(axis=1)
        codes[broken[clashes[can_move]], j] = draw_each(weights[can_move].T, rng)
        settled[:, j] = True
    return codes


def find_structural_zeros(codes: np.ndarray, cardinalities: list[int]) -> np.ndarray:
    """Find the empty cells of the two-way contingency tables that chance does not explain.

    They are returned as (2, pairs) of columns of the one-hot encoding, with each pair in both orders.
    """
    indicators = one_hot(codes, cardinalities)
    counts = indicators.sum(axis=0)
    common = np.flatnonzero(counts >= max(MIN_FREQUENCY * len(codes), MIN_EXPECTED))
    indicators, counts = indicators[:, common], counts[common]
    variables = np.repeat(np.arange(len(cardinalities)), cardinalities)[common]
    is_zero = (indicators.T @ indicators).toarray() == 0
    expected = np.outer(counts, counts) / len(codes)
    return common[np.argwhere(is_zero & (expected >= MIN_EXPECTED) & (variables[:, None] != variables)).T]
