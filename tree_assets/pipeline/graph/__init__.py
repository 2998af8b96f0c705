"""A job's assets, in an order in which they can run. This is data: nothing here reads a row or loads a model.

A lone table is a database of one table, whose assets and steps have no prefix. So both have one graph:

raw → <table>/validated → validated → <table>/model → model → synthetic → <table>/quality → quality → approved → export

They differ in how the source is read, and in that a lone table's fit is stored as a chain of assets.
"""

from tree_assets.config.database import DatabaseConfig
from tree_assets.config.table import Table
from tree_assets.io.databases.catalog import Catalog
from tree_assets.pipeline.graph.features import related_prediction_assets
from tree_assets.pipeline.graph.job import Job
from tree_assets.pipeline.graph.prediction import prediction_assets
from tree_assets.pipeline.graph.private import private_assets
from tree_assets.pipeline.graph.sharing import report_asset, sharing_assets
from tree_assets.pipeline.graph.source import database_assets, table_assets
from tree_assets.pipeline.graph.synthesis import imputed_asset, synthesis_assets
from tree_assets.pipeline.steps import Asset
from tree_assets.relational.source.options import LONE, DatabaseOptions

_FORMATS = {"duckdb": "duckdb", "files": "parquet"}  # by the source's dialect. Any other gives SQLite.


def table_graph(name: str, table: Table) -> list[Asset]:
    described = DatabaseOptions.of_table(table, table.target, table.sensitive, table.analyses)
    job = Job(name, table, described, [LONE], table.synthesize.format if table.synthesize else "")
    return [
        *table_assets(job, table),
        *(_copy_assets(job) if table.synthesize else ()),
        *([imputed_asset(job)] if table.synthesize and table.synthesize.impute else ()),
        *_prediction_assets(job, table),
        report_asset(job),
    ]


def database_graph(name: str, config: DatabaseConfig, catalog: Catalog, described: DatabaseOptions) -> list[Asset]:
    format = (config.synthesize.format or _FORMATS.get(catalog.dialect, "sqlite")) if config.synthesize else ""
    job = Job(name, config, described, list(catalog.tables), format)
    predicted = (config.predict or {}).items()
    return [
        *database_assets(job, config, catalog),
        *(_copy_assets(job) if config.synthesize else ()),
        *(asset for table, options in predicted for asset in related_prediction_assets(job, table, options)),
        report_asset(job),
    ]


def _prediction_assets(job: Job, table: Table) -> list[Asset]:
    if not (table.predict and table.target):
        return []
    if table.predict.lags:
        return related_prediction_assets(job, LONE, table.predict)
    return prediction_assets(table.target, table.predict, table.checks)


def _copy_assets(job: Job) -> list[Asset]:
    return private_assets(job) if job.options.epsilon else [*synthesis_assets(job), *sharing_assets(job)]
