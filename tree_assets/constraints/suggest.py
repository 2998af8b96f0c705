"""The rules and column limits that `init` suggests, for the user to confirm."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.infer import Invariant
from tree_assets.constraints.discovery.keys import KeyDependency
from tree_assets.constraints.discovery.pairs import unique_date
from tree_assets.constraints.enforcement.equation import Equation
from tree_assets.constraints.enforcement.lookup import Dependency
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.limits import is_large
from tree_assets.schema.declared.combination import UniqueSet
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.kinds.numbers import Number
from tree_assets.schema.table import Schema

_MIN_COUNT = 5  # Nothing that is fitted with it is kept.

Rule = str | dict[str, list[str]]


def as_rule(invariant: Invariant, frame: pd.DataFrame) -> Rule | None:
    """Write an invariant as the `rules` option takes it. Give None if it cannot be declared, or a row breaks it."""
    frame = with_text_labels(frame)
    if isinstance(invariant, UniqueSet):
        return {"unique": invariant.names} if len(invariant.names) > 1 else None
    if isinstance(invariant, KeyDependency):
        return None
    if isinstance(invariant, Equation):
        is_exact = not invariant.offsets and invariant.rule.holds(invariant.rule.numbers(frame)).all()
        return invariant.text if is_exact else None
    if isinstance(invariant, Dependency):
        is_categorical = not any(isinstance(column, Measured) for column in invariant.columns)
        return {"combination": invariant.names} if is_categorical and not invariant.broken(frame).any() else None
    return None if invariant.broken(frame).any() else invariant.text


def suggest_limits(frame: pd.DataFrame, schema: Schema) -> dict[str, dict[str, Any]]:
    """Suggest each column's `min`, `nullable` and `unique`. They quote no real value, since a config is shared."""
    frame, limits = with_text_labels(frame), defaultdict[str, dict[str, Any]](dict)
    for column in schema.kept:
        series = frame[column.name]
        if isinstance(column, Number) and np.fmin.reduce(column.to_numbers(series)) >= 0:
            limits[column.name]["min"] = 0
        if not column.nullable:
            limits[column.name]["nullable"] = False
        if isinstance(column, Invented) and column.kind in ("id", "email") and series.is_unique:
            limits[column.name]["unique"] = True
    return dict(limits)


def suggest_series(frame: pd.DataFrame, schema: Schema) -> list[str]:
    """Suggest the date by which a table is one series, as a list of one name or none."""
    if schema.counted_by or schema.order_by or is_large(*frame.shape):
        return []
    date = unique_date(with_text_labels(frame), schema, _MIN_COUNT)
    return date.names if date else []
