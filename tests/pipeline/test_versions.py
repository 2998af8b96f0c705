"""`history`, `restore`, `withdraw` and `keep`, and the comparison of a retrained predictor with the published one."""

import re
import shutil

import dagster as dg
import pandas as pd
import pytest

from tests.databases import served
from tests.workspace import Workspace, command, customers
from tree_assets import DoubleEnsembleClassifier, build_definitions


@pytest.fixture(scope="module")
def two_runs(first_run, tmp_path_factory):
    workspace = Workspace(shutil.copytree(first_run[0].folder, tmp_path_factory.mktemp("versions") / "project"))
    assert "This is version 2." in workspace.with_rows(customers(320, seed=1)).run().output
    return workspace


@pytest.fixture
def project(two_runs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(two_runs.folder, tmp_path / "project"))
    return Workspace(tmp_path / "project")


def listed(*arguments):
    return re.findall(r"version (\d+)(?: \((.*)\))?:", command("history", *arguments).output)


def test_each_result_is_listed_once_and_a_file_is_traced(project, first_run):
    assert "This is version 2." in project.run().output
    assert listed() == listed("--table", "customers") == [("1", ""), ("2", "current")]
    assert re.search(
        r"source \w{12}, config \w{12}\n  Checks: \d+ passed.*\n  Copy: .*\n  Pred", command("history").output
    )
    assert listed("--file", first_run[0].output / "share/synthetic.parquet") == [("1", "")]
    assert listed("--file", project.output / "predictor.zip") == [("2", "current")]
    assert command("history", "--file", project.source).exit_code == 1
    assert "'customers'" in command("history", "--table", "customer").output


def test_a_restored_version_stays_until_the_source_changes(project, first_run):
    assert command("restore", "customers", 1).exit_code == 0
    assert project.files() == first_run[0].files()
    assert "version 1 is restored" in project.configure(schedule="0 3 * * *").run().output
    assert project.files() == first_run[0].files()
    assert listed() == [("1", "restored"), ("2", "")]
    assert len(build_definitions(project.config).load_asset_value(dg.AssetKey(["customers", "approved"]))) == 300

    assert project.with_rows(customers(310, seed=2)).run().exit_code == 0
    assert len(project.copy()) == 310
    assert listed() == [("1", ""), ("2", ""), ("3", "current")]


def test_a_change_of_the_config_ends_a_restore(project):
    command("restore", "customers", 1)
    assert "This is version 3." in project.configure(synthesize={"rows": 350}).run().output
    assert len(project.copy()) == 350


def test_a_restore_refills_the_destination_and_scores_new_rows_with_its_predictor(project, first_run):
    customers(40, seed=5).to_csv("new.csv", index=False)
    with served("sqlite", project.folder, "STAGING") as (staging,):
        project.configure({"to": {"url_env": "STAGING", "table": "copy"}}, {"apply_to": "new.csv"}).run()
        assert staging.value("select count(*) from copy") == 320
        command("clean")
        assert command("restore", "customers", 1).exit_code == project.run().exit_code == 0
        assert staging.value("select count(*) from copy") == 300
    model = DoubleEnsembleClassifier.load(first_run[0].output / "predictor.zip")
    scored = pd.read_parquet(project.output / "scored.parquet")
    assert scored.filter(like="probab").iloc[:, -1].to_numpy() == pytest.approx(
        model.predict_proba(customers(40, seed=5).iloc[:, :3])[:, 1]
    )


def test_a_withdrawn_version_is_never_published_again(project, first_run):
    assert command("withdraw", "customers", 2).exit_code == 0
    assert not project.files()
    assert listed() == [("1", ""), ("2", "withdrawn")]
    refused = command("restore", "customers", 2)
    assert (refused.exit_code, "withdrawn" in refused.output) == (2, True)
    assert project.run().exit_code == 1
    assert project.configure(predict={"epochs": 11}).run().exit_code == 1  # The copy would be the same.
    assert not project.files("share")
    assert command("restore", "customers", 1).exit_code == project.run().exit_code == 0
    assert project.files() == first_run[0].files()


def test_clean_retains_as_many_as_keep_says_and_still_traces_the_others(project, first_run):
    project.configure(keep=1)
    command("clean")
    assert listed("--file", first_run[0].output / "metrics.json") == [("1", "no longer stored")]
    before = project.files()
    assert "no longer stored" in command("restore", "customers", 1).output
    assert "The latest is 2" in command("restore", "customers", 7).output
    assert project.files() == before


def test_a_clearly_worse_predictor_warns_on_every_run_and_blocks_once_a_limit_is_set(fresh):
    fresh.with_rows(customers(1500))
    assert "no other predictor has been published" in fresh.configure(False, {"epochs": 30}).run().output
    good, worse = fresh.files()["predictor.zip"], {"epochs": 1}

    blocked = fresh.configure(False, worse, checks={"max_loss_increase": 0.02}).run()
    assert (blocked.exit_code, "The predictor was blocked by published_model" in blocked.output) == (1, True)
    assert fresh.files()["predictor.zip"] == good
    for _ in range(2):
        warned = fresh.configure(False, worse).run()
        assert (warned.exit_code, "Warning from published_model" in warned.output) == (0, True)
    assert "published_model" not in fresh.configure(False, {"epochs": 25}).run().output


def test_rows_that_the_published_predictor_learnt_from_are_left_out_of_the_comparison(fresh):
    rows = customers(1500).dropna()
    fresh.with_rows(rows).configure(False, {"refit": True}).run()
    reshuffled = fresh.with_rows(rows.sample(frac=1, random_state=1)).run()
    assert "the published predictor has seen all the test rows" in reshuffled.output


def test_imputed_rows_go_with_the_synthesizer_that_filled_them(project):
    assert "Wrote output/customers/imputed.parquet" in project.configure({"impute": True}).run().output
    assert "Removed output/customers/imputed.parquet" in command("restore", "customers", 1).output
    assert "imputed.parquet" not in project.files()
