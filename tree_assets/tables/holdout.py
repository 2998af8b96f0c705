"""The split into training rows and the holdout, against which a copy is evaluated."""

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.tables.categorical import factorized
from tree_assets.tables.frames import named
from tree_assets.tables.schema import Schema


def split_holdout(frame: pd.DataFrame, schema: Schema, fraction: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the training rows, and of those held out. The rows of one key stay on one side."""
    groups = np.arange(len(frame))
    if key := schema.repeating_key:
        codes, categories = factorized(named(frame)[key])
        groups = np.where(codes >= 0, codes, len(categories) + groups)
    sizes = np.bincount(groups)
    order = stream(seed, "holdout").permutation(len(sizes))
    wanted = round(fraction * len(frame))
    order = order[sizes[order] <= wanted]  # one key, such as a walk-in customer's, may hold half the table
    is_held_out = np.zeros(len(sizes), bool)
    is_held_out[order] = np.cumsum(sizes[order]) - sizes[order] / 2 < wanted
    return np.flatnonzero(~is_held_out[groups]), np.flatnonzero(is_held_out[groups])
