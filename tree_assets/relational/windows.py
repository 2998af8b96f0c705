"""Drawing parents from a public table that is too large to hold. Each batch of a copy sees one window of its rows.

The fit saw the rows that the sample refers to, and a model that kept those would tell what single subjects chose. So
only the rows that many subjects refer to stay, each in its place, since the model knows them by that. The model tells
nothing of the other places, which are filled with rows that are chosen whatever any subject did.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tree_assets.fake.shuffle import shuffled
from tree_assets.relational.model import PublicTable
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.stored_joins import StoredJoins
from tree_assets.schema.entities import count_entities


def pinned_rows(sample: JoinIndex, name: str, positions: np.ndarray) -> np.ndarray:
    """The `positions` in the source of a public table's rows in the sample, with -1 for all but the popular ones."""
    is_popular = np.zeros(len(positions), bool)
    for key in (key for key in sample.database.keys_to(name) if key.child in sample.database.private):
        subjects = count_entities(np.maximum(sample.parents(key), -1), pd.factorize(sample.subjects(key.child))[0])
        is_popular[: len(subjects)] |= subjects >= sample.min_count
    return np.where(is_popular, positions, -1)


def read_windows(source: StoredJoins, pinned: Mapping[str, np.ndarray], number: int) -> dict[str, PublicTable]:
    """One window of each table in `pinned`. Successive ones go round all its rows, and each has their ancestors."""
    masks = {name: np.full(source.size(name), name not in pinned) for name in source.database.public}
    for name, places in pinned.items():
        masks[name][places[places >= 0]] = True
        others, count = np.flatnonzero(~masks[name]), int((places < 0).sum())
        turns = np.arange(number * count, (number + 1) * count) % max(len(others), 1)
        masks[name][others[shuffled(turns, len(others), 0, "window", name)]] = True
    masks, windows = source.with_public_ancestors(masks), {}
    for name, places in pinned.items():
        rows = np.flatnonzero(masks[name])
        order = np.pad(places, (0, len(rows) - len(places)), constant_values=-1)
        order[order < 0] = np.setdiff1d(rows, places)
        frame = source.rows(name, masks[name]).iloc[np.searchsorted(rows, order)]
        windows[name] = PublicTable.of(frame, source.database.tables[name], places)
    return windows
