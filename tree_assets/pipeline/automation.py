"""Running a job by the clock, or when its source changes. Both are on as soon as a daemon runs."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import dagster as dg

from tree_assets.config.job import Schedule
from tree_assets.config.table import Source
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.objects import ObjectUrl
from tree_assets.io.databases.folder import table_files
from tree_assets.io.databases.location import Location
from tree_assets.io.files import source_state
from tree_assets.pipeline.assets import asset_key, partitions_of
from tree_assets.pipeline.resources import EXIT_CODE, identifier
from tree_assets.pipeline.steps import Asset, beside, parents
from tree_assets.store import digest

LOOK_SECONDS = 10
BUCKET_SECONDS = 60  # Each look at object storage is billed.
QUERY_SECONDS = 300  # A look at a query runs it.
MAX_LOOK_SECONDS = 40  # Dagster gives a sensor 60.
SLOW_SOURCE_SECONDS = 3600  # between two runs of a source that cannot be looked at in time
RETRY_SECONDS = 60  # after a first failed run, and twice as long after each further one
_QUIET_SECONDS = 2  # A file younger than this may still be being written.
_MAX_UNFINISHED = 2  # Runs of one job take turns, and each that waits takes one of Dagster's slots.
_STAMP_TAG = "tree_assets/source"

Stamp = Callable[[dg.SensorEvaluationContext], object]  # a value that changes when the source does


def job_schedule(name: str, schedule: Schedule, job: Any, place: str) -> dg.ScheduleDefinition:
    try:
        return dg.ScheduleDefinition(
            name=f"{identifier(name)}_schedule",
            job=job,
            cron_schedule=schedule.cron,
            execution_timezone=schedule.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise TreeAssetsError(
            f'{place}.schedule: {schedule.cron!r} is not a cron line. Give five fields, such as "0 3 * * *".'
        ) from None


def table_sensor(table: str, source: Source, graph: list[Asset], config: str, job: Any) -> dg.SensorDefinition:
    paths = _files_read(graph)
    is_remote = any(isinstance(path, ObjectUrl) for path in paths)

    def stamp(context: dg.SensorEvaluationContext) -> object:
        return list(map(files_stamp, paths)), _rows_stamp(source, context)

    seconds = QUERY_SECONDS if source.sql else BUCKET_SECONDS if is_remote else LOOK_SECONDS
    return change_sensor(table, config, job, stamp, seconds)


def database_sensor(
    name: str, source: Location, left_out: list[str], graph: list[Asset], config: str, job: Any
) -> dg.SensorDefinition:
    def stamp(_: object) -> object:
        files = list(map(files_stamp, _files_read(graph)))
        return (source_stamp(), files) if files else source_stamp()

    def source_stamp() -> object:
        if folder := source.folder:
            return list(map(files_stamp, table_files(folder).values()))
        if path := source.path:  # A write may lie in the log beside the file for long. Reading alone leaves that empty.
            logs = [log for ending in ("-wal", ".wal") if (log := path.with_name(path.name + ending)).exists()]
            return [files_stamp(file) for file in (path, *logs) if file == path or file.stat().st_size]
        from tree_assets.io.databases.snapshot import database_stamp

        return in_time(lambda is_late: database_stamp(source, left_out, is_late.is_set))

    return change_sensor(name, config, job, stamp, LOOK_SECONDS if source.path else QUERY_SECONDS)


def _files_read(graph: list[Asset]) -> list[Path | ObjectUrl]:
    return sorted({step.files for asset in graph for step in asset.steps if step.files}, key=str)


def folds_sensor(table: str, partitioned: Asset, graph: list[Asset], config: str, job: Any) -> dg.SensorDefinition:
    """A sensor that lists the folds of a new project. Without a partition, Materialize all launches nothing."""

    @dg.sensor(
        name=f"{identifier(table)}_{identifier(beside(partitioned.name, 'list_folds'))}",
        job=job,
        description="Lists the folds of `walk_forward` once, so that they can be materialized as partitions.",
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def list_folds(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if context.instance.get_dynamic_partitions(str(partitions_of(table, partitioned).name)):
            return dg.SkipReason("The folds are listed.")
        needed, nearest = [beside(partitioned.name, "folds")], parents(graph)
        for name in needed:
            needed += [parent for parent in nearest[name] if parent not in needed]
        assets = [asset_key(table, name) for name in reversed(needed)]
        return dg.RunRequest(run_key=config, asset_selection=assets)

    return list_folds


def change_sensor(name: str, config: str, job: Any, stamp: Stamp, seconds: int) -> dg.SensorDefinition:
    """A sensor that runs the job when the stamp or the config changes, and again if that run fails, unless on a check.

    `config` is a digest of the job's config.
    """

    @dg.sensor(
        name=f"{identifier(name)}_watch",
        job=job,
        description="Runs the job when its source or its config changes.",
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        try:
            now = digest(name, config, stamp(context))
        except (TreeAssetsError, OSError) as error:
            return dg.SkipReason(str(error))
        if now == context.cursor and (reason := _why_not_again(context.instance, now)):
            return dg.SkipReason(reason)
        if len(_unfinished_runs(context.instance, job.name)) >= _MAX_UNFINISHED:
            return dg.SkipReason("A run is already waiting for the one in progress.")
        return dg.SensorResult([dg.RunRequest(tags={_STAMP_TAG: now})], cursor=now)

    return watch


def files_stamp(source: Path | ObjectUrl) -> object:
    """The stamp of a file, a folder or a glob."""
    state = source_state(source)
    if any(isinstance(version, int) and abs(time.time() - version / 1e9) < _QUIET_SECONDS for *_, version in state):
        raise TreeAssetsError(f"{source} may still be being written.")
    return state


def in_time(look: Callable[[threading.Event], object]) -> object:
    """Call `look` for a stamp. If it takes too long, give the hour instead, so that an hourly run compares the rows.

    `look` should stop once the event is set.
    """
    is_late, answer = threading.Event(), Future[object]()

    def work() -> None:
        try:
            answer.set_result(look(is_late))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    try:
        return answer.result(MAX_LOOK_SECONDS)
    except TimeoutError:
        is_late.set()
        return time.time() // SLOW_SOURCE_SECONDS


def _unfinished_runs(instance: dg.DagsterInstance, job: str) -> Sequence[dg.RunRecord]:
    """The job's runs that are queued or running. One that has been for over a day is taken to have been killed."""
    status, since = dg.DagsterRunStatus, datetime.now(UTC) - timedelta(days=1)
    statuses = [status.QUEUED, status.NOT_STARTED, status.STARTING, status.STARTED]
    return instance.get_run_records(dg.RunsFilter(job_name=job, statuses=statuses, updated_after=since))


