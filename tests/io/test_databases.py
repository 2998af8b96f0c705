"""Whole databases in and out, on SQLite, DuckDB and a real PostgreSQL. The rows pass through unchanged."""

import duckdb
import pandas as pd
import pytest

from tests.databases import Served, served
from tests.destinations import contents, replace_rows
from tree_assets import TreeAssetsError
from tree_assets.io.databases.catalog import SqlKey
from tree_assets.io.databases.destination import Contents, Destination
from tree_assets.io.databases.filling import write_database
from tree_assets.io.databases.location import Location, Target
from tree_assets.io.databases.snapshot import reflect, snapshot

ODD = '"Odd ""%s"" :name"'
SCHEMA = f"""
create table stores (id integer primary key, name varchar(8) not null unique, manager integer not null);
create table staff (id integer primary key, store integer not null references stores on delete cascade,
    boss integer references staff, pay numeric(6, 2) check (pay > 0),
    twice numeric generated always as (pay * 2) stored);
create table {ODD} (staff integer references staff (id), day date, {ODD} text, primary key (staff, day));
create view payroll as select name, sum(pay) from stores join staff on store = stores.id group by name;
"""
ROWS = f"""
insert into stores values (1, 'north', 2), (2, 'south', 3);
insert into staff (id, store, boss, pay) values (1, 1, 2, 10.5), (2, 1, null, 20), (3, 2, 2, 30.25);
insert into {ODD} values (1, '2024-01-31', 'a\ttab, a \\ and ''quotes'''), (3, '2024-02-29', null);
"""
CYCLE = "alter table stores add foreign key (manager) references staff"
AUDIT = {
    "sqlite": "create trigger noted after insert on staff begin insert into audit values (new.id); end;"
    "create trigger wiped after delete on staff begin delete from audit; end",
    "postgresql": """create function note() returns trigger language plpgsql
        as 'begin insert into audit values (0); return null; end';
        create trigger noted after insert or delete or truncate on staff execute function note()""",
}


@pytest.fixture(params=["sqlite", "postgresql"])
def pair(request, tmp_path):
    """Production, and a staging database with the same schema and no rows."""
    with served(request.param, tmp_path, "PROD", "STAGING") as (production, staging):
        for database, script in ((production, SCHEMA + ROWS), (staging, SCHEMA)):
            database.execute(script + CYCLE * database.is_postgres)
        yield production, staging


def everything(database):
    return [sorted(database.rows(f"select * from {name}"), key=str) for name in ("stores", "staff", ODD, "payroll")]


def test_keys_and_constraints_are_reflected(pair):
    tables = reflect(pair[0].location).tables
    stores, staff = tables["stores"], tables["staff"]
    assert (
        len(tables) == 3
        and stores.unique == [["name"]]
        and (stores.columns[1].length, stores.primary_key) == (8, ["id"])
    )
    assert staff.foreign_keys == [SqlKey(["boss"], "staff", ["id"]), SqlKey(["store"], "stores", ["id"])]
    assert [column.nullable for column in staff.columns] == [False, False, True, True, True]
    assert "pay > 0" in staff.checks[0] and staff.columns[-1].generated


def test_a_snapshot_does_not_see_later_writes(pair):
    production = pair[0].execute("select 1" if pair[0].is_postgres else "pragma journal_mode = wal")
    with snapshot(production.location) as (_, read):
        read("stores", {}, ())
        production.execute("insert into staff (id, store) values (4, 1)")
        assert len(read("staff", {}, ())[0]) == 3


def test_a_destination_is_refilled_and_no_trigger_touches_another_table(pair):
    production, staging = pair
    staging.execute("create table audit (id integer); insert into audit values (7);" + AUDIT[staging.url.split(":")[0]])
    for _ in range(2):
        assert replace_rows(staging.location, *contents(production.location), overwrite=False) == []
    assert everything(staging) == everything(production) and staging.rows("select * from audit") == [(7,)]
    assert len(staging.execute("insert into staff (id, store) values (4, 1)").rows("select * from audit")) == 2


