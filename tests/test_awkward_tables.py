"""Tables that break tools of this sort, from the command line to the results. All are simulated.

Awkward files are in io/test_reading.py, and keys, dates and personal columns in schema/kinds/.
"""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.copies import copy_of
from tests.workspace import Workspace
from tree_assets import read_table

ROWS = 1500
ODD_NAME = 'a[b] <c>, d: "é" 顧客'


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rng = np.random.default_rng(0)
    plan, x = rng.choice(["free", "paid"], ROWS), rng.normal(size=ROWS)
    churned = pd.Series(np.where(x + rng.normal(size=ROWS) > 0, "yes", "no")).mask(np.arange(ROWS) < 40)
    source = pd.DataFrame(
        {
            "key": [f"C-{number:06}" for number in rng.permutation(ROWS)],
            "email": [f"person{number}@mail.test" for number in range(ROWS)],
            ODD_NAME: x.round(3),
            "zip": rng.choice(["00501", "02134"], ROWS),
            "gain": np.where(rng.random(ROWS) < 0.8, 0, 5 + rng.lognormal(5, 1, ROWS)).round(4),
            "price": rng.uniform(1, 90, ROWS).round(2),
            "tiny": rng.uniform(1, 9, ROWS) * 1e-12,
            "tail": rng.pareto(1.2, ROWS),
            "ratio": np.where(np.arange(ROWS) % 300, rng.random(ROWS), np.inf),
            "sparse": np.where(rng.random(ROWS) < 0.9, np.nan, rng.normal(size=ROWS)),
            "empty": np.nan,
            "constant": 7,
            "plan": plan,
            "fee": np.where(plan == "free", np.nan, rng.uniform(5, 50, ROWS).round(2)),
            "churned": churned.mask(np.arange(ROWS) >= ROWS - 2, "unsure"),
        }
    )
    workspace = Workspace(tmp_path_factory.mktemp("awkward")).with_rows(source)
    printed = workspace.configure(synthesize={"timesteps": 6, "components": "auto", "format": "csv"}).run()
    assert printed.exit_code == 0, printed.output
    return SimpleNamespace(
        source=source,
        printed=printed.output,
        copy=read_table(workspace.output / "share" / "synthetic.csv"),
        predictions=pd.read_parquet(workspace.output / "predictions.parquet"),
        files=workspace.files(),
    )


def test_names_and_codes_are_kept(run):
    assert list(run.copy) == list(run.source) and set(run.copy["zip"]) == {"00501", "02134"}


def test_a_point_mass_at_zero(run):
    gain = run.copy["gain"]
    assert (gain == 0).mean() == pytest.approx(0.8, abs=0.04) and gain[gain != 0].min() >= 5


def test_precision(run):
    assert run.copy["price"].equals(run.copy["price"].round(2)) and run.copy["tiny"].between(1e-12, 9e-12).all()


def test_a_long_tail_has_a_point_mass_at_neither_end(run):
    assert run.copy["tail"].value_counts().max() <= 2


def test_infinities_count_as_empty_and_are_reported(run):
    assert not np.isinf(run.copy["ratio"]).any() and "'ratio' is infinite in 5 rows" in run.printed


def test_sparse_empty_and_constant_columns(run):
    assert run.copy["sparse"].isna().mean() == pytest.approx(0.9, abs=0.03)
    assert run.copy["empty"].isna().all() and set(run.copy["constant"]) == {7}
    assert b"constant" in run.files["share/report.html"]


def test_a_cell_that_is_empty_just_when_another_has_some_value(run):
    assert run.copy["fee"].isna().equals(run.copy["plan"] == "free")


def test_rows_without_a_target_are_left_out_counted_and_predicted(run):
    assert set(run.predictions["split"][:40]) == {"unused"} and run.predictions["prediction"].notna().all()
    assert "they have no 'churned': 40" in run.printed


def test_a_class_of_two_rows_is_in_nothing_that_is_shared(run):
    assert set(run.copy["churned"].dropna()) == {"yes", "no"} and b"unsure" not in run.files["share/report.html"]


def test_identities_are_no_features_and_are_not_shared(run):
    assert run.predictions["key"].equals(run.source["key"])
    assert all(check["status"] == "passed" for check in json.loads(run.files["metrics.json"])["checks"][:5])
    shared = run.files["share/synthetic.csv"] + run.files["share/report.html"]
    assert b"mail.test" not in shared and set(run.copy["key"]).isdisjoint(run.source["key"])


@pytest.mark.parametrize("kind", [None, "category"])
def test_mostly_distinct_strings(kind):
    rng = np.random.default_rng(0)
    titles = pd.Series([*(f"rare thing {number}" for number in range(30_000)), *rng.choice(["tea", "jam"], 10_000)])
    source = pd.DataFrame({"title": titles, "x": rng.normal(size=len(titles))})
    assert not copy_of(source, 2000, columns={"title": {"kind": kind}})["title"].str.contains("rare thing").any()


@pytest.mark.parametrize("names", [["country", "churned"], ["age", "spend"], ["spend"], ["country"], ["key"]])
def test_tables_of_one_kind_of_column(fresh, names):
    source = pd.read_csv(fresh.source).assign(key=np.arange(300))[names]
    assert fresh.with_rows(source).configure(target=None, predict=False).run().exit_code == 0
    assert list(fresh.copy()) == names and len(fresh.copy()) >= source.count().max()
