"""Whole databases from the command line, on the simulated shop, which has every shape of key."""

import json
import re
import shutil
import signal
import sqlite3
import subprocess
from html import escape

import dagster as dg
import duckdb
import pandas as pd
import pytest
import yaml

from tests.databases import Served, served
from tests.relational.shop import SHOP, create_shop, shop
from tests.workspace import COMMAND, command, read_until, started
from tree_assets import DatabaseSynthesizer, build_definitions
from tree_assets.quality.wording import percent

CHEAP = {"timesteps": 2, "candidates": 1, "components": 2, "xgboost_params": {"n_estimators": 2}}
# Any one fit decides the attacks under these limits. Refits are half of a run, and the first run has them.
DECIDED = {"max_membership_auc": 1, "max_moment_auc": 1}
PRIVATE = set(SHOP["tables"]) - {"products"}


def configure(folder, source="shop.sqlite", synthesize=(), **others):
    own = {"subject": "customers", "tables": {"products": {"public": True}}, "synthesize": CHEAP | dict(synthesize)}
    (folder / "tables.yaml").write_text(yaml.safe_dump({"databases": {"shop": {"source": source, **own, **others}}}))
    return folder / "tables.yaml"


def sqlite_at(path):
    return Served("", f"sqlite:///{path}")


def copy_in(folder):
    return sqlite_at(folder / "output/shop/share/synthetic.sqlite")


def fitted(printed):
    return set(re.findall(r"^  (\w+)/model +computed", printed.output, re.MULTILINE))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    create_shop(sqlite_at(folder / "shop.sqlite"), shop(150))
    printed = command("run", configure(folder), "--junit", folder / "checks.xml")
    assert printed.exit_code == 0, printed.output
    return folder, printed


@pytest.fixture
def folder(first, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first[0], tmp_path / "project"))
    return tmp_path / "project"


def test_the_shared_report_counts_the_real_values_that_are_in_the_published_file(first):
    source, copy = sqlite_at(first[0] / "shop.sqlite"), copy_in(first[0])
    page = (first[0] / "output/shop/share/report.html").read_text().replace("<wbr>", "")
    listed, counted = dict(re.findall(r"<li>([\w.]+)&nbsp;<b>(.*?)</b>", page)), {}
    for table in ("customers", "orders", "lines"):
        keys = {row[3] for row in source.rows(f"pragma foreign_key_list({table})")}
        for column in {row[1] for row in source.rows(f"pragma table_info({table})")} - keys:
            query = f'select "{column}" from {table} where "{column}" is not null'
            real, cells = set(source.rows(query)), copy.rows(query)
            if matching := sum(cell in real for cell in cells):
                counted[f"{table}.{column}"] = escape(percent(matching / len(cells)))
    assert counted == {name: share for name, share in listed.items() if re.match(r"(customers|orders|lines)\.", name)}
    assert len(counted) > 5 and "<li>products</li>" in page


def test_the_copy_has_the_sources_schema_and_its_queries_work(first):
    folder, printed = first
    source, copy = sqlite_at(folder / "shop.sqlite"), copy_in(folder)
    schema = "select type, name, sql from sqlite_master order by name"
    assert copy.rows(schema) == source.rows(schema)
    assert {row[0] for row in copy.rows("pragma foreign_key_check")} == {"orders"}  # as in the source
    assert dict(copy.rows("select * from sales"))["pro"] > 3 * dict(copy.rows("select * from sales"))["free"]
    assert copy.rows("select * from products") == source.rows("select * from products")
    assert not set(copy.rows("select email from customers")) & set(source.rows("select email from customers"))
    totals = "select max(abs(total - (select sum(price * quantity) from lines where order_id = id))) from orders"
    assert copy.value(totals) < 0.006
    assert fitted(printed) == PRIVATE
    assert "too small to learn from" in printed.output
    stores = re.search(r"^  stores/model +computed.*\n((?:    .*\n)+)", printed.output, re.MULTILINE)[1]
    assert "a key to staff" in stores and re.search("town +replaced by invented", stores)  # It is too rare a category.


