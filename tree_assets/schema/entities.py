"""Entities: the people, or other units, that have several rows each. Privacy counts them instead of rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from tree_assets.frames.categorical import factorized
from tree_assets.frames.columns import with_text_labels
from tree_assets.frames.linkage import link_rows, ranks_within
from tree_assets.frames.naming import TIMES, has_word
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.table import Schema

_MAX_RESPELLED = 0.05  # A name or key is still constant for an entity if it changes in this fraction of the rows.
# An entity keeps at most this multiple of the `min_category_count`-th largest one's rows, or this share of all rows.
_MAX_EXCESS, _MAX_SHARE = 5, 0.01


def entity_codes(frame: pd.DataFrame, schema: Schema) -> np.ndarray:
    """Number the entities of a table 0..m-1, in order of appearance.

    Returns
    -------
    ndarray of shape (rows,)
        The entity of each row, by the schema's key and its match keys. A row whose key is empty is a separate
        entity. So is every row if the schema has no such keys, or if the frame lacks their columns.
    """
    return link_rows(with_text_labels(frame), schema.entity, schema.match_keys)


def holder_column(name: str) -> str:
    """The name of the hidden column that says whom each cell of a joined column is about."""
    return f"(holder of {name})"


def holder_codes(frame: pd.DataFrame, names: Iterable[str]) -> dict[str, np.ndarray]:
    """For those of these columns that are about others than the rows' entities, whom each cell is about.

    A doctor's birthday stands in the joined rows of many patients, and is still one person's. So whatever stores a
    value of such a column counts these holders in the place of the entities.
    """
    return {name: frame[holder_column(name)].to_numpy() for name in names if holder_column(name) in frame}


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


def without_excess(entities: np.ndarray, min_count: int) -> np.ndarray:
    """Mask the rows to keep so that no entity has far more rows than the next largest few.

    An entity above the limit keeps a fixed random sample of its rows.
    """
    sizes = np.bincount(entities)
    ordinary = np.sort(sizes[sizes > 0])[-max(min_count, 2) :][:1].sum()
    limit = max(_MAX_EXCESS * ordinary, _MAX_SHARE * np.minimum(sizes, ordinary).sum())
    is_kept = sizes[entities] <= limit
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~is_kept))
    is_kept[rows] = ranks_within(entities[rows]) < limit
    return is_kept


def representative_rows(frame: pd.DataFrame, schema: Schema, min_count: int) -> pd.DataFrame:
    """The rows that a copy should resemble: all of them, less the excess rows of any huge entity."""
    is_kept = without_excess(entity_codes(frame, schema), min_count)
    return frame if is_kept.all() else frame[is_kept]


def history_order(frame: pd.DataFrame, schema: Schema, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows into histories: by entity, and then by `order_by` or, without it, at random.

    Returns
    -------
    order : ndarray of shape (rows,)
        The positions of the rows. Ties keep the table's order, and an empty time comes last.
    lengths : ndarray of shape (entities,)
    """
    frame, entities = with_text_labels(frame), entity_codes(frame, schema)
    keys = [schema.column(name).to_numbers(frame[name]) for name in reversed(schema.order_by)]
    return np.lexsort([*(keys or [rng.random(len(frame))]), entities]), np.bincount(entities)


def is_fixed(column: Column, series: pd.Series, lengths: np.ndarray) -> bool:
    """Whether a column is constant within each entity. `series` is sorted into histories of these `lengths`."""
    codes, is_later = factorized(series)[0], np.ones(len(series), bool)
    is_later[np.cumsum(lengths) - lengths] = False
    changes = np.count_nonzero(is_later & (codes != np.roll(codes, 1)))
    return bool(changes <= _MAX_RESPELLED * np.count_nonzero(is_later & (codes >= 0)) * isinstance(column, Invented))


def suggest_order(frame: pd.DataFrame, schema: Schema) -> list[str]:
    """Suggest the column that orders an entity's rows, as a list of one name or none.

    The candidates are the dates, and the numbers whose names suggest time. The one with the most distinct values within
    entities wins.
    """
    frame, entities = with_text_labels(frame), entity_codes(frame, schema)
    times = [column for column in schema.measured if column.kind in ("date", "datetime")]
    times += [column for column in schema.measured if has_word(column.name, f"{TIMES} visit seq sequence step")]
    distinct = {column.name: count_entities(factorized(frame[column.name])[0], entities).sum() for column in times}
    varying = [name for name, count in distinct.items() if count > entities.max() + 1]
    return [max(varying, key=distinct.__getitem__)] if varying else []


def describe_entity(frame: pd.DataFrame, schema: Schema) -> str:
    """A note that tells the user which entity was inferred, what a copy loses without histories, and what to set."""
    count = entity_codes(frame, schema).max() + 1
    if schema.match_keys:
        return (
            f"Privacy is counted by {', '.join(map(repr, schema.counted_by))}, which repeat together as if the "
            f"{len(frame):,} rows were about {count:,} people. No value that few of them have is copied, and each row "
            "of a copy is about a new person. If the rows are not about people, set `entity: []`."
        )
    key = schema.entity[0]
    order = "".join(f" and `order_by: {name}`" for name in suggest_order(frame, schema))
    return (
        f"Privacy is counted by {key!r}, a key with {count:,} values in {len(frame):,} rows. The rows of a copy are "
        "drawn one by one, so those of one key agree in the columns that it fixes, but do not follow on in time. "
        f"To keep each history, set `entity: {key}`{order}. If the rows are unrelated, set `entity: []`."
    )
