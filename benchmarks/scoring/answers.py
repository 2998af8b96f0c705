"""Whether regressions that nobody declared give the same answers on the copy as on the real rows.

| figure | meaning | ideal |
| --- | --- | --- |
| overlap | the mean overlap of a coefficient's two 95% intervals, both of the real width (Karr et al., 2006) | 1 |
| kept | the median of copy / real, over real coefficients with 2.5 < |z| < 6 | 1 |
| lost | of real coefficients with |z| > 3, the fraction that is under half its size, or reversed | 0 |
| invented | of real coefficients with |z| < 1, the fraction that the copy puts beyond 3 real standard errors | 0 |
| impossible | the fraction of rows with two cells that no real row has together, less that of held-out rows | 0 |

All functions take rows as `OrdinalEncoder` codes them.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from benchmarks.results import Result

REGRESSIONS = 300
MAX_PREDICTORS = 4
MAX_LEVELS = 6  # of a category, that may each stand in a regression
MIN_ROWS, MIN_FRACTION = 30, 0.03  # that a variable needs away from its mode
MIN_EXPECTED = 10  # rows that chance would give a pair of cells, for its absence to count
_MAX_CONDITION_NUMBER = 30
_MAX_R_SQUARED = 0.95  # A closer fit is a formula, and no finding.
_INTERVAL_WIDTH = 2 * 1.96


def score_answers(real: np.ndarray, held_out: np.ndarray, copy: np.ndarray, categorical: list[bool]) -> Result:
    """The five figures. One that rests on no coefficient is NaN."""
    z = pd.DataFrame(_z_scores(real, copy, categorical), columns=["real", "copy"], dtype=float)
    strength, ratio = z["real"].abs(), z["copy"] / z["real"]
    return {
        "overlap": np.maximum(1 - (z["copy"] - z["real"]).abs() / _INTERVAL_WIDTH, 0).mean(),
        "kept": ratio[(strength > 2.5) & (strength < 6)].median(),
        "lost": ratio[strength > 3].lt(0.5).mean(),
        "invented": z["copy"][strength < 1].abs().gt(3).mean(),
        "impossible": _impossible(real, copy, categorical) - _impossible(real, held_out, categorical),
    }


def _z_scores(real: np.ndarray, copy: np.ndarray, categorical: list[bool]) -> Iterator[np.ndarray]:
    """Yield each slope of random least-squares regressions, real and synthetic, in real robust standard errors."""
    count, rng = len(real), np.random.default_rng(0)
    columns = np.vstack([real, copy]).T
    variables = [
        _variables(column, count, is_category) for column, is_category in zip(columns, categorical, strict=True)
    ]
    variables = [choices for choices in variables if choices]
    for number in range(REGRESSIONS if len(variables) > 1 else 0):
        chosen = rng.permutation(len(variables))[: 1 + rng.integers(1, MAX_PREDICTORS + 1)]
        outcome, *predictors = (variables[index][rng.integers(len(variables[index]))] for index in chosen)
        if number % 3 == 0 and len(predictors) > 1:
            predictors.append(predictors[0] * predictors[1])
        table = np.column_stack([np.ones(len(outcome)), *predictors, outcome])
        real_rows, copy_rows = (rows[np.isfinite(rows).all(axis=1)] for rows in np.split(table, [count]))
        x, y = real_rows[:, :-1], real_rows[:, -1]
        if len(y) < 3 * MIN_ROWS or np.linalg.cond(x) > _MAX_CONDITION_NUMBER:
            continue
        projection = np.linalg.pinv(x)
        residuals = y - x @ (projection @ y)
        if residuals.var() > (1 - _MAX_R_SQUARED) * y.var() > 0:
            # The sandwich estimate is near zero for a cell whose outcome never varies, so it has a floor.
            errors = np.sqrt(
                np.maximum(projection**2 @ residuals**2, (projection**2).sum(axis=1) * residuals.var() / 2)
            )
            synthetic = np.linalg.lstsq(copy_rows[:, :-1], copy_rows[:, -1])[0]
            yield from (np.column_stack([projection @ y, synthetic]) / errors[:, None])[1:]


def _variables(column: np.ndarray, count: int, is_category: bool) -> list[np.ndarray]:
    """A column's winsorized number or its common categories, standardized by its first `count` rows, the real ones."""
    enough = max(MIN_ROWS, MIN_FRACTION * count)
    if is_category:
        codes = np.nan_to_num(column, nan=-1)
        counts = pd.Series(codes[:count]).value_counts().head(MAX_LEVELS)
        variables = [(codes == code).astype(float) for code in counts.index[counts >= enough]]
    elif np.isfinite(column[:count]).sum() >= enough:
        variables = [np.clip(column, *np.nanpercentile(column[:count], [1, 99]))]
    else:
        return []
    return [
        (values - np.nanmean(values[:count])) / np.nanstd(values[:count])
        for values in variables
        if pd.Series(values[:count]).value_counts().iloc[1:].sum() >= MIN_ROWS
    ]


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
