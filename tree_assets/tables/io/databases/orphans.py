"""Leaving out the rows whose parent is missing, and then their children, for a destination that enforces its keys."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd

from tree_assets.tables.io.databases.catalog import SqlKey
from tree_assets.tables.keys import NO_KEY, key_hashes, positions_among

Batches = Callable[[], Iterator[pd.DataFrame]]  # Each call starts from the table's first batch.


class WithoutOrphans:
    """The tables of a copy without their orphans. Only a hash of each referenced key is held in memory."""

    def __init__(self, copy: Mapping[str, Batches], keys: Mapping[str, list[SqlKey]]) -> None:
        self.left_out: Counter[str] = Counter()
        self._copy, self._keys = copy, keys
        self._parents: dict[tuple[str, ...], np.ndarray] = {}
        referred = dict.fromkeys((key.table, *key.references) for table_keys in keys.values() for key in table_keys)
        before = None
        while before != (before := {parent: len(hashes) for parent, hashes in self._parents.items()}):
            for name, *columns in referred:
                hashes = [key_hashes(batch, columns) for batch in self.batches(name)]
                self._parents[name, *columns] = np.sort(np.concatenate([np.empty(0, np.uint64), *hashes]))

    def batches(self, name: str) -> Iterator[pd.DataFrame]:
        self.left_out[name] = 0
        for batch in self._copy[name]():
            kept = np.ones(len(batch), bool)
            for key in self._keys.get(name, ()):
                if (parents := self._parents.get((key.table, *key.references))) is not None:
                    hashes = key_hashes(batch, key.columns)
                    kept &= (hashes == NO_KEY) | (positions_among(hashes, parents) >= 0)
            self.left_out[name] += int((~kept).sum())
            yield batch[kept]
