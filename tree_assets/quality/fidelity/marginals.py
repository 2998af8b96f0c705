"""How closely each column of the copy follows the real one."""

import numpy as np

from tree_assets.quality.chance import moved
from tree_assets.quality.grid import Grid, present, ranks
from tree_assets.quality.measures import Figure

MAX_BANDS = 20


def shape_errors(grid: Grid, real: np.ndarray, copy: np.ndarray) -> list[Figure]:
    count = int(np.clip(min(len(real), len(copy)) ** (1 / 3), 2, MAX_BANDS))
    sides = (bands(grid, side, real, count) for side in (real, copy))
    left, right = (np.array([np.bincount(column, minlength=count + 1) for column in side]) for side in sides)
    errors, chances = (part.tolist() for part in moved(left, right, tries=len(grid.names)))
    return [Figure(error, chance, [name]) for name, error, chance in zip(grid.names, errors, chances, strict=True)]


def bands(grid: Grid, rows: np.ndarray, real: np.ndarray, count: int) -> np.ndarray:
    """Each cell's band, as (columns, rows).

    A number's `count` bands hold equally many real rows, and a category's are its commonest levels. One more is for
    missing cells.
    """
    found = np.empty(rows.T.shape, np.int64)
    for place, categorical in enumerate(grid.categorical):
        band = rows[:, place] if categorical else ranks(rows[:, place], present(real[:, place])) * count
        found[place] = np.nan_to_num(np.minimum(band, count - 1), nan=count)
    return found
