"""The files that people read of a database: the copy, the reports and the metrics."""

import json
import re
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from tree_assets.config.project import key_prefix
from tree_assets.pipeline.graph.database import of_table
from tree_assets.pipeline.ops.database.checks import measures
from tree_assets.pipeline.ops.database.source import ValidatedTable
from tree_assets.pipeline.publish import OUTPUT
from tree_assets.pipeline.stored_copy import StoredCopy
from tree_assets.pipeline.task import Task
from tree_assets.quality.checks.database import check_database
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import Verdict, as_metrics
from tree_assets.quality.report import render_database_report
from tree_assets.quality.report.provenance import Provenance
from tree_assets.relational.databases.description import Database
from tree_assets.store import file_digest
from tree_assets.tables.io.databases.catalog import Catalog
from tree_assets.tables.io.databases.filling import write_database
from tree_assets.tables.io.write import write_table


def copy(task: Task, database: Database, format: str) -> Catalog:
    """Write the copy, and return its schema, which sending it to a database needs."""
    stored, catalog = StoredCopy(task.inputs["synthetic"][0]), task.read("schema", Catalog)
    task.metadata.rows = task.rows_of("synthetic")
    if format in ("sqlite", "duckdb"):
        task.metadata.notes = write_database(task.output(f"share/synthetic.{format}"), catalog, stored.tables)
        return catalog
    for name in database.tables:
        stem = name if re.fullmatch(r"\w[\w .-]*", name) else key_prefix(name)
        schema = task.read(of_table(name, "validated"), ValidatedTable).schema
        write_table(stored.batches(name), task.output(f"share/synthetic/{stem}.{format}"), schema)
    return catalog


def shared_report(task: Task, name: str, database: Database, thresholds: Thresholds, seed: int, options: Any) -> None:
    """The report in `share/`, which names each exported file by its hash."""
    share = task.inputs["export"][0].folder / OUTPUT / "share"
    files = {path.relative_to(share).as_posix(): file_digest(path) for path in sorted(share.rglob("*.*"))}
    provenance = Provenance(files, version("tree-assets"), datetime.now(UTC), seed, options)
    page = _page(task, name, database, thresholds, task.metadata_of("approved").verdicts, provenance)
    task.output("share/report.html").write_text(page, encoding="utf-8")


def report(task: Task, name: str, database: Database, thresholds: Thresholds) -> None:
    whole, tables = measures(task, database)
    source = [step for step in ("public", "validated") if step in task.inputs]
    verdicts = [verdict for step in source for verdict in task.metadata_of(step).verdicts]
    verdicts += check_database(whole, tables, thresholds)
    metrics = {
        "database": name,
        "subject": whole.subject,
        "synthetic": {"rows": whole.rows, **whole.headline},
        "tables": {
            table: asdict(size) | (tables[table].headline if table in tables else {})
            for table, size in whole.tables.items()
        },
        **as_metrics(verdicts),
    }
    task.output("report.html").write_text(_page(task, name, database, thresholds, verdicts, None), encoding="utf-8")
    task.output("metrics.json").write_text(json.dumps(metrics, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _page(
    task: Task,
    name: str,
    database: Database,
    thresholds: Thresholds,
    verdicts: list[Verdict],
    provenance: Provenance | None,
) -> str:
    treatments = {own: task.metadata_of(of_table(own, "validated")).treatments for own in database.private}
    return render_database_report(name, verdicts, *measures(task, database), thresholds, treatments, provenance)
