"""A table's target column, as the numbers or classes that are predicted."""

import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.ensemble.options import Loss
from tree_assets.tables.dtypes import unboxed
from tree_assets.tables.kinds.base import Measured
from tree_assets.tables.kinds.inference import infer_kind
from tree_assets.tables.schema import Schema

_MANY_CLASSES = 20


def choose_loss(frame: pd.DataFrame, schema: Schema, target: str) -> Loss:
    """Log loss for a categorical target or a number of just two values, such as 0 and 1; else squared error."""
    column = schema.column(target)
    if isinstance(column, Measured):
        return "log_loss" if column.kind == "number" and frame[target].nunique() == 2 else "mse"
    if column.kind not in ("category", "boolean"):
        raise TreeAssetsError(
            f"The target {target!r} is of kind {column.kind}, which cannot be predicted. "
            "Give it kind: category or kind: number under `columns`, or set predict: false."
        )
    return "log_loss"


def read_target(frame: pd.DataFrame, schema: Schema, target: str, loss: Loss) -> pd.Series:
    """The target as numbers for a regression (a date becomes one too), or else as its labels."""
    column = schema.column(target)
    if isinstance(column, Measured) and loss != "log_loss":
        return pd.Series(column.to_numbers(frame[target]), name=target)
    return unboxed(frame[target])


def class_warnings(labels: pd.Series) -> list[str]:
    """A warning if the labels are dates or keys, which name no classes that later rows will have."""
    name, count = str(labels.name), labels.nunique()
    kind = infer_kind(name, labels.drop_duplicates() if count <= _MANY_CLASSES else labels)
    if kind in ("date", "datetime"):
        return [f"The target {name!r} holds dates, and each is taken for a class. Predict it as a number instead."]
    if count > _MANY_CLASSES and (kind == "id" or count > len(labels) / 2):
        return [f"The target {name!r} looks like a key: it has {count:,} classes in {len(labels):,} rows."]
    return []
