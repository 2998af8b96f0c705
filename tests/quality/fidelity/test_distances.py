import pandas as pd
import pytest
from scipy.stats.contingency import association

from tests.quality.simulated import assessed, shoppers


def test_shapes_pairs_and_associations_are_those_of_the_textbook():
    source, copy = (shoppers(3000, seed).assign(old=lambda rows: rows["age"] > 50) for seed in (0, 1))
    copy = copy[copy["age"] > 25]
    fidelity = assessed(source[["plan", "old"]], copy[["plan", "old"]], holdout=0).lone.fidelity

    def distance(columns):
        real, fake = (side.value_counts(columns, normalize=True) for side in (source, copy))
        return real.sub(fake, fill_value=0).abs().sum() / 2

    assert [shape.value for shape in fidelity.marginals] == pytest.approx([distance("plan"), distance("old")])
    assert fidelity.pairs.mean_error == pytest.approx(distance(["plan", "old"]))
    assert fidelity.pairs.real_associations[0, 1] == pytest.approx(
        association(pd.crosstab(source["plan"], source["old"])), abs=0.01
    )
    numbers = ["age", "income", "refunds"]
    associations = assessed(source[numbers], copy[numbers], holdout=0).lone.fidelity.pairs.synthetic_associations
    assert associations == pytest.approx(copy[numbers].corr("spearman").to_numpy(), abs=0.01)
