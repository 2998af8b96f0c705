"""The predictor's options, and the subset of them that each step reads."""

import re
from collections.abc import Mapping
from math import isclose
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from tree_assets.core.options import Options
from tree_assets.ensemble.lightgbm_params import CLASS_WEIGHTS, CONSTRAINTS, MAX_BIN, by_main_name

Part = TypeVar("Part", bound=Options)
Loss = Literal["mse", "mae", "huber", "poisson", "tweedie", "quantile", "log_loss"]
Word = Annotated[str, Field(pattern=r"^[\w.+-]+$")]  # LightGBM would read more parameters after a space
LightGBMValue = bool | int | float | Word | list[int] | list[list[int | str]] | dict[str, int]
Preset = Literal["default", "reference"]

LOG_LOSSES, ROBUST_LOSSES = ("poisson", "tweedie"), ("mae", "huber", "quantile")
SAMPLE_RATIOS = (0.8, 0.7, 0.6, 0.5, 0.4)
MAX_MODELS = 100
REFERENCE_EPOCHS = 100
# Each spelling of a length of time, as a count and a unit.
_UNITS = {
    spelling: length
    for spellings, length in {
        " date dates": (1, "dates"),
        "d day days daily": (1, "days"),
        "w week weeks weekly": (7, "days"),
        "m mo month months monthly": (1, "months"),
        "q quarter quarters quarterly": (3, "months"),
        "y year years yearly": (12, "months"),
    }.items()
    for spelling in spellings.split(" ")
}


def _subset(options: Options, part: type[Part]) -> Part:
    return part.parse({name: getattr(options, name) for name in part.model_fields})


class Seeded(Options):
    random_state: NonNegativeInt = 0


class Targeted(Options):
    loss: Loss | None = None  # chosen from the target
    quantile: Annotated[float, Field(gt=0, lt=1)] = 0.5  # what the loss `quantile` predicts
    exposure: str | None = None  # the column to which the target is proportional
    min_category_count: PositiveInt = 5  # rarer categories, and this many values at a column's ends, are not learnt


class Splitting(Seeded, Targeted):
    # The fractions of train, valid and test; or the first date of valid and the first of test.
    split: tuple[float, float, float] | tuple[str, str] = (0.7, 0.1, 0.2)
    time: str | None = None
    horizon: NonNegativeInt = 0
    group: str | None = None

    @field_validator("split", mode="before")
    @classmethod
    def _read_split(cls, given: Any) -> Any:
        if not isinstance(given, list | tuple) or len(given) not in (2, 3):
            raise ValueError("give three shares, as [0.7, 0.1, 0.2], or the dates on which valid and test begin.")
        if len(given) == 2:
            return tuple(map(str, given))
        train, valid, test = fractions = tuple(float(str(fraction)) for fraction in given)
        if not (train > 0 and valid >= 0 and test > 0 and isclose(sum(fractions), 1, abs_tol=0.011)):
            raise ValueError("the shares of train, valid and test must add up to 1, and only valid may be 0.")
        return fractions

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        if self.time and self.group:
            raise ValueError("rows are split by `time` or by `group`. Set only one of them.")
        if not self.time and self.horizon:
            raise ValueError("`horizon` counts dates. Name their column with `time`.")
        if not self.time and len(self.split) == 2:
            raise ValueError(
                "a `split` of two values gives dates. Name their column with `time`, or give three shares."
            )
        return self


class Binning(Seeded, Targeted):
    exclude: tuple[str, ...] = ()
    max_bin: Annotated[int, Field(ge=2, le=MAX_BIN)] = MAX_BIN
    alpha: PositiveFloat | None = None  # where the Huber loss turns linear
    tweedie_variance_power: Annotated[float, Field(gt=1, lt=2)] = 1.5
    # These class weights apply to the held-out rows too, since calibration would otherwise undo them.
    scale_pos_weight: PositiveFloat = 1.0
    is_unbalance: bool = False
    with_folds: bool = False
    stops_on_valid: bool = False  # the validation rows take the place of the folds, however few they are
    with_linear: bool = False
    with_limits: bool = True


class Boosting(Seeded):
    preset: Preset = "default"
    epochs: PositiveInt | None = None
    early_stopping_rounds: PositiveInt | None = None
    lightgbm_params: dict[str, LightGBMValue] = Field(default_factory=dict)

    @field_validator("lightgbm_params", mode="before")
    @classmethod
    def _use_main_names(cls, given: Any) -> Any:
        return by_main_name(given) if isinstance(given, Mapping) else given or {}

    @property
    def fixed_rounds(self) -> int | None:
        """The rounds of each sub-model, or None if they are found on held-out rows."""
        return self.epochs or (REFERENCE_EPOCHS if self.preset == "reference" else None)


class Reweighting(Options):
    enable_sr: bool | None = None  # None: if a trial on held-out rows shows that it helps
    alpha1: NonNegativeFloat = 1.0
    alpha2: NonNegativeFloat = 1.0
    bins_sr: Annotated[int, Field(ge=1, le=1000)] = 10
    decay: Annotated[float, Field(ge=0, le=1)] = 0.5


