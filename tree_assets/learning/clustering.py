"""Dealing rows into groups of given sizes, and choosing for each group a leader whose cells the others will take.

Both aim to leave regressions as they are. Rows are alike if their shared cells predict the same of their other cells,
leaders are chosen so that the table keeps its moments, and exchanges between groups remove the error that is left.
"""

import numpy as np

_MAX_FEATURES, _MAX_AXES = 40, 8
_RIDGE = 0.05  # Whitening does not stretch a direction that has much less variance than this.
_LEAST_WEIGHT = 0.1  # of a direction that predicts nothing linearly
_CANDIDATES = 12  # for each leader
_MEAN_WEIGHT = 3.0  # beside a covariance
_PRODUCT_WEIGHT = 0.5
_ROUNDS, _PAIRS = 80, 10_000  # of exchanges
_MAX_SWEEPS, _SWEPT_GROUPS = 3, 20_000


def whitened(features: np.ndarray) -> np.ndarray:
    """The main principal components of standardized features, (rows, features), each with about unit variance."""
    variances, axes = np.linalg.eigh(features.T @ features / len(features))
    return features @ (axes / np.sqrt(np.abs(variances) + _RIDGE))[:, -_MAX_FEATURES:]


def with_products(features: np.ndarray) -> np.ndarray:
    """Whitened features, and the products of the main ones, which a regression with an interaction reads."""
    first, second = np.triu_indices(min(features.shape[1], _MAX_AXES))
    products = features[:, -1 - first] * features[:, -1 - second]
    return np.hstack([features, _PRODUCT_WEIGHT * (products - products.mean(axis=0)) / products.std(axis=0).clip(1)])


def predictive_axes(shared: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The canonical variates of the whitened `shared` features, each scaled by its correlation with the `others`."""
    cross = shared.T @ others / len(shared)
    strengths, axes = np.linalg.eigh(cross @ cross.T)
    return shared @ (axes * (np.sqrt(np.abs(strengths)) + _LEAST_WEIGHT))[:, -_MAX_AXES:]


def partition(points: np.ndarray, strata: np.ndarray, slot_strata: np.ndarray, slot_groups: np.ndarray) -> np.ndarray:
    """Give each point a slot of its stratum, so that the points of a group are near each other.

    The groups are halved again and again, each time along the axis on which their points vary most, as in a k-d tree.

    Parameters
    ----------
    points : ndarray of shape (points, axes)
    strata, slot_strata : ndarray of shape (points,)
        Each stratum has as many points as slots.
    slot_groups : ndarray of shape (points,)
        Numbered from 0.
    """
    slots, assigned, nodes = np.lexsort([slot_groups, slot_strata]), *np.zeros((2, len(points)), int)
    for shift in reversed(range(max(int(slot_groups.max()).bit_length(), 1))):
        counts = np.maximum(np.bincount(nodes), 1)
        spreads = [np.bincount(nodes, axis**2) - np.bincount(nodes, axis) ** 2 / counts for axis in points.T]
        scores = points[np.arange(len(points)), np.argmax(spreads, axis=0)[nodes]]
        assigned[np.lexsort([scores, nodes, strata])] = slots
        nodes = slot_groups[assigned] >> shift
    return assigned


def leaders(shared: np.ndarray, others: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Choose a row of each group, so that the moments change least if all its rows take that row's `shared` features.

    The leaders start as random rows. Each is then replaced in turn, if another row leaves a smaller error.
    """
    sizes, order = np.bincount(groups), np.lexsort([rng.random(len(groups)), groups])
    starts, others = np.cumsum(sizes) - sizes, np.column_stack([others, np.full(len(groups), _MEAN_WEIGHT)])
    chosen, sums = order[starts], np.add.reduceat(others[order], starts)
    # A row's outer product with its partner is its group's share of the moments, were it the leader.
    partners = np.hstack([shared * sizes[groups, None], sums[groups]])
    error = shared[chosen].T @ partners[chosen] - shared.T @ np.hstack([shared, others])
    lengths = np.sum(shared**2, axis=1) * np.sum(partners**2, axis=1)
    largest_first = np.argsort(-sizes, kind="stable")[: np.sum(sizes > 1)]
    for group in np.tile(largest_first, np.clip(_SWEPT_GROUPS // len(sizes), 1, _MAX_SWEEPS)):
        rows = order[starts[group] : starts[group] + min(sizes[group], _CANDIDATES)]
        error -= np.outer(shared[chosen[group]], partners[chosen[group]])
        chosen[group] = rows[np.argmin(2 * np.sum(shared[rows] @ error * partners[rows], axis=1) + lengths[rows])]
        error += np.outer(shared[chosen[group]], partners[chosen[group]])
    return chosen


def exchanged(
    led: np.ndarray,
    shared: np.ndarray,
    others: np.ndarray,
    groups: np.ndarray,
    strata: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Exchange rows of one stratum between groups, until their `others` covary with `led` as they do with `shared`.

    Parameters
    ----------
    led : ndarray of shape (groups, shared features)
        The features of each group's leader.
    shared, others : ndarray of shape (rows, features)
    groups, strata : ndarray of shape (rows,)
    rng : numpy.random.Generator

    Returns
    -------
    ndarray of shape (rows,)
        For each row, the row whose place it takes.
    """
    places, error = np.arange(len(groups)), (led[groups] - shared).T @ others
    for _ in range(_ROUNDS):
        rows = rng.permutation(len(groups))[: 2 * _PAIRS]
        first, second = rows[np.argsort(strata[rows], kind="stable")][: len(rows) // 2 * 2].reshape(-1, 2).T
        moves, gaps = led[groups[places[second]]] - led[groups[places[first]]], others[first] - others[second]
        gains = -2 * np.sum(moves @ error * gaps, axis=1) - np.sum(moves**2, axis=1) * np.sum(gaps**2, axis=1)
        best = np.flatnonzero((gains > 0) & (strata[first] == strata[second]))
        best = best[np.argsort(-gains[best], kind="stable")]
        # Together they would overshoot, so only as many of the best are made as leave the least error.
        counts = [0, *2 ** np.arange(len(best).bit_length())]
        errors = [error + moves[best[:count]].T @ gaps[best[:count]] for count in counts]
        least = np.argmin([np.sum(left**2) for left in errors])
        error, first, second = errors[least], first[best[: counts[least]]], second[best[: counts[least]]]
        places[first], places[second] = places[second], places[first]
    return places
