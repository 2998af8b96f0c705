"""Arbitrary frames, through the codec and through the synthesizer."""

from datetime import datetime

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.copies import fitted
from tree_assets.learning.codec import fit_codec
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema

MOMENTS = st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)).map(lambda moment: moment.replace(microsecond=0))
COLUMNS = [  # the kind, the dtype and the cells
    ("number", "int64", st.integers(-(2**50), 2**50)),
    ("number", "uint8", st.integers(0, 255)),
    ("number", "Int32", st.none() | st.integers(-1000, 1000)),
    ("number", "float64", st.none() | st.floats(-1e30, 1e30, allow_subnormal=False)),
    ("number", "float32", st.none() | st.integers(-9999, 9999).map(lambda cents: cents / 100)),
    ("boolean", "bool", st.booleans()),
    ("boolean", "boolean", st.none() | st.booleans()),
    ("category", "str", st.none() | st.text(st.characters(codec="utf-8"), max_size=4)),
    ("category", "category", st.sampled_from(["a", "b", "NA", None])),
    ("date", "datetime64[s]", st.none() | MOMENTS.map(datetime.date)),
    ("datetime", "datetime64[ns]", st.none() | MOMENTS),
    ("datetime", "datetime64[us, UTC]", st.none() | MOMENTS),
    ("duration", "timedelta64[ms]", st.none() | st.integers(-(10**9), 10**9)),
]


@st.composite
def frames(draw):
    rows = draw(st.integers(10, 30))
    names = draw(st.lists(st.text(st.characters(codec="utf-8"), max_size=4), min_size=1, max_size=4, unique=True))
    cells, kinds = {}, {}
    for name in names:
        kind, dtype, values = draw(st.sampled_from(COLUMNS))
        cells[name] = pd.Series(draw(st.lists(values, min_size=rows, max_size=rows)), dtype=dtype)
        kinds[name] = {"kind": kind}
    return pd.DataFrame(cells), kinds


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(frames())
def test_decoding_undoes_encoding(table):
    frame, kinds = table
    codec = fit_codec(frame, infer_schema(frame, TableOptions.parse({"columns": kinds})), min_category_count=1)
    decoded = codec.decode(codec.encode(frame), seed=0, first_row=0, total_rows=len(frame))
    pd.testing.assert_frame_equal(decoded, frame, check_exact=True, check_categorical=False)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(frames())
def test_a_copy_has_the_dtypes_missing_values_and_range_of_its_source(table):
    frame, kinds = table
    copy = fitted(frame, columns=kinds, min_category_count=1).sample(50)
    assert len(copy) == 50 and copy.dtypes.astype(str).equals(frame.dtypes.astype(str))
    assert not np.any(copy.isna().any() & ~frame.isna().any())
    for name in (name for name in frame if kinds[name]["kind"] != "category" and frame[name].notna().any()):
        assert copy[name].dropna().between(frame[name].min(), frame[name].max()).all()
