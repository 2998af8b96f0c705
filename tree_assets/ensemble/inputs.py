"""Converting the estimators' arguments to the frames and arrays that the steps take."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d

from tree_assets.core.errors import TreeAssetsError
from tree_assets.ensemble.encoding import Examples
from tree_assets.ensemble.folds import Units
from tree_assets.ensemble.objective import has_target
from tree_assets.ensemble.options import Loss
from tree_assets.ensemble.split import number_dates
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.dtypes import unboxed
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.fit import fit_column
from tree_assets.schema.options import ColumnOptions


def as_frame(X: Any, inputs: list[str] | None = None, model: str = "") -> pd.DataFrame:
    """`X` as a DataFrame. A DataFrame's columns are matched by name, and an array's to `inputs` by position."""
    if isinstance(X, pd.DataFrame):
        return with_text_labels(X)
    try:
        numbers = check_array(X, dtype=(np.float64, np.float32), ensure_all_finite=False, input_name="X")
    except ValueError as error:
        raise TreeAssetsError(f"X must be a DataFrame, or a 2D array of numbers. {error}") from None
    if inputs and numbers.shape[1] != len(inputs):
        raise TreeAssetsError(
            f"X has {numbers.shape[1]} features, but {model} is expecting {len(inputs)} features as input."
        )
    return pd.DataFrame(numbers, columns=inputs or array_names(numbers.shape[1]), copy=False)


def array_names(count: int) -> list[str]:
    """The names that `pd.DataFrame(array)` gives, so that such a frame may stand in for the array."""
    return [str(position) for position in range(count)]


def as_examples(frame: pd.DataFrame, y: Any, loss: Loss, sample_weight: Any = None) -> Examples:
    """The rows that can be learnt from: those with a target, and a weight above zero."""
    target = _as_target(y)
    weights = np.ones(len(frame)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    for name, shape in {"y": target.shape, "sample_weight": weights.shape}.items():
        if shape != (len(frame),):
            raise TreeAssetsError(f"X has {len(frame):,} rows, but {name} has the shape {shape}. Give one for each.")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise TreeAssetsError("sample_weight holds a negative, missing or infinite weight. Give numbers from 0 up.")
    rows = np.flatnonzero(has_target(target, loss) & (weights > 0))
    if not len(rows):
        raise TreeAssetsError("No row can be learnt from: each has no value in y, or a weight of zero.")
    return Examples(frame, target, rows, weights)


def as_units(examples: Examples, group: Any, time: Any, horizon: Any) -> Units | None:
    """The groups or dates of the training rows, which the folds must keep whole."""
    if (group is not None and time is not None) or not isinstance(horizon, Integral) or int(horizon) < 0:
        raise TreeAssetsError("Give `group` or `time`, not both, and as `horizon` a number of dates from 0 up.")
    if horizon and time is None:
        raise TreeAssetsError("`horizon` counts dates. Give each row's with `time`.")
    name, given = ("group", group) if time is None else ("time", time)
    if given is None:
        return None
    if np.shape(given) != (len(examples.frame),):
        raise TreeAssetsError(f"X has {len(examples.frame):,} rows, but {name} has the shape {np.shape(given)}.")
    values = pd.Series(given).iloc[examples.rows]
    if time is None:
        return Units(pd.factorize(values, use_na_sentinel=False)[0])
    column = fit_column(name, values, ColumnOptions(), None, is_target=values.dtype.kind in "iuf")
    if not isinstance(column, Measured) or column.nullable:
        raise TreeAssetsError("`time` needs a date or a number for every row.")
    return Units(number_dates(values, column, [])[0], int(horizon))


def _as_target(y: Any) -> pd.Series:
    if y is None:
        raise TreeAssetsError("Fitting requires y to be passed, but the target y is None.")
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if not isinstance(y, pd.Series):
        try:
            y = pd.Series(column_or_1d(y, warn=True), name="y")
        except ValueError as error:
            raise TreeAssetsError(str(error)) from None
    return unboxed(y)
