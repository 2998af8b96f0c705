"""Simulated tables, and the prediction graph run by hand."""

from functools import cached_property
from types import SimpleNamespace

import numpy as np
import pandas as pd

from tree_assets.ensemble import steps
from tree_assets.ensemble.options import PredictorOptions
from tree_assets.schema.table import infer_schema

QUICK = {"num_models": 3, "epochs": 10}


def simulated(rows=600, classes=0, seed=0, categories=6):
    """`y` follows `a`, `sparse` and `shop`. The other columns say nothing about it."""
    rng = np.random.default_rng(seed)
    a, sparse, shop = rng.normal(size=rows), rng.normal(size=rows), rng.integers(categories, size=rows)
    sparse[rng.random(rows) < 0.2] = np.nan
    y = a + np.nan_to_num(sparse, nan=2.0) + shop % 3 + rng.normal(size=rows) / 2
    return pd.DataFrame(
        {
            "a": a,
            "sparse": sparse,
            "shop": pd.Series([f"s{code}" for code in shop]).mask(rng.random(rows) < 0.05).astype("category"),
            "noise": rng.normal(size=rows),
            "count": rng.integers(4, size=rows),
            "y": pd.qcut(y, classes, labels=list("pqrst"[:classes])).astype(str) if classes else y,
        }
    )


def with_dates(frame, per_date=10):
    return frame.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(frame)) // per_date, "D"))


def split(frame, **given):
    return steps.split_rows(frame, infer_schema(frame, target="y"), "y", PredictorOptions.parse(given).splitting)


def run_graph(frame, **given):
    options, schema = PredictorOptions.parse(QUICK | given), infer_schema(frame, target="y")
    splits = steps.split_rows(frame, schema, "y", options.splitting)
    binned = steps.bin_table(frame, schema, "y", splits, options.binning, options.n_jobs)
    sub_models = [steps.fit_sub_model(1, binned, None, None, options.boosting, options.n_jobs)]
    for k in range(2, options.num_models + 1):
        weights = steps.reweight(binned, sub_models, options.reweighting, options.n_jobs)
        selection = steps.select_features(binned, sub_models, options.selection, options.n_jobs)
        sub_models.append(steps.fit_sub_model(k, binned, weights, selection, options.boosting, options.n_jobs))
    predictor = steps.assemble(binned, sub_models, options.hyperparameters, options.n_jobs)
    return Run(**locals())


class Run(SimpleNamespace):
    @cached_property
    def baselines(self):
        return steps.fit_baselines(self.binned, self.splits.training_units, 0, self.options.n_jobs)

    @cached_property
    def evaluation(self):
        options = self.options.splitting, self.options.extras, self.options.n_jobs
        return steps.evaluate(self.frame, self.schema, "y", self.splits, self.predictor, self.baselines, *options)


def xy(frame):
    return frame.drop(columns="y"), frame["y"]
