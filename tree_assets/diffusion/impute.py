"""Filling the missing cells of real rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import mode

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.reverse import Reverse
from tree_assets.diffusion.sample import BATCH, Partial, complete
from tree_assets.tables.frames import named, require

POINT_DRAWS = 32


def impute(model: Model, frame: pd.DataFrame, seed: int, workers: Workers, point: bool = False) -> pd.DataFrame:
    """Keys, personal columns and free text keep their holes: an invented email does not belong in a real row."""
    table = named(frame)
    require(model.modelled_columns, table.columns, "The synthesizer's column")
    table = table[model.modelled_columns]
    holes = table.isna()
    rows = np.flatnonzero(holes.any(axis=1))
    if not len(rows):
        return frame.copy()
    size = 2 * BATCH // POINT_DRAWS if point else BATCH
    batches = ((own, table.iloc[own]) for own in np.split(rows, range(size, len(rows), size)))
    drawn = pd.concat(workers.map(_batch, batches, Reverse(_leaving_no_holes(model, point)), point, seed))
    result = frame.copy()
    for place, name in enumerate(map(str, frame.columns)):
        if name in holes and holes[name].any():
            result.isetitem(place, _filled(table[name].reset_index(drop=True), drawn[name].set_axis(rows)).array)
    return result


def _leaving_no_holes(model: Model, point: bool) -> Model:
    missing = model.space.missing_codes([model.codec.missing_code(field) for field in range(len(model.codec.fields))])
    model = model.without(missing)
    return replace(model, critic=None, settings=model.settings.model_copy(update={"candidates": 1})) if point else model


def _batch(batch: tuple[np.ndarray, pd.DataFrame], reverse: Reverse, point: bool, seed: int) -> pd.DataFrame:
    rows, table = batch
    model, rng = reverse.model, stream(seed, "impute", rows[0])
    partial = Partial(*model.codec.encode_known(table, lenient=True))
    owners = np.repeat(np.arange(len(rows)), POINT_DRAWS if point else 1)
    cells = complete(reverse, partial[owners], rows[owners], rng)
    if point:
        cells = _best_guess(model, cells.reshape(len(rows), POINT_DRAWS, -1), partial, rng)
    return model.codec.decode(cells, seed, 0, len(rows))[list(table)]


def _best_guess(model: Model, draws: np.ndarray, partial: Partial, rng: np.random.Generator) -> np.ndarray:
    """The mean of a number's draws and the commonest of a level's, or one draw where those would break a rule."""
    guess = draws.mean(axis=1)
    is_level = np.array([field.levels > 0 for field in model.codec.fields])
    guess[:, is_level] = mode(draws[:, :, is_level], axis=1).mode
    guess = model.space.snapped(guess)
    cells, obeys = model.codec.settle(np.where(partial.known, partial.cells, guess), partial.known, rng)
    return np.where(obeys[:, None], cells, draws[:, 0])


def _filled(column: pd.Series, drawn: pd.Series) -> pd.Series:
    drawn = drawn[column.isna()[drawn.index]].dropna()
    if isinstance(column.dtype, pd.CategoricalDtype):
        drawn = drawn.astype(object)
        column = column.cat.add_categories(pd.Index(drawn.unique()).difference(column.cat.categories))
    elif column.isna().all():  # its dtype says nothing
        return drawn.reindex(column.index)
    filled = column.copy()
    filled[drawn.index] = drawn.astype(column.dtype)
    return filled
