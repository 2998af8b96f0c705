"""MySQL and MariaDB as a whole database, in and out. The rows pass through unchanged."""

from dataclasses import replace

import pytest

from tests.databases import served
from tests.destinations import contents, replace_rows, write
from tree_assets import TreeAssetsError
from tree_assets.io.databases.destination import Contents, Destination
from tree_assets.io.databases.filling import write_database
from tree_assets.io.databases.location import Origin, Target
from tree_assets.io.databases.snapshot import reflect

SCHEMA = """set sql_mode = '';
create table stores (id bigint unsigned primary key, manager int not null, comment text comment 'ask Ada, FOREIGN KEY',
    opened datetime not null default '0000-00-00 00:00:00') comment 'of Ada';
create table staff (id int auto_increment primary key, store bigint unsigned not null, boss int,
    pay decimal(6, 2) check (pay > 0), twice decimal(7, 2) as (pay * 2) stored, role enum('cook', 'clerk'),
    days set('mon', 'tue'), is_new bit(1), since year, token binary(2), notes json, shift time,
    foreign key (store) references stores (id) on delete cascade, foreign key (boss) references staff (id));
create table `log %s` (line varchar(9), key (line)) engine = MyISAM;
create view payroll as select store, sum(pay) as total from staff join stores on store = stores.id group by store;
insert into stores values (18446744073709551615, 2, null, '0000-00-00'), (1, 1, 'x', '2024-01-01');
insert into staff (id, store, pay) values (2, 1, 20), (977, 1, 5); delete from staff where id = 977;
insert into staff (id, store, boss, pay, role, days, is_new, since, token, notes, shift)
    values (1, 18446744073709551615, 2, 10.5, 'cook', 'mon,tue', 1, 2020, 0xff00, '{"a": 1}', '08:30');
insert into `log %s` values ('old');
alter table stores add foreign key (manager) references staff (id)
"""
NAMES = ("stores", "staff", "`log %s`", "payroll")


@pytest.fixture
def pair(tmp_path):
    with served("mariadb", tmp_path, "PROD", "STAGING") as (production, staging):
        yield production.execute(SCHEMA), staging


def everything(database):
    return [sorted(database.rows(f"select * from {name}"), key=str) for name in NAMES]


def test_an_empty_database_gets_the_sources_schema_and_is_refilled(pair, tmp_path):
    production, staging = pair
    catalog, batches = copy = contents(production.location)
    assert "Ada" not in str(catalog) and "978" not in str(catalog.tables["staff"].create)
    destination = Destination(Target(staging.location), [Origin("the source", production.location)])
    destination.rehearse(Contents(*copy))
    assert staging.rows("show tables") == []
    for _ in range(2):
        assert write(destination, Contents(*copy)) == []
        destination.rehearse(Contents(*copy))
    assert everything(staging) == everything(production) and len(staging.rows("show tables")) == 5
    # MySQL writes a column's character set only if the table was created with it, so the statements may differ.
    written, real = ([replace(table, create=[]) for table in reflect(side.location).tables.values()] for side in pair)
    assert written == real
    assert staging.execute("insert into staff (store, pay) values (1, 1)").value("select max(id) from staff") == 3
    assert everything(staging)[-1] != everything(production)[-1]  # Its view reads its own tables.
    with pytest.raises(TreeAssetsError, match="did not write, in 'staff'"):
        write(destination, Contents(*copy))
    with pytest.raises(TreeAssetsError, match="would replace the real rows"):
        write(replace(destination, target=Target(production.location, replace=True)), Contents(*copy))
    assert write_database(tmp_path / "copy.sqlite", catalog, batches) == []
    staging.execute(f"create or replace view payroll as select * from {production.url.rpartition('/')[2]}.payroll")
    with pytest.raises(TreeAssetsError, match="would show real rows"):
        destination.rehearse(Contents(*copy))


def test_a_failure_leaves_no_new_table_and_all_the_old_rows(pair, tmp_path):
    production, staging = pair
    changes = {"log %s": lambda rows: rows.assign(line="new"), "staff": lambda rows: rows.assign(pay=-1)}
    with pytest.raises(TreeAssetsError, match=r"(?i)constraint"):
        replace_rows(staging.location, *contents(production.location, **changes), overwrite=False)
    assert staging.rows("show tables") == [("tree_assets_fingerprints",)]
    replace_rows(staging.location, *(copy := contents(production.location)), overwrite=False)
    with pytest.raises(TreeAssetsError, match=r"(?i)constraint"):
        replace_rows(staging.location, *contents(production.location, **changes), overwrite=False)
    for statement in ("truncate staff", "delete from `log %s`", "set autocommit = 1"):
        (script := tmp_path / "after.sql").write_text(statement)
        with pytest.raises(TreeAssetsError, match="could not be rolled back"):
            write(Destination(Target(staging.location, after=script)), Contents(*copy))
    unkeyed = replace(copy[0], tables={name: replace(table, foreign_keys=[]) for name, table in copy[0].tables.items()})
    orphans = contents(production.location, staff=lambda rows: rows.assign(boss=55))[1]
    with pytest.raises(TreeAssetsError, match="would have no parent in 'staff'"):
        replace_rows(staging.location, unkeyed, orphans, overwrite=False)
    assert everything(staging) == everything(production) and len(staging.rows("show tables")) == 5


def test_two_databases_are_one_source_and_other_dialects_are_taken_in(pair, tmp_path):
    production, staging = pair
    first, second = (database.url.rpartition("/")[2] for database in pair)
    staging.execute(f"create table bills (staff int, foreign key (staff) references {first}.staff (id))")
    tables = reflect(production.location.with_schemas([first, second])).tables
    assert tables[f"{second}.bills"].foreign_keys[0].table == "staff"
    assert not reflect(staging.location).tables["bills"].constrain  # It would refer to the real table.
    with served("sqlite", tmp_path, "FILE") as (file,):
        file.execute("""create table codes (code text primary key, rate numeric);
            create table uses (code references codes);
            insert into codes values ('a', 0.125), ('A', 2); insert into uses values ('A')""")
        assert replace_rows(staging.location, *contents(file.location), overwrite=False) == []
    assert staging.rows("select rate from codes left join uses using (code) order by uses.code") == [(0.125,), (2,)]