def test_missing_tables_are_created_with_their_constraints(pair):
    production, staging = pair
    staging.execute(f"drop view payroll; drop table {ODD};" + "drop table stores, staff" * staging.is_postgres)
    staging.execute("drop table if exists staff; drop table if exists stores")
    assert replace_rows(staging.location, *contents(production.location), overwrite=False) == []
    assert everything(staging) == everything(production)
    assert reflect(staging.location).tables == reflect(production.location).tables


def test_rows_that_no_run_wrote_are_kept_unless_they_may_be_replaced(pair):
    production, staging = pair
    copy = contents(production.location)
    replace_rows(staging.location, *copy, overwrite=False)
    before = everything(production), everything(staging.execute("update staff set pay = 1 where id = 1"))
    with pytest.raises(TreeAssetsError, match=r"did not write, in 'staff'\..*replace: true"):
        replace_rows(staging.location, *copy, overwrite=False)
    with pytest.raises(TreeAssetsError, match="URLs seem swapped"):
        replace_rows(production.location, *contents(staging.location), overwrite=True)
    assert (everything(production), everything(staging)) == before
    replace_rows(staging.location, *copy, overwrite=True)
    assert everything(staging) == everything(production)


def test_a_failure_leaves_the_old_rows(pair):
    production, staging = pair
    replace_rows(staging.location, *contents(production.location), overwrite=False)
    with pytest.raises(TreeAssetsError, match=r"(?i)check constraint"):
        replace_rows(staging.location, *contents(production.location, staff=lambda rows: rows.assign(pay=-1)), False)
    assert everything(staging) == everything(production)


def test_rows_outside_the_copy_are_never_deleted_or_orphaned(pair):
    production, staging = pair
    copy = contents(production.location)
    staging.execute(
        "create table badges (staff integer references staff on delete cascade); insert into badges values (null)"
    )
    for _ in range(2):
        replace_rows(staging.location, *copy, overwrite=False)
    staging.execute("insert into badges values (1)")
    with pytest.raises(TreeAssetsError, match=r"badges\"? refer to staff"):
        replace_rows(staging.location, *copy, overwrite=True)
    assert staging.value("select count(*) from badges") == 2


def test_orphans_and_their_children_are_left_out_only_where_keys_are_enforced(pair):
    production, staging = pair
    copy = contents(production.location, staff=lambda rows: rows.assign(store=[9, 1, 2]))
    notes = replace_rows(staging.location, *copy, overwrite=False)
    counts = [staging.value(f"select count(*) from {name}") for name in ("staff", ODD)]
    assert (counts, len(notes)) == (([2, 1], 2) if staging.is_postgres else ([3, 2], 0))


@pytest.mark.parametrize("suffix", ["sqlite", "duckdb"])
def test_a_file_has_the_rows_and_keys_whatever_the_source(pair, suffix, tmp_path):
    catalog, batches = contents(pair[0].location)
    assert write_database(tmp_path / f"copy.{suffix}", catalog, batches) == []
    written, rows = contents(Location(tmp_path / f"copy.{suffix}"))
    assert pd.concat(rows["staff"]()).pay.astype(float).tolist() == [10.5, 20, 30.25]
    assert written.tables[ODD[1:-1].replace('""', '"')].foreign_keys == [SqlKey(["staff"], "staff", ["id"])]


def test_duckdb_keeps_its_own_schema(tmp_path):
    with duckdb.connect(tmp_path / "source.db") as source:
        source.execute("""create sequence numbers; create type mood as enum ('glad', 'sad');
            create table people (id integer primary key default nextval('numbers'), boss integer references people,
                mood mood, tags varchar[], age integer check (age > 0), months as (age * 12));
            create unique index ages on people (age); create view glad as from people where mood = 'glad';
            insert into people (id, mood, tags, age) values (3, 'glad', ['a b', 'c'], 50);
            insert into people (id, boss, age) values (2, 3, 30);
            insert into people (id, boss, age) values (1, 2, 20)""")
        expected = source.execute("from people order by id").fetchall()
    catalog, batches = contents(Location(tmp_path / "source.db"))
    people = catalog.tables["people"]
    assert (people.unique, people.checks, people.columns[2].values) == ([["age"]], ["(age > 0)"], ["glad", "sad"])
    assert (
        write_database(tmp_path / "copy.duckdb", catalog, {"people": lambda: iter([pd.concat(batches["people"]())])})
        == []
    )
    with duckdb.connect(tmp_path / "copy.duckdb") as copy:
        assert copy.execute("from people order by id").fetchall() == expected and len(copy.sql("from glad")) == 1
        assert copy.execute("select nextval('numbers')").fetchone() == (4,)


