"""Which proposed rows a private copy keeps: those that obey the rules, and repeat no unique set."""

import numpy as np
import pandas as pd

from tree_assets.generators.private import cells
from tree_assets.generators.private.batch import Batch, Rows
from tree_assets.generators.private.domains import limits
from tree_assets.generators.private.model import PrivateModel
from tree_assets.generators.private.plan import ENTITIES
from tree_assets.generators.private.rules import Rules, Values
from tree_assets.generators.private.values import decoders


class Acceptance:
    """Judges the rows of one table, and remembers the unique sets of those that it has accepted."""

    def __init__(self, model: PrivateModel, name: str) -> None:
        self._plan = model.plan.tables[name]
        # A rule names a column by itself, or with its table. A history's rules also reach its entity's columns.
        self._decoders = {
            alias: decoder
            for table in reversed(model.plan.lineage(name))
            for decoder in decoders(model, table)
            if decoder.is_column
            for alias in (f"{table}.{decoder.name}", *[decoder.name] * (table in (name, ENTITIES)))
        }
        self._drawn = {alias: found.name for alias, found in self._decoders.items() if found.reading.table == name}
        ruled = model.plan.children(name)[0] if name == ENTITIES else self._plan
        self._rules = Rules(ruled.rules, self._decoders, self._drawn)
        invented = {self._drawn[alias] for alias in self._drawn if self._decoders[alias].is_invented}
        self._used = {unique: set[tuple]() for unique in self._plan.unique_sets if invented.isdisjoint(unique)}

    def accepted(self, rows: Rows, batch: Batch, most: int, is_bad: np.ndarray | bool = False) -> np.ndarray:
        """Repair the rows, and give the positions of at most so many that may stay."""
        is_bad = np.zeros(len(rows), bool) | is_bad
        if self._rules.names:
            is_bad |= self._apply_rules(rows, batch)
        if not self._used:
            return np.flatnonzero(~is_bad)[:most]
        known, kept = rows.values | batch.given_columns(self._plan, rows), list[int]()
        tuples = [list(zip(*(cells.texts(pd.Series(known[c])) for c in unique), strict=True)) for unique in self._used]
        for row in np.flatnonzero(~is_bad):
            keys = [(used, key[row]) for used, key in zip(self._used.values(), tuples, strict=True)]
            # As in SQL, a key with an empty cell repeats none.
            if len(kept) < most and not any(None not in key and key in used for used, key in keys):
                kept.append(int(row))
                for used, key in keys:
                    used.add(key)
        return np.array(kept, int)

    def _apply_rules(self, rows: Rows, batch: Batch) -> np.ndarray:
        """Repair what can be, and mask the rows that still break a rule."""
        values: Values = {}
        for alias in self._rules.names:
            table, name = self._decoders[alias].reading.table, self._decoders[alias].name
            if alias in self._drawn:
                values[alias] = rows.values[name]
            else:
                values[alias] = batch.rows[table].values[name][batch.above(self._plan.name, rows.parents, table)]
        self._rules.repair(values)
        is_bad = np.zeros(len(rows), bool) | self._rules.broken(values)
        for alias in self._rules.names & self._drawn.keys():
            decoder = self._decoders[alias]
            rows.values[decoder.name] = values[alias]
            if declared := self._plan.columns.get(decoder.name):  # A repair must stay within what is declared.
                is_bad |= pd.isna(values[alias]) & (declared.nullable is False)
                if decoder.is_number:
                    (low, high), steps = limits(decoder.reading, declared), np.round(values[alias] * decoder.steps)
                    is_bad |= (steps < low) | (steps > high)
        return is_bad
