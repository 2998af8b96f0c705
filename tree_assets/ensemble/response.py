"""What lies between the target and the number that the trees learn: an exposure, a trend, and the target's range.

Trees cannot predict beyond what they have seen. So a trend gives each row a level that can, and the trees learn the
target's difference from that level, or its ratio to it. An exposure divides the target into a rate.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from tree_assets.ensemble.features import with_columns
from tree_assets.schema.kinds.catalogue import MeasuredColumn

Form = Literal["difference", "ratio", "exponential"]
_LEAST_SIZE = 0.2
_LEAST_RATIO = 1e-6  # A level that divides the target is at least this fraction of the mean level.


@dataclass(frozen=True)
class Trend:
    """A level that is linear in some columns, or exponential in one. An empty cell counts as its column's mean."""

    form: Form
    columns: list[MeasuredColumn]
    means: list[float]
    slopes: list[float]
    mean_level: float

    def __post_init__(self) -> None:
        if not len(self.columns) == len(self.means) == len(self.slopes):
            raise ValueError("a trend needs a mean and a slope for each column")

    def moves(self, numbers: np.ndarray) -> np.ndarray:
        """How far each of the columns' `numbers` (rows, columns) moves a row's level from the mean level."""
        terms = np.nan_to_num(numbers - self.means) * self.slopes
        return self.mean_level * np.expm1(np.minimum(terms, 50)) if self.form == "exponential" else terms

    def offsets_and_scales(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        levels = self.mean_level + self.moves(numbers).sum(axis=1)
        if self.form == "difference":
            return levels, np.ones(len(levels))
        return np.zeros(len(levels)), np.maximum(levels, _LEAST_RATIO * self.mean_level)

    @property
    def is_fitted(self) -> bool:
        """Whether its slopes were fitted. Otherwise the level is one column as it stands."""
        return self.slopes != [1.0]

    @property
    def description(self) -> str:
        names = ", ".join(repr(column.name) for column in self.columns)
        level = f"a {'curve' if self.form == 'exponential' else 'line'} in {names}" if self.is_fitted else names
        return f"its {'difference from' if self.form == 'difference' else 'ratio to'} {level}"


@dataclass(frozen=True)
class Terms:
    """For each row, target = exposure × (offset + scale × learnt value)."""

    exposures: np.ndarray
    offsets: np.ndarray
    scales: np.ndarray

    def reduced(self, targets: np.ndarray) -> np.ndarray:
        """The values to learn. A row without an exposure above 0 has none."""
        return (targets / np.where(self.exposures > 0, self.exposures, np.nan) - self.offsets) / self.scales

    def restored(self, values: np.ndarray) -> np.ndarray:
        return self.exposures * (self.offsets + self.scales * values)


@dataclass(frozen=True)
class Response:
    exposure: MeasuredColumn | None = None
    trend: Trend | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)
    mean_exposure: float = 1.0

    @property
    def exposure_name(self) -> str | None:
        return self.exposure.name if self.exposure else None

    def terms(self, frame: pd.DataFrame) -> Terms:
        """The rows' terms. An exposure that is missing or negative is NaN."""
        ones = np.ones(len(frame))
        exposures = numbers_of([self.exposure], frame)[:, 0] if self.exposure else ones
        trend = self.trend and self.trend.offsets_and_scales(numbers_of(self.trend.columns, frame))
        return Terms(np.where(exposures >= 0, exposures, np.nan), *trend or (0 * ones, ones))

    def sizes(self, values: np.ndarray, exposures: np.ndarray) -> np.ndarray:
        """What the errors of these learnt values are measured against.

        Those of a ratio are relative. Chance grows with the root of an exposure, and the error of its rate in step.
        """
        is_ratio = self.trend and self.trend.form != "difference"
        sizes, relative = np.maximum(values, _LEAST_SIZE) if is_ratio else 1, exposures / self.mean_exposure
        return sizes * (np.sqrt(relative + relative**2) if self.exposure else np.ones(len(values)))

    def predictions(self, values: np.ndarray, frame: pd.DataFrame) -> np.ndarray:
        """The predictions, from the learnt values (rows,). Probabilities (rows, classes) stay as they are."""
        return values if values.ndim > 1 else np.clip(self.terms(frame).restored(values), *self.limits)

    def contributions(self, shap: np.ndarray, frame: pd.DataFrame, columns: list[str]) -> np.ndarray:
        """From the learnt values' SHAP values and base value, as (rows, columns + 1), to the predictions'."""
        terms, base = self.terms(frame), shap[:, -1]
        shap = np.c_[shap[:, :-1] * terms.scales[:, None], base]
        if trend := self.trend:
            by_level = np.ones(len(base)) if trend.form == "difference" else base
            moved = [columns.index(column.name) for column in trend.columns]
            shap[:, moved] += trend.moves(numbers_of(trend.columns, frame)) * by_level[:, None]
            shap[:, -1] = base + trend.mean_level if trend.form == "difference" else base * trend.mean_level
        shap *= terms.exposures[:, None]
        return rescaled(shap, np.clip(shap[:, -1], *self.limits), np.clip(shap.sum(axis=1), *self.limits))


def rescaled(shap: np.ndarray, bases: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Carry SHAP values through a monotone function: they keep their ratios, and add up to the new `totals`."""
    sums = shap[:, :-1].sum(axis=1)
    # Where the values cancel, the quotient would be that of two rounding errors.
    is_defined = np.abs(sums) > 1e-9 * np.abs(shap[:, :-1]).sum(axis=1)
    is_changed = (bases != shap[:, -1]) | (totals != shap.sum(axis=1))
    slopes = np.divide(totals - bases, sums, out=np.ones(len(sums)), where=is_defined & is_changed)
    return np.c_[shap[:, :-1] * slopes[:, None], bases]


def numbers_of(columns: list[MeasuredColumn], frame: pd.DataFrame) -> np.ndarray:
    """The columns' cells as (rows, columns)."""
    frame = with_columns(frame, [column.name for column in columns])
    return np.reshape([column.to_numbers(frame[column.name]) for column in columns], (len(columns), len(frame))).T
