"""Declared analyses give the textbook's estimates, and their influence predicts a copy's errors."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

from tests.analyses.trial import clinic, paths, trial
from tree_assets.analyses.declared import parse_analyses
from tree_assets.analyses.estimates import Estimates
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import read_record, write_record

COX = {"formula": "days ~ arm + age", "model": "cox", "event": "death"}
ANALYSES = [
    "cost ~ arm * sex + log(age) + age^2",
    {"formula": "event ~ arm:sex + I(age > 60)", "weights": "weight", "cluster": "site"},
    {"formula": "visits ~ arm + C(site) + offset(log1p(days))", "model": "poisson"},
    COX,
    {"sql": "select arm, avg(cost), sum(cost) as total, count(*) from trial where age > 40 group by 1"},
]


def fit(declared, rows, **options):
    return parse_analyses([declared])[0].fit(rows if isinstance(rows, dict) else {"table": rows}, **options)


@pytest.mark.parametrize(
    ("outcome", "model", "reference"),
    [
        ("cost", None, LinearRegression()),
        ("event", None, LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)),
        ("visits", "poisson", PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10)),
    ],
)
def test_the_coefficients_are_scikit_learns(outcome, model, reference):
    rows = trial()
    found = fit({"formula": f"{outcome} ~ arm * `sex` + log(age)", "model": model, "weights": "weight"}, rows)
    placebo, male = rows.arm == "placebo", rows.sex == "m"
    reference.fit(np.c_[placebo, male, np.log(rows.age), placebo & male], rows[outcome], sample_weight=rows.weight)
    assert found.terms == ["(intercept)", "arm[placebo]", "`sex`[m]", "log(age)", "arm[placebo]:`sex`[m]"]
    assert found.coefficients == pytest.approx(np.r_[reference.intercept_, np.ravel(reference.coef_)], rel=1e-5)


def test_a_cox_model_maximizes_the_partial_likelihood_and_keeps_no_ones_time():
    rows = trial(300)
    found = fit(COX, rows)
    x, days, died = np.c_[rows.arm == "placebo", rows.age], rows.days.to_numpy(), rows.death.to_numpy()

    def likelihood(beta):
        return (x @ beta - np.log((days >= days[:, None]) @ np.exp(x @ beta)))[died].sum()

    steps = np.r_[np.eye(2), -np.eye(2)] * found.standard_errors / 100
    assert all(likelihood(found.coefficients + step) < likelihood(found.coefficients) for step in steps)
    assert len(found.model.hazard.times) <= died.sum() / 5
    assert not np.isin(found.model.hazard.times, days).any()


@pytest.mark.parametrize("declared", ANALYSES)
def test_the_influence_predicts_the_errors_which_have_the_standard_errors_size(declared, tmp_path):
    real = {"table": trial(2000)}
    write_record(fit(declared, real), tmp_path)
    found = read_record(Estimates, tmp_path)
    assert np.abs([found.errors(real), found.influence(real).sum(axis=0)]).max() < 1e-5
    copies = [{"copy": trial(4000, seed)} for seed in range(1, 9)]
    errors = np.array([found.errors(copy) for copy in copies])
    predicted = np.array([found.influence(copy).mean(axis=0) * found.rows for copy in copies])
    assert np.abs(errors - predicted).mean() < 0.2
    assert 0.5 < np.sqrt(2 * errors.var(axis=0, ddof=1).mean()) < 1.5


def test_repeating_each_subjects_row_does_not_narrow_the_errors():
    rows = trial(300)
    for declared in (ANALYSES[0], COX, {"sql": "select avg(cost) from t"}):
        repeated = fit(declared, pd.concat([rows] * 3), subjects={"table": np.tile(np.arange(300), 3)})
        assert repeated.standard_errors == pytest.approx(fit(declared, rows).standard_errors)


def test_a_row_comes_with_its_ancestors_columns():
    tables = clinic()
    flat = tables["visits"].merge(tables["patients"], left_on="patient", right_on="id")
    options = {"paths": paths, "subjects": {"visits": tables["visits"].patient.fillna(-1), "patients": np.arange(400)}}
    found = fit("charge ~ patients.arm", tables, **options)
    means = flat.groupby("arm").charge.mean()
    assert found.table == "visits" and found.coefficients[1] == pytest.approx(means.diff().iloc[1])
    assert not found.influence(tables)[tables["visits"].patient.isna()].any()
    query = "select p.arm, avg(charge) from patients p {} join visits v on v.patient = p.id group by all"
    inner, left = (fit({"sql": query.format(side)}, tables, **options) for side in ("", "left"))
    assert (inner.table, left.table) == ("visits", "patients")
    assert inner.coefficients == pytest.approx(means.to_numpy()) == left.coefficients
    assert inner.standard_errors == pytest.approx(left.standard_errors)
    with pytest.raises(TreeAssetsError, match=r"Did you mean 'patients\.arm'"):
        fit("charge ~ arm", tables, **options)


def test_what_few_subjects_decide_or_cannot_be_estimated_is_left_out_with_a_note():
    rows = trial(400).assign(months=lambda rows: 12 * rows.age, is_rare=np.arange(400) < 3)
    rows["town"] = np.where(rows.is_rare, "Smallville", np.where(np.arange(400) % 2, "A", "B"))
    rows["cured"] = ~rows.event & (np.arange(400) % 10 == 0)
    rows["old"] = (rows.arm == "placebo") & (rows.age > 60) | rows.index.isin(rows.index[rows.arm == "drug"][:2])
    for formula, terms, note in [
        ("cost ~ age + months", ["age"], "collinear"),
        ("cost ~ age + is_rare", ["age"], "too few subjects"),
        ("cost ~ arm * old", ["arm[placebo]", "old"], "too few subjects"),
        ("cost ~ town", ["town[B]"], "fewer than 5"),
        ("event ~ cured + age", ["age"], "perfectly"),
    ]:
        found = fit(formula, rows)
        assert found.terms[1:] == terms and note in found.notes[0] and "Smallville" not in repr(found)
    assert fit({"sql": "select town, avg(cost) from t group by town"}, rows).terms == ["avg(cost)[A]", "avg(cost)[B]"]
    assert fit("cost ~ exp(age)", rows).terms[1:] == ["exp(age)"]


def test_a_term_that_a_copy_lacks_has_no_error():
    rows = trial()
    for declared in ("cost ~ age + arm", COX, {"sql": "select arm, avg(cost) from t group by arm"}):
        found = fit(declared, rows)
        assert np.isnan(found.errors({"t": rows.assign(arm="drug")})).sum() == 1
        assert np.isnan(found.errors({"t": rows.head(0)})).all()


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ("cost ~ agee", "Did you mean 'age'"),
        ("cost + age", "needs `~`"),
        ("cost ~ age - 1", "intercept cannot be removed"),
        ("cost ~ (age + days)^2", "is not a term"),
        ("cost ~ print(age)", "no function 'print'"),
        ("cost ~ log(arm)", "must hold numbers"),
        ("cost ~ " + "(" * 390, "needs a column"),
        ("cost ~ I(2 * cost)", "exactly"),
        ({"formula": "site ~ age", "model": "logistic"}, "two values"),
        ({"formula": "days ~ age", "model": "cox"}, "needs an `event`"),
        ({"formula": "days ~ age", "sql": "select 1"}, "either"),
        ({"formular": "days ~ age"}, "Did you mean 'formula'"),
        ({"sql": "drop table t"}, "one `select"),
        ({"sql": "select avg(cost) from t; select 1"}, "one `select"),
        ({"sql": "select max(cost) from t"}, "not supported"),
        ({"sql": "select count(distinct site) from t"}, "not supported"),
        ({"sql": "select count(*) from read_csv('absent.csv')"}, "not supported"),
        ({"sql": "select avg(cost) from t where age > (select 1)"}, "not supported"),
        ({"sql": "select arm, avg(cost) from t group by arm having count(*) > 9"}, "`having` is not supported"),
        ({"sql": "select avg(cost) from t group by arm"}, "columns that it groups by"),
        ({"sql": "select avg(price) from t"}, "price"),
        ({"sql": "select avg(cast(arm as int)) from t"}, "failed: ConversionException.$"),
        ({"sql": "select avg(a.cost) from t a join t b using (arm)"}, "multiply the rows"),
        ({"sql": "select cost, avg(age) from t group by cost"}, "Nothing is left"),
    ],
)
def test_a_bad_analysis_gets_a_clear_error(declared, message):
    with pytest.raises(TreeAssetsError, match=message):
        fit(declared, trial(200))
