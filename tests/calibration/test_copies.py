"""Analyses of simulated studies give the same answers on their copies."""

import zipfile
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from tests.copies import QUICK, fitted
from tree_assets import DatabaseSynthesizer, Synthesizer
from tree_assets.calibration.model import Calibration
from tree_assets.generators.autoregressive import generator
from tree_assets.generators.families import Families

CALIBRATED = QUICK | {"candidates": 6, "n_jobs": 1}


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((800, 8)) < 0.3).add_prefix("flag").assign(treated=np.arange(800) % 2 == 0)
    return rows.assign(event=rng.permutation(400).repeat(2) < np.where(rows["treated"], 48, 80))


@pytest.fixture(scope="module")
def model(trial):
    return fitted(trial, candidates=6)


def effect(rows):
    return rows.groupby("treated")["event"].mean().diff().iloc[1]


@pytest.mark.parametrize("rows", [800, 1100, 5000])
def test_a_trials_effect_keeps_its_size_in_a_copy_of_any_length(trial, model, rows):
    assert effect(model.sample(rows)) == pytest.approx(effect(trial), abs=0.01)


def test_a_saved_model_is_calibrated_alike_and_a_short_copy_is_the_head_of_a_long_one(model, tmp_path):
    model.save(tmp_path / "model.zip")
    assert Synthesizer.load(tmp_path / "model.zip").sample(300).equals(model.sample(800).head(300))


def test_a_steered_copy_keeps_the_effect_and_not_the_overall_means(model):
    risks = [model.sample(4000, given={"treated": arm})["event"].mean() for arm in (True, False)]
    assert risks == pytest.approx([0.12, 0.2], abs=0.02)


@pytest.mark.parametrize("seed", range(2))
def test_a_small_trial_of_many_scores_keeps_its_arms_its_correlations_and_its_values(seed):
    rng, treated = np.random.default_rng(seed), np.arange(200) % 2
    pain = (rng.normal(size=200) - 0.7 * treated)[:, None] + 0.6 * rng.normal(size=(200, 12))
    real = pd.DataFrame(np.array([0, 1, 3, 7])[np.digitize(pain, [0, 0.6, 1.2])]).add_prefix("pain").assign(arm=treated)
    model = Synthesizer(entity=[], n_jobs=1).fit(real)
    copy = model.sample(2000)
    assert copy["arm"].mean() == pytest.approx(0.5, abs=0.02) and set(copy.to_numpy().ravel()) == {0, 1, 3, 7}
    assert (copy.corr() - real.corr()).abs().to_numpy().mean() < 0.08 and copy.corr()["arm"].iloc[:-1].max() < 0
    assert model.sample(400, balance={"pain0": None})["pain0"].value_counts().tolist() == [100] * 4


def test_a_weak_effect_of_a_parent_and_of_the_row_before_keep_their_size():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(600), "age": rng.normal(size=600).round(2)})
    scores = rng.normal(size=(600, 4)) + 0.07 * people[["age"]].to_numpy()
    scores[:, 1:] += 0.08 * scores[:, :-1]
    visits = pd.DataFrame({"person": people["id"].repeat(4), "day": rng.integers(0, 999, 2400), "score": 0.0})
    visits = visits.sort_values(["person", "day"], ignore_index=True).assign(score=scores.ravel().round(2))
    child = {"foreign_keys": [{"columns": "person", "table": "people"}], "order_by": "day"}
    tables = {"people": {"primary_key": "id"}, "visits": child}

    def slopes(frames):
        rows = (
            frames["visits"].merge(frames["people"], left_on="person", right_on="id").sort_values("day", kind="stable")
        )
        rows["before"] = rows.groupby("person")["score"].shift()
        return rows[["age", "before"]].corrwith(rows["score"]).tolist()

    real = {"people": people, "visits": visits}
    copy = DatabaseSynthesizer("people", tables=tables, **CALIBRATED).fit(real).sample()
    assert slopes(copy) == pytest.approx(slopes(real), abs=0.01)
    assert len(copy["visits"]) == pytest.approx(2400, rel=0.01)


def test_declared_analyses_come_within_a_quarter_of_a_standard_error(trial):
    rng = np.random.default_rng(0)
    rows = trial.assign(days=(rng.exponential(300, 800) / (1 + trial["flag0"])).round() + 1)
    analyses = [
        "event ~ treated * flag1 + flag2",
        {"formula": "days ~ treated + flag0 + flag3", "model": "cox", "event": "event"},
        {"sql": "select flag4, avg(days), count(*) from trial where treated group by flag4"},
    ]
    model = fitted(rows, candidates=6, analyses=analyses)
    for length in (800, 3000):
        errors = [found.errors({"trial": model.sample(length)}) for found in model.fitted_.model.estimates]
        assert np.abs(np.concatenate(errors)).max() < 0.25


def test_a_declared_analysis_holds_across_a_join_and_in_histories():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(400), "age": rng.integers(20, 80, 400), "member": rng.random(400) < 0.4})
    visits = pd.DataFrame({"person": rng.integers(0, 400, 1200), "day": rng.integers(0, 999, 1200)})
    visits = visits.assign(cost=rng.lognormal(3, 0.5, 1200).round(2), urgent=rng.random(1200) < 0.3)
    tables = {"people": {"primary_key": "id"}, "visits": {"foreign_keys": [{"columns": "person", "table": "people"}]}}
    formula = "cost ~ urgent * people.member + people.age"
    database = DatabaseSynthesizer("people", tables=tables, analyses=[formula], **CALIBRATED)
    database.fit({"people": people, "visits": visits})
    histories = fitted(visits, entity="person", order_by="day", candidates=6, analyses=["cost ~ urgent * day"])
    for model, copy in (database, database.sample()), (histories, {"visits": histories.sample()}):
        assert np.abs(model.fitted_.model.estimates[0].errors(copy)).max() < 0.25


