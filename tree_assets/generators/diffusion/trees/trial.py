"""Trying a user's `xgboost_params` on a tiny table, so that XGBoost itself says what it ignores or refuses."""

import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xgboost

from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.generators.options import XGBOOST_ALIASES, XGBOOST_OVERRULED, resolve_xgboost_params
from tree_assets.learning.boosting import Targets, Trainer

_ROWS, _ROUNDS = 200, 4


def try_xgboost_params(given: Mapping[str, Any] | None) -> list[str]:
    """A warning for each parameter that does nothing. Raises for one that XGBoost or our trees cannot take."""
    if not given:
        return []
    params = resolve_xgboost_params(given)
    if type(rounds := params.pop("n_estimators", None)) not in (int, type(None)) or (rounds or 0) < 0:
        raise TreeAssetsError("xgboost_params: n_estimators must be a whole number, 0 or more.")
    ignored = {name: XGBOOST_OVERRULED[name] for name in given if name in XGBOOST_OVERRULED}
    ignored |= {name: f"{XGBOOST_ALIASES[name]} is set too" for name in given if XGBOOST_ALIASES.get(name) in given}
    if problem := _fit_error(params):
        errors_by_name = {name: _fit_error({name: value}) for name, value in params.items()}
        name, problem = next(
            ((name, error) for name, error in errors_by_name.items() if error), ("these together", problem)
        )
        raise TreeAssetsError(f"xgboost_params cannot take {name}. {problem}")
    messages = _warnings(params)
    unused = re.findall(r'"([^"]+)"', "".join(re.findall(r"Parameters: \{(.*?)\} are not used", messages, re.DOTALL)))
    known = [*xgboost.XGBModel().get_params(), *XGBOOST_ALIASES]
    ignored |= {
        name: f"XGBoost does not use it.{did_you_mean(name, set(known) - {name})}" for name in unused if name in params
    }
    if "device" in params and re.search("GPU|CUDA", messages):
        ignored["device"] = "XGBoost finds no GPU that it can use"
    return [
        f"xgboost_params: {name} does nothing, since {why}{'.' * (why[-1] not in '.?')}"
        for name, why in ignored.items()
    ]


def _fit(params: Mapping[str, Any]) -> None:
    """Fit a regressor and a classifier. Each fit checks the converted trees against XGBoost's predictions."""
    rng = np.random.default_rng(0)
    binned = rng.integers(0, [[256], [256], [256], [5]], (4, _ROWS)).astype(np.uint8)
    fixed = {"nthread": 1, "n_estimators": _ROUNDS}
    trainer = Trainer(binned, [0, 0, 0, 5], np.arange(4), np.zeros(_ROWS, bool), {**params, **fixed}, _ROUNDS)
    trainer.fit(Targets(binned[0] / 50 + binned[3] % 2), seed=0)
    trainer.fit(Targets(binned[1] // 100, np.zeros((3, _ROWS), np.float32)), seed=0)


def _fit_error(params: Mapping[str, Any]) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            _fit(params)
    except TreeAssetsError as error:
        return str(error)
    except (ValueError, TypeError, LookupError, AttributeError) as error:  # from XGBoost's Python side
        return f"XGBoost refused it: {str(error).splitlines()[0].rstrip('.')}."
    return None


def _warnings(params: Mapping[str, Any]) -> str:
    with warnings.catch_warnings(record=True, action="always") as caught, xgboost.config_context(verbosity=1):
        _fit({**params, "validate_parameters": True, "verbosity": 1})
    return "\n".join(str(warning.message) for warning in caught or ())
