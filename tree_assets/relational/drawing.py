"""Drawing the rows of one table in a batch, given the tables that are drawn before it."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from tree_assets.analyses.estimates import influences
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.frames.categorical import text_hashes
from tree_assets.frames.linkage import ranks_within
from tree_assets.generators.families import Families
from tree_assets.generators.protocol import Generator, Request
from tree_assets.relational.context.attributes import Attribute, count_name, joined_frame, plain_column
from tree_assets.relational.context.exclusions import Calendars
from tree_assets.relational.context.relations import Rule
from tree_assets.relational.filling import fill_inherited, fill_key, hand_down
from tree_assets.relational.model import TableModel
from tree_assets.relational.plan import BatchPlan
from tree_assets.relational.polymorphic import join_variants, undecided
from tree_assets.relational.references.matching import Matching
from tree_assets.relational.references.model import FAILED, Reference
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import EMPTY, ORPHAN, repeats
from tree_assets.relational.source.options import LONE
from tree_assets.schema.declared.conditional import values_of
from tree_assets.schema.kinds import invented

_MIN_PLANNED, _MIN_KEPT = 20, 0.1  # A batch of so many rows must keep this fraction of them.
_MAX_UNREMARKED = 0.02  # of a table's rows, that may be left out without a note

Extent = Literal["columns", "families", "rows"]  # of what is drawn again
_Used = defaultdict[tuple[str, ...], set[int]]  # for each unique set, the hashes that rows have


@dataclass
class Progress:
    """What lasts from one batch of a copy to the next."""

    plan: BatchPlan
    seed: int
    workers: Workers
    enforced: Collection[ForeignKey]  # the keys that have no orphans
    steered: list[str] = field(default_factory=list)  # the columns of the subject's table that are given or balanced
    drawn: dict[str, pd.DataFrame] = field(default_factory=dict)  # the rows of root tables that were drawn ahead
    rows: Counter[str] = field(default_factory=Counter)  # how many of each table's invented keys are used
    used: defaultdict[str, _Used] = field(default_factory=lambda: defaultdict(lambda: defaultdict(set)))

    calendars: defaultdict[str, Calendars] = field(default_factory=lambda: defaultdict(dict))  # by an exclusion's text

    def seed_of(self, table: str) -> int:
        """The seed of a table's invented values, which is the same in all batches."""
        return int(stream(self.seed, table).integers(1 << 62))

    def take(self, table: str, count: int) -> int:
        """Use up so many row numbers of a table, and give the first."""
        self.rows[table] += count
        return self.rows[table] - count


