"""The counts of real and invented cells, against those of plain Python."""

from collections import Counter

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tree_assets.quality.cells import count_cells
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema

COLUMN = st.lists(st.sampled_from([*"abcde", None]), min_size=1, max_size=30)


def columns(kind):
    return infer_schema(pd.DataFrame({"x": list("aabb")}), TableOptions.parse({"columns": {"x": {"kind": kind}}})).kept


def batches(cells, size=30):
    return [pd.DataFrame({"x": cells[start : start + size]}, dtype="str") for start in range(0, len(cells), size)]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(COLUMN, COLUMN, st.integers(1, 30))
def test_the_counts_do_not_depend_on_the_batches(source, copy, size):
    cells = count_cells(columns("category"), batches(source, size), batches(copy, size))["x"]
    filled, counts = list(filter(None, copy)), Counter(source)
    assert cells.real == pytest.approx(sum(cell in source for cell in filled) / max(len(filled), 1))
    assert cells.invented == pytest.approx(sum(cell not in source for cell in filled) / max(len(filled), 1))
    assert cells.overlap == pytest.approx(
        sum(min(rows / len(copy), counts[cell] / len(source)) for cell, rows in Counter(copy).items())
    )


def test_a_column_of_an_invented_kind_holds_real_values_if_it_repeats_one_that_does():
    sides = batches(list("aabb")), batches(list("aaaz"))
    assert count_cells(columns("text"), *sides)["x"].invented == 1
    assert count_cells(columns("text"), *sides, derived={"x"})["x"].invented == 0.25
