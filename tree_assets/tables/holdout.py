"""The split into training rows and the holdout, against which a copy is evaluated."""

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.tables.entities import entity_codes
from tree_assets.tables.schema import Schema


def split_holdout(frame: pd.DataFrame, schema: Schema, fraction: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the training rows, and of those held out. The rows of one entity stay on one side."""
    groups = entity_codes(frame, schema)
    sizes = np.bincount(groups)
    order = stream(seed, "holdout").permutation(len(sizes))
    wanted = round(fraction * len(frame))
    order = order[sizes[order] <= wanted]  # one entity, such as the walk-in customer, may hold half the table
    is_held_out = np.zeros(len(sizes), bool)
    is_held_out[order] = np.cumsum(sizes[order]) - sizes[order] / 2 < wanted
    return np.flatnonzero(~is_held_out[groups]), np.flatnonzero(is_held_out[groups])
