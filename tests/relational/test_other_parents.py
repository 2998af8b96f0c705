"""Rows that belong to one parent and refer to another private one. All the databases are simulated."""

import zipfile
from io import BytesIO

import numpy as np
import pandas as pd
import pytest

from tests.relational.test_rules_across_rows import QUICK, keys
from tree_assets import DatabaseSynthesizer

DOCTORS, PATIENTS, VISITS = 40, 400, 8
SPECIALITY, SALARY = "Tropical hepatology", 987_654.0
TABLES = {"doctors": keys(), "patients": keys(), "visits": keys(patient_id="patients", doctor_id="doctors")}


def clinic():
    """One doctor alone has a speciality and a huge salary. She sees many patients, and refers them all."""
    rng = np.random.default_rng(0)
    doctors = pd.DataFrame({"id": np.arange(DOCTORS), "salary": rng.integers(50_000, 90_000, DOCTORS).astype(float)})
    doctors["speciality"] = np.resize(["general", "skin", "heart"], DOCTORS)
    doctors.loc[0, ["speciality", "salary"]] = SPECIALITY, SALARY
    patients = pd.DataFrame({"id": np.arange(PATIENTS), "age": rng.integers(18, 90, PATIENTS)})
    visits = pd.DataFrame({"id": np.arange(PATIENTS * VISITS), "patient_id": np.arange(PATIENTS).repeat(VISITS)})
    visits["doctor_id"] = rng.integers(DOCTORS, size=len(visits))
    specialities = doctors["speciality"].to_numpy()[visits["doctor_id"]]
    visits["outcome"] = rng.choice(["home", "referred", "admitted"], len(visits))
    visits.loc[specialities == SPECIALITY, "outcome"] = "referred"
    visits.loc[specialities == "skin", "outcome"] = "home"
    visits["minutes"] = rng.integers(5, 60, len(visits))
    return {"doctors": doctors, "patients": patients, "visits": visits}


def fitted(frames, tables=TABLES, **options):
    return DatabaseSynthesizer(tables=tables, subject="patients", random_state=0, **QUICK, **options).fit(frames)


def stored_values(model, path):
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            content = BytesIO(archive.read(name))
            if name.endswith(".npy"):
                yield from map(str, np.unique(np.load(content)).tolist())
            else:
                yield pd.read_parquet(content).to_csv() if name.endswith(".parquet") else content.read().decode()


def test_a_value_of_one_parent_stays_rare_however_many_subjects_refer_to_it(tmp_path):
    model = fitted(clinic())
    patterns = [relation.text for relation in model.fitted_.model.relations]
    assert 'if doctors.speciality == "skin" then visits.outcome != "admitted"' in patterns
    stored = " ".join(stored_values(model, tmp_path / "model.zip"))
    assert "skin" in stored and SPECIALITY not in stored and str(SALARY) not in stored


@pytest.mark.parametrize(
    "analysis",
    [
        "minutes ~ doctors.speciality",
        {"sql": "select speciality, avg(minutes) from visits v left join doctors d on d.id = v.doctor_id group by 1"},
    ],
)
def test_a_declared_analysis_names_no_value_of_one_parent(analysis):
    [estimates] = fitted(clinic(), analyses=[analysis]).fitted_.model.estimates
    assert "skin" in " ".join(estimates.terms) and SPECIALITY not in repr(estimates)
    assert estimates.notes and ("reference is doctors.speciality = general" in estimates.reading[0]) == (
        "~" in analysis
    )


def test_a_state_of_all_siblings_is_not_broken_up_for_the_rule_of_another_parent():
    frames, doctors = clinic(), 200
    visits = frames["visits"] = frames["visits"].assign(doctor_id=np.arange(PATIENTS * VISITS) % doctors)
    frames["doctors"] = pd.DataFrame({"id": np.arange(doctors), "rooms": np.arange(doctors) % 3})
    visits["is_insured"] = visits["patient_id"] < doctors // VISITS  # Each doctor has one visit of such a patient.
    visits["is_audited"] = visits["id"] // doctors == visits["doctor_id"] % (len(visits) // doctors)
    model = fitted(frames)
    counted = [relation.text for relation in model.fitted_.model.relations if "for each" in relation.text]
    assert counted == ['count(visits where visits.is_audited == "true") >= 1 for each [visits.doctor_id]']
    assert (model.sample()["visits"].groupby("patient_id")["is_insured"].nunique() == 1).all()

    ignoring = TABLES | {"visits": TABLES["visits"] | {"rules": [{"ignore": counted[0]}]}}
    assert counted[0] not in [relation.text for relation in fitted(frames, ignoring).fitted_.model.relations]


REGIONS, GOODS = [f"region {letter}" for letter in "abcdefgh"], [f"good {letter}" for letter in "abcdefghijkl"]


@pytest.mark.filterwarnings("ignore:The copy of table")
@pytest.mark.parametrize(
    ("pairs", "rows"),
    [
        ([(f"season {season}", episode) for season in range(14) for episode in range(9 + season // 2)], 168),
        ([(region, good) for region in REGIONS for good in GOODS] + [(REGIONS[0], "rare"), ("far", GOODS[0])], 96),
        ([(region, good) for region in REGIONS for good in GOODS][6:] + [(REGIONS[1], f"rare {n}") for n in "abc"], 93),
    ],
)
def test_a_primary_key_of_two_columns_has_room_without_its_rare_values(pairs, rows):
    frame = pd.DataFrame(pairs, columns=["a", "b"]).assign(x=np.random.default_rng(0).normal(size=len(pairs)))
    copy = DatabaseSynthesizer(tables={"t": {"primary_key": ["a", "b"]}}, **QUICK).fit({"t": frame}).sample()["t"]
    assert len(copy) == rows and not copy.duplicated(["a", "b"]).any() and not copy["b"].isin(["rare"]).any()
