"""The assets that judge a copy and publish it, for a lone table and for a database alike.

synthetic → <table>/quality → quality → approved → export, <table>/approved
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tree_assets.config.database import DatabaseConfig
from tree_assets.config.job import SynthesizeOptions
from tree_assets.config.table import Synthesize, Table
from tree_assets.core.objects import ObjectUrl
from tree_assets.pipeline.steps import Asset, Step, of_table, of_tables
from tree_assets.quality.measures import LONE
from tree_assets.relational.databases.description import Database


@dataclass(frozen=True)
class Judging:
    """The options that decide which real rows a copy is judged against, and how."""

    database: Database | None  # None for a lone table
    min_count: int
    holdout: float
    seed: int
    target: str | None
    sensitive: list[str]
    given: dict[str, str] | None  # None also where a file gives the rows
    balance: Any


def sharing_assets(name: str, config: Table | DatabaseConfig, database: Database | None, format: str) -> list[Asset]:
    """List the assets after `synthetic`. The `database` is None for a lone table."""
    assert config.synthesize
    options, thresholds = config.synthesize, config.checks.with_holdout(config.synthesize.holdout)
    private = [table for table in database.order if table in database.private] if database else [LONE]
    measuring = {table: _measuring(table, config, database) for table in private}
    tables = list(database.order) if database else private
    reporting = {
        "name": name,
        "thresholds": thresholds,
        "seed": options.random_state,
        "options": public_options(options),
    }
    exported = ("approved", "synthetic", *["schema"] * bool(database), *of_tables(tables, "validated"))
    shown = ("approved", "quality", "export", *of_tables(private, "model" if database else "validated"))
    judging = _judging_steps(config, database, tuple(measuring.values()))
    return [
        *(_table_quality(table, step) for table, step in measuring.items() if database),
        Asset(
            "quality",
            "synthesis",
            "How like the real rows the copy is, and how much it gives away about them. Small tables are cross-fitted.",
            judging if database else (*measuring.values(), *judging),
        ),
        Asset(
            "approved",
            "synthesis",
            "The gate, which passes the whole copy or none of it."
            + " An asset downstream receives it as a DataFrame." * (not database),
            (Step("approved", "checks.approved", ("quality", "synthetic"), {"thresholds": thresholds}),),
            checks="database" if database else "copy",
            thresholds=config.checks,
            rows=None if database else "synthetic",
        ),
        *(_table_approved(table, config, table in private) for table in tables if database),
        Asset(
            "export",
            "synthesis",
            "The approved copy and the report that it passed with, written to `share/`.",
            (
                Step("export", "results.copy", exported, {"format": format}),
                Step("shared_report", "results.shared_report", shown, reporting),
            ),
            to=options.to,
        ),
    ]


def report_asset(name: str, config: Table | DatabaseConfig, database: Database | None) -> Asset:
    """Declare the owner's report. It does not depend on the gate, so it is written for a blocked copy too."""
    reads = ["public"] * bool(database and database.public) + ["validated"]
    thresholds = config.checks
    if config.synthesize:
        reads += ["quality", *of_tables(database.private if database else (), "model")]
        thresholds = thresholds.with_holdout(config.synthesize.holdout)
    if isinstance(config, Table) and config.predict:
        reads += ["predictions", "scores", *["walk_forward"] * bool(config.predict.walk_forward)]
    step = Step("report", "results.report", tuple(reads), {"name": name, "thresholds": thresholds})
    description = "`report.html` and `metrics.json`, written whether or not the copy passed its checks."
    return Asset("report", "report", description, (step,))


def given_file(options: SynthesizeOptions) -> Path | ObjectUrl | None:
    """Find the file of partial rows that steers the copy, if there is one."""
    given = getattr(options, "given", None)
    return given if isinstance(given, Path | ObjectUrl) else None


def steering(options: SynthesizeOptions) -> dict[str, Any]:
    """Give the options that steer the copy, but for a file, which a step names by itself."""
    given = None if given_file(options) else getattr(options, "given", None)
    return {"given": given, "balance": getattr(options, "balance", None)}


