"""A table's assets, in an order in which they can run. This is data: nothing here reads a row or loads a model."""

from tree_assets.config.table import Table
from tree_assets.pipeline.graph.prediction import prediction_assets
from tree_assets.pipeline.graph.sharing import report_asset
from tree_assets.pipeline.graph.source import source_assets
from tree_assets.pipeline.graph.synthesis import synthesis_assets
from tree_assets.pipeline.steps import Asset


def table_graph(name: str, table: Table) -> list[Asset]:
    return [
        *source_assets(table),
        *(synthesis_assets(name, table, table.synthesize) if table.synthesize else ()),
        *(prediction_assets(table, table.predict) if table.predict else ()),
        report_asset(name, table, None),
    ]
