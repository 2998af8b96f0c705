"""How much wider an interval must be for a date that lies ahead of the training rows.

The rows of one period share an error, which no number of rows averages away. It grows with the lead, the time since
the last date that the model has seen, as a random walk does or, if the model follows a fitted line, as the error of a
slope does. Its size is measured on the held-out dates.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from tree_assets.ensemble.binned import Binned
from tree_assets.schema.kinds.catalogue import MeasuredColumn

_PERIODS = 3  # The dates that one fold holds out are cut into this many periods.


@dataclass(frozen=True)
class Drift:
    clock: MeasuredColumn | None
    origin: float  # the last time of the training rows
    reach: float  # the longest lead among the held-out rows. A row without a time is taken to lie so far ahead
    variance: float  # that drift adds at that lead, in units of the scores
    power: int  # of the lead, to which that variance is proportional
    folds: int  # that it was measured on

    def widened(self, scores: np.ndarray, times: np.ndarray, coverage: float) -> np.ndarray:
        """From the least and the greatest score (1, 2), to those (rows, 2) of rows at these times."""
        leads = np.maximum(np.nan_to_num((times - self.origin) / self.reach, nan=1), 0)[:, None]
        added = stats.t.ppf((1 + coverage) / 2, self.folds + 1) ** 2 * self.variance * leads**self.power
        return np.sqrt(scores**2 + added) * [-1, 1]


def fit_drift(binned: Binned, scores: np.ndarray, times: np.ndarray, origins: np.ndarray) -> Drift | None:
    """Learn from the held-out rows' scores and times, and the last time that each one's model was trained on."""
    rows = pd.DataFrame({"score": scores, "origin": origins, "lead": times - origins}).query("lead > 0")
    if not len(rows) or binned.train.times is None:
        return None
    power = 2 if binned.response.trend and binned.response.trend.is_fitted else 1
    reach = float(rows["lead"].max())
    rows["lead"] /= reach
    periods = rows.groupby([rows["origin"], np.ceil(rows["lead"] * _PERIODS)])
    shared = periods["score"].mean() ** 2 - (periods["score"].var() / periods.size()).fillna(0)
    variance = max(float(shared.sum() / (periods["lead"].mean() ** power).sum()), 0)
    return Drift(binned.clock, float(np.nanmax(binned.train.times)), reach, variance, power, rows["origin"].nunique())
