"""An application's codes stay valid in the copy, and one person's values stay out of it. The rows are simulated."""

import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from tests.relational.test_databases import CHEAP
from tests.relational.test_subjects import table
from tests.workspace import command
from tree_assets import DatabaseSynthesizer
from tree_assets.config.project import load_project
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.schema.kinds.inference import infer_kind

USERS, STAFF, TICKETS = pd.DataFrame({"id": range(60), "age": np.arange(60) % 40 + 20}), 8, 150


def tiny_tables(key, **columns):
    rows = np.arange(TICKETS)
    frames = {
        "users": USERS,
        "tickets": pd.DataFrame({"id": rows, key: rows % STAFF, **columns}),
        "replies": pd.DataFrame({"id": rows, "ticket_id": rows, "user_id": rows % STAFF}),
    }
    tables = {"users": table(), "tickets": table(**{key: "users"})}
    tables["replies"] = table(ticket_id="tickets", user_id="users")
    joins = JoinIndex(describe(DatabaseOptions.parse({"subject": "users", "tables": tables}), tables), frames)
    return {name for name in tables if joins.is_tiny(name)}


def test_rows_are_not_about_the_few_staff_who_handle_them():
    assert not tiny_tables("assigned_to_id")
    assert not tiny_tables("owner_id", submitter_email=[f"person{n}@mail.test" for n in range(TICKETS)])
    assert tiny_tables("owner_id") == tiny_tables("staff_id") == {"tickets", "replies"}


def test_a_tiny_table_keeps_the_values_that_enough_subjects_share():
    rows = np.arange(96)
    shifts = pd.DataFrame(
        {
            "user_id": rows % STAFF,
            "status": np.where(rows % STAFF, np.array(["open", "held", "done"])[rows % 3], "on probation"),
            "priority": np.array([10, 25, 70])[rows % 3],
            "is_active": True,
            "remark": "",
            "hours": np.where(rows % 3, "", rows.astype(str)),
            "mode": np.array(["by bus", "on foot", "by tram", "by bike"])[rows % 4],
        }
    )
    tables = {"users": table(), "shifts": {"foreign_keys": [{"columns": "user_id", "table": "users"}]}}
    with pytest.warns(UserWarning, match="list the `values` of 'mode', which seem to hold codes"):
        model = DatabaseSynthesizer("users", tables=tables, **CHEAP).fit({"users": USERS, "shifts": shifts})
    copy = model.sample()["shifts"]
    assert set(copy["status"]) == {"open", "held", "done"} and set(copy["priority"]) == {10, 25, 70}
    assert copy["is_active"].all() and set(copy["remark"]) == {""}
    assert set(copy["mode"]).isdisjoint(shifts["mode"]) and "probation" not in repr(model.fitted_)


def test_a_rare_type_is_left_out_and_not_invented():
    values = pd.Series(["created", "updated"] * 20 + [f"step_{chr(97 + n)}" for n in range(20)])
    assert (infer_kind("event_type", values), infer_kind("hobby", values)) == ("category", "label")


APPLICATION = """
create table users (id integer primary key, age int);
create table mails (id integer primary key, slug text, body text);
create table units (id integer primary key, symbol text, created_at timestamp);
create table readings (id integer primary key, sensor text, pulse int);
create table revisions (id integer primary key, user_id int not null references users);
create table pages (
    id integer primary key, title text, owner_id int references users, live_revision_id int references revisions,
    live_revision_at text
);
create table blogs (page_id integer primary key references pages, body text);
create table diary_pages (id integer primary key, user_id int not null references users, title text);
create table mail_settings (id integer primary key, host text, password text);
create table hooks (
    id integer primary key, user_id int not null references users, event_type text, secret_type text, added_by text
);
insert into pages values (1, 'Home', 1, 1, '2024-03-05 10:11:12');
insert into blogs values (1, 'Welcome');
insert into diary_pages values (1, 1, 'Monday');
insert into mail_settings values (1, 'localhost', 'hunter2hunter2');
insert into hooks values (1, 1, 'order.paid', 'call 555-201-3344', 'quill'), (2, 2, 'order.sent', null, 'quill');
"""


def test_init_suggests_an_applications_content_seeds_and_codes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("app.sqlite")) as source, source:
        source.executescript(APPLICATION)
        for n, word in enumerate(f"{a}{b}x" for a in "bcdfg" for b in "aeiouy"):
            source.execute("insert into users values (?, 30)", [n + 1])
            source.execute("insert into revisions values (?, ?)", [n + 1, n + 1])
            source.execute("insert into mails values (?, ?, ?)", [n, word, f"Hello {{{{ user }}}}, about {word}"])
            source.execute("insert into units values (?, ?, ?)", [n, word, f"2024-01-02 10:00:{n:02}"])
            source.execute("insert into readings values (?, ?, ?)", [n, word, 600 + 7 * n])
    assert command("init", "app.sqlite").exit_code == 0
    config = tmp_path / "tables.yaml"
    assert not any(table.public or table.columns for table in load_project(config).database("app").tables.values())
    config.write_text(re.sub(r"# (?=public: true|\S+: \{public: true|columns:)", "", config.read_text()))
    tables = load_project(config).database("app").tables
    assert {name for name in tables if tables[name].public} == {"mails", "units", "pages", "blogs", "mail_settings"}
    assert set(tables["pages"].columns) == {"owner_id", "live_revision_id", "live_revision_at"}
    assert tables["mail_settings"].columns["password"].kind == "drop"
    assert {name: column.values for name, column in tables["hooks"].columns.items()} == {
        "event_type": ["order.paid", "order.sent"]
    }
