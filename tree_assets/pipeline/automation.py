"""Running a table by the clock, or when its source changes. Both are on as soon as a daemon runs."""

import time
from pathlib import Path
from typing import Any

import dagster as dg

from tree_assets.config.table import Schedule, Source
from tree_assets.core.errors import TreeAssetsError
from tree_assets.pipeline.resources import identifier
from tree_assets.pipeline.steps import Asset
from tree_assets.store import digest
from tree_assets.tables.io.files import source_files

LOOK_SECONDS = 10
QUERY_SECONDS = 300  # a look at a query runs it
_QUIET_SECONDS = 2  # a file younger than this may still be being written


def table_schedule(table: str, schedule: Schedule, job: Any) -> dg.ScheduleDefinition:
    try:
        return dg.ScheduleDefinition(
            name=f"{identifier(table)}_schedule",
            job=job,
            cron_schedule=schedule.cron,
            execution_timezone=schedule.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise TreeAssetsError(
            f'tables.{table}.schedule: {schedule.cron!r} is not a cron line. Give five fields, such as "0 3 * * *".'
        ) from None


def table_sensor(table: str, source: Source, graph: list[Asset], job: Any) -> dg.SensorDefinition:
    paths = sorted({step.files for asset in graph for step in asset.steps if step.files})

    @dg.sensor(
        name=f"{identifier(table)}_watch",
        job=job,
        description="Runs the table when its source changes.",
        minimum_interval_seconds=QUERY_SECONDS if source.sql else LOOK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        try:
            stamp = digest([_files_stamp(path) for path in paths], _rows_stamp(source, context))
        except (TreeAssetsError, OSError) as error:
            return dg.SkipReason(str(error))
        if stamp == context.cursor:
            return dg.SkipReason("The source has not changed.")
        return dg.SensorResult([dg.RunRequest()], cursor=stamp)

    return watch


def _files_stamp(path: Path) -> list[tuple[str, int, int]]:
    states = {str(file): file.stat() for file in source_files(path)}
    if any(abs(time.time() - state.st_mtime) < _QUIET_SECONDS for state in states.values()):
        raise TreeAssetsError(f"{path} may still be being written.")
    return [(name, state.st_size, state.st_mtime_ns) for name, state in states.items()]


def _rows_stamp(source: Source, context: dg.SensorEvaluationContext) -> object:
    if source.sql and source.url_env:
        from pandas.util import hash_pandas_object

        from tree_assets.tables.io.sql import read_sql

        frame = read_sql(source.sql, source.url_env)
        return list(frame.columns), int(hash_pandas_object(frame.astype(str), index=False).sum())
    if source.asset:
        made = context.instance.fetch_materializations(dg.AssetKey.from_user_string(source.asset), limit=1).records
        if not made:
            raise TreeAssetsError(f"{source.asset} has not been materialized yet.")
        return made[0].storage_id
    return None
