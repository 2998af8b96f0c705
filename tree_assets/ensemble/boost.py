"""Training one sub-model with LightGBM."""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from joblib import effective_n_jobs

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array
from tree_assets.core.seeds import stream
from tree_assets.core.workers import stop_if_cancelled
from tree_assets.ensemble.batches import each_batch
from tree_assets.ensemble.binned import Binned, BinnedRows
from tree_assets.ensemble.bins import MAX_CATEGORIES, MISSING
from tree_assets.ensemble.objective import Objective
from tree_assets.ensemble.options import Boosting
from tree_assets.ensemble.trees import BoostedTrees, parse_trees

IMPORTANCES = ("split", "gain")
_CELLS_PER_THREAD = 250_000  # with fewer, a thread waits longer than it works
_FIXED = {
    "verbosity": -1,
    # One thread sums each feature's histogram, so the trees do not depend on the number of threads.
    "deterministic": True,
    "force_col_wise": True,
    # Each code is one bin, and missing is code 0.
    "max_bin": MAX_CATEGORIES + 2,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "enable_bundle": False,
    "is_enable_sparse": False,
}


@dataclass(frozen=True)
class Weights:
    values: Array  # (training rows,)


@dataclass(frozen=True)
class Selection:
    kept: list[int]  # positions among the table's features, in order


@dataclass(frozen=True)
class History:
    """How one sub-model was trained."""

    features: list[str]
    train_loss: list[float]  # after each round
    valid_loss: list[float]  # empty without validation rows
    row_weights: list[float]  # each distinct weight that reweighting gave
    row_weight_counts: list[int]  # and how many rows have it


@dataclass(frozen=True)
class Member:
    """What the predictor keeps of a sub-model."""

    trees: BoostedTrees
    importances: dict[str, Array]  # "split" and "gain", for each of the table's features
    history: History


@dataclass(frozen=True)
class SubModel(Member):
    """A member during training, with the margins that reweighting and selection read."""

    margins: Array  # (training rows, outputs)


def fit_sub_model(
    k: int,
    binned: Binned,
    weights: Weights | None,
    selection: Selection | None,
    options: Boosting,
    n_jobs: int | None = None,
) -> SubModel:
    """Train sub-model k (from 1) on the reweighted rows and selected features; without those, on all alike."""
    kept = selection.kept if selection else list(range(len(binned.names)))
    row_weights = weights.values if weights else np.ones(len(binned.train.y))
    seed = int(stream(options.random_state, "boost", k).integers(2**31))
    booster = train_booster(binned, row_weights, kept, options, seed, n_jobs)
    trees = parse_trees(booster.model_to_string(), kept, binned.encoder.bins.code_count, binned.objective.outputs)
    importances = {kind: np.zeros(len(binned.names)) for kind in IMPORTANCES}
    for kind, values in importances.items():
        values[kept] = booster.feature_importance(kind)
    margins, train_loss = _staged_losses(trees, binned.train, binned.objective, n_jobs)
    _, valid_loss = _staged_losses(trees, binned.valid, binned.objective, n_jobs)
    distinct, counts = np.unique(row_weights, return_counts=True)
    history = History([binned.names[i] for i in kept], train_loss, valid_loss, distinct.tolist(), counts.tolist())
    return SubModel(trees, importances, history, margins)


