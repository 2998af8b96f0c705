"""Drawing the rows of one table in a batch, given the tables that are drawn before it."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.diffusion.conditions import Conditions
from tree_assets.diffusion.process.reverse import ReverseProcess
from tree_assets.diffusion.sampling import BATCH, sample_cells
from tree_assets.relational.databases.attributes import plain_column
from tree_assets.relational.databases.children import count_name
from tree_assets.relational.databases.description import ForeignKey
from tree_assets.relational.databases.families import Families
from tree_assets.relational.databases.filling import fill_inherited, fill_key
from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.relational.databases.keys import EMPTY, ORPHAN, repeats
from tree_assets.relational.databases.model import TableModel
from tree_assets.relational.databases.plan import BatchPlan
from tree_assets.relational.databases.references.matching import Matching
from tree_assets.relational.databases.references.model import FAILED, Reference
from tree_assets.relational.databases.relations import Rule
from tree_assets.tables.constraints.conditional import values_of
from tree_assets.tables.kinds.invented import Invented, Request


@dataclass
class Progress:
    """What lasts from one batch of a copy to the next."""

    plan: BatchPlan
    seed: int
    workers: Workers
    enforced: Collection[ForeignKey]  # the keys that have no orphans
    rows: Counter[str] = field(default_factory=Counter)  # how many of each table's invented keys are used
    # For each table and unique set, the hashes that rows have.
    used: defaultdict[tuple[str, tuple[str, ...]], set[int]] = field(default_factory=lambda: defaultdict(set))

    def seed_of(self, table: str) -> int:
        """The seed of a table's invented values, which is the same in all batches."""
        return int(stream(self.seed, table).integers(1 << 62))

    def take(self, table: str, count: int) -> int:
        """Use up so many row numbers of a table, and give the first."""
        self.rows[table] += count
        return self.rows[table] - count


