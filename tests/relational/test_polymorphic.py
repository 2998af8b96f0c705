"""Polymorphic keys, and the keys that a source does not declare. The databases are simulated."""

import sqlite3
import warnings

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.copies import QUICK
from tests.workspace import command
from tree_assets import DatabaseSynthesizer
from tree_assets.core.errors import TreeAssetsError
from tree_assets.quality.databases.keys import KeyUse
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import with_variants
from tree_assets.relational.source.options import DatabaseOptions, RelatedTableOptions
from tree_assets.relational.source.suggest import suggest_foreign_keys

SIZES = {"Post": 90, "Clip": 60, "Like": 100, "Gone": 500}
ITEM = {"columns": "item_id", "type_column": "item_type", "tables": {"Post": "posts", "Clip": "clips"}}
BY_USER = {"columns": "user_id", "table": "users"}


def items(rng, rows, **shares):
    types = rng.choice(list(shares), rows, p=list(shares.values()))
    return {"id": range(1, rows + 1), "item_type": types, "item_id": [rng.integers(SIZES[name]) + 1 for name in types]}


@pytest.fixture(scope="module")
def frames():
    rng = np.random.default_rng(0)
    columns = {
        "users": {"id": range(1, 61), "age": rng.integers(18, 80, 60)},
        "posts": {"id": range(1, 91), "user_id": rng.integers(1, 61, 90)},
        "clips": {"id": range(1, 61), "user_id": rng.integers(1, 61, 60)},
        "likes": items(rng, 300, Post=0.5, Clip=0.3, Like=0.1, Gone=0.1) | {"user_id": rng.integers(1, 61, 300)},
        "files": items(rng, 200, Post=0.6, Clip=0.4),
        "pins": items(rng, 6, Post=0.5, Clip=0.5),
        "visits": {"user_id": [1, 2]},
    }
    frames = {name: pd.DataFrame(table) for name, table in columns.items()}
    frames["files"] = frames["files"].drop_duplicates(["item_type", "item_id"]).astype({"item_id": "str"})
    return frames


TABLES = {
    "users": {"primary_key": "id"},
    "posts": {"primary_key": "id", "foreign_keys": BY_USER},
    "clips": {"primary_key": "id", "foreign_keys": BY_USER},
    "likes": {"primary_key": "id", "foreign_keys": [BY_USER, ITEM | {"tables": ITEM["tables"] | {"Like": "likes"}}]},
    "files": {"primary_key": "id", "foreign_keys": ITEM, "rules": [{"unique": ["item_type", "item_id"]}]},
    "pins": {"primary_key": "id", "foreign_keys": ITEM},
    "visits": {"empty": True, "foreign_keys": BY_USER},
}


def test_each_row_finds_a_parent_of_its_type(frames, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        DatabaseSynthesizer(tables=TABLES, n_jobs=1, **QUICK).fit(frames).save(tmp_path / "model.zip")
    copy = DatabaseSynthesizer.load(tmp_path / "model.zip").sample(scale=2)
    assert copy["visits"].empty
    for name in ("likes", "files", "pins"):
        rows, real = copy[name], frames[name]
        assert rows.dtypes.equals(real.dtypes) and rows.notna().all(axis=None)
        shares = rows["item_type"].value_counts(normalize=True)
        assert (shares - real["item_type"].value_counts(normalize=True)).abs().max(skipna=False) < 0.15
        for label, parent in {"Post": "posts", "Clip": "clips", "Like": "likes"}.items():
            assert rows["item_id"][rows["item_type"] == label].astype(int).isin(copy[parent]["id"]).all()
    assert not copy["files"].duplicated(["item_type", "item_id"]).any()


def test_a_row_is_about_the_owner_of_its_parent_and_an_id_of_the_wrong_type_is_broken(frames):
    database = describe(DatabaseOptions.parse({"tables": TABLES}), frames)
    assert JoinIndex(database, frames).all_subjects["files"].homes == [("users", 60)]
    swapped = with_variants(database, "files", frames["files"].assign(item_type="Clip"))
    orphans = [KeyUse.of(key, [swapped], [frames[key.parent]]).orphans for key in database.keys_from("files")]
    assert orphans == [0, (frames["files"]["item_id"].astype(int) > 60).sum()] != [0, 0]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"pins": {"foreign_keys": ITEM | {"table": "posts"}}}, "needs `table`, or else both"),
        ({"pins": {"foreign_keys": ITEM | {"type_column": "kind"}}}, "no column 'kind'"),
        ({"pins": {"foreign_keys": ITEM | {"tables": {"Post": "post"}}}}, "'posts'"),
        ({"clips": {"primary_key": "id", "empty": True}}, "which is `empty`"),
        ({"visits": {"public": True, "empty": True}}, "Choose one"),
    ],
)
def test_a_key_that_cannot_hold_is_refused(frames, tables, message):
    with pytest.raises(TreeAssetsError, match=message):
        DatabaseSynthesizer(tables=TABLES | tables).fit(frames)


