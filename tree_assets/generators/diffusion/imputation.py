"""Imputation: drawing the missing cells of real rows, given their other cells."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import mode

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.frames.columns import require_columns, with_text_labels
from tree_assets.generators.diffusion.conditions import Conditions
from tree_assets.generators.diffusion.model import Model
from tree_assets.generators.diffusion.process.reverse import ReverseProcess
from tree_assets.generators.diffusion.sampling import BATCH, Goal, sample_cells

POINT_DRAWS = 32


def impute(model: Model, frame: pd.DataFrame, seed: int, workers: Workers, point: bool = False) -> pd.DataFrame:
    """Fill the missing cells of the modelled columns, with one draw each or with a `point` estimate.

    Keys, personal columns and free text stay missing, since an invented email does not belong in a real row.
    """
    table = with_text_labels(frame)
    require_columns(model.modelled_columns, table.columns, "The synthesizer's column")
    table = table[model.modelled_columns].reset_index(drop=True)
    missing = table.isna()
    rows = np.flatnonzero(missing.any(axis=1))
    if not len(rows):
        return frame.copy()
    process, conditions = ReverseProcess(_never_missing(model, point)), Conditions.for_imputation(model, table)
    cells = conditions.given.copy()
    cells[rows] = _fill(process, conditions, rows, point, seed, workers)
    # Independent draws may repeat a unique value. Such a cell is moved, and its row is drawn again around it.
    conditions = conditions.made_unique(cells)
    if len(moved := rows[(np.abs(conditions.given[rows] - cells[rows]) > 0).any(axis=1)]):
        cells[moved] = _fill(process, conditions, moved, point, seed, workers)
    drawn, result = model.codec.decode(cells[rows], seed, 0, len(rows)).set_axis(rows), frame.copy()
    for position, name in enumerate(map(str, frame.columns)):
        if name in missing and missing[name].any():
            result.isetitem(position, _filled_column(table[name], drawn[name]).array)
    return result


def _never_missing(model: Model, point: bool) -> Model:
    missing_cells = [model.codec.missing_code(field) for field in range(len(model.codec.column_fields))]
    if point:
        model = replace(
            model,
            discriminator=None,
            calibration=None,
            tilt=None,
            candidates=1,
            settings=model.settings.model_copy(update={"candidates": 1}),
        )
    return replace(model, codec=model.codec.never_emptying()).excluding(model.space.missing_codes(missing_cells))


def _fill(
    process: ReverseProcess, conditions: Conditions, rows: np.ndarray, point: bool, seed: int, workers: Workers
) -> np.ndarray:
    size = 2 * BATCH // POINT_DRAWS if point else BATCH
    batches = ((batch, conditions.given[batch]) for batch in np.split(rows, range(size, len(rows), size)))
    return np.vstack(list(workers.map(_fill_batch, batches, process, point, seed)))


def _fill_batch(batch: tuple[np.ndarray, np.ndarray], process: ReverseProcess, point: bool, seed: int) -> np.ndarray:
    rows, observed = batch
    rng, draws = stream(seed, "impute", rows[0]), POINT_DRAWS if point else 1
    cells = sample_cells(process, observed.repeat(draws, axis=0), rows.repeat(draws), rng, Goal())
    return _point_estimate(process.model, cells.reshape(len(rows), draws, -1), observed, rng) if point else cells


def _point_estimate(model: Model, draws: np.ndarray, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mean of a number's draws and the mode of a category's, or the first draw where those would break a rule."""
    estimate, is_observed = draws.mean(axis=1), ~np.isnan(observed)
    is_categorical = np.array([field.cardinality > 0 for field in model.codec.fields])
    estimate[:, is_categorical] = mode(draws[:, :, is_categorical], axis=1).mode
    cells, is_valid = model.codec.enforce(
        np.where(is_observed, observed, model.space.snapped(estimate)), is_observed, rng
    )
    return np.where(is_valid[:, None], cells, draws[:, 0])


def _filled_column(column: pd.Series, drawn: pd.Series) -> pd.Series:
    drawn = drawn[column.isna()[drawn.index]].dropna()
    if isinstance(column.dtype, pd.CategoricalDtype):
        drawn = drawn.astype(object)
        column = column.cat.add_categories(pd.Index(drawn.unique()).difference(column.cat.categories))
    elif column.isna().all():  # The dtype of an empty column says nothing.
        return drawn.reindex(column.index)
    filled = column.copy()
    filled[drawn.index] = drawn.astype(column.dtype)
    return filled
