"""Running a table's job in this process, for the command line."""

import dagster as dg

from tree_assets.config.project import Project
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.build import job_definitions, job_name
from tree_assets.pipeline.cache import ROOT
from tree_assets.pipeline.outcome import Listener, Outcome
from tree_assets.store import Store

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_table(project: Project, name: str, listener: Listener) -> None:
    """Run a table's or a database's job, and tell the listener each outcome. Only an interruption is raised."""
    try:
        if name in project.tables and (asset := project.table(name).source.asset):
            raise TreeAssetsError(f"Only your own Dagster project can load the asset {asset}. Run the table there.")
        job = job_definitions(project, name, listener).resolve_job_def(job_name(name))
        Store(project.store, name).prepare()
    except TreeAssetsError as error:
        listener.finished(Outcome(ROOT, error=error))
        return
    try:
        # Left open, its SQLite connections would be collected in some worker's thread, with a traceback for each.
        with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
            result = job.execute_in_process(run_config=_QUIET, instance=instance, raise_on_error=False)
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    for event in result.all_events:
        fault = getattr(event.event_specific_data, "error", None)
        if fault and fault.cls_name == dg.DagsterExecutionInterruptedError.__name__:
            raise KeyboardInterrupt
        if fault and fault.cls_name != dg.Failure.__name__:
            message = f"This is a fault of tree-assets. Please report it.\n{(fault.cause or fault).to_string()}"
            listener.finished(Outcome((event.step_key or name).rpartition("__")[2], error=TreeAssetsError(message)))
