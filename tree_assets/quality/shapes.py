"""How closely the copy follows the real rows, one column at a time and two at a time."""

import numpy as np

from tree_assets.quality.chance import moved
from tree_assets.quality.grid import Grid, present, ranks
from tree_assets.quality.measures import Figure

MAX_CELLS = 20
MAX_PAIR_CELLS = 6  # for each of the two columns
PAIRS_KEPT = 5


def shape_errors(grid: Grid, real: np.ndarray, copy: np.ndarray) -> list[Figure]:
    count = _cell_count(min(len(real), len(copy)) ** (1 / 3), MAX_CELLS)
    sides = (_cells(grid, side, real, count) for side in (real, copy))
    left, right = (np.array([np.bincount(column, minlength=count + 1) for column in side.T]) for side in sides)
    errors, chances = moved(left, right, tries=len(grid.names))
    return [Figure(*pair, [name]) for name, *pair in zip(grid.names, errors.tolist(), chances.tolist(), strict=True)]


def pair_errors(grid: Grid, real: np.ndarray, copy: np.ndarray) -> tuple[list[Figure], float | None]:
    """The worst pairs, both outright and beyond what luck explains, and the mean error of all."""
    firsts, seconds = np.triu_indices(len(grid.names), 1)
    if not len(firsts):
        return [], None
    count = _pair_cell_count(real, copy)
    left, right = (_one_hot(_cells(grid, side, real, count), count) for side in (real, copy))
    found = [
        moved(*(_joint(side, first).reshape(-1, (count + 1) ** 2) for side in (left, right)), tries=len(firsts))
        for first in range(len(grid.names) - 1)
    ]
    errors, chances = np.concatenate(found, axis=1)
    worst = dict.fromkeys([*np.argsort(-errors)[:PAIRS_KEPT], int(np.argmax(errors - chances))])
    names = [[grid.names[firsts[pair]], grid.names[seconds[pair]]] for pair in worst]
    figures = [Figure(float(errors[p]), float(chances[p]), about) for p, about in zip(worst, names, strict=True)]
    return figures, float(errors.mean())


def links(grid: Grid, real: np.ndarray, copy: np.ndarray) -> list[np.ndarray]:
    """For each side, the rank correlation of every two numbers, and Cramér's V where either is a category."""
    count, categorical = _pair_cell_count(real, copy), np.array(grid.categorical)
    matrices = []
    for side in (real, copy):
        matrix = _rank_correlations(side)
        if categorical.any():
            strengths = _cramers_v(_one_hot(_cells(grid, side, real, count), count))
            matrix = np.where(categorical | categorical[:, None], strengths, matrix)
        np.fill_diagonal(matrix, 1)
        matrices.append(matrix.round(2).astype(np.float32))
    return matrices


def _cell_count(wanted: float, most: int) -> int:
    return int(np.clip(wanted, 2, most))


def _pair_cell_count(real: np.ndarray, copy: np.ndarray) -> int:
    return _cell_count(min(len(real), len(copy)) ** (1 / 4), MAX_PAIR_CELLS)


def _cells(grid: Grid, rows: np.ndarray, real: np.ndarray, count: int) -> np.ndarray:
    """Numbers in `count` bands that hold equally many real rows, the commonest levels, and missing in one more."""
    cells = np.empty(rows.shape, np.int8, order="F")
    for place, categorical in enumerate(grid.categorical):
        cell = rows[:, place] if categorical else ranks(rows[:, place], present(real[:, place])) * count
        cells[:, place] = np.nan_to_num(np.minimum(cell, count - 1), nan=count)
    return cells


def _one_hot(cells: np.ndarray, count: int) -> np.ndarray:
    """(columns, cells, rows)"""
    return (cells.T[:, None, :] == np.arange(count + 1)[:, None]).astype(np.float32, order="C")


def _joint(one_hot: np.ndarray, first: int) -> np.ndarray:
    """The counts of each later column's cells against this one's: (later columns, cells, cells)."""
    _, cells, rows = one_hot.shape
    return (one_hot[first + 1 :].reshape(-1, rows) @ one_hot[first].T).reshape(-1, cells, cells).astype(float)


def _cramers_v(one_hot: np.ndarray) -> np.ndarray:
    counts = one_hot.sum(-1)
    used, strengths = (counts > 0).sum(-1), np.zeros((len(one_hot), len(one_hot)))
    for first in range(len(one_hot) - 1):
        margins = counts[first + 1 :, :, None] * counts[first]
        phi_squared = (_joint(one_hot, first) ** 2 / np.maximum(margins, 1)).sum((1, 2)) - 1
        freedom = np.maximum(np.minimum(used[first], used[first + 1 :]) - 1, 1)
        strengths[first, first + 1 :] = np.sqrt(np.maximum(phi_squared, 0) / freedom)
    return strengths + strengths.T


def _rank_correlations(rows: np.ndarray) -> np.ndarray:
    centred = np.column_stack([ranks(column, present(column)) - 0.5 for column in rows.T])
    known, centred = ~np.isnan(centred), np.nan_to_num(centred)
    squares = (centred**2).T @ known.astype(float)  # over the rows in which both columns are present
    return centred.T @ centred / np.maximum(np.sqrt(squares * squares.T), 1e-12)