def test_the_report_the_checks_and_the_saved_model(first):
    folder, _ = first
    page, junit = (folder / "output/shop/share/report.html").read_text(), (folder / "checks.xml").read_text()
    assert "<svg" in page and all(name in page for name in SHOP["tables"])
    assert "Ada Lind" not in page and str(folder) not in page
    assert all(f'name="{name}"' in junit for name in ("keys", "cardinality", "relations", "subject_membership"))
    assert len(DatabaseSynthesizer.load(folder / "output/shop/synthesizer.zip").sample(scale=0.2)["customers"]) == 30


def test_foreign_keys_show_in_the_lineage(first):
    graph = build_definitions(first[0] / "tables.yaml").resolve_asset_graph()
    parents = {key.to_user_string(): graph.get(key).parent_keys for key in graph.get_all_asset_keys()}
    assert {"shop/orders/validated", "shop/products/validated"} <= {
        key.to_user_string() for key in parents["shop/lines/model"]
    }


def test_one_gate_holds_back_the_whole_database_and_each_table_shows_its_own_verdicts(folder, instance):
    before, checks = (
        copy_in(folder).rows("select * from customers"),
        {"max_exact_copies": 1, "max_membership_auc": 0.01},
    )
    definitions = build_definitions(configure(folder, synthesize={"scale": 2}, checks=checks))
    groups = {spec.key.to_user_string(): spec.group_name for spec in definitions.resolve_all_asset_specs()}
    assert groups["shop/orders/validated"] == "shop_source/orders"
    assert groups["shop/orders/model"] == groups["shop/orders/approved"] == "shop_synthesis/orders"
    result = definitions.resolve_job_def("refresh_shop").execute_in_process(instance=instance, raise_on_error=False)

    def status(asset, check):
        key = dg.AssetCheckKey(dg.AssetKey(["shop", *asset.split("/")]), check)
        return instance.get_latest_asset_check_evaluation_record(key).evaluation.metadata["status"].value

    assert not result.success and json.loads((folder / "output/shop/metrics.json").read_text())["blocked"]
    assert status("orders/validated", "source_rules") == status("orders/approved", "copy_rules") == "passed"
    assert status("orders/approved", "membership") == status("approved", "membership") == "blocked"
    printed = command("run")
    assert (printed.exit_code, "share/ is unchanged" in printed.output) == (1, True)
    assert copy_in(folder).rows("select * from customers") == before


def test_a_change_to_one_table_refits_only_what_reads_it_and_the_old_copy_can_be_restored(folder):
    before = copy_in(folder).rows("select * from cards")
    assert not fitted(command("run"))
    sqlite_at("shop.sqlite").execute("update cards set points = points + 1000")
    configure(folder, checks=DECIDED)
    assert "cards" in (refitted := fitted(command("run"))) and not refitted & {"lines", "wishes", "gifts", "staff"}
    assert copy_in(folder).value("select min(points) from cards") > 900
    assert command("restore", "shop", 1).exit_code == command("run").exit_code == 0
    assert copy_in(folder).rows("select * from cards") == before


def test_a_small_copy_still_joins_in_duckdb_which_enforces_every_key(folder):
    printed = command("run", configure(folder, synthesize={"scale": 0.1, "format": "duckdb"}, checks=DECIDED))
    assert (printed.exit_code, fitted(printed)) == (0, set()), printed.output
    assert sorted(path.name for path in (folder / "output/shop/share").iterdir()) == ["report.html", "synthetic.duckdb"]
    with duckdb.connect(folder / "output/shop/share/synthetic.duckdb") as copy:
        assert copy.sql("select count(*) from customers").fetchall() == [(15,)]
        assert not copy.sql("from orders where customer_id not in (select id from customers)").fetchall()


