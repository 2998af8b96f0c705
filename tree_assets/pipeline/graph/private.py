"""The assets of a copy with `epsilon`.

raw → validated → measurements → model → synthetic → approved → export
                                                   └→ quality → report

Every step from `model` to `export` reads nothing before `measurements`, and none reads `quality`.
"""

from tree_assets.config.table import Source
from tree_assets.pipeline.graph.job import Job
from tree_assets.pipeline.steps import MEASUREMENTS, Asset, Step, of_table, of_tables
from tree_assets.synthesis.private_plan import owners_of


def private_assets(job: Job) -> list[Asset]:
    database, options, is_lone = job.database, job.options, job.database.is_lone
    owners_of(job.configured)  # A source that the guarantee cannot cover is refused before it is read.
    seed, source = options.random_state, job.config.source
    asking: dict[str, object] = {"database": database, "analyses": job.described.analyses, "budget": options.budget}
    asking |= {"epsilon": options.epsilon, "delta": options.privacy_delta}
    path, exporting = None, dict[str, object](format=job.format, schemas=[])
    if isinstance(source, Source):
        path, asking["source"] = source.path, source.model_dump(exclude={"path"}, exclude_none=True)
    else:
        asking["source"], exporting["schemas"] = source.location, source.schemas
    gates = ("validated", *["entity"] * is_lone)
    entity = Step("entity", "private_checks.entity", ("validated",), {"database": database}, guard=True)
    saving = {"described": job.described, "options": options.estimator_options}
    compared = ("synthetic", "validated", *of_tables(database.tables, "raw", "validated"))
    comparing = {
        "database": database,
        "analyses": job.described.analyses,
        "thresholds": job.config.checks,
        "seed": seed,
    }
    estimator = "Synthesizer" if is_lone else "DatabaseSynthesizer"
    return [
        Asset(
            MEASUREMENTS,
            "synthesis",
            "Counts of the real rows, with noise. The copy is made from these alone. New ones spend privacy budget.",
            (*[entity] * is_lone, Step(MEASUREMENTS, "measuring.measurements", ("raw", *gates), asking, path)),
        ),
        Asset(
            "model",
            "synthesis",
            f"The model of the measurements, written to `synthesizer.zip`, which `{estimator}.load` opens.",
            (
                Step("model", "private.model", (MEASUREMENTS,), {"seed": seed}),
                Step("synthesizer", "private.synthesizer", ("model",), saving),
            ),
        ),
        Asset(
            "synthetic",
            "synthesis",
            "The copy, drawn in batches of whole subjects.",
            (Step("synthetic", "private.synthetic", ("model",), {"size": job.size, "seed": seed}),),
        ),
        Asset(
            "quality",
            "synthesis",
            "How like the real rows the copy is. It reads them, so it is for the owner alone, and it blocks nothing.",
            (Step("quality", "private_checks.quality", compared, comparing),),
            checks="private",
        ),
        Asset(
            "approved",
            "synthesis",
            "The copy, which the guarantee covers." + " An asset downstream receives it as a DataFrame." * is_lone,
            (Step("approved", "private.approved", ("synthetic",), {"name": None}),),
            rows="synthetic" if is_lone else None,
        ),
        *(_table_approved(table) for table in database.order if not is_lone),
        Asset(
            "export",
            "synthesis",
            "The copy and the statement of its guarantee, written to `share/`.",
            (
                Step("export", "private.copy", ("approved", "synthetic", "model"), exporting),
                Step("shared_report", "private.shared_report", ("export", "model"), {"name": job.name, "seed": seed}),
            ),
            to=options.to,
        ),
    ]


def _table_approved(table: str) -> Asset:
    step = Step(of_table(table, "approved"), "private.approved", ("approved", "synthetic"), {"name": table})
    description = "The table's copy. An asset downstream receives it as a DataFrame."
    return Asset(step.name, "synthesis", description, (step,), rows="synthetic", table=table)
