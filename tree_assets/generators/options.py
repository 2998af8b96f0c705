"""The synthesizer's options, its two presets, and the subset of settings that each step reads."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from tree_assets.core.options import Options

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
ScheduleName = Literal["geometric", "linear"]
Sampler = Literal["ddpm", "ddim"]
Objective = Literal["x", "v"]
DropoutToken = Literal["mean", "missing", "random"]


class EncodingSettings(Options):
    """What `encode` reads."""

    min_category_count: int
    per_class: bool
    structure: bool  # whether to find value types, lookups and numbers with few values


class NoiseSettings(Options):
    """What `corrupt` reads."""

    schedule: ScheduleName
    timesteps: int
    beta_min: float
    beta_max: float
    eps: float
    sigma_min: float
    sigma_max: float
    noise_samples_per_row: int | Literal["auto"]


class MixtureSettings(Options):
    """What `fit_prior` reads."""

    components: int | Literal["auto"]


class TreeSettings(Options):
    """What `fit_denoiser` reads."""

    objective: Objective
    dropout: float
    dropout_token: DropoutToken
    xgboost_params: dict[str, JsonValue]
    tuned: bool  # whether the parameters that `xgboost_params` leaves unset are chosen from the data


class SamplingSettings(Options):
    """What `assemble` and sampling read."""

    sampler: Sampler
    clip_extremes: bool
    refine: bool  # whether to calibrate the marginals, run the Gibbs sweep and repair structural zeros
    candidates: int
    min_category_count: int = 5  # A model of format 1 or 2 has none here, and needs none.


class Settings(Options):
    """The settings of every step. Each is a cache key of its own."""

    encoding: EncodingSettings
    noise: NoiseSettings
    mixture: MixtureSettings
    trees: TreeSettings
    sampling: SamplingSettings


_COMMON: dict[str, Any] = {
    "beta_min": 0.1,
    "beta_max": 8.0,
    "eps": 0.0,
    "sigma_min": 0.03,
    "sigma_max": 6.0,
    "sampler": "ddpm",
    "objective": "x",
    "dropout_token": "mean",
    "clip_extremes": True,
    "min_category_count": 5,
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": _COMMON
    | {
        "schedule": "geometric",
        "timesteps": 10,
        "noise_samples_per_row": "auto",
        "components": "auto",
        "per_class": False,
        "dropout": 0.0,
        "structure": True,
        "refine": True,
        "candidates": 6,
        "tuned": True,
        "xgboost_params": {},
    },
    "reference": _COMMON
    | {
        "schedule": "linear",
        "timesteps": 50,
        "noise_samples_per_row": 100,
        "components": 0,
        "per_class": True,
        "dropout": 0.1,
        "structure": False,
        "refine": False,
        "candidates": 1,
        "tuned": False,
        "xgboost_params": {"n_estimators": 100, "max_depth": 7, "reg_lambda": 0},
    },
}
_SCHEDULE_OPTIONS = {"linear": ("beta_min", "beta_max", "eps"), "geometric": ("sigma_min", "sigma_max")}
DEFAULT_DELTA = 1e-6
PRIVACY_OPTIONS = ("epsilon", "delta", "budget")
_WITH_EPSILON = (*PRIVACY_OPTIONS, "n_jobs", "n_jobs_xgb", "random_state")
_NOT_EPSILON = "`eps` is an end of the noise schedule, and gives no privacy. For differential privacy, set `epsilon`."
XGBOOST_ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "num_boost_round": "n_estimators",
    "num_round": "n_estimators",
}
XGBOOST_OVERRULED = {
    **dict.fromkeys(["objective", "num_class"], "each column's kind sets it"),
    **dict.fromkeys(["seed", "random_state"], "the synthesizer's random_state sets it"),
    **dict.fromkeys(["nthread", "n_jobs"], "n_jobs_xgb sets it"),
    **dict.fromkeys(["eval_metric", "early_stopping_rounds"], "the trees stop by their own validation loss"),
    "base_score": "the trees start from the prior or from the mean",
}


def resolve_xgboost_params(given: Mapping[str, Any]) -> dict[str, Any]:
    """The user's parameters with aliases resolved, and without those that the synthesizer sets itself."""
    aliased = {XGBOOST_ALIASES[name]: value for name, value in given.items() if name in XGBOOST_ALIASES}
    return aliased | {name: given[name] for name in given if name not in XGBOOST_ALIASES | XGBOOST_OVERRULED}


