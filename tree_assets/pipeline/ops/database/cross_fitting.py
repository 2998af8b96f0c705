"""Fitting some tables of a database again, until the attacks on their copies decide."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tree_assets.core.errors import TreeAssetsError
from tree_assets.diffusion.options import Settings
from tree_assets.pipeline.ops.database.checks import schemas_of, table_measures
from tree_assets.pipeline.ops.database.real_values import as_learned
from tree_assets.pipeline.ops.database.subjects import subjects_of
from tree_assets.pipeline.stored_copy import StoredCopy
from tree_assets.pipeline.task import Task
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.databases.cross_fitting import cross_fit_database
from tree_assets.quality.databases.measures import DatabaseQuality
from tree_assets.quality.privacy.cross_fitting import refit_rows
from tree_assets.relational.databases import steps
from tree_assets.relational.databases.description import Database
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.keys import Frames
from tree_assets.relational.databases.model import DatabaseModel, TableModel


def quality(
    task: Task, database: Database, settings: Settings, scale: float, holdout: float, thresholds: Thresholds, seed: int
) -> DatabaseQuality:
    """The measures of the copy, with the attacks pooled over as many fits as they need."""
    model = task.read("model", DatabaseModel)
    whole, tables, workers = task.read("measured", DatabaseQuality), table_measures(task, database), task.workers
    (learned, frames), subjects = as_learned(task, database), subjects_of(task, database)
    real = JoinIndex(learned, frames, settings.encoding.min_category_count, subjects)

    def refit(names: set[str], held_out: dict[str, np.ndarray], fit: int) -> Iterable[Frames] | None:
        task.progress(f"refit {fit} of {', '.join(held_out)}, since one fit could not decide")
        try:
            refitted = {
                name: steps.fit_table(
                    real.database, name, frames, subjects, settings, seed + fit, workers, held_out=mask
                )
                for name, mask in held_out.items()
            }
            part = _with_ancestors(model, names, refitted)
            rows = sum(table.rows for table in part.tables.values())
            size = refit_rows(int(scale * rows) + 1, rows) / rows
            return [batch.frames for batch in steps.draw(part, min(size, scale), seed + fit, workers)]
        except TreeAssetsError as error:  # The other folds may still decide.
            task.metadata.notes = [f"A refit was left out: {error}"]
            return None

    copy, schemas = StoredCopy(task.inputs["synthetic"][0]), schemas_of(task, database, model)
    whole = cross_fit_database(whole, tables, real, copy, refit, schemas, thresholds, holdout, seed)
    task.metadata.figures = whole.headline
    return whole


def _with_ancestors(model: DatabaseModel, drawn: set[str], refitted: dict[str, TableModel]) -> DatabaseModel:
    """The model of the `drawn` tables and of their ancestors. Those that are not `refitted` keep their first fit."""
    database = model.database
    names = {ancestor for name in drawn for ancestor in (name, *database.ancestors(name))}
    return DatabaseModel(
        replace(
            database,
            tables={name: table for name, table in database.tables.items() if name in names},
            foreign_keys=[key for key in database.foreign_keys if key.child in names],
        ),
        {name: refitted.get(name, table) for name, table in model.tables.items() if name in names},
        {name: table for name, table in model.public.items() if name in names},
    )
