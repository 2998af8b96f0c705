"""Queries in and tables out, on SQLite and on a real PostgreSQL."""

import os
from datetime import date
from decimal import Decimal

import pandas as pd
import pytest
import sqlalchemy as sa

from tests.copies import copy_of
from tests.workspace import customers
from tree_assets.tables.io.sql import read_sql, replace_table

POSTGRES = "TREE_ASSETS_TEST_POSTGRES"


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path / 'test.db'}" if request.param == "sqlite" else os.environ.get(POSTGRES)
    if not url:
        pytest.skip(f"there is no PostgreSQL: set {POSTGRES} to the URL of an empty database")
    monkeypatch.setenv("DB_URL", url)
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    yield engine
    tables = sa.MetaData()
    tables.reflect(engine)
    tables.drop_all(engine)


def test_a_run_reads_a_query_and_replaces_a_table(database, fresh):
    customers().to_sql("customers", database, index=False)
    customers(10).to_sql("shared", database, index=False)
    source = {"sql": "select * from customers where country like '%O' or age > 0", "url_env": "DB_URL"}
    fresh.configure(source=source, predict=False, synthesize={"to": {"url_env": "DB_URL", "table": "shared"}})
    assert fresh.run().exit_code == 0
    pd.testing.assert_frame_equal(read_sql("select * from shared", "DB_URL"), fresh.copy())
    assert not fresh.run().steps("computed")


def test_a_failure_leaves_the_old_table(database):
    def batches():
        yield customers(20)
        raise OSError("the disk broke")

    replace_table([customers(10)], "DB_URL", "shared")
    with pytest.raises(OSError, match="the disk broke"):
        replace_table(batches(), "DB_URL", "shared")
    assert len(read_sql("select * from shared", "DB_URL")) == 10
    assert sa.inspect(database).get_table_names() == ["shared"]


@pytest.mark.parametrize("name", ['x"; drop table y; --', "100% (a:b)"])
def test_names_and_values_stay_text(database, name):
    replace_table([pd.DataFrame({name: [name]})], "DB_URL", name)
    assert pd.read_sql_table(name, database).to_dict("list") == {name: [name]}


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_the_types_of_a_warehouse_survive(database):
    query = """select (n * 1.37)::numeric(8, 2) as price, date '2020-01-01' + n as day, nullif(n % 7, 0) as count,
        timestamptz '2020-01-01 00:00Z' + n * interval '61 minutes' as seen, n * interval '1 second' as took,
        n % 2 = 0 as flag, md5(n::text)::uuid as uuid from generate_series(1, 100) n"""
    source = read_sql(query, "DB_URL")
    replace_table([copy_of(source)], "DB_URL", "shared")
    copy = read_sql("select * from shared", "DB_URL")
    pd.testing.assert_series_equal(copy.dtypes, source.dtypes)
    assert (type(copy["price"][0]), type(copy["day"][0])) == (Decimal, date)
