"""`to: {after: …}`: the script, and refilling a destination that an application has used."""

from dataclasses import replace

import pytest

from tests.databases import served
from tests.destinations import contents, write
from tree_assets import TreeAssetsError
from tree_assets.config.database import DatabaseDestination
from tree_assets.io.databases.destination import Contents, Destination

SCHEMA = """
create table users (id integer primary key, name varchar(40) not null, last_login date);
create table orders (id integer primary key, user_id integer not null, foreign key (user_id) references users (id));
create table sessions (token varchar(40) primary key);
"""
FIXTURES = """-- A login; for developers.
BEGIN;
insert into users (id, name) values (9000, 'dev; 100% :ok');
insert into orders select 9000, min(id) from users;
COMMIT;
"""


def rows(table, numbers, cells):
    return f"insert into {table} values " + ", ".join(f"({n}, {cells.format(n)})" for n in numbers) + ";"


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def project(request, tmp_path):
    """An empty staging database, its script, a copy to fill it with, and the destination."""
    with served(request.param, tmp_path, "PROD", "STAGING") as (production, staging):
        production.execute(SCHEMA + rows("users", range(1, 301), "'u{}', null") + rows("orders", range(1, 301), "{}"))
        catalog, batches = contents(production.location)
        (script := tmp_path / "fixtures.sql").write_text(FIXTURES)
        to = DatabaseDestination.parse({"url_env": "STAGING", "after": "fixtures.sql"}, tmp_path)
        yield staging, script, Contents(replace(catalog, subject="users"), batches), Destination(to.target)


def test_the_login_is_there_each_night_whatever_the_application_wrote(project):
    staging, _, copy, destination = project
    for _ in range(2):
        destination.rehearse(copy)
        assert write(destination, copy) == []
    staging.execute("""insert into sessions values ('abc'); update users set last_login = '2024-01-01' where id > 290;
        insert into orders values (9001, 9000); delete from orders where id < 5; alter table users add more integer""")
    with pytest.raises(TreeAssetsError, match="did not write"):
        write(Destination(replace(destination.target, after=None)), copy)
    destination.rehearse(copy)
    assert "'orders', 'sessions'" in write(destination, copy)[0]
    assert staging.rows("select name, last_login from users where id = 9000") == [("dev; 100% :ok", None)]
    assert [staging.value(f"select count(*) from {name}") for name in ("orders", "sessions")] == [301, 0]


def test_rows_that_may_be_real_are_still_refused(project):
    staging, _, copy, destination = project
    for table, change in (
        ("users", "insert into users values (9001, 'signed up', null)"),
        ("users", "update users set name = 'restored from a dump'"),
        ("orders", rows("orders", range(1000, 1400), "1")),
    ):
        write(Destination(replace(destination.target, replace=True)), copy)
        before = staging.execute(change).rows(f"select * from {table}")
        with pytest.raises(TreeAssetsError, match=f"did not write, in '{table}'"):
            write(destination, copy)
        assert staging.rows(f"select * from {table}") == before


def test_a_script_that_fails_changes_nothing_and_a_misspelling_is_found_before_the_fit(project):
    staging, script, copy, destination = project
    write(destination, copy)
    staging.execute("create table badges (user_id integer, foreign key (user_id) references users (id))")
    for statement, message, is_found_early in (
        ("insert into users (id, name) values (1, 'twice')", r"line 6 of fixtures\.sql failed", False),
        ("update users set nmae = 'x'", "line 6.*nmae", True),
        ("delete from usres", "usres", True),
        ("rollback", "would end the transaction", True),
        ("select 'open", "unclosed quote", True),
        ("insert into badges values (9000)", "the next run could not replace it", False),
    ):
        script.write_text(FIXTURES.replace("dev;", "other") + statement)
        with pytest.raises(TreeAssetsError, match=message):
            destination.rehearse(copy) if is_found_early else write(destination, copy)
        assert staging.value("select name from users where id = 9000").startswith("dev;")
    script.unlink()
    with pytest.raises(TreeAssetsError, match="which `after` names"):
        destination.rehearse(copy)
