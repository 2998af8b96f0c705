"""What the copy holds word for word: whole training rows, and single values."""

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import UNSEEN, codes_among, factorized
from tree_assets.quality.encoder import OrdinalEncoder
from tree_assets.quality.estimates import rate_limit
from tree_assets.quality.hashes import HashCounts, row_hashes
from tree_assets.quality.measures import MatchRate
from tree_assets.schema.entities import count_entities, entity_codes
from tree_assets.schema.kinds.base import BaseColumn, Measured
from tree_assets.schema.table import Schema


class RowMatches:
    """Counts the copy's rows that equal a real row in every modelled column. Invented values do not disguise one."""

    def __init__(
        self, train: pd.DataFrame, holdout: pd.DataFrame, schema: Schema, encoder: OrdinalEncoder, min_count: int
    ) -> None:
        self._encoder, self._labels = encoder, schema.of_kind("label")
        hashes, held_out = self._hashed(train), self._hashed(holdout)
        entities = entity_codes(train, schema)
        if schema.counted_by:  # a row that one entity repeats is no commoner for that
            hashes = hashes[~pd.DataFrame({"row": hashes, "entity": entities}).duplicated()]
        self._common_categories = {}
        for name in schema.of_kind("category"):
            codes, texts = factorized(train[name])
            self._common_categories[name] = texts[np.flatnonzero(count_entities(codes, entities) >= min_count)]
        self._train = HashCounts(np.sort(hashes))
        self._holdout = pd.Index(np.setdiff1d(held_out, hashes))
        self._holdout_hits = np.zeros(len(self._holdout), np.int64)
        self._train_per_holdout = len(train) / max(len(holdout), 1)
        self._min_count = max(min_count, 2)
        self.rows = self._hits = self._common_hits = 0

    def add(self, batch: pd.DataFrame) -> None:
        """Look up a batch of the copy."""
        hashes = self._hashed(batch)
        self.rows += len(batch)
        self._hits += self._train.count(hashes)
        self._common_hits += self._train.count(hashes, at_least=self._min_count)
        positions = self._holdout.get_indexer(hashes)
        np.add.at(self._holdout_hits, positions[positions >= 0], 1)

    def merge(self, other: "RowMatches") -> None:
        """Take in what another has counted in other batches."""
        self.rows += other.rows
        self._hits += other._hits
        self._common_hits += other._common_hits
        self._holdout_hits += other._holdout_hits

    def result(self, members: pd.DataFrame, nonmembers: pd.DataFrame, rng: np.random.Generator) -> MatchRate:
        """The rate in the copy, beside that in samples of the training rows and of the held-out rows, if any."""
        shown, at_least = (nonmembers, 1) if len(nonmembers) else (members, 2)
        control = self._train.count(self._hashed(shown), at_least) / len(shown)
        members, nonmembers = self._drawable(members), self._drawable(nonmembers)
        seen, unseen, common = self._hashed(members), self._hashed(nonmembers), self._min_count
        duplicates, matches = self._train.count(seen, at_least=2), self._train.count(unseen)
        # A row that many entities share gives no one away, so chance is asked only of the others: of the rows that
        # are not common, does a larger part equal a training row in the copy than among real rows?
        common_seen, common_unseen = self._train.count(seen, common + 1), self._train.count(unseen, common)
        held_out = matches - common_unseen, len(nonmembers) - common_unseen
        # Duplicates among the training rows estimate the same rate. They come in pairs, so each counts for a half.
        pooled = held_out[0] + (duplicates - common_seen) / 2, held_out[1] + (len(members) - common_seen) / 2
        others = self.rows - self._common_hits
        chance = rate_limit(*pooled, max(others, 1), rng)
        if len(nonmembers):
            chance = min(chance, rate_limit(*held_out, max(others, 1), rng))
        by_chance = max(chance * others / self.rows, self._coincidence_limit(rng))
        limit = min(max(by_chance + self._common_hits / self.rows, control), 1)
        excess = (self._hits - self._common_hits - others * (pooled[0] + 0.5) / (pooled[1] + 1)) / self.rows
        rates = self._hits / self.rows, control, int(self._holdout_hits.sum()) / self.rows
        return MatchRate(self._encoder.names, *rates, limit, excess)

    def _drawable(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The real rows without a rare category, unless they are too few to stand for the rest.

        A copy leaves rare categories out, so by chance alone it equals a training row more often than other rows do.
        """
        is_drawable = np.ones(len(rows), bool)
        for name, categories in self._common_categories.items():
            is_drawable &= codes_among(rows[name], categories) != UNSEEN
        return rows[is_drawable] if is_drawable.sum() >= len(rows) / 2 else rows

    def _hashed(self, rows: pd.DataFrame) -> np.ndarray:
        labels = {name: self._encoder.codes(rows[name]) for name in self._labels}
        return row_hashes(rows.assign(**labels), self._encoder.columns)

    def _coincidence_limit(self, rng: np.random.Generator) -> float:
        """The limit if the copy hits each training row as often as each held-out row, which it cannot remember.

        In a panel, real rows never repeat one another, yet a copy often draws a city and a month that exist.
        """
        hits = self._holdout_hits[self._holdout_hits > 0]
        if not len(hits):
            return 0.0
        trials = round(self.rows * self._train_per_holdout)
        return min(rate_limit(len(hits), self.rows, trials, rng) * self._train_per_holdout * float(hits.mean()), 1.0)


def in_common_category(rows: pd.DataFrame, column: BaseColumn, entities: np.ndarray, min_count: int) -> np.ndarray:
    """Mask the rows whose category is no one's own, since `min_count` entities have it in some row."""
    if isinstance(column, Measured):
        return np.zeros(len(rows), bool)
    codes = factorized(rows[column.name])[0]
    return np.append(count_entities(codes, entities) >= max(min_count, 2), False)[codes]


class ValueLookup:
    """Looks in the copy for each value of a column that only one of the `real` rows has, unless it `is_shared`."""

    def __init__(self, real: pd.DataFrame, column: BaseColumn, is_shared: np.ndarray) -> None:
        self.found = np.zeros(len(real), bool)
        self._column, values = column, pd.Series(column.to_numbers(real[column.name]))
        unique = values[~is_shared].dropna().drop_duplicates(keep=False)
        self._rows, self._values = unique.index.to_numpy(), pd.Index(unique)

    def add(self, batch: pd.DataFrame) -> None:
        """Mark the real rows whose value is in this batch of the copy."""
        if len(self._values):
            positions = self._values.get_indexer(self._column.to_numbers(batch[self._column.name]))
            self.found[self._rows[positions[positions >= 0]]] = True
