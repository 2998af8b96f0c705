"""A fitted ensemble: training it, predicting with it, and its file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tree_assets.core.archive import save_model
from tree_assets.ensemble.batches import each_batch
from tree_assets.ensemble.binned import Binned, Encoder
from tree_assets.ensemble.boost import IMPORTANCES, Member, SubModel, fit_sub_model
from tree_assets.ensemble.objective import Objective
from tree_assets.ensemble.options import Boosting, Hyperparameters
from tree_assets.ensemble.reweighting import reweight
from tree_assets.ensemble.selection import select_features
from tree_assets.tables.frames import require


@dataclass(frozen=True)
class Predictor:
    """The encoder, the objective and each sub-model's trees. It holds no row of the table."""

    encoder: Encoder
    objective: Objective
    members: list[Member]
    hyperparameters: Hyperparameters
    warnings: list[str]

    def __post_init__(self) -> None:
        # The kernels trust the trees to fit the codes, and a saved model may come from a stranger.
        bins, features = self.encoder.bins, len(self.encoder.features.names)
        shapes = dict.fromkeys(IMPORTANCES, (features,))
        if not (
            len(bins.edges) == features
            and len(self.members) == self.hyperparameters.num_models
            and all(member.trees.matches(features, bins.code_count, self.objective.outputs) for member in self.members)
            and all({k: v.shape for k, v in member.importances.items()} == shapes for member in self.members)
        ):
            raise ValueError("the sub-models do not fit the features")

    @property
    def normalized_weights(self) -> np.ndarray:
        """(sub-models,): `sub_weights`, scaled to sum to 1."""
        return np.array(self.hyperparameters.model_weights) / sum(self.hyperparameters.model_weights)

    @property
    def baseline(self) -> "Predictor":
        """The first sub-model alone: one plain LightGBM model, with the same rows and parameters."""
        hyperparameters = self.hyperparameters.model_copy(update={"num_models": 1, "sub_weights": None})
        return Predictor(self.encoder, self.objective, self.members[:1], hyperparameters, self.warnings)

    def predict(self, frame: pd.DataFrame, n_jobs: int | None = None) -> np.ndarray:
        """Numbers (rows,), or probabilities (rows, classes)."""
        require(self.encoder.features.columns, frame.columns, "The predictor's input")
        margins = np.zeros((len(frame), self.objective.outputs))

        def fill(batch: slice) -> None:
            codes = self.encoder.codes(frame.iloc[batch])
            for weight, member in zip(self.normalized_weights, self.members, strict=True):
                margins[batch] += weight * member.trees.margins(codes)

        each_batch(fill, len(frame), n_jobs, len(self.encoder.inputs))
        return self.objective.predictions(margins)

    def importances(self, kind: str) -> pd.Series:
        """LightGBM's `split` or `gain` importances, summed with `sub_weights`, in the features' order."""
        weighted = np.array(self.hyperparameters.model_weights) @ [member.importances[kind] for member in self.members]
        return pd.Series(weighted, self.encoder.features.names)


def assemble(binned: Binned, sub_models: list[SubModel], hyperparameters: Hyperparameters) -> Predictor:
    """The ensemble of these sub-models, without their training margins."""
    members = [Member(sub_model.trees, sub_model.importances, sub_model.history) for sub_model in sub_models]
    return Predictor(binned.encoder, binned.objective, members, hyperparameters, binned.warnings)


def fit_predictor(
    binned: Binned, hyperparameters: Hyperparameters, boostings: list[Boosting], n_jobs: int | None
) -> Predictor:
    """The steps that the pipeline runs as assets, in one call. Sub-model k is trained with `boostings[k - 1]`."""
    sub_models = [fit_sub_model(1, binned, None, None, boostings[0], n_jobs)]
    for k, boosting in enumerate(boostings[1:], 2):
        weights = reweight(binned, sub_models, hyperparameters.reweighting, n_jobs)
        selection = select_features(binned, sub_models, hyperparameters.selection, n_jobs)
        sub_models.append(fit_sub_model(k, binned, weights, selection, boosting, n_jobs))
    return assemble(binned, sub_models, hyperparameters)


def save_predictor(path: str | Path, predictor: Predictor) -> None:
    save_model(path, model_kind(bool(predictor.objective.classes)), predictor)


def model_kind(has_classes: bool) -> str:
    return "DoubleEnsembleClassifier" if has_classes else "DoubleEnsembleRegressor"
