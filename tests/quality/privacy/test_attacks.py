"""Each attack succeeds on the leak that it is there for, and on no harmless copy."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import bad_copies
from tests.quality.simulated import assessed, checked, having, shoppers, visits

SOURCE, FRESH = shoppers(1500), shoppers(1500, seed=1)
RISKS = {"singling_out", "linkability", "inference"}


def readings(rows, seed=0, columns=8):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


def noisy(train):
    return bad_copies.noisy(train, np.random.default_rng(0))


@pytest.mark.parametrize("name", sorted(RISKS))
def test_a_risk_warns_of_rows_under_noise_and_blocks_once_its_limit_is_set(name):
    quality = assessed(readings(600), noisy)
    verdict, limited = checked(quality)[name], checked(quality, **{f"max_{name}": 0.3})[name]
    assert verdict.result == "warning" and verdict.figure > 0.5 and "95% interval" in verdict.summary
    assert limited.blocks


def test_the_moments_give_away_the_members_of_a_wide_table_though_no_row_of_the_copy_is_near_one():
    def with_its_moments(train):
        rng = np.random.default_rng(1)
        return pd.DataFrame(rng.multivariate_normal(train.mean(), train.cov(), 4000), columns=train.columns)

    source, fresh = (readings(400, seed, columns=30) for seed in (0, 1))
    verdicts = checked(assessed(source, with_its_moments))
    assert verdicts["moments"].result == "blocked" and verdicts["membership"].status != "failed"
    assert checked(assessed(source, lambda train: train))["moments"].result == "blocked"
    assert checked(assessed(source, fresh))["moments"].status == "passed"


def test_the_risks_find_a_leak_that_a_sample_of_a_long_copy_would_miss():
    def copy(train):
        return [*(readings(20_000, seed) for seed in range(1, 6)), noisy(train)]

    assert having("failed", checked(assessed(readings(300), copy))) >= RISKS


def test_inference_guesses_the_sensitive_columns_alone():
    def diagnosed(rows, seed):
        return rows.assign(diagnosis=np.random.default_rng(seed).choice(list("abcde"), len(rows)))

    source = diagnosed(readings(600), 0)
    leak = checked(assessed(source, noisy, sensitive=["diagnosis"]))["inference"]
    assert leak.status == "failed" and "'diagnosis'" in leak.summary
    kept_secret = assessed(source, lambda train: diagnosed(noisy(train), 1), sensitive=["diagnosis"])
    assert checked(kept_secret)["inference"].status == "passed"


@pytest.mark.parametrize(("holders", "status"), [(5, "passed"), (1, "failed")])
def test_a_category_is_looked_up_only_if_few_people_have_it_in_any_of_their_rows(holders, status):
    def with_fresh_rows(train):
        clerks = train.groupby("clerk")["patient"].nunique().loc[lambda patients: patients >= holders].index
        return visits(8000, seed=1, first=5000).assign(clerk=np.resize(clerks, 40_000))

    source = visits(3000).iloc[np.arange(60_000) // 4]
    source = source.assign(clerk=np.random.default_rng(0).integers(12_000 if holders > 1 else 60_000, size=60_000))
    quality = assessed(source, with_fresh_rows, entity="patient", columns={"clerk": {"kind": "category"}})
    assert checked(quality)["exact_values"].status == status


def test_a_general_pattern_is_no_leak_however_well_it_is_guessed():
    source, copy = (rows.assign(minor=rows["plan"] == "student") for rows in (SOURCE, FRESH))
    quality = assessed(source, copy, sensitive=["minor"])
    assert quality.lone.attacks["inference"][0].control > 0.95 and checked(quality)["inference"].status == "passed"


def test_one_column_of_real_values_in_new_rows_blocks_and_is_not_quoted():
    def copy(train):
        return visits(300, seed=1, first=1000).assign(
            age=train["age"].sample(1500, replace=True, random_state=0).values
        )

    source = visits(300)
    verdicts = checked(assessed(source, copy, entity="patient"))
    assert verdicts["exact_values"].blocks
    assert "'age'" in verdicts["exact_values"].summary and str(source["age"].iloc[-1]) not in str(verdicts)
    assert not having("failed", checked(assessed(source, visits(300, seed=1, first=1000), entity="patient")))


@pytest.mark.parametrize("rows", [60, 400])
def test_harmless_copies_fail_no_blocking_check_with_or_without_entities(rows):
    for seed in range(6):
        plain = assessed(shoppers(rows, seed), shoppers(5 * rows, 100 + seed))
        grouped = assessed(visits(rows, seed), visits(rows, 100 + seed, first=1000), entity="patient")
        verdicts = [verdict for quality in (plain, grouped) for verdict in checked(quality, undecided="send").values()]
        assert not any(verdict.blocks for verdict in verdicts)


def test_the_empty_rows_of_a_panel_are_hit_by_chance_and_do_not_block():
    def sales(cells, seed):
        city, month = np.divmod(cells, 60)
        sold = np.random.default_rng(seed).lognormal(size=len(cells))
        return pd.DataFrame(
            {"city": [f"c{one}" for one in city], "month": month, "sold": np.where(city < 6, np.nan, sold)}
        )

    rng = np.random.default_rng(0)
    source = sales(rng.permutation(2400), 1)
    verdict = checked(assessed(source, sales(rng.integers(2400, size=2400), 2)))["exact_copies"]
    assert verdict.status == "passed" and verdict.figure > 0.1 and "must be chance" in verdict.summary
    assert checked(assessed(source, lambda train: train))["exact_copies"].blocks


def test_a_row_that_one_entity_repeats_is_not_common():
    source = visits(100).assign(pulse=70, ward="a")
    copy = source.assign(patient=source["patient"].str.replace("P-0", "P-9"))
    assert checked(assessed(source, copy, entity="patient", holdout=0))["exact_copies"].blocks
