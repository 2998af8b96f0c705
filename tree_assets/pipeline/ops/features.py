"""The steps that build features from related rows, and those of the predictor that must know of them."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.dataset
import pyarrow.parquet

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.core.records import read_record, write_record
from tree_assets.ensemble.steps import Binned, Predictor, Splits
from tree_assets.features.layout import Encoded, Layout
from tree_assets.features.new_rows import like_source, unmatched_notes
from tree_assets.features.own import own_schema
from tree_assets.features.paths import FeatureOptions, tables_read
from tree_assets.features.plan import Plan
from tree_assets.features.steps import compute_features, fit_features, with_features
from tree_assets.features.tables import alias
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.dtypes import concatenated
from tree_assets.io.write import write_table
from tree_assets.pipeline.ops import prediction
from tree_assets.pipeline.ops.preparation import DroppedRows, as_validated, batches_of
from tree_assets.pipeline.ops.source import Validated, schema_of
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.task import Task
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.options import LONE
from tree_assets.relational.source.schemas import in_table

_PLAN = "plan"  # the folder, in the predictor's entry, of the plan of its features


@dataclass(frozen=True)
class Featured(Validated):
    plan: Plan
    warnings: list[str]


def encoded_tables(task: Task, database: Database, options: FeatureOptions) -> Layout:
    """Write all the valid rows that the features read, a batch at a time, in files that DuckDB scans."""
    names = tables_read(database, options)
    database, schemas = as_validated(task, database), {name: schema_of(task, name) for name in names}
    with in_table(options.table):
        layout = Layout.of(
            database, schemas, {name: task.rows_of(of_table(name, "validated")) for name in names}, options
        )
    for name in names:
        (folder := task.folder / alias(name)).mkdir()
        for number, batch in enumerate(batches_of(task, name)):
            pyarrow.parquet.write_table(layout.encode(name, batch), folder / f"{number:07}.parquet")
    return layout


def features(task: Task) -> Featured:
    layout = task.read("encoded_tables", Layout)
    name = layout.options.table
    rows = with_text_labels(concatenated(batches_of(task, name))).reset_index(drop=True)
    fitted = fit_features(layout, _tables(task), rows, task.folder)
    for unknown in fitted.unmatched:
        hint = did_you_mean(unknown, [*rows, *layout.database.tables, *layout.columns, *fitted.values])
        raise TreeAssetsError(f"`exclude` names {unknown!r}, which is no column, table or feature.{hint}")
    task.keep_rows([pd.concat([rows, fitted.values], axis=1)])
    task.metadata.figures = {"features": fitted.values.shape[1]}
    task.metadata.notes = fitted.notes + fitted.warnings
    schema = with_features(own_schema(layout.database, layout.options, schema_of(task, name), rows), fitted.plan)
    return Featured(layout.database.tables[name], schema, _positions(task, name), fitted.plan, fitted.warnings)


def splits(task: Task, **options: Any) -> Splits:
    """Split the rows. The report shows the warnings of this step, so those of the features are added to them."""
    parts = prediction.splits(task, **options)
    return replace(parts, warnings=task.read("validated", Featured).warnings + parts.warnings)


def binned(task: Task, **options: Any) -> Binned:
    """Bin the rows. A lag that all but gives the target away is no leak, so nothing warns of it."""
    table, plan = prediction.binned(task, **options), task.read("validated", Featured).plan
    earlier = (related for related in plan.related if related.path and related.path[-1].to == "siblings")
    lags = tuple(repr(feature.name) for related in earlier for feature in related.features)
    task.metadata.notes = [note for note in task.metadata.notes if not note.startswith(lags)]
    return replace(table, warnings=[warning for warning in table.warnings if not warning.startswith(lags)])


def predictor(task: Task, **options: Any) -> Predictor:
    """Deliver the predictor with the rows that it reads, and keep its plan, which a restored version scores by."""
    model, featured = prediction.predictor(task, **options), task.read("validated", Featured)
    (task.folder / _PLAN).mkdir()
    write_record(featured.plan, task.folder / _PLAN)
    seeing, frame = featured.plan.options, task.frame("validated")
    shown = {*featured.schema.of_kind("id"), seeing.time, seeing.target, *model.encoder.features.columns}
    write_table([frame[[name for name in frame if name in shown]]], task.output("features.parquet"))
    return model


def comparison(task: Task, **options: Any) -> None:
    prediction.comparison(task, **options, completed=partial(_completed, task, "published"))


def scored(task: Task, **options: Any) -> None:
    def completed(rows: pd.DataFrame) -> pd.DataFrame:
        rows = _completed(task, "predictor", like_source(rows, schema_of(task)))
        task.metadata.notes += unmatched_notes(task.read("encoded_tables", Layout), _tables(task), rows)
        return rows

    prediction.scored(task, **options, completed=completed)


def _completed(task: Task, predictor_step: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Add the features that a predictor reads and the rows lack. It may be an earlier one, with another plan."""
    if not (folder := task.inputs[predictor_step][0].folder / _PLAN).exists():
        return rows
    plan = read_record(Plan, folder)
    related = [related for related in plan.related if any(feature.name not in rows for feature in related.features)]
    database = task.read("encoded_tables", Layout).database
    values = compute_features(replace(plan, related=related), database, _tables(task), rows, task.folder)
    return pd.concat([rows, values.drop(columns=rows.columns, errors="ignore")], axis=1)


def _tables(task: Task) -> Encoded:
    folder: Path = task.inputs["encoded_tables"][0].folder
    names = task.read("encoded_tables", Layout).tables
    return {name: pyarrow.dataset.dataset(folder / alias(name)) for name in names}


def _positions(task: Task, name: str) -> np.ndarray:
    """Give the position in the source of each of a table's valid rows."""
    if name == LONE:
        return task.read("validated", Validated).positions
    dropped = task.read("validated", DroppedRows).tables.get(name, np.zeros(0, int))
    return np.delete(np.arange(task.rows_of(of_table(name, "validated"))), dropped)
