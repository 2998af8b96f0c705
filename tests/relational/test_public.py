"""Which tables `init` takes for public, and what is said of one that should not be. The databases are simulated."""

import re
import sqlite3

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.copies import QUICK
from tests.workspace import command
from tree_assets import DatabaseSynthesizer
from tree_assets.core.errors import TreeAssetsError

SCHEMA = """
create table users (id integer primary key, age int);
create table plans (id integer primary key, title text, api_key text, support text);
create table colours (id integer primary key, shade text);
create table products (id integer primary key, sku text, colour_id int references colours);
create table tags (id integer primary key, word text);
create table product_tags (product_id int references products, tag_id int references tags);
create table carts (id integer primary key, size int);
create table coupons (id integer primary key, code text);
create table settings (id integer primary key, choice text);
create table orders (
    id integer primary key, user_id int references users, product_id int references products,
    plan_id int references plans, cart_id int references carts, coupon_id int references coupons,
    desk text check (desk in ('quill@zorkworks.com', 'vesper@zorkworks.com', 'unused@zorkworks.com')), total real
);
"""
KEY = "a81Xk2PqZ7mw0"


@pytest.fixture(scope="module")
def frames():
    rng, desks = np.random.default_rng(0), ["quill@zorkworks.com", "vesper@zorkworks.com"]
    parents = {"user_id": 60, "product_id": 20, "plan_id": 2}
    orders = {name: rng.integers(rows, size=200) for name, rows in parents.items()}
    columns = {
        "users": {"id": range(60), "age": rng.integers(18, 80, 60)},
        "plans": {"id": [0, 1], "title": ["free", "pro"], "api_key": [KEY, KEY[::-1]], "support": "call 555-201-3344"},
        "colours": {"id": [0, 1], "shade": ["red", "blue"]},
        "products": {"id": range(20), "sku": [f"P-{n:03}" for n in range(20)], "colour_id": np.arange(20) % 2},
        "tags": {"id": [0, 1], "word": ["new", "sale"]},
        "product_tags": {"product_id": range(20), "tag_id": np.arange(20) % 2},
        "carts": {"id": range(200), "size": rng.integers(1, 9, 200)},
        "settings": {"id": [0, 1], "choice": ["on", "off"]},
        "orders": orders | {"id": range(200), "cart_id": range(200), "desk": rng.choice(desks, 200), "total": 9.5},
    }
    return {name: pd.DataFrame(own) for name, own in columns.items()}


@pytest.fixture
def folder(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with sqlite3.connect("app.sqlite") as connection:
        connection.executescript(SCHEMA)
        for name, frame in frames.items():
            frame.to_sql(name, connection, if_exists="append", index=False)
    connection.close()
    return tmp_path


def run(folder, **plans):
    tables = {"plans": {"public": True, **plans}} | dict.fromkeys(
        ["tags", "product_tags", "colours", "settings", "coupons"], False
    )
    database = {"source": "app.sqlite", "tables": tables, "synthesize": QUICK | {"holdout": 0}}
    (folder / "tables.yaml").write_text(yaml.safe_dump({"databases": {"app": database}}))
    return command("run")


def test_init_suggests_only_what_many_subjects_share(folder):
    assert command("init", "app.sqlite").exit_code == 0
    suggested = re.findall(r"^ +(\w+):\n +# public: true", (folder / "tables.yaml").read_text(), re.MULTILINE)
    assert set(suggested) == {"products", "colours", "tags"}


def test_secrets_in_a_public_table_block_the_run_before_any_fit(folder):
    printed = run(folder)
    assert printed.exit_code == 1 and "plans.api_key" in printed.output and "kind: drop" in printed.output
    assert KEY not in printed.output and not re.search("model +computed", printed.output)
    assert not list(folder.glob("output/**/*.zip"))


def test_a_run_warns_of_public_personal_columns_and_shares_no_address_of_a_check(folder):
    printed = run(folder, columns={"api_key": {"kind": "drop"}})
    assert printed.exit_code == 0, printed.output
    assert "Warning from public_personal" in printed.output and "plans.support" in printed.output
    model = DatabaseSynthesizer.load(folder / "output/app/synthesizer.zip")
    assert "zorkworks" not in repr(model.fitted_) + (folder / "output/app/share/report.html").read_text()
    for report in ("report.html", "share/report.html"):
        page = (folder / "output/app" / report).read_text()
        assert "A public table seems to hold personal data" in page and "The public tables were not searched" in page
    assert model.sample()["orders"]["desk"].str.endswith("@example.com").all()


def test_the_estimator_refuses_and_warns_too(frames):
    kept = {name: frames[name] for name in ("users", "plans")}
    with pytest.raises(TreeAssetsError, match=r"hold secrets: plans\.api_key\. Give each `kind: drop`"):
        DatabaseSynthesizer(tables={"plans": {"public": True}}).fit(kept)
    with pytest.warns(UserWarning, match=r"look personal: plans\.support"):
        DatabaseSynthesizer(tables={"plans": {"public": True, "columns": {"api_key": {"kind": "drop"}}}}).fit(kept)
