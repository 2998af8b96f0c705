"""Keys, dates and amounts, as spreadsheets and other programs spell them. The tables are simulated."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from deltalake import convert_to_deltalake

from tree_assets import Synthesizer, read_table
from tree_assets.frames.columns import NOTES
from tree_assets.io.databases.location import Location
from tree_assets.io.databases.snapshot import snapshot

CHEAP = {"timesteps": 2, "candidates": 1, "components": 2, "n_jobs": 1}


@pytest.fixture
def reading(tmp_path):
    def read_column(name, texts, **options):
        pd.DataFrame({"n": range(len(texts)), name: texts}).to_csv(tmp_path / "t.csv", index=False)
        return read_table(tmp_path / "t.csv", columns={name: options})

    return read_column


@pytest.mark.parametrize(
    ("name", "common", "rare", "options"),
    [
        ("basket", "ab", "AB", {"kind": "id"}),
        ("genotype", "AA", "aa", {"kind": "category"}),
        ("basket_id", "ab", "AB", {}),
        ("promo_code", "SALE", "sale", {}),
        ("basket", "q7z", "Q7Z", {}),
        ("basket", "aBcd", "AbCd", {}),
    ],
)
def test_keys_and_codes_that_differ_in_letter_case_stay_apart(reading, name, common, rare, options):
    texts = [common] * 12 + [rare] + ["other"] * 12
    assert reading(name, texts, **options)[name].tolist() == texts


def test_a_typo_is_corrected_with_a_note_but_never_in_a_database(reading, tmp_path):
    texts = ["Lyon"] * 12 + ["lyon"] + ["Nice"] * 12
    frame = reading("town", texts)
    assert set(frame["town"]) == {"Lyon", "Nice"} and "letter case" in frame.attrs[NOTES][0]
    with snapshot(Location(tmp_path)) as (_, read):
        assert read("t", {}, [])[0]["town"].tolist() == texts


@pytest.mark.parametrize("is_delta", [False, True])
def test_sparks_timestamps_keep_their_century(tmp_path, is_delta):
    times = [datetime(1, 1, 1), datetime(2024, 5, 6, 7, 8, 9, 10), datetime(9999, 12, 31)]
    table = pa.table({"until": times})
    pyarrow.parquet.write_table(table, tmp_path / "0.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    if is_delta:
        convert_to_deltalake(tmp_path)
    assert read_table(tmp_path)["until"].dt.tz_localize(None).tolist() == times


TIMES = pd.Series(pd.date_range("2019-01-02 03:04:05", periods=320, freq="90061s").as_unit("us"))


@pytest.mark.parametrize(
    ("spelling", "unit"),
    [
        ("{t.year}-{t.month}-{t.day}", "D"),
        ("{t.year}/{t.month}/{t.day}", "D"),
        ("{t.month}/{t.day}/{t.year}", "D"),
        ("{t.day}.{t.month}.{t:%y}", "D"),
        ("{t.day}. {t.month}. {t.year}", "D"),
        ("{t.year}-{t.month}-{t.day} {t.hour}:{t:%M}", "min"),
        ("{t.year}-{t.month}-{t.day}T{t.hour}:{t.minute}:{t.second}", "s"),
        ("{t.year}-{t.month}-{t.day} {t:%I:%M %p}", "min"),
        ("{t.day}-{t.month}-{t.year} {t.hour}:{t.minute}:{t.second}", "s"),
    ],
)
def test_dates_without_padding(reading, spelling, unit):
    assert reading("seen", [spelling.format(t=t) for t in TIMES])["seen"].tolist() == TIMES.dt.floor(unit).tolist()


def test_a_copys_dates_end_about_where_the_real_ones_do():
    days = pd.date_range("2021-04-12", periods=400).repeat(2)  # A series of distinct days would go on past its end.
    frame = pd.DataFrame({"day": days, "sales": np.random.default_rng(0).poisson(50, 800)})
    drawn, margin = Synthesizer(**CHEAP).fit(frame).sample(2000)["day"], pd.Timedelta(days=25)
    assert drawn.between(days[0] - margin, days[-1] + margin).all()


def test_a_frames_dates_without_padding_give_real_dates():
    frame = pd.DataFrame({"seen": [f"{t.year}-{t.month}-{t.day}" for t in TIMES], "hour": TIMES.dt.hour})
    seen = pd.to_datetime(Synthesizer(**CHEAP).fit(frame).sample(100)["seen"], format="%Y-%m-%d")
    assert seen.between("2018-12-01", "2020-01-01").all()


@pytest.mark.parametrize(
    "texts",
    [
        [" $1,234.50 ", " $-   ", " $(20.00)"],
        ["$   1,234.50", "$     -", "($ 20.00)"],
        [" £1,234.50 ", " £-   ", "-£20.00 "],
        ["1.234,50 €", "-   €", "-      20,00 €"],
        ["1\u202f234,50\u00a0€", "–\u00a0€", "(20,00)\u00a0€"],
        ["€ 1.234,50", "€ —", "€ 20,00-"],
        ["1 234,50 Kč", "- Kč", "–20,00 Kč"],
        ["1.234,50 kr.", "- kr.", "20,00- kr."],
        ["CHF 1'234.50", "CHF -", "CHF -20.–"],
        ["R$ 1.234,50", "R$ -", "-R$ 20,00"],
        ["₪ 1,234.50", "₪ -", "₪ −20.00"],
        [" 1,234.50 ", " -   ", " (20.00)"],
    ],
)
def test_the_accounting_format(reading, texts):
    assert reading("balance", texts * 2)["balance"].tolist() == [1234.5, 0, -20] * 2


def test_a_null_character_in_a_cell_is_no_sign_of_another_encoding(tmp_path):
    (tmp_path / "t.csv").write_text("n,remark\n1,left at\0 the door\n2,fine\n")
    assert read_table(tmp_path / "t.csv")["n"].tolist() == [1, 2]


def test_a_dash_is_no_zero_or_minus_outside_the_accounting_format(reading):
    np.testing.assert_equal(reading("price", ["12,-", "9,95", "-"])["price"].tolist(), [12, 9.95, np.nan])
    np.testing.assert_equal(reading("gain", ["(1.5)", "0.0", "-"])["gain"].tolist(), [-1.5, 0, np.nan])
    assert reading("aired", ["2010–", "2014–"])["aired"].tolist() == ["2010–", "2014–"]


def test_a_copy_keeps_the_last_moment_of_9999_and_goes_no_further():
    frame = pd.DataFrame({"until": TIMES.mask(TIMES.index % 3 == 0, datetime.max), "hour": TIMES.dt.hour})
    until = Synthesizer(**CHEAP).fit(frame).sample(300)["until"]
    assert until.max() == datetime.max and 0.2 < (until == datetime.max).mean() < 0.45
