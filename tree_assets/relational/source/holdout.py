"""Which rows are held out, so that a copy can be compared with rows that it never learned."""

import numpy as np

from tree_assets.core.seeds import stream
from tree_assets.relational.source.join_index import MIN_SUBJECTS, JoinIndex
from tree_assets.relational.source.options import LONE
from tree_assets.relational.source.subjects import Subjects


def hold_out(subjects: Subjects, fraction: float, seed: int) -> np.ndarray:
    """Mask a table's held-out rows, which are all the rows of about `fraction` of the subjects.

    A subject's lot depends only on the seed and on their home table, so every table finds the same split. A dominant
    subject, such as the walk-in customer, is never held out.
    """
    chosen, start = [np.zeros(0, int)], 0
    for home, count in subjects.homes:
        # A database's table keeps enough subjects not to be tiny. A lone table is learned however small it is.
        labels, most = ((), count) if home == LONE else ((home,), max(count - MIN_SUBJECTS, 0))
        order = start + stream(seed, "holdout", *labels).permutation(count)
        chosen.append(order[~np.isin(order, subjects.dominant)][: min(round(fraction * count), most)])
        start += count
    return np.isin(subjects.codes, np.concatenate(chosen))


def is_held_out(joins: JoinIndex, name: str, fraction: float, seed: int) -> np.ndarray:
    """The same for a table of these joined rows. A public table has no held-out row."""
    return hold_out(joins.all_subjects[name], 0 if joins.database.tables[name].public else fraction, seed)
