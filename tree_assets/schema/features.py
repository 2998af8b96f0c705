"""The parts of a date that models use as features."""

import numpy as np

from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.times import DAY, Datetime

CALENDAR = {
    "month": lambda days: _months(days) % 12 + 1,
    "day": lambda days: np.floor(days) - _months(days).astype("datetime64[M]").astype("datetime64[D]").astype(int) + 1,
    "weekday": lambda days: (np.floor(days) + 3) % 7,
    "hour": lambda days: days % 1 * 24,
}


def local_days(column: Measured, numbers: np.ndarray) -> np.ndarray:
    """Convert the numbers of a date or datetime column to days since 1970, in local time."""
    return column.wall_clock(numbers) / DAY if isinstance(column, Datetime) else numbers


def _months(days: np.ndarray) -> np.ndarray:
    return np.floor(days).astype("datetime64[D]").astype("datetime64[M]").astype(int)
