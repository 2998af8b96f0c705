"""Copies of simulated tables whose values have structure."""

import json
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from faker import Faker

from tests.workspace import SMALL_SYNTHESIZER
from tree_assets import DatabaseSynthesizer, Synthesizer, TreeAssetsError

SMALL = SMALL_SYNTHESIZER | {"candidates": 1, "n_jobs": 1}
RARE_KEY, AGENT, PASSWORD = "zuvokiq", "desk.agent@corp.test", "hunter2hunter2"


def simulated(rows=240):
    rng, faker = np.random.default_rng(0), Faker()
    faker.seed_instance(0)

    def block():
        if rng.random() < 0.5:
            return {"type": "heading", "value": faker.sentence()}
        return {"type": "image", "value": {"width": int(rng.integers(100, 900)), "alt": None}}

    def settings(row, plan):
        document = {"quota": int(rng.integers(10, 20) + 100 * (plan == "pro")), "version": 2}
        document |= {"owner": {"name": faker.name(), "email": faker.free_email()}, "password": PASSWORD}
        document |= {"theme": [None, "dark", "light"][rng.integers(3)]} if rng.random() < 0.7 else {}
        document |= {"seen_by": {faker.free_email(): bool(rng.integers(2)) for _ in range(rng.integers(3))}}
        return json.dumps(document | {"notify": {AGENT: True}} | ({RARE_KEY: 1} if row < 4 else {}))

    plans, starts = rng.choice(["free", "pro"], rows), rng.integers(0, 500, rows)
    titles = [faker.catch_phrase() for _ in range(rows)]
    return pd.DataFrame(
        {
            "plan": plans,
            "settings": [settings(row, plan) for row, plan in enumerate(plans)],
            "body": [[block() for _ in range(rng.integers(6))] for _ in range(rows)],
            "tags": ["{" + ",".join(rng.permutation(["eu", "vip", '"a b"'])[: rng.integers(4)]) + "}" for _ in plans],
            "seats": [f"[{start},{start + rng.integers(1, 9)})" for start in starts],
            "point": pd.array(
                [{"x": float(start), "on": bool(start % 2)} for start in starts],
                pd.ArrowDtype(pa.struct({"x": pa.float64(), "on": pa.bool_()})),
            ),
            "first": [faker.first_name() for _ in plans],
            "last": [faker.last_name() for _ in plans],
            "title": titles,
            "slug": [re.sub(r"[\s-]+", "-", re.sub(r"[^\w\s-]", "", title.lower())) for title in titles],
            "hash": [faker.sha256() for _ in plans],
            "avatar": [faker.url() if start % 3 else None for start in starts],
            "login": [f"u{row}" for row in range(rows)],
            "credits": starts,
        }
    )


TOLD = {
    "hash": {"value": "!"},
    "avatar": {"faker": "image_url"},
    "login": {"template": "{first|lower}{{{plan}}}", "unique": True},
    "credits": {"value": 0},
}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    real, path = simulated(), tmp_path_factory.mktemp("model") / "model.zip"
    Synthesizer(columns=TOLD, entity=[], **SMALL).fit(real).save(path)
    with zipfile.ZipFile(path) as archive:
        saved = archive.read("record.json").decode()
    return real, Synthesizer.load(path).sample(600), saved


def test_documents_keep_their_shape_and_their_relation_to_other_columns(fitted):
    real, copy, _ = fitted
    assert copy.dtypes.equals(real.dtypes)
    documents = copy["settings"].map(json.loads)
    assert {key for found in documents for key in found} == {
        *("quota", "version", "owner", "password", "theme", "seen_by", "notify")
    }
    assert all(found["version"] == 2 and list(found["owner"]) == ["name", "email"] for found in documents)
    themes = documents.map(lambda found: str(found.get("theme", "absent"))).value_counts(normalize=True)
    assert set(themes.index) == {"absent", "None", "dark", "light"} and 0.15 < themes["absent"] < 0.45
    assert (documents.map(lambda found: found["quota"] > 60) == (copy["plan"] == "pro")).mean() > 0.95
    keys = [key for found in documents for key in found["seen_by"]]
    assert len(keys) > 300 and all("@example." in key for key in keys)


def test_a_block_has_the_value_that_its_type_calls_for(fitted):
    blocks = [block for body in fitted[1]["body"] for block in body]
    assert {(block["type"], type(block["value"])) for block in blocks} == {("heading", str), ("image", dict)}
    assert all(100 <= block["value"]["width"] < 900 for block in blocks if block["type"] == "image")
    assert set(fitted[1]["body"].map(len)) == set(range(6))