def _why_not_again(instance: dg.DagsterInstance, stamp: str) -> str | None:
    runs = instance.get_run_records(dg.RunsFilter(tags={_STAMP_TAG: stamp}), limit=30)
    if not runs or runs[0].dagster_run.status != dg.DagsterRunStatus.FAILURE:
        return "Neither the source nor the config has changed."
    events = instance.all_logs(runs[0].dagster_run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
    if events and all(map(_is_a_failed_check, events)):
        return "Neither the source nor the config has changed since the last run failed a blocking check."
    failures = sum(run.dagster_run.status == dg.DagsterRunStatus.FAILURE for run in runs)
    wait = runs[0].update_timestamp.timestamp() + RETRY_SECONDS * 2 ** (failures - 1) - time.time()
    return f"The last run failed. It is tried again in {wait:,.0f} seconds." if wait > 0 else None


def _is_a_failed_check(event: Any) -> bool:
    failure = event.dagster_event.step_failure_data.user_failure_data
    return bool(failure) and failure.metadata.get(EXIT_CODE) == dg.MetadataValue.int(1)


def _rows_stamp(source: Source, context: dg.SensorEvaluationContext) -> object:
    if (sql := source.sql) and (url_env := source.url_env):
        from tree_assets.io.sql import query_stamp

        return in_time(lambda is_late: query_stamp(sql, url_env, is_late.is_set))
    if source.asset:
        made = context.instance.fetch_materializations(dg.AssetKey.from_user_string(source.asset), limit=1).records
        if not made:
            raise TreeAssetsError(f"{source.asset} has not been materialized yet.")
        return made[0].storage_id
    return None
