"""Which rows of a database are held out, so that a copy can be compared with rows that it never learned."""

import numpy as np
import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.relational.databases.linked import MIN_SUBJECTS, Linked


def is_held_out(linked: Linked, name: str, fraction: float, seed: int) -> np.ndarray:
    """Mask a table's held-out rows: about `fraction` of a root table's, and all that belong to those.

    It reads only the table and its ancestors, so the fit of each table finds the same split by itself.
    """
    count, rng = len(linked.frames[name]), stream(seed, "holdout", name)
    if linked.database.tables[name].public:
        return np.zeros(count, bool)
    if not (key := linked.owner(name)):
        return rng.permutation(count) < min(round(fraction * count), count - MIN_SUBJECTS)
    parents = linked.parents(key)
    inherited = is_held_out(linked, key.parent, fraction, seed)[np.maximum(parents, 0)]
    return np.where(parents >= 0, inherited, rng.random(count)[pd.factorize(linked.subjects(name))[0]] < fraction)
