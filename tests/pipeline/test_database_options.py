"""What a lone table can do, a database's tables can do too. One run on the simulated market has it all."""

import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
import yaml

from tests.copies import QUICK
from tests.relational.market import market
from tests.workspace import command
from tree_assets import DatabaseSynthesizer

SCHEMA = """
create table customers (id integer primary key, plan text not null,
    email varchar(12), joined_on date, age int, spend int);
create table orders (id integer primary key, customer_id int references customers, wrapping int);
"""
CUSTOMERS = {"columns": {"age": {"min": 18}}, "max_bad_rows": 0.05, "sensitive": "age", "target": "spend"}


def run(folder, customers=CUSTOMERS, **synthesize):
    database = {
        "source": "market.sqlite",
        "tables": {"customers": customers},
        "synthesize": QUICK | {"components": 2} | synthesize,
    }
    (folder / "tables.yaml").write_text(yaml.safe_dump({"databases": {"market": database}}))
    return command("run", folder / "tables.yaml")


def read(folder, query):
    with closing(sqlite3.connect(folder / "output/market/share/synthetic.sqlite")) as copy:
        return pd.read_sql(query, copy)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("market"), market(400)
    customers = frames["customers"].assign(
        age=lambda rows: (20 + rows["id"] * 7 % 50).mask(rows["id"] < 10, 3),
        spend=lambda rows: 3 * rows["age"] + rows["id"] * 13 % 41,
        email=lambda rows: "b" + rows["id"].astype(str) + "@x.test",
    )
    with closing(sqlite3.connect(folder / "market.sqlite")) as source:
        source.executescript(SCHEMA)
        customers.to_sql("customers", source, if_exists="append", index=False)
        frames["orders"][["id", "customer_id", "wrapping"]].to_sql("orders", source, if_exists="append", index=False)
    printed = run(folder, given={"plan": "pro"})
    assert printed.exit_code == 0, printed.output
    return folder


@pytest.fixture(scope="module")
def checks(folder):
    return {check["name"]: check for check in json.loads((folder / "output/market/metrics.json").read_text())["checks"]}


def test_bad_rows_are_dropped_with_their_children(folder):
    customers = read(folder, "select * from customers")
    assert len(customers) == 390 and customers["age"].min() >= 18
    assert read(folder, "select * from orders")["customer_id"].isin(customers["id"]).all()


def test_steered_subjects_get_their_kind_of_children_and_are_compared_with_their_like(folder, checks):
    assert set(read(folder, "select plan from customers")["plan"]) == {"pro"}
    assert len(read(folder, "select id from orders")) / 390 == pytest.approx(5, abs=0.7)  # The other plan has 1.
    assert checks["shapes"]["status"] == "passed", checks["shapes"]


def test_the_checks_know_the_target_and_the_sensitive_column(checks):
    assert "guess 'age'" in checks["inference"]["summary"]
    assert checks["utility"]["status"] == "passed" and "In 'customers'" in checks["utility"]["summary"]


def test_the_saved_model_keeps_text_within_its_column_and_balances_subjects(folder):
    customers = DatabaseSynthesizer.load(folder / "output/market/synthesizer.zip").sample(
        entities=100, balance={"plan": {"pro": 0.8}}
    )["customers"]
    assert customers["email"].str.len().max() == 12 and (customers["plan"] == "pro").sum() == 80


@pytest.mark.parametrize(
    ("customers", "exit_code", "message"),
    [
        ({"max_bad_rows": 0.01}, 1, "max_bad_rows: 0.025"),
        ({"strict": True}, 1, "does not list: 'plan'"),
        ({"sensitive": "agee"}, 2, "'age'"),
    ],
)
def test_a_table_is_refused_before_any_fit(folder, tmp_path, customers, exit_code, message):
    (tmp_path / "market.sqlite").write_bytes((folder / "market.sqlite").read_bytes())
    printed = run(tmp_path, CUSTOMERS | customers)
    assert (printed.exit_code, message in printed.output, "model" in printed.output) == (exit_code, True, False), (
        printed.output
    )
