"""Rules and limits that a table seems to obey, for a person to confirm."""

from typing import Any

import numpy as np
import pandas as pd

from tree_assets.tables.categorical import factorized
from tree_assets.tables.constraints.discovery import identities, obeyed, orders
from tree_assets.tables.frames import named, sample_of
from tree_assets.tables.kinds.invented import Invented
from tree_assets.tables.kinds.numbers import Number
from tree_assets.tables.kinds.times import Date, Datetime
from tree_assets.tables.schema import Schema

_MAX_ORDERS = 10
_SEARCHED = 40
_ROWS_PER_LEVEL = 5


def suggest_rules(frame: pd.DataFrame, schema: Schema) -> list[str | dict[str, list[str]]]:
    """Each as `rules` takes it. Every row of the frame obeys them all."""
    frame = named(frame)
    sample = sample_of(frame)
    equal = obeyed(identities(sample, schema), frame)
    dates = [column for column in schema.measured if isinstance(column, Date | Datetime)]
    numbers = [column for column in schema.measured if isinstance(column, Number)]
    ordered = obeyed([*orders(sample, schema, dates, 1.0), *orders(sample, schema, numbers, 1.0)], frame)
    ordered = [rule for rule in ordered if not any({*rule.names} <= {*other.names} for other in equal)]
    return [*(rule.text for rule in (*equal, *ordered[:_MAX_ORDERS])), *_combinations(frame, schema)]


def suggest_limits(frame: pd.DataFrame, schema: Schema) -> dict[str, dict[str, Any]]:
    """Each column's options. No real value is among them, since a config is often shared."""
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
    """Each category with those that it determines, as a postcode does its city."""
    codes = {name: factorized(frame[name])[0] + 1 for name in schema.of_kind("category")[:_SEARCHED]}
    codes = {name: own for name, own in codes.items() if 1 < own.max() <= len(frame) / _ROWS_PER_LEVEL}
    found: list[list[str]] = []
    for name in sorted(codes, key=lambda name: -codes[name].max()):
        if not any(name in names for names in found):
            others = [other for other in codes if other != name and _determines(codes[name], codes[other])]
            found += [[*others, name]] if others else []
    return [{"combination": names} for names in found]


def _determines(first: np.ndarray, second: np.ndarray) -> bool:
    table = np.zeros(first.max() + 1, int)
    for rows in (slice(200), slice(None)):  # nearly every pair fails at once
        table[first[rows]] = second[rows]
        if (table[first[rows]] != second[rows]).any():
            return False
    return True
