"""The assets that both graphs start from."""

from tree_assets.config.table import FileSource, Table
from tree_assets.pipeline.steps import Asset, Step


def source_assets(table: Table) -> list[Asset]:
    validating = {"options": table.schema_options, "target": table.target, "mentioned": _mentioned(table)}
    steps = [
        Step("validated", "source.validated", ("raw",), validating),
        Step("profile", "source.profile", ("validated",)),
    ]
    if synthesize := table.synthesize:
        sizes = {"noise": synthesize.settings.noise, "rows": synthesize.rows, "suffix": f".{synthesize.format}"}
        guarded = sizes | {"xgboost_params": synthesize.xgboost_params}
        steps.append(Step("limits", "synthesis.limits", ("validated",), guarded, guard=True))
    return [
        Asset("raw", "source", "The source, as it was read.", (_raw(table),), upstream=table.source.asset),
        Asset(
            "validated",
            "source",
            "The rows that obey the schema and rules, checked by pandera, and the kind of each column.",
            tuple(steps),
            checks="source",
            rows="validated",
        ),
    ]


def reading(file: FileSource) -> dict[str, object]:
    return {"sheet": file.sheet, "encoding": file.encoding, "header": file.header}


def _mentioned(table: Table) -> dict[str, str]:
    """Columns that the config names outside `columns` and `rules`, each with its key. Their case may differ."""
    predict = table.predict
    names = [table.target, *([predict.time, predict.group, *predict.exclude] if predict else ())]
    return dict.fromkeys(table.sensitive, "sensitive") | {name: "predict" for name in names if name}


def _raw(table: Table) -> Step:
    source = table.source
    if source.sql:
        return Step("raw", "source.query", options={"sql": source.sql, "url_env": source.url_env}, always=True)
    if source.asset:
        return Step("raw", "source.upstream", options={"asset": source.asset}, always=True)
    spelled = {name: column.model_dump(include={"kind", "format"}) for name, column in table.columns.items()}
    columns = {name: column for name, column in spelled.items() if any(column.values())}
    return Step("raw", "source.file", options={**reading(source), "columns": columns}, files=source.path)
