"""What reads the real rows beside a private copy: a refusal before it is measured, and the owner's comparison after."""

from dataclasses import replace

from tree_assets.analyses.declared import Analysis
from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.dtypes import is_text
from tree_assets.pipeline.ops.cells import with_cells
from tree_assets.pipeline.ops.preparation import as_validated, frames_of
from tree_assets.pipeline.ops.source import schema_of
from tree_assets.pipeline.stored_copy import copy_of
from tree_assets.pipeline.task import Task
from tree_assets.quality.answers.compare import compare_answers
from tree_assets.quality.assess import assess_table
from tree_assets.quality.checks.copy import check_private_copy
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.measures import Answers, CopyQuality
from tree_assets.quality.records import Records
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import LONE
from tree_assets.relational.source.subjects import lone_subjects
from tree_assets.schema.structures.table import Structure
from tree_assets.schema.table import Schema
from tree_assets.synthesis.private import refuse_unnamed_entity


def entity(task: Task, database: Database) -> None:
    refuse_unnamed_entity(database, schema_of(task))


def quality(task: Task, database: Database, analyses: list[Analysis], thresholds: Thresholds, seed: int) -> CopyQuality:
    """Compare the copy with all the real rows."""
    copy, frames = copy_of(task), frames_of(task, database.tables)
    subjects = {LONE: lone_subjects(frames[LONE], schema_of(task))} if database.is_lone else None
    joins = JoinIndex(as_validated(task, database), frames, 5, subjects)
    records = {name: Records.of(name, joins, _compared(task, name), 0, seed) for name in database.private}
    try:
        answers = compare_answers(records, copy, analyses)
    except TreeAssetsError as error:
        answers, task.metadata.notes = Answers(), [f"The answers were not compared. {error}"]
    tables = {
        name: with_cells(task, name, assess_table(table, copy), _compared(task, name), Structure())
        for name, table in records.items()
    }
    measured = CopyQuality(tables, answers=answers)
    task.metadata.verdicts = check_private_copy(measured, thresholds)
    figures = [table.headline for table in measured.tables.values()]
    names = [name for name in ("detection_auc", "shape_error", "pair_error") if any(name in each for each in figures)]
    task.metadata.figures = {name: max(each.get(name, 0) for each in figures) for name in names}
    return measured


def _compared(task: Task, name: str) -> Schema:
    """The real schema without its rules, and without the columns that the copy has in no comparable form."""
    schema, rows = schema_of(task, name), next(copy_of(task).batches(name))
    numbers = [column.name for column in schema.measured]
    kept = [
        column
        for column in schema.columns
        if column.name in schema.entity
        or (
            column in schema.modelled
            and column.name in rows
            and not (column.name in numbers and is_text(rows[column.name]))
        )
    ]
    return replace(schema, columns=kept, comparisons=[], conditionals=[], combinations=[], unique_sets=[])
