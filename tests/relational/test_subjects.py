"""Subjects are followed through every join, and found from the rows. All the databases are simulated."""

import numpy as np
import pandas as pd
import pytest

from tests.relational.test_databases import CHEAP
from tests.schema.test_entities import payroll
from tree_assets import DatabaseSynthesizer
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.holdout import is_held_out
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import DatabaseOptions

USERS, ORDERS, GUEST_ORDERS = 120, 720, 30


def table(**parents):
    keys = [{"columns": [column], "table": parent} for column, parent in parents.items()]
    return {"primary_key": ["id"], "foreign_keys": keys}


TABLES = {
    "users": table(),
    "buildings": table(),
    "addresses": table(building_id="buildings"),
    "parcels": table(address_id="addresses"),
    "products": table(),
    "orders": table(user_id="users", address_id="addresses", product_id="products"),
}


def words(count):
    return np.array([f"Mill {chr(65 + n % 26)}{chr(97 + n // 26)}" for n in range(count)])


def store():
    """Each order has an address row, in its buyer's building. Five guests have ordered too, with only an email."""
    rng, ids = np.random.default_rng(0), np.arange(ORDERS + GUEST_ORDERS)
    buyer, people = ids // 6, USERS + GUEST_ORDERS // 6
    orders = {
        "id": ids,
        "user_id": pd.Series(buyer, dtype="Int64").mask(buyer >= USERS),
        "address_id": ids,
        "product_id": rng.integers(0, 25, len(ids)),
        "email": [f"buyer{n}@mail.test" for n in buyer],
        "total": rng.uniform(5, 90, len(ids)).round(2),
    }
    frames = {
        "users": {"id": range(USERS), "age": rng.integers(18, 80, USERS)},
        "buildings": {"id": range(people), "floors": rng.integers(1, 9, people)},
        "addresses": {"id": ids, "building_id": buyer, "bell": words(people)[buyer]},
        "parcels": {"id": ids, "address_id": ids, "km": rng.uniform(1, 900, people).round(3)[buyer]},
        "products": {"id": range(25), "price": rng.uniform(5, 90, 25).round(2)},
        "orders": orders,
    }
    return {name: pd.DataFrame(columns) for name, columns in frames.items()}


def joins(frames, **options):
    return JoinIndex(describe(DatabaseOptions.parse(options), frames), frames)


def test_what_serves_one_subject_is_counted_and_held_out_with_them():
    real, buyer = joins(store(), tables=TABLES), np.arange(ORDERS + GUEST_ORDERS) // 6
    held_out = {name: is_held_out(real, name, 0.25, seed=0) for name in TABLES}
    assert held_out["users"].sum() == 30
    for name in ("orders", "addresses", "parcels"):
        assert pd.factorize(real.subjects(name))[0].tolist() == buyer.tolist()
        assert held_out[name][:ORDERS].tolist() == held_out["users"][buyer[:ORDERS]].tolist()
    assert held_out["buildings"][:USERS].tolist() == held_out["users"].tolist()
    assert len(set(real.subjects("products"))) == 25


def test_rows_that_a_few_subjects_share_count_as_no_more_than_those():
    frames = store()
    frames["orders"].loc[:11, "address_id"] = np.tile(np.arange(6), 2)
    frames["addresses"]["building_id"] = None
    assert len(set(joins(frames, tables=TABLES).subjects("addresses")[:6])) == 1


def test_a_catalogue_is_counted_by_its_owners_and_not_by_its_few_buyers():
    frames = store()
    frames["orders"]["address_id"] = np.random.default_rng(0).integers(0, ORDERS, len(frames["orders"]))
    subjects = pd.Series(joins(frames, tables=TABLES).subjects("addresses"))
    assert (subjects.groupby(frames["addresses"]["building_id"]).nunique() == 1).all()


def test_no_value_of_one_subject_reaches_the_copy_through_a_join():
    real = {name: frame for name, frame in store().items() if name != "buildings"}
    tables = {name: TABLES[name] for name in real} | {"addresses": table()}
    copy = DatabaseSynthesizer(tables=tables, **CHEAP).fit(real).sample()
    assert not copy["addresses"]["bell"].isin(real["addresses"]["bell"]).any()
    assert copy["parcels"]["km"].isin(real["parcels"]["km"]).mean() < 0.02


def test_a_row_about_two_subjects_keeps_no_category_of_the_second():
    rng = np.random.default_rng(0)
    sender, receiver = rng.integers(0, 60, (2, 900))
    payments = {"id": range(900), "sender": sender, "receiver": receiver, "kind": rng.choice(["gift", "rent"], 900)}
    payments |= {"from": words(120)[sender], "to": words(120)[60 + receiver]}
    real = {"users": store()["users"].head(60), "payments": pd.DataFrame(payments)}
    tables = {"users": table(), "payments": table(sender="users", receiver="users")}
    copy = DatabaseSynthesizer(tables=tables, **CHEAP).fit(real).sample()["payments"]
    assert not copy[["from", "to"]].isin(words(120)).any(axis=None) and set(copy["kind"]) == {"gift", "rent"}


@pytest.mark.parametrize("options", [{}, {"primary_key": ["id"]}])
def test_people_who_repeat_in_a_root_table_are_found(options):
    real = {"slips": payroll().reset_index(drop=True).rename_axis("id").reset_index()}
    assert 95 <= len(set(joins(real, tables={"slips": options}).subjects("slips"))) <= 100
    copy = DatabaseSynthesizer(tables={"slips": options}, **CHEAP).fit(real).sample()["slips"]
    assert not copy["salary"].isin(real["slips"]["salary"]).any() and copy["salary"].nunique() > 600