def test_postgresql_keeps_its_own_types_and_moves_its_sequences_on(tmp_path):
    with served("postgresql", tmp_path, "PROD", "STAGING") as (production, staging):
        production.execute("""create type mood as enum ('glad', 'sad'); create domain age as integer check (value > 0);
            create table people (id integer generated always as identity primary key, number serial, mood mood, age age,
                tags text[], notes jsonb, photo bytea, token uuid, stay interval, seen timestamptz, words tsvector);
            create table visits (day date) partition by range (day); create table rest partition of visits default;
            insert into visits values ('2024-01-01');
            insert into people (mood, age, tags, notes, photo, token, stay, seen)
            select 'sad', n, '{"a b",c}', '{"a": [1]}', '\\x00ff', gen_random_uuid(), '3 hours', now()
            from generate_series(1, 3) n""")
        catalog, batches = contents(production.location)
        assert list(catalog.tables) == ["people", "visits"] and catalog.tables["people"].checks == ['("age" > 0)']
        assert replace_rows(staging.location, catalog, batches, overwrite=False) == []
        assert staging.rows("table people") == production.rows("table people")
        assert staging.rows("insert into people default values returning id, number") == [(4, 4)]


def test_sqlite_keys_in_another_letter_case_and_search_indexes(tmp_path):
    with served("sqlite", tmp_path, "PROD") as (source,):
        source.execute("""create table People (Id integer primary key); create table notes (who references PEOPLE (ID));
            create virtual table search using fts5 (body); insert into search values ('a secret')""")
        catalog, batches = contents(source.location)
    assert list(catalog.tables) == ["People", "notes"]
    assert catalog.tables["notes"].foreign_keys == [SqlKey(["who"], "People", ["Id"])]
    assert write_database(tmp_path / "copy.sqlite", catalog, batches) == []
    assert b"secret" not in (tmp_path / "copy.sqlite").read_bytes()


def test_postgresql_is_read_after_a_column_is_dropped_and_a_colon_in_its_schema_stays(tmp_path):
    with served("postgresql", tmp_path, "PROD", "STAGING") as (production, staging):
        production.execute("""create table t (id int primary key, old int, code text check (code ~ '^(?:AB|CD)%?$'),
            role text default ':guest'); alter table t drop old; insert into t values (1, 'AB')""")
        assert replace_rows(staging.location, *contents(production.location), overwrite=False) == []
        assert staging.rows("insert into t (id, code) values (2, 'CD') returning role") == [(":guest",)]


def test_views_beside_the_source_bind_only_to_the_destination(tmp_path):
    with served("postgresql", tmp_path, "PROD") as (production,):
        production.execute("""create table people (id int primary key, name text);
            insert into people values (1, 'real');
            create schema other; create table other.people as table people;
            create materialized view cache as table people;
            create function first() returns text language sql immutable as 'select name from public.people';
            create function far() returns text language sql as 'select name from other.people';
            create function told() returns setof text language plpgsql security definer
                as $$begin return query execute 'select name from pub' || 'lic.people'; end$$;
            create function everyone() returns setof people language sql as 'table people';
            create function glue(text, text) returns text language sql strict as 'select $1||$2';
            create aggregate glued(text) (sfunc = glue, stype = text, initcond = '>');
            create view by_aggregate as select glued(name) from everyone();
            create function signed() returns text language sql as $$select md5('pepper')$$;
            create view by_secret as select signed();
            create view by_far as select far(); create view by_told as select told();
            alter table people alter name set default first(), add check (glue(name, '') = 'real');
            create view late as select 1 as id, ''::text as name; create view fine as select id, upper(name) as name
                from people where now() > '2000-01-01'; create or replace view late as table fine;
            create view by_path as table cache; create view above as table by_path;
            create view by_name as table other.people; create view by_function as select first();
            create view by_text as select query_to_xml('table public.people', true, true, '');
            create view by_catalog as select most_common_vals::text from pg_stats""")
        copy = contents(production.location, people=lambda rows: rows.assign(name="made up"))
        staging = Location(url_env="PROD", schema="staging")
        (note,) = replace_rows(staging, *copy, overwrite=False)
        assert "not created" in note and "'by_path'" in note
        assert sorted(production.rows("select viewname from pg_views where schemaname = 'staging'")) == [
            ("by_aggregate",),
            ("by_function",),
            ("fine",),
            ("late",),
        ]
        assert production.rows("select * from staging.by_function, staging.by_aggregate") == [("made up", ">made up")]
        assert production.rows("table staging.late") == [(1, "MADE UP")]
        production.execute("create view staging.by_path as table cache")  # as an earlier release left it
        with pytest.raises(TreeAssetsError, match="view 'by_path' reads cache"):
            replace_rows(staging, *copy, overwrite=False)


