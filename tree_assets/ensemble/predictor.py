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
from tree_assets.ensemble.options import Boosting, Recipe
from tree_assets.ensemble.reweighting import reweight
from tree_assets.ensemble.selection import select_features
from tree_assets.tables.frames import require


@dataclass(frozen=True)
class Predictor:
    """It holds no row of the table."""

    encoder: Encoder
    objective: Objective
    members: list[Member]
    recipe: Recipe
    warnings: list[str]

    def __post_init__(self) -> None:
        # The kernels trust the trees to fit the codes, and a saved model may come from a stranger.
        bins, features = self.encoder.bins, len(self.encoder.features.names)
        shapes = dict.fromkeys(IMPORTANCES, (features,))
        if not (
            len(bins.edges) == features
            and len(self.members) == self.recipe.num_models
            and all(member.forest.fits(features, bins.code_count, self.objective.outputs) for member in self.members)
            and all({k: v.shape for k, v in member.importances.items()} == shapes for member in self.members)
        ):
            raise ValueError("the sub-models do not fit the features")

    @property
    def shares(self) -> np.ndarray:
        """Each sub-model's share of the prediction."""
        return np.array(self.recipe.blend) / sum(self.recipe.blend)

    @property
    def baseline(self) -> "Predictor":
        """The first sub-model alone: one plain LightGBM model, with the same rows and parameters."""
        recipe = self.recipe.model_copy(update={"num_models": 1, "sub_weights": None})
        return Predictor(self.encoder, self.objective, self.members[:1], recipe, self.warnings)

    def predict(self, frame: pd.DataFrame, n_jobs: int | None = None) -> np.ndarray:
        """Numbers (rows,), or probabilities (rows, classes)."""
        require(self.encoder.features.columns, frame.columns, "The predictor's input")
        margins = np.zeros((len(frame), self.objective.outputs))

        def fill(batch: slice) -> None:
            codes = self.encoder.codes(frame.iloc[batch])
            for share, member in zip(self.shares, self.members, strict=True):
                margins[batch] += share * member.forest.margins(codes)

        each_batch(fill, len(frame), n_jobs)
        return self.objective.predictions(margins)

    def importances(self, kind: str) -> pd.Series:
        """LightGBM's `split` or `gain` importances, summed with `sub_weights`, in the features' order."""
        weighted = np.array(self.recipe.blend) @ [member.importances[kind] for member in self.members]
        return pd.Series(weighted, self.encoder.features.names)


def assemble(binned: Binned, sub_models: list[SubModel], recipe: Recipe) -> Predictor:
    members = [Member(sub_model.forest, sub_model.importances, sub_model.history) for sub_model in sub_models]
    return Predictor(binned.encoder, binned.objective, members, recipe, binned.warnings)


def fit_predictor(binned: Binned, recipe: Recipe, boostings: list[Boosting], n_jobs: int | None) -> Predictor:
    """The steps that the pipeline runs as assets, in one call. Sub-model k is trained with `boostings[k - 1]`."""
    sub_models = [fit_sub_model(1, binned, None, None, boostings[0], n_jobs)]
    for k, boosting in enumerate(boostings[1:], 2):
        weights = reweight(binned, sub_models, recipe.reweighting, n_jobs)
        selection = select_features(binned, sub_models, recipe.selection, n_jobs)
        sub_models.append(fit_sub_model(k, binned, weights, selection, boosting, n_jobs))
    return assemble(binned, sub_models, recipe)


def save_predictor(path: str | Path, predictor: Predictor) -> None:
    save_model(path, model_kind(bool(predictor.objective.classes)), predictor)


def model_kind(has_classes: bool) -> str:
    return "DoubleEnsembleClassifier" if has_classes else "DoubleEnsembleRegressor"
