"""A penalized additive model of the codes, from which some sub-models start.

Trees need many rows to fit a straight line or a category's small effect. This model is linear in each number and in a
few low-frequency cosines of its rank, and has a coefficient for each category. It is stored as a value for each code.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.core.workers import one_blas_thread, stop_if_cancelled
from tree_assets.ensemble.bins import MISSING, BinnedRows, Bins
from tree_assets.ensemble.folds import Fold
from tree_assets.ensemble.objective import Objective

_PENALTIES = (1_000, 250, 60, 15, 4, 1)
_COSINES, _COSINE_SCALE = 5, 0.56
_MAX_DEVIATIONS = 5
_MAX_ROWS, _MAX_CELLS, _MAX_VALUES = 20_000, 2_000_000, 300_000
_CLASS_CURVATURE = 0.15  # p(1 - p) of a typical row, which only preconditions the search


@dataclass(frozen=True)
class Linear:
    starts: Array  # (features,): where each feature's code 0 lies in `values`
    values: Array  # (all features' codes, outputs); each feature's have a mean of 0 over the training rows
    intercept: Array  # (outputs,)
    gains: Array  # (features,): roughly how much each feature lowers the loss, in the unit of LightGBM's gain

    def matches(self, bins: Bins, outputs: int) -> bool:
        ends = np.cumsum(bins.sizes + 1)
        shapes = [array.shape for array in (self.values, self.intercept, self.gains)]
        expected = [(ends[-1], outputs), (outputs,), ends.shape]
        return np.array_equal(self.starts, ends - bins.sizes - 1) and shapes == expected

    def margins(self, codes: np.ndarray, outputs: int) -> np.ndarray:
        margins = np.zeros((len(codes), outputs)) + self.intercept
        for start, column in zip(self.starts, codes.T, strict=True):
            margins += self.values[start:][column]
        return margins

    def shap_values(self, codes: np.ndarray, players: np.ndarray, outputs: int) -> np.ndarray:
        """The same as `BoostedTrees.shap_values`. The SHAP values of an additive model are its terms."""
        shap = np.zeros((outputs, players.max() + 2, len(codes)))
        for start, column, player in zip(self.starts, codes.T, players, strict=True):
            shap[:, player] += self.values[start:][column].T
        shap[:, -1] = self.intercept[:, None]
        return shap


def mean_linear(models: list[Linear]) -> Linear:
    means = (np.mean([getattr(model, name) for model in models], axis=0) for name in ("values", "intercept", "gains"))
    return Linear(models[0].starts, *means)


def fit_linear(
    train: BinnedRows, valid: BinnedRows, folds: list[Fold], bins: Bins, objective: Objective
) -> list[Linear]:
    """A model for each fold, with the penalty that suits the held-out rows. A table with too many codes gets none."""
    if (bins.sizes + 1).sum() * objective.outputs > _MAX_VALUES:
        return []
    problem = _Problem(train, valid, folds, bins, objective)
    if not problem.held_out_weights.any():
        return []
    with one_blas_thread():
        best = _Solution(np.zeros((problem.basis.shape[1], len(folds), objective.outputs)), np.inf)
        for penalty in _PENALTIES:
            if (tried := problem.solve(np.full((1, 1, 1), penalty), best)).loss > best.loss:
                break
            best, chosen = tried, penalty
        # Two passes that penalize weak features more approximate the group lasso, which drops columns of noise.
        for _ in range(2):
            if (tried := problem.solve(chosen / problem.strengths(best), best)).loss > best.loss:
                break
            best = tried
    return problem.models(best, len(train.y))


@dataclass(frozen=True)
class _Solution:
    coefficients: np.ndarray  # (terms, folds, outputs). The last term is the intercept
    loss: float  # of the held-out rows


class _Problem:
    """All the folds' models as one problem, on a sample of the training and validation rows."""

    def __init__(
        self, train: BinnedRows, valid: BinnedRows, folds: list[Fold], bins: Bins, objective: Objective
    ) -> None:
        count, features = len(train.y), len(bins.edges)
        max_rows = min(_MAX_ROWS, _MAX_CELLS // features)
        train_sample, valid_sample = (
            np.sort(stream(0, "linear").permutation(len(rows.y))[:max_rows]) for rows in (train, valid)
        )
        valid_sample = valid_sample[: max_rows * any(not len(fold.held_out) for fold in folds)]
        rows = train.take(train_sample).concatenate(valid.take(valid_sample))
        positions = np.r_[train_sample, count + valid_sample]
        held_out = [np.isin(positions, fold.held_out) if len(fold.held_out) else positions >= count for fold in folds]
        # Both sets of weights are (folds, rows), with 0 for a row that is not in that part of the fold.
        self.train_weights = np.array([np.isin(positions, fold.train) for fold in folds]) * rows.weights
        self.held_out_weights = np.array(held_out) * rows.weights
        self.objective, self.y = objective, rows.y

        # The intercept is treated as a last feature that has a single code.
        self.starts = np.r_[0, np.cumsum(bins.sizes + 1)]
        cells = (np.c_[rows.codes, np.zeros(len(rows.y), int)] + self.starts).ravel()
        self.one_hot = sparse.csr_array((np.ones(len(cells)), cells, np.arange(len(rows.y) + 1) * (features + 1)))
        self.frequencies = self.one_hot[: len(train_sample)].mean(axis=0)
        parts = np.split(self.frequencies, self.starts[1:])[:-1]
        blocks = [_basis(bins, feature, frequencies) for feature, frequencies in enumerate(parts)]
        self.basis = sparse.block_diag([*blocks, np.ones((1, 1))], format="csr")  # (codes, terms)
        self.first_terms = np.cumsum([0, *(block.shape[1] for block in blocks)])
        self.transposes = self.basis.T.tocsr(), self.one_hot.T.tocsr()
        # In a regression, the loss and the coefficients are in units of the target's standard deviation.
        self.unit = 1.0 if objective.classes else float(rows.y.std()) or 1.0
        self.loss_unit = 1.0 if objective.classes else 2 * self.unit**2
        self.curvature = _CLASS_CURVATURE if objective.classes else 1.0

    def solve(self, penalties: np.ndarray, start: _Solution) -> _Solution:
        shape, squares = start.coefficients.shape, self.basis.power(2).T @ self.frequencies
        penalties = np.broadcast_to(penalties, shape).astype(float)
        penalties[-1] = 1e-3  # A small penalty keeps the intercept finite for a class that a fold lacks.
        scales = (self.curvature * self.train_weights.sum(axis=1).mean() * squares[:, None, None] + penalties) ** -0.5

        def penalized_loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            stop_if_cancelled()
            coefficients = point.reshape(shape) * scales
            margins = self._margins(coefficients)
            loss = (self.objective.losses(self.y, margins) * self.train_weights).sum() / self.loss_unit
            by_row = self.objective.gradients(self.y, margins) * self.train_weights[..., None]
            by_row *= self.unit / self.loss_unit
            by_term = self.transposes[0] @ (self.transposes[1] @ by_row.swapaxes(0, 1).reshape(len(self.y), -1))
            gradient = (by_term.reshape(shape) + penalties * coefficients) * scales
            return loss + (penalties * coefficients**2).sum() / 2, gradient.ravel()

        initial, options = (start.coefficients / scales).ravel(), {"maxiter": 20, "ftol": 1e-4}
        found = minimize(penalized_loss, initial, jac=True, method="L-BFGS-B", options=options)
        coefficients = found.x.reshape(shape) * scales
        losses = self.objective.losses(self.y, self._margins(coefficients))
        return _Solution(coefficients, (losses * self.held_out_weights).sum())

    def strengths(self, solution: _Solution) -> np.ndarray:
        """The norm of each feature's coefficients relative to a typical strong feature, as (terms, folds, 1)."""
        norms = np.sqrt(np.add.reduceat((solution.coefficients**2).sum(axis=2), self.first_terms)) + 1e-6
        relative = norms * norms[:-1].sum(axis=0) / (norms[:-1] ** 2).sum(axis=0)
        return np.repeat(relative, np.diff(self.first_terms, append=self.basis.shape[1]), axis=0)[..., None]

    def models(self, solution: _Solution, rows: int) -> list[Linear]:
        models, starts = [], self.starts[:-1]
        for coefficients in solution.coefficients.swapaxes(0, 1):
            values = self.basis @ coefficients * self.unit
            means = np.add.reduceat(values * self.frequencies[:, None], self.starts)
            centred = values[:-1] - np.repeat(means[:-1], np.diff(self.starts), axis=0)
            variances = np.add.reduceat((centred**2).sum(axis=1) * self.frequencies[:-1], starts)
            models.append(Linear(starts, centred, means.sum(axis=0), rows * self.curvature * variances))
        return models

    def _margins(self, coefficients: np.ndarray) -> np.ndarray:
        """The margins, as (folds, rows, outputs)."""
        margins = self.one_hot @ (self.basis @ coefficients.reshape(len(coefficients), -1)) * self.unit
        return margins.reshape(len(self.y), *coefficients.shape[1:]).swapaxes(0, 1)


def _basis(bins: Bins, feature: int, frequencies: np.ndarray) -> sparse.csr_array:
    """A feature's basis functions at each of its codes, as (codes, terms)."""
    if feature in bins.categories:
        return sparse.eye_array(len(frequencies), format="csr")
    size, present = len(frequencies) - 1, frequencies[1:] / (frequencies[1:].sum() or 1)
    edges, middles = bins.edges[feature, : size - 1], np.arange(size, dtype=float)
    if size > 2:
        middles = np.r_[1.5 * edges[0] - edges[1] / 2, (edges[1:] + edges[:-1]) / 2, 1.5 * edges[-1] - edges[-2] / 2]
    middles -= np.sum(present * middles)
    terms = [np.clip(middles / (np.sqrt(np.sum(present * middles**2)) or 1), -_MAX_DEVIATIONS, _MAX_DEVIATIONS)]
    ranks = present.cumsum() - present / 2
    terms += [_COSINE_SCALE / k * np.cos(np.pi * k * ranks) for k in range(1, min(size, _COSINES + 1)) if size > 2]
    basis = np.c_[np.insert(np.transpose(terms), MISSING, 0, axis=0), np.arange(size + 1) == MISSING]
    return sparse.csr_array(basis - np.einsum("c,ct", frequencies, basis))
