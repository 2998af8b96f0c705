"""Values decide a column's kind, and one odd value changes nothing. All the tables are simulated."""

import numpy as np
import pandas as pd
import pytest
from faker import Faker

from tests.copies import copy_of
from tree_assets import read_table
from tree_assets.schema.table import infer_schema

ROWS = 400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def column_of(values, name="x"):
    return infer_schema(pd.DataFrame({name: values})).column(name)


def faked(provider, count, locale="en_US"):
    fake = Faker(locale)
    fake.seed_instance(0)
    return [provider(fake) for _ in range(count)]


@pytest.mark.parametrize(
    ("name", "provider", "locale", "kind"),
    [
        ("who", lambda f: f"{f.first_name()}.{f.last_name()}".lower(), "en_US", "username"),
        ("who", lambda f: f"{f.last_name()}_{f.first_name()}".lower(), "en_US", "username"),
        ("who", lambda f: f"{f.first_name()}_{f.last_name()}".lower(), "fi_FI", "username"),
        ("who", lambda f: f"{f.first_name()[0]}{f.last_name()}".lower(), "en_US", "username"),
        ("who", lambda f: f"@{f.word()}{f.word()}", "en_US", "username"),
        ("who", lambda f: f.lexify("?????.???????").lower(), "en_US", "username"),
        ("site", lambda f: f.domain_name(), "en_US", "category"),
        ("created_by", lambda f: f.word() + f.word(), "en_US", "username"),
        ("who", lambda f: f"Dr. {f.last_name()}", "en_US", "name"),
        ("who", lambda f: f.name(), "ru_RU", "name"),
        ("who", lambda f: f.name(), "zh_CN", "name"),
        ("name_last", lambda f: f.lexify("??????").title(), "en_US", "name"),
        ("nameFirst", lambda f: f.lexify("??????").title(), "en_US", "name"),
        ("patient", lambda f: f.bothify("P-##?"), "en_US", "id"),
        ("x", lambda f: f.phone_number(), "de_DE", "phone"),
        ("x", lambda f: int(f.credit_card_number("visa16")), "en_US", "id"),
        ("x", lambda f: f"{f.word()}_{f.word()}", "en_US", "category"),
        ("x", lambda f: f.country(), "en_US", "category"),
        ("name", lambda f: f.lexify("??????").title(), "en_US", "text"),
        ("subject", lambda f: f.word().title(), "en_US", "category"),
        ("name", lambda f: f"{f.last_name()} Airlines Inc.", "en_US", "category"),
        ("name", lambda f: f"{f.color_name()} {f.random_element(['Widget', 'Kettle'])}", "en_US", "category"),
    ],
)
def test_labels_of_persons_are_told_from_categories_however_often_they_repeat(name, provider, locale, kind):
    assert column_of(faked(provider, 40, locale) * 10, name).kind == kind


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("days_since_login", lambda rng: rng.geometric(0.05, ROWS)),
        ("child_num", lambda rng: rng.geometric(0.3, ROWS)),
        ("mobile_spend", lambda rng: rng.lognormal(16, 1, ROWS).astype(int) + 10**6),
        ("amount_paid", lambda rng: rng.integers(0, 900, ROWS)),
        ("dept_code", lambda rng: rng.integers(10, 50, ROWS)),
        ("pid", lambda rng: rng.integers(1, 8, ROWS)),
        ("child", lambda rng: rng.integers(90, 150, ROWS)),
        ("founded", lambda rng: rng.permutation(np.arange(1850, 2020))),
        ("seen", lambda rng: rng.integers(16 * 10**8, 17 * 10**8, ROWS)),
    ],
)
def test_numbers_are_numbers_whatever_they_are_called(rng, name, values):
    assert column_of(values(rng), name).kind == "number"


def test_only_what_is_named_and_looks_like_a_spreadsheets_date_is_one(tmp_path, rng):
    days = rng.integers(43_000, 46_000, ROWS)
    columns = {"salary_to_date": rng.integers(20_000, 75_000, ROWS), "add_on": days, "paid_to_date": days}
    columns |= {"due_date_fee": days // 100 * 100, "created_on": days, "birth_date": days - 20_000}
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    assert infer_schema(read_table(tmp_path / "t.csv")).of_kind("date") == ["created_on", "birth_date"]


def days(rng):
    return pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, ROWS), "D"))


@pytest.mark.parametrize(
    ("values", "odd"),
    [
        (lambda rng: rng.integers(18, 90, ROWS).astype(float), 34.56789),
        (lambda rng: rng.uniform(1, 90, ROWS).round(2), 4915112345678.0),
        (lambda rng: rng.uniform(1, 90, ROWS).round(2), np.pi),
        (lambda rng: rng.integers(40, 200, ROWS) * 500, 51_234),
        (lambda rng: rng.integers(18, 90, ROWS).astype(str), "007"),
        (lambda rng: rng.integers(18, 90, ROWS).astype(str), "C1204"),
        (lambda rng: 1000 + rng.permutation(ROWS), -1),
        (lambda rng: 1000 + rng.permutation(ROWS), 1001),
        (days, pd.Timestamp("2024-03-05 14:30:07")),
        (lambda rng: days(rng) + pd.offsets.MonthEnd(0), pd.Timestamp("2024-03-05")),
        (lambda rng: days(rng).dt.to_period("W").dt.start_time, pd.Timestamp("2024-03-05")),
        (lambda rng: days(rng) + pd.to_timedelta(rng.integers(0, 96, ROWS) * 15, "min"), pd.Timestamp(1, unit="s")),
        (lambda rng: days(rng).dt.strftime("%Y%m%d").astype(int), 0),
        (lambda rng: [f"{hour}:{minute:02}" for hour, minute in rng.integers(0, [24, 60], (ROWS, 2))], "late"),
    ],
)
def test_one_odd_value_changes_neither_kind_nor_grid(rng, values, odd):
    clean = pd.Series(values(rng))
    spoilt = clean.mask(clean.index == 3, odd)
    traits = ("kind", "format", "decimals", "stride", "phase", "day_of_month")
    before, after = ({trait: getattr(column_of(values), trait, None) for trait in traits} for values in (clean, spoilt))
    assert after == before


def test_rare_amounts_among_zeros_keep_their_cents(rng):
    assert column_of(np.append(np.zeros(5000), rng.uniform(1, 9, 12).round(2))).decimals == 2


def test_a_step_is_kept_and_so_is_a_code_that_is_off_it(rng):
    salary = np.where(rng.random(ROWS) < 0.1, -1, rng.integers(40, 200, ROWS) * 500)
    copy = copy_of(pd.DataFrame({"salary": salary}), 2000)["salary"]
    assert (copy == -1).mean() == pytest.approx(0.1, abs=0.04) and not (copy[copy != -1] % 500).any()


@pytest.mark.parametrize("point", [".", ","])
def test_censored_values_are_numbers_and_are_as_common_in_the_copy(rng, point):
    level = rng.lognormal(1, 0.8, 1000).round(1)
    texts = pd.Series(np.select([level < 0.8, level > 9], ["<0.8", ">9"], level.astype(str))).str.replace(".", point)
    copy = copy_of(pd.DataFrame({"crp": texts}), 3000)["crp"]
    for text in (f"<0{point}8", ">9"):
        assert (copy == text).mean() == pytest.approx((texts == text).mean(), abs=0.02)
    numbers = copy[copy.str.match(r"\d")].str.replace(point, ".").astype(float)
    assert numbers.between(0.8, 9).all() and numbers.median() == pytest.approx(np.median(level), rel=0.15)
