"""The price panel on which the predictor is measured, and the settings of qlib's own benchmark."""

import numpy as np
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


WINDOWS = (3, 5, 8, 13, 21, 34, 45, 60)


def panel(prices: pd.DataFrame) -> pd.DataFrame:
    """A row for each date and ticker, with 120 features of its past, and the return that begins on the next day."""
    wide = prices.pivot(index="date", columns="ticker")
    close, returns, volume = wide["close"], wide["close"].pct_change(), np.log1p(wide["volume"])
    series = {
        "return": returns,
        "gap": wide["open"] / close.shift() - 1,
        "range": np.log(wide["high"] / wide["low"]),
        "volume": volume.diff(),
        "excess": returns.sub(returns.mean(axis=1), axis=0),
    }
    columns = {
        f"{name}_{statistic}_{days}": getattr(values.rolling(days), statistic)().astype(np.float32)
        for name, values in series.items()
        for statistic in ("mean", "std", "max")
        for days in WINDOWS
    }
    ahead = returns.shift(-2)
    columns[TARGET] = ahead.sub(ahead.mean(axis=1), axis=0).div(ahead.std(axis=1), axis=0).astype(np.float32)
    return pd.DataFrame({name: values.stack() for name, values in columns.items()}).dropna().reset_index()
