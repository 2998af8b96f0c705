"""Training LightGBM on codes: one booster for each fold, all stopped at the same round."""

from dataclasses import dataclass, field
from typing import Any

import lightgbm
import numpy as np
from joblib import effective_n_jobs

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.workers import Threads, stop_if_cancelled
from tree_assets.ensemble.binned import Binned
from tree_assets.ensemble.bins import MAX_CATEGORIES, MISSING, BinnedRows, Bins
from tree_assets.ensemble.lightgbm_params import MAX_BIN
from tree_assets.ensemble.objective import Objective
from tree_assets.ensemble.trees import CELLS, BoostedTrees, mean_of, parse_trees

IMPORTANCES = ("split", "gain")
_CELLS_PER_THREAD = 250_000  # With fewer cells, a thread would wait longer than it works.
_FIXED = {
    "verbosity": -1,
    # One thread sums each feature's histogram, so the trees do not depend on the number of threads.
    "deterministic": True,
    "force_col_wise": True,
    # Each code is one bin.
    "max_bin": MAX_CATEGORIES + 2,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "enable_bundle": False,
    "is_enable_sparse": False,
}


@dataclass(frozen=True)
class Training:
    """How to train the boosters of one model."""

    params: dict[str, Any]  # LightGBM's, for the features `kept`
    kept: list[int]
    rounds: int  # at most
    patience: int | None = None  # stop after this many rounds with no gain on the early-stopping rows
    min_gain: float = 0.0  # as a fraction of the loss
    # The new learning rate, by the round at which it starts.
    learning_rates: dict[int, float] = field(default_factory=dict)
    max_bin: int = MAX_BIN  # if lower than the default, neighbouring codes of a numeric feature share a bin
    from_linear: bool = False  # whether boosting starts from the linear model instead of a constant


@dataclass(frozen=True)
class Boosted:
    """The trees of each fold, and their mean. If a fold trains on every row, its trees serve as the mean."""

    folds: list[BoostedTrees]
    mean: BoostedTrees
    importances: dict[str, np.ndarray]  # "split" and "gain" of the mean, for each of the table's features
    stopping_loss: list[float]  # on the early-stopping rows, after each round; empty without `patience`


def boost(binned: Binned, weights: np.ndarray, training: Training, n_jobs: int | None) -> Boosted:
    """Train a booster on each fold of `binned`. `weights` (training rows,) multiply the user's sample weights."""
    boosters, rounds, stopping_loss = train_boosters(binned, weights, training, n_jobs)
    bins, outputs = binned.encoder.bins, binned.objective.outputs
    texts = (booster.model_to_string(count) for booster, count in zip(boosters, rounds, strict=True))
    trees = [parse_trees(text, training.kept, bins.code_count, outputs) for text in texts]
    importances = {kind: np.zeros(len(bins.edges)) for kind in IMPORTANCES}
    for kind, values in importances.items():
        values[training.kept] = np.mean([boosters[i].feature_importance(kind, rounds[i]) for i in binned.averaged], 0)
    return Boosted(trees, mean_of([trees[i] for i in binned.averaged]), importances, stopping_loss)


