import re
import sqlite3
from contextlib import closing

import pandas as pd

from tests.workspace import command, customers
from tree_assets.config.project import load_project
from tree_assets.pipeline.jobs import job_graph

NAMES = ["no", "2024", "null", "a: b", "[x], {y}", "it's #1", "名前", "two\nlines", "<<", "* star"]


def orders():
    frame = customers().assign(signup=pd.date_range("2023-01-01", periods=300).strftime("%d/%m/%Y"))
    return frame.assign(tax=frame["age"] % 7, total=frame["age"] + frame["age"] % 7)


def test_it_lists_every_column_and_its_suggestions_hold(fresh, instance):
    fresh.with_rows(orders()).config.unlink()
    assert command("init", "customers.csv", "--target", "churned", "--time", "signup").exit_code == 0
    table = load_project(fresh.config).table("customers")
    assert (table.strict, table.target, table.predict.time, table.rules) == (True, "churned", "signup", [])
    kinds = {name: column.kind for name, column in table.columns.items()}
    assert list(kinds) == list(orders())
    assert (kinds["age"], kinds["country"], kinds["churned"], kinds["signup"]) == (
        "number",
        "category",
        "boolean",
        "date",
    )

    fresh.config.write_text(re.sub(r"# (rules:|  - )", r"\1", fresh.config.read_text()))
    assert any("total" in rule and "==" in rule for rule in load_project(fresh.config).table("customers").rules)
    assert fresh.materialize(instance, "raw", "validated").success

    result = fresh.with_rows(orders().assign(email="a@example.org")).run()
    assert result.exit_code == 1
    assert "email" in result.output


def test_any_name_reads_back_from_a_config_in_another_folder(fresh):
    pd.DataFrame({name: [1.5, 2.5] * 10 for name in NAMES}).to_parquet("odd.parquet")
    assert command("init", "odd.parquet", "--target", "null", "--config", "sub/odd.yaml").exit_code == 0
    table = load_project("sub/odd.yaml").table("odd")
    assert (list(table.columns), table.target) == (NAMES, "null")
    assert table.source.path.samefile("odd.parquet")


def test_it_never_overwrites_a_config(fresh):
    before = fresh.config.read_text()
    assert command("init", "customers.csv").exit_code == 2
    assert fresh.config.read_text() == before


FRAMEWORKS = """
create table users (id integer primary key, age int, password text);
create table flyway_schema_history (installed_rank int, version text, script text, checksum int, installed_by text);
create table DATABASECHANGELOG (ID text, AUTHOR text, FILENAME text, MD5SUM text);
create table alembic_version (version_num text primary key);
create table schema_migrations (version text primary key);
create table _prisma_migrations (id text primary key, checksum text, migration_name text);
create table migrations (id integer primary key, migration text, batch int);
create table failed_jobs (id integer primary key, queue text, payload text, exception text);
create table retries (job_id int not null references failed_jobs);
create table jobs (id integer primary key, title text, queue text);
create table sessions (id integer primary key, payload text, last_activity int);
create table views (session_id int not null references sessions);
create table plans (id integer primary key, seats int, created_by int references users);
create table seats (user_id int references users, plan_id int references plans);
insert into sessions values (1, 'x', 5);
insert into views values (1);
insert into plans values (1, 5, 1), (2, 50, 1);
"""


def test_it_treats_the_tables_of_frameworks_and_its_suggestions_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("app.sqlite")) as source, source:
        source.executescript(FRAMEWORKS)
        source.executemany("insert into users values (?, 30, 'hunter2')", [(n,) for n in range(1, 31)])
        source.executemany("insert into seats values (?, ?)", [(n, n % 2 + 1) for n in range(1, 31)])
    assert command("init", "app.sqlite").exit_code == 0
    config = tmp_path / "tables.yaml"
    assert "# Flyway's migrations: " in config.read_text() and "#   users: password" in config.read_text()
    tables = load_project(config).database("app").tables
    assert {name for name, table in tables.items() if table.public} == {
        *("flyway_schema_history", "DATABASECHANGELOG", "alembic_version"),
        *("schema_migrations", "_prisma_migrations", "migrations"),
    }
    assert tables["flyway_schema_history"].columns["installed_by"].kind == "drop"
    # `jobs` is the application's own, and a view needs its session.
    assert {name for name, table in tables.items() if table.empty} == {"failed_jobs", "retries"}

    config.write_text(re.sub(r"# (public: true|columns:)", r"\1", config.read_text()))
    database = job_graph(load_project(config), "app")[0].steps[0].options["database"]
    assert database.tables["plans"].public and not database.keys_from("plans")
