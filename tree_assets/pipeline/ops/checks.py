"""Measuring the copy, cross-fitting it, and the gate."""

from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import numpy as np

from tree_assets.core.errors import TreeAssetsError
from tree_assets.diffusion.options import Settings
from tree_assets.pipeline.graph.sharing import Judging
from tree_assets.pipeline.ops import synthesis
from tree_assets.pipeline.ops.database import synthesis as database_synthesis
from tree_assets.pipeline.ops.database.real_values import as_learned
from tree_assets.pipeline.ops.database.source import ValidatedTable
from tree_assets.pipeline.ops.database.subjects import subjects_of
from tree_assets.pipeline.ops.source import learned_rows, learned_schema, stand_ins_of
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.stored_copy import copy_of
from tree_assets.pipeline.task import Task
from tree_assets.quality.assess import assess_table
from tree_assets.quality.checks.catalogue import checks_of
from tree_assets.quality.checks.copy import check_copy, check_table
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import inapplicable
from tree_assets.quality.databases.assess import assess_database
from tree_assets.quality.measures import LONE, CopyQuality, DatabaseQuality, TableQuality
from tree_assets.quality.privacy.cross_fitting import cross_fit
from tree_assets.quality.records import Records
from tree_assets.quality.wording import listed
from tree_assets.relational.databases.description import Database
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.keys import Frames
from tree_assets.relational.databases.model import DatabaseModel, TableModel
from tree_assets.synthesis.steps import comparable_rows
from tree_assets.tables.schema import Schema


def table_quality(task: Task, name: str, judging: Judging) -> TableQuality:
    """Measure the copy of a table, before any cross-fitting."""
    if not judging.database:
        model = synthesis.model_of(task).subject
        return assess_table(_lone_records(task, judging), copy_of(task), model.invariants, model.approximations)
    model = task.read(of_table(name, "model"), TableModel)
    records = Records.in_database(name, _joins(task, judging), model.schema, judging.holdout, judging.seed)
    table = assess_table(records, copy_of(task), model.invariants)
    # The membership attack may yet be cross-fitted, so its figure here would not be the one that is judged.
    task.metadata.figures = {name: figure for name, figure in table.headline.items() if name != "membership_auc"}
    return table


def across_tables(task: Task, judging: Judging, size: float) -> DatabaseQuality:
    """Measure what joins the tables of a database's copy, before any cross-fitting."""
    model, real = task.read("model", DatabaseModel), _joins(task, judging)
    schemas, database = schemas_of(task, real.database, model), real.database
    across = assess_database(real, copy_of(task), schemas, model.relations, judging.holdout, size, judging.seed)
    if across.subject != database.subject or not database.is_subject_declared:
        task.metadata.notes = [f"Privacy is counted by the rows of {across.subject!r}. Set `subject` to change that."]
    return across


def cross_fitted(task: Task, judging: Judging, settings: Settings, thresholds: Thresholds, size: Any) -> CopyQuality:
    """Gather the measures of the copy, with the attacks pooled over as many fits as they need."""
    database = judging.database
    names = [name for name in database.order if name in database.private] if database else [LONE]
    tables = {name: task.read(of_table(name, "measured"), TableQuality) for name in names}
    measured = CopyQuality(tables, task.read("across", DatabaseQuality) if database else None)

    @cache
    def records() -> dict[str, Records]:
        if not database:
            return {LONE: _lone_records(task, judging)}
        real, models = _joins(task, judging), task.read("model", DatabaseModel).tables
        return {
            name: Records.in_database(name, real, models[name].schema, judging.holdout, judging.seed) for name in names
        }

    def copy_of_fit(drawn: set[str], held_out: dict[str, np.ndarray], fit: int) -> Iterable[Frames] | None:
        if not fit:
            return copy_of(task).joined(list(database.tables) if database else names)
        task.progress(
            f"refit {fit}{f' of {listed(list(held_out))}' if database else ''}, since one fit could not decide"
        )
        table, seed = records()[names[0]], judging.seed + fit
        try:
            if table.joins:
                return database_synthesis.refit(task, table.joins, drawn, held_out, settings, size, seed)
            return synthesis.refit(task, table.real, held_out[LONE], judging, settings, size, seed)
        except TreeAssetsError as error:  # The other folds may still decide.
            task.metadata.notes = [f"A refit was left out: {error}"]
            return None

    quality = cross_fit(measured, records, copy_of_fit, thresholds, judging.holdout)
    task.metadata.figures = quality.headline
    return quality


def approved(task: Task, thresholds: Thresholds) -> None:
    """Apply the thresholds. A verdict that blocks keeps every later step from reading this one."""
    quality, copy = task.read("quality", CopyQuality), task.metadata_of("synthetic")
    task.metadata.rows, task.metadata.dtypes = copy.rows, copy.dtypes
    task.metadata.verdicts = check_copy(quality, thresholds)
    for name, table in quality.tables.items() if quality.across else ():
        found = {verdict.name: verdict for verdict in check_table(table, thresholds)}
        task.metadata.table_verdicts[name] = [
            found.get(check.name) or inapplicable(check.name, "the table has too little to learn from")
            for check in checks_of("table")
        ]


def approved_table(task: Task, name: str) -> None:
    """Describe the copy of a table in a database that has passed the gate."""
    copy = copy_of(task)
    task.metadata.rows = copy.drawn.rows[name]
    task.metadata.dtypes = next(copy.batches(name)).dtypes.astype(str).to_dict()
    task.metadata.table_verdicts = {name: task.metadata_of("approved").table_verdicts.get(name, [])}


def schemas_of(task: Task, database: Database, model: DatabaseModel) -> dict[str, Schema]:
    """Give the schema of each table's columns, without its foreign keys."""
    public = {name: task.read(of_table(name, "validated"), ValidatedTable).schema for name in database.public}
    return public | {name: table.schema for name, table in model.tables.items()}


def _lone_records(task: Task, judging: Judging) -> Records:
    rows, parts = learned_rows(task), task.read("holdout", synthesis.Holdout)
    given, balance = synthesis.given_rows(task, judging.given), stand_ins_of(task).in_conditions(judging.balance)
    options = {name: getattr(judging, name) for name in ("min_count", "seed", "target", "sensitive")}
    if given is not None or balance is not None:
        steering = {"table": synthesis.model_of(task).subject, "given": given, "balance": balance, "seed": judging.seed}
        options["comparable"] = partial(comparable_rows, **steering)
    return Records.alone(rows.iloc[parts.train], rows.iloc[parts.holdout], learned_schema(task), **options)


def _joins(task: Task, judging: Judging) -> JoinIndex:
    assert judging.database
    return JoinIndex(*as_learned(task, judging.database), judging.min_count, subjects_of(task, judging.database))
