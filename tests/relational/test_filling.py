import pandas as pd
import pytest

from tree_assets import TreeAssetsError
from tree_assets.frames.dtypes import Dtype
from tree_assets.relational.filling import _in_dtype


def test_a_key_may_use_all_of_its_type_and_no_more():
    keys = pd.Series([2**63 + 5, 1], dtype="uint64")
    assert _in_dtype(keys, Dtype.of(keys), "refunds.item_id").equals(keys)
    with pytest.raises(TreeAssetsError, match="no room"):
        _in_dtype(keys, Dtype("int64"), "refunds.item_id")
