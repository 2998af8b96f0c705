"""A project as Dagster definitions."""

from functools import partial
from pathlib import Path

import dagster as dg

from tree_assets.config.database import DatabaseConfig
from tree_assets.config.project import CONFIG_FILE, Project, load_project
from tree_assets.pipeline.assets import table_assets
from tree_assets.pipeline.automation import database_sensor, folds_sensor, job_schedule, table_sensor
from tree_assets.pipeline.jobs import job_graph
from tree_assets.pipeline.outcome import Listener
from tree_assets.pipeline.resources import identifier, table_resources


def build_definitions(config: str | Path = CONFIG_FILE) -> dg.Definitions:
    """The assets, checks, jobs, schedules and sensors of a `tables.yaml`, for your own Dagster project.

    Parameters
    ----------
    config : str or Path, default="tables.yaml"
        The config. Paths in it are relative to its folder. No row is read until a job runs, but a database's schema is.

    Returns
    -------
    dagster.Definitions
        Assets keyed `<table>/<step>`, and a job `refresh_<name>` for each table and database. They merge with others.

    Raises
    ------
    TreeAssetsError
        If the config cannot be read or used.

    Examples
    --------
    >>> from pathlib import Path
    >>> import dagster as dg
    >>> from tree_assets import build_definitions
    >>> _ = Path("tables.yaml").write_text("tables: {customers: {source: customers.csv}}")
    >>> defs = dg.Definitions.merge(dg.Definitions(assets=[]), build_definitions("tables.yaml"))
    >>> [job.name for job in defs.jobs]
    ['refresh_customers']
    """
    project = load_project(config)
    return dg.Definitions.merge(*(job_definitions(project, name) for name in project.jobs))


def standalone_definitions(config: str | Path) -> dg.Definitions:
    """The definitions as a whole Dagster project, which runs in one process."""
    return dg.Definitions.merge(build_definitions(config), dg.Definitions(executor=dg.in_process_executor))


def job_name(table: str) -> str:
    return f"refresh_{identifier(table)}"


def job_definitions(project: Project, name: str, listener: Listener | None = None) -> dg.Definitions:
    graph, config = job_graph(project, name), project.jobs[name]
    # A listener hears each verdict, and Dagster would take several events to record each where no one looks.
    assets = table_assets(name, graph, with_checks=listener is None)
    job = dg.define_asset_job(
        job_name(name),
        # A job with a partitioned asset needs a partition. The asset that reads them all computes the missing ones.
        [definition for definition in assets if not definition.partitions_def],
        description="Brings the results up to date, computing only what has changed.",
        executor_def=dg.in_process_executor,  # a process for each step would cost seconds; the steps use threads
    )
    if isinstance(config, DatabaseConfig):
        left_out = [table for table, options in config.tables.items() if not options or options.empty]
        sensor, place = partial(database_sensor, name, config.source.location, left_out, graph), f"databases.{name}"
    else:
        sensor, place = partial(table_sensor, name, config.source, graph), f"tables.{name}"
    sensors = [sensor] if config.watch else []
    sensors += [partial(folds_sensor, name, asset, graph) for asset in graph if asset.is_partitioned]
    return dg.Definitions(
        assets=assets,
        jobs=[job],
        schedules=[job_schedule(name, config.schedule, job, place)] if config.schedule else [],
        sensors=[make(project.digests[name], job) for make in sensors],
        resources=table_resources(project, name, graph, listener),
    )
