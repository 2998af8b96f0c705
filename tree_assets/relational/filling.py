"""Filling in the columns that follow from other tables: foreign keys, inherited columns and totals."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.fake.keys import largest_integer
from tree_assets.frames.dtypes import Dtype, taken, unboxed
from tree_assets.learning.fields import NumberField
from tree_assets.relational.context.attributes import joined_frame
from tree_assets.relational.context.relations import Total
from tree_assets.relational.model import TableModel
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import EMPTY, ORPHAN
from tree_assets.schema.kinds.numbers import Number

UnusedKeys = Callable[[str, str, int], pd.Series | None]  # It gives `count` values that a column lacks.


def fill_key(
    joins: JoinIndex, model: TableModel, key: ForeignKey, unused: UnusedKeys, rng: np.random.Generator
) -> None:
    """Write the columns of a foreign key from its parents' positions. Cells that an earlier key has filled stay."""
    frame, parent, positions = joins.frames[key.child], joins.frames[key.parent], joins.parents(key)
    # An orphan's key is that of some parent, with one column changed.
    donors = rng.integers(len(parent), size=len(frame)) if len(parent) else np.full(len(frame), EMPTY)
    orphans, filled = np.flatnonzero(positions == ORPHAN), {}
    for column in key.columns:
        is_borrowed = (positions == ORPHAN) | ((positions == EMPTY) & (column in model.never_empty))
        filled[column] = taken(
            unboxed(parent[key.reference(column)]), np.where(is_borrowed, donors, np.maximum(positions, EMPTY))
        )
    for column in reversed([name for name in key.columns if name not in frame] if len(orphans) else []):
        if (values := unused(key.parent, key.reference(column), len(orphans))) is not None:
            filled[column] = pd.concat([filled[column].drop(orphans), unboxed(values).set_axis(orphans)]).sort_index()
            break
    for column, values in filled.items():
        values = _in_dtype(values, model.dtypes[column], f"{key.child}.{column}")
        frame = frame.assign(
            **{
                column: _overlaid(values, frame[column], frame[column].notna().to_numpy(), model.dtypes[column])
                if column in frame
                else values
            }
        )
    joins.frames[key.child] = frame


def fill_inherited(joins: JoinIndex, model: TableModel, columns: Collection[str]) -> None:
    """Write these columns, which repeat an ancestor's. A row without that ancestor keeps what it has."""
    for name, source in ((name, relation.source) for name, relation in model.inherited.items() if name in columns):
        frame, dtype = joins.frames[model.name], model.dtypes[name]
        values = _in_dtype(source.series(joins, model.name), dtype, f"{model.name}.{name}")
        if name in frame:
            is_fit = values.notna().to_numpy() | model.schema.column(name).nullable
            values = _overlaid(frame[name], values, is_fit & (joins.follow(model.name, source.path) >= 0), dtype)
        joins.frames[model.name] = frame.assign(**{name: values})


def fill_total(
    joins: JoinIndex, parent: TableModel, total: Total, partials: pd.DataFrame, rng: np.random.Generator
) -> None:
    """Write a total into the parent, and repair the numbers that its rules derive from it."""
    column, frame = total.column, joins.frames[parent.name]
    numbers = total.values(joins, partials)
    numbers = replace(column, stride=1).rounded(numbers) if isinstance(column, Number) else numbers
    joins.frames[parent.name] = frame.assign(**{column.name: column.from_numbers(numbers)})
    codec = next(iter(parent.codecs), None)
    if codec is None or not any(column.name in constraint.names for constraint in codec.constraints):
        return
    given = [] if parent.root else [attribute for attribute in parent.context if attribute.path]
    cells = codec.encode(frame.assign(**joined_frame(given, joins, parent.name)))
    cells[:, codec.field_of(column.name)] = numbers
    fixed = {column.name, *(name for names in parent.unique_sets for name in names)}
    free = {
        field.column: index
        for index, field in enumerate(codec.fields)
        if isinstance(field, NumberField) and field.column in set(codec.schema.names) - fixed
    }
    is_observed = np.tile(~np.isin(np.arange(len(codec.fields)), list(free.values())), (len(cells), 1))
    if len(broken := np.flatnonzero(~codec.holds(cells))):
        cells[broken] = codec.enforce(cells[broken], is_observed[broken], rng, strict=False)[0]
        repaired = {name: codec.column_fields[i].decode(cells[:, i]) for name, i in free.items()}  # type: ignore[union-attr]
        joins.frames[parent.name] = joins.frames[parent.name].assign(**repaired)


def _overlaid(below: pd.Series, above: pd.Series, rows: np.ndarray, dtype: Dtype) -> pd.Series:
    """One column with another's values in the masked rows."""
    parts = [part for part in (unboxed(below)[~rows], unboxed(above)[rows]) if len(part)]
    return dtype.restore(pd.concat(parts).sort_index()) if parts else below


def _in_dtype(values: pd.Series, dtype: Dtype, name: str) -> pd.Series:
    if dtype.plain.kind in "iu" and values.dtype.kind in "iuf" and (values > largest_integer(dtype.plain)).any():
        raise TreeAssetsError(
            f"Column {name} is {dtype.name}, which has no room for so many new keys. "
            "Give it a wider type, or lower `scale`."
        )
    return dtype.restore(values)
