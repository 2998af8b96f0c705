"""The rules and column limits that `init` suggests, for the user to confirm."""

from typing import Any

import numpy as np
import pandas as pd

from tree_assets.tables.categorical import factorized
from tree_assets.tables.constraints.discovery import equalities, inequalities, satisfied
from tree_assets.tables.frames import named, sample_of
from tree_assets.tables.kinds.invented import Invented
from tree_assets.tables.kinds.numbers import Number
from tree_assets.tables.kinds.times import Date, Datetime
from tree_assets.tables.schema import Schema

_MAX_INEQUALITIES = 10
_MAX_COLUMNS = 40
_ROWS_PER_CATEGORY = 5


def suggest_rules(frame: pd.DataFrame, schema: Schema) -> list[str | dict[str, list[str]]]:
    """Suggest rules that every row satisfies, in the form that the `rules` option takes."""
    frame = named(frame)
    sample = sample_of(frame)
    equal = satisfied(equalities(sample, schema), frame)
    dates = [column for column in schema.measured if isinstance(column, Date | Datetime)]
    numbers = [column for column in schema.measured if isinstance(column, Number)]
    ordered = satisfied([*inequalities(sample, schema, dates, 1.0), *inequalities(sample, schema, numbers, 1.0)], frame)
    ordered = [rule for rule in ordered if not any({*rule.names} <= {*other.names} for other in equal)]
    return [*(rule.text for rule in (*equal, *ordered[:_MAX_INEQUALITIES])), *_combinations(frame, schema)]


def suggest_limits(frame: pd.DataFrame, schema: Schema) -> dict[str, dict[str, Any]]:
    """Suggest each column's `min`, `nullable` and `unique`. They quote no real value, since a config is shared."""
    frame, limits = named(frame), {}
    for column in schema.kept:
        series = frame[column.name]
        own = {
            "min": 0 if isinstance(column, Number) and np.fmin.reduce(column.to_numbers(series)) >= 0 else None,
            "nullable": None if column.nullable else False,
            "unique": True
            if isinstance(column, Invented) and column.kind in ("id", "email") and series.is_unique
            else None,
        }
        limits[column.name] = {option: value for option, value in own.items() if value is not None}
    return {name: own for name, own in limits.items() if own}


def _combinations(frame: pd.DataFrame, schema: Schema) -> list[dict[str, list[str]]]:
    """Group each categorical column with those that functionally depend on it, as a city does on a postcode."""
    codes = {name: factorized(frame[name])[0] + 1 for name in schema.of_kind("category")[:_MAX_COLUMNS]}
    codes = {name: own for name, own in codes.items() if 1 < own.max() <= len(frame) / _ROWS_PER_CATEGORY}
    found: list[list[str]] = []
    for name in sorted(codes, key=lambda name: -codes[name].max()):
        if not any(name in names for names in found):
            others = [other for other in codes if other != name and _determines(codes[name], codes[other])]
            found += [[*others, name]] if others else []
    return [{"combination": names} for names in found]


def _determines(first: np.ndarray, second: np.ndarray) -> bool:
    table = np.zeros(first.max() + 1, int)
    for rows in (slice(200), slice(None)):  # Nearly every pair fails on the first rows.
        table[first[rows]] = second[rows]
        if (table[first[rows]] != second[rows]).any():
            return False
    return True
