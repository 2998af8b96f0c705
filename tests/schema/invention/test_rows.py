"""The invented values of a row agree with each other, and with the modelled ones. All the tables are simulated."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from faker import Faker

from tests.copies import copy_of, fitted
from tree_assets import Synthesizer
from tree_assets.fake.locales import name_lists, script_of
from tree_assets.fake.words import romanized

ROWS = 400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def people(locale="en_US", rows=ROWS, full="{first} {last}"):
    fake, records = Faker(locale), []
    fake.seed_instance(0)
    for number in range(rows):
        sex = fake.random_element(["female", "male"])
        first, last = getattr(fake, f"first_name_{sex}")(), getattr(fake, f"last_name_{sex}")()
        email = f"{romanized(first)}.{romanized(last)}{number}@mail.test"
        records.append([sex, first, last, full.format(first=first, last=last), email, fake.street_address()])
    return pd.DataFrame(records, columns=["sex", "first_name", "last_name", "full_name", "email", "address"])


@pytest.mark.parametrize(
    ("locale", "full"),
    [
        ("en_US", "{first} {last}"),
        ("de_DE", "{last}, {first}"),
        ("el_GR", "{first} {last}"),
        ("zh_CN", "{last}{first}"),
    ],
)
def test_a_row_describes_one_person_in_the_script_of_the_source(locale, full):
    source = people(locale, full=full)
    copy = copy_of(source)
    for row in copy.itertuples():
        assert row.full_name == full.format(first=row.first_name, last=row.last_name)
        assert row.email.isascii() and row.email.startswith(f"{romanized(row.first_name)}.{romanized(row.last_name)}")
    for name in source.columns[1:]:
        assert script_of(copy[name]) == script_of(source[name])
        assert name in ("first_name", "last_name") or set(copy[name]).isdisjoint(source[name])


def test_names_and_streets_are_of_the_country_and_first_names_of_the_sex():
    copy, german = copy_of(people("de_DE")), name_lists("de_DE")
    assert copy["first_name"][copy["sex"] == "female"].isin(german.female_first).all()
    assert copy["first_name"][copy["sex"] == "male"].isin(german.male_first).all()
    assert copy["address"].str.contains(r"(?i)(?:straße|str\.|weg|platz|allee|gasse|ring) \d").all()


def test_two_people_in_a_row_are_two():
    source = people(rows=2 * ROWS)
    copy = copy_of(source[:ROWS][["full_name", "email"]].assign(manager_name=source["full_name"][ROWS:].array))
    assert (copy["full_name"] != copy["manager_name"]).all()


def test_a_customer_keeps_their_name_on_every_order_in_every_batch(rng):
    customer = rng.integers(0, 100, ROWS)
    source = people(rows=100).iloc[customer].reset_index(drop=True).assign(customer_id=customer + 1)
    copy = copy_of(source.assign(email=source["email"].mask(customer < 10)).drop(columns="sex"), 9000)
    assert copy.groupby("customer_id").nunique().max(axis=None) == 1
    assert copy["customer_id"].nunique() == pytest.approx(9000 / 4, rel=0.1)


def test_usernames_are_invented_and_are_not_saved(rng, tmp_path):
    names = people(rows=40)["email"].str.replace(r"\d*@.*", "", regex=True)
    user = rng.integers(0, 40, 1500)
    model = fitted(pd.DataFrame({"who": names[user].array, "diagnosis": np.array(["flu", "gout"])[user % 2]}))
    copy = model.sample()["who"]
    assert copy.str.fullmatch(r"[a-z]+\.[a-z]+").all() and copy.nunique() == 40 and set(copy).isdisjoint(names)
    model.save(tmp_path / "model.zip")
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    assert not [name for name in names if name.encode() in saved]


def test_any_column_that_is_one_to_one_with_the_entity_is_invented():
    source = pd.DataFrame({"patient_id": np.arange(300) // 10, "bed": [f"east {n // 10}" for n in range(300)]})
    copy = copy_of(source)
    assert set(copy["bed"]).isdisjoint(source["bed"]) and len(copy.drop_duplicates()) == copy["bed"].nunique() == 30


@pytest.mark.parametrize("as_text", [True, False])
def test_a_zip_code_is_in_the_range_of_its_state(rng, tmp_path, as_text):
    ranges = pd.DataFrame({"MA": [1001, 2791], "RI": [2801, 2940], "CA": [90001, 96162]}, ["low", "high"]).T
    state = rng.choice(ranges.index, ROWS)
    codes = pd.Series(rng.integers(ranges["low"][state], ranges["high"][state]))
    source = pd.DataFrame({"state": state, "zip": codes.astype(str).str.zfill(5) if as_text else codes})
    fitted(source).save(tmp_path / "model.zip")
    copy = Synthesizer.load(tmp_path / "model.zip").sample()
    bounds = ranges.loc[copy["state"]].set_axis(copy.index)
    assert copy["zip"].astype(int).between(bounds["low"], bounds["high"]).all() and copy["zip"].nunique() > ROWS / 2
    assert copy["zip"].dtype == source["zip"].dtype and (not as_text or copy["zip"].str.fullmatch(r"\d{5}").all())


def test_a_key_is_one_to_one_with_its_title(rng):
    position = rng.integers(0, 60, 1500)
    source = pd.DataFrame({"post_id": 500 + position, "title": [f"grade {n} clerk" for n in position]})
    copy = copy_of(source)
    assert len(copy.drop_duplicates()) == copy["post_id"].nunique() == copy["title"].nunique() > 50
    assert set(copy["title"]) <= set(source["title"]) and set(copy["post_id"]).isdisjoint(source["post_id"])


def test_a_key_stays_one_to_one_with_titles_that_are_invented(rng):
    position = np.where(rng.random(ROWS) < 0.6, rng.integers(0, 5, ROWS), rng.integers(5, 900, ROWS))
    copy = copy_of(pd.DataFrame({"post_id": 500 + position, "title": [f"grade {n} clerk" for n in position]}))
    assert len(copy.drop_duplicates()) == copy["post_id"].nunique() == copy["title"].nunique() > 20


def test_the_names_of_airlines_are_not_those_of_people():
    names = [f"{name} Airlines Inc." for name in people(rows=16)["last_name"]]
    copy = copy_of(pd.DataFrame({"name": names}))["name"]
    assert copy.str.fullmatch(r"\w+ Airlines Inc\.").all() and copy.is_unique and set(copy).isdisjoint(names)


def test_common_job_titles_are_kept_and_rare_ones_invented(rng):
    rare = [f"keeper of {''.join(letters)}" for letters in rng.choice(list("abcdefg"), (ROWS, 6))]
    titles = pd.Series(np.where(rng.random(ROWS) < 0.3, rng.choice(["nurse", "teacher"], ROWS), rare))
    copy = copy_of(pd.DataFrame({"job_title": titles.mask(titles.index < 20)}), 2000)["job_title"]
    assert copy.isin(["nurse", "teacher"]).mean() == pytest.approx(0.3, abs=0.06) and copy.hasnans
    assert set(copy).isdisjoint(rare) and copy.nunique() > 100 and not copy.str.contains(r"\d|\(rare").any()


def test_usernames_get_no_dot_where_the_real_ones_have_none():
    names = people(rows=60)["email"].str.replace(r"@.*|\W", "", regex=True)
    copy = copy_of(pd.DataFrame({"username": names, "age": np.arange(60)}))
    assert copy["username"].str.fullmatch(r"[a-z]+_[a-z]+").all()
