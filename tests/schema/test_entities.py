"""Entities are found, counted and held out whole. All the tables are simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.workspace import SMALL_SYNTHESIZER
from tree_assets import Synthesizer, TreeAssetsError
from tree_assets.constraints.validate import validate
from tree_assets.ensemble.features import fit_features
from tree_assets.relational.source.holdout import hold_out
from tree_assets.relational.source.subjects import lone_subjects
from tree_assets.schema.entities import count_entities, entity_codes
from tree_assets.schema.options import TableOptions
from tree_assets.schema.table import infer_schema


def visits(key="patient_id", people=60):
    rng, person = np.random.default_rng(0), np.repeat(np.arange(people), 6)
    return pd.DataFrame(
        {
            key: 100 + 3 * person,
            "age": rng.uniform(20, 80, people).round(6)[person],
            "diagnosis": np.where(person == 7, "scurvy", rng.choice(["flu", "gout"], people)[person]),
            "pulse": rng.integers(50, 100, len(person)),
        }
    )


def schema_of(frame, target=None, **options):
    return infer_schema(frame, TableOptions.parse(options), target)


@pytest.mark.parametrize("key", ["patient_id", "id", "childid", "Subject", "individual", "Pig"])
def test_a_repeating_key_is_the_entity_and_is_invented(key):
    schema = schema_of(visits(key))
    assert schema.entity == [key] and schema.column(key).kind == "id"


@pytest.mark.parametrize(("key", "people"), [("product_id", 60), ("batch_id", 15), ("patient_id", 6), ("week", 60)])
def test_things_times_and_keys_of_few_values_are_no_entity(key, people):
    assert schema_of(visits(key, people)).entity == []


def test_a_table_that_is_sorted_by_a_measure_is_no_panel():
    load = np.repeat(np.arange(10, 70), 6)
    schema = schema_of(pd.DataFrame({"load": load, "band": load // 10, "wear": np.sin(np.arange(360))}))
    assert schema.entity == [] and schema.column("load").kind == "number"


def test_the_patient_comes_before_their_doctor():
    frame = visits(people=300).assign(doctor_id=np.random.default_rng(0).integers(1, 60, 1800))
    assert schema_of(frame).entity == ["patient_id"]
    assert schema_of(frame.assign(patient_id=np.arange(1800))).entity == []


def test_a_declared_entity_is_invented_and_none_can_be_declared():
    frame = visits().assign(town=np.repeat(["Alta", "Bodø", "Molde"], 120))
    schema = schema_of(frame, entity="town")
    assert schema.entity == ["town"] and schema.column("town") in schema.invented
    assert schema_of(frame, entity=[]).entity == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entity": "patient"}, "The entity 'patient' is not a column"),
        ({"entity": "age", "columns": {"age": {"kind": "number"}}}, "always invented"),
        ({"entity": "age", "target": "age"}, "cannot be the entity"),
    ],
)
def test_an_entity_that_cannot_be_one(options, message):
    with pytest.raises(TreeAssetsError, match=message):
        schema_of(visits(), **options)


def test_a_dropped_key_still_counts():
    schema = schema_of(visits(), columns={"patient_id": {"kind": "drop"}})
    assert "patient_id" not in schema.names
    assert entity_codes(validate(visits(), schema).frame, schema).max() == 59


def test_a_composite_key_and_empty_keys():
    frame = pd.DataFrame({"site": ["a", "a", "b", "a", None, None], "no": [1, 2, 1, 1, None, None]})
    assert entity_codes(frame, schema_of(frame, entity=["site", "no"])).tolist() == [0, 1, 2, 0, 3, 4]


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(-2, 4), st.integers(0, 6)), min_size=1))
def test_each_entity_counts_once_in_a_group(pairs):
    groups, entities = np.array(pairs).T
    expected = [len(set(entities[groups == group])) for group in range(groups.max() + 1)]
    assert count_entities(groups, entities).tolist() == expected


def test_entities_are_held_out_whole():
    frame = visits()
    holdout = hold_out(lone_subjects(frame, schema_of(frame)), 0.2, seed=0)
    assert holdout.sum() == 72 and set(frame["patient_id"][~holdout]).isdisjoint(frame["patient_id"][holdout])


def test_a_predictor_keeps_no_category_of_one_person():
    frame = visits()
    assert "scurvy" not in repr(fit_features(frame, schema_of(frame), min_category_count=5))
    assert "scurvy" in repr(fit_features(frame, schema_of(frame, entity=[]), min_category_count=5))


def test_run_says_which_entity_it_inferred(fresh, instance):
    result = fresh.with_rows(visits()).configure(target="pulse").materialize(instance, "raw", "validated")
    assert "Privacy is counted by 'patient_id'" in str(result.get_asset_materialization_events()[-1].materialization)


def payroll(people=100, months=12, seed=0):
    rng = np.random.default_rng(seed)
    traits = pd.DataFrame(
        {
            "born": pd.Timestamp("1960") + pd.to_timedelta(rng.choice(14_000, people, replace=False), "D"),
            "zip": rng.integers(10_000, 99_999, people),
            "sex": rng.choice(["F", "M"], people),
            "salary": rng.uniform(3e4, 2e5, people).round(2),
        }
    )
    frame = traits.loc[traits.index.repeat(months)]
    return frame.assign(month=frame.groupby(level=0).cumcount() + 1, hours=rng.integers(120, 190, len(frame)))


def assert_people_are_found(frame):
    """The frame's index says who each row is about."""
    codes = pd.Series(entity_codes(frame, schema_of(frame)))
    assert (codes.groupby(frame.index).nunique() == 1).mean() >= 0.97
    assert codes.nunique() >= 0.9 * frame.index.nunique()


