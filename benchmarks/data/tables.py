"""Four tables of the UCI repository, and five years of share prices, as Parquet files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.data.download import checked_out

Split = tuple[pd.DataFrame, pd.DataFrame]
PARTS = ("train", "holdout")
_HELD_OUT = 0.1
_FAULTY_DATES = pd.to_datetime(["2017-08-01", "2017-09-14"])  # The source is faulty on these.


def public_table(name: str, folder: Path) -> list[Path]:
    """The files of a table's training rows and of its held-out ones."""
    paths = [folder.absolute() / f"{name}_{part}.parquet" for part in PARTS]
    if not paths[-1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        for rows, path in zip(_TABLES[name](), paths, strict=True):
            rows.to_parquet(path, index=False)
    return paths


def prices(folder: Path) -> pd.DataFrame:
    """The daily prices of the S&P 500's shares from 2013 to 2018."""
    if not (path := folder / "sp500_prices.parquet").exists():
        files = "stock_data/individual_stocks_5yr"
        with checked_out("CNuge/kaggle-code@f1109438d6cfb3ffdaa7d4480437cfbaaedd3236", files) as source:
            rows = pd.concat(pd.read_csv(file, parse_dates=["date"]) for file in sorted((source / files).glob("*.csv")))
        folder.mkdir(parents=True, exist_ok=True)
        rows = rows[~rows["date"].isin(_FAULTY_DATES)]
        rows.rename(columns={"Name": "ticker"}).to_parquet(path, index=False)
    return pd.read_parquet(path)


def _adult() -> Split:
    names = "age workclass fnlwgt education education_num marital_status occupation relationship race sex"
    names += " capital_gain capital_loss hours_per_week native_country income"
    files = "adult-train.csv", "adult-test.csv"
    with checked_out("jbrownlee/Datasets@d20fcb6402ae34e653d4513b00f39257bb37ed7f", *files) as source:
        train, test = (pd.read_csv(source / file, names=names.split(), skipinitialspace=True) for file in files)
    return train, test.assign(income=test["income"].str.rstrip("."))


def _default() -> Split:
    rows = _csv("manu4xever/UCI_credit_card@4286e864ee5aa73352deea43374d9e35e72dddd0", "UCI_Credit_Card.csv")
    return _split(rows.drop(columns="ID").rename(columns={"default_payment_next_month": "default"}))


def _magic() -> Split:
    source = "TanishaSharma01/MAGIC-gamma-hadron-classification@8895e72ade7e042cc154730da133fa3ec298414c"
    names = ["length", "width", "size", "conc", "conc1", "asym", "m3_long", "m3_trans", "alpha", "dist", "class"]
    return _split(_csv(source, "magic04.data", names=names))


def _shoppers() -> Split:
    source = "ChevrollierG/purchasing_intention_data_analysis@da097d6aabcd5fcf10a4481f8297ebed3d92dc09"
    return _split(_csv(source, "online_shoppers_intention.csv", sep=";"))


def _csv(source: str, file: str, **options: Any) -> pd.DataFrame:
    with checked_out(source, file) as folder:
        return pd.read_csv(folder / file, **options)


def _split(rows: pd.DataFrame) -> Split:
    rows, count = rows.sample(frac=1, random_state=0), round(_HELD_OUT * len(rows))
    return rows[count:], rows[:count]


_TABLES: dict[str, Callable[[], Split]] = {"adult": _adult, "default": _default, "magic": _magic, "shoppers": _shoppers}
