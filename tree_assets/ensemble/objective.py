"""What is predicted: the target as numbers, the loss of a margin, and a margin as a prediction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from tree_assets.core.errors import TreeAssetsError
from tree_assets.ensemble.options import LOG_LOSSES, ROBUST_LOSSES, Loss

MAX_CLASSES = 200
MAX_SPREAD = 1e15  # LightGBM keeps sums of squared errors as float32
_LEAST_MEAN, _MAX_LOG = 1e-9, 30
_HUBER_DEVIATIONS = 1.345  # Huber's choice: 95% as efficient as least squares when errors are normal


@dataclass(frozen=True)
class Objective:
    target: str
    loss: Loss
    classes: list[bool | int | float | str]  # in order; none for a regression
    centre: float = 0.0  # LightGBM keeps a target as float32, which would blur 1e9 ± 1
    huber_delta: float = 0.0
    unit: float = 1.0  # With a log link it is the mean, since LightGBM's penalties then depend on the target's unit.
    quantile: float = 0.5
    power: float = 1.0  # With a log link, the variance is proportional to this power of the mean.

    @property
    def has_log_link(self) -> bool:
        return self.loss in LOG_LOSSES

    @property
    def is_smooth(self) -> bool:
        return self.loss not in ROBUST_LOSSES

    @property
    def outputs(self) -> int:
        """The number of margins per row: one per class, or just one for two classes or a regression."""
        return len(self.classes) if len(self.classes) > 2 else 1

    def encode(self, target: pd.Series) -> np.ndarray:
        """The target as the trees learn it: centred, scaled for a log link, or as positions in `classes`."""
        observed = self.observed(target)
        # LightGBM refuses a fold whose counts are all 0.
        return np.maximum(observed / self.unit, _LEAST_MEAN) if self.has_log_link else observed - self.centre

    def observed(self, target: pd.Series) -> np.ndarray:
        """The target as numbers, or as positions in `classes`. A missing value or an unseen class is NaN."""
        if not self.classes:
            return as_numbers(target)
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
        if self.has_log_link:
            return 2 * (self._negative_log_likelihoods(y, margins[..., 0]) - self.least_losses(y))
        if self.loss == "quantile":
            return self.errors(y, margins[..., 0])
        error = np.abs(margins[..., 0] - y)
        if self.loss == "huber":
            inner = np.minimum(error, self.huber_delta)
            return inner * (error - inner / 2)
        return error if self.loss == "mae" else error * error

    def errors(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Each number's loss on the target's own scale: the square of its error, or a robust loss's pinball."""
        errors = y - predicted
        return errors**2 if self.is_smooth else errors * (self.quantile - (errors < 0))

    def least_losses(self, y: np.ndarray) -> np.ndarray:
        """What LightGBM's metric would be for a perfect prediction."""
        return self._negative_log_likelihoods(y, np.log(y)) if self.has_log_link else np.zeros(len(y))

    def _negative_log_likelihoods(self, y: np.ndarray, logs: np.ndarray) -> np.ndarray:
        logs, power = np.clip(logs, -_MAX_LOG, _MAX_LOG), self.power
        if power == 1:
            return np.exp(logs) - y * logs
        return np.exp((2 - power) * logs) / (2 - power) - y * np.exp((1 - power) * logs) / (1 - power)

    def gradients(self, y: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """The derivatives of `losses`, in the shape of `margins`."""
        if self.outputs > 1:
            return softmax(margins, axis=-1) - (y[:, None] == np.arange(self.outputs))
        if self.classes:
            return expit(margins) - y[:, None]
        if self.has_log_link:
            logs = np.clip(margins, -_MAX_LOG, _MAX_LOG)
            return 2 * (np.exp(logs) - y[:, None]) * (np.exp((1 - self.power) * logs) if self.power > 1 else 1)
        errors = margins - y[:, None]
        if self.loss == "quantile":
            return (errors > 0) - self.quantile
        if self.loss == "huber":
            return np.clip(errors, -self.huber_delta, self.huber_delta)
        return np.sign(errors) if self.loss == "mae" else 2 * errors

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The margins (outputs,) of the best constant: class frequencies, the mean, or a robust loss's quantile."""
        if not self.classes:
            value = np.average(y, weights=weights) if self.is_smooth else np.quantile(y, self.quantile)
            return np.log([value]) if self.has_log_link else np.array([value])
        logs = np.log(np.bincount(y.astype(int), weights, len(self.classes)) + 1e-9)
        return logs - logs.mean() if self.outputs > 1 else logs[1:] - logs[0]

    def predictions(self, margins: np.ndarray) -> np.ndarray:
        """Numbers (rows,), or probabilities (rows, classes)."""
        if self.has_log_link:
            return self.unit * np.exp(np.minimum(margins[:, 0], _MAX_LOG))
        if not self.classes:
            return margins[:, 0] + self.centre
        if self.outputs == 1:
            margins = np.column_stack([np.zeros(len(margins)), margins])
        return softmax(margins, axis=1)


def fit_objective(target: pd.Series, loss: Loss, huber_delta: float | None, quantile: float, power: float) -> Objective:
    if loss == "log_loss":
        return Objective(str(target.name), loss, _classes(target))
    y = as_numbers(target)
    if np.ptp(y) > MAX_SPREAD:
        raise TreeAssetsError(
            f"The target {target.name!r} spans more than {MAX_SPREAD:.0e}, the limit. Give it in a larger unit."
        )
    if loss in LOG_LOSSES:
        if y.min() < 0:
            raise TreeAssetsError(f"The loss {loss} needs a target that is never negative, and {target.name!r} is.")
        return Objective(str(target.name), loss, [], unit=float(y.mean()) or 1, power=power if loss == "tweedie" else 1)
    median = float(np.median(y))
    if loss == "huber" and not huber_delta:
        # LightGBM's default is 0.9 whatever the unit, so that a target in thousands would hardly be learnt.
        huber_delta = _HUBER_DEVIATIONS * float(1.4826 * np.median(np.abs(y - median)) or y.std() or 1)
    return Objective(
        str(target.name), loss, [], median, huber_delta or 0.0, quantile=quantile if loss == "quantile" else 0.5
    )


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
