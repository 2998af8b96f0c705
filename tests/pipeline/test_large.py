"""A source that is read and validated in batches. The limits are lowered, so that a small simulated table is large."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.databases import read_sql
from tests.workspace import customers
from tree_assets import read_table
from tree_assets.fake.keys import KeyForm
from tree_assets.frames import limits
from tree_assets.io import sql
from tree_assets.io.read import read_in_batches
from tree_assets.io.readers import delimited, parsing
from tree_assets.pipeline import task
from tree_assets.schema import large

ROWS = 3000


@pytest.fixture
def lowered(monkeypatch):
    def lower():
        for module, values in {
            limits: {"MAX_CELLS_AT_ONCE": 2000, "BATCH_CELLS": 6000},
            large: {"MIN_SAMPLE_ROWS": 300, "MAX_SAMPLE_ROWS": 300},
            delimited: {"CHUNK_CELLS": 1, "MIN_CHUNK_ROWS": 250},
            parsing: {"_SAMPLE_CELLS": 30},
            sql: {"ROWS_AT_ONCE": 500},
        }.items():
            for name, value in values.items():
                monkeypatch.setattr(module, name, value)

    return lower


def with_one(usual, odd):
    """A column whose type only one late cell gives away."""
    return pd.Series(usual, range(ROWS), dtype=object).mask(np.arange(ROWS) == 2345, odd)


def test_batches_of_a_csv_are_the_table_that_is_read_whole(tmp_path, lowered):
    counts, days = np.arange(ROWS) % 700, pd.date_range("2001-01-01", periods=ROWS).strftime("%d.%m.%Y")
    columns = {
        "gap": with_one(counts, None),
        "fraction": with_one(counts, 0.5),
        "thousands": with_one(counts, "1,234.5"),
        "code": with_one(counts, "00501"),
        "word": with_one(counts + 0.5, "many"),
        "flag": with_one(counts > 9, None),
        "day": with_one(days.to_numpy(), None),
        "spoilt": with_one(days.to_numpy(), "soon"),
        "rare": with_one(None, 7),
    }
    (path := tmp_path / "t.csv").write_text(pd.DataFrame(columns).to_csv(index=False) + "Total,,,,,,,,7\n")
    whole = read_table(path)
    lowered()
    assert len(list(read_in_batches(path))) > 3 and len(whole) == ROWS
    assert_frame_equal(read_table(path), whole)
    assert read_table(path).attrs == whole.attrs


def test_and_so_are_those_of_parquet_and_of_a_query(tmp_path, lowered, monkeypatch):
    frame = customers(ROWS).assign(n=with_one(1, None).astype("Int64"), late=with_one(None, "x").astype("str"))
    frame.astype({"late": "category"}).to_parquet(tmp_path / "t.parquet", row_group_size=700)
    monkeypatch.setenv("DB_URL", f"sqlite:///{tmp_path / 't.db'}")
    with closing(sqlite3.connect(tmp_path / "t.db")) as database:
        frame.to_sql("t", database, index=False)
    wholes = read_table(tmp_path / "t.parquet"), read_sql("select * from t", "DB_URL")
    lowered()
    assert (
        len(list(read_in_batches(tmp_path / "t.parquet")))
        == len(list(sql.query_batches("select * from t", "DB_URL")))
        == 3
    )
    assert_frame_equal(read_table(tmp_path / "t.parquet"), wholes[0])
    assert_frame_equal(read_sql("select * from t", "DB_URL"), wholes[1])


def people():
    rng = np.random.default_rng(0)
    keys = {"key": rng.choice(90_000, ROWS, replace=False) + 10_000, "shop_id": rng.permutation(ROWS) // 3}
    return customers(ROWS).assign(
        **keys, phone=[f"+47 {number}" for number in rng.integers(4_000_000, 4_099_999, ROWS)]
    )


def test_a_run_never_holds_the_source_and_copies_no_value_from_outside_its_sample(fresh, lowered, monkeypatch):
    lowered()
    monkeypatch.setattr(task, "read_frame", None)
    source = people().assign(age=lambda rows: rows["age"].mask(rows.index == 2999, 7))
    source["doc"] = [f'{{"ticket_id": "T{key}"}}' for key in source["key"]]
    columns = {"age": {"min": 18}, "key": {"unique": True}}
    result = fresh.with_rows(source).configure(predict=False, columns=columns, max_bad_rows=0.01, entity=[]).run()
    assert result.exit_code == 0, result.output
    assert "row 3000: 7" in result.output and "Every row was validated" in result.output
    copy = fresh.copy()
    assert len(copy) == ROWS - 1 and copy["shop_id"].value_counts().median() == 3
    assert not any(copy[name].isin(source[name]).any() for name in ("key", "shop_id", "phone", "doc"))
    assert copy["doc"].str.fullmatch(r'{"ticket_id": "T\d+"}').all()


def test_the_checks_see_rows_outside_the_sample(fresh, lowered, monkeypatch):
    lowered()
    source = people()
    fresh.with_rows(source.assign(key=source["key"].mask(source.index == 2999, source["key"][0])))
    result = fresh.configure(predict=False, columns={"key": {"unique": True}}).run()
    assert result.exit_code == 1 and "`key: unique` fails in 1 row (row 3000" in result.output

    fit = KeyForm.fit
    monkeypatch.setattr(
        KeyForm, "fit", lambda values, counting, fixed_width=False, others=(): fit(values, counting, fixed_width)
    )
    result = fresh.with_rows(source).configure(predict=False).run()
    assert result.exit_code == 1 and "identities" in result.output


def test_a_declared_entity_is_sampled_whole(lowered):
    lowered()
    rows = people()
    sample = pd.concat(own[mask] for own, mask in large.sample_masks([rows[:1000], rows[1000:]], ROWS, ["shop_id"]))
    assert 200 < len(sample) < 400 and set(sample["shop_id"].value_counts()) == {3}
