"""The training and validation rows as bin codes. The table is binned once, for all the sub-models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.ensemble.batches import each_batch
from tree_assets.ensemble.bins import BinnedRows, Bins, fit_bins
from tree_assets.ensemble.folds import Fold, Units, all_rows_fold, make_folds
from tree_assets.ensemble.linear import Linear, fit_linear, mean_linear
from tree_assets.ensemble.objective import Objective, fit_objective
from tree_assets.ensemble.options import Binning, Loss
from tree_assets.ensemble.target import class_warnings, leak_warnings
from tree_assets.ensemble.trees import BoostedTrees
from tree_assets.frames.columns import require_columns
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.features import Features, fit_features
from tree_assets.schema.options import ColumnOptions
from tree_assets.schema.table import Schema

_SAMPLE_ROWS = 60_000  # about 250 rows per bin, which places an edge to within a few percent of the bin


@dataclass(frozen=True)
class Encoder:
    """The fitted transform from a table's columns to bin codes."""

    inputs: list[str]  # the columns that fitting was given, in order
    features: Features
    bins: Bins
    columns: dict[str, ColumnOptions]  # the options that the user declared for the input columns

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """Bin codes, (rows, features)."""
        return self.bins.encode(self.features.matrix(frame))


@dataclass(frozen=True)
class Examples:
    """Some rows of a table, with their targets. They are given by position, so that the table is not copied."""

    frame: pd.DataFrame
    target: pd.Series
    rows: np.ndarray
    weights: np.ndarray | None = None  # one for each row of `frame`
    units: Units | None = None  # the group or date of each of `rows`


@dataclass(frozen=True)
class Binned:
    """The encoded training and validation rows, with everything that all the sub-models share."""

    encoder: Encoder
    objective: Objective
    train: BinnedRows
    valid: BinnedRows
    folds: list[Fold]
    linear: list[Linear]  # a linear model for each fold, or an empty list
    warnings: list[str]

    @property
    def names(self) -> list[str]:
        return self.encoder.features.names

    @property
    def averaged(self) -> list[int]:
        """The folds whose models are averaged: the fold that trains on every row if there is one, or else all folds."""
        return [i for i, fold in enumerate(self.folds) if not len(fold.held_out)] or list(range(len(self.folds)))

    @cached_property
    def held_out(self) -> BinnedRows:
        """The rows that each fold holds out, then the validation rows."""
        return self.train.take(np.concatenate([fold.held_out for fold in self.folds])).concatenate(self.valid)

    @property
    def held_out_parts(self) -> list[slice]:
        """The slice of `held_out` that belongs to each fold, followed by that of the validation rows."""
        ends = np.cumsum([0, *(len(fold.held_out) for fold in self.folds), len(self.valid.y)]).tolist()
        return list(starmap(slice, pairwise(ends)))

    def held_out_margins(self, models: Sequence[Linear | BoostedTrees]) -> np.ndarray:
        """The margins of `held_out`. `models` has one for each fold, and a last one for the validation rows."""
        codes, pairs = self.held_out.codes, zip(models, self.held_out_parts, strict=True)
        return np.concatenate([model.margins(codes[part], self.objective.outputs) for model, part in pairs])

    def first_folds(self, count: int) -> "Binned":
        return replace(self, folds=self.folds[:count], linear=self.linear[:count])

    @cached_property
    def mean_linear(self) -> Linear:
        return mean_linear([self.linear[i] for i in self.averaged])


def bin_examples(
    train: Examples, valid: Examples, schema: Schema, loss: Loss, options: Binning, n_jobs: int | None
) -> Binned:
    """Fit the encoder and the objective on the training rows, encode those and the validation rows, and cut folds."""
    require_columns(options.exclude, train.frame.columns, "`exclude`:")
    target = train.target.iloc[train.rows]
    objective = fit_objective(target, loss, options.alpha)
    encoder = _fit_encoder(train, schema, options)
    training, validation = (_encode(examples, encoder, objective, n_jobs) for examples in (train, valid))
    training, validation = _weighted(training, validation, objective, options)
    warnings = class_warnings(target) if objective.classes else []
    warnings += leak_warnings(training.codes, training.y, bool(objective.classes), encoder.features.names)
    folds, linear = [all_rows_fold(len(training.y))], []
    if options.with_folds and not (options.stops_on_valid and len(validation.y)):
        folds = make_folds(training.y, train.units, len(validation.y), options.random_state)
    if options.with_linear and loss in ("mse", "log_loss"):
        linear = fit_linear(training, validation, folds, encoder.bins, objective)
    return Binned(encoder, objective, training, validation, folds, linear, warnings)


def _weighted(train: BinnedRows, valid: BinnedRows, objective: Objective, options: Binning) -> list[BinnedRows]:
    """The training and validation rows with class weights applied.

    The weights are scaled to a mean of 1, since LightGBM's penalties are in units of weight.
    """
    positive_weight = options.scale_pos_weight
    if options.is_unbalance and len(objective.classes) == 2:
        positive_weight *= (1 - train.y.mean()) / train.y.mean()
    weighted = []
    for rows in (train, valid):
        weights = rows.weights * np.where((rows.y == 1) & (len(objective.classes) == 2), positive_weight, 1)
        weights /= weights.max(initial=0)  # This keeps their sum from overflowing.
        # Rounding to float32 drops the last digits, so that weights which differ only by a factor give the same model.
        weights = (weights * len(weights) / weights.sum()).astype(np.float32)
        weighted.append(replace(rows, weights=weights.astype(float)))
    return weighted


def _fit_encoder(train: Examples, schema: Schema, options: Binning) -> Encoder:
    features = fit_features(train.frame.iloc[train.rows], schema, options.exclude, options.min_category_count)
    if not features.names:
        raise TreeAssetsError(
            "No column is left to predict from: keys, personal columns, free text and excluded columns are not "
            "features. Give one of them another kind under `columns`, or add columns."
        )
    sample = np.sort(stream(0, "bins").permutation(train.rows)[:_SAMPLE_ROWS])
    entities = entity_codes(train.frame, schema)[sample] if schema.entity else None
    width = train.frame.shape[1]
    parts = each_batch(lambda rows: features.matrix(train.frame.iloc[sample[rows]]), len(sample), 1, width)
    bins = fit_bins(np.vstack(parts), features.categorical, options.max_bin, options.min_category_count, entities)
    inputs = [name for name in train.frame.columns if name not in options.exclude]
    columns = [column for column in schema.columns if column.name not in options.exclude]
    declared = {column.name: column.declared for column in columns if column.declared != ColumnOptions()}
    return Encoder(inputs, features, bins, declared)


def _encode(examples: Examples, encoder: Encoder, objective: Objective, n_jobs: int | None) -> BinnedRows:
    y = objective.encode(examples.target.iloc[examples.rows])
    rows, y = examples.rows[~np.isnan(y)], y[~np.isnan(y)]
    codes = np.empty((len(rows), len(encoder.features.names)), encoder.bins.dtype)

    def fill(batch: slice) -> None:
        codes[batch] = encoder.codes(examples.frame.iloc[rows[batch]])

    each_batch(fill, len(rows), n_jobs, examples.frame.shape[1])
    return BinnedRows(codes, y, np.ones(len(rows)) if examples.weights is None else examples.weights[rows])
