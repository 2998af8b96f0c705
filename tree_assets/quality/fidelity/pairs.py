"""How closely the copy follows the real rows in every two columns at once."""

import numpy as np

from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import Estimate, total_variation
from tree_assets.quality.fidelity.marginals import discretize
from tree_assets.quality.measures import Pairs
from tree_assets.quality.ranks import rank_correlations

MAX_BINS = 6  # for each of the two columns
PAIRS_KEPT = 100


def compare_pairs(encoder: OrdinalEncoder, real: np.ndarray, copy: np.ndarray, effects: np.ndarray) -> Pairs | None:
    """Compare the binned joint distribution of every two columns. None if there is only one column.

    A pair's design effect is the larger of its columns' `effects`.
    """
    names, (firsts, seconds) = encoder.names, np.triu_indices(len(encoder.names), 1)
    if not len(firsts):
        return None
    count = bin_count(len(real), len(copy))
    sides, blocks = [discretize(encoder, side, real, count) for side in (real, copy)], []
    for first in range(len(names) - 1):
        left, right = (joint_counts(side[first], side[first + 1 :], count + 1) for side in sides)
        effect = np.maximum(effects[first], effects[first + 1 :])
        distances = total_variation(left.reshape(len(left), -1), right.reshape(len(right), -1), effect)
        blocks.append([*distances, _cramers_v(left), _cramers_v(right)])
    errors, standard_errors, biases, real_strengths, copy_strengths = np.concatenate(blocks, axis=1)

    def estimate(pair: int) -> Estimate:
        columns = [names[firsts[pair]], names[seconds[pair]]]
        return Estimate(float(errors[pair]), float(standard_errors[pair]), columns, float(biases[pair]), len(errors))

    return Pairs(
        worst=list(map(estimate, most_different(errors, biases))),
        mean_error=float(errors.mean()),
        real_associations=_associations(encoder, real, real_strengths),
        synthetic_associations=_associations(encoder, copy, copy_strengths),
    )


def most_different(errors: np.ndarray, biases: np.ndarray) -> list[int]:
    """The pairs with the largest errors, which a limit that is set judges, and then those that the default judges."""
    rankings = (np.argsort(-figures)[:PAIRS_KEPT].tolist() for figures in (errors, errors - biases))
    return list(dict.fromkeys(pair for ranking in rankings for pair in ranking))


def bin_count(*rows: int) -> int:
    """The number of bins for each column of a pair, given the number of rows on each side."""
    return int(np.clip(min(rows) ** (1 / 4), 2, MAX_BINS))


def joint_counts(column: np.ndarray, partners: np.ndarray, width: int) -> np.ndarray:
    """The contingency table of `column` with each of `partners`, of shape (partners, width, width)."""
    scaled = column * width
    return np.reshape([np.bincount(scaled + partner, minlength=width**2) for partner in partners], (-1, width, width))


def _cramers_v(joint: np.ndarray) -> np.ndarray:
    column_totals, row_totals = joint.sum(1, keepdims=True), joint.sum(2, keepdims=True)
    phi_squared = (joint**2 / np.maximum(column_totals * row_totals, 1)).sum((1, 2)) - 1
    bins_used = np.minimum((column_totals > 0).sum((1, 2)), (row_totals > 0).sum((1, 2)))
    return np.sqrt(np.maximum(phi_squared, 0) / np.maximum(bins_used - 1, 1))


def _associations(encoder: OrdinalEncoder, rows: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Spearman's ρ of every two numbers, and Cramér's V, from `strengths`, where either column is categorical."""
    categorical, (firsts, seconds) = np.array(encoder.categorical), np.triu_indices(len(encoder.names), 1)
    correlations, associations = rank_correlations(rows)[firsts, seconds], np.eye(len(categorical), dtype=np.float32)
    values = np.where(categorical[firsts] | categorical[seconds], strengths, correlations)
    associations[firsts, seconds] = associations[seconds, firsts] = values.round(2)
    return associations
