"""Whether regressions that nobody declared give the same answers on the copy as on the real rows.

`agreement` defines four figures, as the check `answers` measures them. The fifth, `impossible`, is the fraction of rows
with two cells that no real row has together, less that of held-out rows.

All functions take rows as `OrdinalEncoder` codes them.
"""

from itertools import combinations

import numpy as np
import pandas as pd

from benchmarks.results import Result
from tree_assets.quality.answers.undeclared import Column, agreement, random_slopes
from tree_assets.quality.encoder import MAX_CATEGORIES

MIN_EXPECTED = 10  # rows that chance would give a pair of cells, for its absence to count


def score_answers(real: np.ndarray, held_out: np.ndarray, copy: np.ndarray, categorical: list[bool]) -> Result:
    """The five figures. One that rests on no coefficient is NaN."""
    subjects, codes = np.arange(len(real)), list(map(str, range(MAX_CATEGORIES)))
    columns = [
        Column(str(index), real[:, index], copy[:, index], codes if is_category else None, subjects)
        for index, is_category in enumerate(categorical)
    ]
    impossible = _impossible(real, copy, categorical) - _impossible(real, held_out, categorical)
    return {**agreement(list(random_slopes(columns, np.random.default_rng(0)))), "impossible": impossible}


def _impossible(real: np.ndarray, rows: np.ndarray, categorical: list[bool]) -> float:
    count, is_impossible = len(real), np.zeros(len(rows), bool)
    columns = np.vstack([real, rows]).T
    cells = [_cells(column, count, is_category) for column, is_category in zip(columns, categorical, strict=True)]
    frequencies = [np.bincount(codes[:count], minlength=codes.max() + 1)[codes[count:]] for codes in cells]
    for first, second in combinations(range(len(cells)), 2):
        pairs = cells[first] * (cells[second].max() + 1) + cells[second]
        is_expected = frequencies[first] * frequencies[second] / count >= MIN_EXPECTED
        is_impossible |= is_expected & ~np.isin(pairs[count:], pairs[:count])
    return float(is_impossible.mean())


def _cells(column: np.ndarray, count: int, is_category: bool) -> np.ndarray:
    """Number the categories, or a number's ranges: empty, negative, zero, and the quartiles of the real rows."""
    if not is_category:
        quartiles = pd.Series(column[:count]).quantile([0.25, 0.5, 0.75]).dropna()
        column = np.searchsorted(np.unique(quartiles), column) * 3 + np.sign(column)
    return pd.factorize(column, use_na_sentinel=False)[0]
