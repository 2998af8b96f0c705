"""`tree-assets ui`: Dagster's UI in Chromium, and schedules and sensors under its daemon. One server serves all."""

import re
import shutil
import signal
import socket

import dagster as dg
import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from tests.workspace import COMMAND, ENDLESS, Workspace, customers, free_port, started, wait_for

PATIENCE_MS = 240_000


@pytest.fixture(scope="module")
def server(first_run, tmp_path_factory):
    workspace = Workspace(shutil.copytree(first_run[0].folder, tmp_path_factory.mktemp("ui") / "project"))
    config = yaml.safe_load(workspace.configure(schedule="* * * * *", watch=True).config.read_text())
    config["tables"]["endless"] = {"source": "customers.csv", "synthesize": ENDLESS}
    workspace.config.write_text(yaml.safe_dump(config))
    port = free_port()
    # As a shell's background job does, it starts with Ctrl-C ignored.
    background = ["sh", "-c", 'trap "" INT HUP; exec "$@"', "sh", *COMMAND, "ui", "--port", port]
    with (
        (log := workspace.folder / "log").open("w") as out,
        started(background, cwd=workspace.folder, stdout=out) as process,
    ):
        wait_for(lambda: listening(port))
        with dg.DagsterInstance.from_config(str(workspace.store / "dagster")) as instance:
            yield workspace, instance, f"http://127.0.0.1:{port}"
            wait_for(lambda: all(run.is_finished for run in instance.get_runs()))
        process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 0
    assert "DEBUG" not in log.read_text()


@pytest.fixture(scope="module")
def page(server):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1600, "height": 900})
        page.set_default_timeout(PATIENCE_MS)
        page.route(lambda url: not url.startswith(server[2]), lambda route: route.abort())
        yield page
        page.close()


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def computed_by(instance, tag, number=0):
    """The assets that the run computed, once it has succeeded."""
    filters = dg.RunsFilter(tags=tag)
    wait_for(lambda: [run for run in instance.get_runs(filters, ascending=True)[number:] if run.is_finished])
    run = instance.get_runs(filters, ascending=True)[number]
    assert run.is_success
    made = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION).records
    assert len(made) == 19
    return {one.asset_key.path[1] for one in made if not one.asset_materialization.metadata["cached"].value}


def press_materialize(page, address, instance, table):
    page.goto(f"{address}/locations/tree_assets.definitions/jobs/refresh_{table}")
    page.get_by_role("button", name=re.compile("Materialize all")).click()
    filters = dg.RunsFilter(job_name=f"refresh_{table}", tags={"dagster/from_ui": "true"})
    run = wait_for(lambda: page.wait_for_timeout(100) or instance.get_runs(filters))[0]
    page.goto(f"{address}/runs/{run.run_id}")
    return run.run_id


def test_the_schedule_and_the_sensor_are_on_and_recompute_only_what_is_new(server):
    workspace, instance, _ = server
    assert not instance.telemetry_enabled
    sensor = {"dagster/sensor_name": "customers_watch"}
    assert computed_by(instance, sensor) == set()
    assert computed_by(instance, {"dagster/schedule_name": "customers_schedule"}) == set()
    schedule = next(state for state in instance.all_instigator_state() if state.name == "customers_schedule")
    instance.stop_schedule(schedule.instigator_origin_id, schedule.selector_id, None)

    workspace.with_rows(customers(250))
    assert "denoisers" in computed_by(instance, sensor, 1)
    assert len(workspace.copy()) == 250


def test_materialize(server, page):
    workspace, instance, address = server
    shutil.rmtree(workspace.output)
    press_materialize(page, address, instance, "customers")
    expect(page.get_by_text("Success", exact=True).first).to_be_visible(timeout=PATIENCE_MS)
    assert computed_by(instance, {"dagster/from_ui": "true"}) == set()
    assert len(workspace.files()) == 7


def test_an_edit_of_the_config_reloads_the_graph(server, page):
    workspace, _, address = server
    config = yaml.safe_load(workspace.config.read_text())
    config["tables"]["added"] = {"source": "customers.csv"}
    workspace.config.write_text(yaml.safe_dump(config))
    query = {"query": "{ assetNodes { assetKey { path } } }"}
    wait_for(
        lambda: page.wait_for_timeout(1000) or "added" in page.request.post(f"{address}/graphql", data=query).text()
    )


def test_terminate(server, page):
    _, instance, address = server
    run_id = press_materialize(page, address, instance, "endless")
    wait_for(lambda: any((event.step_key or "").endswith("denoisers") for event in instance.all_logs(run_id)))
    confirm = page.get_by_role("button", name=re.compile("Terminate 1 run"))

    def is_offered():
        # A page that was loaded while the run was starting, or the code was reloading, offers only to force its end.
        page.reload()
        page.get_by_role("button", name="Terminate").click()
        page.wait_for_timeout(2000)
        return confirm.is_visible()

    wait_for(is_offered)
    confirm.click()
    wait_for(lambda: page.wait_for_timeout(100) or instance.get_run_by_id(run_id).is_finished)
    assert instance.get_run_by_id(run_id).status == dg.DagsterRunStatus.CANCELED
