"""Entities: the people, or other units, that have several rows each. Privacy counts them instead of rows."""

import numpy as np
import pandas as pd

from tree_assets.tables.categorical import factorized
from tree_assets.tables.frames import named
from tree_assets.tables.schema import Schema


def entity_codes(frame: pd.DataFrame, schema: Schema) -> np.ndarray:
    """Number the entities of a table 0..m-1, in order of appearance.

    Returns
    -------
    ndarray of shape (rows,)
        The entity of each row. A row whose key is empty is an entity of its own. So is every row if the schema has
        no entity, or if the frame is a copy that leaves the key out.
    """
    frame = named(frame)
    keys, is_empty = np.zeros(len(frame), np.int64), np.ones(len(frame), bool)
    for name in (name for name in schema.entity if name in frame):
        codes, texts = factorized(frame[name])
        keys = pd.factorize(keys * (len(texts) + 1) + codes + 1)[0]
        is_empty &= codes < 0
    return np.arange(len(frame)) if is_empty.all() else pd.factorize(np.where(is_empty, ~np.arange(len(keys)), keys))[0]


def count_entities(groups: np.ndarray, entities: np.ndarray) -> np.ndarray:
    """Count the distinct entities in each group.

    Parameters
    ----------
    groups : ndarray of shape (rows,)
        The integer code of each row's group, such as its category. Rows with a negative code are ignored.
    entities : ndarray of shape (rows,)
        From `entity_codes`, or any selection of its rows.

    Returns
    -------
    ndarray of shape (groups.max() + 1,)
    """
    groups, entities = groups[groups >= 0].astype(np.int64), entities[groups >= 0]
    span = int(entities.max(initial=0)) + 1
    return np.bincount(pd.unique(groups * span + entities) // span)


def describe_entity(frame: pd.DataFrame, schema: Schema) -> str:
    """A note that tells the user which entity was inferred, and how to overrule it."""
    count = entity_codes(frame, schema).max() + 1
    return (
        f"Privacy is counted by {schema.entity[0]!r}, a key with {count:,} values in {len(frame):,} rows. "
        "Name another column with `entity`, or set `entity: []` if the rows are unrelated."
    )
