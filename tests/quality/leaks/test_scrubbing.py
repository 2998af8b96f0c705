"""A schema loses its real values, and still works."""

import sqlite3

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.quality.leaks.support import BORN, EMAIL, NAME, RARE, SALARY, TOKEN, people, protected, table
from tree_assets.io.databases.catalog import Catalog, SqlColumn, SqlTable
from tree_assets.quality.leaks.protected import ProtectedValues
from tree_assets.quality.leaks.scan import scan
from tree_assets.quality.leaks.scrubbing import scrub_schema
from tree_assets.quality.leaks.statements import quoted

SOURCE = protected()
TABLE = "create table people (name text, email text, illness text, salary real, born text)"


def scrubbed(dialect="sqlite", create=(TABLE,), columns=(), types=(), **extras):
    catalog = Catalog(dialect, {"people": SqlTable(list(columns), create=list(create))}, dict(types), extras)
    result, notes = scrub_schema(catalog, SOURCE)
    assert scan(SOURCE, {}, {}, result).leaks == []
    return result, notes


def test_a_schema_without_real_values_stays_as_it_was_written():
    create = [
        "CREATE TABLE people (\n\t[name] varchar(65535) DEFAULT 'none given', salary real check (salary < 99999),\n"
        "  illness text CHECK (illness IN ('flu', 'none', 'unused')), born text default '2020-01-01')"
    ]
    view = 'create view pay as select salary / 365.25, "name" || \' \' from people where illness = "flu"'
    trigger = "create trigger log after insert on people begin replace into people (name) values ('x'); end"
    result, notes = scrubbed(create=create, pay=view, log=trigger)
    assert (result.tables["people"].create, result.extras, notes) == (create, {"pay": view, "log": trigger}, [])


@pytest.mark.parametrize(
    ("condition", "real", "after"),
    [
        (f"email <> '{EMAIL.upper()}'", EMAIL.upper(), "email <> '(hidden)'"),
        ("email = 'left.last.year@mail.test'", "left.last", "email = '(hidden)'"),
        (f'name in ("x", "{NAME}")', NAME, "name in (\"x\", '(hidden)')"),
        ("name like '%zorkowski%'", "zorkowski", "name like '(hidden)'"),
        ("name like '%his sister%'", "sister", "name like '(hidden)'"),
        (f"name in ('{TOKEN[:8]}', 'e given')", TOKEN[:8], "name in ('(hidden)', 'e given')"),  # All have the second.
        (f"illness = '{RARE}'", RARE, "illness = '(hidden)'"),
        (f"salary >= {SALARY}", str(SALARY), "salary >= 50000"),
        (f"born like '%{BORN}%'", BORN, "born like '(hidden)'"),
        (f"name = 'earns {SALARY}.'", str(SALARY), "name = '(hidden)'"),
        (f"born = '{BORN}'", BORN, "born = '1971-01-01'"),
        (f"name = '{TOKEN}'", TOKEN, "name = '00000000-0000-0000-0000-000000000000'"),
        (f"name = x'{NAME.encode().hex()}'", NAME.encode().hex(), "name = ''"),
    ],
)
def test_a_literal_is_replaced_in_a_view_and_an_index(condition, real, after):
    index = "create index few on people (born) where "
    result, (note,) = scrubbed(
        create=[TABLE, index + condition], vip=f"create view vip as select * from people where {condition}"
    )
    assert result.tables["people"].create[1] == index + after and result.extras["vip"].endswith(after)
    assert real not in repr(result) + note and "'vip', 'people'" in note
    sqlite3.connect(":memory:").executescript(";".join([*result.tables["people"].create, result.extras["vip"]]))


def test_a_negative_number_is_replaced_too():
    source = ProtectedValues({"people": table(people().assign(salary=lambda rows: -rows["salary"]))}, 5)
    view = "create view debts as select * from people where salary = -"
    catalog = Catalog("sqlite", {"people": SqlTable([], create=[TABLE])}, {}, {"debts": f"{view}{SALARY}"})
    assert scrub_schema(catalog, source)[0].extras == {"debts": f"{view}50000"}


def test_a_list_with_a_rare_value_is_lifted_whole_so_that_no_gap_tells_which():
    create = [
        f"create table people (illness text constraint known check (illness in ('flu', '{RARE}', 'gout')), n int)"
    ]
    assert scrubbed(create=create)[0].tables["people"].create == [
        "create table people (illness text constraint known CHECK (1 = 1), n int)"
    ]
    types = {"ill": f"CREATE TYPE ill AS ENUM ('flu', '{RARE}')"}
    assert scrubbed("postgresql", types=types)[0].types == {"ill": "CREATE DOMAIN ill AS TEXT"}

    column = SqlColumn("illness", "text", values=["flu", RARE])
    create = [f"create table people (illness ENUM('flu', '{RARE}')[], team ENUM('sales', 'support'))"]
    table = scrubbed("duckdb", create, [column])[0].tables["people"]
    types = [row[1] for row in duckdb.connect().execute(f"{table.create[0]}; describe people").fetchall()]
    assert types == ["VARCHAR[]", "ENUM('sales', 'support')"] and table.columns[0].values == []


def test_what_cannot_be_mended_or_read_is_left_out():
    named = {"hers": 'create view "odalys_zorkowski_pay" as select 1', "odd": "create view odd as select 'open"}
    result, (note,) = scrubbed(create=[f'create table people (n int constraint "{EMAIL}" unique)'], **named)
    assert result.extras == {} and result.tables["people"].create == [] and "'hers', 'odd', 'people'" in note


AROUND = st.text("ab '\"-/*;\n()é", max_size=8)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(AROUND, st.sampled_from([NAME, EMAIL, RARE, TOKEN]), AROUND, st.sampled_from(["--", "/*", "'"]))
def test_no_text_around_a_value_hides_it(before, value, after, place):
    text = f"{before} {value} {after}"
    planted = {
        "--": f"-- {text.replace(chr(10), '')}\n",
        "/*": f"/* {text.replace('*', '')} */",
        "'": f"default {quoted(text)}",
    }
    (statement,) = (
        scrubbed(create=[f"create table people (name text {planted[place]}, n int)"])[0].tables["people"].create
    )
    assert value not in statement
    assert len(sqlite3.connect(":memory:").executescript(statement).execute("select * from people").description) == 2


def test_a_functions_body_loses_its_comments_and_real_values():
    body = f"begin -- for {NAME}\nreturn $1||$2 = '{EMAIL}' or $1 in ('flu', $x${RARE}$x$) or $2 > {SALARY}; end"
    statement = f"create function f(text, int) returns bool language plpgsql as $function$\n{body}\n$function$"
    catalog = Catalog("postgresql", {"people": SqlTable()}, functions={"f(text,integer)": statement})
    assert scan(SOURCE, {}, {}, catalog).leaks
    result, (note,) = scrub_schema(catalog, SOURCE)
    cleaned = "begin\nreturn $1||$2 = '(hidden)' or $1 in ('flu', '(hidden)') or $2 > 50000; end"
    assert result.functions == {"f(text,integer)": statement.replace(body, cleaned)} and "f(text,integer)" in note
