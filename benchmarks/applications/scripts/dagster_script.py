"""Dagster's storage of runs and their events."""

import sys
import tempfile
from pathlib import Path

import dagster as dg


@dg.asset
def orders() -> dg.MaterializeResult:
    return dg.MaterializeResult(metadata={"rows": 100})


def fill(instance: dg.DagsterInstance) -> None:
    for number in range(50):
        dg.materialize([orders], instance=instance, tags={"team": ["sales", "ops", "data"][number % 3]})


def read(instance: dg.DagsterInstance) -> None:
    runs = instance.get_runs()
    assert len(runs) > 20
    assert all(instance.get_run_by_id(run.run_id) and instance.all_logs(run.run_id) for run in runs)
    assert all(instance.get_run_stats(run.run_id) for run in runs) and instance.get_run_tag_keys()
    assert instance.get_asset_records()


with tempfile.TemporaryDirectory() as home:
    settings = f"storage: {{postgres: {{postgres_url: '{sys.argv[2]}'}}}}\ntelemetry: {{enabled: false}}"
    Path(home, "dagster.yaml").write_text(settings)
    with dg.DagsterInstance.from_config(home) as opened:
        globals()[sys.argv[1]](opened)
