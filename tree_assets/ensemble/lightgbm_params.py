"""The LightGBM parameters that a user may set, by LightGBM's main name for each.

The others are refused, since they would read files, open sockets, make a result depend on the number of threads, or
grow trees that are not a plain sum of leaves.
"""

from collections.abc import Mapping
from typing import Any

from tree_assets.core.errors import TreeAssetsError, did_you_mean

MAX_BIN = 255
CLASS_WEIGHTS = ("scale_pos_weight", "is_unbalance")
CONSTRAINTS = ("monotone_constraints", "interaction_constraints")

# Each entry is a main name and its aliases.
_SUPPORTED = (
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
    "interaction_constraints",
    "data_sample_strategy",
    "top_rate",
    "other_rate",
    "bagging_seed bagging_fraction_seed",
    "feature_fraction_seed",
    "extra_seed",
    "is_unbalance unbalance unbalanced_sets",
    "scale_pos_weight",
    "boost_from_average",
    "early_stopping_min_delta",
    "histogram_pool_size hist_pool_size",
    "max_bin max_bins",
    "alpha",
    "tweedie_variance_power",
)
_MAIN_NAMES = {name: names.split()[0] for names in _SUPPORTED for name in names.split()}
_REPLACED_BY_OPTION = {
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
_IGNORED = {
    *("verbose", "verbosity", "silent", "importance_type", "first_metric_only", "is_provide_training_metric"),
    *("num_threads", "num_thread", "nthread", "nthreads", "n_jobs"),
    *("deterministic", "force_col_wise", "force_row_wise", "two_round", "is_enable_sparse", "feature_pre_filter"),
    *("subsample_for_bin", "bin_construct_sample_cnt", "data_random_seed", "data_seed"),  # LightGBM does no binning.
}
# These are accepted only with values that match what the ensemble does anyway.
_ALLOWED_VALUES = {
    name: values.split()
    for names, values in {
        "boosting boosting_type boost": "gbdt gbrt goss",
        "device device_type": "cpu",
        "tree_learner tree tree_type tree_learner_type": "serial",
        "task task_type": "train",
        "linear_tree linear_trees zero_as_missing use_quantized_grad": "false",
        "use_missing": "true",
        "num_machines": "1",
    }.items()
    for name in names.split()
}


def by_main_name(given: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that shape the trees. One that is None is left at its default, as LightGBM leaves it."""
    params: dict[str, Any] = {}
    for name, value in given.items():
        if name in _IGNORED or value is None:
            continue
        if name in _ALLOWED_VALUES:
            if (word := str(value).lower()) not in _ALLOWED_VALUES[name]:
                raise ValueError(f"{name!r} can only be {' or '.join(_ALLOWED_VALUES[name])}.")
            params |= {"data_sample_strategy": word} if word == "goss" else {}
            continue
        if name in _REPLACED_BY_OPTION:
            raise ValueError(
                f"{name!r} is not passed to LightGBM. Set the option {_REPLACED_BY_OPTION[name]!r} instead."
            )
        if name not in _MAIN_NAMES:
            raise ValueError(f"{name!r} is not a supported LightGBM parameter.{did_you_mean(name, _MAIN_NAMES)}")
        if _MAIN_NAMES[name] in params:
            raise ValueError(f"{_MAIN_NAMES[name]!r} is set twice, once as {name!r}. Keep one.")
        params[_MAIN_NAMES[name]] = value.tolist() if hasattr(value, "tolist") else value  # NumPy's types
    return dict(sorted(params.items()))


def for_features(params: dict[str, Any], names: list[str], categorical: set[int], kept: list[int]) -> dict[str, Any]:
    """The parameters for a booster that sees only the features `kept`, with the constraints renumbered to match."""
    adapted = dict(params)
    if "monotone_constraints" in params:
        signs = _monotone_signs(params["monotone_constraints"], names, categorical)
        adapted["monotone_constraints"] = [signs[feature] for feature in kept]
    if given := adapted.pop("interaction_constraints", None):
        if not (isinstance(given, list) and all(isinstance(group, list) for group in given)):
            raise TreeAssetsError("`interaction_constraints` is a list of lists of features, as [[a, b], [c]].")
        groups = [{_position(feature, names, "interaction_constraints") for feature in group} for group in given]
        groups = [group for group in groups if not group.isdisjoint(kept)]
        if groups:
            adapted["interaction_constraints"] = [
                [i for i, feature in enumerate(kept) if feature in group] for group in groups
            ]
        else:  # No feature may be used, but LightGBM would read an empty list as no constraint.
            adapted["min_data_in_leaf"] = 2**30
    return adapted


def _monotone_signs(given: Any, names: list[str], categorical: set[int]) -> list[int]:
    if isinstance(given, dict):
        by_position = {_position(name, names, "monotone_constraints"): sign for name, sign in given.items()}
        given = [by_position.get(position, 0) for position in range(len(names))]
    if not isinstance(given, list) or len(given) != len(names) or any(sign not in (-1, 0, 1) for sign in given):
        raise TreeAssetsError(f"`monotone_constraints` needs -1, 0 or 1 for each of {', '.join(names)}.")
    # LightGBM would abort the whole process.
    if unordered := [names[position] for position in sorted(categorical) if given[position]]:
        raise TreeAssetsError(
            f"`monotone_constraints` constrains {unordered[0]!r}, whose categories have no order. "
            "Give it 0, or make it a column of numbers."
        )
    return given


def _position(feature: int | str, names: list[str], parameter: str) -> int:
    """A feature's position, from its name or its position. YAML gives either as text."""
    positions = {str(i): i for i in range(len(names))} | {name: i for i, name in enumerate(names)}
    if (position := feature if isinstance(feature, int) else positions.get(feature)) not in range(len(names)):
        raise TreeAssetsError(f"`{parameter}` names {feature!r}, which is none of {', '.join(names)}.")
    return int(position or 0)
