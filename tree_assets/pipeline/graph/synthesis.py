"""The assets that fit the tables and draw the copy."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from tree_assets.generators.options import SynthesizerOptions
from tree_assets.pipeline.graph.job import Job, real_rows
from tree_assets.pipeline.steps import Asset, Step, of_table, of_tables
from tree_assets.relational.source.options import LONE


def synthesis_assets(job: Job) -> list[Asset]:
    database, is_lone = job.database, job.database.is_lone
    tables = (*of_tables(job.private, "fitted"), *of_tables(database.tables, "raw", "validated"))
    saving = {"described": job.described, "options": job.options.estimator_options}
    drawn = ("model", "stand_ins", *of_tables(job.private, "validated"), *["destination"] * (not is_lone))
    drawn += of_tables(database.public, "raw")  # The model has only a window of a large one.
    analysed = of_tables(database.tables, "subjects") if job.described.analyses or not is_lone else ()
    assembling = {
        "database": database,
        "analyses": job.described.analyses,
        "min_count": job.options.settings.encoding.min_category_count,
    }
    estimator = "Synthesizer" if is_lone else "DatabaseSynthesizer"
    return [
        *(_diffusion_chain(job) if is_lone and not _is_series(job) else ()),
        *(_related_model(job, table) for table in job.private if not is_lone),
        _asset(
            "model",
            f"The fitted synthesizer, written to `synthesizer.zip`, which `{estimator}.load` opens.",
            *([_assembled(job)] if is_lone else ()),
            Step("model", "synthesis.model", (*tables, "validated", "structures", "stand_ins", *analysed), assembling),
            Step("synthesizer", "synthesis.synthesizer", ("model", "stand_ins"), saving),
        ),
        _asset(
            "synthetic",
            "The copy, drawn in batches of whole subjects. It has not passed its checks yet: read `approved` instead.",
            _step(job, "synthetic", drawn, {"size": job.size, **job.steering}, files=job.given_file),
        ),
    ]


def imputed_asset(job: Job) -> Asset:
    return _asset(
        "imputed",
        "`imputed.parquet`: the real rows with their empty cells filled. It is not for sharing.",
        _step(job, "imputed", ("model", "validated", "stand_ins"), {}),
        rows="imputed",
    )


def _related_model(job: Job, table: str) -> Asset:
    database = job.database
    counted = {table, *(key.parent for key in database.keys_from(table))}
    steps = (
        "validated",
        "structures",
        "stand_ins",
        *of_tables(database.reads(table), "raw", "validated"),
        *of_tables((name for name in database.parents if name in counted), "children"),
        *of_tables([table, *database.ancestors(table)], "subjects"),
    )
    fitting = {"name": table, "database": database.around(table), "holdout": job.options.holdout}
    return _asset(
        of_table(table, "model"),
        "A model of the table's rows, given those that its foreign keys lead to.",
        _step(job, of_table(table, "fitted"), steps, fitting | {"settings": job.options.settings}),
        shows=of_tables([table, *(key.parent for key in database.keys_from(table))], "validated"),
        table=table,
        side_by_side=True,
    )


def _diffusion_chain(job: Job) -> list[Asset]:
    """Declare the parts of a lone table's model. Each is stored, so a changed option recomputes only what reads it."""
    settings, step = job.options.settings, partial(_step, job)
    learning, timesteps = {"database": job.database, "holdout": job.options.holdout}, settings.noise.timesteps
    read = settings.sampling.model_dump(include={"min_category_count", "candidates"})
    counting = SynthesizerOptions(**read).settings
    transitions = _asset(
        "transitions",
        "How a history goes on: a model of each row given those before it. The other models draw its first row.",
        step(
            "transitions",
            real_rows([LONE]),
            learning | {"name": LONE, "settings": counting, "fit_root": False},
            "fitted",
        ),
    )
    return [
        _asset(
            "encoded",
            "The training rows as numbers. The held-out rows, which the copy is judged against, are left out.",
            step("encoded", real_rows([LONE]), learning | {"settings": settings.encoding}),
        ),
        _asset(
            "prior",
            "A mixture model of the training rows, whose posterior the denoisers correct.",
            step("prior", ("encoded",), {"settings": settings.mixture}),
        ),
        _asset(
            "corrupted",
            "The training rows after the forward process, one memory-mapped file for each timestep.",
            step("corrupted", ("encoded",), {"settings": settings.noise}, timesteps=timesteps),
        ),
        _asset(
            "denoisers",
            "Boosted trees that take the noise out, one bundle for each timestep. A stopped run resumes by timestep.",
            step("denoisers", ("corrupted", "prior"), {"settings": settings.trees}, timesteps=timesteps),
        ),
        *[transitions] * _has_histories(job),
    ]


def _assembled(job: Job) -> Step:
    if _is_series(job):  # It has no diffusion model, and is fitted in one step.
        learning = {"name": LONE, "database": job.database, "holdout": job.options.holdout}
        return _step(job, "fitted", real_rows([LONE]), learning | {"settings": job.options.settings})
    reads = ("encoded", "prior", "denoisers", *(["transitions"] if _has_histories(job) else real_rows([LONE])))
    options = {"database": job.database, "settings": job.options.settings.sampling}
    return _step(job, "fitted", reads, options, "assembled")


def _is_series(job: Job) -> bool:
    return bool(job.database.tables[LONE].order_by) and not _has_histories(job)


def _has_histories(job: Job) -> bool:
    return bool(job.database.tables[LONE].entity)


def _step(
    job: Job, name: str, reads: tuple[str, ...], arguments: Mapping[str, object], op: str = "", **how: Any
) -> Step:
    """Declare a seeded step. By default its function has the step's name."""
    options, function = job.options, op or name.rpartition("/")[2]
    workers: dict[str, Any] = {"n_jobs": options.n_jobs, "threads": options.n_jobs_xgb, "dask": job.dask}
    return Step(name, f"synthesis.{function}", reads, {**arguments, "seed": options.random_state}, **workers, **how)


def _asset(name: str, description: str, *steps: Step, **others: Any) -> Asset:
    return Asset(name, "synthesis", description, steps, **others)