class Drawing:
    """Draws one table into `linked`, which holds the batch so far."""

    def __init__(self, model: TableModel, joins: JoinIndex, progress: Progress, batch: int) -> None:
        self._model, self._joins, self._progress, self._batch = model, joins, progress, batch
        self._name, self._rng = model.name, stream(progress.seed, "table", model.name, batch)
        self._keys: list[ForeignKey] = []  # those that are drawn so far

    def draw(self) -> None:
        """Draw the rows, with all columns but those of the late keys. A row that cannot obey the rules is left out."""
        model = self._model
        if model.tiny:
            self._invent()
            return
        self._start()
        for reference in (own for own in model.references if own.key not in model.late):
            self._set(reference.key, self._match(reference, self._families(), must_keep=False))
            self._keep(np.flatnonzero(self._joins.parents(reference.key) != FAILED))
        drawn = model.columns.codec.schema.names if model.columns else []
        fill_inherited(self._joins, model, [name for name in model.copied if name not in drawn])
        self._draw_columns()
        fill_inherited(self._joins, model, drawn)
        self._keep(np.flatnonzero(~self._breaks_rules()))
        self._number()

    def close(self) -> None:
        """Draw the late keys, once all tables are there."""
        model, references = self._model, {own.key: own for own in self._model.references}
        for key in model.late:
            parents = (
                self._kept_parents(key)
                if model.tiny
                else self._match(references[key], self._families(), must_keep=True)
            )
            self._set(key, np.where(parents == FAILED, EMPTY, parents))

    @property
    def _frame(self) -> pd.DataFrame:
        return self._joins.frames[self._name]

    def _start(self) -> None:
        """Make the rows: those that the owners have drawn counts of, or else those of a root table."""
        model, progress, plan = self._model, self._progress, self._progress.plan
        if model.owner:
            empty, orphans = (len(plan.portion(plan.scale * own, self._batch)) for own in model.ownerless)
            counts, orphans = self._counts(model.owner), orphans * (model.owner not in progress.enforced)
            parents = np.r_[np.repeat(np.arange(len(counts)), counts), [EMPTY] * empty, [ORPHAN] * orphans].astype(int)
            self._joins.frames[self._name] = pd.DataFrame(index=range(len(parents)))
            self._set(model.owner, parents)
            self._number()
            return
        count = plan.roots(self._name, self._batch)
        self._joins.frames[self._name] = pd.DataFrame(index=range(count))
        if model.root:
            first, seed, total = (
                progress.take(self._name, count),
                progress.seed_of(self._name),
                max(plan.size(self._name), count),
            )
            conditions, bounds = (
                Conditions.for_sampling(model.root, total, None, None),
                [*range(first, first + count, BATCH), first + count],
            )
            parts = progress.workers.map(_root_cells, pairwise(bounds), ReverseProcess(model.root), conditions, seed)
            cells = np.vstack([model.root.codec.unobserved(0), *parts])
            self._joins.frames[self._name] = model.root.codec.decode(cells, seed, first, total)

    def _counts(self, owner: ForeignKey) -> np.ndarray:
        plan, drawn = self._progress.plan, self._joins.frames[owner.parent][count_name(owner)]
        most = 1 if any(set(own) <= set(owner.columns) for own in self._model.unique_sets) else np.inf
        parent_columns = plan.model.tables[owner.parent].columns
        assert parent_columns
        # Whatever formula or repair gave a count, no parent gets more children than the real ones have.
        highest = min(most, np.ceil(parent_columns.highest(count_name(owner))))
        counts = np.clip(drawn.to_numpy(float, na_value=0), 0, highest).astype(int)
        if owner.parent in plan.shared:  # Each of its rows has its children in one batch.
            counts *= np.isin(np.arange(len(counts)), plan.portion(len(counts), self._batch))
        if (missing := plan.least(self._name) - counts.sum()) > 0 and len(free := np.flatnonzero(counts < most)):
            np.add.at(counts, np.resize(self._rng.permutation(free), int(min(missing, most * len(free)))), 1)
        return counts

    def _families(self) -> Families:
        model, rows = self._model, np.arange(len(self._frame))
        return Families.of(
            self._joins.parents(model.owner) if model.owner else 0 * rows + EMPTY, rows, [], model.is_ordered
        )

    def _number(self) -> None:
        if numbering := self._model.numbering:
            self._joins.frames[self._name] = self._frame.assign(
                **{numbering.column.name: numbering.values(self._families())}
            )

    def _match(self, reference: Reference, families: Families, must_keep: bool) -> np.ndarray:
        if not len(families.rows) or not len(self._joins.frames[reference.key.parent]):
            return reference.without_parents(len(self._frame), reference.key not in self._progress.enforced, self._rng)
        used = [self._progress.used[self._name, own] for own in reference.unique_sets]
        matching = Matching(reference, self._joins, families, used, self._rng)
        return matching.draw(reference.key not in self._progress.enforced, must_keep)

    def _set(self, key: ForeignKey, parents: np.ndarray) -> None:
        self._joins.positions[key] = parents
        self._keys.append(key)
        fill_key(self._joins, self._model, key, self._unused_keys, self._rng)

    def _keep(self, rows: np.ndarray) -> None:
        self._joins.frames[self._name] = self._frame.iloc[rows].reset_index(drop=True)
        self._joins.positions.update({key: self._joins.parents(key)[rows] for key in self._keys})

    def _draw_columns(self) -> None:
        if not (model := self._model.columns):
            return
        progress, families, codec = self._progress, self._families(), model.codec
        used = [progress.used[self._name, own] for own in model.unique_sets]
        cells, is_valid = model.draw(self._joins, families, used, self._rng)
        times = [
            cells[:, index] for name in reversed(codec.schema.order_by) if (index := codec.field_of(name)) is not None
        ]
        order = np.lexsort([*times, families.numbers])
        self._keep(rows := order[is_valid[order]])
        first = 0 if self._model.root else progress.take(self._name, len(rows))
        drawn = codec.decode(cells[rows], progress.seed_of(self._name), first, progress.plan.size(self._name))
        self._joins.frames[self._name] = pd.concat([self._frame, drawn], axis=1)

    def _breaks_rules(self) -> np.ndarray:
        """Mask the rows that break a declared rule or a unique set, of those that need no late key."""
        model, frame = self._model, self._frame
        rules = [own for own in model.relations if isinstance(own, Rule) and own.declared]
        masks = [
            *(rule.violated(values_of(frame, rule.columns)) for rule in model.schema.comparisons),
            *(rule.violated(values_of(frame, rule.columns)) for rule in model.schema.conditionals),
            *(
                own.violated(self._joins)
                for own in rules
                if all(set(one.path[:1]) <= set(self._keys) for one in own.attributes)
            ),
            *(
                repeats(frame, own)
                for own in model.unique_sets
                if set(own) <= set(frame) and not (model.tiny and set(own).isdisjoint(model.schema.names))
            ),
        ]
        return np.any([np.zeros(len(frame), bool), *masks], axis=0)

    def _invent(self) -> None:
        model, joins = self._model, self._joins
        assert model.tiny
        joins.frames[self._name] = pd.DataFrame(index=range(model.rows))
        for key in (key for key, _ in model.tiny.structure if key not in model.late):
            self._set(key, np.where((parents := self._kept_parents(key)) == FAILED, EMPTY, parents))
        keys = self._frame

        def is_broken(values: pd.DataFrame) -> np.ndarray:
            joins.frames[self._name] = pd.concat([keys, values], axis=1)
            fill_inherited(joins, model, model.copied)
            return self._breaks_rules()

        self._progress.take(self._name, model.rows)
        model.tiny.invent(model.rows, is_broken, self._progress.seed_of(self._name))

    def _kept_parents(self, key: ForeignKey) -> np.ndarray:
        """The parents of a tiny table's rows: the same ones if those are tiny too, or else one for each real one."""
        assert self._model.tiny
        parents = dict(self._model.tiny.structure)[key].copy()
        if reference := next((own for own in self._model.references if own.key == key), None):
            rows = np.flatnonzero(parents >= 0)
            eldest = rows[np.unique(parents[rows], return_index=True)[1]]
            parents[rows] = self._match(reference, Families(eldest, np.ones(len(eldest), int), False), must_keep=True)[
                eldest
            ][parents[rows]]
        if key in self._progress.enforced and len(orphans := np.flatnonzero(parents == ORPHAN)):
            size, is_optional = (
                len(self._joins.frames[key.parent]),
                not set(key.columns) <= set(self._model.never_empty),
            )
            parents[orphans] = EMPTY if is_optional or not size else self._rng.integers(size, size=len(orphans))
        return parents

    def _unused_keys(self, table: str, column: str, count: int) -> pd.Series | None:
        """Values that a table's column has in no batch. None where it holds neither text nor numbers."""
        progress, (table, column) = self._progress, self._joins.database.origin(table, column)
        model, values = progress.plan.model.tables.get(table), self._joins.frames[table][column]
        form = model.schema.column(column) if model and column in model.schema.names else None
        if not isinstance(form, Invented):
            if values.dtype.kind not in "iufOU":
                return None
            form = plain_column(column, values.dropna(), "id")
        assert isinstance(form, Invented)
        numbers, people = progress.take(table, count) + np.arange(count), (model or self._model).schema.people
        return form.restore(form.invent(Request(numbers, 0 * numbers - 1, progress.seed_of(table), people)))


def _root_cells(bounds: tuple[int, int], process: ReverseProcess, conditions: Conditions, seed: int) -> np.ndarray:
    return sample_cells(
        process, conditions.observed(*bounds, seed), np.arange(*bounds), stream(seed, "draw", bounds[0])
    )
