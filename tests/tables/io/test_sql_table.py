"""A lone table's `to`, on SQLite and on real PostgreSQL and MariaDB servers."""

import os
from datetime import timedelta
from uuid import uuid4

import pandas as pd
import pytest
import sqlalchemy as sa

from tests.copies import copy_of
from tests.databases import served
from tree_assets import TreeAssetsError
from tree_assets.tables.io import lineage, sql
from tree_assets.tables.io.sql import database_url, read_sql
from tree_assets.tables.io.sql_table import replace_table

MARIADB = "TREE_ASSETS_TEST_MARIADB"
ROWS = pd.DataFrame({"n": [1, 2, 3], "city": ["Oslo", "Åre 🏔", None]})


class Database:
    def __init__(self):
        self.engine = sa.create_engine(database_url("DB_URL"), poolclass=sa.NullPool)

    def execute(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def tables(self, schema=None):
        return sorted(sa.inspect(self.engine).get_table_names(schema))


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def database(request, tmp_path, monkeypatch):
    if request.param != "mariadb":
        with served(request.param, tmp_path, "DB_URL"):
            yield Database()
        return
    if not (server := os.environ.get(MARIADB)):
        pytest.skip(f"there is no MariaDB: set {MARIADB} to the URL of a server")
    name = f"test_{uuid4().hex}"
    monkeypatch.setenv("DB_URL", server)
    Database().execute(f"create database {name} charset utf8mb4", f"create database {name}_other")
    monkeypatch.setenv("DB_URL", f"{server}/{name}")
    yield Database()
    Database().execute(f"drop database {name}_other", f"drop database {name}")


def on(*dialects):
    return pytest.mark.parametrize("database", dialects, indirect=True)


def rows_of(table):
    return read_sql(f"select * from {table} order by 1", "DB_URL")


def test_a_table_with_the_same_columns_keeps_its_view_index_and_types(database):
    database.execute(
        "create table shared (city varchar(20), N integer primary key)",
        "insert into shared values ('old', 9)",
        "create index by_city on shared (city)",
        "create view seen as select n, city from shared",
    )
    assert replace_table([ROWS[:1], ROWS[1:]], "DB_URL", "shared") == []
    assert rows_of("seen").to_numpy().tolist()[:2] == [[1, "Oslo"], [2, "Åre 🏔"]]
    assert [index["name"] for index in sa.inspect(database.engine).get_indexes("shared")] == ["by_city"]


@on("postgresql")
def test_and_its_grants(database):
    database.execute("create table shared (n int, city text)", "grant select on shared to pg_monitor")
    replace_table([ROWS], "DB_URL", "shared")
    assert read_sql("select has_table_privilege('pg_monitor', 'shared', 'select')", "DB_URL").iloc[0, 0]


@pytest.mark.parametrize("new", [ROWS[["n"]], ROWS.assign(n=[0.5, 1, 2]), ROWS.assign(n=["001", "002", "003"])])
def test_a_table_with_other_columns_or_types_is_replaced(database, new):
    replace_table([ROWS], "DB_URL", "shared")
    assert "a new table took its place" in replace_table([new], "DB_URL", "shared")[0]
    pd.testing.assert_frame_equal(rows_of("shared"), new)
    assert database.tables() == ["shared"]


@pytest.mark.parametrize("first", [ROWS[:1], ROWS[["n"]]], ids=["refilled", "replaced"])
def test_a_failure_leaves_the_old_rows(database, first):
    def batches():
        yield first
        raise OSError("the disk broke")

    replace_table([ROWS], "DB_URL", "shared")
    with pytest.raises(OSError, match="the disk broke"):
        replace_table(batches(), "DB_URL", "shared")
    pd.testing.assert_frame_equal(rows_of("shared"), ROWS)
    assert database.tables() == ["shared"]


def test_no_other_table_loses_rows_through_a_key_or_a_view(database):
    database.execute(
        "create table shared (n int primary key, city text)",
        "create table visits (n int, foreign key (n) references shared (n) on delete cascade)",
        "create view seen as select * from shared",
        "insert into shared values (1, 'x')",
        "insert into visits values (1)",
    )
    with pytest.raises(TreeAssetsError, match=r"visits.? refer to"):
        replace_table([ROWS], "DB_URL", "shared")
    with pytest.raises(TreeAssetsError, match="is a view"):
        replace_table([ROWS], "DB_URL", "seen")
    assert len(rows_of("visits")) == len(rows_of("shared")) == 1
    assert lineage.reads_table("select * from seen", "DB_URL", "shared", "DB_URL")


def test_an_idle_reader_is_waited_for_only_so_long(database, monkeypatch):
    monkeypatch.setattr(sql, "LOCK_SECONDS", 1)
    replace_table([ROWS], "DB_URL", "shared")
    with sql.connected("DB_URL", must_exist=True) as reader:
        reader.exec_driver_sql("select * from shared").all()
        with pytest.raises(TreeAssetsError, match="Another session holds the table"):
            replace_table([ROWS[["n"]]], "DB_URL", "shared")
    assert database.tables() == ["shared"] and rows_of("shared").shape == (3, 2)


@pytest.mark.parametrize("name", ['x"; drop table y; --', "100% (a:b)"])
def test_names_and_values_stay_text(database, name):
    for _ in range(2):
        replace_table([pd.DataFrame({name: [name]})], "DB_URL", name)
    assert pd.read_sql_table(name, database.engine).to_dict("list") == {name: [name]}


@on("postgresql", "mariadb")
def test_a_name_that_is_too_long_is_refused(database):
    with pytest.raises(TreeAssetsError, match="ø" * 20):
        replace_table([pd.DataFrame({"ø" * 65: [1]})], "DB_URL", "shared")
    assert not database.tables()


def test_zones_durations_and_fractions_of_a_second_are_kept(database):
    seen, took = pd.Timestamp("2021-03-14 09:30:00.25+01:00"), timedelta(days=40, seconds=5)
    for _ in range(2):
        replace_table([pd.DataFrame({"seen": [seen], "took": [took], "at": [seen.tz_localize(None)]})], "DB_URL", "t")
        row = rows_of("t").iloc[0]
        assert (pd.Timestamp(row["seen"]), pd.Timedelta(row["took"])) == (seen, took)
        assert pd.Timestamp(row["at"]) == seen.tz_localize(None)


@on("postgresql", "mariadb")
def test_a_column_without_a_zone_gets_utc_and_a_note(database):
    database.execute(f"create table t (seen {'datetime' if database.engine.name == 'mysql' else 'timestamp'})")
    notes = replace_table([pd.DataFrame({"seen": [pd.Timestamp("2021-03-14 09:30+01:00")]})], "DB_URL", "t")
    assert "in UTC" in notes[0] and rows_of("t")["seen"][0] == pd.Timestamp("2021-03-14 08:30")


@on("mariadb")
def test_a_table_in_another_database_stays_there(database):
    other = f"{database.engine.url.database}_other"
    for rows in (ROWS, ROWS, ROWS[["n"]]):
        replace_table([rows], "DB_URL", f"{other}.shared")
    assert (database.tables(), database.tables(other)) == ([], ["shared"])


@on("postgresql")
def test_the_types_of_a_warehouse_survive(database):
    query = """select (n * 1.37)::numeric(8, 2) as price, date '2020-01-01' + n as day, nullif(n % 7, 0) as count,
        timestamptz '2020-01-01 00:00Z' + n * interval '61 minutes' as seen, n * interval '1 second' as took,
        n % 2 = 0 as flag, md5(n::text)::uuid as uuid, decode(md5(n::text), 'hex') as photo,
        array[md5((n % 3)::text)::uuid] as owners, array[n % 2, 1.5]::numeric[] as rates,
        case n when 1 then 'Infinity' when 2 then 'NaN' else n / 4.0 end::numeric as ratio,
        jsonb_build_array(jsonb_build_object('a', n % 2)) as events, '10:30+02'::timetz as opens
        from generate_series(1, 100) n"""
    source = read_sql(query, "DB_URL")
    assert source["ratio"].isna().sum() == 2 and source["opens"][0] == "10:30:00+02:00"
    replace_table([copy_of(source)], "DB_URL", "shared")
    copy = rows_of("shared")
    pd.testing.assert_series_equal(copy.dtypes, source.dtypes)
    assert set(map(str, copy["rates"])) == set(map(str, source["rates"]))
    assert {len(photo) for photo in copy["photo"]} == {16} and not set(copy["photo"]) & set(source["photo"])
