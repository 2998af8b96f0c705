"""A table's target column as the numbers or classes to predict, and warnings of a bad target or of leakage."""

import numpy as np
import pandas as pd
from scipy.stats import skew

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.ensemble.objective import as_numbers
from tree_assets.ensemble.options import Binning, Loss, Targeted
from tree_assets.frames.columns import require_columns
from tree_assets.frames.dtypes import unboxed
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import MeasuredColumn
from tree_assets.schema.kinds.inference import infer_kind
from tree_assets.schema.kinds.numbers import Number
from tree_assets.schema.kinds.times import Duration
from tree_assets.schema.table import Schema

_MIN_ROWS_TO_CHOOSE, _MIN_VARIATION, _MIN_SKEW = 30, 0.3, 1.0
_OFTEN, _MAX_COUNT = 0.05, 20  # the fraction of zeros in an amount, and the largest median of a count above 0
_PILE = 0.01  # the fraction of the rows
_MANY_CLASSES = 20
_LEAK_ROWS = 5_000
_LEAK_THRESHOLD = 0.95  # the fraction of the target's variation that one feature explains


def choose_loss(frame: pd.DataFrame, schema: Schema, target: str, options: Targeted) -> Loss:
    """Unless it is set: log loss for a categorical target or a number of just two values, and else squared error."""
    if options.loss:
        return options.loss
    column = schema.column(target)
    if isinstance(column, Measured):
        return (
            "log_loss" if column.kind == "number" and frame[target].nunique() == 2 and not options.exposure else "mse"
        )
    if column.kind not in ("category", "boolean"):
        raise TreeAssetsError(
            f"The target {target!r} is of kind {column.kind}, which cannot be predicted. "
            "Give it kind: category or kind: number under `columns`, or set predict: false."
        )
    return "log_loss"


def choose_link(target: pd.Series, loss: Loss, options: Binning) -> Loss:
    """Replace the default of squared error by a loss with a log link, for a skewed target that is never negative.

    That is Tweedie's for an amount that is often 0, and otherwise Poisson's. Both predict the mean.
    """
    if options.loss or loss != "mse" or (y := as_numbers(target)).min() < 0:
        return loss
    is_skewed = len(y) >= _MIN_ROWS_TO_CHOOSE and y.std() > _MIN_VARIATION * y.mean() and skew(y) > _MIN_SKEW
    if not (options.exposure or (options.with_folds and is_skewed)):
        return loss
    is_count = not (y % 1).any() and np.median(y[y > 0] if y.any() else 0) <= _MAX_COUNT
    return "tweedie" if np.mean(y == 0) > _OFTEN and not is_count else "poisson"


def exposure_column(schema: Schema, name: str | None, loss: Loss, target: str) -> MeasuredColumn | None:
    if name is None:
        return None
    require_columns([name], schema.names, "`exposure`")
    column = schema.column(name)
    if loss == "log_loss" or name == target or not isinstance(column, Number | Duration):
        raise TreeAssetsError(
            f"`exposure` names a column of numbers, such as years insured, to which a numeric target is proportional. "
            f"That does not fit {name!r}, of kind {column.kind}, and the target {target!r} with the loss {loss}."
        )
    return column


def target_limits(
    target: pd.Series, entities: np.ndarray, dates: np.ndarray | None, schema: Schema, options: Binning
) -> tuple[float, float]:
    """The range that predictions and bounds keep to. It discloses no one's extreme value.

    Each end is the nearest of these: a declared limit; 0; an extreme value at which the rows have always piled up; and
    the ends of a correlation, a fraction or a percentage, unless the target moves with the date.
    """
    y, ends = as_numbers(target), [-np.inf, 0, np.inf]
    is_early = np.ones(len(y), bool) if dates is None else dates <= np.median(dates)
    for end in () if options.exposure else (y.min(), y.max()):
        if np.mean(y[is_early] == end) >= _PILE and len(np.unique(entities[y == end])) >= options.min_category_count:
            ends.append(end)
    if not (options.exposure or (dates is not None and moves_with(y, dates))):
        ends += (-1, 1) if np.abs(y).max() <= 1 else (100,) if 0 <= y.min() <= y.max() <= 100 else ()
    if target.name in options.exclude and isinstance(column := schema.column(str(target.name)), Measured):
        ends += column.bounds
    return float(max(end for end in ends if end <= y.min())), float(min(end for end in ends if end >= y.max()))


def moves_with(y: np.ndarray, dates: np.ndarray) -> bool:
    """Whether the target's rank correlation with the date is more than three standard errors."""
    return bool(abs(rank_correlations(y[:, None], dates)[0]) * np.sqrt(len(y)) > 3)


def rank_correlations(numbers: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """That of each column of `numbers` (rows, columns) with the date. It is 0 for a constant one."""
    ranks = pd.DataFrame(np.c_[numbers, dates]).rank()
    scaled = ((ranks - ranks.mean()) / ranks.std(ddof=0)).fillna(0).to_numpy()
    return np.mean(scaled[:, :-1] * scaled[:, -1:], axis=0)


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
