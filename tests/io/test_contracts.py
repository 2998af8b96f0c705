"""What each database holds beside the usual, and how it compares keys. The rows pass through unchanged."""

import sqlite3
from contextlib import closing
from decimal import Decimal

import duckdb
import pandas as pd
import pytest

from tests.databases import served
from tests.destinations import contents, replace_rows
from tree_assets import TreeAssetsError
from tree_assets.io.databases.collation import respelled, with_parents_type
from tree_assets.io.databases.destination import Contents, Destination
from tree_assets.io.databases.filling import write_database
from tree_assets.io.databases.location import Location, Origin, Target
from tree_assets.io.databases.snapshot import reflect, schemas_with_tables


@pytest.fixture
def postgres(tmp_path):
    with served("postgresql", tmp_path, "PROD", "STAGING") as pair:
        yield pair


def in_sqlite(path, copy, query):
    assert write_database(path, *copy) == []
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def test_postgresql_creates_what_the_source_declares_and_keeps_special_values(postgres, tmp_path):
    production, staging = postgres
    production.execute("""create extension citext; create extension btree_gist; create extension pg_trgm;
        create collation loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        create domain short as varchar(3) not null check (value <> 'x'); create domain code as short check (value > '');
        create type pair as (a int, b code); create type mood as enum ('glad', 'sad'); create domain moods as mood;
        create table parts (id numeric(20) primary key) partition by hash (id); create index on parts ((id + 1));
        create table part_0 partition of parts for values with (modulus 2, remainder 0);
        create table part_1 partition of parts for values with (modulus 2, remainder 1);
        create table t (id serial primary key, part numeric(20) references parts, code code, mail citext unique,
            name text collate loose, note text, pair pair, mood moods, ratio float8 not null, sum numeric not null,
            day date, seen timestamptz not null, stay tsrange, exclude using gist (id with =, stay with &&));
        create index on t using gin (note gin_trgm_ops); set timezone = 'Asia/Tokyo';
        insert into parts values (12345678901234567890), (12345678901234567891), (7);
        insert into t (part, code, mood, ratio, sum, day, seen) values
            (12345678901234567891, 'a', 'sad', 'NaN', 'NaN', '-infinity', 'infinity'),
            (7, 'b', null, 0.5, 1.25, null, '2024-01-01'), (7, 'c', null, 'Infinity', 2.75, 'infinity', '-infinity')""")
    staging.execute("create publication everything for all tables")
    catalog, batches = copy = contents(production.location)
    columns = {column.name: column for column in catalog.tables["t"].columns}
    assert (columns["code"].length, columns["code"].nullable, len(catalog.tables["t"].checks)) == (3, False, 2)
    assert [key.table for key in catalog.tables["t"].foreign_keys] == ["parts"]
    assert columns["name"].ignores == columns["mail"].ignores == ["case"]
    for _ in range(2):
        Destination(Target(staging.location)).rehearse(Contents(catalog, batches))
        assert replace_rows(staging.location, *copy, overwrite=False) == []
    assert staging.rows("select t::text from t order by id") == production.rows("select t::text from t order by id")
    assert reflect(staging.location).tables["t"] == reflect(production.location).tables["t"]
    assert staging.value("select pg_get_serial_sequence('t', 'id')")
    query = "select part, day from t join parts on part = parts.id where t.id != 2"
    assert sorted(in_sqlite(tmp_path / "copy.sqlite", copy, query), key=str) == [
        ("12345678901234567891", "0001-01-02"),
        (7, "9999-12-31"),
    ]


def test_a_required_column_that_the_copy_leaves_out_gets_a_placeholder_of_its_type(postgres):
    production, staging = postgres
    types = [
        "point",
        "box",
        "circle",
        "macaddr",
        "bit(8)",
        "money",
        "timetz",
        "inet",
        "daterange",
        "xml",
        "pair",
        "bytea",
    ]
    columns = ", ".join(f"c{number} {name} not null" for number, name in enumerate(types))
    production.execute(f"create type pair as (a int, b text); create table t (id int, {columns})")
    catalog, _ = contents(production.location)
    assert replace_rows(staging.location, catalog, {"t": lambda: iter([pd.DataFrame({"id": [1]})])}, False) == []
    assert staging.rows("select c0::text, c4::text, c11 from t") == [("(0,0)", "00000000", b"")]


def test_a_destination_that_is_narrower_than_the_source_is_refused_before_the_fit(postgres):
    production, staging = postgres
    production.execute(
        "create table t as select 1.125::numeric(8, 3) as rate, n * 40000::bigint as n from generate_series(1, 30) n"
    )
    source = Contents(*contents(production.location))
    source = Contents(source.catalog, {"t": lambda: iter([pd.concat(contents(production.location)[1]["t"]())])})
    for columns, message in (
        ("numeric(8, 2), n bigint", "'rate' of 't' cannot hold"),
        ("numeric, n smallint", "range"),
    ):
        staging.execute(f"drop table if exists t; create table t (rate {columns})")
        with pytest.raises(TreeAssetsError, match=message):
            Destination(Target(staging.location)).rehearse(source)
    staging.execute("alter table t alter n type int, alter rate type numeric(5, 4)")
    assert replace_rows(staging.location, source.catalog, source.tables, overwrite=False) == []
    assert staging.value("select rate from t") == Decimal("1.125")


