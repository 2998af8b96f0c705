"""What simulated tables obey is found, is kept in their copies, and gives no one away."""

import numpy as np
import pandas as pd
import pytest

from tests.copies import copy_of, fitted
from tree_assets import Synthesizer, TreeAssetsError
from tree_assets.constraints.discovery.infer import find_invariants, fit_constraints
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema

ROWS = 1200


def found(frame, **options):
    return [invariant.text for invariant in find_invariants(frame, infer_schema(frame, TableOptions.parse(options)), 5)]


def days(rng, start, count):
    return pd.Series(pd.Timestamp(start) + pd.to_timedelta(rng.integers(0, count, ROWS), "D"))


def age_at(born, on):
    return on.dt.year - born.dt.year - (on.dt.month * 32 + on.dt.day < born.dt.month * 32 + born.dt.day)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def invoices():
    rng = np.random.default_rng(0)
    net = rng.lognormal(4, 1, ROWS).round(2)
    tax = (net * 0.05).round(2)
    source = pd.DataFrame({"net": net, "tax": tax, "total": (net + tax).round(2), "shop": rng.choice([*"abc"], ROWS)})
    return source, fitted(source)


def expect_invoices(rows):
    assert (abs(rows["tax"] - 0.05 * rows["net"]) < 0.0051).all()
    assert np.allclose(rows["total"], rows["net"] + rows["tax"])


def test_tax_and_total_both_hold(invoices):
    expect_invoices(invoices[1].sample())


@pytest.mark.parametrize("given", [{"net": 80.0}, {"tax": 4.0}, {"total": 84.0}])
def test_a_computed_column_can_be_given(invoices, given):
    rows = invoices[1].sample(100, given=given, balance="shop")
    expect_invoices(rows)
    assert np.allclose(rows["net"], 80, atol=0.11) and rows["shop"].value_counts().min() == 33


def test_computed_columns_are_imputed(invoices, rng):
    source, model = invoices
    holed = source[:150].mask(rng.random((150, 4)) < 0.3)
    for filled in (model.impute(holed), model.impute(holed, point=True)):
        assert filled.notna().all(axis=None)
        expect_invoices(filled)


def test_given_values_overrule_what_was_inferred(invoices):
    rows = invoices[1].sample(20, given={"net": 80.0, "tax": 9.0})
    assert set(rows["net"]) == {80} and set(rows["tax"]) == {9}


def test_a_saved_model_keeps_them(invoices, tmp_path):
    invoices[1].save(tmp_path / "model.zip")
    assert Synthesizer.load(tmp_path / "model.zip").sample().equals(invoices[1].sample())


def test_one_can_be_turned_off(invoices):
    source = invoices[0][["net", "tax"]].assign(double=invoices[0]["net"][::-1].to_numpy())
    source["half"] = source["double"] / 2
    [first, second] = found(source)
    assert found(source, rules=[{"ignore": first}]) == [second]
    assert not found(source, rules=[{"ignore": "*"}])
    assert not any("tax" in text for text in found(source, rules=[{"ignore": "tax"}]))
    with pytest.raises(TreeAssetsError, match="Cannot ignore 'nett'"):
        found(source, rules=[{"ignore": "nett"}])


@pytest.mark.parametrize(
    ("formula", "decimals"),
    [
        ("1.8 * a + 32", 1),
        ("0.3 * a - 2.5 * b + c", 2),
        ("a * c", 2),
        ("703 * a / (b * b)", 1),
        ("log(a)", 6),
        ("a * c * (1 - d)", 2),
        ("a * c + b", 2),
    ],
)
def test_a_formula_holds_despite_rounding_and_dirty_rows(rng, formula, decimals):
    source = pd.DataFrame({"a": rng.lognormal(4, 0.6, ROWS).round(2), "b": rng.uniform(20, 80, ROWS).round(1)})
    source = source.assign(c=rng.integers(1, 12, ROWS), d=rng.choice([0, 0.05, 0.1, 0.25], ROWS))
    source["y"] = source.eval(formula).round(decimals).mask(np.arange(ROWS) < 8, lambda y: y[::-1].to_numpy())
    copy = copy_of(source, 1000)
    # A factor may be found as a look-up, which is estimated from rounded values and so may be off by a second unit.
    assert np.isclose(copy["y"], copy.eval(formula), rtol=0, atol=2.01 * 10.0**-decimals).mean() > 0.99


