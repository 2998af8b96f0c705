"""What the copy holds word for word: whole training rows, and real keys or personal values."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from tree_assets.quality.hashes import EMPTY, HashCounts, row_hashes, text_hashes
from tree_assets.quality.margins import rate_limit
from tree_assets.quality.measures import MatchRate
from tree_assets.tables.kinds.base import BaseColumn


class RowMatches:
    """Counts the copy's rows that equal a training row in every modelled column. New keys do not disguise one."""

    def __init__(self, train: pd.DataFrame, columns: Sequence[BaseColumn]) -> None:
        self._hashed = partial(row_hashes, columns=columns)
        self._train = HashCounts.from_frames(self._hashed, [train])
        self.rows = self._found = 0

    def add(self, batch: pd.DataFrame) -> None:
        self.rows += len(batch)
        self._found += self._train.count(self._hashed(batch))

    def result(self, members: pd.DataFrame, nonmembers: pd.DataFrame, rng: np.random.Generator) -> MatchRate:
        """The rate in the copy, beside that in samples of the training rows and of the held-out rows, if any."""
        duplicates = self._train.count(self._hashed(members), at_least=2)
        matches = self._train.count(self._hashed(nonmembers))
        # Duplicates among the training rows estimate the same rate. They come in pairs, so each counts for a half.
        limit = rate_limit(matches + duplicates / 2, len(nonmembers) + len(members) / 2, self.rows, rng)
        if not len(nonmembers):
            return MatchRate(self._found / self.rows, duplicates / len(members), limit)
        limit = min(limit, rate_limit(matches, len(nonmembers), self.rows, rng))
        return MatchRate(self._found / self.rows, matches / len(nonmembers), limit)


class IdentityMatches:
    """Counts, for each invented column, the copy's cells that hold a value of the real column."""

    def __init__(self, real: Sequence[pd.DataFrame], names: Sequence[str]) -> None:
        self._real = {name: HashCounts.from_frames(partial(_filled, name=name), real) for name in names}
        self.found = dict.fromkeys(names, 0)

    def add(self, batch: pd.DataFrame) -> None:
        for name, real in self._real.items():
            self.found[name] += real.count(_filled(batch, name))


def _filled(rows: pd.DataFrame, name: str) -> np.ndarray:
    hashes = text_hashes(rows[name])
    return hashes[hashes != EMPTY]
