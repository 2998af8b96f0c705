"""Whether a copy's keys hold, and how many children its parents have. It keeps 8 bytes for each key that it reads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from tree_assets.frames.categorical import NO_KEY, key_hashes, positions_among, sorted_hashes
from tree_assets.quality.estimates import Estimate, kolmogorov_moments, rate_limit
from tree_assets.quality.measures import Children
from tree_assets.relational.source.description import ForeignKey

MIN_PARENTS = 20  # for their counts of children to be a distribution
_MAX_PARENTS = 1_000_000  # They are in the order of their hashes, so the first are a sample.


@dataclass(frozen=True)
class KeyUse:
    """How the rows of a table use a foreign key."""

    counts: np.ndarray  # (parents,), of their children
    empty: int
    orphans: int

    @classmethod
    def of(cls, key: ForeignKey, children: Iterable[pd.DataFrame], parents: Iterable[pd.DataFrame]) -> Self:
        known = _sorted_hashes(parents, key.references)
        counts, empty, orphans = np.zeros(len(known), np.int64), 0, 0
        for batch in children:
            hashes = key_hashes(batch, key.columns)
            positions = positions_among(hashes, known)
            np.add.at(counts, positions[positions >= 0], 1)
            empty += int((hashes == NO_KEY).sum())
            orphans += int(((positions < 0) & (hashes != NO_KEY)).sum())
        return cls(counts, empty, orphans)

    @property
    def rows(self) -> int:
        return int(self.counts.sum()) + self.empty + self.orphans

    @property
    def summary(self) -> Children:
        parents = max(len(self.counts), 1)
        mean, childless = self.counts.sum() / parents, (self.counts == 0).sum() / parents
        return Children(float(mean), float(childless), self.empty / max(self.rows, 1), self.orphans)


def repeated_keys(batches: Iterable[pd.DataFrame], columns: Sequence[str], is_primary: bool) -> int:
    """The rows that repeat an earlier one's key, and those in which a primary key is empty."""
    hashes = _sorted_hashes(batches, columns)
    filled = hashes[np.searchsorted(hashes, NO_KEY, "right") :]
    return int((filled[1:] == filled[:-1]).sum()) + (len(hashes) - len(filled)) * is_primary


def excess_orphans(real: KeyUse, copy: KeyUse, rng: np.random.Generator) -> int:
    """The copy's orphans, less as many as the source's rate would give. Where the source has none, that is all."""
    if not (real.orphans and copy.orphans):
        return copy.orphans
    # Orphans come in families, so twice the limit for independent rows is allowed.
    allowed = 2 * rate_limit(real.orphans, real.rows, copy.rows, rng) * copy.rows
    return max(copy.orphans - int(allowed), 0)


def cardinality(real: KeyUse, copy: KeyUse, is_rescaled: bool, rng: np.random.Generator) -> Estimate | None:
    """The Kolmogorov-Smirnov distance between the counts of children.

    At another scale, a parent such as a product has more or fewer children by design. With `is_rescaled`, the side
    that has more is thinned at random to the other's mean.
    """
    sides = [real.counts[:_MAX_PARENTS], copy.counts[:_MAX_PARENTS]]
    if min(map(len, sides)) < MIN_PARENTS:
        return None
    if is_rescaled and (lower := min(side.mean() for side in sides)):
        sides = [rng.binomial(side, lower / side.mean()) for side in sides]
    error, bias = kolmogorov_moments(*map(len, sides))
    return Estimate(float(ks_2samp(*sides, method="asymp").statistic), error, bias=bias)


def _sorted_hashes(batches: Iterable[pd.DataFrame], columns: Sequence[str]) -> np.ndarray:
    return sorted_hashes(key_hashes(batch, columns) for batch in batches)
