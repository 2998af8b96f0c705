"""Counting a copy's real and invented cells, on the rows as they are published and as the source has them."""

from dataclasses import replace

from tree_assets.generators.invention import InventionGenerator
from tree_assets.pipeline.ops.preparation import batches_of
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.stored_copy import copy_of
from tree_assets.pipeline.task import Task
from tree_assets.quality.cells import count_cells
from tree_assets.quality.measures import Cells, TableQuality
from tree_assets.relational.model import TableModel
from tree_assets.schema.structures.table import Structure
from tree_assets.schema.table import Schema

_CELLS_AT_ONCE = 10_000_000


def with_cells(
    task: Task, name: str, table: TableQuality, schema: Schema, structure: Structure, model: TableModel | None = None
) -> TableQuality:
    """Add the counts to a table's measures. A copy with `epsilon` has no `model` of each table."""
    if not table.quality:
        return table
    derived = {column.name for column in structure.built if column.inputs}
    derived |= {*model.inherited, *model.handed_down} if model else set()
    counted, cells = schema.kept, dict[str, Cells]()
    if model and isinstance(model.columns, InventionGenerator):
        # To count the chance matches among so few rows would tell which values are real.
        counted = [column for column in counted if column.name in model.columns.common]
        cells = dict.fromkeys(schema.names, Cells("invented", real=0.0, invented=1.0))
    holders = {part: column.name for column in structure.documents for part in column.parts}
    width = max(_CELLS_AT_ONCE // max(task.rows_of(of_table(name, "validated")), 1), 1)
    for columns in (counted[start : start + width] for start in range(0, len(counted), width)):
        stored = list(dict.fromkeys(holders.get(column.name, column.name) for column in columns))
        source, copy = batches_of(task, name, stored), copy_of(task).batches(name, stored)
        cells |= count_cells(columns, map(structure.expanded, source), map(structure.expanded, copy), derived)
    return replace(table, cells=cells)
