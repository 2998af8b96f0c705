"""Sampling a copy in batches, each of which is drawn table by table."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from tree_assets.analyses.estimates import influences
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.progress import tracked
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.generators.steering import Balance, Given
from tree_assets.relational import histories
from tree_assets.relational.building import Building, assembled
from tree_assets.relational.drawing import Drawing, Progress
from tree_assets.relational.filling import BatchTotals
from tree_assets.relational.mending import Mender
from tree_assets.relational.model import DatabaseModel, PublicTable
from tree_assets.relational.plan import BatchPlan
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import EMPTY, with_variants
from tree_assets.relational.source.options import LONE
from tree_assets.relational.source.schemas import in_table
from tree_assets.relational.text_limits import within_limits

Windows = Callable[[int], Mapping[str, PublicTable]]


class Batch(NamedTuple):
    """A part of a copy, with whole subjects.

    Attributes
    ----------
    new : dict of str to DataFrame
        The rows to add to each table. Public and shared tables come in the last batch, when their totals are whole.
    frames : dict of str to DataFrame
        The same rows as they were drawn, with their documents in parts, and those tables. They join,
        except that a shared table's keys lead into the first batch.
    notes : sequence of str
        What was removed from it to keep a declared rule.
    """

    new: dict[str, pd.DataFrame]
    frames: dict[str, pd.DataFrame]
    notes: Sequence[str] = ()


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
    asked = [name for name, size in {"rows": rows, "entities": entities, "scale": scale}.items() if size is not None]
    if len(asked) > 1:
        raise TreeAssetsError(f"Give the size by {asked[0]} or by {asked[1]}, not both.")
    steered = histories.steered_columns(given, balance)
    usual = subject.histories.entities if subject.histories else subject.rows
    count = len(given) if isinstance(given, pd.DataFrame) else usual
    count = max(round(scale * usual), 1) if scale else count if entities is None else entities
    if is_lone and not subject.histories:  # No row depends on another, so the generator's batches are the copy's.
        if entities is not None:
            raise TreeAssetsError("entities counts histories, and this model has none. Set `entity`, and fit again.")
        assert subject.root
        influence = partial(influences, model.estimates, {}, LONE) if model.estimates else None
        count = count if rows is None else rows
        frames = tracked(subject.root.stream(count, seed, workers, given, balance, influence), count, "rows", len)
        if subject.relations or model.database.assertions:
            frames = _mended(frames, Progress(BatchPlan(model, 1), seed, workers, enforced, steered))
        rows_built = map(partial(Building(model, seed).built, LONE), frames)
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
    return _batches(progress, list(model.database.tables), windows)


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


def _batches(progress: Progress, names: list[str], windows: Windows | None) -> Iterator[Batch]:
    plan, model = progress.plan, progress.plan.model
    joins, lasting = JoinIndex(model.database, {}), {*plan.shared, *model.public}
    public = dict(model.public)
    joins.frames |= {name: with_variants(model.database, name, table.frame) for name, table in public.items()}
    # The parents of a shared table's rows are chosen once, so they must be there in every batch.
    is_moving = model.pinned and not any(model.pinned.keys() & model.database.ancestors(name) for name in plan.shared)
    earlier: dict[str, pd.DataFrame] = {}  # the partial aggregates that a shared table has from the batches before
    building = Building(model, progress.seed)

    def finished(name: str) -> pd.DataFrame:
        if table := model.tables.get(name):
            hidden = [key.variant.name for key in model.database.keys_from(name) if key.variant]
            return within_limits(joins.frames[name][list(table.dtypes)].drop(columns=hidden), table.text_limits)
        return public[name].frame.copy()

    for batch in tracked(range(plan.batches), plan.batches, "batches"):
        for name, window in windows(batch).items() if windows and is_moving and batch else ():
            public[name], joins.frames[name] = window, with_variants(model.database, name, window.frame)
            joins.positions = {
                key: rows for key, rows in joins.positions.items() if name not in (key.child, key.parent)
            }
        notes = _draw_batch(joins, progress, building, batch, earlier)
        frames, is_last = {name: finished(name) for name in names}, batch == plan.batches - 1
        new = (name for name in names if is_last or name not in lasting)
        yield Batch({name: assembled(model, name, frames[name]) for name in new}, frames, notes)
        _forget(joins, progress, lasting)


def _draw_batch(
    joins: JoinIndex, progress: Progress, building: Building, batch: int, earlier: dict[str, pd.DataFrame]
) -> list[str]:
    plan, model = progress.plan, progress.plan.model
    tables = [table for table in model.tables.values() if not batch or not (table.is_tiny or table.name in plan.shared)]
    drawings = {table.name: Drawing(table, joins, progress, batch) for table in tables}
    totals = BatchTotals(joins, plan, tables, earlier, stream(progress.seed, "totals", batch))
    mender = Mender(joins, progress, drawings, totals.settle)
    sizes = {name: plan.size(name) for name in drawings}
    for table in tracked(tables, sum(sizes.values()), "rows", lambda table: sizes[table.name]):
        with in_table(table.name):
            for profile in table.profiles:
                profile.attach(joins)
            drawings[table.name].draw()
        mender.mend_table(table.name)
        with in_table(table.name):
            joins.frames[table.name] = building.built(table.name, joins.frames[table.name])
    for drawing in drawings.values():
        drawing.draw_deferred_keys()
    notes = mender.finish(may_remove=True)
    joins.frames |= {name: building.completed(name, joins.frames) for name in drawings}
    earlier |= totals.merged
    return notes


def _forget(joins: JoinIndex, progress: Progress, lasting: set[str]) -> None:
    """Let go of a batch's rows, and of their hashes wherever those rows' keys cannot come again."""
    for name in joins.frames.keys() - lasting:
        joins.frames[name] = joins.frames[name].head(0).copy()
    for key in [key for key in joins.positions if not {key.child, key.parent} <= lasting]:
        joins.positions[key] = np.full(len(joins.frames[key.child]), EMPTY)
    for name, used in progress.used.items():
        for columns in list(used):
            if any(joins.database.origin(name, column)[0] not in {name, *lasting} for column in columns):
                del used[columns]