def train_booster(
    binned: Binned, weights: np.ndarray, kept: list[int], options: Boosting, seed: int, n_jobs: int | None
) -> lightgbm.Booster:
    if options.early_stopping_rounds and not len(binned.valid.y):
        raise TreeAssetsError("`early_stopping_rounds` needs validation rows. Pass `eval_set`, or give `split` some.")
    threads = min(effective_n_jobs(n_jobs or -1), 1 + len(weights) * len(kept) // _CELLS_PER_THREAD)
    params = _params(binned, kept, options) | {"seed": seed, "num_threads": threads}
    try:
        reference = _reference_dataset(binned, kept, params)
        train = _dataset(binned.train, weights, kept, reference)
        watched = [_dataset(binned.valid, 1.0, kept, reference)] if options.early_stopping_rounds else []
        stopping = {"early_stopping_round": options.early_stopping_rounds or 0}
        return lightgbm.train(
            params | stopping, train, options.epochs, watched, callbacks=[lambda _: stop_if_cancelled()]
        )
    except lightgbm.basic.LightGBMError as error:
        raise TreeAssetsError(f"LightGBM refused `lightgbm_params`: {str(error).split(' at /')[0].strip()}") from None


def _params(binned: Binned, kept: list[int], options: Boosting) -> dict[str, Any]:
    objective = binned.objective
    # LightGBM's 20 rows to a leaf would leave a small table without a single split.
    params: dict[str, Any] = {"min_data_in_leaf": int(np.clip(len(binned.train.y) // 10, 1, 20))}
    params |= options.lightgbm_params | _FIXED
    if "monotone_constraints" in params:
        if np.shape(params["monotone_constraints"]) != (len(binned.names),):
            raise TreeAssetsError(f"`monotone_constraints` needs one entry for each of {', '.join(binned.names)}.")
        params["monotone_constraints"] = [params["monotone_constraints"][i] for i in kept]
    if objective.classes:
        objective_name = "multiclass" if objective.outputs > 1 else "binary"
        return params | {"objective": objective_name, "num_class": objective.outputs}
    if objective.loss == "huber":
        # It starts from the centre, a median: its steps are too short to come back from the mean of wild labels.
        params |= {"alpha": objective.huber_delta, "boost_from_average": False}
    return params | {"objective": objective.loss}


@dataclass(frozen=True)
class _FloatRows(lightgbm.Sequence):
    """Codes as the floats that LightGBM reads, a few thousand rows at a time."""

    codes: np.ndarray
    kept: list[int]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> np.ndarray:
        stop_if_cancelled()
        codes = self.codes[rows].take(self.kept, axis=-1)
        return np.where(codes == MISSING, np.float32("nan"), codes.astype(np.float32))


def _reference_dataset(binned: Binned, kept: list[int], params: dict[str, Any]) -> lightgbm.Dataset:
    """A tiny table of every code, from which LightGBM takes its bins, so that it need not scan the real rows."""
    bins = binned.encoder.bins
    lowest, highest = (bins.missing_codes[kept] != MISSING).astype(int), bins.sizes[kept]
    codes = lowest + np.arange(highest.max() + 1)[:, None] % (highest + 1 - lowest)
    categorical = [position for position, feature in enumerate(kept) if feature in bins.categories]
    cells = _FloatRows(codes, list(range(len(kept))))[:]
    return lightgbm.Dataset(cells, categorical_feature=categorical, params=params, free_raw_data=False)


def _dataset(
    rows: BinnedRows, weights: np.ndarray | float, kept: list[int], reference: lightgbm.Dataset
) -> lightgbm.Dataset:
    cells = _FloatRows(rows.codes, kept)
    return lightgbm.Dataset(cells, rows.y, reference.construct(), rows.weights * weights, params=reference.params)


def _staged_losses(
    trees: BoostedTrees, rows: BinnedRows, objective: Objective, n_jobs: int | None
) -> tuple[np.ndarray, list[float]]:
    """The rows' margins (rows, outputs), and their weighted mean loss after each round."""
    margins = np.zeros((len(rows.y), objective.outputs))

    def total_losses(batch: slice) -> np.ndarray:
        totals = np.empty(trees.rounds)
        for done in range(trees.rounds):
            trees.add_rounds(margins[batch], rows.codes[batch], range(done, done + 1))
            totals[done] = (objective.losses(rows.y[batch], margins[batch]) * rows.weights[batch]).sum()
        return totals

    totals = each_batch(total_losses, len(rows.y), n_jobs)
    return margins, (np.sum(totals, axis=0) / rows.weights.sum()).tolist() if totals else []


def mean_margins(sub_models: list[SubModel]) -> np.ndarray:
    """The training rows' margins under the plain mean of the sub-models."""
    return sum((sub_model.margins for sub_model in sub_models), np.zeros(())) / len(sub_models)
