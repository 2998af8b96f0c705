"""What a copy lacks says nothing of who is in the source, though no invented person is a real one."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from tests.copies import QUICK, copy_of
from tree_assets import DatabaseSynthesizer
from tree_assets.fake.locales import name_lists
from tree_assets.fake.people import EITHER
from tree_assets.schema.large import avoiding_all
from tree_assets.schema.table import infer_schema

ENGLISH = name_lists("en_US")
FIRST, LAST = sorted(ENGLISH.male_first | ENGLISH.female_first), sorted(ENGLISH.male_last)


def simulated_people(rows, last=LAST, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"first_name": rng.choice(FIRST, rows), "last_name": rng.choice(last, rows)})


def full_names(frame):
    return set(frame["first_name"] + " " + frame["last_name"])


def all_invented(people):
    groups = np.arange(people.capacity)
    first, last = people.names(groups, 0, 0, np.full(len(groups), EITHER))
    return set(first + " " + last)


def test_a_surname_appears_whether_or_not_a_real_person_has_it():
    source = simulated_people(5000, LAST[::2])
    copy = copy_of(source, 20_000)
    assert copy["last_name"].isin(source["last_name"]).mean() == pytest.approx(0.5, abs=0.02)
    assert full_names(copy).isdisjoint(full_names(source))


def test_far_more_pairs_are_barred_than_are_real_and_which_is_a_secret():
    source = simulated_people(300)
    barred = [infer_schema(source.assign(age=age)).people.barred for age in (30, 31)]
    bits = [np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8)) for text in barred]
    assert bits[0].mean() > 0.48 and (bits[0] != bits[1]).mean() > 0.4


def test_a_source_that_has_every_pair_gets_blended_surnames():
    lists = name_lists("ar_SA")
    pairs = list(product(sorted(lists.male_first | lists.female_first), sorted(lists.male_last)))
    source = pd.DataFrame(pairs, columns=["first_name", "last_name"])
    invented = all_invented(infer_schema(source).people)
    assert len(invented) > 2000 and invented.isdisjoint(full_names(source))


def test_names_outside_the_sample_of_a_large_table_are_avoided():
    source = simulated_people(4000)
    schema = avoiding_all(
        infer_schema(source[:200]), source[:200], lambda name: [source[name][:900], source[name][900:]]
    )
    assert all_invented(schema.people).isdisjoint(full_names(source))


@pytest.mark.filterwarnings("ignore:Table .* is too small")
def test_names_and_phrases_of_other_tables_are_avoided():
    from faker.providers.job.en_US import Provider

    customers = simulated_people(3000).assign(job=np.resize(Provider.jobs[::2], 3000))
    staff = pd.DataFrame({"full_name": sorted(full_names(simulated_people(15, seed=1))), "job": Provider.jobs[1:30:2]})
    tables = {"customers": {"columns": {"job": {"kind": "text"}}}}
    model = DatabaseSynthesizer(tables=tables, **QUICK, n_jobs=1).fit({"customers": customers, "staff": staff})
    assert set(model.sample()["staff"]["job"]).isdisjoint(customers["job"])
    assert all_invented(model.fitted_.model.tables["staff"].schema.people).isdisjoint(full_names(customers))
