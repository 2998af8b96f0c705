"""A table's target column as the numbers or classes to predict, and warnings of a bad target or of leakage."""

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.ensemble.options import Loss
from tree_assets.frames.dtypes import unboxed
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.inference import infer_kind
from tree_assets.schema.table import Schema

_MANY_CLASSES = 20
_LEAK_ROWS = 5_000
_LEAK_THRESHOLD = 0.95  # the fraction of the target's variation that one feature explains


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
    """A warning if the labels are dates or keys, since later rows will not have the same classes."""
    name, count = str(labels.name), labels.nunique()
    kind = infer_kind(name, labels.drop_duplicates() if count <= _MANY_CLASSES else labels)
    if kind in ("date", "datetime"):
        return [f"The target {name!r} holds dates, and each is taken for a class. Predict it as a number instead."]
    if count > _MANY_CLASSES and (kind == "id" or count > len(labels) / 2):
        return [f"The target {name!r} looks like a key: it has {count:,} classes in {len(labels):,} rows."]
    return []


def leak_warnings(codes: np.ndarray, y: np.ndarray, has_classes: bool, names: list[str]) -> list[str]:
    """A warning for each feature of `codes` (rows, features) that almost determines the target.

    With the rows sorted by such a feature, neighbours agree on `y` far better than randomly paired rows do.
    """
    rows = stream(0, "leaks").choice(len(y), min(len(y), _LEAK_ROWS), replace=False)
    values = y[rows] if has_classes else pd.Series(y[rows]).rank().to_numpy()

    def disagreement(ordered: np.ndarray) -> float:
        steps = np.diff(ordered)
        return float(np.sum(steps != 0 if has_classes else steps**2))

    allowed = (1 - _LEAK_THRESHOLD) * disagreement(values)
    return [
        f"{name!r} all but gives the target away. If it is not known when you predict, list it under `exclude`."
        for name, column in zip(names, codes[rows].T, strict=True)
        if disagreement(values[np.argsort(column, kind="stable")]) < allowed
    ]
