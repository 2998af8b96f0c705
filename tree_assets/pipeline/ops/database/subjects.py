"""Finding whom the rows of a database are about. A table's fit reads only its share, so is cached while that holds."""

from dataclasses import dataclass

from tree_assets.pipeline.ops.database.source import as_validated, frames_of
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.task import Task
from tree_assets.relational.databases.description import Database
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.subjects import Subjects, describe_subjects


@dataclass(frozen=True)
class DatabaseSubjects:
    tables: dict[str, Subjects]


def subjects(task: Task, database: Database, min_count: int) -> DatabaseSubjects:
    found = dict(JoinIndex(as_validated(task, database), frames_of(task, database.tables), min_count).all_subjects)
    task.metadata.notes = describe_subjects(found)
    return DatabaseSubjects(found)


def table_subjects(task: Task, name: str) -> Subjects:
    return task.read("subjects", DatabaseSubjects).tables[name]


def subjects_of(task: Task, database: Database) -> dict[str, Subjects]:
    """The subjects of those tables for which the step reads them."""
    steps = {name: of_table(name, "subjects") for name in database.tables}
    return {name: task.read(step, Subjects) for name, step in steps.items() if step in task.inputs}