def test_a_total_of_rounded_parts_holds_and_can_be_declared(rng):
    parts = rng.lognormal(3, 1, (ROWS, 3))
    source = pd.DataFrame(parts, columns=[*"abc"]).assign(total=parts.sum(axis=1)).round(2)
    assert not np.allclose(source["total"], source.eval("a + b + c"))
    for rules in ([], ["total == a + b + c"]):
        assert copy_of(source, rules=rules).eval("abs(total - a - b - c)").max() < 0.021
    with pytest.raises(TreeAssetsError, match="broken in 1,200"):
        fitted(source.assign(total=source["total"] + 0.05).round(2), rules=["total == a + b + c"])


def test_age_follows_the_dates_of_birth_and_of_the_visit(rng):
    source = pd.DataFrame({"born": days(rng, "1940-01-01", 25_000), "visit": days(rng, "2020-01-01", 1400)})
    model = fitted(source.assign(age=age_at(source["born"], source["visit"])))
    for copy in (model.sample(), model.sample(100, given={"age": 40})):
        assert (copy["age"] == age_at(copy["born"], copy["visit"])).all()


def test_the_parts_of_a_date_agree_with_it(rng):
    date = days(rng, "2018-01-01", 2000)
    source = pd.DataFrame({"date": date, "y": date.dt.year, "m": date.dt.month, "d": date.dt.day})
    model = fitted(source.assign(weekday=date.dt.day_name()))
    for copy in (model.sample(), model.sample(100, given={"m": 2, "weekday": "Friday"})):
        assert (copy["date"].dt.strftime("%Y %-m %-d") == copy[["y", "m", "d"]].astype(str).agg(" ".join, axis=1)).all()
        assert (copy["weekday"] == copy["date"].dt.day_name()).all()


def test_year_month_and_day_alone_form_a_date(rng):
    date = pd.Series(rng.choice(pd.bdate_range("2018-01-01", "2023-12-31"), ROWS))
    copy = copy_of(pd.DataFrame({"year": date.dt.year, "month": date.dt.month, "day": date.dt.day}))
    assert pd.to_datetime(copy).dt.day_of_week.max() == 4


def test_visits_keep_to_opening_hours(rng):
    date = rng.choice(pd.bdate_range("2021-01-01", "2023-12-31"), ROWS)
    at = pd.Series(date + pd.to_timedelta(rng.integers(36, 68, ROWS) * 15, "min")).dt.tz_localize("Europe/Oslo")
    source = pd.DataFrame({"at": at, "cost": rng.normal(50 + 30 * (at.dt.day_of_week == 0), 5).round(2)})
    copy = copy_of(source)
    at = copy["at"].dt
    assert at.day_of_week.max() == 4 and at.hour.between(9, 16).all() and (at.minute % 15 == 0).all()
    assert copy["cost"][at.day_of_week == 0].mean() > 70


def test_clock_times_add_up_past_midnight(rng):
    planned, delay = rng.integers(300, 1440, ROWS), rng.geometric(0.02, ROWS) - 10
    clocks = {
        name: minutes % 1440 // 60 * 100 + minutes % 60
        for name, minutes in {"planned": planned, "left": planned + delay}.items()
    }
    copy = copy_of(pd.DataFrame(clocks).assign(delay=delay))
    assert (copy[["planned", "left"]] % 100 < 60).all(axis=None)
    assert (copy.eval("(left // 100 - planned // 100) * 60 + left % 100 - planned % 100 - delay") % 1440 == 0).all()


def test_prices_keep_their_endings(rng):
    price = rng.lognormal(5, 1, ROWS).round() + rng.choice([0.99, 0.49], ROWS, p=[0.8, 0.2])
    cents = (copy_of(pd.DataFrame({"price": price.round(2)}))["price"] * 100).round() % 100
    assert cents.isin([99, 49]).mean() > 0.99


def test_whole_prices_keep_their_endings(rng):
    price = rng.integers(8, 60, ROWS) * 100 + rng.choice([95, 99], ROWS)
    assert (copy_of(pd.DataFrame({"price": price + 100 * rng.poisson(20, ROWS)}))["price"] % 100 >= 95).mean() > 0.99


def test_a_constant_may_be_a_fraction(rng):
    frame = pd.DataFrame({"year": rng.integers(2000, 2016, ROWS), "month": rng.integers(1, 13, ROWS)})
    assert found(frame.eval("time = year + (month - 1) / 12")) == ["time == year + month / 12 - 1 / 12"]


def test_in_a_small_table_nobody_logs_in_before_they_join(rng):
    joined = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(500, size=150), "D")
    users = pd.DataFrame({"joined": joined, "logged_in": joined + pd.to_timedelta(rng.integers(1, 400, 150), "D")})
    assert fitted(users).sample(3000).eval("joined <= logged_in").all()


