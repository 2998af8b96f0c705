"""Sampling a copy of some size, steered or not."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import partial

import pandas as pd

from tree_assets.analyses.estimates import influences
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.progress import tracked
from tree_assets.core.workers import Workers
from tree_assets.generators.steering import Balance, Given, refuse_bad_size
from tree_assets.relational import histories
from tree_assets.relational.batches import Batch, Windows, draw_batches
from tree_assets.relational.building import Building, assembled
from tree_assets.relational.drawing import Drawing, Progress
from tree_assets.relational.mending import Mender
from tree_assets.relational.model import DatabaseModel
from tree_assets.relational.plan import BatchPlan
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import LONE
from tree_assets.relational.source.schemas import in_table


def draw(
    model: DatabaseModel,
    seed: int,
    workers: Workers,
    *,
    rows: int | None = None,
    entities: int | None = None,
    scale: float | None = None,
    given: Given = None,
    balance: Balance = None,
    enforced: Collection[ForeignKey] = (),
    windows: Windows | None = None,
) -> Iterator[Batch]:
    """Draw a copy in batches. There is always at least one.

    Parameters
    ----------
    model, seed, workers
    rows, entities, scale : optional
        The size, by at most one of them: the private rows, the histories or rows of the subject's table, or a multiple
        of the source. Only a table of unrelated rows gets exactly so many `rows`. By default it is the source's size.
    given, balance : optional
        As for `Synthesizer.sample`. They steer the subject's table, and each partial row yields one of its rows.
    enforced : collection of ForeignKey
        The keys that get no orphans.
    windows : callable, optional
        Given a batch's number, it reads a window of each large public table. By default all have the model's own.
    """
    subject, is_lone = model.subject, model.database.is_lone
    refuse_bad_size(rows, entities, scale, is_lone and not subject.histories)
    steered = histories.steered_columns(given, balance)
    usual = subject.histories.entities if subject.histories else subject.rows
    count = len(given) if isinstance(given, pd.DataFrame) else usual
    count = max(round(scale * usual), 1) if scale else count if entities is None else entities
    if is_lone and not subject.histories:  # No row depends on another, so the generator's batches are the copy's.
        assert subject.root
        influence = partial(influences, model.estimates, {}, LONE) if model.estimates else None
        count = count if rows is None else rows
        frames = tracked(subject.root.stream(count, seed, workers, given, balance, influence), count, "rows", len)
        if subject.relations or model.database.assertions:
            frames = _mended(frames, Progress(BatchPlan(model, 1), seed, workers, enforced, steered))
        rows_built = map(partial(Building(model, seed, Counter()).built, LONE), frames)
        return (Batch({LONE: assembled(model, LONE, frame)}, {LONE: frame}) for frame in rows_built)
    if isinstance(given, pd.DataFrame) and (rows is not None or count != len(given)):
        unit = "history" if is_lone else f"row of {subject.name!r}"
        raise TreeAssetsError(f"given has {len(given):,} partial rows, and each yields one {unit}. Ask for no number.")
    if is_lone:
        parents = histories.draw_parents(subject, count, rows, seed, workers, given, balance)
        plan = BatchPlan(histories.as_parent_and_child(model), len(parents) / usual)
        progress = Progress(plan, seed, workers, enforced, steered, {next(iter(plan.model.tables)): parents})
    else:
        scale = scale if rows is None else rows / max(sum(table.rows for table in model.tables.values()), 1)
        plan = BatchPlan(model, (count / usual if usual else 1) if scale is None else scale)
        progress = Progress(plan, seed, workers, enforced, steered)
        if given is not None or balance is not None:
            _steer(progress, given, balance)
    return draw_batches(progress, list(model.database.tables), windows)


def _steer(progress: Progress, given: Given, balance: Balance) -> None:
    """Draw the rows of the subject's table ahead of the batches."""
    model = progress.plan.model
    subject, name = model.subject, model.subject.name
    computed = {total.column.name for total in model.totals if total.table == name} | subject.inherited.keys()
    with in_table(name):
        for column in histories.steered_columns(given, balance):
            if column in computed or column in model.database.foreign_columns(name):
                raise TreeAssetsError(f"Column {column!r} follows from other tables, so cannot be given or balanced.")
        if not subject.root:
            raise TreeAssetsError("It has too few rows or modelled columns for any to be given or balanced.")
        frames = subject.root.stream(progress.plan.size(name), progress.seed_of(name), progress.workers, given, balance)
        progress.drawn[name] = pd.concat(frames, ignore_index=True)
    progress.take(name, len(progress.drawn[name]))


def _mended(frames: Iterable[pd.DataFrame], progress: Progress) -> Iterator[pd.DataFrame]:
    """The batches of a lone table's unrelated rows, with the rules across them kept."""
    model = progress.plan.model
    for batch, frame in enumerate(frames):
        joins = JoinIndex(model.database, {})
        drawing = Drawing(model.subject, joins, progress, batch)
        drawing.draw(frame)
        mender = Mender(joins, progress, {LONE: drawing}, lambda table: None)
        mender.mend_table(LONE)
        mender.finish(may_remove=False)
        yield joins.frames[LONE]
