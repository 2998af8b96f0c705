"""The split into training rows and the holdout, against which a copy is evaluated."""

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.tables.entities import entity_codes
from tree_assets.tables.schema import Schema


def split_holdout(frame: pd.DataFrame, schema: Schema, fraction: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the training rows, and of those held out, which are all the rows of a fraction of the entities.

    An entity with more than that fraction of the rows, such as the walk-in customer, is never held out.
    """
    entities = entity_codes(frame, schema)
    sizes = np.bincount(entities)
    order = stream(seed, "holdout").permutation(len(sizes))
    order = order[sizes[order] <= round(fraction * len(frame))]
    is_held_out = np.isin(entities, order[: round(fraction * len(sizes))])
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
