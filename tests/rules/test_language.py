"""The rule language: printing and parsing agree, and a CHECK means what it does in SQLite. The rows are simulated."""

import sqlite3
from contextlib import closing
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tree_assets.rules import tree
from tree_assets.rules.functions import AGGREGATES, FUNCTIONS
from tree_assets.rules.parser import parse
from tree_assets.rules.sql import translate
from tree_assets.schema.declared.conditional import compile_rule, values_of
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema

seeded = settings(max_examples=200, deadline=None, derandomize=True, database=None)


def several(parts, least):
    return st.lists(parts, min_size=least, max_size=3).map(tuple)


def larger_expressions(parts):
    calls = st.sampled_from(sorted(FUNCTIONS)).flatmap(
        lambda name: st.builds(tree.call, st.just(name), *[parts] * FUNCTIONS[name].arity)
    )
    arithmetic = st.builds(tree.call, st.sampled_from("+-*/"), parts, parts)
    aggregations = st.builds(tree.Aggregation, st.sampled_from(list(AGGREGATES.values())), parts)
    return arithmetic | calls | aggregations | parts.map(tree.Expression.__neg__)


def larger_conditions(parts):
    junctions = st.builds(tree.And, several(parts, 2)) | st.builds(tree.Or, several(parts, 2))
    return junctions | st.builds(tree.Not, parts) | st.builds(tree.IfThen, parts, parts)


WORDS = st.sampled_from([*tree.KEYWORDS, "year", "a.b", "2024-01-05"]) | st.text("a1é []'\"\n-(", max_size=4)
NUMBERS = st.floats(-1e300, 1e300).map(tree.constant)
EXPRESSIONS = st.recursive(WORDS.map(tree.Name) | WORDS.map(tree.Text) | NUMBERS, larger_expressions, max_leaves=5)
TESTS = (
    st.builds(tree.Compare, EXPRESSIONS, st.sampled_from(["<", "<=", "==", "!=", ">=", ">"]), EXPRESSIONS)
    | st.builds(tree.IsEmpty, EXPRESSIONS)
    | st.builds(tree.In, EXPRESSIONS, several(EXPRESSIONS, 1))
)


@seeded
@given(EXPRESSIONS | st.recursive(TESTS, larger_conditions, max_leaves=4))
def test_a_printed_tree_parses_to_itself(node):
    assert parse(str(node)) == node


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("a-b-(c-d)*-2≤-e/(f*g)", "a - b - (c - d) * -2 <= -e / (f * g)"),
        ("a<b<=[c]", "a < b and b <= c"),
        ("not a=1 or (b<>2 and c>=2024-01-05)", 'not (a == 1) or b != 2 and c >= "2024-01-05"'),
        ("if in > 3 then is is empty", "if [in] > 3 then [is] is empty"),
        ("t = AVG(l.price*(1-(l.disc/100)))", "t == mean(l.price * (1 - l.disc / 100))"),
    ],
)
def test_precedence_and_spellings(typed, printed):
    assert str(parse(typed)) == printed


ROWS = list(product([None, -3, 0, 1, 4], [None, -1, 0, 2, 5], [None, "x", "y", "it's"]))
FRAME = pd.DataFrame(ROWS, columns=["a", "b", "kind"]).astype({"a": "Int64", "b": "Int64"})
KINDS = {"a": {"kind": "number"}, "b": {"kind": "number"}, "kind": {"kind": "category"}}


def formatted(template, *parts):
    return st.builds(template.format, *parts)


def larger_sql_values(parts):
    sums = formatted("({} {} {})", parts, st.sampled_from("+-*"), parts | SQL_NUMBERS)
    return sums | formatted("{} / {}", parts, st.sampled_from([2, -3])) | formatted("(- {})", parts)


def larger_sql_tests(parts):
    junctions = formatted("{} {} {}", parts, st.sampled_from(["and", "or"]), parts)
    return junctions | junctions.map("({})".format) | formatted("not ({})", parts)