def test_materialized_views_and_statistics_lose_the_old_rows(tmp_path):
    with served("postgresql", tmp_path, "STAGING") as (staging,):
        staging.execute("""create table people as select 'real' as name from generate_series(1, 3); analyze;
            create materialized view b as table people; create view v as table b;
            create materialized view a as table v""")
        copy = contents(staging.location, people=lambda rows: rows.assign(name="made up"))
        assert replace_rows(staging.location, *copy, overwrite=True) == []
        assert staging.rows("select distinct name from a") == [("made up",)]
        assert staging.value("select most_common_vals::text from pg_stats where tablename = 'people'") == '{"made up"}'


@pytest.mark.parametrize("is_file", [True, False], ids=["share", "destination"])
@pytest.mark.parametrize(
    "index", ["fts5 (body)", "fts5 (body, content='')", "fts5 (body, content=notes)", 'fts4 (body, content="notes")']
)
def test_a_search_index_holds_the_copys_text_and_the_file_no_byte_of_the_old(tmp_path, index, is_file):
    with served("sqlite", tmp_path, "STAGING") as (database,):
        database.execute(f"""pragma secure_delete = off; create table notes (id integer primary key, body text);
            create virtual table search using {index};
            create trigger fed after insert on notes
                begin insert into search (rowid, body) values (new.id, new.body); end;
            insert into notes (body) values ('zymurgy'), ('zymurgy again');
            create table gone as with recursive n (i) as (select 1 union all select i + 1 from n where i < 3000)
                select 'zymurgy ' || i || hex(zeroblob(i % 90)) from n; drop table gone""")
        copy = contents(database.location, notes=lambda rows: rows.assign(body=["made up", "other"]))
        path = tmp_path / ("copy.sqlite" if is_file else "STAGING.db")
        assert (write_database(path, *copy) if is_file else replace_rows(database.location, *copy, True)) == []
    written = Served("", f"sqlite:///{path}").execute("insert into search (search) values ('integrity-check')")
    assert written.rows("select rowid from search where search match 'made'") == [(1,)]
    assert b"zymurgy" not in path.read_bytes()


def test_a_duckdb_view_of_a_file_is_left_out(tmp_path):
    (tmp_path / "real.csv").write_text("name\nreal\n")
    with duckdb.connect(tmp_path / "source.db") as source:
        source.execute(f"create table t as select 1 as n; create view outside as from read_csv('{tmp_path}/real.csv')")
    assert "'outside'" in write_database(tmp_path / "copy.duckdb", *contents(Location(tmp_path / "source.db")))[0]


def test_a_rehearsal_names_a_column_that_either_side_lacks(pair):
    production, staging = pair
    destination, source = Destination(Target(staging.location)), Contents(*contents(production.location))
    destination.rehearse(source)
    staging.execute(f"drop table {ODD}; create table {ODD} (staff integer, day date)")
    with pytest.raises(TreeAssetsError, match="lacks 'Odd"):
        destination.rehearse(source)
    staging.execute(f"drop table {ODD}; create table {ODD} (staff integer, day date, {ODD} text, more int not null)")
    with pytest.raises(TreeAssetsError, match="requires 'more'"):
        destination.rehearse(source)