def train_boosters(
    binned: Binned, weights: np.ndarray, training: Training, n_jobs: int | None
) -> tuple[list[lightgbm.Booster], list[int], list[float]]:
    """Each fold's booster, the number of its rounds to keep, and the pooled early-stopping loss after each round."""
    cores, folds = effective_n_jobs(n_jobs or -1), len(binned.folds)
    threads = min(-(-cores // folds), 1 + len(weights) * len(training.kept) // _CELLS_PER_THREAD)
    params = training.params | _FIXED | {"num_threads": threads}
    try:
        reference = _reference_dataset(binned.encoder.bins, training, params)
        learners = [_new_learner(binned, number, weights, training, reference) for number in range(folds)]
        rounds, losses = _boost_jointly(learners, training, Threads(min(cores, folds)))
        return [learner.booster for learner in learners], rounds, losses
    except lightgbm.basic.LightGBMError as error:
        raise TreeAssetsError(f"LightGBM refused `lightgbm_params`: {str(error).split(' at /')[0].strip()}") from None


def objective_params(objective: Objective) -> dict[str, Any]:
    if objective.classes:
        return {"objective": "multiclass" if objective.outputs > 1 else "binary", "num_class": objective.outputs}
    if objective.loss == "huber":
        # Boosting starts from the median, since Huber's steps are too short to recover from a skewed mean.
        return {"objective": "huber", "alpha": objective.huber_delta, "boost_from_average": False}
    if objective.has_log_link:
        # Without a limit on its steps, Newton's method overshoots where a rare event meets a small mean.
        steps = {"poisson_max_delta_step": 1e-3, "max_delta_step": 2}
        return {"objective": objective.loss, "tweedie_variance_power": objective.power} | steps
    return {"objective": objective.loss} | ({"alpha": objective.quantile} if objective.loss == "quantile" else {})


@dataclass(frozen=True)
class _Learner:
    """A fold's booster, with the total weight of its early-stopping rows and the least loss that they can have."""

    booster: lightgbm.Booster
    weight: float = 0.0
    least_loss: float = 0.0

    def advance(self, rounds: range, training: Training) -> list[tuple[float, int]]:
        """Boost. For each round, it returns the summed loss and the count of rounds that have added a tree."""
        # LightGBM keeps its verbosity for each thread, and sets it whenever it reads parameters.
        settings = {name: self.booster.params[name] for name in ("verbosity", "num_threads")}
        lightgbm.Dataset(np.zeros((1, 1)), params=settings).construct()
        results = []
        for done in rounds:
            stop_if_cancelled()
            if done in training.learning_rates:
                # Any change restarts the random splits, which would repeat without a new seed.
                seed = (self.booster.params["seed"] + 1_009 * done) % 2**30
                self.booster.reset_parameter({"learning_rate": training.learning_rates[done], "extra_seed": seed})
            self.booster.update()
            loss = self.booster.eval_valid()[0][2] - self.least_loss if self.weight else 0
            results.append((self.weight * loss, self.booster.current_iteration()))
        return results


def _new_learner(
    binned: Binned, fold_index: int, weights: np.ndarray, training: Training, reference: lightgbm.Dataset
) -> _Learner:
    fold, outputs = binned.folds[fold_index], binned.objective.outputs

    def dataset(rows: BinnedRows, chosen: np.ndarray, weights: np.ndarray | float) -> lightgbm.Dataset:
        start = binned.linear[fold_index].margins(rows.codes, outputs)[chosen] if training.from_linear else None
        start = start if start is None else start.ravel(order="F")  # LightGBM warns of a matrix of one column.
        cells = _FloatRows(rows.codes, chosen, training.kept)
        weights = rows.weights[chosen] * weights
        return lightgbm.Dataset(cells, rows.y[chosen], reference, weights, init_score=start, params=reference.params)

    seeded = (reference.params or {}) | {"seed": (training.params["seed"] + fold_index) % 2**31}
    booster = lightgbm.Booster(seeded, dataset(binned.train, fold.train, weights[fold.train]))
    if len(fold.held_out):
        rows, chosen = binned.train, fold.held_out
    else:
        rows, chosen = binned.valid, np.arange(len(binned.valid.y))
    if not (training.patience and len(chosen)):
        return _Learner(booster)
    least_loss = np.average(binned.objective.least_losses(rows.y[chosen]), weights=rows.weights[chosen])
    booster.add_valid(dataset(rows, chosen, 1.0), "watched")
    return _Learner(booster, float(rows.weights[chosen].sum()), float(least_loss))


def _boost_jointly(learners: list[_Learner], training: Training, workers: Threads) -> tuple[list[int], list[float]]:
    """Add rounds to all the boosters. Stopping them on their joint loss overfits far less than stopping each.

    They run side by side for as many rounds as the patience has left, so none is wasted.
    """
    total_weight, min_delta = sum(each.weight for each in learners), training.params.get("early_stopping_min_delta", 0)
    patience = (training.patience or 0) if total_weight else training.rounds
    best, best_rounds, losses = 0, [0], list[float]()
    while rounds := range(len(losses), min(best + patience + 1, training.rounds)):
        for results in zip(*workers.map(_Learner.advance, learners, rounds, training), strict=True):
            sums, counts = zip(*results, strict=True)
            losses.append(sum(sums) / (total_weight or 1))
            is_gain = losses[-1] < losses[best] - min_delta - training.min_gain * abs(losses[best])
            if is_gain or len(losses) == 1 or not total_weight:
                best, best_rounds = len(losses) - 1, list(counts)
    return best_rounds, losses[: best + 1] if total_weight else []


@dataclass(frozen=True)
class _FloatRows(lightgbm.Sequence):
    """A view of some rows' codes as floats, which LightGBM reads a few thousand rows at a time."""

    codes: np.ndarray
    rows: np.ndarray
    kept: list[int]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> np.ndarray:
        stop_if_cancelled()
        return CELLS[self.codes[self.rows[rows]].take(self.kept, axis=-1)]


def _reference_dataset(bins: Bins, training: Training, params: dict[str, Any]) -> lightgbm.Dataset:
    """A tiny table of every code, from which LightGBM takes its bins, so that it need not scan the real rows."""
    kept = training.kept
    lowest, highest = (bins.missing_codes[kept] != MISSING).astype(int), bins.sizes[kept]
    highest = np.maximum(highest, lowest + 1)  # LightGBM drops a feature of one bin, and fails if none is left.
    is_category = np.isin(kept, list(bins.categories))
    if params.get("extra_trees"):
        # LightGBM never draws a numeric feature's last threshold, so an empty bin is added on top. A random split of
        # two categories and missing would often be useless, so such a feature is treated as numeric.
        is_category &= highest > 2
        highest = highest + (~is_category & (highest < MAX_BIN))
    if training.max_bin < MAX_BIN:
        max_bins = np.where(is_category, params["max_bin"], training.max_bin + 1)
        params = params | {"max_bin_by_feature": max_bins.tolist()}
    cells = CELLS[lowest + np.arange(highest.max() + 1)[:, None] % (highest + 1 - lowest)]
    categorical = np.flatnonzero(is_category).tolist()
    return lightgbm.Dataset(cells, categorical_feature=categorical, params=params, free_raw_data=False).construct()