@pytest.mark.parametrize("seed", range(3))
def test_small_serial_ids_make_no_false_key(seed):
    rng = np.random.default_rng(seed)
    accounts = np.sort(rng.choice(10**9, 80, replace=False))
    true = {
        "user_id": ("auth_user", rng.integers(1, 201, 300)),
        "approved_by": ("auth_user", rng.integers(1, 4, 300)),
        "billing_address_id": ("addresses", rng.integers(1, 151, 300)),
        "parent_id": ("orders", rng.integers(1, 301, 300)),
        "charged": ("ledgers", rng.choice(accounts, 300)),
    }
    false = {
        "quantity": rng.integers(1, 9, 300),
        "addresses": rng.integers(1, 4, 300),
        "num_addresses": rng.poisson(3, 300) + 1,
        "external_id": rng.integers(1, 151, 300),
        "shop_id": rng.integers(1, 6, 300),
        "github_user_id": rng.integers(1, 10**6, 300),
        "views": np.r_[rng.integers(1, 60, 299), 10**6],
        "cents": 100 * rng.integers(1, 50, 300),
    }
    columns = {
        "auth_user": {"id": range(1, 201)},
        "addresses": {"id": range(1, 151)},
        "ledgers": {"id": accounts},
        "rooms": {"id": range(100, 5001, 100)},
        "orders": {"id": range(1, 301)} | {name: values for name, (_, values) in true.items()} | false,
    }
    frames = {name: pd.DataFrame(table) for name, table in columns.items()}
    found = suggest_foreign_keys(frames, dict.fromkeys(frames, RelatedTableOptions(primary_key="id")))
    assert list(found) == ["orders"]
    assert {key.columns[0]: key.table for key in found["orders"]} == {name: table for name, (table, _) in true.items()}


def test_two_tables_that_hold_each_others_keys_get_only_the_shorter():
    steps = pd.DataFrame({"run": np.repeat(range(9), 2), "metric": "loss", "step": [0, 1] * 9})
    keys = {"steps": list(steps), "latest": ["run", "metric"]}
    tables = {name: RelatedTableOptions(primary_key=key) for name, key in keys.items()}
    found = suggest_foreign_keys({"steps": steps, "latest": steps[1::2]}, tables)
    assert {name: [key.table for key in keys] for name, keys in found.items()} == {"steps": ["latest"]}


def test_a_run_finds_the_keys_that_neither_the_source_nor_the_config_declares(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with sqlite3.connect("app.sqlite") as source:
        source.executescript(
            """create table users (id integer primary key, age int);
            create table posts (id integer primary key, user_id int);
            create table clips (id integer primary key, user_id int);
            create table pins (id integer primary key, item_type text not null,
                item_id int not null check (item_id > 0));"""
        )
        for name in ("users", "posts", "clips", "pins"):
            frames[name].to_sql(name, source, if_exists="append", index=False)
    source.close()
    tables = {"clips": {"columns": {"user_id": {"kind": "id"}}}}
    config = {"source": "app.sqlite", "tables": tables, "synthesize": QUICK | {"holdout": 0, "n_jobs": 1}}
    (tmp_path / "tables.yaml").write_text(yaml.safe_dump({"databases": {"app": config}}))
    printed = command("run")
    assert printed.exit_code == 0, printed.output
    assert "posts(user_id) -> users" in printed.output and "clips(user_id) ->" not in printed.output
    with sqlite3.connect("output/app/share/synthetic.sqlite") as copy:
        joined = "select count(*) from pins join {}s on item_id = {}s.id and item_type = '{}'"
        assert sum(copy.execute(joined.format(*[name] * 3)).fetchone()[0] for name in ("Post", "Clip")) == 6
    copy.close()
