"""A simulated trial, as one table and as a database."""

import numpy as np
import pandas as pd

from tree_assets.schema.keys import Key


def trial(count=1000, seed=0):
    rng = np.random.default_rng(seed)
    treated, male, age = rng.random(count) < 0.5, rng.random(count) < 0.5, rng.uniform(30, 80, count).round(1)
    lifetime, followed = rng.exponential(500 * np.exp(0.5 * treated - (age - 55) / 40)), rng.uniform(0, 1500, count)
    return pd.DataFrame(
        {
            "arm": np.where(treated, "drug", "placebo"),
            "sex": np.where(male, "m", "f"),
            "age": age,
            "site": rng.integers(0, 12, count),
            "weight": rng.uniform(0.5, 2, count),
            "event": rng.random(count) < 0.35 - 0.2 * treated,
            "cost": 100 + 30 * treated + age + 20 * rng.standard_normal(count) * (1 + male),
            "visits": rng.poisson(2 + treated),
            "days": np.minimum(lifetime, followed),
            "death": lifetime < followed,
        }
    )


def clinic(count=400, seed=0):
    rng, patients = np.random.default_rng(seed), trial(count, seed)[["arm", "sex", "age", "visits"]]
    owners = np.repeat(np.arange(count), patients.pop("visits"))
    charge = 50 + 20 * (patients.arm == "drug").to_numpy() + 10 * rng.standard_normal(count)
    visits = pd.DataFrame({"patient": owners + 100.0, "charge": charge[owners] + rng.standard_normal(len(owners))})
    visits.loc[:2, "patient"] = np.nan
    return {"patients": patients.assign(id=np.arange(count) + 100), "visits": visits}


def paths(table):
    return {"patients": [Key(("patient",), "patients", ("id",))]} if table == "visits" else {}
