import pandas as pd
import pytest

from tree_assets.fake.keys import KeyForm
from tree_assets.relational.text_limits import TextLimit, within_limits


@pytest.mark.parametrize("is_unique", [False, True])
def test_new_codes_that_outgrow_their_column_are_not_cut_to_real_ones(is_unique):
    real = pd.Series([f"{number:03}" for number in range(4, 900, 3)], dtype="str")
    new = KeyForm.fit(real, counting=True).keys(real.index.to_numpy(), 0)
    codes = within_limits(new.to_frame("code"), {"code": TextLimit(3, False, is_unique)})["code"]
    assert new.str.len().max() == 4 and (codes.str.len() == 3).all()
    assert codes.is_unique and not codes.isin(real).any()
