"""Fitting and sampling a table of either sort. `Synthesizer` and the assets both call these."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.workers import Workers
from tree_assets.diffusion import steps as diffusion
from tree_assets.diffusion.conditions import Balance, Given
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.options import Settings
from tree_assets.relational.histories.layout import LENGTH, Layout
from tree_assets.relational.histories.model import Transitions, fit_transitions
from tree_assets.relational.histories.sampling import draw_histories
from tree_assets.tables.entities import entity_codes
from tree_assets.tables.schema import Schema


def unrelated_rows(frame: pd.DataFrame, schema: Schema, min_count: int, seed: int) -> tuple[pd.DataFrame, Schema]:
    """The table that the diffusion model learns: the whole table, or the first row of each history."""
    return Layout.of(frame, schema, min_count, seed).first_rows() if schema.has_histories else (frame, schema)


def fit(
    frame: pd.DataFrame,
    schema: Schema,
    target: str | None,
    settings: Settings,
    seed: int,
    workers: Workers,
    threads: int = 1,
) -> tuple[Model, Transitions | None]:
    """Fit the diffusion model to valid rows and, if they are histories, the model of the rows after the first."""
    min_count = settings.encoding.min_category_count
    model = diffusion.fit(*unrelated_rows(frame, schema, min_count, seed), target, settings, seed, workers, threads)
    return model, fit_transitions(frame, schema, target, min_count, seed, workers) if schema.has_histories else None


def draw(
    model: Model,
    transitions: Transitions | None,
    seed: int,
    workers: Workers,
    *,
    usual: int = 0,
    rows: int | None = None,
    entities: int | None = None,
    given: Given = None,
    balance: Balance = None,
) -> Iterator[pd.DataFrame]:
    """Yield a copy in batches.

    Unless its `rows` or `entities` are set, it has a row, or a history, for each row of a DataFrame that is `given`,
    or else the `usual` number of them.
    """
    usual = len(given) if isinstance(given, pd.DataFrame) else usual
    if not transitions:
        if entities is not None:
            raise TreeAssetsError("entities counts histories, and this model has none. Set `entity`, and fit again.")
        return diffusion.draw(model, usual if rows is None else rows, seed, workers, given, balance)
    if rows is not None and entities is not None:
        raise TreeAssetsError("Give the number of rows or the number of entities, not both.")
    entities = usual if entities is None else entities
    return draw_histories(model, transitions, entities, rows, seed, workers, given, balance)


def comparable_rows(
    frame: pd.DataFrame, schema: Schema, model: Model, given: Given, balance: Balance, seed: int
) -> pd.DataFrame:
    """The real rows, or whole histories, in which the conditioned columns are distributed as in the copy."""
    if not schema.has_histories:
        return diffusion.comparable_rows(frame, model, given, balance, seed)
    entities = entity_codes(frame, schema)
    one_each = frame.iloc[np.unique(entities, return_index=True)[1]].reset_index(drop=True).assign(**{LENGTH: 1})
    matched = diffusion.comparable_rows(one_each, model, given, balance, seed)
    is_kept = np.isin(entities, matched.index)
    steered = [name for name in map(str, () if given is None else given) if name in matched]
    return frame[is_kept].assign(**{name: matched[name].loc[entities[is_kept]].array for name in steered})
