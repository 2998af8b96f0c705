"""From the noisy measurements to `share/`. No step here has a real row, or anything found in one, among its inputs."""

from collections import Counter
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from tree_assets.fake.people import People
from tree_assets.generators.options import SynthesizerOptions
from tree_assets.generators.private.describing import kinds
from tree_assets.io.databases.catalog import Catalog, SqlKey, SqlTable
from tree_assets.io.databases.column_types import exact_column_of
from tree_assets.io.write import to_arrow
from tree_assets.pipeline.exporting import shared_files, write_copy
from tree_assets.pipeline.steps import MEASUREMENTS
from tree_assets.pipeline.stored_copy import Drawn, copy_of
from tree_assets.pipeline.task import Task
from tree_assets.quality.report.guarantee import render_guarantee
from tree_assets.relational.model import DatabaseModel
from tree_assets.relational.source.options import LONE, DatabaseOptions
from tree_assets.schema.table import Schema
from tree_assets.synthesis import private
from tree_assets.synthesis.saving import Fitted

_NO_FORMATS = Schema([], [], [], People([], []))  # The source's formats and separator were read from its rows.


def model(task: Task, seed: int) -> DatabaseModel:
    return private.fit(task.read(MEASUREMENTS, private.Release), seed)


def synthesizer(task: Task, described: DatabaseOptions, options: SynthesizerOptions) -> None:
    saved = Fitted(described, options, task.read("model", DatabaseModel), spent=[options.epsilon or 0])
    saved.save(task.output("synthesizer.zip"))


def synthetic(task: Task, size: dict[str, Any], seed: int) -> Drawn:
    whole, rows, batches = task.read("model", DatabaseModel), Counter[str](), 0
    for batch in private.draw(whole, seed, **size):
        for name, frame in batch.new.items():
            task.keep_part(name, batches, frame)
            rows[name] += len(frame)
        batches += 1
    task.metadata.rows = rows.total()
    return Drawn({name: rows[name] for name in whole.database.order}, batches, list(whole.public))


def approved(task: Task, name: str | None) -> None:
    """Describe the copy, or one table of it. There is no gate, as a verdict from the real rows would tell of them."""
    stored = copy_of(task)
    task.metadata.rows = task.rows_of("synthetic") if name is None else stored.drawn.rows[name]
    if name is not None or stored.is_lone:
        task.metadata.dtypes = next(stored.batches(name or LONE)).dtypes.astype(str).to_dict()


def copy(task: Task, format: str, schemas: list[str]) -> Schema | Catalog:
    """Write the copy. A database gets the declared keys and the copy's own types, and none of the source's DDL."""
    whole = task.read("model", DatabaseModel)
    assert whole.private
    task.metadata.figures = {"epsilon": whole.private.measurements.epsilon}
    if whole.database.is_lone:
        write_copy(task, format, None, lambda _: _NO_FORMATS)
        return _NO_FORMATS
    tables = {}
    for name, batches in copy_of(task).tables.items():
        found = kinds(whole.private.plan, whole.private.measurements, name)
        columns = list(map(exact_column_of, to_arrow(next(batches())).schema))
        columns = [replace(column, family="date") if found.get(column.name) == "date" else column for column in columns]
        planned = whole.private.plan.tables.get(name)
        names, primary_key = {column.name for column in columns}, whole.database.tables[name].primary_key
        tables[name] = SqlTable(
            columns + (planned.left_out if planned else []),
            primary_key,
            [SqlKey(list(key.columns), key.parent, list(key.references)) for key in whole.database.keys_from(name)],
            [list(key) for key in whole.database.unique_sets(name) if list(key) != primary_key and names >= set(key)],
        )
    catalog = Catalog("files", tables, schemas=schemas, subject=whole.private.plan.subject.name)
    write_copy(task, format, catalog, lambda _: _NO_FORMATS)
    return catalog


def shared_report(task: Task, name: str, seed: int) -> None:
    """Write the statement of the guarantee. It has no time in it, since how long a run takes depends on the rows."""
    whole = task.read("model", DatabaseModel)
    page = render_guarantee(name, whole, files=shared_files(task), release=version("tree-assets"), seed=seed)
    task.output("share/report.html").write_text(page, encoding="utf-8")
