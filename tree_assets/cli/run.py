"""`tree-assets run`."""

from pathlib import Path
from typing import Any

from tree_assets.cli.display import Display
from tree_assets.cli.junit import write_junit
from tree_assets.config.project import Project, load_project, project_of_database, project_of_file
from tree_assets.core.errors import TreeAssetsError
from tree_assets.generators.options import PRIVACY_OPTIONS
from tree_assets.io.databases.folder import holds_a_database
from tree_assets.io.databases.location import DATABASE_SUFFIXES
from tree_assets.pipeline.outcome import Outcome

_TABLE_WIDTH, _DATABASE_WIDTH = 14, 30  # characters for an asset's name


def open_project(source: Path, scale: float | None, undecided: str | None, **flags: Any) -> Project:
    """The project of a config, of a database's file, or of a table's file and the `flags` that describe it."""
    is_config, is_database = source.suffix.lower() in (".yaml", ".yml"), source.suffix.lower() in DATABASE_SUFFIXES
    privacy = {name: value for name in PRIVACY_OPTIONS if (value := flags.pop(name, None)) is not None}
    if privacy and is_config:
        raise TreeAssetsError(f"--{min(privacy)} goes with a file of data. In {source}, set it under `synthesize`.")
    if scale and not is_database:
        raise TreeAssetsError("--scale goes with a SQLite or DuckDB file. In a config, set `scale` under `synthesize`.")
    if undecided and is_config:
        raise TreeAssetsError(f"--undecided goes with a file of data. In {source}, set `undecided` under `checks`.")
    checks = {"undecided": undecided} if undecided else None
    if (is_config or is_database) and any(flags.values()):
        remedy = f"Set them in {source} instead." if is_config else "For a database, use --scale or a config."
        raise TreeAssetsError(
            f"--target, --time, --entity, --order-by, --rows, --header and --encoding go with a table's file. {remedy}"
        )
    if is_config:
        return load_project(source)
    if is_database:
        return project_of_database(source, synthesize={"scale": scale or 1} | privacy, checks=checks)
    if holds_a_database(source):
        raise TreeAssetsError(f"{source} holds several tables. Run `tree-assets init {source}`, and review their keys.")
    return _project_of_table(source, checks, privacy, **flags)


def _project_of_table(
    source: Path,
    checks: dict[str, str] | None,
    privacy: dict[str, float],
    target: str | None,
    time: str | None,
    entity: tuple[str, ...],
    order_by: tuple[str, ...],
    rows: int | None,
    header: object,
    encoding: str | None,
) -> Project:
    return project_of_file(
        source,
        header,
        encoding,
        target=target,
        entity=entity or None,
        order_by=order_by or None,
        predict={"time": time} if time else bool(target),
        synthesize={"rows": rows} | privacy,
        checks=checks,
    )


def chosen_tables(project: Project, name: str | None, only: str | None) -> Project:
    if name:
        project.require(name)
    tables = {key: table for key, table in project.tables.items() if name in (None, key)}
    databases = {key: job for key, job in project.databases.items() if name in (None, key)}
    if only:
        off = {"predict" if only == "synthesize" else "synthesize": None}
        tables = {name: table.model_copy(update=off) for name, table in tables.items() if getattr(table, only)}
        databases = {name: job.model_copy(update=off) for name, job in databases.items() if getattr(job, only)}
    if not (tables or databases):
        remedy = "Give a target" if only == "predict" else "Turn `synthesize` on"
        raise TreeAssetsError(f"--only {only} leaves nothing to run. {remedy}.")
    return project.model_copy(update={"tables": tables, "databases": databases})


def run_project(project: Project, junit: Path | None) -> int:
    """Run each table and database, even if an earlier one failed, and return the highest exit code."""
    from tree_assets.pipeline.execute import run_table

    outcomes: dict[str, list[Outcome]] = {}
    for name, table in project.jobs.items():
        width = _DATABASE_WIDTH if name in project.databases else _TABLE_WIDTH
        with Display(name, table.source.label, width) as display:
            run_table(project, name, display)
        outcomes[name] = display.outcomes
    if len(project.tables) > 1:
        from tree_assets.cli.related import warn_of_lost_joins

        warn_of_lost_joins(project, outcomes)
    if junit:
        write_junit(junit, project, outcomes)
    return max(outcome.exit_code for table in outcomes.values() for outcome in table)
