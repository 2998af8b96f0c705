"""The ranges in which each region's postal codes lie."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.tables.fake.shuffle import hashed_integers, weighted_choices

_CODES_PER_RANGE = 100


@dataclass(frozen=True)
class CodeRanges:
    """Ranges of codes. Each end is the mean of several real codes, so it is inside the real range and is no one's."""

    regions: list[int]
    lows: list[int]
    highs: list[int]
    weights: list[int]

    @classmethod
    def fit(cls, codes: np.ndarray, regions: np.ndarray, min_count: int) -> Self:
        """A range for each run of codes, in their order, that have one region. `regions` is -1 where it is unknown."""
        pairs = pd.DataFrame({"code": codes, "region": regions}).drop_duplicates().sort_values("code")
        runs = pairs.groupby((pairs["region"].diff() != 0).cumsum())
        ranges = [
            (int(run["region"].iloc[0]), round(part[:min_count].mean()), round(part[-min_count:].mean()), len(part))
            for _, run in runs
            if len(run) >= min_count
            for part in np.array_split(run["code"].to_numpy(), max(len(run) // max(_CODES_PER_RANGE, min_count), 1))
        ]
        return cls(*([part[i] for part in ranges] for i in range(4)))

    def codes(self, groups: np.ndarray, regions: np.ndarray, seed: int) -> np.ndarray:
        """A code for each group, in a range of its region. A region without one gets a code from any."""
        chosen = weighted_choices(groups, self.weights, seed, "range")
        for region in np.intersect1d(regions, self.regions):
            own, rows = np.flatnonzero(np.equal(self.regions, region)), regions == region
            chosen[rows] = own[weighted_choices(groups[rows], np.take(self.weights, own).tolist(), seed, "range")]
        lows, highs = np.take(self.lows, chosen), np.take(self.highs, chosen)
        return lows + hashed_integers(groups, 2**62, seed, "postcode") % (highs - lows + 1)