SQL_NUMBERS, SQL_TEXTS = st.integers(-3, 5), st.sampled_from(["'x'", "'y'", "'it''s'"])
SQL_VALUES = st.recursive(st.sampled_from(["a", "B"]), larger_sql_values, max_leaves=3)
NOT = st.sampled_from(["", "not"])
SQL_TESTS = st.one_of(
    formatted("{} {} {}", SQL_VALUES, st.sampled_from(["<", "<=", "=", "<>", ">=", ">"]), SQL_VALUES | SQL_NUMBERS),
    formatted("{} {} between {} and {}", SQL_VALUES, NOT, SQL_NUMBERS, SQL_VALUES),
    formatted("{} {} in ({}, {})", SQL_VALUES, NOT, SQL_NUMBERS, SQL_NUMBERS),
    formatted("{} is {} null", SQL_VALUES | st.just("kind"), NOT),
    formatted("kind {} in ({}, {})", NOT, SQL_TEXTS, SQL_TEXTS),
    formatted("{} <> kind", SQL_TEXTS),
)


@pytest.fixture(scope="module")
def columns():
    return {column.name: column for column in infer_schema(FRAME, TableOptions(columns=KINDS, entity=[])).columns}


@pytest.fixture(scope="module")
def sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table sample (a integer, b integer, kind text)")
        connection.executemany("insert into sample values (?, ?, ?)", ROWS)
        yield connection


@seeded
@given(st.recursive(SQL_TESTS, larger_sql_tests, max_leaves=5))
def test_a_check_refuses_the_rows_that_sqlite_does(columns, sqlite, check):
    found, values = translate(check, "sqlite", list(FRAME), integers=["a", "b"]), values_of(FRAME, [*columns.values()])
    broken = np.zeros(len(FRAME), bool)
    for rule in found.rules:
        for conditional in compile_rule(rule, columns):
            broken |= conditional.violated(values)
    for name, allowed in found.values.items():
        broken |= (FRAME[name].notna() & ~FRAME[name].astype(str).isin(allowed)).to_numpy()
    assert found.is_whole
    assert broken.tolist() == [result == 0 for (result,) in sqlite.execute(f"select {check} from sample")]


@pytest.mark.parametrize(
    ("check", "rules", "values", "is_whole"),
    [
        ("((kind)::text = ANY ((ARRAY['x'::character varying, 'y'])::text[]))", [], {"kind": ["x", "y"]}, True),
        ("(kind <> ALL (ARRAY['x'::text, 'y'::text]))", ['kind != "x"', 'kind != "y"'], {}, True),
        ("((a IS NULL) OR (a > '-1'::integer))", ["a > -1"], {}, True),
        ("(day >= '2020-01-01 00:00:00'::timestamp without time zone)", ['day >= "2020-01-01"'], {}, True),
        ("((a / 2) < ((a)::numeric / 3))", ["trunc(a / 2) < a / 3"], {}, True),
        ("((NOT paid) OR (day IS NOT NULL))", ['if paid == "true" then day is not empty'], {}, True),
        ("a > 0 AND (kind LIKE 'x%' OR a > 5) AND length(kind) < 9", ["a > 0"], {}, False),
        ("(" * 2000 + "a > 0" + ")" * 2000, [], {}, False),
    ],
    ids=range(8),
)
def test_checks_as_postgresql_spells_them(check, rules, values, is_whole):
    found = translate(check, "postgresql", ["a", "kind", "day", "paid"], integers=["a"])
    assert (list(map(str, found.rules)), found.values, found.is_whole) == (rules, values, is_whole)


def test_a_parsed_rule_is_stored_as_text():
    options = TableOptions(rules=[*translate("a<b", "sqlite", ["a", "b"]).rules, {"unique": ["a", "b"]}, "a>0"])
    stored = TableOptions.model_validate_json(options.model_dump_json(warnings="error"))
    assert stored == TableOptions(rules=["a < b", {"unique": ["a", "b"]}, "a>0"])
