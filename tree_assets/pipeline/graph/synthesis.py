"""The assets that lead to the synthetic copy."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tree_assets.config.table import Synthesize, SynthesizeOptions, Table
from tree_assets.core.objects import ObjectUrl
from tree_assets.pipeline.steps import Asset, Step

_STEERING = ("given", "balance")  # The shared report tells that these are set, but no value or path.


def synthesis_assets(name: str, table: Table, options: Synthesize) -> list[Asset]:
    return [
        *_fitting(table, options),
        *_sharing(name, table, options),
        *([_imputed(options)] if options.impute else ()),
    ]


def _step(options: Synthesize, name: str, reads: tuple[str, ...], own: Mapping[str, object], **how: Any) -> Step:
    return Step(name, f"synthesis.{name}", reads, {**own, "seed": options.random_state}, n_jobs=options.n_jobs, **how)


def _asset(name: str, description: str, *steps: Step, **others: Any) -> Asset:
    return Asset(name, "synthesis", description, steps, **others)


def _fitting(table: Table, options: Synthesize) -> list[Asset]:
    settings, step = options.settings, partial(_step, options)
    timesteps, dask = settings.noise.timesteps, table.compute.dask if table.compute else None
    sampling = {"rows": options.rows, **_steering(options)}
    saving = {"target": table.target, "table": table.schema_options, "options": options.estimator_options}
    training = {"timesteps": timesteps, "threads": options.n_jobs_xgb, "dask": dask}
    return [
        _asset(
            "encoded",
            "The training rows as numbers. The held-out rows, which the copy is judged against, are left out.",
            step("holdout", ("validated",), {"fraction": options.holdout}),
            step("encoded", ("validated", "holdout"), {"target": table.target, "settings": settings.encoding}),
        ),
        _asset(
            "prior",
            "A mixture model of the training rows, whose posterior the denoisers correct.",
            step("prior", ("encoded",), {"settings": settings.mixture}, dask=dask),
        ),
        _asset(
            "corrupted",
            "The training rows after the forward process, one memory-mapped file for each timestep.",
            step("corrupted", ("encoded",), {"settings": settings.noise}, timesteps=timesteps),
        ),
        _asset(
            "denoisers",
            "Boosted trees that take the noise out, one bundle for each timestep. A stopped run resumes by timestep.",
            step("denoisers", ("corrupted", "prior"), {"settings": settings.trees}, **training),
        ),
        *([_transitions(table, options, dask)] if table.entity else ()),
        _asset(
            "model",
            "The fitted synthesizer, written to `synthesizer.zip`, which `Synthesizer.load` opens.",
            step("model", ("encoded", "prior", "denoisers"), {"settings": settings.sampling}, dask=dask),
            Step("synthesizer", "synthesis.synthesizer", (*_models(table), "validated"), saving),
        ),
        _asset(
            "synthetic",
            "The copy, drawn in batches. It has not passed its checks yet: read `approved` instead.",
            step("synthetic", (*_models(table), "validated"), sampling, files=_given_file(options), dask=dask),
        ),
    ]


def _transitions(table: Table, options: Synthesize, dask: str | None) -> Asset:
    learning = {"target": table.target, "min_count": options.settings.encoding.min_category_count}
    return _asset(
        "transitions",
        "How a history goes on: a model of each row given those before it. The other models draw its first row.",
        _step(options, "transitions", ("validated", "holdout"), learning, dask=dask),
    )


def _models(table: Table) -> tuple[str, ...]:
    return ("model", "transitions") if table.entity else ("model",)


def _sharing(name: str, table: Table, options: Synthesize) -> list[Asset]:
    judging = {"target": table.target, "sensitive": table.sensitive, "seed": options.random_state, **_steering(options)}
    measuring = judging | {"min_category_count": options.settings.encoding.min_category_count}
    refitting = judging | {"settings": options.settings, "holdout": options.holdout, "rows": options.rows}
    refitting["thresholds"] = table.checks.of_attacks()
    judged, file = ("validated", "holdout", *_models(table), "synthetic"), _given_file(options)
    deciding = {"thresholds": table.checks.with_holdout(options.holdout)}
    reporting = {
        "table": name,
        "seed": options.random_state,
        "options": public_options(options) | {name: "set" for name in _STEERING if getattr(options, name) is not None},
    }
    return [
        _asset(
            "quality",
            "How like the real rows the copy is, and how much it gives away about them. Small tables are cross-fitted.",
            Step("measured", "checks.measured", (*judged, "encoded"), measuring, files=file),
            Step(
                "cross_fitted",
                "cross_fitting.quality",
                (*judged, "measured"),
                refitting,
                files=file,
                n_jobs=options.n_jobs,
            ),
            Step("quality", "leaks.table_scan", ("cross_fitted", "validated", "synthetic")),
        ),
        _asset(
            "approved",
            "The copy, once it has passed every blocking check. An asset downstream receives it as a DataFrame.",
            Step("approved", "checks.approved", ("quality", "synthetic"), deciding),
            checks="copy",
            thresholds=table.checks,
            rows="synthetic",
        ),
        _asset(
            "export",
            "The approved copy and the report that it passed with, written to `share/`.",
            Step("export", "results.copy", ("approved", "synthetic", "validated"), {"suffix": options.format}),
            Step("shared_report", "results.shared_report", ("approved", "quality", "validated", "export"), reporting),
            to=options.to,
        ),
    ]


def _imputed(options: Synthesize) -> Asset:
    return _asset(
        "imputed",
        "`imputed.parquet`: the real rows with their empty cells filled. It is not for sharing.",
        _step(options, "imputed", ("model", "validated"), {}),
        rows="imputed",
    )


def public_options(options: SynthesizeOptions) -> dict[str, object]:
    """What shaped the copy, for the shared report."""
    settings = {name: value for part in options.settings.model_dump().values() for name, value in part.items()}
    shown: dict[str, object] = {"preset": options.preset, "holdout": options.holdout}
    shown |= {name: settings[name] for name in Synthesize.model_fields if name in settings} | settings["xgboost_params"]
    return {name: value for name, value in shown.items() if isinstance(value, int | float | str)}


def _steering(options: Synthesize) -> dict[str, object]:
    return {"given": None if _given_file(options) else options.given, "balance": options.balance}


def _given_file(options: Synthesize) -> Path | ObjectUrl | None:
    return options.given if isinstance(options.given, Path | ObjectUrl) else None
