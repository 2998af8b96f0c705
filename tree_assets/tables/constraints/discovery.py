"""Inferring constraints from the rows: one date after another, or a total that is a sum or a product."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.constraints.arithmetic import MAX_TERMS, quoted
from tree_assets.tables.constraints.comparison import Comparison
from tree_assets.tables.frames import sample_of
from tree_assets.tables.kinds.base import Measured
from tree_assets.tables.kinds.numbers import Number
from tree_assets.tables.kinds.times import Date, Datetime
from tree_assets.tables.schema import Schema

_MIN_SUPPORT = 20  # Fewer rows could satisfy a constraint by chance.
_NEARLY_ALL = 0.98
_MAX_COLUMNS = 40  # This bounds the searches over pairs and triples of columns.


def infer_constraints(frame: pd.DataFrame, schema: Schema) -> list[Comparison]:
    """Infer the constraints that a copy should keep, except those among columns that declared rules cover."""
    ruled = {name for rule in schema.rules if len(rule.names) > 1 for name in rule.names}
    sample = sample_of(frame)
    found = equalities(sample, schema)
    tied = [set(rule.names) for rule in found]
    dates = [column for column in schema.measured if isinstance(column, Date | Datetime)]
    ordered = [
        rule for rule in inequalities(sample, schema, dates, _NEARLY_ALL) if not any({*rule.names} <= t for t in tied)
    ]
    return [rule for rule in (*satisfied(found, frame), *ordered) if not set(rule.names) <= ruled]


def satisfied(rules: list[Comparison], frame: pd.DataFrame) -> list[Comparison]:
    """Keep the constraints that every row satisfies."""
    return [rule for rule in rules if rule.holds(rule.numbers(frame)).all()]


def inequalities(
    sample: pd.DataFrame, schema: Schema, columns: Sequence[Measured], fraction: float
) -> list[Comparison]:
    """Find each column's tightest lower bound among the others, unless their ranges alone imply it."""
    numbers = _varying(sample, columns[:_MAX_COLUMNS])
    names = sorted(numbers, key=lambda name: np.nanmean(numbers[name]))
    nearest: dict[str, tuple[float, str]] = {}
    for first, second in combinations(names, 2):
        both = ~np.isnan(numbers[first] + numbers[second])
        for low, high in ((first, second), (second, first)):
            below, above = numbers[low][both], numbers[high][both]
            if (
                len(below) >= _MIN_SUPPORT
                and np.mean(below <= above) >= fraction
                and np.mean(below > above[::-1]) > 0.02
            ):
                candidate = float(np.mean(above - below)), low
                nearest[high] = min(nearest.get(high, candidate), candidate)
                break
    return _parsed([f"{quoted(low)} <= {quoted(high)}" for high, (_, low) in nearest.items()], schema)


def equalities(sample: pd.DataFrame, schema: Schema) -> list[Comparison]:
    """Find the columns that are a signed sum of others, or a product of two."""
    numbers = _varying(sample, schema.measured)
    complete = {name: values for name, values in numbers.items() if np.isnan(values).mean() < 0.2}
    plain = {name: values for name, values in complete.items() if isinstance(schema.column(name), Number)}
    texts = [*_sums(complete), *_products(dict(list(plain.items())[:_MAX_COLUMNS]), schema)]
    return satisfied(_parsed(texts, schema), sample)


def _sums(numbers: dict[str, np.ndarray]) -> Iterator[str]:
    """Find linear dependencies with coefficients of 1 or -1, by QR decomposition."""
    names, rows = list(numbers), _complete_rows(numbers)
    if len(rows) < len(names) + _MIN_SUPPORT:
        return
    centred = rows - rows.mean(axis=0)
    dependent = np.abs(np.diagonal(np.linalg.qr(centred, mode="r"))) < 1e-6 * np.linalg.norm(centred, axis=0)
    for place in np.flatnonzero(dependent)[:_MAX_COLUMNS]:
        others = np.flatnonzero(~dependent[:place])
        weights = np.linalg.lstsq(centred[:, others], centred[:, place])[0].round(3)
        terms = {names[other]: weight for other, weight in zip(others, weights, strict=True) if weight}
        # One odd row in a column of zeros is no evidence.
        if terms and len(terms) < MAX_TERMS and set(terms.values()) <= {-1, 1} and _varies(rows[:, place]):
            constant = round(float(np.mean(rows[:, place] - rows[:, others] @ weights)), 6)
            yield _equation({names[place]: -1.0, **terms}, constant)


def _equation(terms: dict[str, float], constant: float) -> str:
    """The text of `sum of terms + constant == 0`, with a side of one column first."""
    sides = [[quoted(name) for name, weight in terms.items() if weight == sign] for sign in (-1, 1)]
    if constant:
        sides[constant > 0].append(f"{abs(constant):.15g}")
    return " == ".join(" + ".join(side) or "0" for side in sorted(sides, key=len))


def _products(numbers: dict[str, np.ndarray], schema: Schema) -> Iterator[str]:
    names, rows = list(numbers), _complete_rows(numbers)
    if len(rows) < _MIN_SUPPORT:
        return
    # A product with a flag, or with a column that is nearly constant, is more likely chance or a subset.
    rich = [place for place in range(len(names)) if len(np.unique(rows[:, place])) > 2 and _varies(rows[:, place])]
    few = rows[:: len(rows) // _MIN_SUPPORT][:, rich]
    products = few[:, :, None] * few[:, None, :]
    for result, place in enumerate(rich):
        column = schema.column(names[place])
        assert isinstance(column, Measured)
        wanted = few[:, result, None, None]
        matches = (np.abs(products - wanted) <= column.resolution / 2 + 1e-6 * np.abs(wanted)).all(axis=0)
        matches[result] = matches[:, result] = False
        for a, b in np.argwhere(np.triu(matches))[:1]:
            yield f"{quoted(column.name)} == {quoted(names[rich[a]])} * {quoted(names[rich[b]])}"


def _varying(sample: pd.DataFrame, columns: Sequence[Measured]) -> dict[str, np.ndarray]:
    """Read the columns that are not constant, in the units that rules use."""
    numbers = {column.name: column.to_numbers(sample[column.name]) / column.rule_unit for column in columns}
    return {
        name: values for name, values in numbers.items() if 0 < np.fmax.reduce(values) - np.fmin.reduce(values) < 1e100
    }


def _varies(numbers: np.ndarray) -> bool:
    return len(numbers) - np.unique(numbers, return_counts=True)[1].max() >= _MIN_SUPPORT / 2


def _complete_rows(numbers: dict[str, np.ndarray]) -> np.ndarray:
    rows = np.column_stack(list(numbers.values())) if len(numbers) > 1 else np.empty((0, 0))
    return rows[~np.isnan(rows).any(axis=1)]


def _parsed(texts: list[str], schema: Schema) -> list[Comparison]:
    columns, rules = {column.name: column for column in schema.columns}, []
    for text in texts:
        with suppress(TreeAssetsError):  # such as a date that equals a number
            rules += Comparison.parse(text, columns)
    return rules
