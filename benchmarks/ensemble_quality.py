"""The predictor with its defaults, beside default CatBoost, FLAML given CatBoost's time, and AutoGluon given ours.

The loss is log loss or RMSE on the test rows. Every fit runs on one thread, and is timed in CPU seconds. Results are
appended to --results, and those already there are not run again.
"""

import argparse
import json
import sys
import tempfile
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

from benchmarks import peers
from benchmarks.data import add_folders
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
    problem = load(name, args.data, noisy)
    problem = with_empty_as_category(problem) if method == "catboost" else problem
    warm_up(method)
    budget, start = seconds_of("catboost", name, noisy, args), time.process_time()
    model = METHODS[method](problem, budget)
    figures, X, y = {"seconds": time.process_time() - start}, problem.X_test, problem.y_test
    if method == "ours" and not problem.has_classes:
        low, high = model.predict_interval(X, COVERAGE).T
        figures["coverage"] = np.mean((low <= y) & (y <= high))
    return figures | scores(problem, model.predict_proba(X) if problem.has_classes else model.predict(X))


def run_autogluon(names: list[str], args: argparse.Namespace) -> None:
    """All the tables share one process, since its imports take longer than most fits."""
    problems = {name: load(name, args.data, args.noisy) for name in names}
    with tempfile.TemporaryDirectory() as root:
        folders = {name: Path(root, str(number)) for number, name in enumerate(names)}
        for name, problem in problems.items():
            folders[name].mkdir()
            problem.X.assign(target=problem.y).to_parquet(folders[name] / "train.parquet")
            problem.X_test.to_parquet(folders[name] / "test.parquet")
            given = {"seconds": seconds_of("ours", name, args.noisy, args), "has_classes": bool(problem.has_classes)}
            (folders[name] / "problem.json").write_text(json.dumps(given))
        module = "benchmarks.ensemble_autogluon"
        cost = peers.run_module(module, root, peer="autogluon", environments=args.environments, limit=np.inf)
        if cost.exit_code:
            sys.exit(cost.result)
        for name, folder in folders.items():
            figures = scores(problems[name], np.load(folder / "predicted.npy"))
            figures["seconds"] = float((folder / "seconds").read_text())
            run_once(args.results, {"table": name, "noisy": args.noisy, "method": "autogluon"}, figures.copy, True)


def seconds_of(method: str, name: str, noisy: bool, args: argparse.Namespace) -> float:
    key = {"table": name, "noisy": noisy, "method": method}
    return next((result["seconds"] for result in read_results(args.results) if key.items() <= result.items()), 0)


def scores(problem: Problem, predicted: np.ndarray) -> Result:
    y, rows = problem.y_test, len(problem.y) + len(problem.y_test)
    if not problem.has_classes:
        return {"rows": rows, "loss": metrics.root_mean_squared_error(y, predicted)}
    auc = metrics.roc_auc_score(y, predicted[:, 1] if y.max() == 1 else predicted, multi_class="ovr")
    return {"rows": rows, "loss": metrics.log_loss(y, predicted), "auc": auc}


def summary(results: pd.DataFrame) -> Iterator[Result]:
    """Each table, then each set's geometric mean. Losses and times are ratios to CatBoost's."""
    wide = results.pivot(index="table", columns="method")
    losses, times = (wide[figure].div(wide[figure, "catboost"], axis=0) for figure in ("loss", "seconds"))
    others = [method for method in (*METHODS, "autogluon") if method in losses and method != "catboost"]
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
    add_folders(parser, "data")
    parser.add_argument("--results", type=Path, default=Path("ensemble.jsonl"))
    parser.add_argument("--tables", nargs="*", choices=[*SETS, *names], default=names, help="none: only print")
    parser.add_argument("--methods", nargs="+", choices=list(METHODS)[1:], default=list(METHODS)[1:])
    parser.add_argument("--noisy", action="store_true", help="add columns of noise, and replace some training labels")
    parser.add_argument("--again", action="store_true", help="run --methods even if they have results")
    parser.add_argument("--autogluon", action="store_true", help="then run AutoGluon, for as long as ours took")
    parser.add_argument("--environments", type=Path, default=peers.ENVIRONMENTS, help="where AutoGluon is installed")
    args = parser.parse_args()

    chosen = [name for given in args.tables for name in SETS.get(given, [given])]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in chosen:
            for method in ("catboost", *args.methods):
                key = {"table": name, "noisy": args.noisy, "method": method}
                again = args.again and method != "catboost"
                run_once(args.results, key, partial(run, method, name, args.noisy, args), again)
    if args.autogluon:
        run_autogluon(chosen, args)
    print(markdown(summary(pd.DataFrame(read_results(args.results)).query("noisy == @args.noisy"))))


if __name__ == "__main__":
    main()
