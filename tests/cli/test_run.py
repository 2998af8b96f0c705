import re
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest

from tests.workspace import TABLE_CHECKS, command, customers
from tree_assets.cli.display import headline


def test_it_tells_of_each_step_and_column_and_ends_with_figures_and_paths(first_run):
    workspace, result = first_run
    assert len(result.steps("computed")) == 19
    for text in ["    country ", "Checks of the copy: ", "membership_auc 0.", "(baseline 0."]:
        assert text in result.output
    assert all(f"customers/{name}\n" in result.output for name in workspace.files())


def test_one_file_needs_no_config(fresh):
    customers(60).to_csv("Kunder på lager.csv", index=False)
    result = command("run", "Kunder på lager.csv", "--rows", 25)
    assert result.exit_code == 0, result.output
    assert "splits" not in result.output
    assert len(pd.read_parquet("output/Kunder på lager/share/synthetic.parquet")) == 25


def test_only_one_graph(done):
    shutil.rmtree(done.output)
    assert done.run("--only", "predict", "--table", "customers").exit_code == 0
    assert done.files().keys() == {"predictions.parquet", "predictor.zip", "metrics.json", "report.html"}


def test_junit_lists_every_check(first_run):
    suite = ElementTree.parse(first_run[0].folder / "checks.xml").find("testsuite")
    assert [case.get("name") for case in suite] == TABLE_CHECKS
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == (str(len(TABLE_CHECKS)), "0", "0")


@pytest.mark.parametrize(
    ("table", "code", "failures", "text"),
    [
        ({"checks": {"max_shape_error": 0}}, 0, [], "Warning from shapes"),
        ({"checks": {"max_membership_auc": 0}}, 1, ["membership"], "blocked by membership"),
        ({"columns": {"age": {"max": 70}}}, 1, ["source_rules"], "age"),
        ({"columns": {"age": {}}, "strict": True}, 1, ["source_rules"], "spend"),
    ],
)
def test_only_a_blocking_check_exits_1(done, table, code, failures, text):
    result = done.configure(**table).run("--junit", "ci/checks.xml")
    assert result.exit_code == code
    assert text in result.output
    cases = ElementTree.parse("ci/checks.xml").findall("*/testcase")
    assert len(cases) == len(TABLE_CHECKS)
    assert [case.get("name") for case in cases if case.find("failure") is not None] == failures


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("run absent.csv", "absent.csv does not exist"),
        ("run absent.yaml", "tree-assets init"),
        ("run header.csv", "header.csv"),
        ("run three.csv", "3 rows"),
        ("run customers.csv --target churnd", "Did you mean 'churned'"),
        ("run customers.csv --target churned --time day", "'day'"),
        ("run customers.csv --time age", "needs a target"),
        ("run customers.csv --only predict", "Give a target"),
        ("run --table costumers", "Did you mean 'customers'"),
        ("run --undecided send", "set `undecided` under `checks`"),
        ("run --rows 5", "Set them in tables.yaml"),
        ("ui absent.yaml", "tree-assets init"),
        ("clean absent.yaml", "absent.yaml does not exist"),
    ],
)
def test_input_that_cannot_be_used_exits_2(fresh, arguments, text):
    customers(0).to_csv("header.csv", index=False)
    customers(3).to_csv("three.csv", index=False)
    result = command(*arguments.split())
    assert result.exit_code == 2
    assert text in result.output
    assert not (fresh.folder / "output").exists()


@pytest.mark.parametrize(("holdout", "checks"), [(0.2, {"undecided": "send"}), (0, None)])
def test_a_risk_that_is_accepted_warns_and_is_skipped_in_junit(fresh, holdout, checks):
    fresh.with_rows(customers(15)).configure({"holdout": holdout}, predict=False, checks=checks)
    result = fresh.run("--junit", "checks.xml")
    assert result.exit_code == 0 and "not shown to be safe, since membership did not run" in result.output
    assert "column_drift, row_drift, shape_drift: Does not apply" in result.output
    assert ElementTree.parse("checks.xml").find("*/testcase[@name='membership']/skipped") is not None


def test_what_the_rows_obey_is_listed_and_a_copy_that_breaks_it_warns(fresh):
    rows = customers().assign(total=lambda rows: (rows["spend"] + rows["age"]).round(2))
    given = {"age": "50", "spend": "40", "total": "60"}
    result = fresh.with_rows(rows).configure({"given": given}, predict=False).run()
    assert result.exit_code == 0 and "follows these patterns" in result.output
    assert re.search(r"Warning from invariants.*\n.*total.*in 100% of its rows", result.output)
    assert "Patterns found" in fresh.files()["share/report.html"].decode()


def test_an_unknown_sensitive_column_is_refused_before_any_fit(fresh):
    result = fresh.configure(sensitive="agee").run()
    assert result.exit_code == 2 and "Under `sensitive`, 'agee'" in result.output and "encoded" not in result.output


def test_users_text_cannot_drive_the_terminal(fresh):
    fresh.with_rows(customers().rename(columns={"age": "[bold]\x1b[2J"})).configure(
        columns={"spend": {"max": 1}}, strict=True
    )
    result = fresh.run("--junit", "checks.xml")
    assert "[bold]\\x1b[2J" in result.output
    assert "\x1b" not in result.output
    assert ElementTree.parse("checks.xml").find("*/testcase/failure") is not None


def test_the_ui_says_that_it_cannot_load_a_users_asset(fresh):
    fresh.configure(source={"asset": "crm/customers"})
    result = command("ui")
    assert result.exit_code == 2 and "crm/customers" in result.output


def test_a_figure_has_no_exponent():
    figures = {"rmse": 14312.4, "rmse_baseline": 300.71, "log_loss": 0.00001234, "auc": 1.0}
    assert headline(figures) == "rmse 14312 (baseline 300.7), log_loss 0.00001234, auc 1"
