"""A fitted ensemble: training it, predicting with it, explaining it, and its file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from tree_assets.core.archive import save_model
from tree_assets.core.errors import TreeAssetsError
from tree_assets.ensemble.batches import BATCH_ROWS, each_batch
from tree_assets.ensemble.binned import Binned, Encoder
from tree_assets.ensemble.blending import Blend, fit_blend
from tree_assets.ensemble.boost import Member, SubModel, fit_sub_model
from tree_assets.ensemble.boosters import IMPORTANCES
from tree_assets.ensemble.features import Unreadable
from tree_assets.ensemble.intervals import Intervals, fit_intervals
from tree_assets.ensemble.linear import Linear
from tree_assets.ensemble.objective import Objective
from tree_assets.ensemble.options import Boosting, Hyperparameters
from tree_assets.ensemble.response import Response, numbers_of, rescaled
from tree_assets.ensemble.reweighting import reweight
from tree_assets.ensemble.selection import select_features
from tree_assets.ensemble.trees import BoostedTrees
from tree_assets.frames.columns import require_columns

_EXPLAINED_AT_ONCE = 1_024
_MIN_ROWS_TO_JUDGE = 100
_MIN_DATES_TO_SHIFT = 10


@dataclass(frozen=True)
class Predictor:
    """The encoder, the objective, each sub-model's trees and how they are blended. It holds no row of the table."""

    encoder: Encoder
    objective: Objective
    members: list[Member]
    linear: Linear | None
    blend: Blend
    intervals: Intervals | None
    hyperparameters: Hyperparameters
    warnings: list[str]
    response: Response = field(default_factory=Response)

    def __post_init__(self) -> None:
        # The kernels assume that the trees match the codes, and a saved model may come from an untrusted source.
        bins = self.encoder.bins
        features = len(self.encoder.features.names)
        outputs = self.objective.outputs
        shapes = dict.fromkeys(IMPORTANCES, (features,))
        if not (
            len(bins.edges) == features
            and len(self.members) == len(self.blend.weights) == self.hyperparameters.num_models
            and len(self.blend.offset) in (1, outputs)
            and all(member.trees.matches(features, bins.code_count, outputs) for member in self.members)
            and all({k: v.shape for k, v in member.importances.items()} == shapes for member in self.members)
            and (not self.linear or self.linear.matches(bins, outputs))
            and (not self.intervals or self.intervals.matches(features, bins.code_count))
        ):
            raise ValueError("the sub-models do not fit the features")

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return [*self.encoder.features.columns, *filter(None, [self.response.exposure_name])]

    def scorable(self, frame: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that have an exposure above 0, if it needs one."""
        return rows[self.response.terms(frame).exposures[rows] > 0] if self.response.exposure else rows

    def unreadable(self, frame: pd.DataFrame) -> list[Unreadable]:
        """The cells that would count as empty though they are not, and any exposure that is missing or negative."""
        require_columns(self.columns, frame.columns, "The predictor's input")
        found = self.encoder.features.unreadable(frame)
        if (exposure := self.response.exposure) and (is_bad := np.isnan(self.response.terms(frame).exposures)).any():
            texts = frame[exposure.name].reset_index(drop=True)[is_bad]
            found.append(Unreadable(exposure.name, "number from 0 up", texts))
        return found

    def by_batch(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        frame: pd.DataFrame,
        n_jobs: int | None,
        max_rows: int = BATCH_ROWS,
    ) -> np.ndarray:
        """Apply `function` to the bin codes of each batch of rows, and concatenate the results."""
        return self._by_batch(lambda codes, _: function(codes), frame, n_jobs, max_rows)

    def _by_batch(
        self,
        function: Callable[[np.ndarray, slice], np.ndarray],
        frame: pd.DataFrame,
        n_jobs: int | None,
        max_rows: int,
    ) -> np.ndarray:
        require_columns(self.columns, frame.columns, "The predictor's input")
        encode, width = self.encoder.codes, len(self.encoder.inputs)
        parts = each_batch(lambda rows: function(encode(frame.iloc[rows]), rows), len(frame), n_jobs, width, max_rows)
        nothing = np.zeros((0, len(self.encoder.bins.edges)), self.encoder.bins.dtype)
        return np.concatenate(parts or [function(nothing, slice(0))])

    def margins(self, codes: np.ndarray) -> np.ndarray:
        """The raw predictions, as (rows, outputs): centred numbers, logarithms or log-odds."""
        margins = np.zeros((len(codes), self.objective.outputs)) + self.blend.offset
        for weight, model in self._weighted_models:
            margins += weight * model.margins(codes, self.objective.outputs)
        return margins

    def predict(self, frame: pd.DataFrame, n_jobs: int | None = None) -> np.ndarray:
        """Numbers (rows,), or probabilities (rows, classes)."""
        return self.response.predictions(self.objective.predictions(self.by_batch(self.margins, frame, n_jobs)), frame)

    def predict_interval(self, frame: pd.DataFrame, coverage: float, n_jobs: int | None = None) -> np.ndarray:
        """The lower and upper bounds, as (rows, 2)."""
        if self.objective.classes:
            raise TreeAssetsError(f"An interval is for numbers, and {self.objective.target!r} holds classes.")
        if not (intervals := self.intervals):
            raise TreeAssetsError(
                "This predictor has no intervals: they need held-out rows, and an earlier release kept none. "
                "Fit it again, either without `epochs` and `preset`, or with at least ten validation rows."
            )
        terms, clock = self.response.terms(frame), intervals.drift and intervals.drift.clock

        def with_spreads(codes: np.ndarray, rows: slice) -> np.ndarray:
            values = self.objective.predictions(self.margins(codes))
            return np.c_[values, intervals.spreads(codes, terms.exposures[rows] * values - self.objective.centre)]

        values, spreads = self._by_batch(with_spreads, frame, n_jobs, BATCH_ROWS).T
        times = numbers_of([clock], frame)[:, 0] if clock else np.full(len(frame), np.nan)
        sizes = terms.scales * self.response.sizes(values, terms.exposures)
        predicted = terms.restored(values)[:, None]
        bounds = np.clip(predicted + intervals.errors(spreads * sizes, times, coverage), *self.response.limits)
        reach = intervals.reach_limits(terms.exposures * values - self.objective.centre, coverage)
        bounds = np.where(reach & ~np.isnan(bounds), self.response.limits, bounds)
        return np.maximum(bounds, np.minimum(predicted, 0)) if intervals.is_nonnegative else bounds

    def explain(self, frame: pd.DataFrame, output: int | None = None, n_jobs: int | None = None) -> np.ndarray:
        """One output's SHAP values followed by their base value, as (rows, feature columns + 1).

        By default the output is each row's largest.
        """
        if any(member.trees.counts is None for member in self.members):
            raise TreeAssetsError(
                "This predictor cannot explain its predictions: it was saved by an earlier release, which did not keep "
                "how many rows reach each node of a tree. Fit it again."
            )
        features, outputs = self.encoder.features, self.objective.outputs
        players = pd.factorize(np.array(features.sources))[0]

        def values(codes: np.ndarray) -> np.ndarray:
            shap = np.zeros((outputs, len(features.columns) + 1, len(codes)))
            shap[:, -1] = np.add(self.blend.offset, self.objective.centre)[:, None]
            for weight, model in self._weighted_models:
                shap += weight * model.shap_values(codes, players, outputs)
            chosen = self.margins(codes).argmax(axis=1) if output is None and outputs > 1 else output or 0
            return shap[chosen, :, np.arange(len(codes))]

        shap = self.by_batch(values, frame, n_jobs, _EXPLAINED_AT_ONCE)
        if self.objective.has_log_link:
            shap = rescaled(shap, *map(self.objective.predictions, (shap[:, -1:], shap.sum(axis=1, keepdims=True))))
        return shap if self.objective.classes else self.response.contributions(shap, frame, features.columns)

    def importances(self, kind: str) -> pd.Series:
        """LightGBM's `split` or `gain` importances, summed with the sub-models' weights, in the features' order."""
        weights = self.hyperparameters.model_weights if self.hyperparameters.fixed_rounds else self.blend.weights
        weighted = np.array(weights) @ [member.importances[kind] for member in self.members]
        if self.linear and kind == "gain":
            weighted = weighted + self.blend.linear_weight * self.linear.gains
        return pd.Series(weighted, self.encoder.features.names)

    @property
    def _weighted_models(self) -> list[tuple[float, BoostedTrees | Linear]]:
        weights = [*self.blend.weights, self.blend.linear_weight]
        models: list[BoostedTrees | Linear | None] = [*(member.trees for member in self.members), self.linear]
        return [(weight, model) for weight, model in zip(weights, models, strict=True) if weight and model]


def assemble(
    binned: Binned, sub_models: list[SubModel], hyperparameters: Hyperparameters, n_jobs: int | None = None
) -> Predictor:
    """Blend the sub-models, and learn the intervals from the blend's errors on the held-out rows."""
    members = [Member(sub_model.trees, sub_model.importances, sub_model.history) for sub_model in sub_models]
    objective = binned.objective
    blend, margins = _blend(binned, sub_models, hyperparameters)
    values = objective.predictions(margins)
    intervals = None if objective.classes else fit_intervals(binned, binned.held_out, values, n_jobs, binned.origins)
    linear = binned.mean_linear if blend.linear_weight else None
    warnings = binned.warnings + _constant_warnings(binned, margins)
    return Predictor(
        binned.encoder, objective, members, linear, blend, intervals, hyperparameters, warnings, binned.response
    )


def fit_sub_models(
    binned: Binned, hyperparameters: Hyperparameters, boostings: list[Boosting], n_jobs: int | None
) -> list[SubModel]:
    """The steps that the pipeline runs as assets, in one call. Sub-model k is trained with `boostings[k - 1]`."""
    sub_models = [fit_sub_model(1, binned, None, None, boostings[0], n_jobs)]
    for k, boosting in enumerate(boostings[1:], 2):
        weights = reweight(binned, sub_models, hyperparameters.reweighting, n_jobs)
        selection = select_features(binned, sub_models, hyperparameters.selection, n_jobs)
        sub_models.append(fit_sub_model(k, binned, weights, selection, boosting, n_jobs))
    return sub_models


def fit_predictor(binned: Binned, hyperparameters: Hyperparameters, n_jobs: int | None) -> Predictor:
    boostings = [hyperparameters.boosting] * hyperparameters.num_models
    return assemble(binned, fit_sub_models(binned, hyperparameters, boostings, n_jobs), hyperparameters, n_jobs)


def save_predictor(path: str | Path, predictor: Predictor) -> None:
    save_model(path, model_kind(bool(predictor.objective.classes)), predictor)


def model_kind(has_classes: bool) -> str:
    return "DoubleEnsembleClassifier" if has_classes else "DoubleEnsembleRegressor"


def _blend(binned: Binned, sub_models: list[SubModel], options: Hyperparameters) -> tuple[Blend, np.ndarray]:
    """The blend, and its margins for the held-out rows. The linear model is also blended as a separate model."""
    rows, margins = binned.held_out, np.array([sub_model.held_out_margins for sub_model in sub_models])
    from_linear = [sub_model.from_linear for sub_model in sub_models]
    weights, offset = np.array(options.model_weights) / sum(options.model_weights), np.zeros(1)
    # The final model trains on the folds' dates too, so it has learnt their level. Few cannot show a lasting drift.
    keeps_shift = len(binned.valid.y) > 0 or not 1 < binned.dates < _MIN_DATES_TO_SHIFT
    if len(rows.y) and not options.fixed_rounds:
        if options.sub_weights:
            scale, offset = fit_blend(
                np.einsum("m,mro->ro", weights, margins)[None], rows, binned.objective, keeps_shift
            )
            weights = scale * weights
        else:
            if binned.linear:
                margins = np.r_[margins, binned.held_out_margins([*binned.linear, binned.mean_linear])[None]]
                from_linear.append(True)
            weights, offset = fit_blend(margins, rows, binned.objective, keeps_shift)
    blend = Blend(weights[: len(sub_models)].tolist(), offset.tolist(), float(weights @ from_linear))
    return blend, np.einsum("m,mro->ro", weights, margins) + offset


def _constant_warnings(binned: Binned, margins: np.ndarray) -> list[str]:
    rows, objective = binned.held_out, binned.objective
    if len(rows.y) < _MIN_ROWS_TO_JUDGE or binned.response.trend:  # A trend has beaten the trees, and so a constant.
        return []
    constant = np.broadcast_to(objective.constant(binned.train.y, binned.train.weights), margins.shape)
    if rows.is_clearly_positive(objective.losses(rows.y, constant) - objective.losses(rows.y, margins)):
        return []
    return ["On the rows held out in training, the model is not clearly better than a constant."]
