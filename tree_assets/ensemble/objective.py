"""What is predicted: the target as numbers, the loss of a margin, and a margin as a prediction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from tree_assets.core.errors import TreeAssetsError
from tree_assets.ensemble.options import Loss

MAX_CLASSES = 200
MAX_SPREAD = 1e15  # LightGBM keeps sums of squared errors as float32
_HUBER_DEVIATIONS = 1.345  # Huber's choice: 95% as efficient as least squares when errors are normal


@dataclass(frozen=True)
class Objective:
    target: str
    loss: Loss
    classes: list[bool | int | float | str]  # in order; none for a regression
    centre: float = 0.0  # LightGBM keeps a target as float32, which would blur 1e9 ± 1
    huber_delta: float = 0.0

    @property
    def outputs(self) -> int:
        """The number of margins per row: one per class, or just one for two classes or a regression."""
        return len(self.classes) if len(self.classes) > 2 else 1

    def encode(self, target: pd.Series) -> np.ndarray:
        """The target as centred numbers, or as positions in `classes`. A missing value or an unseen class is NaN."""
        if not self.classes:
            return as_numbers(target) - self.centre
        codes, seen = pd.factorize(target)
        position = {label: index for index, label in enumerate(self.classes)}
        return np.array([position.get(label, np.nan) for label in _json_labels(seen)] + [np.nan])[codes]

    def losses(self, y: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """The loss of each row, as (..., rows), from `y` (rows,) and `margins` (..., rows, outputs)."""
        if self.outputs > 1:
            shifted = margins - margins.max(axis=-1, keepdims=True)
            return np.log(np.exp(shifted).sum(axis=-1)) - shifted[..., np.arange(len(y)), y.astype(int)]
        if self.classes:
            against = margins[..., 0] * (1 - 2 * y)
            return np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))  # This is a faster logaddexp.
        error = np.abs(margins[..., 0] - y)
        if self.loss == "huber":
            inner = np.minimum(error, self.huber_delta)
            return inner * (error - inner / 2)
        return error if self.loss == "mae" else error * error

    def gradients(self, y: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """The derivatives of `losses`, in the shape of `margins`."""
        if self.outputs > 1:
            return softmax(margins, axis=-1) - (y[:, None] == np.arange(self.outputs))
        if self.classes:
            return expit(margins) - y[:, None]
        errors = margins - y[:, None]
        if self.loss == "huber":
            return np.clip(errors, -self.huber_delta, self.huber_delta)
        return np.sign(errors) if self.loss == "mae" else 2 * errors

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The margins (outputs,) of the best constant: class frequencies, the mean, or a robust loss's median."""
        if not self.classes:
            return np.array([np.average(y, weights=weights) if self.loss == "mse" else np.median(y)])
        logs = np.log(np.bincount(y.astype(int), weights, len(self.classes)) + 1e-9)
        return logs - logs.mean() if self.outputs > 1 else logs[1:] - logs[0]

    def predictions(self, margins: np.ndarray) -> np.ndarray:
        """Numbers (rows,), or probabilities (rows, classes)."""
        if not self.classes:
            return margins[:, 0] + self.centre
        if self.outputs == 1:
            margins = np.column_stack([np.zeros(len(margins)), margins])
        return softmax(margins, axis=1)


def fit_objective(target: pd.Series, loss: Loss, huber_delta: float | None) -> Objective:
    if loss == "log_loss":
        return Objective(str(target.name), loss, _classes(target))
    y = as_numbers(target)
    if np.ptp(y) > MAX_SPREAD:
        raise TreeAssetsError(
            f"The target {target.name!r} spans more than {MAX_SPREAD:.0e}, the limit. Give it in a larger unit."
        )
    median = float(np.median(y))
    if loss == "huber" and not huber_delta:
        # LightGBM's default is 0.9 whatever the unit, so that a target in thousands would hardly be learnt.
        huber_delta = _HUBER_DEVIATIONS * float(1.4826 * np.median(np.abs(y - median)) or y.std() or 1)
    return Objective(str(target.name), loss, [], median, huber_delta or 0.0)


def has_target(target: pd.Series, loss: Loss) -> np.ndarray:
    return target.notna().to_numpy() if loss == "log_loss" else ~np.isnan(as_numbers(target))


def as_numbers(target: pd.Series) -> np.ndarray:
    """The target as float64, with NaN for a missing or infinite value."""
    try:
        numbers = target.astype("float64").to_numpy()
    except (TypeError, ValueError):
        raise TreeAssetsError(
            f"The target {target.name!r} does not hold numbers. Predict classes, whose loss is log_loss."
        ) from None
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _classes(target: pd.Series) -> list[bool | int | float | str]:
    seen = target.unique()
    if len(seen) > MAX_CLASSES:
        raise TreeAssetsError(
            f"The target {target.name!r} has {len(seen):,} classes, and the limit is {MAX_CLASSES}. "
            "Merge the rare ones, or predict it as a number."
        )
    if len(seen) < 2:
        raise TreeAssetsError(f"The target {target.name!r} has only one class in the training rows. It needs two.")
    return sorted_classes(seen)


def sorted_classes(labels: pd.Index) -> list[bool | int | float | str]:
    return sorted(set(_json_labels(labels)), key=lambda label: (isinstance(label, str), label))


def _json_labels(labels: pd.Index) -> list[bool | int | float | str]:
    """Labels as values that JSON keeps."""
    unwrapped = (label.item() if isinstance(label, np.generic) else label for label in labels)
    return [label if isinstance(label, int | float) else str(label) for label in unwrapped]
