"""A Dagster project of your own, with a table of tree-assets between two of its assets.

    market/prices -> prices/raw -> ... -> prices/predictions -> market/picks

Start it from this folder with `dagster dev -f definitions.py`.
"""

from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd

from tree_assets import build_definitions


@dg.asset(key=["market", "prices"])
def prices() -> pd.DataFrame:
    """Simulated: 20 stocks over 120 days, in which a share of each day's move is undone on the next."""
    days, stocks = pd.bdate_range("2024-01-01", periods=120), [f"stock {letter}" for letter in "ABCDEFGHIJKLMNOPQRST"]
    shocks = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (len(days), len(stocks))), days, stocks)
    moves = shocks - 0.4 * shocks.shift(fill_value=0)
    columns = {"move": moves, "week_move": moves.rolling(5).sum(), "next_move": moves.shift(-1)}
    return pd.DataFrame({name: wide.stack() for name, wide in columns.items()}).reset_index(names=["date", "stock"])


@dg.asset(key=["market", "picks"], ins={"predictions": dg.AssetIn(["prices", "predictions"])})
def picks(prices: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """The three stocks with the highest prediction on the last day. `row` is a position in the source."""
    latest = predictions[predictions["date"] == predictions["date"].max()].nlargest(3, "prediction")
    return prices.iloc[latest["row"]][["date", "stock"]].assign(prediction=latest["prediction"].to_numpy())


defs = dg.Definitions.merge(
    dg.Definitions(assets=[prices, picks], executor=dg.in_process_executor),
    build_definitions(Path(__file__).parent / "tables.yaml"),
)
