"""The steps of the prediction graph. Each is a pure function, and its result does not depend on `n_jobs`."""

# The pipeline reaches every step through this module, so some imports are only exported.
# ruff: noqa: F401

from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.ensemble.binned import Binned
from tree_assets.ensemble.boost import Baselines, Selection, SubModel, Weights, fit_baselines, fit_sub_model
from tree_assets.ensemble.encoding import Examples, bin_examples
from tree_assets.ensemble.evaluation import Evaluation, evaluate, score_rows
from tree_assets.ensemble.intervals import fit_intervals
from tree_assets.ensemble.options import Binning
from tree_assets.ensemble.predictor import Predictor, assemble, fit_predictor, fit_sub_models, save_predictor
from tree_assets.ensemble.reweighting import reweight
from tree_assets.ensemble.selection import select_features
from tree_assets.ensemble.split import TRAIN, UNUSED, VALID, Splits, split_rows
from tree_assets.ensemble.target import read_target
from tree_assets.schema.table import Schema


def bin_table(
    frame: pd.DataFrame, schema: Schema, target: str, splits: Splits, options: Binning, n_jobs: int | None = None
) -> Binned:
    """Bin the training and validation rows of a table in which the target is a column."""
    y = read_target(frame, schema, target, splits.loss)
    options = options.model_copy(update={"exclude": (*options.exclude, target)})
    train = Examples(frame, y, splits.rows(TRAIN), units=splits.training_units)
    valid = Examples(frame, y, splits.rows(VALID))
    return bin_examples(train, valid, schema, splits.loss, options, n_jobs)


def refit(
    frame: pd.DataFrame,
    schema: Schema,
    target: str,
    splits: Splits,
    predictor: Predictor,
    options: Binning,
    n_jobs: int | None = None,
) -> Predictor:
    """Retrain on every row that has a target.

    With fixed rounds no row is then held out, so each sub-model keeps its number of rounds, and the intervals are
    learnt from the errors that `predictor` made on the validation rows.
    """
    hyperparameters, objective = predictor.hyperparameters, predictor.objective
    y = objective.observed(read_target(frame, schema, target, objective.loss))
    all_rows = replace(splits, parts=np.where(np.isnan(y), UNUSED, TRAIN))
    binned = bin_table(frame, schema, target, all_rows, options, n_jobs)
    if not hyperparameters.fixed_rounds:
        return fit_predictor(binned, hyperparameters, n_jobs)
    boostings = [
        hyperparameters.boosting.model_copy(update={"epochs": member.trees.rounds, "early_stopping_rounds": None})
        if hyperparameters.early_stopping_rounds
        else hyperparameters.boosting
        for member in predictor.members
    ]
    refitted = assemble(binned, fit_sub_models(binned, hyperparameters, boostings, n_jobs), hyperparameters, n_jobs)
    if objective.classes:
        return refitted
    valid, trained = splits.rows(VALID), predictor.scorable(frame, all_rows.rows(TRAIN))
    values = binned.response.terms(frame.iloc[valid]).reduced(predictor.predict(frame.iloc[valid], n_jobs))
    rows = binned.train.take(np.searchsorted(trained, valid))
    times, was_trained = binned.train.times, splits.parts[trained] == TRAIN
    origins = None if times is None else np.full(len(valid), np.nanmax(times[was_trained]))
    return replace(refitted, intervals=fit_intervals(binned, rows, values, n_jobs, origins))
