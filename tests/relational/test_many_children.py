"""A parent with more child tables than it models."""

import numpy as np
import pandas as pd
import pytest

from tree_assets import DatabaseSynthesizer
from tree_assets.relational.context.children import MAX_MODELLED

USERS = 500


@pytest.fixture(scope="module")
def source():
    rng = np.random.default_rng(0)
    activity, is_pro = rng.gamma(2, 0.5, USERS), rng.random(USERS) < 0.3
    counts = {f"log_{number}": rng.poisson(2 * activity) for number in range(MAX_MODELLED)}
    counts |= {"likes": rng.poisson(activity), "licences": 1 * is_pro, "unused": np.zeros(USERS, int)}
    frames = {name: pd.DataFrame({"user_id": np.repeat(np.arange(USERS), rows)}) for name, rows in counts.items()}
    return frames | {"users": pd.DataFrame({"id": range(USERS), "plan": np.where(is_pro, "pro", "free")})}


@pytest.fixture(scope="module")
def model(source, tmp_path_factory):
    tables = {name: {"foreign_keys": [{"columns": "user_id", "table": "users"}]} for name in source}
    fitted = DatabaseSynthesizer("users", tables=tables | {"users": {"primary_key": "id"}}, n_jobs=1)
    fitted.fit(source)
    fitted.save(path := tmp_path_factory.mktemp("many") / "model.zip")
    return DatabaseSynthesizer.load(path)


def test_only_the_largest_child_tables_are_columns_of_the_parent(model):
    users = model.fitted_.model.tables["users"]
    assert users.columns.schema.names == [f"(rows of log_{n} by user_id)" for n in range(MAX_MODELLED)]
    assert list(users.further_counts.counts) == ["(rows of likes by user_id)", "(rows of licences by user_id)"]


def test_the_others_follow_the_parents_columns_and_its_modelled_counts(source, model):
    copy = model.sample(scale=2)
    users = copy["users"].set_index("id")
    counts = pd.DataFrame({name: copy[name]["user_id"].value_counts() for name in copy if name != "users"}, users.index)
    counts = counts.fillna(0)
    assert counts["unused"].sum() == 0
    assert counts["likes"].sum() == pytest.approx(2 * len(source["likes"]), rel=0.15)
    assert counts["likes"].corr(counts.filter(like="log").sum(axis=1)) > 0.35
    assert (counts["licences"] == (users["plan"] == "pro")).mean() > 0.97
