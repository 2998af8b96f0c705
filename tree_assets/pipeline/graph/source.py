"""The assets that read and validate the source."""

from tree_assets.config.database import DatabaseConfig, declared_options
from tree_assets.config.table import FileSource, Table
from tree_assets.io.databases.catalog import Catalog
from tree_assets.pipeline.graph.job import Job
from tree_assets.pipeline.steps import Asset, Step, of_table, of_tables
from tree_assets.relational.source.description import Database, describe
from tree_assets.relational.source.options import LONE


def table_assets(job: Job, table: Table) -> list[Asset]:
    validating: dict[str, object] = {"options": job.database.tables[LONE], "mentioned": _mentioned(table)}
    if table.synthesize and table.synthesize.epsilon:
        validating["may_be_series"] = False
    steps = (
        Step("validated", "source.validated", ("raw",), validating),
        _profile(LONE),
        *_preparation(job),
    )
    description = "The rows that obey the schema and rules, checked by pandera, and the kind of each column."
    return [
        Asset("raw", "source", "The source, as it was read.", (_raw(table),), upstream=table.source.asset),
        Asset("validated", "source", description, steps, checks="source", rows="validated"),
    ]


def database_assets(job: Job, config: DatabaseConfig, catalog: Catalog) -> list[Asset]:
    database, whole = job.database, {"database": job.database}
    options = config.synthesize
    has_public, scale = bool(database.public and options), options.scale if options else 1.0
    reading = {
        "source": config.source.location,
        "expected": catalog,
        "found": _found_keys(database, config, catalog),
        **whole,
    }
    sending = {"to": options and options.to, "format": job.format, **whole}
    raw = (
        Step("raw", "snapshot.raw", (), reading, always=True),
        Step("keys", "snapshot.keys", ("raw",), {"database": job.configured}, guard=True),
        Step("destination", "snapshot.destination", ("raw",), sending, always=True, guard=True),
    )
    checked = (*of_tables(database.tables, "raw", "validated"), *["public"] * has_public)
    validated = (
        Step("validated", "database.validated", checked, whole),
        Step("profile", "database.profiles", of_tables(database.tables, "profile"), whole),
        *_preparation(job),
    )
    description = "The source obeys its keys and rules. No table is fitted unless it does."
    return [
        Asset("raw", "source", "The source's tables and schema, as they were at one moment.", raw),
        *(_validated_table(table, database, catalog.dialect, scale) for table in database.order),
        *([_public(database)] if has_public else []),
        Asset("validated", "source", description, validated, checks="source"),
    ]


def _found_keys(database: Database, config: DatabaseConfig, catalog: Catalog) -> list[str]:
    """A note on the keys that neither the source nor the config has."""
    declared = describe(declared_options(config, catalog), catalog.tables).foreign_keys
    found = ", ".join(key.text for key in database.foreign_keys if key not in declared)
    return [f"These keys were found from the values: {found}. To reject one, give its column `kind: id`."] * bool(found)


def reading(file: FileSource) -> dict[str, object]:
    return {"sheet": file.sheet, "encoding": file.encoding, "header": file.header}


def _preparation(job: Job) -> list[Step]:
    """Declare the steps between validation and the fits. A private copy has none, since they study the real rows."""
    if not job.config.synthesize or job.options.epsilon:
        return []
    database, options = job.database, job.options
    limits = {"noise": options.settings.noise, "size": job.size, "format": job.format}
    limits |= {"database": database, "xgboost_params": options.xgboost_params, "warnings": options.warnings}
    counting = {"database": database, "min_count": options.settings.encoding.min_category_count}
    private, every = (("validated", *of_tables(names, "raw", "validated")) for names in (job.private, database.tables))
    analyses = job.described.analyses
    analysed = (*every, "structures", "stand_ins", *of_tables(database.tables, "subjects"))
    return [
        Step("limits", "synthesis.limits", private, limits, guard=True),
        Step("structures", "preparation.structures", every, counting | {"analyses": analyses}),
        Step("stand_ins", "preparation.stand_ins", (*every, "structures"), {"database": database}),
        Step("all_subjects", "preparation.all_subjects", (*every, "structures"), counting),
        *(
            Step(of_table(table, "subjects"), "preparation.subjects", ("all_subjects",), {"name": table})
            for table in database.order
        ),
        *(_children(table, database) for table in database.parents),
        *[Step("analyses", "synthesis.check_analyses", analysed, counting | {"analyses": analyses}, guard=True)]
        * bool(analyses),
    ]


def _children(table: str, database: Database) -> Step:
    keys = database.keys_to(table)
    reads = ("validated", *of_tables([table, *(key.child for key in keys)], "raw"))
    return Step(of_table(table, "children"), "preparation.children", reads, {"name": table, "keys": keys})


def _profile(table: str) -> Step:
    return Step(of_table(table, "profile"), "source.profile", of_tables([table], "raw", "validated"), {"name": table})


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


def _validated_table(table: str, database: Database, dialect: str, scale: float) -> Asset:
    raw, validated = of_tables([table], "raw", "validated")
    validating = {"name": table, "database": database.around(table), "dialect": dialect, "scale": scale}
    # The first step runs after any change to the source. Its result is the same unless this table has changed.
    steps = (
        Step(raw, "snapshot.table", ("raw",), {"name": table}, guard=True),
        Step(validated, "database.validated_table", (raw, "destination"), validating),
        _profile(table),
    )
    description = "The table's rows, the kind of each column, and the rules that its constraints give."
    return Asset(validated, "source", description, steps, checks="source", rows=raw, table=table)


def _public(database: Database) -> Asset:
    step = Step("public", "database.public", of_tables(database.public, "raw", "validated"), {"database": database})
    description = "The public tables are copied as they are. No table is fitted if they hold secrets."
    return Asset("public", "source", description, (step,), checks="public")
