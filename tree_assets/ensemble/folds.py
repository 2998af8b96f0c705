"""The folds of the training rows on which sub-models stop early, and are then weighted and calibrated.

There are as many as it takes to hold out a few thousand rows: five for a small table, and one for a large one.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.core.records import Array
from tree_assets.core.seeds import stream

ENOUGH_ROWS = 4_000  # held-out rows that suffice to choose a stopping round and a few blend weights
_MIN_PARTS, _MAX_HELD_OUT = 5, 20_000
_FORWARD_FOLDS, _FORWARD_FRACTION = 3, 0.15


@dataclass(frozen=True)
class Fold:
    """One fold, as positions among the training rows. If it holds none out, it stops early on the validation rows."""

    train: Array
    held_out: Array


@dataclass(frozen=True)
class Units:
    """Each row's group or date. The rows of one unit always stay in the same fold."""

    numbers: np.ndarray  # (rows,). Dates are numbered in order
    horizon: int | None = None  # set if they are dates: how many of them a label looks ahead


def all_rows_fold(rows: int) -> Fold:
    return Fold(np.arange(rows), np.arange(0))


def make_folds(y: np.ndarray, units: Units | None, valid_rows: int, seed: int) -> list[Fold]:
    """Split the training rows, whose targets are `y`, into folds.

    `units` is ignored if it has too few dates or groups to hold one out.
    """
    if valid_rows >= ENOUGH_ROWS or len(y) < 2:
        return [all_rows_fold(len(y))]
    if units and units.horizon is not None and (forward := _forward_folds(units.numbers, units.horizon, valid_rows)):
        return [*forward, all_rows_fold(len(y))]
    rng, parts = stream(seed, "folds"), max(_MIN_PARTS, min(len(y) // 1_500, 12), len(y) // _MAX_HELD_OUT)
    if units and len(groups := np.unique(units.numbers)) > 1:
        order = rng.permutation(len(groups))[np.searchsorted(groups, units.numbers)]
        part = order % parts if len(groups) <= parts else _midpoint_fractions(order) * parts // 1
    else:
        # Rows are assigned in turn in order of the target, which stratifies the folds by class or by quantile.
        order = rng.permutation(len(y))
        part = np.argsort(order[np.argsort(y[order], kind="stable")]) % parts
    masks = [part == fold for fold in np.unique(part)[: math.ceil(ENOUGH_ROWS * parts / len(y))]]
    return [Fold(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]


def _forward_folds(dates: np.ndarray, horizon: int, valid_rows: int) -> list[Fold]:
    """Forward-chaining folds: each of the latest blocks of dates is predicted from earlier dates, less the horizon."""
    rows = len(dates)
    fraction = min(_FORWARD_FRACTION, _MAX_HELD_OUT / rows)
    part = (1 - _midpoint_fractions(pd.factorize(dates, sort=True)[0])) // fraction  # Block 0 is the latest.
    count = min(_FORWARD_FOLDS, math.ceil((ENOUGH_ROWS - valid_rows) / (fraction * rows)))
    held_out = [np.flatnonzero(part == block) for block in np.unique(part)[:count]]
    folds = [Fold(np.flatnonzero(dates < dates[block_rows].min() - horizon), block_rows) for block_rows in held_out]
    return [fold for fold in folds if len(fold.train)]


def _midpoint_fractions(units: np.ndarray) -> np.ndarray:
    """For each row, the fraction of all rows that come before the middle of its unit."""
    sizes = np.bincount(units)
    return ((sizes.cumsum() - sizes / 2) / len(units))[units]
