"""The real values of a database: those that its public tables publish, and those that get stand-ins."""

from collections.abc import Iterable

from tree_assets.pipeline.ops.database.source import ValidatedTable, as_validated, frames_of
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.task import Task
from tree_assets.quality.checks.verdict import at_most
from tree_assets.relational.databases.description import Database
from tree_assets.relational.databases.keys import Frames
from tree_assets.relational.databases.public import (
    describe_personal,
    describe_secrets,
    public_personal_columns,
    public_secrets,
)
from tree_assets.relational.databases.real_values import fit_stand_ins, with_stand_ins
from tree_assets.tables.schema import Schema
from tree_assets.tables.stand_ins import StandIns


def public(task: Task, database: Database) -> None:
    """Examine the public tables, before any other is fitted."""
    frames = frames_of(task, database.public)
    secrets = public_secrets(database, frames)
    personal = public_personal_columns(database, _schemas(task, database.public), frames)
    task.metadata.verdicts = [
        at_most(name, len(columns), 0, describe(columns) if columns else f"No column of a public table {sign}.")
        for name, columns, describe, sign in [
            ("public_secrets", secrets, describe_secrets, "holds secrets"),
            ("public_personal", personal, describe_personal, "looks personal"),
        ]
    ]


def stand_ins(task: Task, database: Database) -> StandIns:
    """The result is the same for as long as the values that need a stand-in are, so it seldom changes a fit's key."""
    return fit_stand_ins(database, _schemas(task, database.private), frames_of(task, database.private))


def as_learned(task: Task, database: Database) -> tuple[Database, Frames]:
    """The validated description and the tables that the step reads, with the stand-ins in both."""
    validated, frames = as_validated(task, database), frames_of(task, database.tables)
    return with_stand_ins(task.read("stand_ins", StandIns), validated, frames)


def _schemas(task: Task, names: Iterable[str]) -> dict[str, Schema]:
    return {name: task.read(of_table(name, "validated"), ValidatedTable).schema for name in names}
