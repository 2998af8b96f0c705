"""Which rows of a database are held out, so that a copy can be compared with rows that it never learned."""

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.relational.databases.join_index import MIN_SUBJECTS, JoinIndex


def is_held_out(joins: JoinIndex, name: str, fraction: float, seed: int) -> np.ndarray:
    """Mask a table's held-out rows, which are all the rows of about `fraction` of the subjects.

    A subject's lot depends only on the seed and on their home table, so the fit of each table finds the same split.
    """
    subjects, lots = joins.all_subjects[name], [np.zeros(0, bool)]
    if joins.database.tables[name].public:
        return np.zeros(len(subjects.codes), bool)
    for home, count in subjects.homes:
        held_out = min(round(fraction * count), count - MIN_SUBJECTS)
        lots.append(stream(seed, "holdout", home).permutation(count) < held_out)
    return np.concatenate(lots)[subjects.codes]
