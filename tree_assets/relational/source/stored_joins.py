"""The joins of a database whose tables are read in batches. Memory holds a few bytes for each row of one key."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import NO_KEY, key_hashes, positions_among, sorted_hashes
from tree_assets.frames.columns import ReadColumns
from tree_assets.frames.dtypes import concatenated
from tree_assets.relational.source.description import Database, ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import EMPTY, ORPHAN, with_variants

Masks = dict[str, np.ndarray]  # of some rows of each table

_HEAD_ROWS = 1_000


class StoredJoins(JoinIndex):
    """Knows the parents and the owners of all rows. Its `frames` have only the first few rows of each table.

    Parameters
    ----------
    database : Database
        With the `sizes` of these tables.
    tables : mapping of str to callable
    scratch : Path
        A private folder, in which each key's positions are kept.
    """

    def __init__(self, database: Database, tables: Mapping[str, ReadColumns], scratch: Path) -> None:
        super().__init__(database, {name: _head(next(read(None))) for name, read in tables.items()})
        self.tables, self._scratch = tables, scratch

    def parents(self, key: ForeignKey) -> np.ndarray:
        path = self._scratch / f"{self.database.foreign_keys.index(key)}.npy"
        if not path.exists():
            np.save(path, self._matched(key))
        return np.load(path)

    def counts(self, key: ForeignKey, is_counted: np.ndarray | None = None) -> np.ndarray:
        """For each row of the parent, the number of its children, or of those in a mask."""
        counts, parents = np.zeros(self.size(key.parent) - ORPHAN, np.int64), self.parents(key)
        np.add.at(counts, parents if is_counted is None else parents[is_counted], 1)
        return counts[:ORPHAN]  # The last places took the rows that have no parent.

    def referred_to(self, key: ForeignKey, children: np.ndarray) -> np.ndarray:
        """Mask the parents of the masked children."""
        is_parent = np.zeros(self.size(key.parent) - ORPHAN, bool)
        is_parent[self.parents(key)[children]] = True
        return is_parent[:ORPHAN]

    def with_public_ancestors(self, masks: Masks) -> Masks:
        """The masked rows, and the rows of public tables that they refer to, however indirectly."""
        database, masks = self.database, dict(masks)
        pending = [key for key in database.foreign_keys if key.child in masks and key.parent in database.public]
        while pending:
            key = pending.pop()
            if not masks[key.parent].all():
                is_new = self.referred_to(key, masks[key.child]) & ~masks[key.parent]
                masks[key.parent] = masks[key.parent] | is_new
                pending += database.keys_from(key.parent) if is_new.any() else []
        return masks

    def rows(self, name: str, mask: np.ndarray, columns: list[str] | None = None) -> pd.DataFrame:
        """Read the masked rows of a table."""

        def parts() -> Iterator[pd.DataFrame]:
            start = 0
            for batch in self.tables[name](columns):
                yield batch[mask[start : start + len(batch)]].reset_index(drop=True)
                start += len(batch)

        return concatenated(parts())

    def _is_small(self, name: str) -> bool:
        key = self.owner(name)
        return self.size(name) < self.min_subjects or bool(key and self._is_small(key.parent))

    def _matched(self, key: ForeignKey) -> np.ndarray:
        """What `parent_positions` gives, by the hashes of the keys."""

        def of_parents() -> Iterator[np.ndarray]:
            return (key_hashes(batch, key.references) for batch in self.tables[key.parent](list(key.references)))

        known, start = sorted_hashes(of_parents()), 0
        first = np.full(len(known) + 1, len(known), np.int32)  # the first row that has each known hash
        for hashes in of_parents():
            np.minimum.at(first, positions_among(hashes, known), np.arange(start, start + len(hashes), dtype=np.int32))
            start += len(hashes)
        first[-1], positions, start = ORPHAN, np.empty(self.size(key.child), np.int32), 0
        for batch in self.tables[key.child](self.database.key_columns(key.child)):
            hashes = key_hashes(with_variants(self.database, key.child, batch), key.columns)
            found = first[positions_among(hashes, known)]
            positions[start : start + len(batch)], start = np.where(hashes == NO_KEY, EMPTY, found), start + len(batch)
        return positions


def _head(batch: pd.DataFrame) -> pd.DataFrame:
    return batch.take(np.arange(min(len(batch), _HEAD_ROWS)))  # A slice would keep the whole batch in memory.
