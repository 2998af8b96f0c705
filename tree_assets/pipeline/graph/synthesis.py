"""The assets that lead to the synthetic copy."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from tree_assets.config.table import Synthesize, Table
from tree_assets.pipeline.graph.sharing import given_file, sharing_assets, steering
from tree_assets.pipeline.steps import Asset, Step


def synthesis_assets(name: str, table: Table, options: Synthesize) -> list[Asset]:
    return [
        *_fitting(table, options),
        *sharing_assets(name, table, None, options.format),
        *([_imputed(options)] if options.impute else ()),
    ]


def _step(options: Synthesize, name: str, reads: tuple[str, ...], arguments: Mapping[str, object], **how: Any) -> Step:
    return Step(
        name, f"synthesis.{name}", reads, {**arguments, "seed": options.random_state}, n_jobs=options.n_jobs, **how
    )


def _asset(name: str, description: str, *steps: Step, **others: Any) -> Asset:
    return Asset(name, "synthesis", description, steps, **others)


def _fitting(table: Table, options: Synthesize) -> list[Asset]:
    settings, step = options.settings, partial(_step, options)
    timesteps, dask = settings.noise.timesteps, table.compute.dask if table.compute else None
    sampling = {"rows": options.rows, **steering(options)}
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
            step("synthetic", (*_models(table), "validated"), sampling, files=given_file(options), dask=dask),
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


def _imputed(options: Synthesize) -> Asset:
    return _asset(
        "imputed",
        "`imputed.parquet`: the real rows with their empty cells filled. It is not for sharing.",
        _step(options, "imputed", ("model", "validated"), {}),
        rows="imputed",
    )