@pytest.mark.parametrize(
    ("dialect", "parent_type", "spelling"),
    [
        ("postgresql", "char(6)", "rené "),
        ("postgresql", "citext", "RENÉ"),
        ("sqlite", "text collate nocase", "RENé"),
        ("sqlite", "text collate rtrim", "rené "),
        ("mariadb", "varchar(6) collate utf8mb4_general_ci", "RENE "),
    ],
)
def test_keys_match_as_their_database_compares_them(dialect, parent_type, spelling, tmp_path):
    with served(dialect, tmp_path, "PROD", "STAGING") as (production, staging):
        child_type = "varchar(6)" if parent_type == "char(6)" else parent_type
        production.execute(f"""{"create extension citext;" * (parent_type == "citext")}
            create table codes (code {parent_type} primary key); insert into codes values ('rené'), ('x');
            create table uses (id integer primary key, code {child_type}, foreign key (code) references codes (code));
            insert into uses values (1, '{spelling}'), (2, null), (3, 'x')""")
        catalog, batches = contents(production.location)
        codes, uses = (pd.concat(batches[name]()) for name in ("codes", "uses"))
        matched = respelled(uses, catalog.tables["uses"].foreign_keys[0], codes, catalog.tables["codes"])
        assert matched["code"].fillna("").tolist() == ["rené", "", "x"]
        batches["codes"] = lambda: iter([codes, pd.DataFrame({"code": [spelling]})])
        (note,) = replace_rows(staging.location, catalog, batches, overwrite=False)
        assert note.startswith("1 rows of 'codes' are left out") and staging.value("select count(*) from uses") == 3


def test_sqlite_keeps_apart_what_nocase_does_and_matches_text_to_integers(tmp_path):
    with served("sqlite", tmp_path, "PROD") as (source,):
        source.execute("""create table codes (id integer primary key, code text collate nocase unique);
            insert into codes (code) values ('é'), ('É'); create table uses (id text references codes);
            insert into uses values (2), (null)""")
        catalog, batches = copy = contents(source.location)
    assert in_sqlite(tmp_path / "copy.sqlite", copy, "select count(*) from codes") == [(2,)]
    codes, uses = (pd.concat(batches[name]()) for name in ("codes", "uses"))
    assert with_parents_type(uses, catalog.tables["uses"].foreign_keys[0], codes)["id"].fillna(0).tolist() == [2, 0]


def test_duckdb_keeps_its_schemas_and_special_values(tmp_path):
    with duckdb.connect(tmp_path / "made.duckdb") as source:
        source.execute("""create schema sales; create schema stock; create table unlisted (n int); use sales;
            create sequence ids; create table t (id int primary key default nextval('sales.ids'), day date,
                seen timestamptz, ratio double not null check (ratio > 0)); create index days on t (day);
            create view v as from t; create table stock.t (id int primary key);
            create table stock.u (id int references stock.t); insert into stock.t values (5);
            insert into stock.u values (5);
            insert into t values (1, 'infinity', '-infinity', 'nan'), (2, '2024-01-01', null, 1.5)""")
        expected = source.execute("select t::text from t order by id").fetchall()
    path = (tmp_path / "made.duckdb").rename(tmp_path / "sales.duckdb")
    catalog, batches = contents(Location(path).with_schemas(["sales", "stock"]))
    assert sorted(catalog.tables) == ["stock.t", "stock.u", "t"] and "'main' are not copied" in catalog.notes[0]
    assert catalog.tables["stock.u"].foreign_keys[0].table == "stock.t"
    assert write_database(tmp_path / "copy.duckdb", catalog, batches) == []
    with duckdb.connect(tmp_path / "copy.duckdb") as copy:
        assert copy.execute("select v::text from sales.v order by id").fetchall() == expected
        assert copy.execute("select id, nextval('sales.ids') from stock.u").fetchall() == [(5, 3)]


def test_postgresql_schemas_keep_their_names_and_the_keys_across_them(postgres, tmp_path):
    production, staging = postgres
    production.execute("""create schema app; create schema "Billing"; create table unlisted (n int);
        create type "Billing".state as enum ('due', 'paid'); create table app.users (id serial primary key, last int);
        create table "Billing".users (id serial primary key, owner int not null references app.users,
            s "Billing".state);
        alter table app.users add foreign key (last) references "Billing".users;
        create view "Billing".due as select b.id from "Billing".users b join app.users a on a.id = owner;
        insert into app.users default values; insert into "Billing".users (owner, s) values (1, 'due'), (1, 'paid');
        update app.users set last = 2""")
    source = production.location.with_schemas(["app", "Billing"])
    catalog, batches = copy = contents(source)
    assert {name: table.foreign_keys[0].table for name, table in catalog.tables.items()} == {
        "users": "Billing.users",
        "Billing.users": "users",
    }
    assert schemas_with_tables(production.location) == ["public", "Billing", "app"]
    assert catalog.skipped_schemas == ["public"] and "'public' are not copied" in catalog.notes[0]
    for _ in range(2):
        Destination(Target(staging.location)).rehearse(Contents(*copy))
        assert replace_rows(staging.location, *copy, overwrite=False) == []
    assert reflect(staging.location.with_schemas(["app", "Billing"])).tables == reflect(source).tables
    assert staging.rows(
        'insert into "Billing".users (owner) values (1) returning id, (select count(*) from "Billing".due)'
    ) == [(3, 2)]
    assert in_sqlite(tmp_path / "copy.sqlite", copy, 'select count(*) from "Billing.users"') == [(2,)]
    beside = Target(Location(url_env="PROD", schema="staging"), replace=True)
    with pytest.raises(TreeAssetsError, match="would replace the real rows"):
        Destination(beside, [Origin("the source", source)]).rehearse(Contents(catalog, batches))
    with pytest.raises(TreeAssetsError, match="no schema 'biling'"):
        reflect(production.location.with_schemas(["app", "biling"]))