class Selecting(Seeded):
    preset: Preset = "default"
    enable_fs: bool | None = None  # None: only among the features that do not clearly help on held-out rows
    bins_fs: PositiveInt = 5
    sample_ratios: tuple[Annotated[float, Field(ge=0, le=1)], ...] = SAMPLE_RATIOS

    @model_validator(mode="after")
    def _check_ratios(self) -> Self:
        if len(self.sample_ratios) != self.bins_fs:
            raise ValueError(f"`sample_ratios` has {len(self.sample_ratios)} entries, but `bins_fs` is {self.bins_fs}.")
        if not self.sample_ratios[0]:
            raise ValueError("the first of `sample_ratios` must be above 0, or no feature may be left.")
        return self


class Hyperparameters(Selecting, Reweighting, Boosting, Targeted):
    """Every option that shapes a fitted ensemble."""

    num_models: Annotated[int, Field(ge=1, le=MAX_MODELS)] = 6
    # By default learnt or, with fixed rounds, 1 for the first and 0.2 for the rest.
    sub_weights: tuple[NonNegativeFloat, ...] | None = None

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if (count := len(self.model_weights)) != self.num_models:
            raise ValueError(f"`sub_weights` has {count} entries, but `num_models` is {self.num_models}.")
        if not any(self.model_weights):
            raise ValueError("one of `sub_weights` must be above 0.")
        if self.quantile != 0.5 and self.loss != "quantile":
            raise ValueError("`quantile` belongs to `loss: quantile`. Set that too.")
        if self.loss == "quantile" and "alpha" in self.lightgbm_params:
            raise ValueError("'alpha' is not passed to LightGBM with this loss. Set the option 'quantile' instead.")
        _ = self.binning  # Building it validates its part of `lightgbm_params`.
        return self

    @property
    def model_weights(self) -> tuple[float, ...]:
        return (1.0, *[0.2] * (self.num_models - 1)) if self.sub_weights is None else self.sub_weights

    @property
    def binning(self) -> Binning:
        shared = ("max_bin", "alpha", "tweedie_variance_power")
        params = {name: value for name, value in self.lightgbm_params.items() if name in shared}
        params["with_limits"] = self.preset != "reference"
        if not self.fixed_rounds:
            params |= {name: value for name, value in self.lightgbm_params.items() if name in CLASS_WEIGHTS}
            params |= {"with_folds": True, "stops_on_valid": bool(self.early_stopping_rounds)}
            params |= {"with_linear": self.lightgbm_params.keys().isdisjoint(CONSTRAINTS)}
        return Binning.parse(self.model_dump(include={*Targeted.model_fields, "random_state"}) | params)

    @property
    def boosting(self) -> Boosting:
        return _subset(self, Boosting)

    @property
    def reweighting(self) -> Reweighting:
        return _subset(self, Reweighting).model_copy(update={"enable_sr": self._resolve_switch(self.enable_sr)})

    @property
    def selection(self) -> Selecting:
        return _subset(self, Selecting).model_copy(update={"enable_fs": self._resolve_switch(self.enable_fs)})

    def _resolve_switch(self, given: bool | None) -> bool | None:
        """With fixed rounds there are no folds to try a step on, so it is on unless it was turned off."""
        return True if given is None and self.fixed_rounds else given


class EnsembleOptions(Hyperparameters):
    """What the estimators take."""

    n_jobs: int | None = None  # all cores

    @property
    def hyperparameters(self) -> Hyperparameters:
        return _subset(self, Hyperparameters)


class Span(Options):
    """A number of the source's dates, or a length of the calendar."""

    count: Annotated[int, Field(ge=1, le=100_000)]
    unit: Literal["dates", "days", "months"]

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, given: Any, validate: Any) -> Any:
        if isinstance(given, Mapping | Span):
            return validate(given)
        match = re.fullmatch(r"(\d{0,9}) *([a-z]*)", str(given).strip().lower())
        if not (match and match[0] and match[2] in _UNITS):
            raise ValueError("give a number of dates, such as 20, or a length, such as 30 days, month or 2 years.")
        size, unit = _UNITS[match[2]]
        return validate({"count": size * int(match[1] or 1), "unit": unit})


class WalkForward(Options):
    every: Span
    window: Span | None = None  # all earlier dates
    start: str | None = None  # the first date to predict

    @field_validator("window", mode="before")
    @classmethod
    def _read_expanding(cls, given: Any) -> Any:
        return None if str(given).lower() in ("growing", "expanding") else given


class Extras(Options):
    """What is written beside each row's prediction."""

    explain: Annotated[int, Field(ge=0, le=100)] = 0  # the number of reasons for each row
    interval: Annotated[float, Field(gt=0, lt=1)] | None = None  # its coverage


class PredictorOptions(EnsembleOptions, Splitting, Extras):
    """What a table's `predict:` block takes."""

    exclude: tuple[str, ...] = ()
    walk_forward: WalkForward | None = None

    @model_validator(mode="after")
    def _check_walk_forward(self) -> Self:
        if self.walk_forward and not self.time:
            raise ValueError("`walk_forward` steps through dates. Name their column with `time`.")
        return self

    @field_validator("exclude", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @property
    def extras(self) -> Extras:
        return _subset(self, Extras)

    @property
    def splitting(self) -> Splitting:
        return _subset(self, Splitting)

    @property
    def binning(self) -> Binning:
        # The test rows' groups are all new, so nothing that is learnt about a group could help.
        left_out = {*self.exclude, *filter(None, [self.group])}
        return super().binning.model_copy(update={"exclude": tuple(sorted(left_out))})
