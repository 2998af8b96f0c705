"""A database's assets: a chain for each table, and those of the whole between them.

raw → <table>/validated → validated → <table>/model → model → synthetic → <table>/quality → quality → approved
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

from tree_assets.config.database import DatabaseConfig
from tree_assets.config.declared import declared_options
from tree_assets.config.project import key_prefix
from tree_assets.pipeline.graph.synthesis import public_options
from tree_assets.pipeline.steps import Asset, Step
from tree_assets.relational.databases.description import Database, describe
from tree_assets.relational.databases.options import DatabaseOptions
from tree_assets.tables.io.databases.catalog import Catalog

_FORMATS = {"duckdb": "duckdb", "files": "parquet"}  # by the source's dialect. Any other gives SQLite.


def of_table(table: str, name: str) -> str:
    """The name of one table's asset or step."""
    return f"{key_prefix(table)}/{name}"


def database_graph(name: str, config: DatabaseConfig, catalog: Catalog) -> list[Asset]:
    described = declared_options(config, catalog)
    database = describe(described, catalog.tables)
    format = config.synthesize.format or _FORMATS.get(catalog.dialect, "sqlite")
    return [
        *_source(config, catalog, database, format),
        *_synthesis(config, described, database),
        *_checks(config, database),
        *_results(name, config, database, format),
    ]


def _step(name: str, op: str, reads: tuple[str, ...], options: Mapping[str, object], **how: Any) -> Step:
    return Step(name, f"database.{op}", reads, options, **how)


def _each(tables: Any, *names: str) -> tuple[str, ...]:
    return tuple(of_table(table, name) for table in tables for name in names)


def _source(config: DatabaseConfig, catalog: Catalog, database: Database, format: str) -> list[Asset]:
    whole = {"database": database}
    counting = {"min_count": config.synthesize.settings.encoding.min_category_count, **whole}
    reading = {"source": config.source.location, "expected": catalog, **whole}
    checked = (*_each(database.tables, "raw", "validated"), *_public_step(database))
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
                _step("stand_ins", "real_values.stand_ins", _each(database.private, "raw", "validated"), whole),
                _step("profile", "source.profile", _each(database.tables, "profile"), whole),
                _step("subjects", "subjects.subjects", _each(database.tables, "raw", "validated"), counting),
                *(
                    _step(of_table(table, "subjects"), "subjects.table_subjects", ("subjects",), {"name": table})
                    for table in database.order
                ),
            ),
            checks="source",
        ),
    ]


def _public(database: Database) -> Asset:
    step = _step("public", "real_values.public", _each(database.public, "raw", "validated"), {"database": database})
    description = "The public tables are copied as they are. No table is fitted if they hold secrets."
    return Asset("public", "source", description, (step,), checks="public")


def _public_step(database: Database) -> tuple[str, ...]:
    return ("public",) if database.public else ()


def _validated(table: str, database: Database, dialect: str) -> Asset:
    raw, validated, keys = _each([table], "raw", "validated", "keys")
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
    models = (*_each(database.private, "model"), *_each(database.tables, "raw", "validated"), "stand_ins")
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
            *_each(whole, "raw", "validated"),
            *_each(counted, "keys"),
            *_each(lineage, "subjects"),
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
        shows=_each([table, *(key.parent for key in database.keys_from(table))], "validated"),
        table=table,
        side_by_side=True,
    )


def _checks(config: DatabaseConfig, database: Database) -> list[Asset]:
    options, asset = config.synthesize, partial(Asset, group="synthesis")
    judging = {"min_count": options.settings.encoding.min_category_count, "holdout": options.holdout}
    judging["seed"] = options.random_state

    def table_quality(table: str) -> Asset:
        reads = (
            "synthetic",
            "stand_ins",
            of_table(table, "model"),
            *_each([table, *database.ancestors(table)], "raw", "validated", "subjects"),
        )
        own = {"name": table, "database": database.around(table), **judging}
        step = _step(of_table(table, "quality"), "checks.table_quality", tuple(dict.fromkeys(reads)), own)
        description = "How like the real rows the table's copy is, and how much it gives away about their subjects."
        return Asset(step.name, "synthesis", description, (step,), shows=(of_table(table, "model"),), table=table)

    reads = ("synthetic", "model", "stand_ins", *_each(database.tables, "raw", "validated", "subjects"))
    measuring = _step("measured", "checks.measured", reads, {"database": database, "scale": options.scale, **judging})
    refitting = _step(
        "cross_fitted",
        "cross_fitting.quality",
        (*reads, "measured", *_each(database.private, "quality")),
        {
            "database": database,
            "settings": options.settings,
            "scale": options.scale,
            "holdout": options.holdout,
            "thresholds": config.checks.of_attacks(),
            "seed": options.random_state,
        },
        n_jobs=options.n_jobs,
    )
    protecting = {"database": database, "min_count": judging["min_count"]}
    scrubbing = Step("schema", "leaks.schema", ("raw", *reads[1:]), protecting)
    scanned = (*reads, "schema", "cross_fitted", *_each(database.private, "quality"))
    scanning = Step("quality", "leaks.database_scan", scanned, protecting)
    deciding = {"database": database, "thresholds": config.checks.with_holdout(options.holdout)}
    return [
        *(table_quality(table) for table in database.order if table in database.private),
        asset(
            "quality",
            description="Whether the copy's keys hold, how its tables go together, and what whole subjects give away.",
            steps=(measuring, refitting, scrubbing, scanning),
        ),
        asset(
            "approved",
            description="The gate. It passes the whole database, or none of it.",
            steps=(_step("approved", "checks.approved", _measures(database), deciding),),
            checks="database",
            thresholds=config.checks,
        ),
    ]


def _measures(database: Database) -> tuple[str, ...]:
    return "quality", *_each(database.private, "quality")


def _results(name: str, config: DatabaseConfig, database: Database, format: str) -> list[Asset]:
    options, shown = config.synthesize, (*_measures(database), *_each(database.tables, "validated"))
    reporting = {"name": name, "database": database, "thresholds": config.checks.with_holdout(options.holdout)}
    provenance = {"seed": options.random_state, "options": {"scale": options.scale, **public_options(options)}}
    exported = ("approved", "synthetic", "schema", *_each(database.tables, "validated"))
    return [
        *(_approved(table, config, table in database.private) for table in database.order),
        Asset(
            "export",
            "synthesis",
            "The approved copy and the report that it passed with, written to `share/`.",
            (
                _step("export", "results.copy", exported, {"database": database, "format": format}),
                _step("shared_report", "results.shared_report", ("approved", "export", *shown), reporting | provenance),
            ),
            to=options.to,
        ),
        Asset(
            "report",
            "report",
            "`report.html` and `metrics.json`, written whether or not the copy passed its checks.",
            (_step("report", "results.report", (*_public_step(database), "validated", *shown), reporting),),
        ),
    ]


def _approved(table: str, config: DatabaseConfig, is_private: bool) -> Asset:
    step = _step(of_table(table, "approved"), "checks.approved_table", ("approved", "synthetic"), {"name": table})
    description = "The table's copy, once the database has passed. An asset downstream receives it as a DataFrame."
    checks = "table" if is_private else None
    return Asset(step.name, "synthesis", description, (step,), checks, config.checks, rows="synthetic", table=table)
