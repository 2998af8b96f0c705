"""Predicting from related tables, beside Featuretools with CatBoost.

Both learn from the same rows and are scored on other subjects. The CPU time is that of one thread, from frames in
memory to predictions: typing the columns, building the features of both sides, fitting and predicting.
"""

import argparse
import json
import math
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.data import add_folders
from benchmarks.measure import markdown
from benchmarks.peers import ENVIRONMENTS, run_module
from benchmarks.related_predictors import METHODS
from benchmarks.related_tasks import TASKS, load_task
from benchmarks.results import Result, read_results, run_once


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders(parser, "databases")
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--results", type=Path, default=Path("related_prediction.jsonl"))
    parser.add_argument("--environments", type=Path, default=ENVIRONMENTS)
    parser.add_argument("--again", action="store_true", help="replace the results that the file has")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        print(json.dumps(_score(given.databases, given.tasks[0], given.methods[0])))
        return
    from benchmarks.data.databases import public_database  # The peer's environment lacks what this imports.

    for task in given.tasks:
        public_database(task, given.databases)
        for method in given.methods:
            run = partial(_in_child, given.databases.resolve(), task, method, given.environments)
            run_once(given.results, {"task": task, "method": method}, run, given.again)
    print(markdown(sorted(read_results(given.results), key=lambda result: list(TASKS).index(result["task"]))))


def _in_child(databases: Path, task: str, method: str, environments: Path) -> Result:
    arguments = "--databases", databases, "--child", "--tasks", task, "--methods", method
    peer = "featuretools" if method == "featuretools" else None
    done = run_module("benchmarks.related_prediction", *arguments, peer=peer, environments=environments, limit=math.inf)
    return sys.exit(done.result) if done.exit_code else json.loads(done.result.splitlines()[-1])


def _score(databases: Path, name: str, method: str) -> Result:
    from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

    train, test = load_task(databases, name, is_test=False), load_task(databases, name, is_test=True)
    truth, predict = test.frames[test.table].pop("target"), METHODS[method]()
    start = time.process_time()
    predicted, features, feature_seconds = predict(train, test)
    figures = {"features": features, "feature_seconds": feature_seconds, "seconds": time.process_time() - start}
    if train.has_classes:
        return {"loss": log_loss(truth, predicted), "auc": roc_auc_score(truth, predicted)} | figures
    return {"loss": root_mean_squared_error(truth, predicted)} | figures


if __name__ == "__main__":
    main()
