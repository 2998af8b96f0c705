"""The exponential tilt that a model of format 2 holds in place of a calibration. It is applied, and never fitted."""

from dataclasses import dataclass

import numpy as np

from tree_assets.core.records import Array

MAX_LOG_WEIGHT = 3.0


@dataclass(frozen=True)
class Terms:
    """Standardized columns of a regression. Each is a field's number, its logarithm, or one category's indicator."""

    fields: Array
    categories: Array  # the cell that is indicated, or NaN for a number, or minus infinity for its logarithm
    means: Array
    scales: Array

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """The columns, as (rows, terms), with the mean for a missing value."""
        values, is_log = cells[:, self.fields], np.isneginf(self.categories)
        values[:, is_log] = np.log(np.where(values[:, is_log] > 0, values[:, is_log], np.nan))
        values = np.where(np.isfinite(self.categories), values == self.categories, values)
        return np.nan_to_num((values - self.means) / self.scales, posinf=0, neginf=0)


@dataclass(frozen=True)
class Tilt:
    """The log weight Σ (y − x·β)·(x·θ) of a row, over the outcomes y, where x is 1 and then the regressors."""

    regressors: Terms
    outcomes: Terms
    coefficients: Array  # β, as (1 + regressors, outcomes)
    slopes: Array  # θ, likewise

    def log_weights(self, cells: np.ndarray) -> np.ndarray:
        """The log weight of each row of cells."""
        x = np.column_stack([np.ones(len(cells)), self.regressors(cells)])
        is_known = ~np.isnan(cells[:, self.outcomes.fields[0]])
        residuals = self.outcomes(cells) - x @ self.coefficients
        return is_known * np.clip((residuals * (x @ self.slopes)).sum(axis=1), -MAX_LOG_WEIGHT, MAX_LOG_WEIGHT)
