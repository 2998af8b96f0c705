"""The assets inside a user's own Dagster project."""

import importlib
import runpy
import shutil
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest

from tests.workspace import customers, failure, metadata
from tree_assets import build_definitions

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "embedding"


def run_all(definitions, instance, *keys):
    selection = list(map(dg.AssetKey.from_user_string, keys)) or None
    job = definitions.resolve_implicit_global_asset_job_def()
    return job.execute_in_process(instance=instance, asset_selection=selection, raise_on_error=False)


def with_reader(workspace, of):
    @dg.asset(ins={"rows": dg.AssetIn(["customers", of])})
    def reader(rows: pd.DataFrame):
        return rows

    return dg.Definitions.merge(dg.Definitions(assets=[reader]), build_definitions(workspace.config))


def test_the_example(tmp_path, instance):
    definitions = runpy.run_path(shutil.copytree(EXAMPLE, tmp_path / "example") / "definitions.py")["defs"]
    result = run_all(definitions, instance)
    assert result.success, failure(result)
    picks = result.asset_value(["market", "picks"])
    assert len(picks) == 3
    assert picks["prediction"].is_monotonic_decreasing
    assert metadata(result)["predictions"]["ic"] > 0.1

    again = metadata(run_all(definitions, instance))
    assert all(again[name]["cached"] for name in again.keys() - {"prices", "picks"})


def test_a_later_run_of_a_users_asset_receives_the_approved_copy(done, instance):
    result = run_all(with_reader(done, "approved"), instance, "reader")
    pd.testing.assert_frame_equal(result.asset_value("reader"), done.copy())


def test_a_part_of_the_graph_does_not_run_on_an_upstream_value_that_has_been_replaced(fresh, instance):
    upstream = dg.Definitions(assets=[dg.asset(lambda: customers(), key=["crm", "customers"])])
    ours = build_definitions(fresh.configure(source={"asset": "crm/customers"}).config)
    definitions = dg.Definitions.merge(upstream, ours)
    assert run_all(definitions, instance, "crm/customers", "customers/raw").success
    assert run_all(definitions, instance, "customers/validated").success
    instance.report_runless_asset_event(dg.AssetMaterialization(["crm", "customers"]))
    assert "`raw` has no result" in failure(run_all(definitions, instance, "customers/validated"))


def test_a_defs_yaml_names_a_config(fresh, monkeypatch):
    (folder := fresh.folder / "project" / "defs").mkdir(parents=True)
    (folder / "defs.yaml").write_text("type: tree_assets.TreeAssetsComponent\nattributes: {config: ../../tables.yaml}")
    (folder / "__init__.py").touch()
    monkeypatch.syspath_prepend(fresh.folder)
    definitions = dg.ComponentTree.from_module(importlib.import_module("project.defs"), fresh.folder).build_defs()
    assert definitions.resolve_job_def("refresh_customers")


def test_load_asset_value(done):
    pd.testing.assert_frame_equal(
        build_definitions(done.config).load_asset_value(["customers", "approved"]), done.copy()
    )


def test_a_job_may_leave_the_checks_out_or_have_nothing_else(done, instance):
    def run(selection):
        ours = dg.Definitions.merge(
            build_definitions(done.config), dg.Definitions(jobs=[dg.define_asset_job("j", selection)])
        )
        return ours.resolve_job_def("j").execute_in_process(instance=instance, raise_on_error=False)

    approved = dg.AssetSelection.assets(["customers", "approved"])
    result = run(approved.without_checks())
    assert result.success and set(metadata(result)) == {"approved"} and not result.get_asset_check_evaluations()
    result = run(dg.AssetSelection.checks_for_assets(["customers", "approved"]))
    assert result.success and not metadata(result) and result.get_asset_check_evaluations()

    before = done.configure(checks={"max_membership_auc": 0}, synthesize={"format": "csv"}).files()
    assert not run(approved.downstream().without_checks()).success and done.files() == before  # The gate holds.


def job_in_processes():
    selection = dg.AssetSelection.assets(["customers", "raw"], ["customers", "validated"])
    job = dg.define_asset_job("in_processes", selection, executor_def=dg.multiprocess_executor)
    return dg.Definitions.merge(build_definitions(), dg.Definitions(jobs=[job])).resolve_job_def("in_processes")


def test_each_asset_may_have_a_process_of_its_own(done):
    done.with_rows(customers(100))
    job = dg.build_reconstructable_job(__name__, "job_in_processes", reconstructor_working_directory=str(ROOT))
    with dg.instance_for_test() as instance, dg.execute_job(job, instance) as result:
        assert result.success and metadata(result)["validated"]["dagster/row_count"] == 100
        assert len({event.pid for event in result.get_asset_materialization_events()}) == 2


@pytest.mark.parametrize(("of", "message"), [("approved", "Materialize it first"), ("synthetic", "gives no rows")])
def test_a_users_asset_is_told_what_it_cannot_read(fresh, instance, of, message):
    assert message in failure(run_all(with_reader(fresh, of), instance, "reader"))


@pytest.mark.parametrize(
    ("value", "message"), [([1, 2], "gave a list"), (customers().assign(mixed=[1, "a"] * 150), "mixed")]
)
def test_an_upstream_value_that_is_no_table_is_named(fresh, instance, value, message):
    upstream = dg.Definitions(assets=[dg.asset(lambda: value, key=["crm", "customers"])])
    fresh.configure(source={"asset": "crm/customers"})
    definitions = dg.Definitions.merge(upstream, build_definitions(fresh.config))
    assert message in failure(run_all(definitions, instance, "crm/customers", "customers/raw"))
