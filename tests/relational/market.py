"""A simulated market, in which few sellers serve many customers and keep totals of their orders."""

import numpy as np
import pandas as pd

from tests.relational.shop import key

TABLES = {
    "sellers": {"primary_key": "id"},
    "customers": {"primary_key": "id", "columns": {"email": {"unique": True}}},
    "orders": {"primary_key": "id", "foreign_keys": [key("customer_id", "customers"), key("seller_id", "sellers")]},
    "lines": {"primary_key": ["order_id", "line"], "foreign_keys": [key("order_id", "orders")]},
}


def market(customers=200, sellers=60, seed=0):
    """The frames of `TABLES`. Customers on the plan "pro" order more often, and pay more for wrapping."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"id": range(customers), "plan": rng.choice(["free", "pro"], customers)})
    people["email"] = [f"buyer{number}@mail.test" for number in people["id"]]
    people["joined_on"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 300, customers), "D")
    buyers = people.loc[people.index.repeat(rng.poisson(np.where(people["plan"] == "pro", 5, 1)))]
    orders = pd.DataFrame({"id": range(len(buyers)), "customer_id": buyers["id"].to_numpy()})
    orders["seller_id"] = rng.integers(0, sellers, len(orders))
    orders["placed_on"] = buyers["joined_on"].to_numpy() + pd.to_timedelta(rng.integers(0, 90, len(orders)), "D")
    orders["wrapping"] = rng.integers(0, np.where(buyers["plan"] == "pro", 30, 2))
    lines = pd.DataFrame({"order_id": orders["id"].repeat(rng.integers(1, 4, len(orders))).to_numpy()})
    lines["line"] = lines.groupby("order_id").cumcount() + 1
    lines["price"], lines["discount"] = rng.lognormal(3, 0.5, len(lines)).round(2), rng.integers(0, 40, len(lines))
    orders["total"] = discounted_totals(lines).round(2)
    shops = seller_totals(orders).round({"revenue": 2, "average": 2}).rename_axis("id").reset_index()
    return {"sellers": shops, "customers": people, "orders": orders, "lines": lines}


def discounted_totals(lines):
    return (lines["price"] * (1 - lines["discount"] / 100)).groupby(lines["order_id"]).sum()


def seller_totals(orders):
    return orders.groupby("seller_id").agg(
        revenue=("total", "sum"), average=("total", "mean"), sales=("total", "size"), last_sale=("placed_on", "max")
    )
