"""When `watch` asks for a run. `test_ui.py` has it under a real daemon."""

import os
import sqlite3
from contextlib import closing

import dagster as dg

from tests.workspace import customers
from tree_assets import build_definitions
from tree_assets.pipeline import automation


def watcher(workspace, instance, **table):
    ours = build_definitions(workspace.configure(watch=True, **table).config)
    theirs = dg.Definitions(assets=[dg.AssetSpec(["crm", "customers"])])
    sensor = dg.Definitions.merge(ours, theirs).resolve_sensor_def("customers_watch")
    context = dg.build_sensor_context(instance=instance)

    def asks():
        answer = sensor(context)
        if isinstance(answer, dg.SensorResult):
            context.update_cursor(answer.cursor)
            asks.tags = answer.run_requests[0].tags
        return isinstance(answer, dg.SensorResult)

    return asks


def test_files_once_they_are_quiet(fresh, instance):
    asks, new = watcher(fresh, instance, predict={"apply_to": "new.csv"}), fresh.folder / "new.csv"
    os.utime(fresh.source, (1, 1))
    assert not asks()  # one is missing
    new.touch()
    assert not asks()
    os.utime(new, (1, 1))
    assert [asks(), asks()] == [True, False]
    os.utime(new, (2, 2))
    assert asks()


def test_an_edit_of_the_config_asks_for_a_run(fresh, instance):
    os.utime(fresh.source, (1, 1))
    context, answers = dg.build_sensor_context(instance=instance), []
    for lowest in (70, 70, 18):
        config = fresh.configure(watch=True, columns={"age": {"min": lowest}}).config
        answers.append(answer := build_definitions(config).sensors[0](context))
        context.update_cursor(getattr(answer, "cursor", context.cursor))
    assert list(map(type, answers)) == [dg.SensorResult, dg.SkipReason, dg.SensorResult]


def test_a_table_that_is_left_out_is_not_watched(fresh, instance, monkeypatch):
    monkeypatch.setenv("DB_URL", f"sqlite:///{fresh.folder / 'crm.db'}")
    fresh.config.write_text("databases: {crm: {source: {url_env: DB_URL}, tables: {log: false}, watch: true}}")
    with closing(sqlite3.connect("crm.db", isolation_level=None)) as database:
        database.executescript("create table people (id integer primary key); create table log (line text)")
        sensor, context = build_definitions(fresh.config).sensors[0], dg.build_sensor_context(instance=instance)
        context.update_cursor(sensor(context).cursor)
        database.execute("insert into log values ('started')")
        assert isinstance(sensor(context), dg.SkipReason)
        database.execute("insert into people values (1)")
        assert isinstance(sensor(context), dg.SensorResult)


def test_only_one_run_waits_for_another(fresh, instance):
    asks, job = watcher(fresh, instance), build_definitions(fresh.config).resolve_job_def("refresh_customers")
    runs = [instance.create_run_for_job(job) for _ in range(2)]
    os.utime(fresh.source, (1, 1))
    assert not asks()
    instance.report_run_canceled(runs[0])
    assert asks()


def test_a_query(fresh, instance, monkeypatch):
    monkeypatch.setenv("DB_URL", f"sqlite:///{fresh.folder / 'crm.db'}")
    asks = watcher(fresh, instance, source={"sql": "select * from customers", "url_env": "DB_URL"})
    with closing(sqlite3.connect("crm.db", isolation_level=None)) as database:
        assert not asks()
        customers().to_sql("customers", database, index=False)
        assert [asks(), asks()] == [True, False]
        database.execute("update customers set age = 99 where rowid = 1")
        assert asks()


def test_a_query_too_slow_to_look_at_is_run_by_the_hour(fresh, instance, monkeypatch):
    monkeypatch.setattr(automation, "MAX_LOOK_SECONDS", 0.1)
    monkeypatch.setattr(automation, "SLOW_SOURCE_SECONDS", 10**10)
    monkeypatch.setenv("DB_URL", f"sqlite:///{fresh.folder / 'crm.db'}")
    (fresh.folder / "crm.db").touch()
    endless = "with recursive n(n) as (select 1 union all select n + 1 from n) select * from n"
    asks = watcher(fresh, instance, source={"sql": endless, "url_env": "DB_URL"})
    assert [asks(), asks()] == [True, False]
    monkeypatch.setattr(automation, "SLOW_SOURCE_SECONDS", 0.01)
    assert asks()


def test_a_run_that_failed_is_tried_again_unless_a_check_failed(fresh, instance, monkeypatch):
    def run(**table):
        job = build_definitions(fresh.configure(**table).config).resolve_job_def("refresh_customers")
        selection = [dg.AssetKey(["customers", name]) for name in ("raw", "validated")]
        job.execute_in_process(instance=instance, asset_selection=selection, tags=asks.tags, raise_on_error=False)

    os.utime(fresh.source, (1, 1))
    asks = watcher(fresh, instance)
    assert asks()
    run(source="absent.csv")
    assert not asks()  # not at once
    monkeypatch.setattr(automation, "RETRY_SECONDS", 0)
    assert asks()
    run(columns={"age": {"min": 70}})
    assert not asks()


def test_an_upstream_asset(fresh, instance):
    asks = watcher(fresh, instance, source={"asset": "crm/customers"})
    for _ in range(2):
        assert not asks()
        instance.report_runless_asset_event(dg.AssetMaterialization(["crm", "customers"]))
        assert asks()
