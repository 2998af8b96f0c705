"""A database that is learned from a sample. The limits are lowered, so that a small simulated shop is large."""

import json
import re
import sqlite3
from contextlib import closing

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import yaml

from tests.workspace import SMALL_SYNTHESIZER, command
from tree_assets import DatabaseSynthesizer
from tree_assets.cli.init_database import describe_database
from tree_assets.core.workers import Threads
from tree_assets.frames import limits
from tree_assets.io import sql
from tree_assets.io.databases.location import Location
from tree_assets.io.databases.snapshot import read_columns, reflect
from tree_assets.relational import batches, plan
from tree_assets.relational.sampling import draw
from tree_assets.relational.source import sample
from tree_assets.schema import large

CUSTOMERS, PRODUCTS, POPULAR = 3000, 4000, 77
SCHEMA = """
create table brands (id integer primary key, name text);
create table products (id integer primary key, brand_id int references brands, price int);
create table customers (id integer primary key, code text unique, age int);
create table orders (id integer primary key, customer_id int references customers, product_id int references products,
    price int);
create table refunds (order_id int references orders);
"""


def shop():
    rng = np.random.default_rng(0)
    products = pd.DataFrame({"id": np.arange(PRODUCTS), "price": rng.integers(1, 500, PRODUCTS)})
    owners = np.arange(CUSTOMERS).repeat(rng.integers(0, 5, CUSTOMERS))
    bought = np.where(rng.random(len(owners)) < 0.2, POPULAR, rng.integers(PRODUCTS, size=len(owners)))
    codes = [f"C{number}" for number in rng.choice(np.arange(10_000, 100_000), CUSTOMERS, replace=False)]
    orders = {"customer_id": owners, "product_id": bought, "price": products["price"].to_numpy()[bought]}
    return {
        "brands": pd.DataFrame({"id": np.arange(2000), "name": [f"Brand {number}" for number in range(2000)]}),
        "products": products.assign(brand_id=rng.integers(2000, size=PRODUCTS)),
        "customers": pd.DataFrame({"id": range(CUSTOMERS), "code": codes, "age": rng.integers(18, 80, CUSTOMERS)}),
        "orders": pd.DataFrame({"id": np.arange(len(owners)), **orders}),
        "refunds": pd.DataFrame({"order_id": rng.choice(len(owners), 90, replace=False)}),
    }


@pytest.fixture(scope="module")
def lowered():
    with pytest.MonkeyPatch.context() as monkeypatch:
        sizes = {"MAX_CELLS_AT_ONCE": 4000, "BATCH_CELLS": 8000}
        for module, values in {
            limits: sizes | {"MAX_DATABASE_CELLS": 6000, "DATABASE_SAMPLE_CELLS": 3000},
            large: {"MIN_SAMPLE_ROWS": 300},
            sample: {"MIN_ROOTS": 300, "MAX_PUBLIC_CELLS": 1000, "MIN_PUBLIC_ROWS": 300},
            plan: {"CELLS_AT_ONCE": 12_000},
            sql: {"ROWS_AT_ONCE": 500},
        }.items():
            for name, value in values.items():
                monkeypatch.setattr(module, name, value)
        yield


def run(folder, frames, script="", synthesize=SMALL_SYNTHESIZER, **config):
    with closing(sqlite3.connect(folder / "shop.sqlite")) as database:
        database.executescript(SCHEMA + script)
        for name, rows in frames.items():
            rows.to_sql(name, database, if_exists="append", index=False)
    config["tables"] = {"brands": {"public": True}, "products": {"public": True}} | config.get("tables", {})
    config |= {"source": "shop.sqlite", "subject": "customers", "synthesize": synthesize | {"n_jobs": 1}}
    (folder / "tables.yaml").write_text(yaml.safe_dump({"databases": {"shop": config}}))
    return command("run", folder / "tables.yaml")


@pytest.fixture(scope="module")
def copied(tmp_path_factory, lowered):
    folder, real = tmp_path_factory.mktemp("large"), shop()
    real["customers"].loc[CUSTOMERS - 1, "age"] = 7
    views = "".join(
        f"create view v{row} as select * from customers where code like '%{real['customers']['code'][row]}%';"
        for row in range(10)
    )
    customers = {"columns": {"age": {"min": 18}}, "max_bad_rows": 0.01}
    printed = run(folder, real, views, tables={"customers": customers})
    assert printed.exit_code == 0, printed.output
    with closing(sqlite3.connect(folder / "output/shop/share/synthetic.sqlite")) as database:
        copy = {name: pd.read_sql(f"select * from {name}", database) for name in [*real, "sqlite_master"]}
    return real, copy, printed.output, folder / "output/shop"


