"""Drawing a private copy, in batches of whole subjects. A child is drawn given its ancestors and its last sibling."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import qmc

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.frames.dtypes import taken
from tree_assets.generators.private import cells
from tree_assets.generators.private.domains import limits
from tree_assets.generators.private.invention import Inventor
from tree_assets.generators.private.layout import Layout
from tree_assets.generators.private.measurements import Slot
from tree_assets.generators.private.model import PrivateModel
from tree_assets.generators.private.plan import ENTITIES
from tree_assets.generators.private.questions import EMPTY
from tree_assets.generators.private.rules import Rules, Values
from tree_assets.generators.private.values import Decoder

BATCH = 1 << 15  # subjects
_ATTEMPTS = 30  # for a child, which is then left out
_ROOT_ATTEMPTS = 300
_LONGEST = 100  # times the bound on a subject's rows. Noise could otherwise give a parent billions.
_LEEWAY = 3  # A step may take so many times its even share of the room that is left in the order.
Frames = dict[str, pd.DataFrame]


@dataclass
class Rows:
    """Drawn rows: their bins by attribute, their values by attribute or by name, and their parents' positions."""

    bins: np.ndarray  # (attributes, rows)
    values: Values
    parents: np.ndarray

    def __len__(self) -> int:
        return len(self.parents)

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.bins[:, rows], {name: cell[rows] for name, cell in self.values.items()}, self.parents[rows])

    @staticmethod
    def stacked(parts: list["Rows"]) -> "Rows":
        values = {name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values}
        return Rows(np.hstack([part.bins for part in parts]), values, np.concatenate([part.parents for part in parts]))


def draw(
    model: PrivateModel, public: Mapping[str, pd.DataFrame], seed: int, subjects: int | None, rows: int | None = None
) -> Iterator[Frames]:
    """Yield the private tables of a copy of so many `subjects` or, if that is None, of up to so many `rows`."""
    tables = {name: TableSampler(model, name, public, seed) for name in model.plan.tables}
    done = drawn = 0
    while True:
        size = min(BATCH, (rows or 0) - drawn if subjects is None else subjects - done)
        batch: dict[str, Rows] = {}
        frames = dict(public)
        for name, table in tables.items():
            rng = stream(seed, "private", name, done)
            batch[name] = table.children(batch, frames, rng) if table.plan.owner else table.roots(size, rng)
            frames[name] = table.frame(batch, frames)
        frames = {name: frames[name] for name in tables if name != ENTITIES}
        done, is_full = done + size, False
        if subjects is None:  # Only histories are asked for by their rows, and each stays whole.
            ((name, frame),) = frames.items()
            ends = np.cumsum(np.bincount(batch[name].parents, minlength=1))
            fitting = ends[ends <= max((rows or 0) - drawn, 0 if drawn else ends[0])]
            frames, is_full = {name: frame.head(fitting.max(initial=0))}, fitting.max(initial=0) < len(frame)
            drawn += len(frames[name])
        yield frames
        if is_full or not size or (drawn >= (rows or 0) if subjects is None else done >= subjects):
            return