@pytest.mark.parametrize("months", [2, 12, 300, [12] + [1] * 99, [3000] + [2] * 99, [1, 1, 2, 3, 8] * 20])
def test_people_without_a_key_are_found_under_any_names_and_in_any_order(months):
    frame = payroll(months=months).sample(frac=1, random_state=0).iloc[:, ::-1]
    assert_people_are_found(frame.set_axis(list("abcdef"), axis=1))


@pytest.mark.parametrize("people", [3, 6, 12, 19])
@pytest.mark.parametrize("seed", range(3))
def test_a_few_people_are_found_by_their_dates_of_birth(people, seed):
    frame = payroll(people, months=24, seed=seed)
    assert_people_are_found(frame)
    assert not schema_of(frame.rename(columns={"born": "opened"})).match_keys


def test_a_raise_a_typo_or_an_empty_cell_makes_no_new_person():
    frame, rng = payroll(), np.random.default_rng(1)
    frame["salary"] += 1000.0 * ((frame.index % 3 == 0) & (frame["month"] > 6))
    frame["zip"] += rng.random(len(frame)) < 0.02
    assert_people_are_found(frame.assign(born=frame["born"].mask(rng.random(len(frame)) < 0.02)))


@pytest.mark.parametrize("empty", [0.1, 0.6])
def test_rows_that_lack_the_key_are_linked_by_their_traits(empty):
    frame = payroll()
    is_empty = np.random.default_rng(0).random(len(frame)) < empty
    frame["email"] = np.where(is_empty, None, [f"user{person}@mail.test" for person in frame.index])
    assert schema_of(frame).entity == ["email"]
    assert_people_are_found(frame)


