"""The files that people read: the copy, the reports and the metrics."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from tree_assets.pipeline.ops.source import schema_of
from tree_assets.pipeline.publish import OUTPUT
from tree_assets.pipeline.task import Task
from tree_assets.quality.checks.copy import check_copy
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import as_metrics
from tree_assets.quality.measures import Quality
from tree_assets.quality.report import render_report
from tree_assets.quality.report.provenance import Provenance
from tree_assets.quality.scores import Scores, ScoresByFold
from tree_assets.store import file_digest, files_in
from tree_assets.tables.io.write import write_table
from tree_assets.tables.schema import Schema


def copy(task: Task, suffix: str) -> Schema:
    """Write the copy, and return what sending it to a database needs, so that a version keeps no source rows."""
    schema = schema_of(task)
    write_table(task.batches("synthetic"), task.output(f"share/synthetic.{suffix}"), schema)
    task.metadata.rows = task.rows_of("synthetic")
    return schema


def shared_report(task: Task, table: str, seed: int, options: dict[str, Any]) -> None:
    """The report in `share/`, which names the exported copy by its hash and says nothing of the predictions."""
    verdicts, treatments = task.metadata_of("approved").verdicts, task.metadata_of("validated").treatments
    (file,) = files_in(task.inputs["export"][0].folder / OUTPUT)
    provenance = Provenance({file.name: file_digest(file)}, version("tree-assets"), datetime.now(UTC), seed, options)
    quality = task.read("quality", Quality)
    page = render_report(table, verdicts, treatments=treatments, quality=quality, provenance=provenance)
    task.output("share/report.html").write_text(page, encoding="utf-8")


def report(task: Task, table: str, thresholds: Thresholds) -> None:
    source = task.metadata_of("validated")
    verdicts, parts = source.verdicts, dict[str, Any]()
    metrics: dict[str, Any] = {"table": table, "rows": source.rows}
    if "quality" in task.inputs:
        parts["quality"] = quality = task.read("quality", Quality)
        verdicts += check_copy(quality, thresholds)
        metrics["synthetic"] = {"rows": quality.rows, **quality.headline}
    if "scores" in task.inputs:
        from tree_assets.ensemble.steps import Evaluation

        evaluation = task.read("predictions", Evaluation)
        parts["scores"] = scores = task.read("scores", Scores)
        parts["training"] = evaluation.summary
        verdicts += task.metadata_of("scores").verdicts
        metrics["predictions"] = scores.as_json() | {"warnings": evaluation.summary["warnings"]}
        if interval := evaluation.summary.get("interval"):
            metrics["predictions"]["interval"] = interval
    if "walk_forward" in task.inputs:
        parts["by_fold"] = by_fold = task.read("walk_forward", ScoresByFold)
        metrics["walk_forward"] = asdict(by_fold)
    metrics |= as_metrics(verdicts)
    page = render_report(table, verdicts, treatments=source.treatments, **parts)
    task.output("report.html").write_text(page, encoding="utf-8")
    task.output("metrics.json").write_text(json.dumps(metrics, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
