"""The ranges in which each region's postal codes lie."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tree_assets.fake.shuffle import hashed_integers, weighted_choices

_CODES_PER_RANGE = 100


@dataclass(frozen=True)
class CodeRanges:
    """Ranges of postal codes. Each end is the mean of several real codes, so that it reveals nobody's."""

    regions: list[int]
    lows: list[int]
    highs: list[int]
    weights: list[int]

    @classmethod
    def fit(cls, codes: np.ndarray, regions: np.ndarray, min_count: int) -> Self:
        """Make a range of each run of sorted codes that share a region. `regions` is -1 where it is unknown."""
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
        """Draw a code for each group from a range of its region, or from any range if the region has none."""
        chosen = weighted_choices(groups, self.weights, seed, "range")
        for region in np.intersect1d(regions, self.regions):
            ranges, rows = np.flatnonzero(np.equal(self.regions, region)), regions == region
            chosen[rows] = ranges[weighted_choices(groups[rows], np.take(self.weights, ranges).tolist(), seed, "range")]
        lows, highs = np.take(self.lows, chosen), np.take(self.highs, chosen)
        return lows + hashed_integers(groups, 2**62, seed, "postcode") % (highs - lows + 1)