class TableSampler:
    """Draws one table's rows, batch after batch."""

    def __init__(self, model: PrivateModel, name: str, public: Mapping[str, pd.DataFrame], seed: int) -> None:
        self.plan, self._model, self._public, self._seed = model.plan.tables[name], model, public, seed
        self._layout, self._mixture = Layout(model.plan, name, model.measurements.tables), model.mixtures[name]
        self._decoders = decoders(model, name)
        self._names = [_value_name(decoder) for decoder in self._decoders]
        measured = {slot for marginal in self._layout.measured.marginals for slot in marginal.slots}
        self._context = [p for p, slot in enumerate(self._layout.slots) if p >= self._layout.drawn and slot in measured]
        self._cumulative = list(map(self._cumulative_bins, range(self._layout.drawn)))
        # A rule names a column by itself, or with its table. A history's rules also reach its entity's columns.
        self._aliases = {
            alias: (table, _value_name(decoder), decoder)
            for table in reversed(model.plan.lineage(name))
            for decoder in decoders(model, table)
            if decoder.reading.what in ("text", "number")
            for column in decoder.reading.columns[:1]
            for alias in (f"{table}.{column}", *[column] * (table in (name, ENTITIES)))
        }
        drawn = {alias: column for alias, (table, column, _) in self._aliases.items() if table == name}
        rules = self.plan.rules + [
            rule for child in model.plan.children(name) for rule in child.rules if name == ENTITIES
        ]
        self._rules = Rules(rules, {alias: decoder for alias, (*_, decoder) in self._aliases.items()}, drawn)
        invented = {
            n for n, d in zip(self._names, self._decoders, strict=True) if d.is_invented and d.attribute.kind != "name"
        }
        self._used = {unique: set[tuple]() for unique in self.plan.unique_sets if invented.isdisjoint(unique)}
        self._labels = {key: pd.Index(cells.keys(public[key.parent], key.references)) for key in self.plan.references}
        self._serial = 1

    def roots(self, count: int, rng: np.random.Generator) -> Rows:
        """Draw exactly so many rows. Sobol's points leave less sampling noise in them than random ones would."""
        points = qmc.Sobol(1 + self._layout.drawn, seed=rng).random_base2(max(count - 1, 1).bit_length())[:count]
        parts, missing = list[Rows](), count
        for _ in range(_ROOT_ATTEMPTS):
            components = np.searchsorted(np.cumsum(self._mixture.weights)[:-1], points[:, 0])
            rows = self._propose(components, points[:, 1:], np.zeros(len(points), int), rng)
            parts.append(rows.take(np.flatnonzero(self._accept(rows, {}, {}, missing))))
            if not (missing := missing - len(parts[-1])):
                return Rows.stacked(parts).take(rng.permutation(count))
            points = rng.random((max(2 * missing, 1000), points.shape[1]))
        raise TreeAssetsError(
            "Too few of the rows that the private model draws obey the rules and the unique columns. Ask for fewer "
            "rows, or loosen the rules: neither spends any budget."
        )

    def children(self, batch: Mapping[str, Rows], frames: Frames, rng: np.random.Generator) -> Rows:
        """Draw the first child of each parent, then the second of each, and so on."""
        assert self.plan.owner
        parent, name = batch[self.plan.owner.parent], self.plan.name
        most = _LONGEST * self._layout.measured.bound
        counts = np.minimum(np.nan_to_num(parent.values[f"children of {name}"]), most).astype(int)
        last_bins = np.full((len(self._decoders), len(parent)), EMPTY)
        last_order = parent.values.get(f"start of {name}", np.full(len(parent), np.nan)).copy()
        parts = []
        for position in range(max(counts.max(initial=0), 1)):
            waiting = np.flatnonzero(counts > position)
            odds = np.cumsum(self._posterior(batch, waiting, last_bins[:, waiting], position), axis=1)
            for attempt in range(_ATTEMPTS):
                points = rng.random((len(waiting), 1 + self._layout.drawn))
                rows = self._propose((odds[:, :-1] < points[:, :1]).sum(axis=1), points[:, 1:], waiting, rng)
                is_late = self._place(rows, last_order[waiting], counts[waiting] - position, position, attempt, rng)
                is_bad = (is_late & (attempt < _ATTEMPTS // 3)) | self._confine(rows, batch, rng)
                is_kept = self._accept(rows, batch, frames, len(rows), is_bad)
                parts.append(kept := rows.take(np.flatnonzero(is_kept)))
                last_bins[:, kept.parents] = kept.bins
                last_order[kept.parents] = kept.values.get(self.plan.order_by or "", np.nan)
                waiting, odds = waiting[~is_kept], odds[~is_kept]
                if not len(waiting):
                    break
        rows = Rows.stacked(parts)
        return rows.take(np.argsort(rows.parents, kind="stable"))

    def frame(self, batch: Mapping[str, Rows], frames: Frames) -> pd.DataFrame:
        """The rows of this table in a batch, with their keys and their invented values."""
        rows = batch[self.plan.name]
        inventor = Inventor(self._serial + np.arange(len(rows)), self._seed, self.plan.name)
        self._serial += len(rows)
        columns = {
            name: decoder.column(rows.values[name], inventor)
            for name, decoder in zip(self._names, self._decoders, strict=True)
            if name in self.plan.columns or (self.plan.name == ENTITIES and decoder.reading.what in ("text", "number"))
        }
        columns = self._keys(rows, batch, frames) | columns
        if self.plan.owner and self.plan.owner.parent == ENTITIES:
            columns = {name: taken(fixed, rows.parents) for name, fixed in frames[ENTITIES].items()} | columns
        names = list(columns) if self.plan.name == ENTITIES else self.plan.names
        return pd.DataFrame({name: columns[name] for name in names}, pd.RangeIndex(len(rows)))

    def _cumulative_bins(self, position: int) -> np.ndarray:
        """For each component, its number plus the running sum of the probabilities of an attribute's bins."""
        decoder, classes = self._decoders[self._layout.slots[position].attribute], self._layout.axis(position, 0).groups
        within = decoder.shares / np.maximum(np.bincount(classes, decoder.attribute.shares), 1e-300)[classes]
        within[EMPTY] *= decoder.reading.what != "gap"  # Only a first row has no gap.
        sums = np.cumsum(self._mixture.probabilities[position][classes].T * (within if within.any() else 1), axis=1)
        return sums / sums[:, -1:] + np.arange(len(sums))[:, None]

    def _posterior(self, batch: Mapping[str, Rows], parents: np.ndarray, last: np.ndarray, position: int) -> np.ndarray:
        """The probability of each component, for the next child of each of these parents."""
        logits = np.tile(np.log(self._mixture.weights), (len(parents), 1))
        for place in self._context:
            slot: Slot = self._layout.slots[place]
            if slot.table != self.plan.name:
                bins = batch[slot.table].bins[slot.attribute, self._above(batch, parents, slot.table)]
            elif slot.is_previous:
                bins = last[slot.attribute]
            else:
                bins = self._decoders[slot.attribute].bins(np.array([float(position)]))
            logits += np.log(self._mixture.probabilities[place])[self._layout.axis(place, 0).groups[bins]]
        return softmax(logits, axis=1)

    def _propose(
        self, components: np.ndarray, points: np.ndarray, parents: np.ndarray, rng: np.random.Generator
    ) -> Rows:
        bins = np.full((len(self._decoders), len(parents)), EMPTY)
        for slot, sums, point in zip(self._layout.slots, self._cumulative, points.T, strict=False):
            found = np.searchsorted(sums.ravel(), components + np.clip(point, 1e-9, 1 - 1e-9))
            bins[slot.attribute] = found % sums.shape[1]
        values = {name: d.values(b, rng) for name, d, b in zip(self._names, self._decoders, bins, strict=True)}
        return Rows(bins, values, parents)

    def _place(
        self, rows: Rows, last: np.ndarray, left: np.ndarray, position: int, attempt: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Give the rows their place among their siblings, and mask those that would leave the rest no room.

        `last` is the order's value in the row before, and `left` the number of rows that the parent is still to get.
        """
        is_late = np.zeros(len(rows), bool)
        for j, (name, decoder) in enumerate(zip(self._names, self._decoders, strict=True)):
            if decoder.reading.what == "position":
                rows.bins[j] = decoder.bins(np.array([float(position)]))
            elif decoder.reading.what == "gap" and not position:
                rows.bins[j], rows.values[name] = EMPTY, np.zeros(len(rows))
        if order_by := self.plan.order_by:
            decoder = self._decoders[j := self._names.index(order_by)]
            # The parent's own start is replaced if it has none, or if no first row with it obeys the rules.
            is_lost = np.isnan(last) | (not position and attempt >= _ATTEMPTS // 2)
            shares = (decoder.shares[1:] + 1e-12) / (decoder.shares[1:] + 1e-12).sum()
            last[is_lost] = decoder.values(1 + rng.choice(len(shares), is_lost.sum(), p=shares), rng)
            order = last + np.nan_to_num(rows.values[f"gap of {order_by}"])
            room = np.maximum(decoder.largest - last, 0)
            is_late = (order - last > room * np.minimum(_LEEWAY / left, 1)) & bool(position)
            # A late row comes as the first of so many uniform ones would, in the time that is left.
            steps = np.round(room * decoder.steps * rng.beta(1, left))
            rows.values[order_by] = np.where(is_late, last + steps / decoder.steps, order)
            rows.bins[j] = decoder.bins(rows.values[order_by])
        for name in self._numbered():
            rows.values[name] = np.full(len(rows), position + 1.0)
        return is_late

    def _confine(self, rows: Rows, batch: Mapping[str, Rows], rng: np.random.Generator) -> np.ndarray:
        """Move each key that has a scope to the same rank within it, and mask the rows whose scope lacks that rank."""
        is_bad = np.zeros(len(rows), bool)
        for j, (name, decoder) in enumerate(zip(self._names, self._decoders, strict=True)):
            if scope := decoder.attribute.scope:
                above = self._model.measurements.tables[scope.table].attributes
                outer = [attribute.variable.reading.columns for attribute in above].index(scope.columns)
                found = np.full((above[outer].variable.size, max(scope.ranks) + 1), -1)
                found[scope.bins, scope.ranks], found[:, EMPTY] = np.arange(len(scope.bins)), EMPTY
                scopes = batch[scope.table].bins[outer, self._above(batch, rows.parents, scope.table)]
                bins = np.where(scopes == EMPTY, rows.bins[j], found[scopes, np.array(scope.ranks)[rows.bins[j]]])
                rows.bins[j], is_bad = np.maximum(bins, EMPTY), is_bad | (bins < 0)
                rows.values[name] = decoder.values(rows.bins[j], rng)
        return is_bad

    def _numbered(self) -> list[str]:
        """The columns that count a parent's children from 1, as an order's lines do."""
        owner = set(self.plan.owner.columns if self.plan.owner else ())
        rest = [set(unique) - owner for unique in self._used if owner <= set(unique)]
        return [
            name
            for name, d in zip(self._names, self._decoders, strict=True)
            if {name} in rest and d.is_number and (d.reading.unit, d.steps) == ("number", 1)
            if np.argmax(d.shares) == d.bins(np.ones(1))[0] and d.shares[1 : np.argmax(d.shares)].sum() < 0.05
        ]

    def _accept(
        self, rows: Rows, batch: Mapping[str, Rows], frames: Frames, most: int, is_bad: np.ndarray | bool = False
    ) -> np.ndarray:
        """Repair the rows, and mask at most so many that obey the rules and repeat no unique set."""
        is_bad = np.zeros(len(rows), bool) | is_bad
        if self._rules.names:
            is_bad |= self._apply_rules(rows, batch)
        is_kept = ~is_bad
        if not self._used:
            return is_kept & (np.cumsum(is_kept) <= most)
        known = rows.values | {name: cell.to_numpy(object) for name, cell in self._keys(rows, batch, frames).items()}
        if self.plan.owner and self.plan.owner.parent == ENTITIES:
            known |= {name: cell.to_numpy(object)[rows.parents] for name, cell in frames[ENTITIES].items()}
        tuples = [list(zip(*(cells.texts(pd.Series(known[c])) for c in unique), strict=True)) for unique in self._used]
        for row in np.flatnonzero(is_kept):
            keys = [(used, key[row]) for used, key in zip(self._used.values(), tuples, strict=True)]
            keys = [(used, key) for used, key in keys if None not in key]
            is_kept[row] = most > 0 and not any(key in used for used, key in keys)
            for used, key in keys if is_kept[row] else ():
                used.add(key)
            most -= is_kept[row]
        return is_kept

    def _apply_rules(self, rows: Rows, batch: Mapping[str, Rows]) -> np.ndarray:
        values: Values = {}
        for alias in self._rules.names:
            table, name, _ = self._aliases[alias]
            is_own = table == self.plan.name
            values[alias] = (
                rows.values[name] if is_own else batch[table].values[name][self._above(batch, rows.parents, table)]
            )
        self._rules.repair(values)
        is_bad = np.zeros(len(rows), bool) | self._rules.broken(values)
        for alias in self._rules.names:  # A repair must stay within what is declared of its column.
            table, name, decoder = self._aliases[alias]
            if table == self.plan.name:
                rows.values[name] = values[alias]
                if declared := self.plan.columns.get(name):
                    is_bad |= pd.isna(values[alias]) & (declared.nullable is False)
                    if decoder.is_number:
                        low, high = limits(decoder.reading, declared)
                        steps = np.round(values[alias] * decoder.steps)
                        is_bad |= (steps < low) | (steps > high)
        return is_bad

    def _keys(self, rows: Rows, batch: Mapping[str, Rows], frames: Frames) -> dict[str, pd.Series]:
        """The columns of the foreign keys."""
        positions = {}
        for key in self.plan.references:
            labels = self._labels[key]
            drawn = rows.values[cells.SEPARATOR.join(key.columns)]
            positions[key] = np.where(pd.isna(drawn), -1, labels.get_indexer_for(drawn))
        for key in [*self.plan.inherited, self.plan.owner] if self.plan.owner else ():
            positions[key] = self._above(batch, rows.parents, key.parent)
        parents = {key: self._public.get(key.parent, frames.get(key.parent)) for key in positions}
        return {
            column: taken(parents[key][reference], found)
            for key, found in positions.items()
            for column, reference in zip(key.columns, key.references, strict=True)
        }

    def _above(self, batch: Mapping[str, Rows], parents: np.ndarray, ancestor: str) -> np.ndarray:
        """The rows of an ancestor, for rows that have these parents."""
        lineage = self._model.plan.lineage(self.plan.name)
        for table in lineage[1 : lineage.index(ancestor)]:
            parents = batch[table].parents[parents]
        return parents


def decoders(model: PrivateModel, table: str) -> list[Decoder]:
    """A decoder for each attribute of a table."""
    texts = model.plan.tables[table].texts
    return [
        Decoder(attribute, texts.get("".join(attribute.variable.reading.columns)))
        for attribute in model.measurements.tables[table].attributes
    ]


def _value_name(decoder: Decoder) -> str:
    """The key of an attribute's values in `Rows`. That of a column is its name."""
    reading = decoder.reading
    name = cells.SEPARATOR.join(reading.columns)
    return (
        name
        if reading.what in ("text", "number")
        else f"{reading.what} of {name if reading.child is None else reading.child}"
    )
