"""The asset checks, and the gate in front of `share/`."""

import json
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
    assert checks(result).keys() == set(TABLE_CHECKS)
    for check in checks(result).values():
        ran = check.metadata["status"].value != "does not apply"
        assert {"result", "if_it_fails", *["figure", "threshold"] * ran} <= check.metadata.keys(), check
    assets = metadata(result)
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
    assert not {"approved", "export"} & metadata(result).keys()
    assert json.loads(done.files()["metrics.json"])["passed"] is False

    for names in (["export"], ["synthetic", "export"], ["approved", "export"]):
        assert not done.materialize(instance, *names).success
    assert done.files("share") == shared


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
    assert checks(result)["source_rules"].metadata["figure"].value == (customers()["age"] < 30).mean()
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
    provenance = page[page.index('id="provenance"') : page.index('id="privacy"')].replace("&nbsp;", " ")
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
    assert not any(isinstance(value, dg.MarkdownMetadataValue) for value in values)