def public_options(options: SynthesizeOptions) -> dict[str, object]:
    """List what shaped the copy, for the shared report. Of the steering it tells no value and no path."""
    settings = {name: value for part in options.settings.model_dump().values() for name, value in part.items()}
    shown = {"scale": getattr(options, "scale", None), "preset": options.preset, "holdout": options.holdout}
    shown |= {name: settings[name] for name in Synthesize.model_fields if name in settings} | settings["xgboost_params"]
    shown |= {name: "set" for name in ("given", "balance") if getattr(options, name, None) is not None}
    return {name: value for name, value in shown.items() if isinstance(value, int | float | str)}


def _judging(config: Table | DatabaseConfig, database: Database | None) -> Judging:
    assert config.synthesize
    options = config.synthesize
    target, sensitive = (config.target, config.sensitive) if isinstance(config, Table) else (None, [])
    min_count = options.settings.encoding.min_category_count
    return Judging(database, min_count, options.holdout, options.random_state, target, sensitive, **steering(options))


def _judged(config: Table | DatabaseConfig, tables: Iterable[str]) -> tuple[str, ...]:
    """Name the steps that hold the copy, its model, and the real rows of these tables."""
    if isinstance(config, Table):
        return "synthetic", "model", *["transitions"] * bool(config.entity), "validated", "holdout", "encoded"
    return "synthetic", "model", "stand_ins", *of_tables(dict.fromkeys(tables), "raw", "validated", "subjects")


def _measuring(table: str, config: Table | DatabaseConfig, database: Database | None) -> Step:
    assert config.synthesize
    reads = _judged(config, [table, *database.ancestors(table)] if database else ())
    options = {"name": table, "judging": _judging(config, database and database.around(table))}
    reads += (of_table(table, "model"),) if database else ()
    return Step(of_table(table, "measured"), "checks.table_quality", reads, options, given_file(config.synthesize))


def _judging_steps(
    config: Table | DatabaseConfig, database: Database | None, measuring: tuple[Step, ...]
) -> tuple[Step, ...]:
    """Declare the steps that complete the tables' measures, of which the last is the scan."""
    assert config.synthesize
    options, judging = config.synthesize, _judging(config, database)
    reads, file = _judged(config, database.tables if database else ()), given_file(options)
    size = {"size": options.rows if isinstance(options, Synthesize) else options.scale}
    refitting = {"judging": judging, "settings": options.settings, "thresholds": config.checks.of_attacks(), **size}
    protecting = {"database": database, "min_count": judging.min_count}
    measured = (*(step.name for step in measuring), *["across"] * bool(database))
    scanned = (*reads, "cross_fitted", *["schema"] * bool(database))
    of_a_database = (
        Step("across", "checks.across_tables", reads, {"judging": judging, **size}, file),
        Step("schema", "leaks.schema", ("raw", *reads[1:]), protecting),
    )
    return (
        *(of_a_database if database else ()),
        Step("cross_fitted", "checks.cross_fitted", (*reads, *measured), refitting, file, n_jobs=options.n_jobs),
        Step("quality", "leaks.scanned", scanned, protecting),
    )


def _table_quality(table: str, step: Step) -> Asset:
    description = "How like the real rows the table's copy is, and how much it gives away about their subjects."
    shows = (of_table(table, "model"),)
    return Asset(of_table(table, "quality"), "synthesis", description, (step,), table=table, shows=shows)


def _table_approved(table: str, config: Table | DatabaseConfig, is_private: bool) -> Asset:
    step = Step(of_table(table, "approved"), "checks.approved_table", ("approved", "synthetic"), {"name": table})
    description = "The table's copy, once the database has passed. An asset downstream receives it as a DataFrame."
    checks = "table" if is_private else None
    return Asset(step.name, "synthesis", description, (step,), checks, config.checks, rows="synthetic", table=table)
