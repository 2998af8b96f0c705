"""The steps of the prediction graph, and their results. Each is a pure function of its arguments, whatever `n_jobs`."""

import numpy as np
import pandas as pd

from tree_assets.ensemble.binned import Binned, Examples, bin_examples
from tree_assets.ensemble.boost import Selection, SubModel, Weights, fit_sub_model
from tree_assets.ensemble.evaluation import Evaluation, evaluate, score_rows
from tree_assets.ensemble.options import Binning, Loss
from tree_assets.ensemble.predictor import Predictor, assemble, fit_predictor, save_predictor
from tree_assets.ensemble.reweighting import reweight
from tree_assets.ensemble.selection import select_features
from tree_assets.ensemble.split import TRAIN, VALID, Splits, split_rows
from tree_assets.ensemble.target import read_target
from tree_assets.tables.schema import Schema

__all__ = [
    "Binned",
    "Evaluation",
    "Predictor",
    "Selection",
    "Splits",
    "SubModel",
    "Weights",
    "assemble",
    "bin_table",
    "evaluate",
    "fit_sub_model",
    "refit",
    "reweight",
    "save_predictor",
    "score_rows",
    "select_features",
    "split_rows",
]


def bin_table(
    frame: pd.DataFrame, schema: Schema, target: str, splits: Splits, options: Binning, n_jobs: int | None = None
) -> Binned:
    return _bin(frame, schema, target, splits.rows(TRAIN), splits.rows(VALID), splits.loss, options, n_jobs)


def refit(
    frame: pd.DataFrame, schema: Schema, target: str, predictor: Predictor, options: Binning, n_jobs: int | None = None
) -> Predictor:
    """The same recipe on every row that has a target. With no rows to stop on, each sub-model keeps its rounds."""
    recipe, objective = predictor.recipe, predictor.objective
    rows = np.flatnonzero(~np.isnan(objective.encode(read_target(frame, schema, target, objective.loss))))
    binned = _bin(frame, schema, target, rows, rows[:0], objective.loss, options, n_jobs)
    boostings = [
        recipe.boosting.model_copy(update={"epochs": member.forest.rounds, "early_stopping_rounds": None})
        if recipe.early_stopping_rounds
        else recipe.boosting
        for member in predictor.members
    ]
    return fit_predictor(binned, recipe, boostings, n_jobs)


def _bin(
    frame: pd.DataFrame,
    schema: Schema,
    target: str,
    train: np.ndarray,
    valid: np.ndarray,
    loss: Loss,
    options: Binning,
    n_jobs: int | None,
) -> Binned:
    y = read_target(frame, schema, target, loss)
    options = options.model_copy(update={"exclude": (*options.exclude, target)})
    return bin_examples(Examples(frame, y, train), Examples(frame, y, valid), schema, loss, options, n_jobs)
