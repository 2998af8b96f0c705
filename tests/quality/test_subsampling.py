import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tree_assets.quality.subsampling import Reservoir


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(0, 60), max_size=5))
def test_a_reservoir_keeps_the_same_rows_however_they_are_batched(cuts):
    rows, (whole, parts) = np.arange(60.0)[:, None], (Reservoir(10, 1, np.random.default_rng(0)) for _ in range(2))
    whole.add(rows)
    for batch in np.split(rows, sorted(cuts)):
        parts.add(batch)
    assert len(np.unique(parts.rows)) == 10 and (parts.rows == whole.rows).all()
