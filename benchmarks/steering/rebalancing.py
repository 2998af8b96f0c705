"""What evening out a rare class does to a LightGBM classifier, tested on real rows in which the class is as rare."""

from argparse import Namespace
from collections.abc import Iterator

import pandas as pd
from lightgbm import LGBMClassifier
from sklearn import metrics

import tree_assets
from benchmarks import peers, tables
from benchmarks.results import Result

METHODS = ["none", "class-weights", "smote", "ours"]
ROWS = 4_000
RARE = 0.03
TARGET = "rare"


def run(name: str, method: str, args: Namespace) -> Iterator[Result]:
    train, test = _thinned(tables.load(name, args.data))
    if method == "smote":
        evened, _ = peers.transform("benchmarks.steering.peer_methods", method, train, args.environments)
        yield {"trained on": "real + new rare rows"} | _scores(evened, test)
    elif method == "ours":
        model = tree_assets.Synthesizer(target=TARGET, n_jobs=1).fit(train)
        added = model.sample(int(ROWS * (1 - 2 * RARE)), given={TARGET: True})
        yield {"trained on": "real + new rare rows"} | _scores(pd.concat([train, added]), test)
        yield {"trained on": "a balanced copy alone"} | _scores(model.sample(2 * ROWS, balance=TARGET), test)
    else:
        yield {"trained on": "real rows"} | _scores(train, test, "balanced" if method == "class-weights" else None)


def _thinned(table: tables.Table) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows, in which the smaller class is thinned to the share RARE."""
    rows = tables.coded(pd.concat([table.train, table.holdout])).sample(frac=1, random_state=0)
    labels = rows.pop(table.target)
    rows[TARGET] = labels == labels.value_counts().idxmin()
    common = rows[~rows[TARGET]]
    rare = rows[rows[TARGET]].head(int(len(common) * RARE / (1 - RARE)))
    count = int(ROWS * RARE)
    train = pd.concat([common[: ROWS - count], rare[:count]]).sample(frac=1, random_state=0, ignore_index=True)
    return train, pd.concat([common[ROWS - count :], rare[count:]])


def _scores(train: pd.DataFrame, test: pd.DataFrame, class_weight: str | None = None) -> Result:
    truth, features = test[TARGET], test.drop(columns=TARGET)
    model = LGBMClassifier(class_weight=class_weight, verbose=-1, n_jobs=1)
    model.fit(train[features.columns].astype(features.dtypes), train[TARGET].astype(bool))
    chances = model.predict_proba(features)[:, 1]
    return {
        "AUC": metrics.roc_auc_score(truth, chances),
        "average precision": metrics.average_precision_score(truth, chances),
        "recall": metrics.recall_score(truth, chances > 0.5),
        "precision": metrics.precision_score(truth, chances > 0.5, zero_division=0),
        "F1": metrics.f1_score(truth, chances > 0.5),
    }
