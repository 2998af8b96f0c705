"""What the two estimators make with `epsilon`. The noise has no seed, so each bound leaves room for it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from tests.generators.private.support import SHOP, people, shop, visits
from tree_assets import DatabaseSynthesizer, Synthesizer, TreeAssetsError, read_table


@pytest.fixture(scope="module")
def fitted():
    real = people().assign(token="$2b$12$" + "a" * 53, fee=lambda rows: rows["age"] * 2 + 1)
    real.loc[0, ["plan", "spend"]] = "only one has this", 9_876_543.21
    rules = ["fee == age * 2 + 1", 'if plan == "free" then age < 78']
    real = real[(real["plan"] != "free") | (real["age"] < 78)]
    return real, Synthesizer("churned", rules=rules, epsilon=8, budget=10).fit(real)


def test_with_no_column_declared_the_copy_has_their_kinds_ranges_and_relations(fitted):
    real, model = fitted
    copy = model.sample()
    assert len(copy) == pytest.approx(len(real), rel=0.02) and list(copy) == list(real)
    assert [dtype.kind for dtype in copy.dtypes[:7]] == [dtype.kind for dtype in real.dtypes[:7]]
    assert set(copy["plan"]) == {"free", "basic", "pro"} and copy["spend"].max() < 1000
    assert copy["spend"].isna().mean() == pytest.approx(0.2, abs=0.04)
    assert copy["spend"].round(2).equals(copy["spend"])
    assert copy["joined"].between("2019-11-01", "2022-02-01").mean() > 0.97
    assert copy[["age", "spend", "churned"]].corr().to_numpy().min() > 0.25
    assert (copy["fee"] == copy["age"] * 2 + 1).all() and (copy["age"][copy["plan"] == "free"] < 78).all()
    assert copy["id"].is_unique and copy["email"].is_unique and copy["email"].str.endswith("@example.com").all()
    assert real["token"].iloc[0] not in set(copy["token"])


def test_a_saved_model_draws_the_same_rows_and_remembers_what_it_spent(fitted, tmp_path):
    real, model = fitted
    model.save(tmp_path / "model.zip")
    loaded = Synthesizer.load(tmp_path / "model.zip")
    pd.testing.assert_frame_equal(loaded.sample(70), model.sample(70))
    assert loaded.sample(0).shape == (0, real.shape[1]) and loaded.epsilon_spent_ == 8
    with pytest.raises(TreeAssetsError, match="would pass the `budget` of 10, of which 8 is spent"):
        loaded.fit(real)
    with pytest.raises(TreeAssetsError, match="not fitted with its `epsilon`"):
        loaded.set_params(epsilon=1).sample()
    for call in (lambda: model.impute(real), lambda: model.sample(given={"age": 30})):
        with pytest.raises(TreeAssetsError, match="epsilon"):
            call()


def test_the_seed_does_not_decide_the_noise():
    model = Synthesizer(columns={"x": {"min": 0, "max": 30}}, epsilon=1, random_state=7)
    first, second = (clone(model).fit(pd.DataFrame({"x": np.arange(900) % 30})).sample(900) for _ in range(2))
    assert not first.equals(second) and first["x"].between(0, 30).all()


def test_a_declared_analysis_is_measured_first():
    real = people(1500)[["age", "spend", "plan", "joined"]]
    model = Synthesizer(analyses=["spend ~ year(joined)", "select plan, avg(age) from t group by plan"], epsilon=1)
    charges = model.fit(real).fitted_.model.private.measurements.charges
    assert [charge.about for charge in charges if "×" in charge.about][:2] == ["spend × joined", "age × plan"]


def test_histories_keep_their_fixed_columns_their_order_and_their_memory():
    model = Synthesizer(entity="patient", order_by="day", epsilon=10).fit(visits())
    copy = model.sample()
    histories = copy.groupby("patient")
    assert histories["sex"].nunique().max() == 1 and histories.size().mean() == pytest.approx(3.5, abs=0.3)
    assert histories["day"].diff().dt.days.dropna().between(18, 42).mean() > 0.8
    # The noise now and then keeps a bin far from all values, and its few rows would swamp Pearson's correlation.
    assert copy["systolic"].corr(histories["systolic"].shift(), "spearman") > 0.5
    assert 280 < len(model.sample(300)) <= 300 and model.sample(entities=9)["patient"].nunique() == 9


def test_a_database_joins_and_keeps_a_relation_across_two_joins():
    real = shop()
    model = DatabaseSynthesizer(tables=SHOP, epsilon=20).fit(real)
    copy = model.sample()
    pd.testing.assert_frame_equal(copy["products"], real["products"])
    orders = copy["orders"].merge(copy["customers"], left_on="customer_id", right_on="id", suffixes=("", "_"))
    lines = copy["lines"].merge(orders, left_on=["order_id", "customer_id"], right_on=["id", "customer_id"])
    assert len(orders) == len(copy["orders"]) and len(lines) == len(copy["lines"])
    assert len(lines) == pytest.approx(len(real["lines"]), rel=0.2) and set(lines["product_id"]) <= {1, 2, 3, 4}
    assert (lines["line"] == lines.groupby("order_id").cumcount() + 1).all()
    assert ((lines["plan"] == "pro") == (lines["product_id"] == 1)).mean() > 0.85


def test_a_key_to_a_public_table_stays_within_the_one_that_its_parent_has():
    rng = np.random.default_rng(0)
    students = pd.DataFrame({"id": range(1500), "course": rng.integers(0, 9, 1500)})
    results = pd.DataFrame({"student": students["id"], "exam": students["course"] * 3 + rng.integers(0, 3, 1500)})
    exams = pd.DataFrame({"id": range(27), "course": np.arange(27) // 3})
    course = {"columns": "course", "table": "courses"}
    keys = [{"columns": "student", "table": "students"}, {"columns": "exam", "table": "exams"}]
    tables = {
        "courses": {"primary_key": "id", "public": True},
        "exams": {"primary_key": "id", "public": True, "foreign_keys": [course]},
        "students": {"primary_key": "id", "foreign_keys": [course]},
        "results": {"foreign_keys": keys},
    }
    frames = {"courses": pd.DataFrame({"id": range(9)}), "exams": exams, "students": students, "results": results}
    copy = DatabaseSynthesizer(tables=tables, epsilon=5).fit(frames).sample()
    joined = copy["results"].merge(copy["students"], left_on="student", right_on="id")
    assert len(joined) > 1300 and (joined["exam"] // 3 == joined["course"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 1}, "gives no privacy. For differential privacy, set `epsilon`"),
        ({"eps": 0.5}, "gives no privacy"),
        ({"eps": 3, "schedule": "linear"}, "gives no privacy"),
        ({"delta": 1e-6}, "no effect without epsilon"),
        ({"budget": 3}, "no effect without epsilon"),
        ({"epsilon": 0}, "greater than"),
        ({"epsilon": 2, "budget": 1}, "cannot be under epsilon"),
        ({"epsilon": 1, "timesteps": 3}, "no effect with epsilon"),
        ({"epsilon": 1, "entity": [], "max_bad_rows": 0.1}, "'max_bad_rows' cannot be set"),
        ({"epsilon": 1, "order_by": "day"}, "Remove it, or set `entity`"),
        ({"epsilon": 1, "entity": "patient", "order_by": "patient"}, "is a key or is left out"),
        ({"epsilon": 1}, "about one person, to judge by 'patient'"),
        ({"epsilon": 1, "entity": [], "rules": [{"combination": ["sex", "systolic"]}]}, "cannot hold"),
        ({"epsilon": 1, "entity": "patient", "rules": ["day > previous(day)"]}, "no total and no other row"),
        ({"epsilon": 1, "entity": [], "rules": [{"assert": "select 1 where false"}]}, "cannot hold"),
        ({"epsilon": 1, "entity": [], "columns": {"sex": {"kind": "json"}}}, "cannot be of kind json"),
        ({"epsilon": 1, "entity": [], "columns": {"sex": {"template": "{day}"}}}, "'template' cannot be set"),
        ({"epsilon": 1, "entity": [], "columns": {"systolic": {"max": 100}}}, "systolic: max 100"),
        ({"epsilon": 1, "entity": [], "analyses": ["systolc ~ sex"]}, "Did you mean 'systolic'"),
    ],
)
def test_what_would_not_be_private_is_refused(options, message):
    with pytest.raises(TreeAssetsError, match=message):
        Synthesizer(**options).fit(visits(200))


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        ("orders", [], "no declared key leads there from 'orders'"),
        ("customers", [{"columns": "plan", "table": "customers"}], "may tie it to another's"),
        ("orders", [{"columns": name, "table": "customers"} for name in ("customer_id", "placed")], "may tie it"),
        ("orders", [{"columns": "customer_id", "type_column": "placed", "tables": {"a": "customers"}}], "type_column"),
    ],
)
def test_a_row_that_is_not_one_subjects_alone_is_refused(table, keys, message):
    tables = SHOP | {table: SHOP[table] | {"foreign_keys": keys}}
    with pytest.raises(TreeAssetsError, match=message):
        DatabaseSynthesizer("customers", tables=tables, epsilon=1).fit(shop(30))


def test_an_invented_column_that_is_unique_does_not_repeat():
    frame = pd.DataFrame({"street": [f"{number} Elm Street" for number in range(600)]})
    copy = Synthesizer(columns={"street": {"kind": "address", "unique": True}}, epsilon=1).fit(frame).sample(2000)
    assert copy["street"].is_unique


def test_a_table_too_small_for_its_epsilon_still_gives_a_copy():
    copy = Synthesizer(entity=[], epsilon=0.1).fit(people(12)).sample(5)
    assert copy.shape == (5, 7)


def test_keys_that_lead_to_two_subjects_are_refused_before_anything_is_spent():
    frames, model = shop(30), DatabaseSynthesizer(tables=SHOP, epsilon=1)
    frames["lines"].loc[0, "customer_id"] = frames["customers"]["id"].iloc[-1]
    with pytest.raises(TreeAssetsError, match="In 1 rows of 'lines', 'customer_id' names another row of 'customers'"):
        model.fit(frames)
    assert not hasattr(model, "epsilon_spent_")


@pytest.mark.filterwarnings("error")
def test_a_file_is_fitted_from_its_literal_reading_and_an_inferred_one_is_warned_of(tmp_path):
    people(600)[["age", "spend", "joined"]].to_csv(path := tmp_path / "people.csv")
    model = Synthesizer(columns={"age": {"min": 18, "max": 100}}, epsilon=20)
    with pytest.warns(UserWarning, match="Left out 1 columns"):
        frame = read_table(path, literal=True)
    assert [dtype.kind for dtype in model.fit(frame).sample(50).dtypes] == ["i", "f", "M"]
    with pytest.raises(UserWarning, match="literal=True"):
        model.fit(read_table(path))
