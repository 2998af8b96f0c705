"""Measuring the copy of a database, and the gate."""

from dataclasses import replace

from tree_assets.pipeline.graph.database import of_table
from tree_assets.pipeline.ops.database.real_values import as_learned
from tree_assets.pipeline.ops.database.source import ValidatedTable
from tree_assets.pipeline.ops.database.subjects import subjects_of
from tree_assets.pipeline.stored_copy import StoredCopy
from tree_assets.pipeline.task import Task
from tree_assets.quality.checks.catalogue import checks_of
from tree_assets.quality.checks.database import check_database, check_table
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import inapplicable
from tree_assets.quality.databases.assess import assess_database, assess_table
from tree_assets.quality.databases.measures import DatabaseQuality, TableQuality
from tree_assets.relational.databases.description import Database
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.model import DatabaseModel, TableModel
from tree_assets.tables.schema import Schema


def table_quality(task: Task, name: str, database: Database, min_count: int, holdout: float, seed: int) -> TableQuality:
    model, copy = task.read(of_table(name, "model"), TableModel), StoredCopy(task.inputs["synthetic"][0])
    table = assess_table(name, _real(task, database, min_count), copy, model.schema, model.invariants, holdout, seed)
    # The membership attack may yet be cross-fitted, so its figure here would not be the one that is judged.
    task.metadata.figures = {name: figure for name, figure in table.headline.items() if name != "membership_auc"}
    return table


def measured(
    task: Task, database: Database, scale: float, min_count: int, holdout: float, seed: int
) -> DatabaseQuality:
    """Measure what joins the tables of the copy, before any cross-fitting."""
    model, copy = task.read("model", DatabaseModel), StoredCopy(task.inputs["synthetic"][0])
    schemas = schemas_of(task, database, model)
    whole = assess_database(_real(task, database, min_count), copy, schemas, model.relations, holdout, scale, seed)
    if whole.subject != database.subject or not database.is_subject_declared:
        task.metadata.notes = [f"Privacy is counted by the rows of {whole.subject!r}. Set `subject` to change that."]
    return whole


def schemas_of(task: Task, database: Database, model: DatabaseModel) -> dict[str, Schema]:
    """The schema of each table's columns, without its foreign keys."""
    public = {name: task.read(of_table(name, "validated"), ValidatedTable).schema for name in database.public}
    return public | {name: table.schema for name, table in model.tables.items()}


def approved(task: Task, database: Database, thresholds: Thresholds) -> None:
    """Apply the thresholds. A verdict that blocks keeps every later step from reading this one."""
    whole, tables = measures(task, database)
    task.metadata.rows, task.metadata.verdicts = whole.rows, check_database(whole, tables, thresholds)
    for name, table in tables.items():
        found = {verdict.name: verdict for verdict in check_table(table, thresholds)}
        task.metadata.table_verdicts[name] = [
            found.get(check.name) or inapplicable(check.name, "the table has too little to learn from")
            for check in checks_of("table")
        ]


def approved_table(task: Task, name: str) -> None:
    task.metadata.table_verdicts = {name: task.metadata_of("approved").table_verdicts.get(name, [])}
    copy = StoredCopy(task.inputs["synthetic"][0])
    task.metadata.rows, task.metadata.dtypes = (
        copy.drawn.rows[name],
        next(copy.batches(name)).dtypes.astype(str).to_dict(),
    )


def measures(task: Task, database: Database) -> tuple[DatabaseQuality, dict[str, TableQuality]]:
    """The measures that the gate judges: those of the whole, and each table's with its cross-fitted attacks."""
    whole, tables = task.read("quality", DatabaseQuality), table_measures(task, database)
    for name, attacks in whole.cross_fitted.items():
        if quality := tables[name].quality:
            tables[name] = replace(tables[name], quality=replace(quality, attacks=attacks))
    return whole, tables


def table_measures(task: Task, database: Database) -> dict[str, TableQuality]:
    """Each private table's measures, before any cross-fitting."""
    names = [name for name in database.order if name in database.private]
    return {name: task.read(of_table(name, "quality"), TableQuality) for name in names}


def _real(task: Task, database: Database, min_count: int) -> JoinIndex:
    return JoinIndex(*as_learned(task, database), min_count, subjects_of(task, database))