def test_bounds_hold(rng):
    amount, cards = rng.lognormal(9, 0.7, ROWS).round(), rng.poisson(8, ROWS) + rng.integers(0, 20, ROWS)
    source = pd.DataFrame({"amount": amount, "balance": (amount * rng.beta(4, 1, ROWS)).round(2)})
    copy = copy_of(source.assign(cards=cards, open_cards=rng.binomial(cards, rng.beta(2, 1, ROWS))))
    assert copy.eval("balance <= amount and open_cards <= cards").all()


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    age, status = rng.integers(5, 80, ROWS), rng.choice(["paid", "current", "late"], ROWS)
    closed = pd.Series(rng.uniform(1, 90, ROWS).round(1)).where(status == "paid")
    income, balance = rng.lognormal(10, 0.5, (2, ROWS)).round() * [age >= 18, status != "paid"]
    return pd.DataFrame({"age": age, "income": income, "status": status, "balance": balance, "closed": closed})


CONDITIONAL = ["if age < 18 then income == 0", 'if status == "paid" then balance == 0 and closed is not empty']


@pytest.mark.parametrize("rules", [[], [*CONDITIONAL, {"ignore": "*"}]])
def test_what_a_category_or_a_threshold_forces_holds(loans, rules):
    model = fitted(loans, rules=rules)
    for copy in (model.sample(), model.sample(200, given={"age": 17}, balance="status")):
        assert not copy.eval("age < 18 and income > 0 or status == 'paid' and balance > 0").any()
        assert copy["closed"][copy["status"] == "paid"].notna().all()


def test_they_are_listed_as_they_would_be_declared(loans):
    texts = found(loans)
    assert {CONDITIONAL[0], 'if status == "paid" then balance == 0'} <= set(texts)
    assert not found(loans, rules=texts)


def test_a_pair_of_categories_fixes_a_number(rng):
    origin, destination = rng.integers(0, 5, ROWS), rng.integers(0, 12, ROWS)
    source = pd.DataFrame({"origin": np.take([*"ABCDE"], origin), "to": np.take([*"abcdefghijkl"], destination)})
    source["distance"] = rng.integers(100, 3000, (5, 12))[origin, destination]
    assert len(copy_of(source).merge(source.drop_duplicates())) == ROWS


def test_points_stay_in_their_town(rng):
    centres, town = rng.uniform([45, 5], [55, 15], (12, 2)), rng.integers(0, 12, ROWS)
    source = pd.DataFrame(rng.normal(centres[town], 0.01).round(5), columns=["lat", "lon"])
    copy = copy_of(source.assign(town=np.take([*"abcdefghijkl"], town)))
    assert np.abs(copy[["lat", "lon"]] - centres[[ord(name) - ord("a") for name in copy["town"]]]).max(axis=None) < 0.06


def test_points_stay_in_towns_that_no_column_names(rng):
    centres = rng.uniform([45, 5], [55, 15], (12, 2))
    source = pd.DataFrame(rng.normal(centres[rng.integers(0, 12, ROWS)], 0.01).round(5), columns=["lat", "lon"])
    points = copy_of(source.assign(**{name: rng.normal(size=ROWS) for name in "abcd"}))[["lat", "lon"]].to_numpy()
    assert np.linalg.norm(points[:, None] - centres, axis=2).min(axis=1).max() < 0.1


@pytest.mark.parametrize("rules", [[], [{"unique": ["order_id", "line"]}]])
def test_the_lines_of_an_order_are_numbered_once(rng, rules):
    orders = pd.Series(np.repeat(np.arange(70_000, 70_400), rng.integers(1, 6, 400)))
    source = pd.DataFrame({"order_id": orders, "line": orders.groupby(orders).cumcount() + 1})
    copy = copy_of(source.assign(price=rng.lognormal(3, 1, len(source))), 5000, rules=rules)
    assert not copy.duplicated(["order_id", "line"]).any() and set(copy["line"]) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("rules", [[], [{"unique": ["city", "month"]}]])
