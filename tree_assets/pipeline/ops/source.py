"""Reading and validating a lone table. The predictor reads it too, so nothing here imports the synthesizer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tree_assets.constraints.batches import validate_batches
from tree_assets.constraints.suggest import suggest_series
from tree_assets.constraints.validate import Validated as ValidRows
from tree_assets.constraints.validate import flattened_notes, kept_rows, validate
from tree_assets.core.errors import BrokenRulesError, TreeAssetsError
from tree_assets.core.progress import tracked
from tree_assets.core.records import Array
from tree_assets.frames.columns import NOTES, require_columns, with_text_labels
from tree_assets.frames.dtypes import concatenated
from tree_assets.frames.limits import is_large
from tree_assets.io.read import read_in_batches
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.task import Task
from tree_assets.quality import drift
from tree_assets.quality.checks.source import check_source
from tree_assets.relational.source.options import LONE, RelatedTableOptions
from tree_assets.schema.declared.rules import spans_rows
from tree_assets.schema.entities import describe_entity
from tree_assets.schema.large import avoiding_all, sample_masks
from tree_assets.schema.table import Schema, as_configured, infer_schema
from tree_assets.store import digest

Renaming = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True)
class ValidatedTable:
    options: RelatedTableOptions  # in a database, with those that follow from the table's types and constraints
    schema: Schema


@dataclass(frozen=True)
class Validated(ValidatedTable):
    positions: Array  # in a lone table's source, of the rows that were kept


def file(task: Task, **reading: Any) -> None:
    task.keep_rows(read_in_batches(task.file, task.folder, **reading))


def query(task: Task, sql: str, url_env: str) -> None:
    from tree_assets.io.sql import RowDigest, query_batches

    rows = RowDigest()
    task.keep_rows(map(rows.add, query_batches(sql, url_env, task.folder)))
    # The same rows in another order are the result that is stored already.
    task.key = digest(task.step.code_version, sql, rows.value)


def upstream(task: Task, asset: str) -> None:
    frame = task.upstream
    if not isinstance(frame, pd.DataFrame):
        raise TreeAssetsError(f"The asset {asset} gave a {type(frame).__name__}. Have it return a pandas DataFrame.")
    try:
        task.keep_rows([with_text_labels(frame.reset_index(drop=not all(frame.index.names)))])  # a named index is data
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise TreeAssetsError(f"The asset {asset}: {error.args[-1]}. Give that column one type.") from None


def validated(
    task: Task, options: RelatedTableOptions, mentioned: dict[str, str], may_be_series: bool = True
) -> Validated | None:
    raw = task.metadata_of("raw")
    rows = raw.rows or 0

    def schema_for(frame: pd.DataFrame) -> Schema:
        schema = infer_schema(frame, options, options.target)
        for name, key in mentioned.items():
            require_columns([name], with_text_labels(frame).columns, f"Under `{key}`,")
        return schema

    try:
        # A rule across rows can be checked only on all of them at once.
        is_streamed = is_large(rows, len(raw.dtypes)) and not any(map(spans_rows, options.rules))
        keep = _keep_in_batches if is_streamed else _keep_whole
        result, studied = keep(task, options, partial(as_configured, options=options, others=mentioned), schema_for)
    except BrokenRulesError as error:
        task.metadata.verdicts = [check_source(error.bad_fraction, options.max_bad_rows, str(error))]
        return None
    task.metadata.verdicts = [check_source(1 - len(result.positions) / rows, options.max_bad_rows)]
    task.metadata.treatments = {column.name: column.treatment for column in result.schema.columns}
    if result.schema.counted_by and options.entity is None:
        task.metadata.copy_notes.append(describe_entity(studied, result.schema))
    for name in suggest_series(studied, result.schema) if may_be_series and keep is _keep_whole else ():
        task.metadata.copy_notes.append(
            f"Each {name!r} comes once, as in a time series, but the rows of a copy are drawn one by one. "
            f"To keep how each follows from those before it, set `order_by: {name}`."
        )
    return result


def _keep_whole(
    task: Task, options: RelatedTableOptions, renamed: Renaming, schema_for: Callable[[pd.DataFrame], Schema]
) -> tuple[Validated, pd.DataFrame]:
    frame = renamed(task.frame("raw"))
    schema = schema_for(frame)
    valid = _validated(options, frame, schema)
    task.keep_rows([valid.frame])
    task.metadata.notes = valid.notes
    return Validated(options, schema, valid.positions), valid.frame


def _validated(options: RelatedTableOptions, frame: pd.DataFrame, schema: Schema) -> ValidRows:
    if not any(map(spans_rows, options.rules)):
        return validate(frame, schema, options.max_bad_rows)
    from tree_assets.relational.source.validation import validate_lone

    return validate_lone(options, frame, schema)


def _keep_in_batches(
    task: Task, options: RelatedTableOptions, renamed: Renaming, schema_for: Callable[[pd.DataFrame], Schema]
) -> tuple[Validated, pd.DataFrame]:
    """Fit the schema to a sample, validate every row, and keep the valid ones beside those of the sample."""
    rows, raw_names = task.rows_of("raw"), list(task.metadata_of("raw").dtypes)

    def batches() -> Iterator[pd.DataFrame]:
        return map(renamed, tracked(task.batches("raw"), rows, "rows", len))

    chosen = [(batch[mask], mask) for batch, mask in sample_masks(batches(), rows, options.entity or [])]
    sample, in_sample = concatenated(part for part, _ in chosen), np.concatenate([mask for _, mask in chosen])
    del chosen
    schema, notes, sample = schema_for(sample), sample.attrs.get(NOTES, []), with_text_labels(sample)
    valid, dropped = validate_batches(map(with_text_labels, batches()), schema, options.max_bad_rows)
    stored = dict(zip(sample.columns, raw_names, strict=True))
    schema = avoiding_all(
        schema, sample, lambda name: (batch[stored[name]] for batch in task.batches("raw", [stored[name]]))
    )

    def kept() -> Iterator[pd.DataFrame]:
        start = 0
        for batch in map(with_text_labels, batches()):
            yield kept_rows(batch, schema, valid[start : start + len(batch)])
            start += len(batch)

    task.keep_rows(kept())
    task.keep_sample(sample := kept_rows(sample, schema, valid[in_sample]))
    task.metadata.notes = [*notes, *dropped]
    task.metadata.copy_notes = [
        *flattened_notes(sample, schema),
        f"Every row was validated. The copy is learned from a sample of {len(sample):,}, and compared with it.",
    ]
    return Validated(options, schema, np.flatnonzero(valid)), sample


def profile(task: Task, name: str) -> drift.Profile:
    """Summarize a table of the source, for the drift checks of later runs."""
    frame = task.sample("validated" if name == LONE else of_table(name, "raw"))
    rows = task.rows_of(of_table(name, "validated"))
    return replace(drift.profile(frame, schema_of(task, name)), rows=rows) if rows else drift.Profile(0, {})


def schema_of(task: Task, name: str = LONE) -> Schema:
    return task.read(of_table(name, "validated"), ValidatedTable).schema


def read_like_source(task: Task, name: str = LONE, **reading: Any) -> pd.DataFrame:
    """Read the step's file with the kinds and formats of a table, which the file's few rows may not show."""
    columns = {column.name: {"kind": column.kind, "format": column.format} for column in schema_of(task, name).columns}
    return concatenated(read_in_batches(task.file, task.folder, columns=columns, **reading))
