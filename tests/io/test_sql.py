"""Queries in and tables out, on SQLite and on a real PostgreSQL."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import sqlalchemy as sa

from tests.databases import read_sql
from tests.destinations import is_read, query, replace_table
from tests.workspace import customers, failure
from tree_assets.io.sql import RowDigest

POSTGRES = "TREE_ASSETS_TEST_POSTGRES"


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path / 'test.db'}" if request.param == "sqlite" else os.environ.get(POSTGRES)
    if not url:
        pytest.skip(f"there is no PostgreSQL: set {POSTGRES} to the URL of an empty database")
    monkeypatch.setenv("DB_URL", url)
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    yield engine
    if request.param == "postgresql":
        execute(engine, "drop schema if exists other, public cascade", "create schema public")


def execute(engine, *statements):
    with engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


@pytest.fixture
def clinic(database, tmp_path, monkeypatch):
    """Three tables and two views. OTHER_URL is the same database, spelt in another way."""
    for name in ("people", "visits", "copy"):
        customers(20).to_sql(name, database, index=False)
    execute(database, "create view adults as select * from people", "create view old as select * from adults")
    if database.name == "sqlite":
        (tmp_path / "link.db").symlink_to(database.url.database)
        monkeypatch.setenv("OTHER_URL", f"sqlite+pysqlite:///file:{tmp_path / 'link.db'}?uri=true")
    else:
        monkeypatch.setenv("OTHER_URL", os.environ["DB_URL"].replace("127.0.0.1", "localhost") + "?application_name=x")
    return database


@pytest.mark.parametrize(
    "sql",
    [
        "select * from people;",
        'SELECT "age" FROM/**/PEOPLE',
        "select * from old",
        "select count(*) from people",
        "select visits.spend from visits join people using (age)",
        "with p as (select age from {schema}.people) select * from visits where age in (select age from p)",
    ],
)
def test_a_table_that_the_query_reads_is_found_however_either_is_spelt(clinic, sql):
    schema = sa.inspect(clinic).default_schema_name
    sql = sql.format(schema=schema)
    for table in ["people", f"{schema}.people", *["PEOPLE"] * (clinic.name == "sqlite")]:
        assert is_read(query(sql), table, "OTHER_URL")
    for table in ("copy", "absent"):
        assert not is_read(query(sql), table, "OTHER_URL")


def test_a_table_of_the_same_name_elsewhere_is_no_source(clinic, tmp_path, monkeypatch):
    monkeypatch.setenv("STAGING_URL", f"sqlite:///{tmp_path / 'staging.db'}")
    assert not is_read(query("select * from people"), "people", "STAGING_URL")
    replace_table([customers(20, seed=1)], "STAGING_URL", "people")
    assert not is_read(query("select * from people"), "people", "STAGING_URL")
    assert not is_read(query("select age as copy, 'copy' as c from people"), "copy", "DB_URL")


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_schemas_functions_and_partitions(clinic):
    execute(
        clinic,
        "create schema other",
        "create table other.people as select * from people",
        'create table other."100%% Odd" (age int) partition by range (age)',
        'create table young partition of other."100%% Odd" for values from (0) to (30)',
        "create function everyone() returns setof people language plpgsql as 'begin return query table people; end'",
    )
    assert not is_read(query("select * from people"), "other.people", "DB_URL")
    assert is_read(query("select * from everyone()"), "people", "DB_URL")
    assert is_read(query("select * from young"), "other.100% Odd", "DB_URL")


def test_a_run_refuses_to_replace_its_source_before_any_work(clinic, fresh, instance):
    source = {"sql": "select * from old", "url_env": "DB_URL"}
    assert fresh.configure(source=source, predict=False, checks={"max_exact_copies": 1}).run().exit_code == 0
    to = {"url_env": "OTHER_URL", "table": "people"}
    fresh.configure(source=source, predict=False, checks={"max_exact_copies": 1}, synthesize={"to": to})
    result = fresh.run()
    assert result.exit_code == 2 and "would replace the real rows" in result.output
    assert not result.steps("cached") | result.steps("computed")
    assert "would replace the real rows" in failure(fresh.materialize(instance, "export"))
    pd.testing.assert_frame_equal(read_sql("select * from people", "DB_URL"), customers(20), check_dtype=False)


def test_nor_does_it_replace_the_source_of_another_table(clinic, fresh):
    fresh.configure(synthesize={"to": {"url_env": "DB_URL", "table": "visits", "replace": True}})
    other = "tables:\n  visits: {source: {sql: select * from visits, url_env: DB_URL}}"
    fresh.config.write_text(fresh.config.read_text().replace("tables:", other))
    result = fresh.run("--table", "customers")
    assert result.exit_code == 2 and "the query of visits reads" in result.output
    fresh.config.write_text(fresh.config.read_text().replace("visits, url_env: DB_URL", "visits, url_env: UNSET"))
    result = fresh.run("--table", "customers")
    assert result.exit_code == 2 and "It is unknown whether the query of visits reads them" in result.output
    traceable = fresh.config.read_text()
    fresh.config.write_text(traceable.replace("sql: select * from visits, url_env: UNSET", "asset: crm/visits"))
    assert "It is unknown whether the asset of visits reads them" in fresh.run("--table", "customers").output
    fresh.config.write_text(traceable)
    execute(clinic, "delete from visits")
    assert fresh.run("--table", "customers", "--only", "synthesize").exit_code == 0


def test_a_run_reads_a_query_and_replaces_a_table(database, fresh):
    customers().to_sql("customers", database, index=False)
    customers(10).to_sql("shared", database, index=False)
    source = {"sql": "select * from customers where country like '%O' or age > 0", "url_env": "DB_URL"}
    to = {"url_env": "DB_URL", "table": "shared"}
    refused = fresh.configure(source=source, predict=False, synthesize={"to": to}).run()
    assert (refused.exit_code, refused.steps("computed")) == (2, {"raw"}) and "replace: true" in refused.output
    fresh.configure(source=source, predict=False, synthesize={"to": to | {"replace": True}})
    assert fresh.run().exit_code == 0
    pd.testing.assert_frame_equal(read_sql("select * from shared", "DB_URL"), fresh.copy())
    execute(database, "delete from customers")
    customers()[::-1].to_sql("customers", database, index=False, if_exists="append")
    assert not fresh.run().steps("computed")  # The same rows have come in another order.


def test_a_run_leaves_no_sqlite_connection_for_another_thread_to_close(fresh, monkeypatch, caplog):
    monkeypatch.setenv("DB_URL", "sqlite:///shop.db")
    replace_table([customers(5)], "DB_URL", "t")
    gc.collect()
    assert "too few" in fresh.configure(source={"sql": "select * from t", "url_env": "DB_URL"}).run().output
    with ThreadPoolExecutor() as pool:
        pool.submit(gc.collect).result()
    assert "same thread" not in caplog.text


def test_a_digest_of_rows_sees_every_change_but_one_of_order():
    def digest(*batches):
        list(map((rows := RowDigest()).add, batches))
        return rows.value

    rows = customers(50)
    assert digest(rows) == digest(rows[:19:-1], rows[:20])
    swapped = rows.assign(age=rows["age"].to_numpy()[[1, 0, *range(2, 50)]])
    assert all(digest(rows) != digest(other) for other in (swapped, rows[1:], rows.rename(columns={"age": "years"})))