def test_arrays_stay_sets_and_ranges_stay_in_order(fitted):
    _, copy, _ = fitted
    tags = [text[1:-1].split(",") for text in copy["tags"]]
    assert {tag for found in tags for tag in found} == {"", "eu", "vip", '"a b"'}
    assert all(len(found) == len(set(found)) for found in tags)
    bounds = copy["seats"].str.extract(r"^\[(\d+),(\d+)\)$").astype(int)
    assert (bounds[0] < bounds[1]).all() and (bounds[1] - bounds[0]).median() < 20


def test_nothing_personal_secret_or_rare_leaves_a_document(fitted):
    real, copy, saved = fitted
    documents = real["settings"].map(json.loads)
    private = [RARE_KEY, AGENT, PASSWORD, *(text for found in documents for text in found["owner"].values())]
    private += [key for found in documents for key in found["seen_by"]]
    published = copy.to_csv() + saved
    assert not [text for text in private if text in published]


def test_columns_hold_what_they_are_told_or_are_built_from(fitted):
    _, copy, _ = fitted
    assert set(copy["hash"]) == {"!"} and set(copy["credits"]) == {0}
    assert copy["avatar"].dropna().str.match("https://").all() and 0.2 < copy["avatar"].isna().mean() < 0.5
    assert copy["login"].is_unique
    assert (
        copy["login"].str.replace(r"-\d+$", "", regex=True).equals(copy["first"].str.lower() + "{" + copy["plan"] + "}")
    )
    assert all(
        re.sub(r"\W", "", slug).startswith(re.sub(r"\W", "", title.lower()))
        for slug, title in copy[["slug", "title"]].to_numpy()
    )
    assert copy["slug"].str.fullmatch(r"[a-z0-9-]+").all()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"login": {"template": "{first.__class__}"}}, "'first.__class__' is not a column"),
        ({"login": {"template": "{first!r}"}}, "is not a column"),
        ({"login": {"template": "{hash}"}, "hash": {"template": "{login}"}}, "leads back"),
        ({"login": {"faker": "seed_instance"}}, "no provider"),
        ({"login": {"faker": "__class__"}}, "no provider"),
        ({"login": {"faker": "pydict"}}, "no single text"),
        ({"login": {"value": "x", "unique": True}}, "cannot have one `value`"),
        ({"login": {"value": "x", "faker": "name"}}, "cannot have `faker` too"),
        ({"credits": {"value": "many"}}, "cannot hold what its `value` gives"),
        ({"login.part": {"kind": "name"}}, "'login.part' is not a column"),
    ],
)
def test_a_mistake_is_refused_before_the_fit(columns, message):
    rows = pd.DataFrame(
        {"first": ["Ann", "Bob"] * 10, "login": map("u{}".format, range(20)), "hash": "x", "credits": 1}
    )
    with pytest.raises(TreeAssetsError, match=message):
        Synthesizer(columns=columns).fit(rows)


def test_a_key_that_one_subject_repeats_is_rare_in_histories_and_in_databases():
    rng, owners = np.random.default_rng(0), np.repeat(np.arange(40), 6)
    payloads = [json.dumps({"ms": int(rng.integers(900))} | ({RARE_KEY: 1} if owner < 2 else {})) for owner in owners]
    events = pd.DataFrame({"user_id": owners, "payload": payloads})
    users = pd.DataFrame({"id": range(40), "email": [f"p{n}@corp.test" for n in range(40)]})
    tables = {
        "users": {"primary_key": "id", "columns": {"email": {"template": "user{id}@example.com"}}},
        "events": {"foreign_keys": [{"columns": "user_id", "table": "users"}]},
    }
    copy = DatabaseSynthesizer(tables=tables, **SMALL).fit({"users": users, "events": events}).sample()
    assert copy["users"]["email"].tolist() == [f"user{key}@example.com" for key in copy["users"]["id"]]
    histories = Synthesizer(entity="user_id", **SMALL).fit(events).sample()
    inside = pd.DataFrame(
        {
            "payload": [
                json.dumps(json.loads(p) | {"email": users["email"][n]}) for p, n in zip(payloads, owners, strict=True)
            ]
        }
    )
    for rows in (copy["events"], histories, Synthesizer(**SMALL).fit(inside).sample()):
        assert {key for text in rows["payload"] for key in json.loads(text)} - {"email"} == {"ms"}
