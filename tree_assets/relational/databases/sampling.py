"""Sampling a copy in batches, each of which is drawn table by table."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.relational.databases.description import ForeignKey
from tree_assets.relational.databases.drawing import Drawing, Progress
from tree_assets.relational.databases.filling import fill_inherited, fill_total
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.keys import EMPTY
from tree_assets.relational.databases.model import DatabaseModel
from tree_assets.relational.databases.plan import BatchPlan
from tree_assets.relational.databases.relations import MERGED, Total
from tree_assets.relational.databases.schemas import in_table


class Batch(NamedTuple):
    """A part of a copy, with whole subjects.

    Attributes
    ----------
    new : dict of str to DataFrame
        The rows to add to each table. Public and shared tables come in the last batch, when their totals are whole.
    frames : dict of str to DataFrame
        The same rows, and those tables. They join, except that a shared table's keys lead into the first batch.
    """

    new: dict[str, pd.DataFrame]
    frames: dict[str, pd.DataFrame]


def draw(
    model: DatabaseModel, scale: float, seed: int, workers: Workers, enforced: Collection[ForeignKey] = ()
) -> Iterator[Batch]:
    """Yield a copy with `scale` times as many subjects as the source. The `enforced` keys get no orphans."""
    plan, database = BatchPlan(model, scale), model.database
    progress, joins = Progress(plan, seed, workers, enforced), JoinIndex(database, {})
    joins.frames |= {name: own.frame for name, own in model.public.items()}
    earlier: dict[str, pd.DataFrame] = {}  # the partial aggregates that a shared table has from the batches before
    for batch in range(plan.batches):
        _draw_batch(joins, progress, batch, earlier)
        frames = {
            name: model.public[name].frame.copy()
            if name in model.public
            else joins.frames[name][list(model.tables[name].dtypes)]
            for name in database.tables
        }
        is_last = batch == plan.batches - 1
        yield Batch(
            {name: own for name, own in frames.items() if is_last or name not in (*plan.shared, *model.public)}, frames
        )
        _forget(joins, progress)


def _draw_batch(joins: JoinIndex, progress: Progress, batch: int, earlier: dict[str, pd.DataFrame]) -> None:
    plan, model = progress.plan, progress.plan.model
    tables = [own for own in model.tables.values() if not batch or not (own.is_tiny or own.name in plan.shared)]
    drawings, merged = {own.name: Drawing(own, joins, progress, batch) for own in tables}, {}
    totals = [own for own in model.totals if own.key.child in drawings or own.table in drawings]
    rng = stream(progress.seed, "totals", batch)

    def fill(total: Total) -> None:
        partials = total.partials(joins)
        if total.table in plan.shared:
            both = pd.concat([earlier.get(total.text), partials]).groupby(level=0)
            partials = merged[total.text] = both.agg({own: MERGED[own[1]] for own in partials.columns})
        fill_total(joins, model.tables[total.table], total, partials, rng)

    for table in tables:
        with in_table(table.name):
            for profile in table.profiles:
                profile.attach(joins)
            drawings[table.name].draw()
        for total in (own for own in totals if own.key.child == table.name and own.key not in table.late):
            fill(total)
    for drawing in drawings.values():
        drawing.close()
    # A total may be copied into another child, which may be summed up in turn.
    for _ in range(2 * bool(totals)):
        for total in totals:
            fill(total)
        for table in tables:
            fill_inherited(joins, table, table.copied)
    earlier |= merged


def _forget(joins: JoinIndex, progress: Progress) -> None:
    """Let go of a batch's own rows, and of their hashes wherever those rows' keys cannot come again."""
    database, lasting = joins.database, {*progress.plan.shared, *progress.plan.model.public}
    for name in joins.frames.keys() - lasting:
        joins.frames[name] = joins.frames[name].head(0).copy()
    for key in [key for key in joins.positions if not {key.child, key.parent} <= lasting]:
        joins.positions[key] = np.full(len(joins.frames[key.child]), EMPTY)
    for name, columns in list(progress.used):
        if any(database.origin(name, column)[0] not in {name, *lasting} for column in columns):
            del progress.used[name, columns]