class Drawing:
    """Draws one table into `joins`, which holds the batch so far."""

    def __init__(self, model: TableModel, joins: JoinIndex, progress: Progress, batch: int) -> None:
        self._model, self._joins, self._progress, self._batch = model, joins, progress, batch
        self._name, self._rng = model.name, stream(progress.seed, "table", model.name, batch)
        self._keys: list[ForeignKey] = []  # those that are drawn so far
        self._family_numbers = np.empty(0, int)  # of the rows
        self._before_columns: list[str] = []  # the columns that a row has once its keys are drawn

    def draw(self, rows: pd.DataFrame | None = None) -> None:
        """Draw the rows, with all columns but the deferred keys. A lone table's `rows` may be drawn already."""
        if rows is None:
            self._start()
        else:
            self._joins.frames[self._name] = rows.reset_index(drop=True)
        owners = self._joins.parents(self._model.owner) if self._model.owner else np.full(len(self._frame), EMPTY)
        self._family_numbers = np.where(owners < 0, owners.max(initial=0) + 1 + np.arange(len(owners)), owners)
        self._skeleton = self._frame, owners, self._family_numbers
        if rows is None:
            self._complete()
        if len(owners) >= _MIN_PLANNED and len(self._frame) < _MIN_KEPT * len(owners):
            raise TreeAssetsError(
                f"Only {len(self._frame):,} of its {len(owners):,} rows could be drawn within its keys and rules. "
                "Loosen its rules or its `unique` columns, or lower `scale`."
            )

    @property
    def shortfall(self) -> str:
        """A note on the rows that were left out, if they are many."""
        planned, kept = len(self._skeleton[1]), len(self._frame)
        if planned - kept <= max(_MAX_UNREMARKED * planned, _MIN_PLANNED):
            return ""
        table = f" of {self._name!r}" * (self._name != LONE)
        return f"About {1 - kept / planned:.0%} of the rows{table} were left out, since they broke a rule or a pattern."

    def redraw(self, is_bad: np.ndarray, extent: Extent) -> None:
        """Draw the families of the masked rows again, for the same parents and with the same counts.

        A whole family takes the place of the old one unless it has lost more rows. With a smaller `extent`, only the
        masked rows are replaced, or only their columns that are in no foreign key.
        """
        model, joins, (skeleton, owners, numbers) = self._model, self._joins, self._skeleton
        old, before, parents = self._frame, self._family_numbers, {key: joins.parents(key) for key in self._keys}
        if extent == "columns":
            skeleton, numbers, known = old[self._before_columns], before, parents
        else:
            known = {model.owner: owners} if model.owner else {}
        rows, self._keys = np.flatnonzero(np.isin(numbers, before[is_bad])), list(known)
        joins.frames[self._name], self._family_numbers = self._with_new_roots(skeleton.iloc[rows]), numbers[rows]
        joins.positions.update({key: positions[rows] for key, positions in known.items()})
        for names, used in self._progress.used[self._name].items():
            if model.owner and set(model.owner.columns) <= set(names):
                used.clear()  # No other family could repeat these.
        self._complete()
        if extent == "columns":  # The parents were chosen to suit the old columns.
            rules = (rule for found in model.references if found.key in known for rule in found.eligibility.rules)
            self._keep(
                np.flatnonzero(~np.any([np.zeros(len(self._frame), bool), *(r.violated(joins) for r in rules)], axis=0))
            )
        after, size = self._family_numbers, numbers.max() + 1
        old_places, new_places = (ranks_within(side) * size + side for side in (before, after))
        if extent == "families":
            is_better = np.bincount(after, minlength=size) >= np.bincount(before, minlength=size)
            is_replaced, is_new = is_better[before], is_better[after]
        else:
            # A row may take the place of an old one only if it has the states that its siblings share.
            old_keys, new_keys = old_places.astype(np.uint64), new_places.astype(np.uint64)
            for name in model.family_states:
                old_keys = pd.util.hash_array(old_keys + text_hashes(old[name]))
                new_keys = pd.util.hash_array(new_keys + text_hashes(self._frame[name]))
            is_replaced, is_new = is_bad & np.isin(old_keys, new_keys), np.isin(new_keys, old_keys[is_bad])
        joins.frames[self._name] = pd.concat([old, self._frame], ignore_index=True)
        joins.positions.update({key: np.r_[parents[key], joins.parents(key)] for key in self._keys})
        self._family_numbers = np.r_[before, after]
        order = np.lexsort([np.r_[old_places, new_places], self._family_numbers])
        self._keep(order[np.r_[~is_replaced, is_new][order]])
        self._drop_broken_rows()

    def redraw_deferred_keys(self, is_bad: np.ndarray) -> None:
        """Choose the deferred parents of the masked rows again."""
        model, rows = self._model, Families.singletons(np.flatnonzero(is_bad))
        for reference in (found for found in model.references if found.key in model.deferred_foreign_keys):
            key, parents = reference.key, self._match(reference, rows, must_keep=True)
            shared = {column for other in self._keys if other != key for column in other.columns}
            self._joins.frames[self._name] = self._frame.drop(columns=list(set(key.columns) - shared))
            self._keys.remove(key)
            self._set(key, np.where(is_bad, np.where(parents == FAILED, EMPTY, parents), self._joins.parents(key)))

    def _complete(self) -> None:
        """Draw the other keys and the columns of the rows. A row that cannot obey the rules is left out."""
        model = self._model
        for key in (key for key in self._chosen_keys if key not in (*model.deferred_foreign_keys, *self._keys)):
            self._set(key, self._choose(key, must_keep=model.is_tiny))
            self._keep(np.flatnonzero(self._joins.parents(key) != FAILED))
        drawn, self._before_columns = model.columns.schema.names if model.columns else [], list(self._frame)
        fill_inherited(self._joins, model, [name for name in model.inherited if name not in drawn])
        if model.columns:
            # Beside a root generator it invents no value, so it uses up no row numbers.
            self._generate(model.columns, model.context, 0 if model.root else self._take())
        fill_inherited(self._joins, model, drawn)
        self._drop_broken_rows()
        if model.further_counts:
            model.further_counts.attach(self._joins, self._name, self._rng)

    def _drop_broken_rows(self) -> None:
        self._keep(np.flatnonzero(~self._breaks_rules()))
        self._number()

    def _with_new_roots(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows with the root generator's columns drawn again, but for those that are steered or identify a row."""
        model, progress, rows = self._model, self._progress, rows.reset_index(drop=True)
        if not model.root:
            return rows
        steered = [name for name in progress.steered if self._name == progress.plan.model.subject.name]
        given, seed = rows[steered] if steered else None, int(self._rng.integers(1 << 62))
        drawn = pd.concat(model.root.stream(len(rows), seed, progress.workers, given, None), ignore_index=True)
        keys = [
            c.name for c in model.root.schema.kept if c.kind == "id" or c.declared.unique or getattr(c, "parent", None)
        ]
        return rows.assign(**{name: drawn[name] for name in drawn if name not in keys})

    def draw_deferred_keys(self) -> None:
        """Draw the keys that close a cycle, once all tables are there."""
        for key in self._model.deferred_foreign_keys:
            self._set(key, self._choose(key, must_keep=True))
        join_variants(self._joins, self._model, self._rng)
        hand_down(self._joins, self._model)

    @property
    def _frame(self) -> pd.DataFrame:
        return self._joins.frames[self._name]

    @property
    def _chosen_keys(self) -> list[ForeignKey]:
        """The foreign keys other than the owner's, in the order of drawing."""
        return list(dict(self._model.structure or ())) or [reference.key for reference in self._model.references]

    def _take(self) -> int:
        return self._progress.take(self._name, len(self._frame))

    def _start(self) -> None:
        """Make the rows: those that the owners have drawn counts of, or else those of a root table."""
        model, progress, plan, frames = self._model, self._progress, self._progress.plan, self._joins.frames
        if model.owner:
            empty, orphans = (len(plan.portion(plan.scale * rows, self._batch)) for rows in model.ownerless)
            counts, orphans = self._counts(model.owner), orphans * (model.owner not in progress.enforced)
            parents = np.r_[np.repeat(np.arange(len(counts)), counts), [EMPTY] * empty, [ORPHAN] * orphans].astype(int)
            frames[self._name] = pd.DataFrame(index=range(len(parents)))
            self._set(model.owner, parents)
            self._number()
        elif self._name in progress.drawn:
            rows = plan.roots(self._name, self._batch)
            frames[self._name] = progress.drawn[self._name].iloc[rows.start : rows.stop].reset_index(drop=True)
        else:
            count = max(len(plan.roots(self._name, self._batch)), plan.least(self._name))
            frames[self._name] = pd.DataFrame(index=range(model.rows if model.is_tiny else count))
            if model.root:
                self._generate(model.root, [], self._take())

    def _counts(self, owner: ForeignKey) -> np.ndarray:
        plan, drawn = self._progress.plan, self._joins.frames[owner.parent][count_name(owner)]
        most = 1 if any(set(names) <= set(owner.columns) for names in self._model.unique_sets) else np.inf
        # Whatever formula or repair gave a count, no parent gets more children than the real ones have.
        highest = min(most, np.ceil(plan.model.tables[owner.parent].max_children.get(count_name(owner), np.inf)))
        counts = np.clip(drawn.to_numpy(float, na_value=0), 0, highest).astype(int)
        if self._model.family_share < 1:
            counts *= self._rng.random(len(counts)) < self._model.family_share
        if (route := self._model.mirrored) and (linked := route.counts(self._joins)).any():
            counts = linked.copy()
        if owner.parent in plan.shared:  # Each of its rows has its children in one batch.
            counts *= np.isin(np.arange(len(counts)), plan.portion(len(counts), self._batch))
        if (missing := plan.least(self._name) - counts.sum()) > 0 and len(free := np.flatnonzero(counts < most)):
            np.add.at(counts, np.resize(self._rng.permutation(free), int(min(missing, most * len(free)))), 1)
        return counts

    def _generate(self, generator: Generator, context: list[Attribute], first: int) -> None:
        """Add the columns that a generator draws, and keep the rows that it keeps."""
        joins, progress, name, known = self._joins, self._progress, self._name, self._frame

        def is_broken(columns: pd.DataFrame) -> np.ndarray:
            joins.frames[name] = pd.concat([known, columns], axis=1)
            fill_inherited(joins, self._model, self._model.inherited)
            is_breaking, joins.frames[name] = self._breaks_rules(), known
            return is_breaking

        def influence(columns: pd.DataFrame, places: np.ndarray) -> np.ndarray:
            rows = known.drop(columns=columns.columns, errors="ignore").iloc[places].reset_index(drop=True)
            # A table that this batch has not drawn yet is there without rows, from the batch before.
            others = {} if name == LONE else {table: frame for table, frame in joins.frames.items() if len(frame)}
            return influences(estimates, others, name, pd.concat([rows, columns], axis=1))

        estimates = [found for found in progress.plan.model.estimates if found.table == name]
        request = Request(
            known,
            joined_frame(context, joins, name),
            self._families(),
            first,
            progress.plan.size(name),
            progress.seed_of(name),
            self._rng,
            progress.workers,
            progress.used[name],
            is_broken,
            bool(progress.steered),
            influence if estimates else None,
        )
        drawn = generator.draw(request)
        self._keep(drawn.index.to_numpy())
        joins.frames[name] = pd.concat([self._frame, drawn.reset_index(drop=True)], axis=1)

    def _families(self) -> Families:
        model, rows = self._model, np.arange(len(self._frame))
        if not model.owner:
            return Families.singletons(rows)
        return Families.of(self._joins.parents(model.owner), rows, [], model.is_ordered)

    def _number(self) -> None:
        if numbering := self._model.numbering:
            numbers = numbering.values(self._families())
            self._joins.frames[self._name] = self._frame.assign(**{numbering.column.name: numbers})

    def _choose(self, key: ForeignKey, must_keep: bool) -> np.ndarray:
        """The position of each row's parent. Where none is found it is `FAILED`, or `EMPTY` if the row must be kept."""
        reference = next((reference for reference in self._model.references if reference.key == key), None)
        if self._model.structure is not None:
            parents = self._kept_parents(key, dict(self._model.structure)[key].copy(), reference)
        else:
            assert reference
            families = undecided(self._families(), key, self._keys, self._joins)
            parents = np.full(len(self._frame), EMPTY)
            parents[families.rows] = self._match(reference, families, must_keep)[families.rows]
        return np.where(parents == FAILED, EMPTY, parents) if must_keep else parents

    def _match(self, reference: Reference, families: Families, must_keep: bool) -> np.ndarray:
        has_orphans = reference.key not in self._progress.enforced
        if not len(families.rows) or not len(self._joins.frames[reference.key.parent]):
            return reference.without_parents(len(self._frame), has_orphans, self._rng)
        used = [self._progress.used[self._name][names] for names in reference.unique_sets]
        return Matching(reference, self._joins, families, used, self._rng).draw(has_orphans, must_keep)

    def _kept_parents(self, key: ForeignKey, parents: np.ndarray, reference: Reference | None) -> np.ndarray:
        """The parents of a tiny table's rows: the same ones if those are tiny too, or else one for each real one."""
        if reference:
            rows = np.flatnonzero(parents >= 0)
            eldest = rows[np.unique(parents[rows], return_index=True)[1]]
            parents[rows] = self._match(reference, Families.singletons(eldest), must_keep=True)[eldest][parents[rows]]
        if key in self._progress.enforced and len(orphans := np.flatnonzero(parents == ORPHAN)):
            size = len(self._joins.frames[key.parent])
            is_required = size and set(key.columns) <= set(self._model.never_empty)
            parents[orphans] = self._rng.integers(size, size=len(orphans)) if is_required else EMPTY
        return parents

    def _set(self, key: ForeignKey, parents: np.ndarray) -> None:
        self._joins.positions[key] = parents
        self._keys.append(key)
        fill_key(self._joins, self._model, key, self._unused_keys, self._rng)

    def _keep(self, rows: np.ndarray) -> None:
        self._joins.frames[self._name] = self._frame.iloc[rows].reset_index(drop=True)
        self._joins.positions.update({key: self._joins.parents(key)[rows] for key in self._keys})
        self._family_numbers = self._family_numbers[rows] if len(self._family_numbers) else self._family_numbers

    def _breaks_rules(self) -> np.ndarray:
        """Mask the rows that break a declared rule or a unique set, of those that need no deferred key."""
        model, frame, keys = self._model, self._frame, set(self._keys)
        across = [relation for relation in model.relations if isinstance(relation, Rule) and relation.declared]
        # A tiny table keeps its structure, so only a set with an invented column could be mended.
        sets = [names for names in model.unique_sets if not model.is_tiny or set(names) & set(model.schema.names)]
        # A date that is drawn from its parent's is empty where that is, which no real row may have shown.
        required = (column.name for column in model.schema.measured if column.declared.nullable is False)
        masks = [
            *(frame[name].isna().to_numpy() for name in required if name in frame),
            *(rule.violated(values_of(frame, rule.columns)) for rule in model.schema.comparisons),
            *(rule.violated(values_of(frame, rule.columns)) for rule in model.schema.conditionals),
            *(rule.violated(self._joins) for rule in across if all(set(a.path[:1]) <= keys for a in rule.attributes)),
            *(repeats(frame, names) for names in sets if set(names) <= set(frame)),
        ]
        return np.any([np.zeros(len(frame), bool), *masks], axis=0)

    def _unused_keys(self, table: str, column: str, count: int) -> pd.Series | None:
        """Values that a table's column has in no batch. None where it holds neither text nor numbers."""
        progress, (table, column) = self._progress, self._joins.database.origin(table, column)
        model, values = progress.plan.model.tables.get(table), self._joins.frames[table][column]
        form = model.schema.column(column) if model and column in model.schema.names else None
        if not isinstance(form, invented.Invented):
            if values.dtype.kind not in "iufOU":
                return None
            form = plain_column(column, values.dropna(), "id")
        assert isinstance(form, invented.Invented)
        numbers, people = progress.take(table, count) + np.arange(count), (model or self._model).schema.people
        return form.restore(form.invent(invented.Request(numbers, 0 * numbers - 1, progress.seed_of(table), people)))
