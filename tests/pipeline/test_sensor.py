"""When `watch` asks for a run. `test_ui.py` has it under a real daemon."""

import os
import sqlite3
from contextlib import closing

import dagster as dg

from tests.workspace import customers
from tree_assets import build_definitions


def watcher(workspace, instance, **table):
    ours = build_definitions(workspace.configure(watch=True, **table).config)
    theirs = dg.Definitions(assets=[dg.AssetSpec(["crm", "customers"])])
    sensor = dg.Definitions.merge(ours, theirs).resolve_sensor_def("customers_watch")
    context = dg.build_sensor_context(instance=instance)

    def asks():
        answer = sensor(context)
        if isinstance(answer, dg.SensorResult):
            context.update_cursor(answer.cursor)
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


def test_a_query(fresh, instance, monkeypatch):
    monkeypatch.setenv("DB_URL", f"sqlite:///{fresh.folder / 'crm.db'}")
    asks = watcher(fresh, instance, source={"sql": "select * from customers", "url_env": "DB_URL"})
    with closing(sqlite3.connect("crm.db", isolation_level=None)) as database:
        assert not asks()
        customers().to_sql("customers", database, index=False)
        assert [asks(), asks()] == [True, False]
        database.execute("update customers set age = 99 where rowid = 1")
        assert asks()


def test_an_upstream_asset(fresh, instance):
    asks = watcher(fresh, instance, source={"asset": "crm/customers"})
    for _ in range(2):
        assert not asks()
        instance.report_runless_asset_event(dg.AssetMaterialization(["crm", "customers"]))
        assert asks()
