"""The assets that judge a copy and publish it.

synthetic → <table>/quality → quality → approved → export, <table>/approved
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tree_assets.config.database import DatabaseConfig
from tree_assets.config.table import Table
from tree_assets.generators.options import SynthesizerOptions
from tree_assets.pipeline.graph.features import feature_options, output_folder
from tree_assets.pipeline.graph.job import Job, real_rows
from tree_assets.pipeline.graph.prediction import reported_steps
from tree_assets.pipeline.steps import Asset, Step, of_table, of_tables
from tree_assets.relational.source.description import Database


@dataclass(frozen=True)
class Judging:
    """The options that decide which real rows a copy is judged against, and how."""

    database: Database
    min_count: int
    holdout: float
    seed: int
    sensitive: dict[str, list[str]]  # by table
    given: dict[str, str] | None  # None also where a file gives the rows
    balance: Any


def sharing_assets(job: Job) -> list[Asset]:
    """List the assets after `synthetic`. Only a database has some for each table."""
    database, options, is_lone = job.database, job.options, job.database.is_lone
    thresholds = job.config.checks.with_holdout(options.holdout)
    measuring = {table: _measuring(job, table) for table in job.private}
    reporting = {"name": job.name, "thresholds": thresholds, "seed": options.random_state, "options": _shown(job)}
    exported = ("approved", "synthetic", *["schema"] * (not is_lone), *of_tables(database.order, "validated"))
    reported = ("approved", "export", *["public"] * bool(database.public), *_reported(job))
    return [
        *(_table_quality(table, step) for table, step in measuring.items() if not is_lone),
        Asset(
            "quality",
            "synthesis",
            "How like the real rows the copy is, and how much it gives away about them. Small tables are cross-fitted.",
            (*(measuring.values() if is_lone else ()), *_judging_steps(job)),
        ),
        Asset(
            "approved",
            "synthesis",
            "The gate, which passes the whole copy or none of it."
            + " An asset downstream receives it as a DataFrame." * is_lone,
            (Step("approved", "checks.approved", ("quality", "synthetic"), {"thresholds": thresholds}),),
            checks="copy" if is_lone else "database",
            thresholds=job.config.checks,
            rows="synthetic" if is_lone else None,
        ),
        *(_table_approved(job, table) for table in database.order if not is_lone),
        Asset(
            "export",
            "synthesis",
            "The approved copy and the report that it passed with, written to `share/`.",
            (
                Step("export", "results.copy", exported, {"format": job.format}),
                Step("shared_report", "results.shared_report", reported, reporting),
            ),
            to=options.to,
        ),
    ]


def report_asset(job: Job) -> Asset:
    """Declare the owner's report. It does not depend on the gate, so it is written for a blocked copy too."""
    config, reads = job.config, ["public"] * bool(job.database.public and job.config.synthesize) + ["validated"]
    thresholds = config.checks
    if config.synthesize:
        reads += ["model", "quality"] if config.synthesize.epsilon else _reported(job)
        thresholds = thresholds.with_holdout(config.synthesize.holdout)
    if isinstance(config, Table) and config.predict:
        reads += reported_steps(config.predict)
    predicted = (
        {table: output_folder(table) for table in config.predict or ()} if isinstance(config, DatabaseConfig) else None
    )
    step = Step(
        "report", "results.report", tuple(reads), {"name": job.name, "thresholds": thresholds, "predicted": predicted}
    )
    description = "`report.html` and `metrics.json`, written whether or not the copy passed its checks."
    return Asset("report", "report", description, (step,))


def _reported(job: Job) -> tuple[str, ...]:
    """Name the steps that hold the measures of the copy, and that say how each column was treated."""
    return "quality", "validated", "structures", "stand_ins", *of_tables(job.private, "fitted")


def _shown(job: Job) -> dict[str, object]:
    """List what shaped the copy, for the shared report. Of the steering it tells no value and no path."""
    options = job.options
    settings = {name: value for part in options.settings.model_dump().values() for name, value in part.items()}
    shown = {"scale": getattr(options, "scale", None), "preset": options.preset, "holdout": options.holdout}
    shown |= {name: settings[name] for name in SynthesizerOptions.model_fields if name in settings}
    shown["noise schedule's eps"] = shown.pop("eps")  # It must not be read as the ε of differential privacy.
    shown |= settings["xgboost_params"]
    shown |= {name: "set" for name in ("given", "balance") if getattr(options, name) is not None}
    return {name: value for name, value in shown.items() if isinstance(value, int | float | str)}


def _judging(job: Job, database: Database) -> Judging:
    options, sensitive = job.options, {name: job.configured.tables[name].sensitive for name in database.tables}
    min_count = options.settings.encoding.min_category_count
    return Judging(database, min_count, options.holdout, options.random_state, sensitive, **job.steering)


def _judged(tables: Iterable[str]) -> tuple[str, ...]:
    """Name the steps that hold the copy, its model, and the real rows of these tables."""
    return "synthetic", "model", *real_rows(tables)


def _measuring(job: Job, table: str) -> Step:
    database, tables, seeing = job.database.around(table), [table, *job.database.ancestors(table)], None
    if isinstance(job.config, DatabaseConfig) and database.tables[table].target:  # `utility` reads its related rows.
        listed = job.config.tables[table]
        seeing = feature_options(job.database, table, (listed and listed.predict) or None)
        database, tables = job.database, list(job.database.tables)
    reads = (*_judged(tables), of_table(table, "fitted"))
    options = {"name": table, "judging": _judging(job, database), "features": seeing}
    return Step(of_table(table, "measured"), "checks.table_quality", reads, options, job.given_file, dask=job.dask)


def _judging_steps(job: Job) -> tuple[Step, ...]:
    """Declare the steps that complete the tables' measures, of which the last is the scan."""
    database, options, file = job.database, job.options, job.given_file
    reads, judging, is_related = _judged(database.tables), _judging(job, database), not database.is_lone
    refitting: dict[str, Any] = {
        "judging": judging,
        "settings": options.settings,
        "thresholds": job.config.checks.of_attacks(),
    }
    refitting["analyses"] = job.described.analyses
    protecting = {"database": database, "min_count": judging.min_count}
    measured = (*of_tables(job.private, "measured"), *["across"] * is_related, *of_tables(database.parents, "children"))
    of_a_database = (
        Step("across", "checks.across_tables", reads, {"judging": judging, "scale": job.size.get("scale", 1)}, file),
        Step("schema", "leaks.schema", ("raw", *reads[1:]), protecting),
    )
    return (
        *(of_a_database if is_related else ()),
        Step("cross_fitted", "checks.cross_fitted", (*reads, *measured), refitting, file, n_jobs=options.n_jobs),
        Step("quality", "leaks.scanned", (*reads, "cross_fitted", *["schema"] * is_related), protecting),
    )


def _table_quality(table: str, step: Step) -> Asset:
    description = "How like the real rows the table's copy is, and how much it gives away about their subjects."
    shows = (of_table(table, "model"),)
    return Asset(of_table(table, "quality"), "synthesis", description, (step,), table=table, shows=shows)


def _table_approved(job: Job, table: str) -> Asset:
    step = Step(of_table(table, "approved"), "checks.approved_table", ("approved", "synthetic"), {"name": table})
    description = "The table's copy, once the database has passed. An asset downstream receives it as a DataFrame."
    checks = "table" if table in job.private else None
    return Asset(step.name, "synthesis", description, (step,), checks, job.config.checks, rows="synthetic", table=table)
