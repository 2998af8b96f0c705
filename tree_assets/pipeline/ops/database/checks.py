"""Measuring the copy of a database, and the gate."""

from tree_assets.pipeline.graph.database import of_table
from tree_assets.pipeline.ops.database.source import ValidatedTable, as_validated, frames_of
from tree_assets.pipeline.stored_copy import StoredCopy
from tree_assets.pipeline.task import Task
from tree_assets.quality.checks.database import check_database
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.databases.assess import assess_database, assess_table
from tree_assets.quality.databases.measures import DatabaseQuality, TableQuality
from tree_assets.relational.databases.description import Database
from tree_assets.relational.databases.linked import Linked
from tree_assets.relational.databases.model import DatabaseModel, TableModel


def table_quality(task: Task, name: str, database: Database, min_count: int, holdout: float, seed: int) -> TableQuality:
    model, copy = task.read(of_table(name, "model"), TableModel), StoredCopy(task.inputs["synthetic"][0])
    measured = assess_table(name, _real(task, database, min_count), copy, model.schema, model.invariants, holdout, seed)
    task.metadata.figures = measured.quality.headline if measured.quality and not measured.is_tiny else {}
    return measured


def quality(task: Task, database: Database, scale: float, min_count: int, holdout: float, seed: int) -> DatabaseQuality:
    schemas = {name: task.read(of_table(name, "validated"), ValidatedTable).schema for name in database.public}
    model = task.read("model", DatabaseModel)
    schemas |= {name: table.schema for name, table in model.tables.items()}
    copy = StoredCopy(task.inputs["synthetic"][0])
    measured = assess_database(_real(task, database, min_count), copy, schemas, model.relations, holdout, scale, seed)
    task.metadata.figures = measured.headline
    if measured.subject != database.subject or not database.is_subject_declared:
        task.metadata.notes = [f"Privacy is counted by the rows of {measured.subject!r}. Set `subject` to change that."]
    return measured


def approved(task: Task, database: Database, thresholds: Thresholds) -> None:
    """Apply the thresholds. A verdict that blocks keeps every later step from reading this one."""
    whole, tables = measures(task, database)
    task.metadata.rows, task.metadata.verdicts = whole.rows, check_database(whole, tables, thresholds)


def approved_table(task: Task, name: str) -> None:
    copy = StoredCopy(task.inputs["synthetic"][0])
    task.metadata.rows, task.metadata.dtypes = (
        copy.drawn.rows[name],
        next(copy.batches(name)).dtypes.astype(str).to_dict(),
    )


def measures(task: Task, database: Database) -> tuple[DatabaseQuality, dict[str, TableQuality]]:
    names = [name for name in database.order if name in database.private]
    return task.read("quality", DatabaseQuality), {
        name: task.read(of_table(name, "quality"), TableQuality) for name in names
    }


def _real(task: Task, database: Database, min_count: int) -> Linked:
    return Linked(as_validated(task, database), frames_of(task, database.tables), min_count)
