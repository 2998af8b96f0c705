"""A table of histories as a parent with one child.

The parent has a row for each entity: the first row of its history, with the number of its rows. The child inherits
its first row and its fixed columns from the parent, and the autoregressive generator draws the later rows.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.seeds import stream
from tree_assets.core.workers import Workers
from tree_assets.fake.repeats import Repeats
from tree_assets.generators.families import Families
from tree_assets.generators.protocol import TrainingRows
from tree_assets.generators.steering import Balance, Given
from tree_assets.learning.quantiles import winsorize
from tree_assets.relational.context.attributes import Attribute, count_name
from tree_assets.relational.context.relations import InheritedColumn
from tree_assets.relational.model import DatabaseModel, Histories, TableModel
from tree_assets.relational.source.description import ForeignKey
from tree_assets.relational.source.options import LONE, RelatedTableOptions
from tree_assets.schema.entities import history_order, is_fixed
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.fit import fit_column
from tree_assets.schema.kinds.invented import Invented
from tree_assets.schema.options import ColumnOptions
from tree_assets.schema.table import Schema

LENGTH = "(rows of the history)"  # the column that the table of first rows has besides
MIN_ENTITIES = 10  # and twice `min_category_count`
_KEY = ForeignKey(LONE, (), "(entities)", ())  # It needs no column, since rows are joined by their positions.
_SURPLUS = 1.05


def child_rows(frame: pd.DataFrame, schema: Schema, target: str | None, min_count: int, seed: int) -> TrainingRows:
    """Put the rows in order, and raise `TreeAssetsError` if they cannot be drawn as histories."""
    order, lengths = history_order(frame, schema, stream(seed, "order"))
    if len(lengths) < (least := max(MIN_ENTITIES, 2 * min_count)):
        raise TreeAssetsError(
            f"`entity` has {len(lengths):,} values, and histories need at least {least}: with fewer, a synthetic "
            "history would be a real one in disguise. If they are not private, such as cities, set `entity: []`."
        )
    fixed = [column.name for column in schema.kept if is_fixed(column, frame[column.name].iloc[order], lengths)]
    _refuse_unique_across_histories(schema, set(fixed))
    return TrainingRows(frame, schema, target, Families(order, lengths, is_ordered=True), fixed=fixed)


def parent_rows(child: TrainingRows) -> TrainingRows:
    """The first row of each history with its `LENGTH`, as a table of unrelated rows."""
    schema, families = child.schema, child.families
    assert families
    first = child.frame.iloc[families.rows[families.starts]].reset_index(drop=True).assign(**{LENGTH: families.lengths})

    def per_entity(column: Column) -> Column:
        if not isinstance(column, Invented):
            return column
        # A column that changes is invented again with the later rows.
        is_unique = column.name in schema.entity or column.declared.unique or column.name not in (child.fixed or ())
        return replace(column, repeats=Repeats.none() if is_unique else Repeats.fit(first[column.name]))

    length = fit_column(LENGTH, first[LENGTH], ColumnOptions(kind="number", min=1), None, is_target=False)
    columns = [*map(per_entity, schema.columns), length]
    unique_sets = [rule for rule in schema.unique_sets if set(schema.entity).isdisjoint(rule.names)]
    unrelated = replace(schema, columns=columns, unique_sets=unique_sets, entity=[], order_by=[], has_histories=False)
    return TrainingRows(first, unrelated, child.target)


def summarize(child: TrainingRows, entities: int, min_count: int) -> Histories:
    """Describe the histories of a source with so many `entities`, of which `child` has the training rows."""
    assert child.families and child.fixed is not None
    lengths = child.families.lengths
    longest = int(np.ceil(winsorize(lengths.astype(float), np.arange(len(lengths)), min_count).max()))
    return Histories(entities, child.fixed, float(child.families.cut_short(min_count).lengths.mean()), longest)


def as_parent_and_child(model: DatabaseModel) -> DatabaseModel:
    """The model of a table of histories as that of two tables, whose parent's rows come from `draw_parents`."""
    table, database = model.tables[LONE], model.database
    assert table.histories
    entities, fixed = table.histories.entities, table.histories.fixed
    first_row = [Attribute((_KEY,), column.name, column) for column in table.schema.kept]
    child = replace(
        table,
        rows=round(entities * table.histories.mean_length),
        relations=[
            *(InheritedColumn(LONE, source.name, source) for source in first_row if source.name in fixed),
            *table.relations,
        ],
        owner=_KEY,
        root=None,
        context=first_row,
    )
    parent = TableModel(_KEY.parent, Schema([], [], [], table.schema.people), {}, entities)
    tables = {parent.name: RelatedTableOptions(), **database.tables}
    database = replace(database, tables=tables, foreign_keys=[_KEY])
    return replace(model, database=database, tables={parent.name: parent, LONE: child})


def draw_parents(
    table: TableModel, entities: int, rows: int | None, seed: int, workers: Workers, given: Given, balance: Balance
) -> pd.DataFrame:
    """Draw the first rows of as many histories as fit into so many `rows` or, if that is None, of `entities`."""
    root, histories, count = table.root, table.histories, count_name(_KEY)
    assert root and histories
    for name in steered_columns(given, balance):
        if name in table.schema.names and name not in histories.fixed:
            raise TreeAssetsError(
                f"Column {name!r} changes within a history, so it cannot be given or balanced. "
                "Only a column that is fixed for each entity can."
            )

    def first_rows(size: float) -> pd.DataFrame:
        first = pd.concat(root.stream(int(np.ceil(size)), seed, workers, given, balance), ignore_index=True)
        keys = first[[name for name in table.schema.entity if name in first]]
        is_alone = keys.isna().all(axis=1) & bool(keys.shape[1])  # A row without a key is an entity of one row.
        # An equation with other columns can give a length that no real history comes near.
        return first.assign(**{count: first[LENGTH].clip(1, histories.max_length).mask(is_alone, 1)})

    if rows is None:
        return first_rows(entities)
    first = first_rows(_SURPLUS * rows / histories.mean_length)
    while (total := first[count].sum()) < rows:
        first = first_rows(_SURPLUS * len(first) * rows / total)
    return first.iloc[: max(np.searchsorted(first[count].cumsum(), rows, side="right"), 1)]


def steered_columns(given: Given, balance: Balance) -> list[str]:
    """The names of the columns that are given or balanced."""
    balanced = [] if balance is None else balance if isinstance(balance, Mapping) else [balance]
    named = given.keys() if isinstance(given, Mapping | pd.DataFrame | pd.Series) else []
    return [str(name) for name in (*named, *balanced)]


def _refuse_unique_across_histories(schema: Schema, fixed: set[str]) -> None:
    sets = {f"{column.name}: unique": [column.name] for column in schema.modelled if column.declared.unique}
    sets |= {rule.text: rule.names for rule in schema.unique_sets}
    modelled = {column.name for column in schema.modelled}
    for text, names in sets.items():
        is_within_one = set(schema.entity) <= set(names) <= modelled | fixed
        if not (is_within_one or fixed >= set(names)):
            raise TreeAssetsError(
                f"`{text}` cannot be kept in histories, each of which is drawn by itself. Name the entity among "
                "its columns and no other key, give the column `kind: id`, or remove it."
            )