def test_the_copy_has_the_sizes_and_the_joins_of_the_whole_source(copied):
    real, copy, printed, output = copied
    assert "row 3000: 7" in printed and "rows were validated" in printed
    assert len(copy["customers"]) == CUSTOMERS - 1 and 0.85 < len(copy["orders"]) / len(real["orders"]) < 1.15
    assert 50 < len(copy["refunds"]) < 140  # The sample has five times their share.
    for name in ("brands", "products"):
        assert copy[name].equals(real[name][list(copy[name])])
    bought = copy["orders"].merge(copy["products"], left_on="product_id", right_on="id")
    assert len(bought) == len(copy["orders"]) and (bought["price_x"] == bought["price_y"]).all()
    assert 0.17 < (bought["product_id"] == POPULAR).mean() < 0.23
    assert bought["product_id"].nunique() > 0.8 * real["orders"]["product_id"].nunique()
    metrics = json.loads((output / "metrics.json").read_text())
    assert metrics["tables"]["customers"]["real_rows"] == CUSTOMERS - 1
    assert 500 < metrics["sample"]["rows"] < 2000 and metrics["sample"]["source_rows"] > 8000
    assert f"learned from a sample: {metrics['sample']['rows']:,} of" in (output / "share/report.html").read_text()


def test_no_value_of_a_subject_outside_the_sample_is_published(copied):
    real, copy, _, _ = copied
    for table, column in [("customers", "code"), ("customers", "id"), ("orders", "id")]:
        assert not copy[table][column].isin(real[table][column][:-5]).any()
    statements = " ".join(copy["sqlite_master"]["sql"].dropna())
    assert "view v9" in statements.lower() and not any(code in statements for code in real["customers"]["code"][:10])


def test_the_saved_model_does_not_tell_which_public_rows_the_sample_chose(copied):
    real, _, _, output = copied
    kept = DatabaseSynthesizer.load(output / "synthesizer.zip").sample(scale=0.02)["products"]["id"]
    is_bought = real["products"]["id"].isin(real["orders"]["product_id"])
    assert POPULAR in set(kept) and len(kept) < PRODUCTS / 2
    assert abs(is_bought[kept].mean() - is_bought.mean()) < 0.05


def test_a_rule_across_tables_is_checked_in_rows_outside_the_sample(tmp_path, lowered):
    real = shop()
    real["orders"].loc[5000:5002, "price"] = 0
    printed = run(tmp_path, real, rules=["orders.price >= products.price"])
    assert printed.exit_code == 1 and "fails in 3 rows, such as row 5001" in printed.output


def test_what_must_be_held_whole_is_refused_past_a_limit(tmp_path, lowered, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HELD_CELLS", 20_000)
    printed = run(tmp_path, shop(), synthesize={"epsilon": 1})
    assert printed.exit_code == 2 and "With `epsilon`, measuring the database would hold" in printed.output


class Elsewhere:
    """Workers that share nothing with this process, as those of a cluster."""

    def __init__(self):
        self.results = []

    def map(self, function, items, *shared):
        for item in items:
            sent = cloudpickle.loads(cloudpickle.dumps((item, *shared)))
            self.results.append(function(*sent))
            yield self.results[-1]


@pytest.mark.parametrize("has_room", [True, False])
def test_batches_that_workers_draw_ahead_are_those_that_are_drawn_in_turn(copied, has_room, monkeypatch):
    if not has_room:
        monkeypatch.setattr(batches, "_with_room", lambda rows: rows // 2)
    model, workers = DatabaseSynthesizer.load(copied[-1] / "synthesizer.zip").fitted_.model, Elsewhere()
    here, there = (list(draw(model, 0, where, scale=0.45)) for where in (Threads(1), workers))
    assert len(there) > 2 and any(there[-1] is result[0] for result in workers.results[-1:]) == has_room
    for name in ("customers", "orders", "refunds"):
        local, remote = (pd.concat(batch.new[name] for batch in side) for side in (here, there))
        assert local.equals(remote) and ("id" not in local or local["id"].is_unique)


def test_an_undeclared_key_is_found_from_a_sample_of_a_large_table(tmp_path, lowered):
    rng, path = np.random.default_rng(0), tmp_path / "log.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("create table users (id integer primary key); create table visits (user_id int)")
        database.executemany("insert into users values (?)", [(key,) for key in range(7000)])
        database.executemany("insert into visits values (?)", rng.integers(7000, size=(20_000, 1)).tolist())
        database.commit()
    frames = read_columns(Location(path), reflect(Location(path)), {"users": ["id"], "visits": ["user_id"]}, {"users"})
    assert len(frames["users"]) == 7000 and 3000 <= len(frames["visits"]) <= 6000
    assert re.search(r"visits:.*columns: user_id, table: users", describe_database({"path": str(path)}), re.DOTALL)


def test_a_table_that_is_read_whole_is_stored_in_batches(tmp_path, lowered, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS_AT_ONCE", 10**6)
    customers = {"columns": {"age": {"min": 99}}}  # This stops the run once the tables are stored.
    assert run(tmp_path, shop(), tables={"customers": customers}).exit_code == 1
    sizes = [pd.read_feather(path).size for path in (tmp_path / ".tree_assets").rglob("rows-*.arrow")]
    assert sum(sizes) > 4 * limits.BATCH_CELLS >= 4 * max(sizes)
