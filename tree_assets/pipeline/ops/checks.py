"""Measuring the copy, cross-fitting it, and the gate."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from tree_assets.analyses.declared import Analysis
from tree_assets.core.errors import TreeAssetsError, listed
from tree_assets.core.progress import tracked
from tree_assets.features.paths import FeatureOptions
from tree_assets.generators.options import Settings
from tree_assets.pipeline.graph.sharing import Judging
from tree_assets.pipeline.ops.cells import with_cells
from tree_assets.pipeline.ops.preparation import (
    analyses_of,
    schemas_of,
    source_of,
    steering_of,
    structures_of,
    whole_tables,
)
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.stored_copy import StoredCopy, copy_of
from tree_assets.pipeline.task import Task
from tree_assets.quality.answers.compare import compare_answers
from tree_assets.quality.assess import assess_table
from tree_assets.quality.checks.catalogue import checks_of
from tree_assets.quality.checks.copy import check_copy, check_table
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import inapplicable
from tree_assets.quality.databases.assess import assess_database
from tree_assets.quality.databases.relations import count_offenders, measure_relations
from tree_assets.quality.databases.utility import related_utility
from tree_assets.quality.measures import CopyQuality, DatabaseQuality, Sample, TableQuality
from tree_assets.quality.privacy.cross_fitting import cross_fit
from tree_assets.quality.records import Records
from tree_assets.relational.model import DatabaseModel, TableModel
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import Frames
from tree_assets.schema.table import Schema
from tree_assets.synthesis import steps

_REFIT_ROWS = 10_000  # A refit's copy is cut to so many rows, or to the source's if those are more.


def table_quality(task: Task, name: str, judging: Judging, features: FeatureOptions | None) -> TableQuality:
    """Measure the copy of a table, before any cross-fitting."""
    model = task.read(of_table(name, "fitted"), TableModel)
    real = source_of(task, judging.database).joined(judging.min_count)
    records = _records(task, model, real, judging)
    cluster = task.workers if task.step.dask else None  # Threads would each hold several batches.
    table = assess_table(records, _drawn(task), model.invariants, model.approximations, cluster)
    if len(records.real) < real.size(name):
        table = replace(table, sample=Sample(len(records.real), real.size(name)))
    table = with_cells(task, name, table, model.schema, structures_of(task).of(name), model)
    if features and (quality := table.quality) and quality.fidelity:
        utility = related_utility(
            records, _drawn(task), copied_schemas(task, task.read("model", DatabaseModel)), features
        )
        table = replace(table, quality=replace(quality, fidelity=replace(quality.fidelity, utility=utility)))
    if real.database.is_lone and (quality := table.quality):  # A database's relations are measured across its tables.
        violations, invariants = measure_relations(real, _drawn(task), model.relations)
        violations |= count_offenders(real.database, copy_of(task))
        violations = quality.violations | {rule: rows for rule, rows in violations.items() if rows}
        table = replace(
            table, quality=replace(quality, violations=violations, invariants=quality.invariants | invariants)
        )
    # The membership attack may yet be cross-fitted, so its figure here would not be the one that is judged.
    task.metadata.figures = {name: figure for name, figure in table.headline.items() if name != "membership_auc"}
    return table


def across_tables(task: Task, judging: Judging, scale: float) -> DatabaseQuality:
    """Measure what joins the tables of a database's copy, before any cross-fitting."""
    model, real = task.read("model", DatabaseModel), source_of(task, judging.database).joined(judging.min_count)
    measured = real, _drawn(task), copied_schemas(task, model), model.relations
    whole = whole_tables(task, judging.database.tables)
    across = assess_database(*measured, judging.holdout, scale, judging.seed, _is_steered(task, judging), whole)
    across = replace(across, violations=across.violations | count_offenders(real.database, copy_of(task)))
    if across.subject != real.database.subject or not real.database.is_subject_declared:
        task.metadata.notes = [f"Privacy is counted by the rows of {across.subject!r}. Set `subject` to change that."]
    return across


def cross_fitted(
    task: Task, judging: Judging, settings: Settings, thresholds: Thresholds, analyses: list[Analysis]
) -> CopyQuality:
    """Gather the measures of the copy and its answers, with the attacks pooled over as many fits as they need."""
    database, model = judging.database, task.read("model", DatabaseModel)
    names = [name for name in database.order if name in database.private]
    tables = {name: task.read(of_table(name, "measured"), TableQuality) for name in names}
    source, analyses = source_of(task, database), analyses_of(task, analyses)
    real = source.joined(judging.min_count)
    records = {name: _records(task, model.tables[name], real, judging) for name in names}
    answers = compare_answers(records, _drawn(task), analyses, schemas_of(task, database.public))
    measured = CopyQuality(tables, None if database.is_lone else task.read("across", DatabaseQuality), answers=answers)

    def copy_of_fit(drawn: set[str], held_out: dict[str, np.ndarray], fit: int) -> Iterable[Frames] | None:
        if not fit:
            return _drawn(task).joined(list(database.tables))
        which = "" if database.is_lone else f" of {listed(list(held_out))}"
        task.progress(f"fit {fit + 1}{which}, since a privacy check needs more evidence")
        try:
            return _refit(task, source, model.with_ancestors(drawn), held_out, judging, settings, judging.seed + fit)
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


def copied_schemas(task: Task, model: DatabaseModel) -> dict[str, Schema]:
    """Give the schema of each table of the copy, without its foreign keys."""
    return schemas_of(task, model.public) | {name: table.schema for name, table in model.tables.items()}


def _drawn(task: Task) -> StoredCopy:
    """Open the copy with its documents in parts, which are taken from the documents that are to be published."""
    structures = structures_of(task)
    return StoredCopy(task.inputs["synthetic"][0], lambda name, rows: structures.of(name).expanded(rows))


def _is_steered(task: Task, judging: Judging) -> bool:
    return bool(task.step.files) or judging.given is not None or judging.balance is not None


def _records(task: Task, table: TableModel, real: JoinIndex, judging: Judging) -> Records:
    name = table.name
    records = Records.of(name, real, table.schema, judging.holdout, judging.seed, judging.sensitive[name])
    if not _is_steered(task, judging) or real.root(name) != (subject := task.read("model", DatabaseModel).subject).name:
        return records
    steering = steering_of(task, subject.name, judging.given, judging.balance)
    return records.steered(partial(steps.comparable_rows, table=subject, seed=judging.seed, **steering))


def _refit(
    task: Task,
    source: steps.Source,
    model: DatabaseModel,
    held_out: dict[str, np.ndarray],
    judging: Judging,
    settings: Settings,
    seed: int,
) -> list[Frames]:
    """Fit some tables of a model again without their `held_out` rows, and draw a copy to attack."""
    refitted = {
        name: steps.fit_table(source, name, settings, seed, task.workers, held_out=mask)
        for name, mask in tracked(held_out.items(), len(held_out), "tables of this refit")
    }
    # The copy is as long as the shared one, unless that would take long to draw.
    learned = sum(len(source.frames[name]) for name in model.tables)
    rows = min(sum(copy_of(task).drawn.rows[name] for name in model.tables), max(learned, _REFIT_ROWS))
    is_steered = model.database.subject is not None and _is_steered(task, judging)
    steering = steering_of(task, model.subject.name, judging.given, judging.balance) if is_steered else {}
    size = None if isinstance(steering.get("given"), pd.DataFrame) else rows
    batches = steps.draw(replace(model, tables=model.tables | refitted), seed, task.workers, rows=size, **steering)
    return [batch.frames for batch in batches]
