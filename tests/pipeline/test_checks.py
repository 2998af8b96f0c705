"""The asset checks, and the gate in front of `share/`."""

import json
import logging
import re
from hashlib import sha256

import dagster as dg
import pandas as pd

from tests.workspace import TABLE_CHECKS, command, customers, failure, metadata

IMPOSSIBLE = {"max_membership_auc": 0}


def checks(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


def failed(result):
    return {name for name, check in checks(result).items() if not check.passed}


def test_checks_and_assets_give_their_figures(done, instance):
    result = done.materialize(instance)
    assets = metadata(result)
    lines = [line for entries in assets.values() for line in entries.get("skipped_checks", "").splitlines()]
    skipped = {line.partition(":")[0] for line in lines}
    assert {"histories", "row_drift"} <= skipped and checks(result).keys() == set(TABLE_CHECKS) - skipped
    for check in checks(result).values():
        assert {"result", "if_it_fails", "figure", "threshold"} <= check.metadata.keys(), check
        assert len(str(check.metadata["figure"].value)) <= 12
    assert all({"cached", "seconds", "stored_bytes"} <= entries.keys() for entries in assets.values())
    assert assets["raw"]["dagster/row_count"] == 300
    assert [column.name for column in assets["approved"]["dagster/column_schema"].columns] == list(customers())
    for asset, figure in [("quality", "membership_auc"), ("predictions", "auc"), ("predictions", "auc_baseline")]:
        assert type(assets[asset][figure]) is float


def test_a_failed_blocking_check_leaves_share_as_it_was_whatever_is_materialized(done, instance):
    shared = done.files("share")
    result = done.configure(synthesize={"rows": 200}, checks=IMPOSSIBLE).materialize(instance)
    assert not result.success
    assert checks(result)["membership"].severity == dg.AssetCheckSeverity.ERROR
    assert "membership" in failed(result)
    for text in (failure(result), checks(result)["membership"].description, done.files()["report.html"].decode()):
        assert "The copy was blocked by membership" in text and "(set by max_membership_auc). share/ is" in text
    assert "share/ still holds an earlier copy, which was approved as version 1" in failure(result)
    assert not {"approved", "export"} & metadata(result).keys()
    key = dg.AssetCheckKey(dg.AssetKey(["customers", "validated"]), "row_drift")
    unexamined = instance.event_log_storage.get_latest_asset_check_execution_by_key([key])[key].evaluation
    assert unexamined.severity == dg.AssetCheckSeverity.WARN and "does not apply" in unexamined.description
    assert json.loads(done.files()["metrics.json"])["passed"] is False

    for names in (["export"], ["synthetic", "export"], ["approved", "export"]):
        assert not done.materialize(instance, *names).success
    assert done.files("share") == shared


def test_the_owner_of_a_blocked_copy_is_told_that_it_is_still_shared_until_it_is_withdrawn(done):
    printed = done.configure(checks={"max_exact_copies": 0}, predict=False).run()
    for text in (printed.output, done.files()["report.html"].decode()):
        assert "share/ still holds this same copy" in text and "tree-assets withdraw customers 1" in text
    assert command("withdraw", "customers", 1).exit_code == 0
    done.run()
    assert "No earlier version of the copy is in share/" in done.files()["report.html"].decode()


def test_run_and_both_reports_count_the_checks_of_the_copy_alike(first_run):
    workspace, printed = first_run
    tally = re.search("Checks of the copy: .*", printed.output)[0]
    assert all(f"{tally}." in workspace.files()[name].decode() for name in ("report.html", "share/report.html"))


def test_a_part_of_the_graph_does_not_run_on_the_rows_of_a_source_that_has_changed(done, instance):
    assert done.materialize(instance, "predictions").success
    result = done.with_rows(customers(250)).materialize(instance, "predictions")
    assert "The source has changed since `raw` was materialized" in failure(result)


def test_a_runs_tag_says_whether_anything_was_computed(done, instance):
    results = done.materialize(instance), done.configure(synthesize={"rows": 200}).materialize(instance)
    assert [instance.get_run_by_id(own.run_id).tags["results"] for own in results] == ["cached", "computed"]


def test_a_copy_that_was_never_judged_is_not_exported(done, instance):
    shared = done.files("share")
    assert done.configure(synthesize={"rows": 200}).materialize(instance, "synthetic").success
    assert "`quality` has no result" in failure(done.materialize(instance, "export"))
    assert done.files("share") == shared


def test_a_source_that_breaks_its_rules_stops_both_graphs(done, instance):
    before = done.files()
    result = done.configure(columns={"age": {"min": 30}}).materialize(instance)
    assert failed(result) == {"source_rules"}
    assert checks(result)["source_rules"].metadata["figure"].value == round((customers()["age"] < 30).mean(), 6)
    assert metadata(result).keys() == {"raw"}
    key = dg.AssetCheckKey(dg.AssetKey(["customers", "approved"]), "membership")
    unreached = instance.event_log_storage.get_latest_asset_check_execution_by_key([key])[key].evaluation
    assert unreached.severity == dg.AssetCheckSeverity.WARN and "did not run" in unreached.description
    assert "failed a blocking check" in failure(done.materialize(instance, "splits"))
    assert done.files() == before


def test_drift_is_measured_from_the_last_good_run(done, instance):
    drifted = customers(100).assign(age=lambda frame: frame["age"] + 40, score=pd.RangeIndex(100) % 7)
    done.with_rows(drifted).configure(synthesize=False)
    drift = {"column_drift", "row_drift", "shape_drift"}
    assert failed(done.materialize(instance, "raw", "validated")) == drift  # which is no good run yet

    result = done.materialize(instance)
    assert result.success
    assert drift <= failed(result)
    assert checks(result)["row_drift"].severity == dg.AssetCheckSeverity.WARN
    assert drift <= failed(done.materialize(instance))  # the same file again is no less changed
    assert not failed(done.with_rows(drifted[1:]).materialize(instance, "raw", "validated"))


def test_a_copy_that_is_not_shown_to_be_safe_is_sent_only_at_its_owners_risk(fresh, instance):
    result = fresh.with_rows(customers(12)).configure(predict=False).materialize(instance)
    membership, metrics = checks(result)["membership"], json.loads(fresh.files()["metrics.json"])
    assert not membership.passed and membership.severity == dg.AssetCheckSeverity.ERROR
    assert not {"approved", "export"} & metadata(result).keys() and not fresh.files("share")
    assert (metrics["passed"], metrics["blocked"]) == (False, True)
    for text in (failure(result), fresh.files()["report.html"].decode()):
        assert "not shown to be safe: membership did not run" in text and "checks: {undecided: send}" in text

    result = fresh.configure(predict=False, checks={"undecided": "send"}).materialize(instance, "approved")
    membership = checks(result)["membership"]
    assert result.success and not membership.passed and membership.severity == dg.AssetCheckSeverity.WARN


def test_a_file_of_too_few_rows_is_blocked_unless_the_flag_accepts_the_risk_and_then_has_not_passed(fresh):
    source = fresh.with_rows(customers(12)).source
    assert command("run", source, "--junit", "checks.xml").exit_code == 1 and not fresh.files("share")
    assert 'failures="3"' in (fresh.folder / "checks.xml").read_text()
    assert command("run", source, "--undecided", "send").exit_code == 0
    metrics = json.loads(fresh.files()["metrics.json"])
    assert (metrics["passed"], metrics["blocked"]) == (False, False)
    assert "This copy was not shown to be safe to send" in fresh.files()["share/report.html"].decode()


def test_a_small_steered_copy_is_cross_fitted_and_its_shown_figures_are_the_judged_ones(fresh):
    limits = {"max_membership_auc": 0.7, "max_shape_error": 0.9, "max_pair_error": 0.9}
    fresh.with_rows(customers(60)).configure({"balance": "country"}, predict=False, checks=limits)
    assert fresh.run().exit_code == 0
    metrics = json.loads(fresh.files()["metrics.json"])
    verdicts = {verdict["name"]: verdict for verdict in metrics["checks"]}
    assert metrics["passed"] and " fits)" in verdicts["membership"]["summary"]
    for check, shown in [("membership", "membership_auc"), ("shapes", "shape_error"), ("pairs", "pair_error")]:
        assert round(verdicts[check]["figure"], 4) == metrics["synthetic"][shown]


def test_a_risk_is_a_blocking_check_once_its_limit_is_set(done, instance):
    result = done.configure(sensitive=["age"], checks={"max_inference": 0.5}).materialize(instance)
    inference = checks(result)["inference"]
    assert inference.blocking and inference.severity == dg.AssetCheckSeverity.ERROR
    assert not checks(result)["linkability"].blocking
    assert "'age'" in inference.metadata["result"].value


def test_the_shared_report_names_its_copy_and_no_value_or_path(done):
    assert (
        done.configure(synthesize={"given": {"age": "77"}, "random_state": 4711}, checks={"max_shape_error": 0.9})
        .run()
        .exit_code
        == 0
    )
    files = done.files("share")
    page = files["share/report.html"].decode()
    provenance = page[page.index('id="provenance"') : page.index('id="checks"')].replace("&nbsp;", " ")
    for text in (sha256(files["share/synthetic.parquet"]).hexdigest(), "4711", "timesteps: 3", "max_shape_error: 0.9"):
        assert text in provenance
    assert "given: set" in provenance and str(done.folder) not in page and "customers.csv" not in page


def test_users_text_is_never_markdown(fresh, instance):
    name = "![x](http://localhost/x.png)"
    fresh.with_rows(customers().rename(columns={"age": name})).configure(columns={name: {"min": 19}}, max_bad_rows=0.1)
    result = fresh.materialize(instance, "raw", "validated")
    events = [event.materialization for event in result.get_asset_materialization_events()]
    values = [value for event in [*events, *checks(result).values()] for value in event.metadata.values()]
    assert name in metadata(result)["validated"]["notes"]
    assert any(name in line.user_message for line in instance.all_logs(result.run_id) if line.level == logging.WARNING)
    assert not any(isinstance(value, dg.MarkdownMetadataValue) for value in values)
