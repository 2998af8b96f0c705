"""The files that people read: the copy, the reports and the metrics."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import Any

from tree_assets.io.databases.catalog import Catalog
from tree_assets.pipeline.exporting import shared_files, write_copy
from tree_assets.pipeline.ops.source import schema_of
from tree_assets.pipeline.steps import of_table
from tree_assets.pipeline.task import Task
from tree_assets.quality.checks.copy import check_copy, check_table
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.checks.verdict import as_metrics
from tree_assets.quality.measures import CopyQuality
from tree_assets.quality.report import render_report
from tree_assets.quality.report.guarantee import render_guarantee
from tree_assets.quality.report.provenance import Provenance
from tree_assets.quality.scores import Scores, ScoresByFold
from tree_assets.relational.model import DatabaseModel
from tree_assets.relational.source.options import LONE
from tree_assets.schema.table import Schema

_DESCRIBED = ("warnings", "loss", "trend", "positive_class", "features")  # what metrics.json says of the predictor


def copy(task: Task, format: str) -> Schema | Catalog:
    """Write the copy, and return what sending it to a database needs, so that a version keeps no source rows."""
    catalog = task.read("schema", Catalog) if "schema" in task.inputs else None
    write_copy(task, format, catalog, partial(schema_of, task))
    return catalog or schema_of(task)


def shared_report(task: Task, name: str, thresholds: Thresholds, seed: int, options: dict[str, Any]) -> None:
    """Write the report in `share/`, which names each exported file by its hash and says nothing of the predictions."""
    provenance = Provenance(shared_files(task), version("tree-assets"), datetime.now(UTC), seed, options)
    checked = [step for step in ("public", "approved") if step in task.inputs]
    verdicts = [verdict for step in checked for verdict in task.metadata_of(step).verdicts]
    page = render_report(name, verdicts, provenance=provenance, **_parts_on_the_copy(task, thresholds))
    task.output("share/report.html").write_text(page, encoding="utf-8")


def report(
    task: Task, name: str, thresholds: Thresholds, in_share: str = "", predicted: dict[str, str] | None = None
) -> None:
    """Write the owner's report and the metrics.

    For a blocked copy, `in_share` says what earlier runs left there. `predicted` has a folder for each such table.
    """
    source = [step for step in ("public", "validated") if step in task.inputs]
    verdicts = [verdict for step in source for verdict in task.metadata_of(step).verdicts]
    is_private = "model" in task.inputs
    parts = _parts_on_the_copy(task, thresholds) if "quality" in task.inputs and not is_private else {}
    metrics: dict[str, Any] = {"table": name, "rows": task.metadata_of("validated").rows}
    metrics = {"database": name} if predicted else metrics
    if quality := parts.get("quality"):
        verdicts += check_copy(quality, thresholds)
        if across := quality.across:
            figures = {table: measures.headline for table, measures in quality.tables.items()}
            sizes = {table: asdict(size) | figures.get(table, {}) for table, size in across.tables.items()}
            metrics = {"database": name, "subject": across.subject, "tables": sizes}
        metrics["synthetic"] = {"rows": quality.rows, **quality.headline}
        metrics |= {"sample": asdict(quality.sample)} if quality.sample else {}
    if is_private:
        model, compared = task.read("model", DatabaseModel), task.metadata_of("quality")
        assert model.private
        parts["quality"], verdicts = task.read("quality", CopyQuality), verdicts + compared.verdicts
        metrics["synthetic"] = compared.figures
        metrics["privacy"] = {name: getattr(model.private.measurements, name) for name in ("epsilon", "delta")}
    if "scores" in task.inputs:
        from tree_assets.ensemble.steps import Evaluation

        evaluation = task.read("predictions", Evaluation)
        parts["scores"] = scores = task.read("scores", Scores)
        parts["training"] = evaluation.summary
        verdicts += task.metadata_of("scores").verdicts
        metrics["predictions"] = scores.as_json() | {name: evaluation.summary[name] for name in _DESCRIBED}
        if interval := evaluation.summary.get("interval"):
            metrics["predictions"]["interval"] = interval
    if "walk_forward" in task.inputs:
        parts["by_fold"] = by_fold = task.read("walk_forward", ScoresByFold)
        metrics["walk_forward"] = asdict(by_fold)
        verdicts += task.metadata_of("walk_forward").verdicts
    metrics |= ({"predicted": predicted} if predicted else {}) | as_metrics(verdicts)
    if is_private:
        page = render_guarantee(name, model, verdicts, **parts)
    else:
        page = render_report(name, verdicts, in_share=in_share, predicted=predicted, **parts)
    task.output("report.html").write_text(page, encoding="utf-8")
    task.output("metrics.json").write_text(json.dumps(metrics, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _parts_on_the_copy(task: Task, thresholds: Thresholds) -> dict[str, Any]:
    quality = task.read("quality", CopyQuality)
    return {
        "quality": quality,
        "table_verdicts": {name: check_table(table, thresholds) for name, table in quality.tables.items()},
        "treatments": {name: _treatments(task, name) for name in quality.tables},
    }


def _treatments(task: Task, table: str) -> dict[str, str]:
    # The kinds of a related table are final only once it is fitted.
    steps = ("validated", "structures", "stand_ins") if table == LONE else (of_table(table, "fitted"),)
    return {column: line for step in steps for column, line in task.metadata_of(step).treatments.items()}
