"""Filling in the columns that follow from other tables: foreign keys, inherited columns and totals."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.frames.dtypes import Dtype, taken, unboxed
from tree_assets.learning.fields import NumberField
from tree_assets.relational.context.attributes import joined_frame
from tree_assets.relational.context.totals import Total
from tree_assets.relational.model import TableModel
from tree_assets.relational.plan import BatchPlan
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import EMPTY, ORPHAN
from tree_assets.schema.kinds.numbers import Number

_MAX_GENERATIONS = 200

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
    sources = {name: relation.source for name, relation in (model.inherited | model.handed_down).items()}
    for name, source in ((name, source) for name, source in sources.items() if name in columns):
        frame, dtype = joins.frames[model.name], model.dtypes[name]
        values = _in_dtype(source.series(joins, model.name), dtype, f"{model.name}.{name}")
        if name in frame:
            is_fit = values.notna().to_numpy() | model.schema.column(name).nullable
            values = _overlaid(frame[name], values, is_fit & (joins.follow(model.name, source.path) >= 0), dtype)
        joins.frames[model.name] = frame.assign(**{name: values})


def hand_down(joins: JoinIndex, model: TableModel) -> None:
    """Write the columns that repeat a parent's in the same table, one generation after another."""
    for _ in range(_MAX_GENERATIONS):
        if not (changing := [name for name, rule in model.handed_down.items() if rule.violated(joins).any()]):
            break
        fill_inherited(joins, model, changing)


class BatchTotals:
    """Keeps the totals of a batch up to date as its `tables` are drawn, in that order.

    Attributes
    ----------
    merged : dict of str to DataFrame
        The partial aggregates of each shared table's totals, with the `earlier` ones of the batches before.
    """

    def __init__(
        self,
        joins: JoinIndex,
        plan: BatchPlan,
        tables: list[TableModel],
        earlier: Mapping[str, pd.DataFrame],
        rng: np.random.Generator,
    ) -> None:
        self._joins, self._plan, self._tables, self._earlier, self._rng = joins, plan, tables, earlier, rng
        self._turns, self.merged = {table.name: turn for turn, table in enumerate(tables)}, dict[str, pd.DataFrame]()
        self._totals = [
            total for total in plan.model.totals if not self._turns.keys().isdisjoint([total.key.child, total.table])
        ]
        self._deferred = {key for table in tables for key in table.deferred_foreign_keys}

    def settle(self, table: str | None) -> None:
        """Fill the totals that the table which was drawn last completes or, without one, all of them."""
        if table is not None:
            for total in self._totals:
                last = max(total.key.child, total.table, key=lambda name: self._turns.get(name, -1))
                if last == table and self._deferred.isdisjoint((*total.path, total.holder)):
                    self._fill(total)
            return
        # A total may be inherited by another child, which may be summed up in turn.
        for _ in range(2 * bool(self._totals or any(model.handed_down for model in self._tables))):
            for total in self._totals:
                self._fill(total)
            for model in self._tables:
                fill_inherited(self._joins, model, model.inherited)

    def _fill(self, total: Total) -> None:
        partials = total.partials(self._joins, self._earlier.get(total.text))
        if total.table in self._plan.shared:
            self.merged[total.text] = partials
        _fill_total(self._joins, self._plan.model.tables[total.table], total, partials, self._rng)


def _fill_total(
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
    are_numbers = dtype.plain.kind in "iu" and values.dtype.kind in "iuf" and values.count()
    if are_numbers and int(values.max()) > np.iinfo(getattr(dtype.plain, "numpy_dtype", dtype.plain)).max:
        raise TreeAssetsError(
            f"Column {name} is {dtype.name}, which has no room for so many new keys. "
            "Give it a wider type, or lower `scale`."
        )
    return dtype.restore(values)
