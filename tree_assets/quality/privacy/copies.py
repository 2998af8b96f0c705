"""What the copy holds word for word: whole training rows, and real keys or personal values."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from tree_assets.quality.chance import highest_share
from tree_assets.quality.hashes import EMPTY, Tally, row_hashes, text_hashes
from tree_assets.quality.measures import Copies
from tree_assets.tables.kinds.base import BaseColumn


class CopiedRows:
    """Counts the copy's rows that equal a training row in every modelled column. New keys do not disguise one."""

    def __init__(self, train: pd.DataFrame, columns: Sequence[BaseColumn]) -> None:
        self._hashed = partial(row_hashes, columns=columns)
        self._train = Tally.of(self._hashed, [train])
        self.rows = self._found = 0

    def add(self, batch: pd.DataFrame) -> None:
        self.rows += len(batch)
        self._found += self._train.count(self._hashed(batch))

    def result(self, members: pd.DataFrame, others: pd.DataFrame, rng: np.random.Generator) -> Copies:
        """Beside how often real rows do the same: some training rows, and some held-out ones, if there are any."""
        twins = self._train.count(self._hashed(members), times=2)
        matches = self._train.count(self._hashed(others))
        # Training rows that equal another tell the same rate. They come in pairs, so each counts for a half.
        allowed = highest_share(matches + twins / 2, len(others) + len(members) / 2, self.rows, rng)
        if not len(others):
            return Copies(self._found / self.rows, twins / len(members), allowed)
        allowed = min(allowed, highest_share(matches, len(others), self.rows, rng))
        return Copies(self._found / self.rows, matches / len(others), allowed)


class RealValues:
    """Counts, for each invented column, the copy's cells that hold a value of the real column."""

    def __init__(self, real: Sequence[pd.DataFrame], names: Sequence[str]) -> None:
        self._real = {name: Tally.of(partial(_filled, name=name), real) for name in names}
        self.found = dict.fromkeys(names, 0)

    def add(self, batch: pd.DataFrame) -> None:
        for name, real in self._real.items():
            self.found[name] += real.count(_filled(batch, name))


def _filled(rows: pd.DataFrame, name: str) -> np.ndarray:
    hashes = text_hashes(rows[name])
    return hashes[hashes != EMPTY]
