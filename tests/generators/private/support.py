"""Simulated sources, and a tape that makes the noise of one run repeat in another."""

import copy
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from tree_assets.generators.private import curator
from tree_assets.generators.private.noise import Accountant

SHOP = {
    "products": {"primary_key": "id", "public": True},
    "customers": {"primary_key": "id"},
    "orders": {
        "primary_key": "id",
        "foreign_keys": [{"columns": "customer_id", "table": "customers"}],
        "order_by": "placed",
    },
    "lines": {
        "primary_key": ["order_id", "line"],
        "foreign_keys": [
            {"columns": "order_id", "table": "orders"},
            {"columns": "customer_id", "table": "customers"},
            {"columns": "product_id", "table": "products"},
        ],
    },
}


def people(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, rows)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 7_000_000,
            "email": [f"real{seed}.{number}@corp.test" for number in range(rows)],
            "age": age,
            "spend": pd.Series((age * rng.lognormal(0, 0.3, rows)).round(2)).mask(rng.random(rows) < 0.2),
            "plan": np.where(age + rng.normal(0, 8, rows) > 55, "pro", rng.choice(["free", "basic"], rows)),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
            "churned": age + rng.normal(0, 15, rows) > 60,
        }
    )


def visits(patients=1500, seed=0):
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patients), rng.integers(1, 7, patients))
    days = pd.Series(rng.integers(20, 40, len(patient))).groupby(patient).cumsum()
    return pd.DataFrame(
        {
            "patient": patient,
            "sex": rng.choice(["F", "M"], patients)[patient],
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(days + rng.integers(0, 300, patients)[patient], "D"),
            "systolic": (rng.normal(130, 15, patients)[patient] + rng.normal(0, 4, len(patient))).round(),
        }
    )


def shop(count=1200, seed=0):
    rng, customers = np.random.default_rng(seed), people(count, seed)[["id", "email", "plan"]]
    buyer = np.repeat(np.arange(count), rng.poisson(np.where(customers["plan"] == "pro", 3, 1)))
    placed = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 365, len(buyer)), "D")
    orders = pd.DataFrame({"id": range(len(buyer)), "customer_id": customers["id"].to_numpy()[buyer], "placed": placed})
    order = np.repeat(orders["id"].to_numpy(), rng.integers(1, 4, len(orders)))
    lines = pd.DataFrame({"order_id": order, "line": pd.Series(order).groupby(order).cumcount() + 1})
    lines["customer_id"] = orders["customer_id"].to_numpy()[order]
    lines["product_id"] = np.where(
        customers["plan"].to_numpy()[buyer][order] == "pro", 1, rng.integers(2, 5, len(order))
    )
    products = pd.DataFrame({"id": [1, 2, 3, 4], "title": ["anvil", "bolt", "cog", "drill"]})
    return {"products": products, "customers": customers, "orders": orders, "lines": lines}


class Tape:
    """Records what each mechanism is given and gives back. Played again, it gives the same whatever it is given."""

    def __init__(self):
        self.answers, self.takes = [], []

    @contextmanager
    def running(self):
        is_replay, take = bool(self.takes), []
        self.takes.append(take)

        def taped(name, mechanism):
            def call(accountant, exact, *arguments):
                answer = mechanism(accountant, exact, *arguments)
                if not is_replay:
                    self.answers.append(answer)
                take.append((name, exact, arguments))
                return copy.copy(self.answers[len(take) - 1])

            return call

        with pytest.MonkeyPatch.context() as patch:
            for name in ("counts", "choice", "threshold"):
                patch.setattr(Accountant, name, taped(name, getattr(Accountant, name)))
            patch.setattr(curator, "lots", np.zeros)  # Each subject then gives the same row in both runs.
            yield
