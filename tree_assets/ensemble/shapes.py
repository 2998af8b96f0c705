"""The shapes (tree size, regularization and sampling) of the sub-models whose rounds are found on held-out rows.

They make different errors, so their blend beats each of them. They are ordered so that any prefix of the list is a good
set, for a lower `num_models`.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tree_assets.ensemble.binned import Binned
from tree_assets.ensemble.boosters import Training

TRIAL = {"num_leaves": 12, "learning_rate": 0.2, "lambda_l2": 5}

_ROUNDS, _PATIENCE, _MIN_GAIN = 400, 25, 1e-4
# The learning rate grows with the rounds. A noisy table stops early, while the rate is low. A clean table goes on, and
# would need thousands of rounds at that rate.
_ROUNDS_TO_DOUBLE, _DOUBLINGS, _ROUNDS_PER_RATE = 100, 2, 20
_SLOW_ROUNDS = 5_000  # the limit if the user sets the learning rate or the patience
_SMALL_TABLE, _MAX_GROWTH = 4_000, 5  # a table of more rows gets larger trees
_COMMON = {"cat_smooth": 20, "min_data_per_group": 20, "max_cat_to_onehot": 8}
_BAGGED = {"bagging_fraction": 0.8, "bagging_freq": 1}
_RANDOM_SPLITS = {"extra_trees": True}


@dataclass(frozen=True)
class _Shape:
    leaves: int
    learning_rate: float
    min_data_in_leaf: int
    lambda_l2: float
    max_bin: int
    extra_params: dict[str, Any] = field(default_factory=dict)
    from_linear: bool = False


_SHAPES = (
    _Shape(20, 0.08, 3, 6, 128, _RANDOM_SPLITS),
    _Shape(24, 0.06, 5, 3, 64, _BAGGED | {"feature_fraction_bynode": 0.3}),
    _Shape(12, 0.05, 20, 10, 255, _BAGGED | {"feature_fraction_bynode": 0.3}, from_linear=True),
    _Shape(10, 0.1, 2, 10, 255, _RANDOM_SPLITS),
    _Shape(4, 0.06, 10, 3, 64, _BAGGED | {"feature_fraction": 0.6}, from_linear=True),
    _Shape(12, 0.06, 5, 3, 64, _BAGGED | _RANDOM_SPLITS, from_linear=True),
)


def shaped_training(k: int, binned: Binned, base: Training, user_params: dict[str, Any]) -> Training:
    """How to train sub-model k. The user's parameters override those of the shape."""
    shape, rows = _SHAPES[(k - 1) % len(_SHAPES)], len(binned.train.y)
    params = base.params | _COMMON | shape.extra_params
    params |= {
        "num_leaves": round(shape.leaves * np.clip((rows / _SMALL_TABLE) ** 0.35, 1, _MAX_GROWTH)),
        "min_data_in_leaf": min(shape.min_data_in_leaf, base.params["min_data_in_leaf"]),
        "learning_rate": shape.learning_rate,
        "lambda_l2": shape.lambda_l2,
    }
    if user_params.get("data_sample_strategy") == "goss" or rows < 10:  # LightGBM cannot draw a bag of these
        params = {name: value for name, value in params.items() if name not in _BAGGED}
    steps = () if "learning_rate" in user_params else range(0, _DOUBLINGS * _ROUNDS_TO_DOUBLE + 1, _ROUNDS_PER_RATE)
    return Training(
        params | user_params,
        base.kept,
        _SLOW_ROUNDS if base.patience or not steps else _ROUNDS,
        base.patience or _PATIENCE,
        min_gain=_MIN_GAIN,
        learning_rates={done: shape.learning_rate * 2 ** (done / _ROUNDS_TO_DOUBLE) for done in steps[1:]},
        max_bin=user_params.get("max_bin", shape.max_bin),
        from_linear=shape.from_linear and bool(binned.linear),
    )
