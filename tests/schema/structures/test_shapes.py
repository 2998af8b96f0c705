"""A document's shape round-trips, and so does each notation."""

import json

import numpy as np
import pandas as pd
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tree_assets.schema.structures.documents import Documents
from tree_assets.schema.structures.learning import MAX_FIELDS
from tree_assets.schema.structures.notations import Stray, find_notation, read, write

QUICK = settings(max_examples=40, deadline=None, derandomize=True, database=None)
TEXTS = st.text("ab {}[]\"',\\é.", max_size=5)
SCALARS = st.none() | st.booleans() | st.integers(-99, 99) | st.sampled_from([0.5, -1.25]) | TEXTS
KEYS = st.sampled_from(["a", "b", "a.b", "type", "value", ""])


def documents(longest):
    def containers(inner):
        return st.lists(inner, max_size=longest) | st.dictionaries(KEYS, inner, max_size=3)

    return containers(st.recursive(SCALARS, containers, max_leaves=4))


def fitted(values, copies=5, notation="json"):
    cells = pd.Series([write(value, notation) for value in values] * copies, name="doc", dtype="str")
    return cells, Documents.fit(cells, notation, np.arange(len(cells)), 5, None, ["doc"], [])


def without_spacing(value):
    """JSON inside a string is written again, so only its content has to be the same."""
    if isinstance(value, dict):
        return {key: without_spacing(item) for key, item in value.items()}
    if isinstance(value, str) and isinstance(inner := read(value, "json"), dict | list):
        return ("json", inner)
    return [without_spacing(item) for item in value] if isinstance(value, list) else (type(value), value)


@QUICK
@given(st.lists(documents(longest=3), min_size=1, max_size=3))
@example([[1, "a", None, {"a": 1}, True]])
def test_common_documents_are_assembled_from_their_parts_as_they_were(values):
    cells, column = fitted(values)
    assembled = column.assembled(pd.DataFrame(column.expanded(cells), cells.index))
    assert [without_spacing(json.loads(text)) for text in assembled] == list(map(without_spacing, values * 5))


def paths(value, path=()):
    """Each place of a document with its type. A list's items share a place."""
    items = (
        value.items()
        if isinstance(value, dict)
        else ((None, item) for item in value)
        if isinstance(value, list)
        else ()
    )
    kind = float if type(value) is int else type(value)
    return {(path, kind), *(found for key, item in items for found in paths(item, (*path, key)))}


@QUICK
@given(st.lists(documents(longest=6), min_size=1, max_size=4), st.integers(0, 99))
def test_whatever_is_drawn_gives_documents_with_only_the_sources_keys_and_types(values, seed):
    cells, column = fitted(values)
    rng, parts = np.random.default_rng(seed), column.expanded(cells)
    drawn = pd.DataFrame({name: rng.permutation(part.array) for name, part in parts.items()}, cells.index)
    assert set().union(*(paths(json.loads(text)) for text in column.assembled(drawn))) <= set().union(
        *map(paths, values)
    )


@QUICK
@given(st.lists(st.none() | st.booleans() | st.integers() | TEXTS | st.sampled_from(["NULL", "t", "7"]), max_size=4))
def test_arrays_are_read_as_they_were_written(items):
    items = [item for item in items if not isinstance(item, int) or abs(item) < 10**17]
    for notation in ("array", "list"):
        assert read(write([items, items], notation), notation) == [items, items]


def test_each_notation_is_told_from_the_others_and_from_prose():
    found = {
        '{"a": 1}': "json",
        "[1,2]": "compact json",
        '{a,"b c",NULL}': "array",
        '["2024-01-01 10:00:00+00",)': "range",
        "[1,5)": "range",
        "[draft] a title": None,
        "(none)": None,
        "{a} and {b}": None,
    }
    assert {text: find_notation(pd.Series([text, "", None], dtype="str")) for text in found} == found
    assert isinstance(read("[" * 100_000, "json"), Stray)


def test_a_wide_document_keeps_its_keys_in_a_bounded_number_of_columns():
    values = [{f"k{chr(97 + key // 26)}{chr(97 + key % 26)}": row % 2 + key for key in range(100)} for row in range(10)]
    cells, column = fitted(values, copies=1)
    assembled = column.assembled(pd.DataFrame(column.expanded(cells)))
    assert len(column.parts) == MAX_FIELDS and all(json.loads(text).keys() == values[0].keys() for text in assembled)
