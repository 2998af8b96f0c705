"""The scan finds a real value wherever it was put, and lets through what says nothing of anyone."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.quality.leaks.support import EMAIL, NAME, RARE, TOKEN, people, protected, table
from tree_assets.io.databases.catalog import Catalog, SqlTable
from tree_assets.quality.leaks.scan import scan
from tree_assets.quality.measures import Bar, DatabaseQuality, Distribution
from tree_assets.schema.structures.documents import Documents
from tree_assets.schema.structures.table import Structure

CLEAN = {
    "name": "Ada Byron",
    "surname": "Smith",
    "email": "ada1@example.org",
    "login": "ada.byron",
    "token": "k1",
    "note": "Lorem ipsum",
    "illness": "flu",
    "team": "sales",
}


def places(cells=(), source=None, report=None, catalog=None):
    batches = [pd.DataFrame([CLEAN]), pd.DataFrame([CLEAN | dict(cells)] * 2)]
    found = scan(source or protected(), {"people": lambda _: batches}, {"people": report}, catalog)
    assert found.cells == 3 * len(CLEAN)
    return {leak.place: leak.count for leak in found.leaks}


def test_common_values_and_a_common_surname_pass():
    assert places() == {}


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("name", NAME),
        ("surname", "Zorkowski"),
        ("illness", RARE),
        ("note", EMAIL),
        ("note", "Lorem 555-201-3344 ipsum"),
        ("login", TOKEN),
        ("team", f"referred by {NAME.upper()}"),
        ("team", f'{{"cc": "{EMAIL}"}}'),
        ("team", "555.201.3344"),
        ("team", f"\\x{EMAIL.encode().hex()}"),
    ],
)
def test_a_real_value_is_found_in_any_column_of_a_later_batch(column, value):
    assert places({column: value}) == {f"'people.{column}'": 2}


def test_a_value_is_rare_by_its_subjects_and_not_by_its_rows():
    rows = people().assign(illness=[RARE] * 12 + ["flu"] * 48)
    assert places({"illness": RARE}, protected(people=table(rows))) == {}
    assert places({"illness": RARE}, protected(people=table(rows, np.arange(60) // 3))) == {"'people.illness'": 2}


def test_the_owner_releases_a_value_by_a_list_or_a_public_table():
    assert places({"illness": RARE}, protected(people=table(people(), listed=[RARE]))) == {}
    desks = table(pd.DataFrame({"contact": [EMAIL] * 10}), is_public=True)
    assert places({"team": EMAIL}, protected(desks=desks)) == {}


def test_rows_outside_a_sample_are_protected():
    rows = people()
    sampled = table(rows[1:], read_column=lambda name: [rows[name][:30], rows[name][30:]])
    assert set(places({"name": NAME, "illness": RARE}, protected(people=sampled))) == {
        "'people.name'",
        "'people.illness'",
    }


def test_the_report_is_searched():
    def chart(label):
        return Distribution("illness", [Bar(label, True, 0.5, 0.5)], None)

    assert places(report=[chart("flu"), {"team == 'sales'": 0.1}]) == {}
    assert places(report=[chart(RARE)]) == {"the report": 1}
    assert places(report={"rules": {f"team == '{NAME}'": 0.1}}) == {"the report": 1}


def test_a_found_pattern_may_name_only_a_common_value():
    def found(value):
        patterns = {f'if people.illness == "{value}" then visits.fee == 0': None}
        return DatabaseQuality("people", 0, {}, [], {}, {}, patterns, None)

    assert places(report=found("flu")) == places(report=found("an invented stand-in")) == {}
    assert places(report=found(RARE)) == {"the report": 1}


def test_the_schema_is_searched_and_no_finding_repeats_a_value():
    tables = {"people": SqlTable(create=["create table people (team text default 'sales') -- any words"])}
    catalog = Catalog("sqlite", tables, extras={"vip": f"create view vip as select '{EMAIL}'"})
    assert places(catalog=catalog) == {"the definition of 'people'": 1, "the definition of 'vip'": 1}
    assert EMAIL not in repr(scan(protected(), {}, {}, catalog))


def test_the_scan_looks_inside_documents():
    documents = [{"illness": illness, "by": f"Pa{'b' * n}a Quill"} for n, illness in enumerate(people()["illness"])]
    documents[0] |= {"zuvokiq": 1, "log": [TOKEN]}
    cells = pd.Series(map(json.dumps, documents), name="doc", dtype="str")

    def found(document, min_count=5):
        structure = Structure([Documents.fit(cells, "json", np.arange(60), min_count, None, ["doc"], [])])
        source = table(structure.expanded(cells.to_frame()), kinds={"doc.by": "name"}, structure=structure)
        source = replace(source, rows=structure.with_parts(cells.to_frame()))
        copy = pd.DataFrame({"doc": [json.dumps({"illness": "flu", "by": "Ada Byron"} | document)]})
        return {leak.place for leak in scan(protected(notes=source), {"notes": lambda _: [copy]}, {}).leaks}

    assert found({}) == set()
    assert found({"illness": RARE}) == {"'notes.doc.illness'"}
    assert found({"by": documents[7]["by"]}) == {"'notes.doc.by'"}
    assert found({"other": [{"deep": json.dumps([TOKEN])}]}) == found({EMAIL: True}) == {"'notes.doc'"}
    assert found({"zuvokiq": 1}, min_count=1) == {"'notes.doc'"}  # A shape that was learned without counting has it.
