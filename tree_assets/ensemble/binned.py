"""The training and validation rows as codes. The table is binned once, for all the sub-models."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.ensemble.batches import each_batch
from tree_assets.ensemble.bins import Bins, fit_bins
from tree_assets.ensemble.leaks import leak_warnings
from tree_assets.ensemble.objective import Objective, fit_objective
from tree_assets.ensemble.options import Binning, Loss
from tree_assets.tables.entities import entity_codes
from tree_assets.tables.features import Features, fit_features
from tree_assets.tables.frames import require
from tree_assets.tables.options import ColumnOptions
from tree_assets.tables.schema import Schema

_SAMPLE_ROWS = 60_000  # about 250 to a bin, which places an edge to within a few percent of the bin


@dataclass(frozen=True)
class Encoder:
    """From a table's columns to codes."""

    inputs: list[str]  # the columns that fitting was given, in order
    features: Features
    bins: Bins
    columns: dict[str, ColumnOptions]  # what the user declared of the inputs

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """Bin codes, (rows, features)."""
        return self.bins.encode(self.features.matrix(frame))


@dataclass(frozen=True)
class Examples:
    """Some rows of a table, by position, so that the table is not copied."""

    frame: pd.DataFrame
    target: pd.Series
    rows: np.ndarray
    weights: np.ndarray | None = None  # of every row of the frame


@dataclass(frozen=True)
class BinnedRows:
    codes: Array  # (rows, features)
    y: Array  # (rows,), from `Objective.encode`
    weights: Array  # (rows,): the user's own


@dataclass(frozen=True)
class Binned:
    encoder: Encoder
    objective: Objective
    train: BinnedRows
    valid: BinnedRows
    warnings: list[str]

    @property
    def names(self) -> list[str]:
        return self.encoder.features.names


def bin_examples(
    train: Examples, valid: Examples, schema: Schema, loss: Loss, options: Binning, n_jobs: int | None
) -> Binned:
    """Fit the encoder and the objective on the training rows, and encode those and the validation rows."""
    require(options.exclude, train.frame.columns, "`exclude`:")
    objective = fit_objective(train.target.iloc[train.rows], loss, options.alpha)
    encoder = _fit_encoder(train, schema, options)
    training, validation = (_encode(examples, encoder, objective, n_jobs) for examples in (train, valid))
    warnings = leak_warnings(training.codes, training.y, bool(objective.classes), encoder.features.names)
    return Binned(encoder, objective, training, validation, warnings)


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