def test_from_one_postgres_database_into_another_with_every_constraint_on(tmp_path):
    frames = shop(150)
    with served("postgres", tmp_path, "PROD", "STAGING") as (prod, staging):
        create_shop(prod, frames), create_shop(staging, frames, with_rows=False)
        (tmp_path / "after.sql").write_text("create table done as select count(*) from customers")
        to = {"url_env": "STAGING", "after": "after.sql"}
        printed = command("run", configure(tmp_path, {"url_env": "PROD"}, {"to": to}, checks=DECIDED))
        assert printed.exit_code == 0, printed.output
        assert staging.value("select count(*) from customers") == staging.value("table done") == 150
        assert (
            staging.value("select table_name from tree_assets_fingerprints where fingerprint ~ 'true'") == "customers"
        )
        assert len(staging.rows("select * from sales")) == 2
        assert not staging.rows("select * from orders where customer_id not in (select id from customers)")
        assert staging.url not in printed.output

        for source, to in (("PROD", "PROD"), ("STAGING", "PROD")):
            refused = command("run", configure(tmp_path, {"url_env": source}, {"to": {"url_env": to, "replace": True}}))
            assert (refused.exit_code, fitted(refused)) == (2, set()), refused.output
        assert prod.value("select email from customers where id = 1") == "customer1@mail.test"


def test_init_suggests_the_keys_of_a_folder_and_lone_tables_are_warned_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exports").mkdir()
    frames = shop(100)
    frames["orders"] = frames["orders"][frames["orders"]["customer_id"].isin(frames["customers"]["id"])]
    for name, columns in {"customers": ["id", "plan", "city"], "orders": ["id", "customer_id", "total"]}.items():
        frames[name][columns].to_csv(f"exports/{name}.csv", index=False)
    assert command("init", "exports").exit_code == 0
    config = yaml.safe_load((tmp_path / "tables.yaml").read_text())
    assert config["databases"]["exports"]["tables"]["orders"]["foreign_keys"][0]["table"] == "customers"
    config["databases"]["exports"] |= {"synthesize": CHEAP, "checks": DECIDED}
    (tmp_path / "tables.yaml").write_text(yaml.safe_dump(config))
    assert command("run").exit_code == 0
    customers, orders = map(pd.read_parquet, sorted(tmp_path.glob("output/exports/share/synthetic/*")))
    assert orders["customer_id"].isin(customers["id"]).all()

    lone = {name: {"source": f"exports/{name}.csv", "synthesize": CHEAP} for name in ("customers", "orders")}
    (tmp_path / "tables.yaml").write_text(yaml.safe_dump({"tables": lone}))
    assert re.search("joins? will be lost", command("run").output)


@pytest.mark.parametrize(
    ("orders", "message"),
    [
        ({"foreign_keys": [{"columns": "customer_id", "table": "customer"}]}, "'customers'"),
        ({"foreign_keys": [{"columns": "city", "table": "customers"}]}, "city"),
        ({"primary_key": ["id"], "foreign_keys": [], "order_by": "placed"}, "placed_on"),
    ],
)
def test_a_wrong_key_is_refused_before_any_fit(folder, orders, message):
    printed = command("run", configure(folder, tables={"orders": orders}))
    assert (printed.exit_code, fitted(printed), message in printed.output) == (2, set(), True), printed.output


def test_a_primary_key_that_repeats_is_refused_before_any_fit(folder):
    printed = command("run", configure(folder, tables={"gifts": {"primary_key": "amount"}}))
    assert (printed.exit_code, fitted(printed), "repeat" in printed.output) == (2, set(), True), printed.output


def test_a_killed_run_and_two_runs_at_once_leave_a_whole_copy(folder):
    configure(folder, synthesize={"scale": 2}, checks=DECIDED)
    with started([*COMMAND, "run"]) as process:
        read_until(process, "  synthetic ")
        process.send_signal(signal.SIGKILL)
    assert copy_in(folder).value("select count(*) from customers") == 150
    runs = [subprocess.Popen([*COMMAND, "run"], stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    with sqlite3.connect(folder / "output/shop/share/synthetic.sqlite") as copy:
        assert copy.execute("select count(*) from customers").fetchone() == (300,)
    assert command("history").output.count("shop, version") == 2
