"""`tree-assets run`."""

from pathlib import Path

from tree_assets.cli.display import Display
from tree_assets.cli.junit import write_junit
from tree_assets.config.project import Project, load_project, project_of_file
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.outcome import Outcome


def open_project(
    source: Path,
    target: str | None,
    time: str | None,
    entity: tuple[str, ...],
    order_by: tuple[str, ...],
    rows: int | None,
    header: object,
    encoding: str | None,
) -> Project:
    if source.suffix.lower() in (".yaml", ".yml"):
        if target or time or entity or order_by or rows or header or encoding:
            raise TreeAssetsError(
                "--target, --time, --entity, --order-by, --rows, --header and --encoding go with a table's file. "
                f"Set them in {source} instead."
            )
        return load_project(source)
    predict = {"time": time} if time else bool(target)
    return project_of_file(
        source,
        header,
        encoding,
        target=target,
        entity=entity or None,
        order_by=order_by or None,
        predict=predict,
        synthesize={"rows": rows},
    )


def chosen_tables(project: Project, name: str | None, only: str | None) -> Project:
    tables = {name: project.table(name)} if name else project.tables
    if only:
        off = {"predict" if only == "synthesize" else "synthesize": None}
        tables = {name: table.model_copy(update=off) for name, table in tables.items() if getattr(table, only)}
    if not tables:
        remedy = "Give a target" if only == "predict" else "Turn `synthesize` on"
        raise TreeAssetsError(f"--only {only} leaves nothing to run. {remedy}.")
    return project.model_copy(update={"tables": tables})


def run_project(project: Project, junit: Path | None) -> int:
    """Run each table, even if an earlier one failed, and return the highest exit code."""
    from tree_assets.pipeline.execute import run_table

    outcomes: dict[str, list[Outcome]] = {}
    for name, table in project.tables.items():
        with Display(name, table.source.label) as display:
            run_table(project, name, display)
        outcomes[name] = display.outcomes
    if junit:
        write_junit(junit, project, outcomes)
    return max(outcome.exit_code for table in outcomes.values() for outcome in table)
