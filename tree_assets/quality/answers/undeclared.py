"""Seeded least-squares regressions that nobody declared, each of one column on a few others."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

REGRESSIONS = 300
MAX_PREDICTORS = 4
MAX_LEVELS = 6  # of a category, that may each stand in a regression
MIN_SUBJECTS, MIN_FRACTION = 30, 0.03  # that a variable needs away from its mode
_MAX_CONDITION_NUMBER = 30
_MAX_R_SQUARED = 0.95  # A closer fit is a formula, and no finding.
_MIN_VARIANCE = 0.01  # of the outcome among the complete rows, in which it may be constant
_INTERVAL_WIDTH = 2 * 1.96


class Column(NamedTuple):
    """A column as `OrdinalEncoder` codes it, in the real rows and in the copy."""

    name: str
    real: np.ndarray
    synthetic: np.ndarray
    categories: Sequence[str] | None  # None for a number
    subjects: np.ndarray  # whom each real cell is about. For a parent's column that is the parent's subject.
    is_outcome: bool = True


class Slope(NamedTuple):
    """A coefficient of a regression whose variables are in real standard deviations."""

    outcome: str
    term: str
    covariates: tuple[str, ...]
    columns: tuple[str, ...]  # of the outcome and of the term
    real: float
    synthetic: float
    standard_error: float  # of the real one: robust, and clustered by subject
    subjects: float  # Kish's effective number of those that it rests on


class _Variable(NamedTuple):
    label: str
    columns: tuple[Column, ...]
    values: np.ndarray  # the real rows, and then the copy's


def random_slopes(columns: Sequence[Column], rng: np.random.Generator, count: int = REGRESSIONS) -> Iterator[Slope]:
    """Yield each slope of `count` regressions on one to four columns. A third of them may have an interaction."""
    choices = [variables for column in columns if (variables := _variables(column))]
    is_outcome = np.array([variables[0].columns[0].is_outcome for variables in choices])
    for number in range(count if len(choices) > 1 and is_outcome.any() else 0):
        order = rng.permutation(len(choices))
        chosen = np.roll(order, -is_outcome[order].argmax())[: 1 + rng.integers(1, MAX_PREDICTORS + 1)]
        outcome, *predictors = (choices[index][rng.integers(len(choices[index]))] for index in chosen)
        if number % 3 == 0 and len(predictors) > 1:
            first, second = predictors[:2]
            label = f"{first.label} × {second.label}"
            predictors.append(_Variable(label, first.columns + second.columns, first.values * second.values))
        yield from _slopes(outcome, predictors)


def agreement(slopes: Sequence[Slope]) -> dict[str, float]:
    """Sum up how well the slopes agree. A figure that rests on no slope is NaN.

    | figure | meaning | ideal |
    | --- | --- | --- |
    | overlap | the mean overlap of a slope's two 95% intervals, both of the real width (Karr et al., 2006) | 1 |
    | kept | the median of copy / real, over real slopes with 2.5 < |z| < 6 | 1 |
    | lost | of real slopes with |z| > 3, the fraction that is under half its size, or reversed | 0 |
    | invented | of real slopes with |z| < 1, the fraction that the copy puts beyond 3 real standard errors | 0 |
    """
    real = pd.Series([slope.real / slope.standard_error for slope in slopes], dtype=float)
    synthetic = pd.Series([slope.synthetic / slope.standard_error for slope in slopes], dtype=float)
    strength, ratio = real.abs(), synthetic / real
    return {
        "overlap": float(np.maximum(1 - (synthetic - real).abs() / _INTERVAL_WIDTH, 0).mean()),
        "kept": float(ratio[(strength > 2.5) & (strength < 6)].median()),
        "lost": float(ratio[strength > 3].lt(0.5).mean()),
        "invented": float(synthetic[strength < 1].abs().gt(3).mean()),
    }


def _slopes(outcome: _Variable, predictors: list[_Variable]) -> Iterator[Slope]:
    table = np.column_stack([np.ones(len(outcome.values)), *(variable.values for variable in (*predictors, outcome))])
    real, copy = np.split(table, [len(outcome.columns[0].real)])
    is_complete, copy = np.isfinite(real).all(axis=1), copy[np.isfinite(copy).all(axis=1)]
    x, y = real[is_complete, :-1], real[is_complete, -1]
    if len(y) < 3 * MIN_SUBJECTS or np.linalg.cond(gram := x.T @ x) > _MAX_CONDITION_NUMBER**2:
        return
    projection = np.linalg.solve(gram, x.T)
    coefficients = projection @ y
    residuals = y - x @ coefficients
    if y.var() < _MIN_VARIANCE or residuals.var() < (1 - _MAX_R_SQUARED) * y.var():
        return
    # The sandwich estimate is near zero for a cell whose outcome never varies, so it has a floor.
    variances, sizes = (projection**2).sum(axis=1) * residuals.var() / 2, np.full(len(gram), np.inf)
    clusterings = {id(column.subjects): column.subjects for v in (outcome, *predictors) for column in v.columns}
    for subjects in (subjects[is_complete] for subjects in clusterings.values()):
        scores, shares = (
            np.array([np.bincount(subjects, row) for row in part]) for part in (projection * residuals, projection**2)
        )
        variances = np.maximum(variances, (scores**2).sum(axis=1))
        sizes = np.minimum(sizes, shares.sum(axis=1) ** 2 / (shares**2).sum(axis=1))
    synthetic = np.linalg.lstsq(copy[:, :-1].T @ copy[:, :-1], copy[:, :-1].T @ copy[:, -1], rcond=1e-10)[0]
    for index, term in enumerate(predictors, 1):
        covariates = tuple(other.label for other in predictors if other is not term)
        names = tuple(column.name for column in (*outcome.columns, *term.columns))
        figures = coefficients[index], synthetic[index], np.sqrt(variances[index]), sizes[index]
        yield Slope(outcome.label, term.label, covariates, names, *map(float, figures))


def _variables(column: Column) -> list[_Variable]:
    """A column's winsorized number, or the indicators of its common categories, standardized by the real rows."""
    count, values = len(column.real), np.concatenate([column.real, column.synthetic])
    enough, found = max(MIN_SUBJECTS, MIN_FRACTION * count), []
    if column.categories is not None:
        codes, names = np.nan_to_num(values, nan=-1), [*column.categories, "(other)", "(empty)"]
        counts = pd.Series(codes[:count]).value_counts().head(MAX_LEVELS)
        found = [
            (f"{column.name} = {names[int(code)]}", 1.0 * (codes == code)) for code in counts.index[counts >= enough]
        ]
    elif np.isfinite(column.real).sum() >= enough:
        found = [(column.name, np.clip(values, *np.nanpercentile(column.real, [1, 99])))]
    return [
        _Variable(label, (column,), (cells - np.nanmean(cells[:count])) / np.nanstd(cells[:count]))
        for label, cells in found
        if _varies(cells[:count], column.subjects)
    ]


def _varies(values: np.ndarray, subjects: np.ndarray) -> bool:
    """Whether enough subjects have a value other than the mode. So must the mode, if it is one of only two."""
    counts = pd.Series(values).value_counts()
    is_mode = values == counts.index[0]
    sides = [~is_mode & ~np.isnan(values), *[is_mode] * (len(counts) == 2)]
    return all(len(pd.unique(subjects[side])) >= MIN_SUBJECTS for side in sides)
