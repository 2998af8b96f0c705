"""The curator: the only code that measures the real rows. Its three public methods give out noisy answers alone.

Two facts bound what one subject can do to an answer:

1. A row's bin and weight depend only on the rows of its own subject.
2. The weights of a subject's rows in a table add up to at most `SUBJECT`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd

from tree_assets.generators.private import cells
from tree_assets.generators.private.noise import Accountant
from tree_assets.generators.private.ownership import find_parents
from tree_assets.generators.private.plan import ENTITIES, Plan, TablePlan
from tree_assets.generators.private.questions import EMPTY, Axis, Reading, Variable, size_of

SUBJECT = 1 << 20  # the weight of one subject. Weights are whole numbers, so that all sums are exact.
FULL_PRIORITY = 8
RARE = 4  # A value that at most so many subjects have is never given out, however large ε is.


class Curator:
    """Holds the private tables of a plan, and answers questions about them through an accountant."""

    def __init__(self, plan: Plan, frames: Mapping[str, pd.DataFrame], accountant: Accountant) -> None:
        self._plan, self._accountant = plan, accountant
        self._texts: dict[str, dict[str, np.ndarray]] = {}
        self._parents: dict[str, np.ndarray] = {}  # of each row, as a position. Siblings are adjacent, and in order.
        self._subjects: dict[str, np.ndarray] = {}
        self._kept: dict[str, np.ndarray] = {}  # the position of each row in its frame
        parents = find_parents(plan, frames)
        for table in plan.tables.values():
            if table.name != ENTITIES:
                self._take(table, frames[table.name], parents)
        self._values, self._bins = cache(self._read), cache(self._bin)
        self._weights, self._exact = cache(self._weigh), cache(self._count)

    def histogram(self, table: str, axes: Sequence[Axis], bound: int, rho: float, about: str) -> np.ndarray:
        """The noisy weight of the table's rows in each cell, in subjects. `bound` rows weigh as much as a subject."""
        return self._accountant.counts(self._exact(table, tuple(axes), bound), SUBJECT, rho, about) / SUBJECT

    def worst(
        self,
        table: str,
        candidates: Sequence[tuple[Axis, ...]],
        bound: int,
        expected: np.ndarray,
        penalties: np.ndarray,
        priorities: np.ndarray,
        rho: float,
        about: str,
    ) -> int:
        """Choose a histogram that is far from what is `expected` in the cells of all candidates, laid end to end.

        Its score is the L1 distance less its penalty, times its priority as a fraction of `FULL_PRIORITY`.
        """
        exact = [self._exact(table, axes, bound) for axes in candidates]
        starts = np.cumsum([0, *map(len, exact[:-1])])
        distances = np.add.reduceat(np.abs(np.concatenate(exact) - _whole(expected)), starts)
        scores = (distances - _whole(penalties)) * np.clip(priorities.astype(np.int64), 0, FULL_PRIORITY)
        return self._accountant.choice(scores // FULL_PRIORITY, SUBJECT, rho, about)

    def common_values(self, reading: Reading, rho: float, delta: float, about: str) -> dict[str, int]:
        """The values that many subjects have, with noisy counts. Each subject gives the value of one random row."""
        subjects = self._subjects[reading.table]
        order = np.argsort(lots(len(subjects)), kind="stable")
        values = self._values(reading)[order[np.unique(subjects[order], return_index=True)[1]]]
        counts = Counter(map(str, values[pd.notna(values)]))
        excess = {value: count - RARE for value, count in counts.items() if count > RARE}
        return {value: count + RARE for value, count in self._accountant.threshold(excess, rho, delta, about).items()}

    def _take(self, table: TablePlan, frame: pd.DataFrame, owners: Mapping[str, np.ndarray]) -> None:
        """Keep the rows that lead to a subject."""
        name, owner = table.name, table.owner
        texts = {column: cells.texts(frame[column]) for column in {*table.names, *(owner.columns if owner else ())}}
        if not owner:
            self._texts[name] = texts
            self._subjects[name] = self._kept[name] = np.arange(len(frame))
            return
        if owner.parent == ENTITIES:  # A row without a key is an entity of its own.
            codes = pd.factorize(cells.identities(frame, owner.columns))[0]
            _, first, parents = np.unique(
                np.where(codes < 0, -1 - np.arange(len(codes)), codes), return_index=True, return_inverse=True
            )
            self._texts[ENTITIES] = {column: values[first] for column, values in texts.items()}
            self._subjects[ENTITIES] = np.arange(len(first))
        else:
            parents = pd.Index(self._kept[owner.parent]).get_indexer(owners[name])
        ranks = np.zeros(len(frame))
        if table.order_by:
            rank = partial(cells.rank, format=table.columns[table.order_by].format)
            ranks = cells.each(rank, texts[table.order_by], np.nan)
        kept = self._kept[name] = np.lexsort((ranks, parents))[(parents < 0).sum() :]
        self._texts[name] = {column: values[kept] for column, values in texts.items()}
        self._parents[name], self._subjects[name] = parents[kept], self._subjects[owner.parent][parents[kept]]

    def _read(self, reading: Reading) -> np.ndarray:
        table, what, child = reading.table, reading.what, reading.child or ""
        if what == "position":
            return (np.arange(len(parents := self._parents[table])) - np.searchsorted(parents, parents)).astype(float)
        if what in ("children", "rows"):
            above = self._parents[child] if what == "children" else self._subjects[child]
            return np.bincount(above, minlength=len(self._subjects[table])).astype(float)
        texts = cells.joined(
            [self._texts[child if what in ("start", "changes") else table][c] for c in reading.columns]
        )
        if what == "text":
            return texts
        if what == "form":
            return cells.each(partial(cells.form, format=reading.format), texts, None)
        if what == "changes":
            parents, changes = self._parents[child], np.full(len(self._subjects[table]), None, object)
            follows = parents[1:] == parents[:-1]
            changes[parents[1:][follows]] = "false"
            changes[parents[1:][follows & (texts[1:] != texts[:-1])]] = "true"
            return changes
        numbers = cells.each(partial(cells.number, unit=reading.unit, format=reading.format), texts, np.nan)
        steps = np.round(numbers * 10.0**reading.decimals) + 0.0
        if what == "gap":
            return steps - self._previous(table, steps, np.nan)
        if what == "start":
            starts = np.full(len(self._subjects[table]), np.nan)
            parents, first = np.unique(self._parents[child], return_index=True)
            starts[parents] = steps[first]
            return starts
        return steps

    def _previous(self, table: str, values: np.ndarray, missing: float) -> np.ndarray:
        return np.where(self._values(Reading(table, "position")) > 0, np.roll(values, 1), missing)

    def _bin(self, table: str, variable: Variable, is_previous: bool) -> np.ndarray:
        """The bin of each row of the table, in a variable of its own or of an ancestor."""
        if variable.reading.table != table:
            return self._bins(self._plan.lineage(table)[1], variable, False)[self._parents[table]]
        bins = variable.bins(self._values(variable.reading)).astype(np.int32)
        return self._previous(table, bins, EMPTY) if is_previous else bins

    def _weigh(self, table: str, bound: int) -> np.ndarray:
        subjects = self._subjects[table]
        return (SUBJECT // np.maximum(np.bincount(subjects)[subjects], bound)).astype(float)

    def _count(self, table: str, axes: tuple[Axis, ...], bound: int) -> np.ndarray:
        cell = np.zeros(len(self._subjects[table]), np.int64)
        for axis in axes:
            cell = cell * axis.size + axis.groups[self._bins(table, axis.variable, axis.is_previous)]
        return np.bincount(cell, self._weights(table, bound), size_of(axes)).astype(np.int64)


def lots(rows: int) -> np.ndarray:
    """An independent random number for each row. Of a subject's rows, that with the least is chosen."""
    return np.random.default_rng().random(rows)


def _whole(subjects: np.ndarray) -> np.ndarray:
    return np.round(subjects.astype(float) * SUBJECT).astype(np.int64)
