"""Inventing the columns of a row together, so that they agree with each other and with the modelled ones.

`link_invented` finds what ties them in the source, and `invent_columns` keeps those ties in a copy.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tree_assets.tables.dtypes import unboxed
from tree_assets.tables.invention.contexts import with_contexts
from tree_assets.tables.invention.parents import with_parents
from tree_assets.tables.kinds.invented import Id, Invented, Request
from tree_assets.tables.kinds.text import RARE, Label
from tree_assets.tables.schema import Schema


def link_invented(frame: pd.DataFrame, schema: Schema, min_count: int, unlinked: Collection[str] = ()) -> Schema:
    """The schema with a parent and a context for each invented column that has them in these training rows.

    It then names categories, but only those of at least `min_count` entities. The columns in `unlinked` keep
    their own groups, as a key must whose rows are dealt distinct values.
    """
    if not schema.invented:
        return schema
    linked: dict[str, Any] = with_contexts(frame, schema, with_parents(frame, schema.invented), min_count)
    linked = {name: column for name, column in linked.items() if name not in unlinked}
    return replace(schema, columns=[linked.get(column.name, column) for column in schema.columns])


def group_numbers(schema: Schema, name: str, rows: np.ndarray, total_rows: int, seed: int) -> tuple[np.ndarray, int]:
    """The group of each of `rows` in an invented column, and about how many groups a copy of `total_rows` has."""
    column = schema.column(name)
    assert isinstance(column, Invented)
    units, total = group_numbers(schema, column.parent, rows, total_rows, seed) if column.parent else (rows, total_rows)
    return column.repeats.groups(units, total, seed), round(total / column.repeats.mean)


def invent_columns(
    schema: Schema, drawn: Mapping[str, pd.Series], rows: np.ndarray, total_rows: int, seed: int
) -> dict[str, pd.Series]:
    """Invent values for some rows of a copy.

    Parameters
    ----------
    schema : Schema
        From `link_invented`.
    drawn : mapping of str to Series
        The values of each modelled column in these rows, and for each invented one whether its cell is empty.
    rows : ndarray of shape (rows,)
        Their positions in the copy. Values do not depend on how it is batched.
    total_rows, seed : int
        The same for all batches of a copy.

    Returns
    -------
    dict of str to Series
        Each invented column, and each label with its rare values invented, in the source's dtype.
    """
    invented, keys_of, no_context = {}, {}, np.full(len(rows), -1)
    for column in schema.invented:
        groups, _ = group_numbers(schema, column.name, rows, total_rows, seed)
        context = column.context.encode(drawn[column.context.column]) if column.context else no_context
        texts = column.invent(Request(groups, context, seed, schema.people))
        invented[column.name] = column.restore(texts.mask(drawn[column.name]))
        if isinstance(column, Id) and column.context:
            keys_of[column.context.column] = groups
    for label in (column for column in schema.columns if isinstance(column, Label)):
        # A rare label that has a key is invented with it, so that the two stay one to one.
        invent = label.rare.invent if label.name in keys_of else label.invent
        rare = invent(Request(keys_of.get(label.name, rows), no_context, seed, schema.people))
        texts = unboxed(drawn[label.name]).astype("str")
        invented[label.name] = label.dtype.restore(texts.mask(texts == RARE, rare))
    return invented
