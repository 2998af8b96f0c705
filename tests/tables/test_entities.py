"""Entities are found, counted and held out whole. All the tables are simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tree_assets import TreeAssetsError
from tree_assets.tables.constraints.validate import validate
from tree_assets.tables.entities import count_entities, entity_codes
from tree_assets.tables.features import fit_features
from tree_assets.tables.holdout import split_holdout
from tree_assets.tables.options import TableOptions
from tree_assets.tables.schema import infer_schema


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
    train, holdout = split_holdout(frame, schema_of(frame), 0.2, seed=0)
    assert len(holdout) == 72 and set(frame["patient_id"][train]).isdisjoint(frame["patient_id"][holdout])


def test_a_predictor_keeps_no_category_of_one_person():
    frame = visits()
    assert "scurvy" not in repr(fit_features(frame, schema_of(frame), min_category_count=5))
    assert "scurvy" in repr(fit_features(frame, schema_of(frame, entity=[]), min_category_count=5))


def test_run_says_which_entity_it_inferred(fresh):
    printed = fresh.with_rows(visits()).configure(target="pulse", synthesize=False).run()
    assert printed.exit_code == 0 and "Privacy is counted by 'patient_id'" in printed.output
