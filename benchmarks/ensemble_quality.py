"""The predictor with its defaults, beside default CatBoost, and beside FLAML given as much time as CatBoost took.

The loss is log loss or RMSE on the test rows. Every fit runs on one thread, and is timed in CPU seconds. Results are
appended to --results, and those already there are not run again.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from threadpoolctl import threadpool_limits

from benchmarks.measure import markdown
from benchmarks.prediction_tables import SETS, Problem, load
from benchmarks.results import Result, read_results, run_once
from tree_assets import DoubleEnsembleClassifier, DoubleEnsembleRegressor

COVERAGE = 0.9


def ours(problem: Problem, _: float, **options: Any) -> Any:
    estimator = DoubleEnsembleClassifier if problem.has_classes else DoubleEnsembleRegressor
    return estimator(n_jobs=1, **options).fit(problem.X, problem.y)


def catboost(problem: Problem, _: float) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    estimator = CatBoostClassifier if problem.has_classes else CatBoostRegressor
    model = estimator(thread_count=1, verbose=False, allow_writing_files=False)
    return model.fit(problem.X, problem.y, cat_features=list(problem.X.select_dtypes("str")))


def flaml(problem: Problem, seconds: float) -> Any:
    """Its budget is by the wall clock, so on a busy machine it gets less CPU time than it is due."""
    from flaml import AutoML

    task, metric = ("classification", "log_loss") if problem.has_classes else ("regression", "rmse")
    model = AutoML(task=task, metric=metric, time_budget=seconds, n_jobs=1, seed=0, verbose=0)
    model.fit(problem.X, problem.y)
    return model


METHODS = {"catboost": catboost, "ours": ours, "reference": partial(ours, preset="reference"), "flaml": flaml}


def with_empty_as_category(problem: Problem) -> Problem:
    """CatBoost refuses a missing category."""
    filled = dict.fromkeys(problem.X.select_dtypes("str"), "")
    return Problem(
        problem.X.fillna(filled), problem.y, problem.X_test.fillna(filled), problem.y_test, problem.has_classes
    )


@cache
def warm_up(method: str) -> None:
    """Pay for imports, and for loading what numba has compiled, before anything is timed."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["a", "b"])
    METHODS[method](Problem(X, X.sum(axis=1).to_numpy(), X, X.sum(axis=1).to_numpy(), False), 0.1)


def run(method: str, name: str, noisy: bool, args: argparse.Namespace) -> Result:
    print(f"{name}, {method}", file=sys.stderr)
    problem, key = load(name, args.data, noisy), {"table": name, "noisy": noisy, "method": "catboost"}
    problem = with_empty_as_category(problem) if method == "catboost" else problem
    budget = next((result["seconds"] for result in read_results(args.results) if key.items() <= result.items()), 0)
    warm_up(method)
    start = time.process_time()
    model = METHODS[method](problem, budget)
    figures = {"seconds": time.process_time() - start, "rows": len(problem.y) + len(problem.y_test)}
    X, y = problem.X_test, problem.y_test
    if problem.has_classes:
        predicted = model.predict_proba(X)
        auc = metrics.roc_auc_score(y, predicted[:, 1] if y.max() == 1 else predicted, multi_class="ovr")
        return figures | {"loss": metrics.log_loss(y, predicted), "auc": auc}
    if method == "ours":
        low, high = model.predict_interval(X, COVERAGE).T
        figures["coverage"] = np.mean((low <= y) & (y <= high))
    return figures | {"loss": metrics.root_mean_squared_error(y, model.predict(X))}


def summary(results: pd.DataFrame) -> Iterator[Result]:
    """Each table, then each set's geometric mean. Losses and times are ratios to CatBoost's."""
    wide = results.pivot(index="table", columns="method")
    losses, times = (wide[figure].div(wide[figure, "catboost"], axis=0) for figure in ("loss", "seconds"))
    others = [method for method in METHODS if method in losses and method != "catboost"]
    ratios = losses[others].join(times[others].add_suffix(", time"))
    for label, names in SETS.items():
        for name in (done := [name for name in names if name in wide.index]):
            own = wide.loc[name].dropna()
            row = {"table": name, "rows": int(own["rows", "catboost"]), "CatBoost's loss": own["loss", "catboost"]}
            row |= {"its CPU s": own["seconds", "catboost"], **ratios.loc[name].dropna()}
            if ("auc", "ours") in own:
                row["AUC less CatBoost's"] = own["auc", "ours"] - own["auc", "catboost"]
            yield row | ({"coverage": own["coverage", "ours"]} if ("coverage", "ours") in own else {})
        if done:
            yield {"table": f"**{label}**", **np.exp(np.log(ratios.loc[done]).mean())}
    yield {"table": "**all**", **np.exp(np.log(ratios).mean())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [name for one in SETS.values() for name in one]
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public tables")
    parser.add_argument("--results", type=Path, default=Path("ensemble.jsonl"))
    parser.add_argument("--tables", nargs="*", choices=[*SETS, *names], default=names, help="none: only print")
    parser.add_argument("--methods", nargs="+", choices=list(METHODS)[1:], default=list(METHODS)[1:])
    parser.add_argument("--noisy", action="store_true", help="add columns of noise, and replace some training labels")
    parser.add_argument("--again", action="store_true", help="run --methods even if they have results")
    args = parser.parse_args()

    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in (name for given in args.tables for name in SETS.get(given, [given])):
            for method in ("catboost", *args.methods):
                key = {"table": name, "noisy": args.noisy, "method": method}
                again = args.again and method != "catboost"
                run_once(args.results, key, partial(run, method, name, args.noisy, args), again)
    print(markdown(summary(pd.DataFrame(read_results(args.results)).query("noisy == @args.noisy"))))


if __name__ == "__main__":
    main()
