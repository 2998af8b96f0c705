"""Linear, logistic, Poisson and Cox regression: their estimating equations, and Newton's method to solve them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from tree_assets.core.records import Array

_MAX_ITERATIONS = 25  # Under separation each one adds about 1 to a coefficient, and more would underflow.
_MAX_STEP = 5.0  # in any row's linear predictor
_TOLERANCE = 1e-7
_MAX_PREDICTOR = 100.0  # This keeps the exponential finite, however far out a row of a copy is.
_MAX_KNOTS = 100


class Sample(NamedTuple):
    """The complete rows of a regression. In a Cox model the `outcome` is the event, and `times` says when."""

    design: np.ndarray
    outcome: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    times: np.ndarray

    def with_columns(self, columns: np.ndarray) -> Self:
        """The same rows with some of the design's columns."""
        return self._replace(design=self.design[:, columns])

    def risks(self, coefficients: np.ndarray) -> np.ndarray:
        """The exponential of each row's linear predictor."""
        return np.exp(np.clip(self.design @ coefficients + self.offset, -_MAX_PREDICTOR, _MAX_PREDICTOR))


@dataclass(frozen=True)
class Hazard:
    """What the score residuals of a Cox model need of the other rows, at some `times` (Lin and Wei, 1989)."""

    times: Array
    means: Array  # of the design over the risk set, of shape (times, terms)
    cumulative: Array  # Breslow's cumulative baseline hazard
    integrals: Array  # of `means` over that hazard

    def coarsened(self, event_times: np.ndarray, subjects: np.ndarray, min_count: int) -> "Hazard":
        """Average over runs of events that at least `min_count` subjects have, so that no one's time is kept."""
        events = pd.DataFrame({"time": event_times, "subject": subjects}).sort_values("time")
        first_times = events.drop_duplicates("subject")["time"].to_numpy()
        size, starts, position = max(min_count, len(first_times) // _MAX_KNOTS), [], 0
        while position + size <= len(first_times):
            starts.append(first_times[position])
            position = int(np.searchsorted(first_times, first_times[position + size - 1], "right"))
        runs, rows = np.searchsorted(starts, event_times, "right"), np.searchsorted(self.times, event_times)
        fields = self.times, self.means, self.cumulative, self.integrals
        times, means, cumulative, integrals = (pd.DataFrame(f[rows]).groupby(runs).mean().to_numpy() for f in fields)
        return Hazard(times[:, 0], means, cumulative[:, 0], integrals)

    def scores(self, sample: Sample, coefficients: np.ndarray) -> np.ndarray:
        """The score residual of each row."""

        def at_times(values: np.ndarray, before: float | None) -> np.ndarray:
            return np.column_stack([np.interp(sample.times, self.times, column, before) for column in values.T])

        observed = sample.outcome[:, None] * (sample.design - at_times(self.means, None))
        expected = sample.design * at_times(self.cumulative[:, None], 0) - at_times(self.integrals, 0)
        return sample.weights[:, None] * (observed - sample.risks(coefficients)[:, None] * expected)


def breslow(sample: Sample, coefficients: np.ndarray) -> tuple[Hazard, np.ndarray]:
    """The hazard at each distinct time, and the information matrix of the partial likelihood, with Breslow's ties."""
    times, positions = np.unique(sample.times, return_inverse=True)
    risks = sample.weights * sample.risks(coefficients)
    at_risk, *sums = (np.bincount(positions, risks * column)[::-1].cumsum()[::-1] for column in (1, *sample.design.T))
    means, events = np.column_stack(sums) / at_risk[:, None], np.bincount(positions, sample.weights * sample.outcome)
    jumps = events / at_risk
    hazard = Hazard(times, means, jumps.cumsum(), (means * jumps[:, None]).cumsum(axis=0))
    expected = risks * hazard.cumulative[positions]
    return hazard, (sample.design.T * expected) @ sample.design - (means.T * events) @ means


def equations(model: str, sample: Sample, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's scores, of shape (rows, terms), and the information matrix."""
    if model == "cox":
        hazard, information = breslow(sample, coefficients)
        return hazard.scores(sample, coefficients), information
    predictor = sample.design @ coefficients + sample.offset
    if model == "linear":
        mean, variance = predictor, np.ones(len(predictor))
    elif model == "logistic":
        mean, variance = expit(predictor), expit(predictor) * expit(-predictor)
    else:
        mean = variance = sample.risks(coefficients)
    information = (sample.design.T * (sample.weights * variance)) @ sample.design
    return sample.design * (sample.weights * (sample.outcome - mean))[:, None], information


def solve(model: str, sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Maximize the likelihood. The design must have full rank.

    Returns
    -------
    coefficients, inverse_information : ndarray
    drift : ndarray of shape (terms,)
        How much each term still changed the linear predictor in the last step. It is all 0 on convergence.
    """
    # An orthonormal basis keeps the information well conditioned, even with a date and its square.
    basis, triangle = np.linalg.qr(sample.design)
    rotated, back = sample._replace(design=basis), np.linalg.inv(triangle)
    start = np.zeros(len(sample.outcome))
    if model == "poisson":
        start = np.log(sample.outcome + sample.outcome.mean() / 2 + _TOLERANCE) - sample.offset
    position = basis.T @ start
    for _ in range(_MAX_ITERATIONS):
        scores, information = equations(model, rotated, position)
        inverse = np.linalg.pinv(information, hermitian=True)
        step = inverse @ scores.sum(axis=0)
        # A few far rows may move a long way at no cost, so the step is judged by the bulk of the rows.
        change = np.quantile(np.abs(basis @ step), 0.99) if model == "logistic" else np.abs(basis @ step).max()
        position = position + step * (1 if model == "linear" else min(1, _MAX_STEP / max(change, _TOLERANCE)))
        if model == "linear" or np.abs(basis @ step).max() < _TOLERANCE:
            step = np.zeros_like(step)
            break
    return back @ position, back @ inverse @ back.T, np.abs(back @ step) * sample.design.std(axis=0)
