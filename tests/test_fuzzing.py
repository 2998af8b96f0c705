"""Whatever our own parsers are given, they end in a result or a `TreeAssetsError`.

Set FUZZ_EXAMPLES for a longer run, which then also draws new examples.
"""

import os
from contextlib import suppress

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from tree_assets import TreeAssetsError, read_table
from tree_assets.analyses.declared import parse_analyses
from tree_assets.config.project import Project
from tree_assets.config.text import parse_yaml
from tree_assets.constraints.validate import validate
from tree_assets.rules.parser import parse
from tree_assets.rules.sql import translate
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema

EXAMPLES = os.environ.get("FUZZ_EXAMPLES")
fuzzing = settings(max_examples=int(EXAMPLES or 60), deadline=None, derandomize=not EXAMPLES, database=None)

FRAME = pd.DataFrame(
    {
        "a": range(12),
        "b c": [0.5, None, 2.0] * 4,
        "day": pd.date_range("2024-01-01", periods=12),
        "kind": ["x", "y"] * 6,
        "ok": [True, False] * 6,
    }
)


def joined(words, separator="", most=8):
    return st.lists(st.sampled_from(words) | st.text(max_size=2), max_size=most).map(separator.join)


def expressions(operands, operators, functions):
    def larger(part):
        calls = st.builds("{}({})".format, st.sampled_from(functions), st.lists(part, max_size=3).map(", ".join))
        return st.builds("{} {} {}".format, part, st.sampled_from(operators), part) | calls

    return st.recursive(st.sampled_from(operands), larger, max_leaves=6)


OPERANDS = [
    "a",
    "[b c]",
    "day",
    "kind",
    "ok",
    "0",
    "-1.5",
    "1e999",
    '"x"',
    "'2024-01-05'",
    "2024-13-01",
    "true",
    "[",
    "",
]
SIGNS = ["==", "!=", "<", "<=", ">=", "=", "≈"]
SIDE = expressions(OPERANDS, [*"+-*/", "**"], ["", "log", "floor", "mod", "year", "years", "date", "minutes", "eval"])
TEST = st.builds("{} {} {}".format, SIDE, st.sampled_from(SIGNS), SIDE) | SIDE.map("{} is not empty".format)
RULE = TEST | st.builds("if {} then {}".format, TEST, TEST) | joined([*OPERANDS, *SIGNS, "if", "then", "and"], " ")

SPELLINGS = [
    *"0179.,:/-+ '%$€()eTZ",
    "12",
    "31",
    "2024",
    "9999",
    "00",
    "Jan",
    "PM",
    "NA",
    "inf",
    "٣",
    "1" * 20,
    "+02:00",
]
FORMATS = st.none() | joined(["%Y", "%m", "%d", "%y", "%H", "%z", "%", "-", "/", "1", ",", "234", ".", "5"], most=6)
KINDS = st.sampled_from([None, "number", "decimal", "date", "datetime", "duration", "boolean", "category"])
LAYOUTS = ["a", "b", "1", "2,5", "Total", "# ", '"', '""', ",", ";", "\t", "|", "\n", "\r\n", "\r", "\0", "\ufeff", " "]


@fuzzing
@given(st.lists(RULE, min_size=1, max_size=2))
def test_rules(rules):
    with suppress(TreeAssetsError):
        schema = infer_schema(FRAME, TableOptions.parse({"rules": rules}))
        assert len(validate(FRAME, schema, 0).frame) == len(FRAME)


TERMS = expressions([*OPERANDS[:5] * 4, *OPERANDS, "1"], [*"+++*:^-/>", "=="], ["", "I", "C", "log", "offset", "year"])
OUTCOME = st.sampled_from(OPERANDS[:5]) | TERMS
REGRESSION = st.fixed_dictionaries(
    {"formula": st.builds("{} ~ {}".format, OUTCOME, TERMS)},
    optional={"model": st.sampled_from(["linear", "logistic", "poisson"]), "weights": OUTCOME, "cluster": OUTCOME},
)
SURVIVAL = st.builds(lambda fields, event: fields | {"model": "cox", "event": event}, REGRESSION, OUTCOME)
QUERY = st.builds(
    "select {}, {}({}) from t group by 1".format, OUTCOME, st.sampled_from(["avg", "sum", "count"]), OUTCOME
)


@fuzzing
@given(REGRESSION | SURVIVAL | st.fixed_dictionaries({"sql": QUERY}))
def test_analyses(declared):
    rows = pd.concat([FRAME] * 4, ignore_index=True).assign(a=[number * 7 % 23 for number in range(48)])
    with suppress(TreeAssetsError):
        estimates = parse_analyses([declared])[0].fit({"t": rows})
        assert abs(estimates.errors({"t": rows})).max() < 1e-3 and (estimates.standard_errors > 0).all()
        assert estimates.influence({"t": rows.head(1)}).shape == (1, len(estimates.terms))


@fuzzing
@given(st.lists(joined(SPELLINGS), min_size=1, max_size=4), KINDS, FORMATS)
def test_spellings(tmp_path_factory, cells, kind, format):
    path = tmp_path_factory.getbasetemp() / "spellings.csv"
    pd.DataFrame({"row": range(12), "value": (cells * 12)[:12]}).to_csv(path, index=False, errors="replace")
    with suppress(TreeAssetsError):
        frame = read_table(path, header=1, columns={"value": {"kind": kind, "format": format}})
        assert "row" in frame and infer_schema(frame).columns


@fuzzing
@given(joined(LAYOUTS, most=40) | st.lists(joined(LAYOUTS[:11]), max_size=15).map("\n".join))
def test_layouts(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "layout.csv"
    path.write_bytes(text.encode(errors="replace"))
    with suppress(TreeAssetsError):
        assert read_table(path).columns.is_unique


@fuzzing
@given(
    expressions(
        ["a", "kind", "1", "'x'", "null", "'", "a::text"], ["=", "<", "+", "and", "or", "in", "is"], ["", "not"]
    )
)
def test_check_constraints(check):
    assert all(parse(str(rule)) == rule for rule in translate(check, "postgresql", list(FRAME)).rules)


@fuzzing
@given(
    joined(
        ["tables", "databases", "t", "source", "synthesize", "rules", *"{}[],", ": ", "&a ", "*a", "<<", "!"], most=20
    )
)
def test_configs(text):
    with suppress(TreeAssetsError):
        assert Project.parse(parse_yaml(text.encode(errors="replace"))).jobs
