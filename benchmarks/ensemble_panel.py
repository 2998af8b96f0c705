"""The price panel on which the predictor is measured, and the settings of qlib's own benchmark."""

import argparse
import runpy
import tempfile
from pathlib import Path

import pandas as pd

KEYS, TARGET = ["date", "ticker"], "label"
SPLIT = {"time": "date", "horizon": 2, "split": ["2016-03-01", "2017-01-01"], "exclude": KEYS}

ENSEMBLE = {"num_models": 3, "sub_weights": [1, 1, 1], "epochs": 28, "decay": 0.5}
LIGHTGBM = {
    "learning_rate": 0.2,
    "lambda_l1": 205.7,
    "lambda_l2": 581,
    "max_depth": 8,
    "num_leaves": 210,
    "colsample_bytree": 0.8879,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public tables and the prices")
    parser.add_argument("--panel-script", required=True, help="a file that defines panel(prices)")
    parser.add_argument(
        "--panel", type=Path, default=Path(tempfile.gettempdir(), "panel.parquet"), help="where it is kept once made"
    )


def load_panel(args: argparse.Namespace) -> pd.DataFrame:
    if not args.panel.exists():
        prices = pd.read_parquet(args.data / "sp500_prices.parquet")
        runpy.run_path(args.panel_script)["panel"](prices).to_parquet(args.panel, index=False)
    return pd.read_parquet(args.panel)
