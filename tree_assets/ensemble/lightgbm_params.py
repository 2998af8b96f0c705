"""The LightGBM parameters that a user may set, by LightGBM's main name for each.

The others are refused, since they would read files, open sockets, make a result depend on the number of threads, or
grow trees that are not a plain sum of leaves.
"""

from collections.abc import Mapping
from typing import Any

from tree_assets.core.errors import nearest

MAX_BIN = 255

# Each entry is a main name and its aliases.
_PASSED = (
    "learning_rate eta shrinkage_rate",
    "num_leaves num_leaf max_leaves max_leaf max_leaf_nodes",
    "max_depth",
    "min_data_in_leaf min_data_per_leaf min_data min_child_samples min_samples_leaf",
    "min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian min_child_weight",
    "min_gain_to_split min_split_gain",
    "lambda_l1 reg_alpha l1_regularization",
    "lambda_l2 reg_lambda lambda l2_regularization",
    "max_delta_step max_tree_output max_leaf_output",
    "path_smooth",
    "bagging_fraction sub_row subsample bagging",
    "bagging_freq subsample_freq",
    "pos_bagging_fraction pos_sub_row pos_subsample pos_bagging",
    "neg_bagging_fraction neg_sub_row neg_subsample neg_bagging",
    "feature_fraction sub_feature colsample_bytree",
    "feature_fraction_bynode sub_feature_bynode colsample_bynode",
    "extra_trees extra_tree",
    "min_data_per_group",
    "max_cat_threshold",
    "max_cat_to_onehot",
    "cat_l2",
    "cat_smooth",
    "monotone_constraints mc monotone_constraint monotonic_cst",
    "monotone_constraints_method monotone_constraining_method mc_method",
    "monotone_penalty monotone_splits_penalty ms_penalty mc_penalty",
    "is_unbalance unbalance unbalanced_sets",
    "scale_pos_weight",
    "boost_from_average",
    "early_stopping_min_delta",
    "histogram_pool_size hist_pool_size",
    "max_bin max_bins",
    "alpha",
)
_MAIN_NAMES = {name: names.split()[0] for names in _PASSED for name in names.split()}
_OUR_OPTIONS = {
    name: option
    for option, names in {
        "epochs": "num_iterations num_boost_round num_round num_rounds num_trees n_estimators",
        "early_stopping_rounds": "early_stopping_round early_stopping_rounds early_stopping",
        "loss": "objective loss metric",
        "random_state": "seed random_seed random_state",
    }.items()
    for name in names.split()
}
# These change no result, so a set of parameters that is copied from elsewhere may keep them.
_IGNORED = {"verbose", "verbosity", "num_threads", "n_jobs", "deterministic", "force_col_wise", "force_row_wise"}


def by_main_name(given: Mapping[str, Any]) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for name, value in given.items():
        if name in _IGNORED:
            continue
        if name in _OUR_OPTIONS:
            raise ValueError(f"{name!r} is not passed to LightGBM. Set the option {_OUR_OPTIONS[name]!r} instead.")
        if name not in _MAIN_NAMES:
            raise ValueError(f"{name!r} is not a supported LightGBM parameter.{nearest(name, _MAIN_NAMES)}")
        if _MAIN_NAMES[name] in params:
            raise ValueError(f"{_MAIN_NAMES[name]!r} is set twice, once as {name!r}. Keep one.")
        params[_MAIN_NAMES[name]] = value.tolist() if hasattr(value, "tolist") else value  # NumPy's types
    return dict(sorted(params.items()))
