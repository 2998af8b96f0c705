"""Formulas that hold under a condition, in simulated tables."""

import numpy as np
import pandas as pd
import pytest

from tests.constraints.test_discovery import found
from tests.copies import QUICK, fitted
from tree_assets import DatabaseSynthesizer

ROWS = 700
HOURLY, SALARIED = 'if kind == "hourly" then pay == rate * hours', 'if kind == "salaried" then pay == salary / 12'


@pytest.fixture(scope="module")
def payroll():
    rng = np.random.default_rng(0)
    kind = rng.choice(["hourly", "salaried", "other"], ROWS, p=[0.45, 0.4, 0.15])
    rate, hours = rng.uniform(12, 60, ROWS).round(2), rng.integers(60, 200, ROWS)
    salary = rng.integers(300, 1200, ROWS) * 100
    pay = np.select([kind == "hourly", kind == "salaried"], [rate * hours, salary / 12], rng.lognormal(8, 0.5, ROWS))
    return pd.DataFrame({"kind": kind, "rate": rate, "hours": hours, "salary": salary, "pay": pay.round(2)})


def test_each_kind_of_pay_keeps_its_formula(payroll):
    copy = fitted(payroll).sample()
    hourly, salaried, other = (copy[copy["kind"] == kind] for kind in ("hourly", "salaried", "other"))
    assert (abs(hourly["pay"] - hourly["rate"] * hourly["hours"]) < 0.0051).all()
    assert (abs(salaried["pay"] - salaried["salary"] / 12) < 0.0051).all()
    assert np.isclose(other["pay"], other["salary"] / 12, atol=0.01).mean() < 0.05
    assert (copy["kind"].value_counts() - payroll["kind"].value_counts()).abs().max() < 0.08 * ROWS


def test_the_order_of_the_columns_does_not_matter_and_ignore_turns_one_off(payroll):
    assert set(found(payroll)) == set(found(payroll.iloc[:, ::-1])) == {HOURLY, SALARIED}
    assert found(payroll, rules=[{"ignore": HOURLY}]) == [SALARIED]


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        ("(method == 'card') * (0.029 * amount + 0.3)", 'if method == "card" then fee == 0.029 * amount + 0.3'),
        ("(amount >= 100) * 0.1 * amount", "if amount >= 100 then fee == 0.1 * amount"),
        ("(method == 'card') * (0.02 * amount + other / 50)", None),
    ],
)
def test_a_fee_is_found_only_if_it_is_exact(formula, text):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"method": rng.choice(["card", "cash"], ROWS), "amount": rng.lognormal(4, 1, ROWS).round(2)})
    other = rng.uniform(1, 9, ROWS)
    fee = frame.assign(other=other).eval(formula, engine="python")
    formulas = [rule for rule in found(frame.assign(fee=fee.where(fee > 0, other).round(2))) if "*" in rule]
    assert formulas == [text] * bool(text)


def test_what_other_constraints_imply_is_not_listed():
    rng = np.random.default_rng(0)
    method, amount = rng.choice(["card", "cash", "wire"], ROWS), rng.lognormal(4, 1, ROWS).round(2)
    fee = np.select([method == "card", method == "cash"], [0.02 * amount, 0], rng.uniform(1, 9, ROWS)).round(2)
    frame = pd.DataFrame({"method": method, "fee": fee, "amount": amount, "total": (amount + fee).round(2)})
    formulas = [rule for rule in found(frame) if "amount" in rule or "total" in rule]
    assert sorted(rule.startswith('if method == "card" then fee ==') for rule in formulas) == [False, True]


def test_a_child_keeps_a_formula_under_a_condition_on_its_parent(payroll):
    people = payroll[["kind", "rate"]].head(ROWS // 3).reset_index(names="id")
    slips = payroll[["hours", "pay"]].assign(person=np.arange(ROWS) % len(people))

    def joined(tables):
        rows = tables["slips"].merge(tables["people"], left_on="person", right_on="id")
        return rows["kind"] == "hourly", (rows["rate"] * rows["hours"]).round(2), rows["pay"]

    is_hourly, product, _ = joined({"people": people, "slips": slips})
    slips["pay"] = product.where(is_hourly, np.random.default_rng(1).lognormal(8, 0.5, ROWS).round(2))
    keys = {"people": {"primary_key": "id"}, "slips": {"foreign_keys": [{"columns": "person", "table": "people"}]}}
    model = DatabaseSynthesizer(tables=keys, n_jobs=1, **QUICK).fit({"people": people, "slips": slips})
    is_hourly, product, pay = joined(model.sample())
    assert is_hourly.mean() > 0.3 and np.isclose(pay, product, atol=0.011)[is_hourly].mean() > 0.97
    assert any('"hourly"' in rule.text for rule in model.fitted_.model.relations)
