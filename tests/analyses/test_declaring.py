"""Analyses reach the model and the gate, from an estimator and from a config."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import yaml

from tests.analyses.trial import clinic, trial
from tests.copies import QUICK, fitted
from tests.workspace import SMALL_SYNTHESIZER, Workspace, command, customers
from tree_assets import DatabaseSynthesizer, Synthesizer, TreeAssetsError
from tree_assets.analyses.declared import Analysis
from tree_assets.synthesis import steps


def test_a_saved_model_has_its_analyses_and_their_estimates_but_no_real_name(tmp_path):
    rows = trial(300)[["arm", "age", "cost"]]
    rows["doctor"] = np.where(rows.index % 2, "ann.lee@example.org", "bo.chan@example.org")
    analyses = [
        "cost ~ arm + age + I(2 * age)",
        {"sql": "select avg(cost) from t where doctor = 'ann.lee@example.org'"},
    ]
    with pytest.warns(UserWarning, match="collinear"):
        fitted(rows, analyses=analyses, columns={"doctor": {"kind": "category"}}).save(tmp_path / "model.zip")
    loaded = Synthesizer.load(tmp_path / "model.zip")
    assert loaded.get_params()["analyses"][0] == {"formula": analyses[0]} and "ann.lee" not in repr(loaded.fitted_)
    assert loaded.fitted_.model.estimates[1].coefficients == pytest.approx([rows["cost"][1::2].mean()])
    for estimator in (Synthesizer, DatabaseSynthesizer):
        with pytest.raises(TreeAssetsError, match="needs `~`"):
            estimator(analyses=["cost"])
    with pytest.raises(TreeAssetsError, match="Did you mean 'age'"):
        DatabaseSynthesizer(analyses=["cost ~ aeg"], **QUICK).fit({"people": rows})


def test_a_copy_that_loses_a_declared_finding_is_blocked_and_declaring_refits_nothing(tmp_path, monkeypatch):
    def unrelated(*arguments, draw=steps.draw, **options):
        for batch in draw(*arguments, **options):
            batch.new[steps.LONE]["churned"] = batch.new[steps.LONE]["churned"].to_numpy()[::-1]
            yield batch

    monkeypatch.setattr(steps, "draw", unrelated)
    project = Workspace(tmp_path).with_rows(customers(1500))
    warned = project.configure(predict=False).run()
    assert warned.exit_code == 0 and "Warning from answers" in warned.output
    assert b"Do not trust these relations" in project.files("share")["share/report.html"]
    blocked = project.configure(predict=False, analyses=["churned ~ age"]).run()
    assert blocked.exit_code == 1 and "blocked by answers" in blocked.output and "denoisers" in blocked.steps("cached")


def test_a_mistake_in_an_analysis_stops_a_run_before_any_fit(tmp_path):
    refused = Workspace(tmp_path).with_rows(customers(100)).configure(predict=False, analyses=["churned ~ aeg"]).run()
    assert refused.exit_code == 2 and "Did you mean 'age'" in refused.output and "encoded" not in refused.output


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        ("Surv(days, death) ~ arm", "model: cox, event: death"),
        ("select arm, avg(cots) as mean from t group by arm order by mean", "Did you mean 'cost'"),
        ("SELECT avg(cost) FROM t WHERE arm = 'Placebo'", "No row meets its conditions"),
    ],
)
def test_a_common_mistake_is_told_its_remedy(analysis, message):
    with pytest.raises(TreeAssetsError, match=message):
        Analysis.parse(analysis).fit({"trial": trial(100)})


def test_a_databases_model_estimates_its_analyses_with_the_held_out_subjects_too(tmp_path):
    tables = clinic(1000)
    with closing(sqlite3.connect(tmp_path / "clinic.sqlite")) as database:
        database.executescript(
            "create table patients (id integer primary key, arm text, sex text, age real);"
            "create table visits (patient int references patients, charge real);"
        )
        for name, rows in tables.items():
            rows.dropna().to_sql(name, database, if_exists="append", index=False)
    query = "select arm, avg(charge) from visits join patients on patient = id group by arm"
    analyses = ["charge ~ patients.arm", {"sql": query}]
    config = {"source": "clinic.sqlite", "synthesize": SMALL_SYNTHESIZER, "analyses": analyses}
    (tmp_path / "tables.yaml").write_text(yaml.safe_dump({"databases": {"clinic": config}}))
    printed = command("run", tmp_path / "tables.yaml")
    assert printed.exit_code == 0, printed.output
    assert "avg(charge)[placebo]" in (tmp_path / "output/clinic/share/report.html").read_text()
    regression, averages = DatabaseSynthesizer.load(tmp_path / "output/clinic/synthesizer.zip").fitted_.model.estimates
    assert regression.rows == pytest.approx(len(tables["visits"]), rel=0.01)
    assert regression.coefficients[1] == pytest.approx(np.diff(averages.coefficients)[0])
