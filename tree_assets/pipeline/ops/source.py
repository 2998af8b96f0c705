"""Reading and validating the source."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from tree_assets.core.errors import BrokenRulesError, TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.pipeline.task import Task
from tree_assets.quality.checks.source import check_source
from tree_assets.store import digest
from tree_assets.tables.constraints.validate import validate
from tree_assets.tables.dtypes import concatenated
from tree_assets.tables.entities import describe_entity
from tree_assets.tables.frames import named, require
from tree_assets.tables.io.read import read_in_batches
from tree_assets.tables.options import TableOptions
from tree_assets.tables.schema import Schema, as_configured, infer_schema


@dataclass(frozen=True)
class Validated:
    schema: Schema
    positions: Array  # in the source, of the rows that were kept


def file(task: Task, **reading: Any) -> None:
    task.keep_rows(read_in_batches(task.file, task.folder, **reading))


def query(task: Task, sql: str, url_env: str) -> None:
    from tree_assets.tables.io.sql import RowDigest, query_batches

    rows = RowDigest()
    task.keep_rows(map(rows.add, query_batches(sql, url_env, task.folder)))
    # The same rows in another order are the result that is stored already.
    task.key = digest(task.step.code_version, sql, rows.value)


def upstream(task: Task, asset: str) -> None:
    frame = task.upstream
    if not isinstance(frame, pd.DataFrame):
        raise TreeAssetsError(f"The asset {asset} gave a {type(frame).__name__}. Have it return a pandas DataFrame.")
    try:
        task.keep_rows([named(frame.reset_index(drop=not all(frame.index.names)))])  # a named index is data
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise TreeAssetsError(f"The asset {asset}: {error.args[-1]}. Give that column one type.") from None


def validated(task: Task, options: TableOptions, target: str | None, mentioned: dict[str, str]) -> Validated | None:
    frame = as_configured(task.frame("raw"), options, mentioned)
    try:
        schema = infer_schema(frame, options, target)
        for name, key in mentioned.items():
            require([name], named(frame).columns, f"Under `{key}`,")
        valid = validate(frame, schema, options.max_bad_rows)
    except BrokenRulesError as error:
        task.metadata.verdicts = [check_source(error.bad_fraction, options.max_bad_rows, str(error))]
        return None
    task.keep_rows([valid.frame])
    task.metadata.verdicts = [check_source(1 - len(valid.frame) / len(frame), options.max_bad_rows)]
    task.metadata.treatments = {column.name: column.treatment for column in schema.columns}
    task.metadata.notes = valid.notes
    if schema.entity and options.entity is None:
        task.metadata.notes.append(describe_entity(valid.frame, schema))
    return Validated(schema, valid.positions)


def schema_of(task: Task) -> Schema:
    return task.read("validated", Validated).schema


def read_like_source(task: Task, **reading: Any) -> pd.DataFrame:
    """Read the step's own file with the source's kinds and formats, which its few rows may not show."""
    columns = {column.name: {"kind": column.kind, "format": column.format} for column in schema_of(task).columns}
    return concatenated(read_in_batches(task.file, task.folder, columns=columns, **reading))
