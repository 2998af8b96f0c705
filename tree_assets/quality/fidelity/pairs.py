"""How closely the copy follows the real rows in every two columns at once."""

import numpy as np

from tree_assets.quality.chance import moved
from tree_assets.quality.fidelity.marginals import bands
from tree_assets.quality.grid import Grid, present, ranks
from tree_assets.quality.measures import Figure, Pairs

MAX_BANDS = 6  # for each of the two columns
PAIRS_KEPT = 3


def compare_pairs(grid: Grid, real: np.ndarray, copy: np.ndarray) -> Pairs | None:
    names, (firsts, seconds) = grid.names, np.triu_indices(len(grid.names), 1)
    if not len(firsts):
        return None
    count = int(np.clip(min(len(real), len(copy)) ** (1 / 4), 2, MAX_BANDS))
    sides, found = [bands(grid, side, real, count) for side in (real, copy)], []
    for first in range(len(names) - 1):
        left, right = (_joint_counts(side[first], side[first + 1 :], count + 1) for side in sides)
        gaps = moved(left.reshape(len(left), -1), right.reshape(len(right), -1), tries=len(firsts))
        found.append([*gaps, _cramers_v(left), _cramers_v(right)])
    errors, chances, real_strengths, copy_strengths = np.concatenate(found, axis=1)
    # The worst outright, for a threshold that is set, and the worst beyond luck, for the default.
    worst = dict.fromkeys([*np.argsort(-errors)[:PAIRS_KEPT], np.argmax(errors - chances)])
    return Pairs(
        worst=[Figure(float(errors[p]), float(chances[p]), [names[firsts[p]], names[seconds[p]]]) for p in worst],
        mean_error=float(errors.mean()),
        real_links=_links(grid, real, real_strengths),
        synthetic_links=_links(grid, copy, copy_strengths),
    )


def _joint_counts(column: np.ndarray, others: np.ndarray, width: int) -> np.ndarray:
    """The rows in each two bands of this column and another: (others, width, width)."""
    scaled = column * width
    return np.reshape([np.bincount(scaled + other, minlength=width**2) for other in others], (-1, width, width))


def _cramers_v(joint: np.ndarray) -> np.ndarray:
    across, down = joint.sum(1, keepdims=True), joint.sum(2, keepdims=True)
    phi_squared = (joint**2 / np.maximum(across * down, 1)).sum((1, 2)) - 1
    bands_used = np.minimum((across > 0).sum((1, 2)), (down > 0).sum((1, 2)))
    return np.sqrt(np.maximum(phi_squared, 0) / np.maximum(bands_used - 1, 1))


def _links(grid: Grid, rows: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """The rank correlation of every two numbers, and their strength from `_cramers_v` where either is a category."""
    categorical, (firsts, seconds) = np.array(grid.categorical), np.triu_indices(len(grid.names), 1)
    correlations, links = _rank_correlations(rows)[firsts, seconds], np.eye(len(categorical), dtype=np.float32)
    values = np.where(categorical[firsts] | categorical[seconds], strengths, correlations)
    links[firsts, seconds] = links[seconds, firsts] = values.round(2)
    return links


def _rank_correlations(rows: np.ndarray) -> np.ndarray:
    centred = np.column_stack([ranks(column, present(column)) - 0.5 for column in rows.T])
    known, centred = ~np.isnan(centred), np.nan_to_num(centred)
    squares = (centred**2).T @ known.astype(float)  # over the rows in which both columns are present
    return centred.T @ centred / np.maximum(np.sqrt(squares * squares.T), 1e-12)
