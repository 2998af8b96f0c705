"""Drawing the batches of a database's copy, table by table, here or on a cluster.

Unless a rule spans batches, a batch needs to know of those before it only which row numbers they used, from which keys
and names are invented. So each batch is allotted a range of numbers, and a worker can draw it ahead of its turn. Its
result is used only if it is what would have been drawn here.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from tree_assets.core.progress import tracked
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Threads
from tree_assets.relational.building import Building, assembled
from tree_assets.relational.drawing import Drawing, Progress
from tree_assets.relational.filling import BatchTotals
from tree_assets.relational.mending import Mender
from tree_assets.relational.model import PublicTable
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import EMPTY, with_variants
from tree_assets.relational.source.schemas import in_table
from tree_assets.relational.text_limits import within_limits

Windows = Callable[[int], Mapping[str, PublicTable]]  # It reads a batch's window of each large public table.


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


class _Order(NamedTuple):
    """What a worker is told of a batch."""

    number: int
    starts: dict[str, int]  # its first row number in each table
    windows: Mapping[str, PublicTable]


def draw_batches(progress: Progress, names: list[str], windows: Windows | None) -> Iterator[Batch]:
    """Draw the batches of these tables, in order."""
    return tracked(_batches(_Drawer(progress, names), windows), progress.plan.batches, "batches", part="batch")


def _batches(drawer: "_Drawer", windows: Windows | None) -> Iterator[Batch]:
    plan, model, used = drawer.progress.plan, drawer.progress.plan.model, drawer.progress.rows
    ahead = used.copy()
    yield drawer.draw(0, {})
    first = {name: used[name] for name in (*model.database.tables, *used)}
    strides = {name: _with_room((first[name] - ahead[name]) * (name not in drawer.once)) for name in first}
    # The parents of a shared table's rows are chosen once, so they must be there in every batch.
    is_moving = not any(model.pinned.keys() & model.database.ancestors(name) for name in plan.shared)

    def starts(number: int) -> dict[str, int]:
        return {name: first[name] + (number - 1) * strides[name] for name in first}

    def windows_of(number: int) -> Mapping[str, PublicTable]:
        return windows(number) if windows and is_moving else {}

    numbers, results = range(1, plan.batches), None
    # Threads would each hold a batch in this process, so they work within one.
    if numbers and drawer.is_independent and not isinstance(workers := drawer.progress.workers, Threads):
        orders = (_Order(number, starts(number), windows_of(number)) for number in numbers)
        results = workers.map(_draw_ahead, orders, drawer.copy())
    for number in numbers:
        if not drawer.is_independent:
            results = None
        else:
            used |= Counter(starts(number))
        if results and (result := next(results)) and used == Counter(starts(number)):
            used |= result[1]
            yield result[0]
        else:
            yield drawer.draw(number, windows_of(number))


def _with_room(rows: int) -> int:
    """The row numbers to allot to a batch, given those that the first one used. Few batches need more."""
    return ceil(1.05 * rows + 6 * sqrt(rows)) + 10


def _draw_ahead(order: _Order, drawer: "_Drawer") -> tuple[Batch, Counter[str]] | None:
    """A batch and the row numbers that are used after it, unless later batches would need to know more of it."""
    drawer = drawer.copy()
    drawer.progress.rows |= Counter(order.starts)
    batch = drawer.draw(order.number, order.windows)
    return (batch, drawer.progress.rows) if drawer.is_independent else None


class _Drawer:
    """Draws one batch after another, and holds what lasts from each to the next."""

    def __init__(self, progress: Progress, names: list[str]) -> None:
        model = progress.plan.model
        self.progress, self._names, self._public = progress, names, dict(model.public)
        self._lasting = {*progress.plan.shared, *model.public}
        self.once = self._lasting | {name for name, table in model.tables.items() if table.is_tiny}
        self._joins, self._building = JoinIndex(model.database, {}), Building(model, progress.seed, progress.rows)
        self._joins.frames |= {
            name: with_variants(model.database, name, table.frame) for name, table in model.public.items()
        }
        self._earlier: dict[str, pd.DataFrame] = {}  # the partial aggregates of the shared tables' totals

    @property
    def is_independent(self) -> bool:
        """Whether the next batch needs to know only which row numbers are used."""
        progress = self.progress
        holding = {name for name, sets in progress.used.items() if any(sets.values())} | self._building.holding
        return holding <= self.once and not (self._earlier or any(progress.calendars.values()))

    def copy(self) -> "_Drawer":
        """A drawer at the same point, which uses one thread."""
        plan = self.progress.plan
        unchanging = [plan, plan.model, plan.model.database, self.progress.drawn, *self._public.values()]
        return deepcopy(self, {id(part): part for part in unchanging} | {id(self.progress.workers): Threads(1)})

    def draw(self, number: int, windows: Mapping[str, PublicTable]) -> Batch:
        """Draw a batch. It has the `windows` in the place of those of the batch before."""
        plan, joins = self.progress.plan, self._joins
        self._public |= windows
        joins.frames |= {name: with_variants(joins.database, name, table.frame) for name, table in windows.items()}
        for key in [key for key in joins.positions if key.child in windows or key.parent in windows]:
            del joins.positions[key]
        notes = self._draw_tables(number)
        frames = {name: self._finished(name) for name in self._names}
        new = [name for name in self._names if number == plan.batches - 1 or name not in self._lasting]
        self._forget()
        return Batch({name: assembled(plan.model, name, frames[name]) for name in new}, frames, notes)

    def _draw_tables(self, number: int) -> list[str]:
        joins, progress, plan, building = self._joins, self.progress, self.progress.plan, self._building
        tables = [table for table in plan.model.tables.values() if not number or table.name not in self.once]
        drawings = {table.name: Drawing(table, joins, progress, number) for table in tables}
        totals = BatchTotals(joins, plan, tables, self._earlier, stream(progress.seed, "totals", number))
        mender = Mender(joins, progress, drawings, totals.settle)
        sizes = {name: plan.size(name) for name in drawings}
        for table in tracked(tables, sum(sizes.values()), "rows", lambda table: sizes[table.name], "table"):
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
        notes += [note for drawing in drawings.values() if not number and (note := drawing.shortfall)]
        joins.frames |= {name: building.completed(name, joins.frames) for name in drawings}
        self._earlier |= totals.merged
        return notes

    def _finished(self, name: str) -> pd.DataFrame:
        if table := self.progress.plan.model.tables.get(name):
            hidden = [key.variant.name for key in self._joins.database.keys_from(name) if key.variant]
            return within_limits(self._joins.frames[name][list(table.dtypes)].drop(columns=hidden), table.text_limits)
        return self._public[name].frame.copy()

    def _forget(self) -> None:
        """Let go of a batch's rows, and of their hashes wherever those rows' keys cannot come again."""
        joins, lasting = self._joins, self._lasting
        for name in joins.frames.keys() - lasting:
            joins.frames[name] = joins.frames[name].head(0).copy()
        for key in [key for key in joins.positions if not {key.child, key.parent} <= lasting]:
            joins.positions[key] = np.full(len(joins.frames[key.child]), EMPTY)
        for name, used in self.progress.used.items():
            for columns in list(used):
                if any(joins.database.origin(name, column)[0] not in {name, *lasting} for column in columns):
                    del used[columns]
