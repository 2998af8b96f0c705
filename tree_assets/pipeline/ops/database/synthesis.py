"""Fitting each table of a database, and drawing the copy."""

from collections import Counter
from dataclasses import replace

import numpy as np

from tree_assets.diffusion.options import Settings, SynthesizerOptions
from tree_assets.pipeline.ops.database.real_values import as_learned
from tree_assets.pipeline.ops.database.source import Enforced, frames_of
from tree_assets.pipeline.ops.database.subjects import subjects_of
from tree_assets.pipeline.ops.synthesis import refit_rows
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.stored_copy import Drawn
from tree_assets.pipeline.task import Task
from tree_assets.relational.databases.description import Database
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.keys import Frames
from tree_assets.relational.databases.model import DatabaseModel, TableModel
from tree_assets.relational.databases.options import DatabaseOptions
from tree_assets.synthesis import steps
from tree_assets.synthesis.saving import Fitted
from tree_assets.tables.io.databases.catalog import SqlTable
from tree_assets.tables.stand_ins import StandIns


def table_model(task: Task, name: str, database: Database, settings: Settings, holdout: float, seed: int) -> TableModel:
    database, frames = as_learned(task, database)
    source = steps.Source(database, frames, subjects_of(task, database))
    held_out = steps.hold_out(source.subjects[name], holdout, seed)
    fitted = steps.fit_table(source, name, settings, seed, task.workers, task.step.threads, held_out)
    # Only the fit counts subjects, which may turn a category into a column that is invented.
    treatments = dict.fromkeys(frames[name], "left out") | {c.name: c.treatment for c in fitted.schema.columns}
    treatments |= task.read("stand_ins", StandIns).treatments(treatments, name)
    treatments |= {column: f"a key to {key.parent}" for key in database.keys_from(name) for column in key.columns}
    task.metadata.treatments, task.metadata.notes = treatments, list(fitted.notes)
    task.metadata.invariants = [
        own.text for own in (*(one for one in fitted.relations if not one.declared), *fitted.invariants)
    ]
    return fitted


def model(task: Task, database: Database) -> DatabaseModel:
    models = {name: task.read(of_table(name, "model"), TableModel) for name in database.private}
    frames = frames_of(task, database.tables)
    definitions = {name: task.read(of_table(name, "raw"), SqlTable) for name in database.private}
    return steps.assemble(as_learned(task, database)[0], models, frames, definitions)


def synthesizer(task: Task, described: DatabaseOptions, options: SynthesizerOptions) -> None:
    fitted = Fitted.of(described, options, task.read("model", DatabaseModel), task.read("stand_ins", StandIns))
    fitted.save(task.output("synthesizer.zip"))


def synthetic(task: Task, database: Database, scale: float, seed: int) -> Drawn:
    fitted = task.read("model", DatabaseModel)
    enforced, rows, shared, batches = task.read("destination", Enforced).keys, Counter[str](), set[str](), 0
    for batch in steps.draw(fitted, seed, task.workers, scale=scale, enforced=enforced):
        for name, frame in batch.new.items():
            task.keep_part(name, batches, frame)
            rows[name] += len(frame)
        shared, batches = shared | (batch.frames.keys() - batch.new.keys()), batches + 1
        task.progress(f"{rows.total():,} rows")
    task.metadata.rows = rows.total()
    return Drawn({name: rows[name] for name in database.order}, batches, sorted(shared))


def refit(
    task: Task,
    real: JoinIndex,
    drawn: set[str],
    held_out: dict[str, np.ndarray],
    settings: Settings,
    scale: float,
    seed: int,
) -> list[Frames]:
    """Fit some tables without their `held_out` rows, and draw a copy of the `drawn` tables and their ancestors."""
    model, frames = task.read("model", DatabaseModel), as_learned(task, real.database)[1]
    database, source = model.database, steps.Source(real.database, frames, real.all_subjects)
    refitted = {
        name: steps.fit_table(source, name, settings, seed, task.workers, held_out=mask)
        for name, mask in held_out.items()
    }
    names = {ancestor for name in drawn for ancestor in (name, *database.ancestors(name))}
    part = DatabaseModel(
        replace(
            database,
            tables={name: table for name, table in database.tables.items() if name in names},
            foreign_keys=[key for key in database.foreign_keys if key.child in names],
        ),
        {name: refitted.get(name, table) for name, table in model.tables.items() if name in names},
        {name: table for name, table in model.public.items() if name in names},
    )
    rows = sum(table.rows for table in part.tables.values())
    scale = min(refit_rows(int(scale * rows) + 1, rows) / rows, scale)
    return [batch.frames for batch in steps.draw(part, seed, task.workers, scale=scale)]
