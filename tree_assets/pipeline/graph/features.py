"""The assets that predict from related rows: a table of a database, or a history with `lags`.

They are the predictor's own assets, which read the table's `features` where a lone table's read `validated`.
"""

import re
from dataclasses import replace

from tree_assets.config.project import key_prefix
from tree_assets.config.table import Predict
from tree_assets.features.paths import FeatureOptions, tables_read
from tree_assets.pipeline.graph.job import Job
from tree_assets.pipeline.graph.prediction import prediction_assets, reported_steps
from tree_assets.pipeline.steps import Asset, Step, of_table, of_tables
from tree_assets.relational.source.description import Database
from tree_assets.relational.source.options import LONE

_TAKEN = ("share", "report.html", "metrics.json", "synthesizer.zip")  # in a database's folder
# These steps have more to do where there are features, so `ops/features.py` has a function of the same name.
_EXTENDED = {
    "splits": (),
    "binned": (),
    "predictor": (),
    "scored": ("encoded_tables",),
    "comparison": ("encoded_tables",),
}


def feature_options(database: Database, table: str, options: Predict | None) -> FeatureOptions:
    """Say what a table's rows may see. With `lags` and no `time`, a row's time is its place in `order_by`."""
    described, options = database.tables[table], options or Predict()
    time = options.time or (described.order_by[0] if options.lags and described.order_by else None)
    seeing = time, options.horizon, options.lags, options.exclude, options.min_category_count
    return FeatureOptions(table, str(described.target), *seeing, tuple(options.known_later))


def related_prediction_assets(job: Job, table: str, options: Predict) -> list[Asset]:
    database, seeing = job.database, feature_options(job.database, table, options)
    own = ("validated", *of_tables([table], "raw", "validated"))
    read = ("validated", *of_tables(tables_read(database, seeing), "raw", "validated"))
    encoded, name = of_tables([table], "encoded_tables", "features")
    steps = (
        Step(encoded, "features.encoded_tables", read, {"database": database, "options": seeing}),
        Step(name, "features.features", (encoded, *own), aliases={"encoded_tables": encoded}),
    )
    description = (
        "The table's rows, with features from the related rows that each may see. A table downstream gets them."
    )
    # `features` leaves out all else that `exclude` names. The time it must keep, for the split.
    options = options.model_copy(update={"exclude": tuple({seeing.time}.intersection(options.exclude))})
    assets = prediction_assets(seeing.target, options, job.config.checks)
    if table != LONE:
        reporting = {"name": f"{job.name}: {table}", "thresholds": job.config.checks}
        report = Step("report", "results.report", ("validated", *reported_steps(options)), reporting)
        assets.append(Asset("report", "prediction", "The table's `report.html` and `metrics.json`.", (report,)))
    return [
        Asset(name, "prediction", description, steps, rows=name),
        *(_on_features(asset, table) for asset in assets),
    ]


def _on_features(asset: Asset, table: str) -> Asset:
    return replace(
        asset,
        name=of_table(table, asset.name),
        steps=tuple(_step_on_features(step, table) for step in asset.steps),
        comparison=asset.comparison and _step_on_features(asset.comparison, table),
        rows=asset.rows and of_table(table, asset.rows),
        shows=of_tables([table], *asset.shows),
    )


def _step_on_features(step: Step, table: str) -> Step:
    reads = (*step.reads, *_EXTENDED.get(step.name, ()))
    aliases = {name: of_table(table, "features" if name == "validated" else name) for name in reads}
    return replace(
        step,
        name=of_table(table, step.name),
        op=f"features.{step.name}" if step.name in _EXTENDED else step.op,
        reads=tuple(aliases.values()),
        aliases=aliases,
        partitions=step.partitions and of_table(table, step.partitions),
        output=output_folder(table),
    )


def output_folder(table: str) -> str:
    """Name the folder of a table's predictions. They are about real rows, so it is never `share`."""
    if table == LONE:
        return ""
    folder = table if re.fullmatch(r"\w([\w .-]{0,58}\w)?", table) else key_prefix(table)
    return f"table_{folder}/" if folder.lower() in _TAKEN else f"{folder}/"
