"""A table's assets, in an order in which they can run. This is data: nothing here reads a row or loads a model."""

from tree_assets.config.table import Table
from tree_assets.pipeline.graph.prediction import prediction_assets
from tree_assets.pipeline.graph.source import source_assets
from tree_assets.pipeline.graph.synthesis import synthesis_assets
from tree_assets.pipeline.steps import Asset, Step


def table_graph(name: str, table: Table) -> list[Asset]:
    return [
        *source_assets(table),
        *(synthesis_assets(name, table, table.synthesize) if table.synthesize else ()),
        *(prediction_assets(table, table.predict) if table.predict else ()),
        _report(name, table),
    ]


def _report(name: str, table: Table) -> Asset:
    reads = ("validated", *["quality"] * bool(table.synthesize), *["predictions", "scores"] * bool(table.predict))
    reads += ("walk_forward",) * bool(table.predict and table.predict.walk_forward)
    thresholds = table.checks.with_holdout(table.synthesize.holdout) if table.synthesize else table.checks
    step = Step("report", "results.report", reads, {"table": name, "thresholds": thresholds})
    description = "`report.html` and `metrics.json`, written whether or not the copy passed its checks."
    return Asset("report", "report", description, (step,))
