"""Which row each private row belongs to. The curator counts by this, and a run checks it before it spends budget."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.generators.private import cells
from tree_assets.generators.private.plan import ENTITIES, Plan
from tree_assets.schema.keys import Key

NOBODY = -1


def check_ownership(plan: Plan, frames: Mapping[str, pd.DataFrame]) -> None:
    """Raise if a key that children refer to repeats, or if the keys of a row lead to different ancestors."""
    find_parents(plan, frames, is_strict=True)


def find_parents(plan: Plan, frames: Mapping[str, pd.DataFrame], is_strict: bool = False) -> dict[str, np.ndarray]:
    """For each row of each child table, the position of its owner, or `NOBODY`.

    A row belongs to nobody if its owner does, or if its key to an ancestor is filled and names another row than the
    owner leads to. With `is_strict`, such a key raises.
    """
    parents: dict[str, np.ndarray] = {}
    for name, table in plan.tables.items():
        if not table.owner or table.owner.parent == ENTITIES:
            continue
        rows, _ = _named_rows(frames, name, table.owner)
        above = {table.owner.parent: rows}
        for ancestor, following in zip(plan.lineage(name)[1:], plan.lineage(name)[2:], strict=False):
            above[following] = np.r_[parents[ancestor], NOBODY][above[ancestor]]
        is_owned = above[plan.subject.name] != NOBODY
        for key in table.inherited:
            named, is_filled = _named_rows(frames, name, key)
            differs = is_owned & is_filled & (named != above[key.parent])
            if is_strict and differs.any():
                raise TreeAssetsError(
                    f"With `epsilon`, each row must belong to one subject. In {differs.sum():,} rows of {name!r}, "
                    f"{key.columns[0]!r} names another row of {key.parent!r} than {table.owner.columns[0]!r} leads to. "
                    f"Leave {table.owner.parent!r} or {name!r} out of the copy, or take out the key that does not name "
                    "the person whom these rows are about."
                )
            is_owned &= ~differs
        parents[name] = np.where(is_owned, rows, NOBODY)
    return parents


def _named_rows(frames: Mapping[str, pd.DataFrame], table: str, key: Key) -> tuple[np.ndarray, np.ndarray]:
    """The row of the parent that the key names in each row of the table, and a mask of the keys that are filled."""
    known, keys = cells.identities(frames[key.parent], key.references), cells.identities(frames[table], key.columns)
    rows = {text: row for row, text in enumerate(known) if text is not None}
    if len(rows) < pd.notna(known).sum():  # One subject could then take over the rows of another.
        raise TreeAssetsError(
            f"The key {key.parent}({', '.join(key.references)}) repeats, so it is not clear whose its children are. "
            "With `epsilon`, it must not. Spaces around a key and zeros after its last decimal do not count."
        )
    return np.array([rows.get(text, NOBODY) for text in keys], np.int64), pd.notna(keys)
