"""The sample of a large database, on simulated forums whose keys lead from one subject to another."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tree_assets.core.seeds import stream
from tree_assets.frames import limits
from tree_assets.frames.categorical import key_hashes, repeating_rows
from tree_assets.relational.source import sample
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.keys import ORPHAN, repeats
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.relational.source.stored_joins import StoredJoins

USERS = 2000
WALK_IN = stream(0, "sample", "users").random(USERS, np.float32).argmin()  # The lowest lot would be in any sample.


def key(columns, table):
    return {"columns": columns, "table": table}


TABLES = {
    "users": {"primary_key": "id", "foreign_keys": [key("referrer", "users"), key("home", "addresses")]},
    "addresses": {"primary_key": "id"},
    "posts": {"primary_key": ["forum", "id"], "foreign_keys": [key("author", "users")]},
    "replies": {"foreign_keys": [key(["forum", "post"], "posts"), key(["forum", "quoted"], "posts")]},
    "messages": {"foreign_keys": [key("sender", "users"), key("recipient", "users")]},
    "visits": {"foreign_keys": [key("user", "users")]},
    "bans": {"foreign_keys": [key("user", "users")]},
    "likes": {
        "foreign_keys": [
            key("user", "users"),
            {"columns": "target", "type_column": "type", "tables": {"user": "users", "address": "addresses"}},
        ]
    },
}


def forum(seed):
    rng, users = np.random.default_rng(seed), np.arange(USERS)
    referrers = pd.Series((users * rng.random(USERS)).astype(int), dtype="Int64").mask(users % 3 == 0)
    authors = rng.integers(USERS, size=3000)
    posts = pd.DataFrame({"forum": rng.integers(300, size=3000), "id": np.arange(3000), "author": authors})
    replied = posts.sample(5000, replace=True, random_state=seed)
    quoted = posts.groupby("forum")["id"].first()[replied["forum"]].to_numpy()
    senders = rng.integers(USERS + 20, size=6000)
    targets = {"target": rng.integers(USERS, size=3000).astype(str), "type": rng.choice(["user", "address"], 3000)}
    return {
        "users": pd.DataFrame({"id": users, "referrer": referrers, "home": rng.permutation(USERS)}),
        "addresses": pd.DataFrame({"id": users}),
        "posts": posts,
        "replies": pd.DataFrame({"forum": replied["forum"].array, "post": replied["id"].array, "quoted": quoted}),
        "messages": pd.DataFrame({"sender": senders, "recipient": (senders + rng.integers(1, 9, 6000)) % USERS}),
        "visits": pd.DataFrame({"user": np.r_[users, [WALK_IN] * 10_000]}),
        "bans": pd.DataFrame({"user": rng.choice(np.delete(users, WALK_IN), 60, replace=False)}),
        "likes": pd.DataFrame({"user": rng.integers(USERS, size=3000), **targets}),
    }


def in_batches(frame):
    starts = range(0, len(frame), 1700)
    return lambda columns: (frame[columns or list(frame)][at : at + 1700].reset_index(drop=True) for at in starts)


@pytest.mark.parametrize("seed", range(3))
def test_it_has_whole_subjects_and_joins_as_the_source_does(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DATABASE_SAMPLE_CELLS", 9000)
    monkeypatch.setattr(sample, "MIN_ROOTS", 100)
    frames = forum(seed)
    database = describe(DatabaseOptions.parse({"subject": "users", "tables": TABLES}), frames)
    whole, sizes = JoinIndex(database, frames), {name: len(frame) for name, frame in frames.items()}
    stored = StoredJoins(replace(database, sizes=sizes), {n: in_batches(f) for n, f in frames.items()}, tmp_path)
    assert all(np.array_equal(stored.parents(key), whole.parents(key)) for key in database.foreign_keys)
    assert all(stored.owner(name) == whole.owner(name) for name in frames)

    widths = {name: frame.shape[1] for name, frame in frames.items()}
    assert all(mask.all() for mask in sample.choose_sample(stored, widths).masks.values())  # It is worth holding.
    monkeypatch.setattr(limits, "MAX_CELLS_AT_ONCE", 20_000)
    choice = sample.choose_sample(stored, widths)
    cut = {key.columns[-1] for key in choice.cut_keys}
    assert "referrer" in cut and len(cut & {"sender", "recipient", "home"}) == 1
    taken, rows = sample.read_sample(stored, choice.masks)
    joins = JoinIndex(database, taken)
    assert 100 < len(taken["users"]) < 500 and WALK_IN not in rows["users"]
    assert sum(frame.size for frame in taken.values()) <= 9000 / 0.8
    for foreign in database.foreign_keys:
        real, parents = whole.parents(foreign)[rows[foreign.child]], joins.parents(foreign)
        assert np.array_equal(parents == ORPHAN, real == ORPHAN) and np.array_equal(parents >= 0, real >= 0)
        is_inside = np.isin(real, rows[foreign.parent])
        assert np.array_equal(rows[foreign.parent][parents[is_inside]], real[is_inside])
        if foreign == whole.owner(foreign.child):
            assert np.array_equal(joins.counts(foreign), whole.counts(foreign)[rows[foreign.parent]])
    assert taken["users"]["home"].equals(frames["users"]["home"][rows["users"]].reset_index(drop=True))
    assert (taken["messages"]["sender"] != taken["messages"]["recipient"]).all()
    assert (taken["users"]["referrer"] < taken["users"]["id"])[1:].all()
    share = len(taken["bans"]) / len(taken["users"]) * choice.family_shares["bans"]
    assert len(taken["bans"]) >= sample.MIN_FAMILIES and share == pytest.approx(60 / USERS)


def test_keys_are_equal_by_their_text_and_repeat_across_batches():
    spellings = [[0, -7, 10**18, None], [0.0, -7.0, 1e18, None], ["0", "-7", str(10**18), None]]
    hashes = [key_hashes(pd.DataFrame({"key": pd.array(cells)}), ["key"]).tolist() for cells in spellings]
    assert hashes[0] == hashes[1] == hashes[2] and len(set(hashes[0])) == 4
    assert key_hashes(pd.DataFrame({"key": [0, -7]}), ["key"]).tolist() == hashes[0][:2]
    assert key_hashes(pd.DataFrame({"key": ["07"]}), ["key"]) != key_hashes(pd.DataFrame({"key": [7]}), ["key"])
    frame = forum(0)["users"].assign(half=lambda rows: rows["id"] % 2)
    columns, read = ["referrer", "half"], in_batches(frame)
    found = repeating_rows(lambda: (key_hashes(batch, columns) for batch in read(columns)))
    assert np.array_equal(found, np.flatnonzero(repeats(frame, columns)))
