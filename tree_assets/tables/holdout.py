"""Setting real rows aside, to judge a copy by."""

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.tables.categorical import factorized
from tree_assets.tables.frames import named
from tree_assets.tables.schema import Schema


def split_holdout(frame: pd.DataFrame, schema: Schema, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the training rows, and of those held out. The rows of one key stay on one side."""
    groups = np.arange(len(frame))
    if key := schema.repeating_key:
        codes, levels = factorized(named(frame)[key])
        groups = np.where(codes >= 0, codes, len(levels) + groups)
    sizes = np.bincount(groups)
    order = stream(seed, "holdout").permutation(len(sizes))
    wanted = round(share * len(frame))
    order = order[sizes[order] <= wanted]  # one key, such as a walk-in customer's, may hold half the table
    held = np.zeros(len(sizes), bool)
    held[order] = np.cumsum(sizes[order]) - sizes[order] / 2 < wanted
    return np.flatnonzero(~held[groups]), np.flatnonzero(held[groups])
