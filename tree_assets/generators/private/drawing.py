"""Drawing a private copy, in batches of whole subjects. A child is drawn given its ancestors and its last sibling."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import qmc

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.generators.private.acceptance import Acceptance
from tree_assets.generators.private.batch import Batch, Rows
from tree_assets.generators.private.invention import Inventor
from tree_assets.generators.private.layout import MixtureLayout
from tree_assets.generators.private.model import PrivateModel
from tree_assets.generators.private.plan import ENTITIES
from tree_assets.generators.private.questions import EMPTY
from tree_assets.generators.private.values import decoders

BATCH = 1 << 15  # subjects
_ATTEMPTS = 30  # for a child, which is then left out
_ROOT_ATTEMPTS = 300
_LONGEST = 100  # times the bound on a subject's rows. Noise could otherwise give a parent billions.
_LEEWAY = 3  # A step may take so many times its even share of the room that is left in the order.
_TOO_FEW = (
    "Too few of the rows that the private model draws obey the rules and the unique columns. Ask for fewer rows, or "
    "loosen the rules: neither spends any budget."
)
Frames = dict[str, pd.DataFrame]


def draw(
    model: PrivateModel, public: Mapping[str, pd.DataFrame], seed: int, subjects: int | None, rows: int | None = None
) -> Iterator[Frames]:
    """Yield the private tables of a copy of so many `subjects` or, if that is None, of up to so many `rows`."""
    tables = {name: TableSampler(model, name, seed) for name in model.plan.tables}
    done = drawn = 0
    while True:
        size = min(BATCH, (rows or 0) - drawn if subjects is None else subjects - done)
        batch = Batch(model.plan, public)
        for name, table in tables.items():
            rng = stream(seed, "private", name, done)
            batch.rows[name] = table.children(batch, rng) if table.plan.owner else table.roots(batch, size, rng)
            batch.frames[name] = table.frame(batch)
        frames = {name: batch.frames[name] for name in tables if name != ENTITIES}
        done, is_full = done + size, False
        if subjects is None:  # Only histories are asked for by their rows, and each stays whole.
            ((name, frame),) = frames.items()
            ends = np.cumsum(np.bincount(batch.rows[name].parents, minlength=1))
            fitting = ends[ends <= max((rows or 0) - drawn, 0 if drawn else ends[0])]
            frames, is_full = {name: frame.head(fitting.max(initial=0))}, fitting.max(initial=0) < len(frame)
            drawn += len(frames[name])
        yield frames
        if is_full or not size or (drawn >= (rows or 0) if subjects is None else done >= subjects):
            return


class TableSampler:
    """Draws one table's rows, batch after batch."""

    def __init__(self, model: PrivateModel, name: str, seed: int) -> None:
        self.plan, self._model, self._seed = model.plan.tables[name], model, seed
        self._layout, self._mixture = MixtureLayout(model.plan, name, model.measurements.tables), model.mixtures[name]
        self._decoders = decoders(model, name)
        self._names = [decoder.name for decoder in self._decoders]
        measured = {slot for marginal in self._layout.measured.marginals for slot in marginal.slots}
        self._context = [p for p, slot in enumerate(self._layout.slots) if p >= self._layout.drawn and slot in measured]
        self._cumulative = list(map(self._cumulative_bins, range(self._layout.drawn)))
        self._acceptance, self._serial = Acceptance(model, name), 1

    def roots(self, batch: Batch, count: int, rng: np.random.Generator) -> Rows:
        """Draw exactly so many rows. Sobol's points leave less sampling noise in them than random ones would."""
        points = qmc.Sobol(1 + self._layout.drawn, seed=rng).random_base2(max(count - 1, 1).bit_length())[:count]
        parts, missing = list[Rows](), count
        for _ in range(_ROOT_ATTEMPTS):
            components = np.searchsorted(np.cumsum(self._mixture.weights)[:-1], points[:, 0])
            rows = self._propose(components, points[:, 1:], np.zeros(len(points), int), rng)
            parts.append(rows.take(self._acceptance.accepted(rows, batch, missing)))
            if not (missing := missing - len(parts[-1])):
                return Rows.stacked(parts).take(rng.permutation(count))
            points = rng.random((max(2 * missing, 1000), points.shape[1]))
        raise TreeAssetsError(_TOO_FEW)

    def children(self, batch: Batch, rng: np.random.Generator) -> Rows:
        """Draw the first child of each parent, then the second of each, and so on."""
        assert self.plan.owner
        parent, name = batch.rows[self.plan.owner.parent], self.plan.name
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
                accepted = self._acceptance.accepted(rows, batch, len(rows), is_bad)
                parts.append(kept := rows.take(accepted))
                last_bins[:, kept.parents] = kept.bins
                last_order[kept.parents] = kept.values.get(self.plan.order_by or "", np.nan)
                waiting, odds = np.delete(waiting, accepted), np.delete(odds, accepted, axis=0)
                if not len(waiting):
                    break
        rows = Rows.stacked(parts)
        if len(rows) < counts.sum() / 2 - _ATTEMPTS and (self.plan.rules or not len(rows)):
            raise TreeAssetsError(_TOO_FEW)
        return rows.take(np.argsort(rows.parents, kind="stable"))

    def frame(self, batch: Batch) -> pd.DataFrame:
        """The rows of this table in a batch, with their keys and their invented values."""
        rows = batch.rows[self.plan.name]
        inventor = Inventor(self._serial + np.arange(len(rows)), self._seed, self.plan)
        self._serial += len(rows)
        columns = {
            name: decoder.column(rows.values[name], inventor)
            for name, decoder in zip(self._names, self._decoders, strict=True)
            if name in self.plan.columns or (self.plan.name == ENTITIES and decoder.is_column)
        }
        columns = batch.given_columns(self.plan, rows) | columns
        names = list(columns) if self.plan.name == ENTITIES else self.plan.names
        return pd.DataFrame({name: columns[name] for name in names}, pd.RangeIndex(len(rows)))

    def _cumulative_bins(self, position: int) -> np.ndarray:
        """For each component, its number plus the running sum of the probabilities of an attribute's bins."""
        decoder, classes = self._decoders[self._layout.slots[position].attribute], self._layout.axis(position, 0).groups
        within = decoder.shares / np.maximum(np.bincount(classes, decoder.attribute.shares), 1e-300)[classes]
        within[EMPTY] *= decoder.reading.what != "gap"  # Only a first row has no gap.
        sums = np.cumsum(self._mixture.probabilities[position][classes].T * (within if within.any() else 1), axis=1)
        return sums / sums[:, -1:] + np.arange(len(sums))[:, None]

    def _posterior(self, batch: Batch, parents: np.ndarray, last: np.ndarray, position: int) -> np.ndarray:
        """The probability of each component, for the next child of each of these parents."""
        logits = np.tile(np.log(self._mixture.weights), (len(parents), 1))
        for place in self._context:
            slot = self._layout.slots[place]
            if slot.table != self.plan.name:
                bins = batch.rows[slot.table].bins[slot.attribute, batch.above(self.plan.name, parents, slot.table)]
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

    def _confine(self, rows: Rows, batch: Batch, rng: np.random.Generator) -> np.ndarray:
        """Move each key that has a scope to the same rank within it, and mask the rows whose scope lacks that rank."""
        is_bad = np.zeros(len(rows), bool)
        for j, (name, decoder) in enumerate(zip(self._names, self._decoders, strict=True)):
            if scope := decoder.attribute.scope:
                above = self._model.measurements.tables[scope.table].attributes
                outer = [attribute.variable.reading.columns for attribute in above].index(scope.columns)
                found = np.full((above[outer].variable.size, max(scope.ranks) + 1), -1)
                found[scope.bins, scope.ranks], found[:, EMPTY] = np.arange(len(scope.bins)), EMPTY
                scopes = batch.rows[scope.table].bins[outer, batch.above(self.plan.name, rows.parents, scope.table)]
                bins = np.where(scopes == EMPTY, rows.bins[j], found[scopes, np.array(scope.ranks)[rows.bins[j]]])
                rows.bins[j], is_bad = np.maximum(bins, EMPTY), is_bad | (bins < 0)
                rows.values[name] = decoder.values(rows.bins[j], rng)
        return is_bad

    def _numbered(self) -> list[str]:
        """The columns that count a parent's children from 1, as an order's lines do."""
        owner = set(self.plan.owner.columns if self.plan.owner else ())
        rest = [set(unique) - owner for unique in self.plan.unique_sets if owner <= set(unique)]
        return [
            name
            for name, d in zip(self._names, self._decoders, strict=True)
            if {name} in rest and d.is_number and (d.reading.unit, d.steps) == ("number", 1)
            if np.argmax(d.shares) == d.bins(np.ones(1))[0] and d.shares[1 : np.argmax(d.shares)].sum() < 0.05
        ]