def test_a_person_is_found_behind_the_key_of_their_visits():
    frame = payroll()
    frame = frame.assign(slip_id=1000 + np.arange(len(frame)) // 3, fee=np.repeat(np.sin(np.arange(400)), 3))
    assert schema_of(frame).entity == ["slip_id"]
    assert_people_are_found(frame)


@pytest.mark.parametrize(
    "names", ["state region", "date warmth rain", "item price", "price count total", "dose block", "rain count"]
)
def test_look_ups_formulas_and_designs_have_no_subjects(names):
    rng = np.random.default_rng(0)
    state, day, item, count = (rng.integers(1, high, 3000) for high in (50, 365, 120, 9))
    price = rng.uniform(1, 90, 120).round(2)[item]
    columns = {
        "state": [f"State {chr(65 + n % 26)}{chr(97 + n // 26)}" for n in state],
        "region": rng.choice(["north", "south", "east", "west"], 50)[state],
        "date": pd.Timestamp("2020") + pd.to_timedelta(day, "D"),
        "warmth": rng.normal(10, 8, 365).round(1)[day],
        "rain": rng.exponential(3, 365).round(2)[day],
        "item": [f"Thing {chr(65 + n % 26)}{chr(97 + n // 26)}" for n in item],
        "price": price,
        "count": count,
        "total": (price * count).round(2),
        "dose": np.arange(3000) % 25,
        "block": np.arange(3000) // 25 % 12,
    }
    frame = pd.DataFrame({f"c{place}": columns[name] for place, name in enumerate(names.split())})
    assert schema_of(frame.assign(y=rng.normal(size=3000))).counted_by == []


def test_sums_of_coarse_numbers_single_nobody_out():
    rng = np.random.default_rng(0)
    prices = rng.uniform(0, 2, (4, 7)).round(2)
    weeks = pd.DataFrame({name: rng.choice(values, 60) for name, values in zip("abcd", prices, strict=True)})
    weeks = weeks.eval("e = a - c + d").eval("f = b - d + c").eval("g = a - b + c").round(2)
    frame = weeks.sample(1200, replace=True, random_state=0, ignore_index=True)
    assert schema_of(frame.assign(y=rng.normal(size=1200))).counted_by == []


def test_people_are_still_found_beside_a_total_of_their_pay():
    frame = payroll()
    frame["allowance"] = np.random.default_rng(1).integers(1, 9, 100)[frame.index] * 50
    assert_people_are_found(frame.eval("total = salary + allowance"))


def test_finding_can_be_turned_off_and_a_dropped_trait_still_counts():
    assert schema_of(payroll(), entity=[]).counted_by == []
    schema = schema_of(payroll(), columns={"born": {"kind": "drop"}, "zip": {"kind": "drop"}})
    assert entity_codes(validate(payroll(), schema).frame, schema).max() == 99


@pytest.mark.parametrize("is_keyed", [False, True])
def test_a_copy_has_new_people_and_no_value_of_one_person(is_keyed):
    frame = payroll()
    person, frame = frame.index.to_numpy(), frame.reset_index(drop=True)
    frame = frame.assign(
        bonus=np.where(person == 0, 7777.77, 0),
        shares=np.where(person < 2, 1234.5 + person, np.nan),
        village=[f"Upper {chr(65 + n % 26)}{chr(97 + n // 26)}" for n in person],
    )
    frame = frame.assign(employee_id=person + 1) if is_keyed else frame
    copy = Synthesizer(**SMALL_SYNTHESIZER).fit(frame).sample()
    assert not copy["salary"].isin(frame["salary"]).any()
    assert copy["salary"].nunique() == 100 if is_keyed else copy["salary"].nunique() > 600  # A key fixes the salary.
    assert abs(copy["salary"].median() - frame["salary"].median()) < 15_000
    assert not copy["village"].isin(frame["village"]).any() and copy["village"].nunique() > 20
    assert copy["bonus"].max() == 0 and copy["shares"].isna().all()


def test_the_one_person_with_an_empty_cell_gets_no_look_up():
    frame = visits(people=100).drop(columns="diagnosis")
    grade = (frame.index // 6 % 4).to_series(index=frame.index).mask(frame["patient_id"] == 100)
    frame = frame.assign(grade=grade, rate=(grade * 10.5).fillna(987.65))
    assert 987.65 not in set(Synthesizer(**SMALL_SYNTHESIZER).fit(frame).sample(3000)["rate"])


def test_a_huge_entity_takes_over_neither_the_holdout_nor_the_copy():
    frame = payroll(months=[2000] + [2] * 99).drop(columns="month").rename_axis("patient_id").reset_index()
    holdout = hold_out(lone_subjects(frame, schema_of(frame)), 0.2, seed=0)
    assert frame["patient_id"][holdout].nunique() == 20 and frame["patient_id"][~holdout].nunique() == 80
    copy = Synthesizer(**SMALL_SYNTHESIZER).fit(frame).sample()
    assert 0.3 < (copy["sex"] == "F").mean() < 0.7 and copy["patient_id"].value_counts().max() <= 10
