"""A lone table's `to`, on SQLite and on real PostgreSQL and MariaDB servers."""

import os
from datetime import timedelta
from uuid import uuid4

import pandas as pd
import pytest
import sqlalchemy as sa

from tests.copies import copy_of
from tests.databases import MARIADB, read_sql, served
from tests.destinations import is_read, lone, query, replace_table, table_target
from tree_assets import TreeAssetsError
from tree_assets.io import sql
from tree_assets.io.databases import opening
from tree_assets.io.databases.catalog import FINGERPRINTS
from tree_assets.io.databases.destination import Destination
from tree_assets.io.databases.location import Location, Origin
from tree_assets.io.databases.snapshot import reflect, snapshot
from tree_assets.io.sql import database_url

ROWS = pd.DataFrame({"n": [1, 2, 3], "city": ["Oslo", "Åre 🏔", None]})


class Database:
    def __init__(self):
        self.engine = sa.create_engine(database_url("DB_URL"), poolclass=sa.NullPool)

    def execute(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def tables(self, schema=None):
        return sorted(set(sa.inspect(self.engine).get_table_names(schema)) - {FINGERPRINTS})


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
    assert replace_table([ROWS[:1], ROWS[1:]], "DB_URL", "shared", replace=True) == []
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
        replace_table(batches, "DB_URL", "shared")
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
    assert is_read(query("select * from seen"), "shared")


def test_an_idle_reader_is_waited_for_only_so_long(database, monkeypatch):
    monkeypatch.setattr(sql, "LOCK_SECONDS", 1)
    replace_table([ROWS], "DB_URL", "shared")
    with sql.connected(database_url("DB_URL"), "DB_URL") as reader:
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


@pytest.mark.parametrize("columns", ["n int, city text", "iban text, n int"])
def test_rows_that_no_run_wrote_stay_unless_they_may_be_replaced(database, columns):
    database.execute(f"create table shared ({columns})", "insert into shared (n) values (9)")
    with pytest.raises(TreeAssetsError, match="replace: true"):
        replace_table([ROWS], "DB_URL", "shared")
    assert sa.inspect(database.engine).get_table_names() == ["shared"] and len(rows_of("shared")) == 1
    replace_table([ROWS], "DB_URL", "shared", replace=True)
    replace_table([ROWS[:2]], "DB_URL", "shared")
    assert not reflect(Location(url_env="DB_URL")).is_copy
    database.execute("update shared set city = 'mine' where n = 1")
    with pytest.raises(TreeAssetsError, match="replace: true"):
        replace_table([ROWS], "DB_URL", "shared")


def test_a_table_with_no_fingerprint_is_ours_if_it_has_a_stored_copys_rows_as_its_columns_round_them(database):
    old = pd.DataFrame({"price": [1.234, 5.678], "day": pd.to_datetime(["2020-01-01", None]), "flag": [True, False]})
    database.execute("create table shared (price numeric(6, 2), day date, flag boolean)")
    replace_table([old], "DB_URL", "shared")
    database.execute(f"drop table {FINGERPRINTS}")
    with pytest.raises(TreeAssetsError, match="did not write"):
        replace_table([old[:1]], "DB_URL", "shared", earlier=[ROWS[:2], old.assign(flag=True), old[:1]])
    replace_table([old[:1]], "DB_URL", "shared", earlier=[old.assign(flag=True), old[::-1]])
    assert len(rows_of("shared")) == 1


def test_replace_overrides_neither_a_source_nor_a_doubt(database, monkeypatch):
    database.execute("create table shared (n int, city text)", "insert into shared values (9, 'real')")
    whole = Origin("the shop", Location(url_env="DB_URL"))
    for origin, message in (
        (whole, "the shop reads"),
        (query("with s as (select * from shared) select * from s"), "the query reads"),
        (query("select 1", "UNSET"), "unknown whether the query reads them. The environment variable UNSET"),
    ):
        with pytest.raises(TreeAssetsError, match=message):
            replace_table([ROWS], "DB_URL", "shared", replace=True, origins=[origin])
    assert len(rows_of("shared")) == 1
    for _ in range(2):  # Where no other rows would be lost, a source that is down stops nothing.
        replace_table([ROWS], "DB_URL", "new", origins=[query("select 1", "UNSET"), query("select * from shared")])


@on("postgresql")
def test_a_name_is_resolved_through_the_search_path_and_a_query_through_stored_views(database):
    database.execute(
        "create schema authorization current_user",
        "create table public.shared (n int, city text)",
        "create materialized view cached as table shared",
    )
    assert is_read(Origin("the shop", Location(url_env="DB_URL", schema="public")), "shared")
    assert not is_read(Origin("the shop", Location(url_env="DB_URL", schema="public")), "absent")
    assert is_read(query("table cached"), "shared")


@on("postgresql")
def test_a_foreign_table_may_be_the_destination(database):
    database.execute(
        "create extension file_fdw; create server files foreign data wrapper file_fdw",
        "create foreign table far (n int) server files options (filename '/dev/null')",
        "create table shared as select 1 as n",
    )
    with pytest.raises(TreeAssetsError, match="'far', a foreign table"):
        replace_table([ROWS], "DB_URL", "shared", replace=True, origins=[query("table far")])
    with pytest.raises(TreeAssetsError, match="rows lie elsewhere"):
        replace_table([ROWS], "DB_URL", "far", replace=True)
    database.execute("create extension dblink")
    with pytest.raises(TreeAssetsError, match="dblink"):
        replace_table([ROWS], "DB_URL", "shared", replace=True, origins=[query("select 1")])


@on("mariadb")
def test_mysql_is_traced_through_views_of_another_database_but_not_through_a_function(database):
    here = database.engine.url.database
    database.execute(
        "create table shared as select 1 as n",
        f"create table {here}_other.shared as select 1 as n",
        f"create view {here}_other.seen as select * from {here}.shared",
        "create function total() returns int reads sql data return (select sum(n) from shared)",
    )
    assert is_read(query(f"select * from {here}_other.seen"), "shared")
    assert not is_read(query(f"select * from {here}_other.shared"), "shared")
    with pytest.raises(TreeAssetsError, match=r"calls total\(\)"):
        replace_table([ROWS], "DB_URL", "shared", replace=True, origins=[query("select total()")])


@on("mariadb")
def test_mysql_keeps_the_rows_of_an_engine_without_transactions_and_refuses_a_trigger(database):
    database.execute("create table shared (n int primary key, city text) engine = MyISAM")
    replace_table([ROWS], "DB_URL", "shared")
    with pytest.raises(TreeAssetsError, match="Duplicate"):
        replace_table([ROWS.assign(n=7)], "DB_URL", "shared")
    assert rows_of("shared")["n"].tolist() == [1, 2, 3] and database.tables() == ["shared"]
    database.execute("create trigger noted after delete on shared for each row set @seen = 1")
    with pytest.raises(TreeAssetsError, match="trigger 'noted'"):
        replace_table([ROWS], "DB_URL", "shared")


def test_a_parent_is_not_replaced_under_its_childrens_keys(database):
    database.execute(
        "create table shared (n int primary key)", "create table visits (n int, foreign key (n) references shared (n))"
    )
    with pytest.raises(TreeAssetsError, match=r"visits.? has a foreign key to it"):
        replace_table([ROWS], "DB_URL", "shared")


def rehearse(rows, table="shared"):
    Destination(target := table_target(table)).rehearse(lone(target, [rows]))


def test_a_rehearsal_finds_columns_that_will_refuse_the_copy_and_changes_nothing(database):
    rehearse(ROWS)
    assert not sa.inspect(database.engine).get_table_names()
    database.execute("create table shared (n int, city varchar(5) not null)")
    replace_table([ROWS[:1]], "DB_URL", "shared")
    rehearse(ROWS[:1]), rehearse(ROWS[["n"]])
    with pytest.raises(TreeAssetsError, match="30 of the source's values are empty"):
        rehearse(pd.concat([ROWS] * 30))
    if database.engine.name != "sqlite":
        with pytest.raises(TreeAssetsError, match="longer than its 5 characters"):
            rehearse(pd.concat([ROWS.assign(city="Trondheim")] * 10))
    assert rows_of("shared").shape == (1, 2) and database.tables() == ["shared"]


@on("postgresql")
def test_rights_are_tried_before_the_fit_and_those_on_the_table_alone_suffice(database, monkeypatch):
    database.execute("create table shared (n serial, city text)")
    monkeypatch.setenv("DB_URL", os.environ["DB_URL"] + "?options=-crole%3Dpg_monitor")
    for grant, message in (
        ("select, update on shared_n_seq", "may not move the sequence"),
        ("select, truncate on shared", "permission denied for table shared"),
        ("insert on shared", "permission denied for table shared"),
    ):
        with pytest.raises(TreeAssetsError, match=message):
            rehearse(ROWS)
        database.execute(f"grant {grant} to pg_monitor")
    rehearse(ROWS)
    replace_table([ROWS], "DB_URL", "shared")
    replace_table([ROWS[:1]], "DB_URL", "shared", earlier=[ROWS])
    assert len(rows_of("shared")) == 1


@on("postgresql")
def test_row_level_security_is_an_error_unless_the_url_asks_for_it(database, monkeypatch):
    database.execute(
        "create table t as select generate_series(1, 4) as n; alter table t enable row level security",
        "create policy few on t using (n = 1); grant select on t to pg_monitor",
    )
    monkeypatch.setenv("DB_URL", url := os.environ["DB_URL"] + "?options=-crole%3Dpg_monitor")
    with pytest.raises(TreeAssetsError, match=r'row-level security policy for table "t".*BYPASSRLS'):
        rows_of("t")
    with pytest.raises(TreeAssetsError, match="row-level security"), snapshot(Location(url_env="DB_URL")) as (_, read):
        read("t", {}, ())
    monkeypatch.setenv("DB_URL", url + "%20-crow_security%3Don")
    assert len(rows_of("t")) == 1


@on("postgresql")
def test_a_dialect_without_a_module_is_written_by_standard_sql(database, monkeypatch):
    monkeypatch.setattr(opening, "_DIALECTS", {})
    for rows in (ROWS, ROWS[:2], ROWS[["n"]]):
        rehearse(rows)
        replace_table([rows], "DB_URL", "shared")
        pd.testing.assert_frame_equal(rows_of("shared"), rows)
    database.execute("insert into shared values (9)")
    with pytest.raises(TreeAssetsError, match="did not write"):
        replace_table([ROWS], "DB_URL", "shared")
    assert database.tables() == ["shared"]
