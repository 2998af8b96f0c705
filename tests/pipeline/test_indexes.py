"""Unique indexes over some rows or over expressions, EXCLUDE constraints and asserts, from source to destination."""

import json
from datetime import date, timedelta

import numpy as np
import pytest
import yaml

from tests.databases import served
from tests.workspace import SMALL_SYNTHESIZER, command
from tree_assets.rules.indexes import index_statements, read_index

SCHEMA = """
create extension btree_gist;
create table guests (id int primary key, email text not null, age int, left_on date);
create unique index one_address on guests (lower(email)) where left_on is null;
create table cards (id int primary key, guest_id int not null references guests, is_main boolean not null, pin int);
create unique index one_main on cards (guest_id) where is_main;
create unique index one_parity on cards (guest_id, (pin % 4));
create table stays (
    id int primary key, guest_id int not null references guests, room int not null, nights daterange not null,
    is_cancelled boolean not null, exclude using gist (room with =, nights with &&) where (not is_cancelled)
);
"""


def inserts(table, rows):
    return f"insert into {table} values {', '.join(map(str, rows))};"


def test_a_copy_loads_with_its_partial_and_expression_indexes_and_its_exclusions(tmp_path):
    rng, cards, stays, free = np.random.default_rng(0), [], [], [date(2024, 1, 1)] * 4
    guests = [(n, f"g{rng.integers(10**9)}@example.org", int(rng.integers(18, 80))) for n in range(150)]
    for guest in range(150):
        for card, pin in enumerate(rng.permutation(4)[: rng.integers(1, 4)]):
            cards.append((len(cards), guest, card == 0, int(pin + 4 * rng.integers(500))))
    for stay in range(300):
        start, is_cancelled = free[stay % 4] + timedelta(int(rng.integers(3))), bool(rng.random() < 0.2)
        end = start + timedelta(int(rng.integers(1, 6)))
        free[stay % 4] = free[stay % 4] if is_cancelled else end
        stays.append((stay, int(rng.integers(150)), stay % 4, f"[{start},{end})", is_cancelled))
    has_card = "select id from guests where id not in (select guest_id from cards where is_main)"
    hotel = {"source": {"url_env": "PROD"}, "subject": "guests", "rules": [{"assert": has_card}]}
    hotel["synthesize"] = SMALL_SYNTHESIZER | {"to": {"url_env": "STAGING"}}
    (tmp_path / "tables.yaml").write_text(yaml.safe_dump({"databases": {"hotel": hotel}}))
    with served("postgres", tmp_path, "PROD", "STAGING") as (source, staging):
        source.execute(SCHEMA + inserts("guests", guests) + inserts("cards", cards) + inserts("stays", stays))
        staging.execute(SCHEMA)
        printed = command("run", tmp_path / "tables.yaml")
        assert printed.exit_code == 0 and "not made to obey" not in printed.output, printed.output
        assert staging.value("select count(*) from stays where not is_cancelled") > 180
        assert staging.value("select count(*) from cards") > 250 and not staging.rows(has_card)
    report = (tmp_path / "output/hotel/report.html").read_text()
    assert "assert: select id from guests" in report and "during [nights.lower, nights.upper]" in report
    assert json.loads((tmp_path / "output/hotel/metrics.json").read_text())["passed"]


@pytest.mark.parametrize(
    ("dialect", "statement", "expected"),
    [
        ("sqlite", "create unique index i on t (a, b desc)", None),
        ("sqlite", "create unique index i on t (A) where b", (["a"], "b != 0", False, True)),
        (
            "sqlite",
            "create unique index i on t (a) where c is null and b = 1",
            (["a"], "c is empty and b == 1", False, True),
        ),
        ("sqlite", "create unique index i on t (a) where c like 'x%'", (["a"], "None", True, True)),
        ("duckdb", "create unique index i on t (lower(c))", (["c"], "None", True, True)),
        (
            "postgresql",
            "create table t (a int, constraint x EXCLUDE USING gist (a WITH <>))",
            ([], "None", False, False),
        ),
    ],
)
def test_an_index_is_read_as_far_as_it_is_understood(dialect, statement, expected):
    [index] = (read_index(part, "t", dialect, list("abc"), list("ab")) for part in index_statements(statement))
    assert (index and (index.columns, str(index.where), bool(index.query), index.is_understood)) == expected
