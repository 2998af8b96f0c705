"""Structural zeros: pairs of categories that never occur together, such as a free plan and a fee."""

import numpy as np
from scipy import sparse

from tree_assets.core.compiled import compiled
from tree_assets.learning.probabilities import one_hot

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
    starts, repaired = np.cumsum([0, *map(len, marginals)]), codes.astype(np.int32, order="C")
    variates = rng.random(len(codes))
    _repair(repaired, fixed.copy("C"), zeros.indptr, zeros.indices, starts, np.concatenate(marginals), variates)
    return repaired


@compiled(error_model="numpy")
def _repair(
    codes: np.ndarray,
    fixed: np.ndarray,
    bounds: np.ndarray,
    partners: np.ndarray,
    starts: np.ndarray,
    marginals: np.ndarray,
    uniform: np.ndarray,
) -> None:
    barred_in = np.full(len(marginals), -1)  # the last row in which each category was barred
    for row in range(len(codes)):
        for is_fixed in (True, False):
            for j in range(codes.shape[1]):
                if fixed[row, j] != is_fixed:
                    continue
                if not is_fixed and barred_in[starts[j] + codes[row, j]] == row:
                    categories = slice(starts[j], starts[j + 1])
                    cumulative = np.cumsum(marginals[categories] * (barred_in[categories] != row))
                    if cumulative[-1] > 0:
                        codes[row, j] = np.searchsorted(cumulative, uniform[row] * cumulative[-1], side="right")
                        uniform[row] = uniform[row] * 1021 % 1  # Its lower digits serve for the next draw.
                category = starts[j] + codes[row, j]
                for partner in range(bounds[category], bounds[category + 1]):
                    barred_in[partners[partner]] = row


def find_structural_zeros(codes: np.ndarray, cardinalities: list[int], weight: float) -> np.ndarray:
    """Find the empty cells of the two-way contingency tables that chance does not explain.

    They are returned as (2, pairs) of columns of the one-hot encoding, with each pair in both orders. A row
    counts as `weight` independent ones.
    """
    indicators = one_hot(codes, cardinalities)
    counts = indicators.sum(axis=0)
    common = np.flatnonzero(counts >= max(MIN_FREQUENCY * len(codes), MIN_EXPECTED))
    indicators, counts = indicators[:, common], counts[common]
    variables = np.repeat(np.arange(len(cardinalities)), cardinalities)[common]
    is_zero = (indicators.T @ indicators).toarray() == 0
    expected = weight * np.outer(counts, counts) / len(codes)
    return common[np.argwhere(is_zero & (expected >= MIN_EXPECTED) & (variables[:, None] != variables)).T]