class SynthesizerOptions(Options):
    """What the user set. An option left at None takes the preset's value."""

    preset: Literal["default", "reference"] = "default"
    schedule: ScheduleName | None = None
    timesteps: Annotated[int, Field(ge=2, le=1000)] | None = None
    noise_samples_per_row: Count | Literal["auto"] | None = None
    beta_min: Positive | None = None
    beta_max: Positive | None = None
    eps: Fraction | None = None
    sigma_min: Positive | None = None
    sigma_max: Positive | None = None
    components: Annotated[int, Field(ge=0, le=10_000)] | Literal["auto"] | None = None
    per_class: bool | None = None
    sampler: Sampler | None = None
    objective: Objective | None = None
    dropout: Fraction | None = None
    dropout_token: DropoutToken | None = None
    clip_extremes: bool | None = None
    min_category_count: Count | None = None
    candidates: Annotated[int, Field(ge=1, le=32)] | None = None
    xgboost_params: dict[str, JsonValue] | None = None
    n_jobs: int | None = None
    n_jobs_xgb: Count = 1
    random_state: Annotated[int, Field(ge=0)] = 0
    epsilon: Annotated[float, Field(ge=0.01, le=1000)] | None = None
    delta: Annotated[float, Field(ge=1e-14, le=1e-3)] | None = None
    budget: Positive | None = None

    @property
    def privacy_delta(self) -> float:
        """The δ of the guarantee."""
        return self.delta or DEFAULT_DELTA

    @property
    def warnings(self) -> list[str]:
        """What the user may have misunderstood."""
        return [_NOT_EPSILON] * bool(self.eps)

    @property
    def settings(self) -> Settings:
        """The options over the preset's values, grouped by the step that reads them."""
        values = self._values()
        parts = {name: field.annotation for name, field in Settings.model_fields.items()}
        return Settings.parse(
            {name: {key: values[key] for key in part.model_fields} for name, part in parts.items() if part}
        )

    def _values(self) -> dict[str, Any]:
        preset, given = PRESETS[self.preset], self.model_dump(exclude_none=True)
        params = preset["xgboost_params"] | resolve_xgboost_params(self.xgboost_params or {})
        return preset | given | {"xgboost_params": params}

    @model_validator(mode="before")
    @classmethod
    def _refuse_eps_for_epsilon(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and (eps := given.get("eps")) is not None:
            is_linear = (given.get("schedule") or given.get("preset")) in ("linear", "reference")
            if not (is_linear and re.match(r"0*(\.|$)|.*e-", str(eps))):
                raise ValueError(f"{_NOT_EPSILON} It is under 1, and belongs to the linear schedule.")
        return given

    @model_validator(mode="after")
    def _refuse_what_epsilon_rules_out(self) -> Self:
        if self.epsilon is None:
            for name in (name for name in ("delta", "budget") if getattr(self, name) is not None):
                raise ValueError(
                    f"{name} has no effect without epsilon, and the copy would not be private: set epsilon"
                )
            return self
        for name, field in SynthesizerOptions.model_fields.items():
            if name not in _WITH_EPSILON and getattr(self, name) != field.default:
                raise ValueError(f"{name} has no effect with epsilon, which has a generator of its own: drop it")
        if self.budget is not None and self.budget < self.epsilon:
            raise ValueError(
                f"budget ({self.budget:g}) is the most that all runs may spend, so it cannot be under epsilon"
            )
        return self

    @model_validator(mode="after")
    def _refuse_what_can_have_no_effect(self) -> Self:
        values = self._values()
        for schedule, names in _SCHEDULE_OPTIONS.items():
            for name in names:
                if getattr(self, name) is not None and values["schedule"] != schedule:
                    raise ValueError(
                        f"{name} belongs to the {schedule} schedule: set schedule to {schedule}, or drop it"
                    )
        for low, high in (("beta_min", "beta_max"), ("sigma_min", "sigma_max")):
            if values[low] > values[high]:
                raise ValueError(f"{low} ({values[low]}) must not be above {high} ({values[high]})")
        if self.dropout_token and not values["dropout"]:
            raise ValueError("dropout_token has no effect while dropout is 0: set dropout, or drop it")
        if values["components"] == 0 and values["xgboost_params"].get("n_estimators") == 0:
            raise ValueError("components and n_estimators are both 0, which leaves no model: raise one")
        if values["xgboost_params"].get("booster", "gbtree") != "gbtree":
            raise ValueError("xgboost_params cannot set booster: the denoisers are plain boosted trees")
        if self.n_jobs == 0:
            raise ValueError("n_jobs must not be 0: leave it out to use all cores")
        return self
