"""The steps of a database's copy, in order. `DatabaseSynthesizer` and the assets both call these."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.workers import Workers
from tree_assets.diffusion.options import Settings
from tree_assets.relational.databases import fitting
from tree_assets.relational.databases.description import Database
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.keys import Frames, check_keys
from tree_assets.relational.databases.layout import TableLayout
from tree_assets.relational.databases.model import DatabaseModel, PublicTable, TableModel
from tree_assets.relational.databases.relations import Total
from tree_assets.relational.databases.sampling import Batch, draw
from tree_assets.relational.databases.schemas import in_table
from tree_assets.relational.databases.subjects import Subjects
from tree_assets.tables.dtypes import Dtype, unboxed
from tree_assets.tables.frames import named

__all__ = ["Batch", "assemble", "check", "draw", "fit_table"]


def check(database: Database, frames: Frames) -> None:
    """Raise `TreeAssetsError` if a key cannot hold, or if a row breaks a declared rule. It fits no model."""
    joins = JoinIndex(database, {name: frames[name] for name in database.tables})
    check_keys(database, joins.frames)
    for name in database.private:
        table = database.tables[name]
        if table.rules or table.columns or name in database.rules:
            with in_table(name):
                _ = TableLayout(joins, name, 0.0, 0).declared


def fit_table(
    database: Database,
    name: str,
    frames: Frames,
    subjects: Mapping[str, Subjects],
    settings: Settings,
    seed: int,
    workers: Workers,
    holdout: float = 0.0,
    threads: int = 1,
    held_out: np.ndarray | None = None,
) -> TableModel:
    """Fit the model of one private table. It depends on no other table's model.

    Parameters
    ----------
    database : Database
    name : str
    frames : mapping of str to DataFrame
        At least what `database.reads(name)` lists, with all its rows.
    subjects : mapping of str to Subjects
        From `JoinIndex.all_subjects` of the whole database. It needs those of the table and its ancestors.
    settings, seed, workers
    holdout : float
        The fraction of the subjects that is not learned from. `is_held_out` masks their rows.
    threads : int
        XGBoost's own.
    held_out : ndarray of shape (rows,), optional
        The mask of the rows to leave out in place of those, for a refit.
    """
    read = {own: frames[own] for own in database.reads(name)}
    joins = JoinIndex(database.around(name), read, settings.encoding.min_category_count, subjects)
    with in_table(name):
        return fitting.fit(TableLayout(joins, name, holdout, seed, held_out), settings, workers, threads)


def assemble(database: Database, models: Mapping[str, TableModel], public: Frames) -> DatabaseModel:
    """Join the models of the private tables, and the frames of the public ones."""
    ordered: dict[str, TableModel] = {}
    # A table that a parent keeps a total of comes before its siblings, which then read the true total.
    pending = sorted(
        database.private,
        key=lambda name: (not any(isinstance(own, Total) for own in models[name].relations), -models[name].rows),
    )
    while pending:
        for name in pending:
            if all(key.parent not in pending or key in models[name].late for key in database.keys_from(name)):
                ordered[name] = models[name]
                pending.remove(name)
                break
        else:
            raise TreeAssetsError("The tables' models were fitted to different rows. Fit them all again.")
    return DatabaseModel(
        database, ordered, {name: _kept(database, name, named(public[name])) for name in database.public}
    )


def _kept(database: Database, name: str, frame: pd.DataFrame) -> PublicTable:
    dropped = [column for column, own in database.tables[name].columns.items() if own.kind == "drop"]
    frame = frame.drop(columns=dropped, errors="ignore").reset_index(drop=True)
    values = pd.DataFrame({column: unboxed(own) for column, own in frame.items()}, frame.index)
    return PublicTable(values, [Dtype.of(own) for _, own in frame.items()])