@pytest.fixture(scope="module")
def clinic():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(100), "income": rng.lognormal(10, 1, 100).round(4)})
    # Six of eight slots are taken, so a drawn family often runs out of days and ends early.
    days = 3 * np.sort(np.argsort(rng.random((100, 8)))[:, :6]).ravel() + rng.integers(0, 2, 600)
    visits = pd.DataFrame({"person": np.arange(100).repeat(6), "day": days, "kind": rng.choice(["a", "b"], 600)})
    visits["cost"] = (rng.lognormal(5, 1, 600) + people["income"].to_numpy().repeat(6) / 100).round(6)
    visits["kind"] = visits["kind"].mask(rng.random(600) < 0.3, [f"rare{row}" for row in range(600)])
    return {"people": people, "visits": visits}


def fitted_clinic(frames, **options):
    keys = [{"columns": "person", "table": "people"}]
    visits = {"foreign_keys": keys, "order_by": "day", "columns": {"kind": {"kind": "category"}}}
    tables = {"people": {"primary_key": "id"}, "visits": visits}
    return DatabaseSynthesizer("people", tables=tables, **CALIBRATED, **options).fit(frames)


@pytest.fixture(scope="module")
def clinic_model(clinic):
    return fitted_clinic(clinic)


def test_a_saved_model_has_no_number_of_a_real_parent_or_a_real_first_row(clinic, clinic_model, tmp_path):
    visits = clinic["visits"].drop(columns="kind").sort_values("cost", ascending=False)
    histories = fitted(visits.assign(day=np.arange(600)), entity="person", order_by="day", candidates=6)
    for model, values in (clinic_model, clinic["people"]["income"]), (histories, visits["cost"]):
        model.save(tmp_path / "model.zip")
        with zipfile.ZipFile(tmp_path / "model.zip") as archive:
            saved = b"".join(map(archive.read, archive.namelist()))
        assert not [value for value in values.to_numpy() if value.tobytes() in saved]


def test_the_rows_of_a_childs_rare_categories_are_shared_out_among_the_common_ones(clinic, clinic_model):
    real, copy = (frames["visits"]["kind"].value_counts() for frames in (clinic, clinic_model.sample(scale=3)))
    assert copy["a"] / copy.sum() == pytest.approx(real["a"] / (real["a"] + real["b"]), abs=0.04)


def test_families_that_are_drawn_in_parts_keep_their_parents_on_any_number_of_threads(clinic_model, monkeypatch):
    monkeypatch.setattr(generator, "CANDIDATE_ROWS", 2000)
    monkeypatch.setattr(generator, "_MIN_PART_FAMILIES", 100)
    one, two = (deepcopy(clinic_model).set_params(n_jobs=count).sample(scale=2) for count in (1, 2))
    pd.testing.assert_frame_equal(one["visits"], two["visits"])
    visits = one["visits"].merge(one["people"], left_on="person", right_on="id")
    assert visits["person"].nunique() == 200 and (visits.groupby("person")["day"].diff().dropna() > 0).all()
    assert visits["cost"].corr(visits["income"], "spearman") > 0.3


@pytest.mark.parametrize(("is_within_family", "parts"), [(True, 3), (False, 1)])
def test_rows_that_could_repeat_a_unique_set_are_drawn_in_one_part(is_within_family, parts):
    families = Families(np.arange(90_000), np.tile([1, 2], 30_000), is_ordered=False)
    known = families.numbers if is_within_family else families.numbers % 100
    split = generator._split(families, 2, [generator._UniqueSet(known, [0], set())])
    assert len(split) == parts
    assert [rows.stop - rows.start for rows, _ in split] == [own.lengths.sum() for _, own in split]
    assert np.array_equal(np.concatenate([own.lengths for _, own in split]), families.lengths)


def test_an_analysis_holds_in_families_that_end_early_and_calibration_has_one_blas_thread(clinic, monkeypatch):
    threads, balance = set(), Calibration._balance

    def watched(*arguments):
        threads.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return balance(*arguments)

    monkeypatch.setattr(Calibration, "_balance", watched)
    with threadpool_limits(2, user_api="blas"), pytest.warns(UserWarning, match="are left out"):
        model = fitted_clinic(clinic, analyses=["log(cost) ~ kind"])
        copy = model.sample(scale=3)
    assert len(copy["visits"]) < 6 * len(copy["people"])
    assert np.abs(model.fitted_.model.estimates[0].errors(copy)).max() < 0.25
    assert threads == {1}


def test_a_query_that_counts_an_invented_column_is_calibrated(clinic):
    rows = clinic["visits"][["day", "cost"]].assign(ticket=[f"T{row:04}" if row % 5 else None for row in range(600)])
    query = {"sql": "select day > 9, count(ticket), avg(cost) from visits where cost < 500 group by all"}
    model = fitted(rows, candidates=6, columns={"ticket": {"kind": "id"}}, analyses=[query])
    assert np.abs(model.fitted_.model.estimates[0].errors({"visits": model.sample()})).max() < 0.25
