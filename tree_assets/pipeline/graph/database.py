"""A database's assets: a chain for each table, and those of the whole between them.

raw → <table>/validated → validated → <table>/model → model → synthetic → <table>/quality → quality → approved
"""

from collections.abc import Mapping
from typing import Any

from tree_assets.config.database import DatabaseConfig, declared_options
from tree_assets.pipeline.graph.sharing import report_asset, sharing_assets
from tree_assets.pipeline.steps import Asset, Step, of_table, of_tables
from tree_assets.relational.databases.description import Database, describe
from tree_assets.relational.databases.options import DatabaseOptions
from tree_assets.tables.io.databases.catalog import Catalog

_FORMATS = {"duckdb": "duckdb", "files": "parquet"}  # by the source's dialect. Any other gives SQLite.


def database_graph(name: str, config: DatabaseConfig, catalog: Catalog) -> list[Asset]:
    described = declared_options(config, catalog)
    database = describe(described, catalog.tables)
    format = config.synthesize.format or _FORMATS.get(catalog.dialect, "sqlite")
    return [
        *_source(config, catalog, database, format),
        *_synthesis(config, described, database),
        *sharing_assets(name, config, database, format),
        report_asset(name, config, database),
    ]


def _step(name: str, op: str, reads: tuple[str, ...], options: Mapping[str, object], **how: Any) -> Step:
    return Step(name, f"database.{op}", reads, options, **how)


def _source(config: DatabaseConfig, catalog: Catalog, database: Database, format: str) -> list[Asset]:
    whole = {"database": database}
    counting = {"min_count": config.synthesize.settings.encoding.min_category_count, **whole}
    reading = {"source": config.source.location, "expected": catalog, **whole}
    checked = (*of_tables(database.tables, "raw", "validated"), *_public_step(database))
    sending = {"to": config.synthesize.to, "format": format, **whole}
    return [
        Asset(
            "raw",
            "source",
            "The source's tables and schema, as they were at one moment.",
            (
                _step("raw", "source.raw", (), reading, always=True),
                _step("keys", "source.keys", ("raw",), whole, guard=True),
                _step("destination", "source.destination", ("raw",), sending, always=True, guard=True),
            ),
        ),
        *(_validated(table, database, catalog.dialect) for table in database.order),
        *([_public(database)] if database.public else []),
        Asset(
            "validated",
            "source",
            "The source obeys its keys and rules. No table is fitted unless it does.",
            (
                _step("validated", "source.validated", checked, whole),
                _step("stand_ins", "real_values.stand_ins", of_tables(database.private, "raw", "validated"), whole),
                _step("profile", "source.profile", of_tables(database.tables, "profile"), whole),
                _step("subjects", "subjects.subjects", of_tables(database.tables, "raw", "validated"), counting),
                *(
                    _step(of_table(table, "subjects"), "subjects.table_subjects", ("subjects",), {"name": table})
                    for table in database.order
                ),
            ),
            checks="source",
        ),
    ]


def _public(database: Database) -> Asset:
    step = _step("public", "real_values.public", of_tables(database.public, "raw", "validated"), {"database": database})
    description = "The public tables are copied as they are. No table is fitted if they hold secrets."
    return Asset("public", "source", description, (step,), checks="public")


def _public_step(database: Database) -> tuple[str, ...]:
    return ("public",) if database.public else ()


def _validated(table: str, database: Database, dialect: str) -> Asset:
    raw, validated, keys = of_tables([table], "raw", "validated", "keys")
    own = {"name": table, "database": database.around(table), "dialect": dialect}
    # The first step runs after any change to the source. Its result is the same unless this table has changed.
    steps = (
        _step(raw, "source.table", ("raw",), {"name": table}, guard=True),
        _step(validated, "source.validated_table", (raw,), own),
        _step(keys, "source.columns", (raw,), {"name": table, "kept": database.foreign_columns(table)}),
        _step(of_table(table, "profile"), "source.table_profile", (raw, validated), {"name": table}),
    )
    description = "The table's rows, the kind of each column, and the rules that its constraints give."
    return Asset(validated, "source", description, steps, checks="source", rows=raw, table=table)


def _synthesis(config: DatabaseConfig, described: DatabaseOptions, database: Database) -> list[Asset]:
    options = config.synthesize
    how = {"n_jobs": options.n_jobs, "dask": config.compute.dask if config.compute else None}
    models = (*of_tables(database.private, "model"), *of_tables(database.tables, "raw", "validated"), "stand_ins")
    saving = {"described": described, "options": options.estimator_options}
    drawing = {"database": database, "scale": options.scale, "seed": options.random_state}
    return [
        *(_model(table, config, database, **how) for table in database.order if table in database.private),
        Asset(
            "model",
            "synthesis",
            "The tables' models together, written to `synthesizer.zip`, which `DatabaseSynthesizer.load` opens.",
            (
                _step("model", "synthesis.model", models, {"database": database}),
                _step("synthesizer", "synthesis.synthesizer", ("model", "stand_ins"), saving),
            ),
        ),
        Asset(
            "synthetic",
            "synthesis",
            "The copy, drawn in batches of whole subjects. It has not passed its checks yet.",
            (_step("synthetic", "synthesis.synthetic", ("model", "raw", "destination"), drawing, **how),),
        ),
    ]


def _model(table: str, config: DatabaseConfig, database: Database, **how: Any) -> Asset:
    options, name, reads = config.synthesize, of_table(table, "model"), database.reads(table)
    whole, counted = ([own for own in reads if (reads[own] is None) == is_whole] for is_whole in (True, False))
    lineage = dict.fromkeys([table, *database.ancestors(table)])
    fitting = {"settings": options.settings, "holdout": options.holdout, "seed": options.random_state}
    step = _step(
        name,
        "synthesis.table_model",
        (
            "validated",
            "stand_ins",
            *of_tables(whole, "raw", "validated"),
            *of_tables(counted, "keys"),
            *of_tables(lineage, "subjects"),
        ),
        {"name": table, "database": database.around(table), **fitting},
        threads=options.n_jobs_xgb,
        **how,
    )
    return Asset(
        name,
        "synthesis",
        "A model of the table's rows, given those that its foreign keys lead to.",
        (step,),
        shows=of_tables([table, *(key.parent for key in database.keys_from(table))], "validated"),
        table=table,
        side_by_side=True,
    )
