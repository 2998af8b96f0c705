"""An outcome in Dagster's terms. Users' strings go in text and tables only, since Markdown would render them."""

import math
from typing import Any

import dagster as dg

from tree_assets.pipeline.outcome import Outcome
from tree_assets.quality.checks.verdict import Verdict


def asset_metadata(outcome: Outcome, table: str | None = None) -> dict[str, Any]:
    stored = outcome.metadata
    metadata: dict[str, Any] = {
        "cached": not outcome.computed,
        "seconds": round(outcome.seconds, 3),
        "stored_bytes": sum(entry.size for entry in outcome.entries),
        **{name: _rounded(figure) for name, figure in stored.figures.items() if math.isfinite(figure)},
    }
    if outcome.version:
        metadata["version"] = outcome.version
    if stored.rows is not None:
        metadata["dagster/row_count"] = stored.rows
    if stored.dtypes:
        columns = [dg.TableColumn(name, dtype) for name, dtype in stored.dtypes.items()]
        metadata["dagster/column_schema"] = dg.TableSchema(columns)
    if stored.treatments:
        lines = [dg.TableRecord({"column": name, "treatment": line}) for name, line in stored.treatments.items()]
        metadata["treatments"] = dg.MetadataValue.table(lines, dg.TableSchema(list(map(dg.TableColumn, lines[0].data))))
    if found := stored.invariants + stored.approximations:
        metadata["invariants"] = dg.MetadataValue.text("\n".join(found))
    if stored.notes:
        metadata["notes"] = dg.MetadataValue.text("\n".join(stored.notes))
    if unexamined := [verdict for verdict in outcome.verdicts_of(table) if not verdict.applies]:
        metadata["skipped_checks"] = dg.MetadataValue.text("\n".join(f"{v.name}: {v.summary}" for v in unexamined))
    return metadata | {path.name: dg.MetadataValue.path(str(path)) for path in outcome.written}


def check_result(key: dg.AssetKey, verdict: Verdict) -> dg.AssetCheckResult:
    """Dagster has no result between passed and failed, so a check that has not passed has failed there."""
    metadata = {
        "status": dg.MetadataValue.text(verdict.result),
        "result": dg.MetadataValue.text(verdict.message),
        "figure": verdict.figure and _rounded(verdict.figure),
        "threshold": verdict.threshold and _rounded(verdict.threshold),
        "if_it_fails": dg.MetadataValue.text(verdict.check.remedy),
    }
    is_error = verdict.blocks or (verdict.blocking and verdict.status == "passed")
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=verdict.name,
        passed=verdict.status == "passed",
        description=verdict.headline,
        severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
        metadata={name: value for name, value in metadata.items() if value is not None},
    )


def _rounded(figure: float) -> float:
    """Six digits, or all those before the point, since the UI shows as many as it is given."""
    return figure if isinstance(figure, int) else float(round(figure) if 1e6 < figure < math.inf else f"{figure:.6g}")
