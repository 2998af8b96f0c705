"""The assets that lead to the synthetic copy."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tree_assets.config.table import Synthesize, Table
from tree_assets.pipeline.steps import Asset, Step


def synthesis_assets(name: str, table: Table, options: Synthesize) -> list[Asset]:
    return [
        *_fitting(table, options),
        *_sharing(name, table, options),
        *([_imputed(options)] if options.impute else ()),
    ]


def _step(options: Synthesize, name: str, reads: tuple[str, ...], own: Mapping[str, object], **how: Any) -> Step:
    return Step(name, f"synthesis.{name}", reads, {**own, "seed": options.random_state}, n_jobs=options.n_jobs, **how)


def _fitting(table: Table, options: Synthesize) -> list[Asset]:
    settings, step = options.settings, partial(_step, options)
    levels = settings.noise.timesteps
    dask = table.compute.dask if table.compute else None
    return [
        Asset(
            "encoded",
            "synthesis",
            "The training rows as numbers. The held-out rows, which the copy is judged against, are left out.",
            (
                step("holdout", ("validated",), {"share": options.holdout}),
                step("encoded", ("validated", "holdout"), {"target": table.target, "settings": settings.encoding}),
            ),
        ),
        Asset(
            "prior",
            "synthesis",
            "A mixture model of the training rows: the first guess that the trees correct.",
            (step("prior", ("encoded",), {"settings": settings.mixture}),),
        ),
        Asset(
            "corrupted",
            "synthesis",
            "The training rows with noise added, one memory-mapped file for each noise level.",
            (step("corrupted", ("encoded",), {"settings": settings.noise}, levels=levels),),
        ),
        Asset(
            "denoisers",
            "synthesis",
            "Boosted trees that take the noise out, one bundle for each level. A stopped run resumes by level.",
            (
                step(
                    "denoisers",
                    ("corrupted", "prior"),
                    {"settings": settings.trees},
                    levels=levels,
                    threads=options.n_jobs_xgb,
                    dask=dask,
                ),
            ),
        ),
        Asset(
            "synthetic",
            "synthesis",
            "The copy, drawn in batches. It has not passed its checks yet: read `approved` instead.",
            (
                step("model", ("encoded", "prior", "denoisers"), {"settings": settings.sampling}),
                step(
                    "synthetic",
                    ("model", "validated"),
                    {"rows": options.rows, **_steering(options)},
                    files=_given_file(options),
                    dask=dask,
                ),
            ),
        ),
    ]


def _sharing(name: str, table: Table, options: Synthesize) -> list[Asset]:
    judging = {
        "target": table.target,
        "min_category_count": options.settings.encoding.min_category_count,
        "seed": options.random_state,
        **_steering(options),
    }
    judged = ("validated", "holdout", "model", "synthetic")
    return [
        Asset(
            "quality",
            "synthesis",
            "How like the real rows the copy is, and how much it gives away about them.",
            (Step("quality", "checks.quality", judged, judging, files=_given_file(options)),),
        ),
        Asset(
            "approved",
            "synthesis",
            "The copy, once it has passed every blocking check. An asset downstream receives it as a DataFrame.",
            (Step("approved", "checks.approved", ("quality", "synthetic"), {"thresholds": table.checks}),),
            checks="copy",
            rows="synthetic",
        ),
        Asset(
            "export",
            "synthesis",
            "The approved copy and the report that it passed with, written to `share/`.",
            (
                Step("export", "results.copy", ("approved", "synthetic", "validated"), {"suffix": options.format}),
                Step("shared_report", "results.shared_report", ("approved", "quality", "validated"), {"table": name}),
            ),
            to=options.to,
        ),
    ]


def _imputed(options: Synthesize) -> Asset:
    return Asset(
        "imputed",
        "synthesis",
        "`imputed.parquet`: the real rows with their empty cells filled. It is not for sharing.",
        (_step(options, "imputed", ("model", "validated"), {}),),
        rows="imputed",
    )


def _steering(options: Synthesize) -> dict[str, object]:
    return {"given": None if _given_file(options) else options.given, "balance": options.balance}


def _given_file(options: Synthesize) -> Path | None:
    return options.given if isinstance(options.given, Path) else None
