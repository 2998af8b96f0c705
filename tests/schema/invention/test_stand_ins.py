"""Email addresses, phone numbers, secrets and full names are invented wherever they stand. All tables are simulated."""

import io
import json
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.copies import QUICK, copy_of, fitted
from tree_assets import DatabaseSynthesizer, Synthesizer
from tree_assets.schema.kinds.avoidance import RealValues
from tree_assets.schema.kinds.recognition import are_full_names
from tree_assets.schema.kinds.sensitive import sensitive_spans
from tree_assets.schema.options import TableOptions
from tree_assets.schema.stand_ins import StandIns
from tree_assets.schema.table import infer_schema

ROWS = 600
EMAILS = [f"{name}@zorkworks.com" for name in ("quill", "brindle", "vesper")]
PHONES = ["555-201-3344", "555-781-9022", "555-460-1178"]
DOCTORS = ["Dr. Mary Okonkwo", "Dr. James Vantongeren", "Unassigned"]
HASH = "$2b$12$" + "Kq7vXw1pLm" * 5 + "abc"
REAL = ["zorkworks", *PHONES, "5557781234", "Okonkwo", "Vantongeren", "Kq7vXw1pLm", "hunter2"]


def saved_text(model, folder):
    model.save(folder / "model.zip")
    with zipfile.ZipFile(folder / "model.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    frames = [pd.read_parquet(io.BytesIO(data)).to_csv() for name, data in files.items() if name.endswith("parquet")]
    return "".join(frames) + files["record.json"].decode()


def leaks(text):
    return [value for value in REAL if value in text or value.encode().hex() in text]


@pytest.fixture(scope="module")
def tickets():
    rng = np.random.default_rng(0)
    agent, other = rng.choice(3, ROWS, p=[0.6, 0.3, 0.1]), rng.integers(3, size=(6, ROWS))
    return pd.DataFrame(
        {
            "agent": pd.Categorical.from_codes(agent, EMAILS, ordered=True),
            "minutes": 100 * agent + rng.integers(1, 30, ROWS),
            "channel": np.where(rng.random(ROWS) < 0.1, EMAILS[0], rng.choice(list("abcdefghijkl"), ROWS)),
            "action": [f"call {PHONES[i]}" for i in other[0]],
            "meta": [{"cc": [EMAILS[i]], "level": 1} for i in other[1]],
            "copied": pd.arrays.ArrowExtensionArray(pa.array([[EMAILS[i]] for i in other[2]])),
            "header": [f"to: {EMAILS[i]}".encode() for i in other[3]],
            "doctor": np.take(DOCTORS, other[4]),
            "desk_phone": 5557781234 + 1111 * other[5],
        }
    )


@pytest.fixture(scope="module")
def model(tickets):
    columns = {name: {"kind": "category"} for name in ("agent", "desk_phone", "meta", "copied")}
    return fitted(tickets, target="doctor", columns=columns, rules=[f'if agent == "{EMAILS[2]}" then minutes > 200'])


def test_categories_keep_their_distribution_and_relations_without_their_real_values(tickets, model, tmp_path):
    copy = model.sample(1500)
    assert not leaks(copy.to_csv()) and not leaks(saved_text(model, tmp_path))
    assert copy.dtypes.astype(str).equals(tickets.dtypes.astype(str))
    by_agent = copy.groupby("agent", observed=True)["minutes"]
    assert (by_agent.size() / 1500).tolist() == pytest.approx([0.6, 0.3, 0.1], abs=0.05)
    assert (by_agent.median() // 100).tolist() == [0, 1, 2] and by_agent.min().iloc[2] > 200
    stand_ins = list(copy["agent"].cat.categories)
    assert {cell["cc"][0] for cell in copy["meta"]} == {cell[0] for cell in copy["copied"]} == set(stand_ins)
    assert set(copy["channel"]) == {*"abcdefghijkl", stand_ins[0]}
    assert copy["action"].str.fullmatch(r"call \d{3}-\d{3}-\d{4}").all() and copy["action"].nunique() == 3
    assert copy["doctor"].str.fullmatch(r"Dr\. \w+ \w+|Unassigned").all() and copy["doctor"].nunique() == 3


def test_given_and_balance_name_the_real_values(model):
    assert (model.sample(50, given={"agent": EMAILS[2]})["minutes"] > 200).all()
    copy = model.sample(100, balance={"agent": {EMAILS[1]: 0.8, EMAILS[2]: 0.2}})
    assert copy["agent"].value_counts(sort=False).tolist() == [0, 80, 20]


def test_imputed_rows_get_real_values_or_none(tickets, model, tmp_path):
    holed = tickets.assign(agent=tickets["agent"].mask(tickets.index < 50), doctor=tickets["doctor"].shift())
    filled = model.impute(holed, point=True)
    assert (filled["agent"].astype(str) == tickets["agent"].astype(str)).mean() > 0.98 and filled["doctor"][
        0
    ] in DOCTORS
    pd.testing.assert_frame_equal(filled[50:], holed[50:])
    model.save(tmp_path / "model.zip")
    pd.testing.assert_frame_equal(Synthesizer.load(tmp_path / "model.zip").impute(holed), holed)


@pytest.mark.parametrize(
    ("name", "values", "count"),
    [
        ("account_manager", ["Jane Doe", "nobody"], 1),
        ("seen", ["Smith, John", "Jones, Mary"], 2),
        ("customer_marital", ["Never Married", "Long Term"], 0),
        ("account_name", ["Petty Cash", "Sales Tax"], 0),
        ("state", ["North Carolina", "West Virginia"], 0),
    ],
)
def test_only_plain_names_get_stand_ins(name, values, count):
    assert are_full_names(name, pd.Series(values)).sum() == count


@pytest.mark.parametrize("months", [1, 6])
def test_a_category_that_mentions_a_person_gets_a_stand_in(months):
    people = {
        "name": ["Zorblat Quux", *(f"Pa{'b' * n}a Quill" for n in range(29)), *["Not Given"] * 10],
        "username": [f"zq_{n:04}" for n in range(40)],
        "address": [f"{n + 10} Vesper Close" for n in range(40)],
    }
    mentions = ["ZORBLAT QUUX & band", '{"by": "zq_0007"}', "left at 12 vesper close.", "Not Given", "front desk"]
    rows = pd.DataFrame(people).assign(source=mentions * 8).loc[np.arange(40).repeat(months)]
    rows["header"] = [f"from: {text}".encode() for text in rows["source"]]
    kinds = {name: {"kind": name if name in people else "category"} for name in rows}
    tables = {"": (infer_schema(rows, TableOptions.parse({"columns": kinds, "entity": []})).kept, rows)}
    stand_ins = StandIns.fit(tables, [], RealValues(tables.values))
    swapped = stand_ins.in_rows(rows)
    forms = [r"[A-Z]+ [A-Z]+ & band", r'{"by": "[a-z]+\.[a-z]+"}', r"left at 1 \w+ \w+ Street\.", *mentions[3:]]
    assert all(re.fullmatch(form, text) for form, text in zip(forms, swapped["source"].unique(), strict=True))
    assert not swapped["source"].str.contains("ZORBLAT|zq_|vesper").any()
    assert swapped["header"].tolist() == [f"from: {text}".encode() for text in swapped["source"]]


def test_listed_values_are_the_users_to_publish(tickets):
    assert set(copy_of(tickets[["agent", "minutes"]], columns={"agent": {"values": EMAILS}})["agent"]) == set(EMAILS)


def test_a_shared_token_gets_a_stand_in_of_its_form_unless_it_is_public():
    real, public = "1fe3bc86-1a99-4926-bd02-a25e1ed8437b", "1e6b2019aaab0c873d17a89447b5ebc2"
    frame = pd.DataFrame({"release": [real, public, "none"] * 20})
    tables = {"": (infer_schema(frame).kept, frame)}
    [(swapped, stand_in)] = StandIns.fit(tables, [], RealValues(tables.values), [public]).values.items()
    assert swapped == real != stand_in and re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", stand_in)


def test_a_secret_is_never_modelled_and_no_key_keeps_a_shared_part(tmp_path):
    numbers = np.arange(ROWS)
    source = pd.DataFrame(
        {
            "digest": [HASH] * ROWS,
            "salted": [f"pbkdf2_sha256$600000$Salt{number:04}${'aB3' * 9}" for number in numbers],
            "password": [f"hunter2{number % 7}" for number in numbers],
            "line_id": [f"{PHONES[0]}/{number}" for number in numbers],
            "mailbox_id": [f"box{number}@zorkworks.com" for number in numbers],
            "phone": [f"{PHONES[1]} x{1000 + 7 * number}" for number in numbers],
        }
    )
    model = fitted(source, columns={"password": {"kind": "category"}, "mailbox_id": {"kind": "id"}}, entity=[])
    copy = model.sample()
    assert not leaks(copy.to_csv()) and not leaks(saved_text(model, tmp_path))
    assert copy["salted"].str.fullmatch(r"pbkdf2_sha256\$600000\$\w{8}\$\w{27}").all()
    assert copy["digest"].str.fullmatch(r"\$2b\$12\$\w{53}").all() and copy["password"].str.fullmatch(r"\w{8}").all()
    assert copy["mailbox_id"].is_unique and copy["mailbox_id"].str.endswith("@example.com").all()


def test_a_value_has_one_stand_in_in_all_tables(tmp_path):
    rng = np.random.default_rng(0)
    owner = rng.integers(3, size=200)
    frames = {
        "customers": pd.DataFrame({"id": range(200), "contact": [f"dial {PHONES[i]}" for i in owner]}),
        "calls": pd.DataFrame({"customer_id": rng.integers(200, size=ROWS)}),
    }
    frames["calls"]["details"] = [json.dumps({"from": PHONES[i]}) for i in owner[frames["calls"]["customer_id"]]]
    keys = {
        "customers": {"primary_key": "id"},
        "calls": {
            "foreign_keys": {"columns": "customer_id", "table": "customers"},
            "columns": {"details": {"kind": "category"}},
        },
    }
    model = DatabaseSynthesizer(tables=keys, **QUICK, n_jobs=1).fit(frames)
    copy = model.sample()
    joined = copy["calls"].merge(copy["customers"], left_on="customer_id", right_on="id")
    assert not leaks(joined.to_csv()) and not leaks(saved_text(model, tmp_path))
    assert (sensitive_spans(joined["details"]) == sensitive_spans(joined["contact"])).mean() > 0.9
