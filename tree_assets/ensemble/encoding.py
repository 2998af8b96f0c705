"""Fitting what all the sub-models share: the features and their bins, the link, the trend, the folds and the range."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.ensemble.batches import each_batch
from tree_assets.ensemble.binned import Binned, Encoder
from tree_assets.ensemble.bins import BinnedRows, fit_bins
from tree_assets.ensemble.features import Features, NumericFeature, fit_features
from tree_assets.ensemble.folds import Fold, Units, all_rows_fold, make_folds
from tree_assets.ensemble.linear import fit_linear
from tree_assets.ensemble.objective import Objective, as_numbers, fit_objective
from tree_assets.ensemble.options import Binning, Loss
from tree_assets.ensemble.response import Response, numbers_of
from tree_assets.ensemble.target import (
    choose_link,
    class_warnings,
    exposure_column,
    leak_warnings,
    target_limits,
)
from tree_assets.ensemble.text import TextFeature, fit_text
from tree_assets.ensemble.trends import choose_trend, find_clock, objective_with
from tree_assets.frames.categorical import UNSEEN
from tree_assets.frames.columns import require_columns, with_text_labels
from tree_assets.schema.entities import entity_codes
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.options import ColumnOptions
from tree_assets.schema.table import Schema

_SAMPLE_ROWS = 60_000  # about 250 rows per bin, which places an edge to within a few percent of the bin
_TREND_ROWS, _TREND_CELLS = 20_000, 1_000_000
_LONG_TAIL = 0.05  # A category is also read as text if this fraction of its rows have too rare a value for a code.


@dataclass(frozen=True)
class Examples:
    """Some rows of a table, with their targets. They are given by position, so that the table is not copied."""

    frame: pd.DataFrame
    target: pd.Series
    rows: np.ndarray
    weights: np.ndarray | None = None  # one for each row of `frame`
    units: Units | None = None  # the group or date of each of `rows`

    def where(self, mask: np.ndarray) -> "Examples":
        units = self.units and replace(self.units, numbers=self.units.numbers[mask])
        return replace(self, rows=self.rows[mask], units=units)


def bin_examples(
    train: Examples, valid: Examples, schema: Schema, loss: Loss, options: Binning, n_jobs: int | None
) -> Binned:
    """Fit the encoder and the objective on the training rows, encode those and the validation rows, and cut folds."""
    require_columns(options.exclude, train.frame.columns, "`exclude`:")
    response, given = Response(exposure_column(schema, options.exposure, loss, str(train.target.name))), train
    train, valid = (_as_rates(examples, response) for examples in (train, valid))
    if not len(train.rows):
        raise TreeAssetsError(f"No training row has an exposure above 0 in {options.exposure!r}.")
    response = replace(response, mean_exposure=float(response.terms(train.frame).exposures[train.rows].mean()))
    target = train.target.iloc[train.rows]
    loss = choose_link(given.target.iloc[train.rows], loss, options)
    objective = fit_objective(target, loss, options.alpha, options.quantile, options.tweedie_variance_power)
    valid = valid.where(~np.isnan(objective.encode(valid.target.iloc[valid.rows])))

    entities = entity_codes(train.frame, schema)[train.rows]
    encoder, codes = _fit_encoder(train, schema, objective, entities, options, n_jobs)
    training = _rows(train, codes, objective, response)
    validation = _encode(valid, encoder, objective, response, n_jobs)
    training, validation = _weighted(training, validation, objective, options)
    warnings = class_warnings(target) if objective.classes else []
    warnings += leak_warnings(codes, training.y, bool(objective.classes), encoder.features.names)
    if left_out := len(given.rows) - len(train.rows):
        warnings.append(f"Rows left out because their {options.exposure!r} is not above 0: {left_out:,}.")
    folds = _folds(training, train.units, len(valid.rows), options)
    binned = Binned(encoder, objective, training, validation, folds, [], warnings, response)
    dates = train.units.numbers if train.units and train.units.horizon is not None else None
    binned = binned if dates is None else replace(binned, dates=len(np.unique(dates)))
    if dates is not None and not objective.classes:
        binned = _with_trend(binned, train, valid, options, n_jobs)
    if not objective.classes and options.with_limits:
        limits = target_limits(given.target.iloc[train.rows], entities, dates, schema, options)
        binned = replace(binned, response=replace(binned.response, limits=limits))
    if options.with_linear and binned.objective.is_smooth:
        return replace(binned, linear=fit_linear(binned.train, binned.valid, folds, encoder.bins, binned.objective))
    return binned


def _as_rates(examples: Examples, response: Response) -> Examples:
    """With an exposure, the rows that have one above 0, and their targets divided by it."""
    if not response.exposure:
        return examples
    rates = response.terms(examples.frame).reduced(as_numbers(examples.target))
    return replace(examples, target=pd.Series(rates, name=examples.target.name)).where(~np.isnan(rates[examples.rows]))


def _folds(train: BinnedRows, units: Units | None, valid_rows: int, options: Binning) -> list[Fold]:
    if options.with_folds and not (options.stops_on_valid and valid_rows):
        return make_folds(train.y, units, valid_rows, options.random_state)
    return [all_rows_fold(len(train.y))]


def _with_trend(binned: Binned, train: Examples, valid: Examples, options: Binning, n_jobs: int | None) -> Binned:
    """Give the rows their times, and take a trend out of their targets if held-out dates favour one."""
    assert train.units
    parts, both = binned.encoder.features.parts, (train, valid)
    columns = [part.column for part in parts if isinstance(part, NumericFeature)]
    size = min(_TREND_ROWS, _TREND_CELLS // len(parts))
    chosen = [np.sort(stream(0, "trend").permutation(len(examples.rows))[:size]) for examples in both]
    sampled = [(examples, examples.rows[positions]) for examples, positions in zip(both, chosen, strict=True)]
    y = np.concatenate([as_numbers(examples.target.iloc[rows]) for examples, rows in sampled])
    numbers = np.vstack([numbers_of(columns, examples.frame.iloc[rows]) for examples, rows in sampled])
    units = replace(train.units, numbers=train.units.numbers[chosen[0]])

    position = find_clock(numbers[: len(chosen[0])], units.numbers)
    clock = None if position is None else columns[position]
    times = [train.units.numbers.astype(float), np.full(len(valid.rows), train.units.numbers.max() + 1.0)]
    if clock:
        times = [numbers_of([clock], examples.frame)[examples.rows, 0] for examples in both]
    training, validation = replace(binned.train, times=times[0]), replace(binned.valid, times=times[1])
    binned = replace(binned, train=training, valid=validation, clock=clock)
    if not options.with_linear:  # The rounds are fixed, or a trend could break a constraint.
        return binned
    training, validation = training.take(chosen[0]), validation.take(chosen[1])
    sample = replace(binned, train=training, valid=validation, folds=_folds(training, units, len(valid.rows), options))
    if not (trend := choose_trend(sample, y, numbers, columns, options.loss is None, n_jobs)):
        return binned

    terms = [Response(trend=trend).terms(examples.frame) for examples in both]
    reduced = [
        own.reduced(as_numbers(examples.target))[examples.rows] for own, examples in zip(terms, both, strict=True)
    ]
    objective = objective_with(trend, binned.objective, reduced[0], options.alpha)
    training, validation = (
        replace(rows, y=objective.encode(pd.Series(values)), weights=rows.weights * own.scales[examples.rows])
        for rows, values, own, examples in zip((binned.train, binned.valid), reduced, terms, both, strict=True)
    )
    training, validation = _weighted(training, validation, objective, options)
    response = replace(binned.response, trend=trend)
    return replace(binned, objective=objective, train=training, valid=validation, response=response)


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


def _fit_encoder(
    train: Examples, schema: Schema, objective: Objective, entities: np.ndarray, options: Binning, n_jobs: int | None
) -> tuple[Encoder, np.ndarray]:
    """The encoder, and the training rows' codes. Those of a text's scores are cross-fitted."""
    left_out = {*options.exclude, *filter(None, [options.exposure])}
    plain = fit_features(train.frame.iloc[train.rows], schema, left_out, options.min_category_count)
    columns = [column for column in schema.columns if column.name not in left_out]
    texts = _fit_texts(train, columns, plain, objective, entities, options)
    features = Features([*plain.parts, *(feature for feature, _ in texts)])
    if not features.names:
        raise TreeAssetsError(
            "No column is left to predict from: keys, personal columns, excluded columns and text that says nothing "
            "of the target are not features. Give one of them another kind under `columns`, or add columns."
        )

    def matrix(positions: np.ndarray | slice) -> np.ndarray:
        numbers = plain.matrix(train.frame.iloc[train.rows[positions]])
        return np.hstack([numbers, *(values[positions] for _, values in texts)]) if texts else numbers

    sample, width = np.sort(stream(0, "bins").permutation(len(train.rows))[:_SAMPLE_ROWS]), train.frame.shape[1]
    parts = each_batch(lambda rows: matrix(sample[rows]), len(sample), 1, width)
    counted = entities[sample] if schema.entity else None
    bins = fit_bins(np.vstack(parts), features.categorical, options.max_bin, options.min_category_count, counted)
    del parts
    codes = np.empty((len(train.rows), len(features.names)), bins.dtype)
    each_batch(lambda rows: np.copyto(codes[rows], bins.encode(matrix(rows))), len(codes), n_jobs, width)
    inputs = [name for name in train.frame.columns if name not in options.exclude]
    kept = [column for column in schema.columns if column.name not in options.exclude]
    declared = {column.name: column.declared for column in kept if column.declared != ColumnOptions()}
    return Encoder(inputs, features, bins, declared), codes


def _fit_texts(
    train: Examples,
    columns: list[Column],
    plain: Features,
    objective: Objective,
    entities: np.ndarray,
    options: Binning,
) -> list[tuple[TextFeature, np.ndarray]]:
    """The features of free text and of labels with a long tail, with their values in the training rows."""
    frame, categories = with_text_labels(train.frame), {part.column.name: part for part in plain.categories}

    def has_long_tail(name: str) -> bool:
        return (
            name in categories and np.mean(categories[name].codes(frame[name].iloc[train.rows]) == UNSEEN) > _LONG_TAIL
        )

    if not (columns := [column for column in columns if column.kind == "text" or has_long_tail(column.name)]):
        return []
    y = objective.encode(train.target.iloc[train.rows])
    if objective.outputs > 1:
        y = (y[:, None] == np.arange(objective.outputs)).astype(float)
    else:  # Ranks keep a few huge targets from deciding every coefficient.
        y = (y if objective.loss == "mse" else pd.Series(y).rank(pct=True).to_numpy())[:, None]
    groups = train.units.numbers if train.units and train.units.horizon is None else entities
    fitted = (
        fit_text(column, frame[column.name].iloc[train.rows], y, entities, groups, options.min_category_count)
        for column in columns
    )
    return list(filter(None, fitted))


def _encode(
    examples: Examples, encoder: Encoder, objective: Objective, response: Response, n_jobs: int | None
) -> BinnedRows:
    frame, rows = examples.frame, examples.rows
    codes = np.empty((len(rows), len(encoder.features.names)), encoder.bins.dtype)
    each_batch(lambda at: np.copyto(codes[at], encoder.codes(frame.iloc[rows[at]])), len(rows), n_jobs, frame.shape[1])
    return _rows(examples, codes, objective, response)


def _rows(examples: Examples, codes: np.ndarray, objective: Objective, response: Response) -> BinnedRows:
    """A rate that was seen for twice as long counts twice as much."""
    rows, y = examples.rows, objective.encode(examples.target.iloc[examples.rows])
    weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
    if not response.exposure:
        return BinnedRows(codes, y, weights)
    exposures = response.terms(examples.frame).exposures[rows]
    return BinnedRows(codes, y, weights * exposures, exposures)