def test_a_panel_has_each_cell_once(rng, rules):
    cells = pd.MultiIndex.from_product([[*"abcdefghij"], pd.date_range("2015", periods=60, freq="MS")])
    source = cells.to_frame(index=False, name=["city", "month"]).assign(sales=rng.poisson(300, 600))
    model = fitted(source, rules=rules, entity=[])
    assert not model.sample().duplicated(["city", "month"]).any()
    assert len(longer := model.sample(3000)) == 3000
    if rules:
        assert not longer.duplicated(["city", "month"]).any() and longer["month"].dt.is_month_start.all()
        with pytest.raises(TreeAssetsError, match="no room for 900 rows"):
            fitted(source, rules=rules, entity=[], columns={"month": {"max": "2019-12-01"}}).sample(900)


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_found_among_unrelated_columns(seed):
    rng, rows = np.random.default_rng(seed), [45, 100, 300, 1000, 3000][seed]
    columns = [rng.lognormal(3, 1, rows).round(2), rng.poisson(2, rows), rng.choice([*"abcde"], rows)]
    columns += [rng.normal(size=rows), rng.random(rows) < 0.1, rng.integers(0, 500, rows) * (rng.random(rows) < 0.3)]
    frame = pd.DataFrame({f"x{i}": rng.permutation(column) for i, column in enumerate(columns * 4)})
    assert not fit_constraints(frame, infer_schema(frame), 5)


def test_a_look_up_holds_no_value_of_one_person(rng):
    # Each of 60 clinics has its own fee. Half of them have two patients each, with ten visits.
    clinic = np.append(np.repeat(np.arange(30), 20), np.repeat(np.arange(30, 60), 80))
    patient = np.append(np.arange(600) // 10, 60 + np.arange(2400))
    fees = rng.lognormal(5, 1, 60).round(2)
    frame = pd.DataFrame({"patient": patient, "clinic": [f"c{number}" for number in clinic], "fee": fees[clinic]})
    schema = infer_schema(frame, TableOptions.parse({"entity": "patient", "columns": {"clinic": {"kind": "category"}}}))
    [table] = [
        found.offsets for found in fit_constraints(frame, schema, 5) if found.target == "fee" and found.is_invariant
    ]
    assert set(table.entries) == set(fees[30:])
    assert set(copy_of(frame, entity="patient")["clinic"]) <= {f"c{number}" for number in range(30, 60)}


def test_small_numbers_do_not_pass_for_round_ones(rng):
    region = rng.integers(0, 30, ROWS)
    density = np.linspace(0.01, 0.09, 30)[region] * rng.lognormal(0, 0.005, ROWS)
    copy = copy_of(pd.DataFrame({"region": [f"r{number}" for number in region], "density": density.round(7)}))
    assert copy["density"].between(0.009, 0.1).all()


@pytest.mark.parametrize("is_panel", [True, False])
def test_each_city_keeps_its_seasons(rng, is_panel):
    # In a panel the dates are dealt, one to each of a city's rows. Otherwise they are drawn.
    dates = pd.date_range("2020-01-01", periods=ROWS // 2).repeat(2) if is_panel else days(rng, "2020-01-01", 730)
    source = pd.DataFrame({"city": np.resize(["north", "south"], ROWS), "date": dates})
    summer = np.cos(2 * np.pi * (source["date"].dt.day_of_year - 200) / 365)
    source["heat"] = (15 + np.where(source["city"] == "north", 12, -3) * summer + rng.normal(size=ROWS)).round(1)
    real, copy = (
        table.groupby(["city", table["date"].dt.quarter])["heat"].mean()
        for table in (source, Synthesizer(n_jobs=1).fit(source).sample())
    )
    assert (real - copy).abs().max() < 2.5


def test_numbers_in_text_are_padded_only_if_they_were(rng):
    numbers = rng.gamma(2, 1, ROWS).round(2)
    source = pd.DataFrame(
        {"bare": [f"{number:g}" for number in numbers], "padded": [f"{number:.2f}" for number in numbers[::-1]]}
    )
    copy = copy_of(source)
    assert not copy["bare"].str.contains(r"\.\d*0$").any()
    assert copy["padded"].str.contains(r"\.\d\d$").all()


def test_a_sparse_column_keeps_its_point_mass(rng):
    amounts = np.where(rng.random(6000) < 0.5, 500.0, rng.lognormal(6, 1, 6000).round(2))
    source = pd.DataFrame({"amount": np.where(rng.random(6000) < 0.06, amounts, np.nan), "x": rng.normal(size=6000)})
    assert (copy_of(source)["amount"].dropna() == 500).mean() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("is_payday", [True, False])
def test_the_day_of_the_month_is_modelled_if_it_recurs_but_not_for_a_few_busy_dates(is_payday):
    rng, dates = np.random.default_rng(0), pd.date_range("2023-01-01", "2024-12-31")
    weights = 1 + 8.0 * (dates.day == 25 if is_payday else rng.random(len(dates)) < 1 / 30)
    source = pd.DataFrame({"paid": rng.choice(dates, 4000, p=weights / weights.sum()), "amount": rng.normal(size=4000)})
    assert (
        "day(paid)" in [found.text for found in fitted(source).fitted_.model.subject.root.codec.constraints]
    ) == is_payday
