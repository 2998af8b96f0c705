"""The one step of a private copy that opens the real rows. It hands them to the curator, and keeps none."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from tree_assets.analyses.declared import Analysis
from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.limits import refuse_to_hold
from tree_assets.generators.private import cells
from tree_assets.generators.private.describing import treatments
from tree_assets.generators.private.measuring import measure
from tree_assets.generators.private.ownership import check_ownership
from tree_assets.generators.private.plan import ENTITIES, Plan
from tree_assets.io.databases.catalog import Catalog
from tree_assets.io.databases.location import Location
from tree_assets.io.databases.snapshot import read_literally
from tree_assets.io.read import read_literal, without_unnamed
from tree_assets.pipeline.ledger import Ledger
from tree_assets.pipeline.ops.sql_constraints import named_indexes
from tree_assets.pipeline.results import read_metadata
from tree_assets.pipeline.task import Task, read_frame
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.options import LONE
from tree_assets.rules.indexes import index_statements
from tree_assets.schema.table import as_configured
from tree_assets.store import digest
from tree_assets.synthesis.private import Release, public_tables
from tree_assets.synthesis.private_plan import make_plan


def measurements(
    task: Task,
    database: Database,
    analyses: list[Analysis],
    source: Location | dict[str, Any],
    epsilon: float,
    delta: float,
    budget: float | None,
) -> Release:
    """Measure the source, unless the ledger has measurements of the same rows for the same plan.

    It reads the source again. `raw` has the types and formats that whole columns suggest, which one subject can change.
    """
    listed = {name: list(table.columns) if table.strict else None for name, table in database.tables.items()}
    if isinstance(source, Location):
        held = sum(read_metadata([task.inputs["raw"][0].part(name)]).cells for name in database.tables)
        refuse_to_hold(held, "With `epsilon`, measuring the database", "Leave out some tables, or give fewer subjects.")
        # Even the names of an empty table's columns could otherwise come from its rows, which are private.
        opened = [
            name for name, table in database.tables.items() if not table.public or (table.empty and source.folder)
        ]
        frames, definitions = read_literally(source, {name: listed[name] for name in opened})
    elif task.step.files:
        frames, definitions = {LONE: read_literal(task.file, task.folder, listed[LONE], **source)}, {}
    elif "sql" in source:
        from tree_assets.io.sql import query_literally

        frames, definitions = {LONE: query_literally(source["sql"], source["url_env"])}, {}
    else:  # An upstream asset's cells are what the user's own code made them.
        frames, definitions = {LONE: task.frame("raw")}, {}
    frames = {name: _as_declared(database, name, frame, task.metadata.notes) for name, frame in frames.items()}
    raw = task.inputs["raw"][0]
    public = public_tables(database, {name: read_frame(raw.part(name)) for name in database.public} | frames)
    shown = {name: table.frame for name, table in public.items()}
    plan = make_plan(database, analyses, {name: list(frame) for name, frame in (frames | shown).items()}, definitions)
    check_ownership(plan, frames)
    if definitions:
        task.metadata.notes += _unkept_indexes(task.read("raw", Catalog), database)
    assert task.store
    measuring = partial(measure, plan, frames, shown, epsilon, delta)
    measured = Ledger(task.store).measured(inputs_digest(plan, frames | shown), epsilon, delta, budget, measuring)
    task.metadata.figures, task.metadata.treatments = {"epsilon": epsilon, "delta": delta}, treatments(plan, measured)
    return Release(database, plan, public, measured)


def _unkept_indexes(catalog: Catalog, database: Database) -> Iterator[str]:
    """A note on each unique index and EXCLUDE constraint that the plan lacks. They are for the owner alone."""
    for name in database.private:
        table = catalog.tables[name]
        table = replace(table, create=[part for sql in table.create for part in index_statements(sql)])
        for index, _ in named_indexes(name, table, catalog.dialect):
            yield f"The copy of {name!r} may break {index}. With `epsilon`, only whole columns are kept unique."


def _as_declared(database: Database, name: str, frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The frame with its names in the config's letter case. A column without a heading counts only if it is listed."""
    table = database.tables[name]
    keys = [*database.key_columns(name), *(column for columns in database.unique_sets(name) for column in columns)]
    frame = with_text_labels(as_configured(frame, table, [*keys, *filter(None, [table.target])]))
    frame, unnamed = without_unnamed(frame, table.columns)
    notes += unnamed
    if missing := {*keys, *(table.entity or ())} - set(frame):
        raise TreeAssetsError(f"With `epsilon`, list the column {min(missing)!r} under `columns`.")
    return frame


def inputs_digest(plan: Plan, frames: dict[str, pd.DataFrame]) -> str:
    """A digest of all that the measurements depend on, and of no code. The order of the rows does not count."""
    asked: list[object] = []
    for table in plan.tables.values():
        columns = {name: options.model_dump(exclude_defaults=True) for name, options in table.columns.items()}
        asked += [table.name, columns, table.owner, table.references, table.order_by, table.target, table.analysed]
        asked += [table.unique_sets, sorted(table.texts)]
        if table.name != ENTITIES:
            asked.append(_rows(frames[table.name], [*table.names, *(table.owner.columns if table.owner else ())]))
        asked += [_rows(frames[key.parent], list(key.references)) for key in table.references]
    return digest(asked)


def _rows(frame: pd.DataFrame, columns: list[str]) -> tuple[int, int]:
    texts = pd.DataFrame({name: cells.texts(frame[name]) for name in sorted(set(columns))}, dtype=object)
    return len(frame), int(pd.util.hash_pandas_object(texts.fillna(""), index=False).to_numpy().sum())
