"""The predictor's options, and the narrow part of them that each step reads."""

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
from tree_assets.ensemble.lightgbm_params import MAX_BIN, by_main_name

Part = TypeVar("Part", bound=Options)
Loss = Literal["mse", "mae", "huber", "log_loss"]
Word = Annotated[str, Field(pattern=r"^[\w.+-]+$")]  # LightGBM would read more parameters after a space

SAMPLE_RATIOS = (0.8, 0.7, 0.6, 0.5, 0.4)
MAX_MODELS = 100


def _narrow(options: Options, part: type[Part]) -> Part:
    return part.parse({name: getattr(options, name) for name in part.model_fields})


class Seeded(Options):
    random_state: NonNegativeInt = 0


class Targeted(Options):
    loss: Loss | None = None  # by the target: log_loss for classes, else mse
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


class Binning(Targeted):
    exclude: tuple[str, ...] = ()
    max_bin: Annotated[int, Field(ge=2, le=MAX_BIN)] = MAX_BIN
    alpha: PositiveFloat | None = None  # where the Huber loss turns linear


class Boosting(Seeded):
    epochs: PositiveInt = 100
    early_stopping_rounds: PositiveInt | None = None
    lightgbm_params: dict[str, bool | int | float | Word | list[int]] = Field(default_factory=dict)

    @field_validator("lightgbm_params", mode="before")
    @classmethod
    def _use_main_names(cls, given: Any) -> Any:
        return by_main_name(given) if isinstance(given, Mapping) else given or {}


class Reweighting(Options):
    enable_sr: bool = True
    alpha1: NonNegativeFloat = 1.0
    alpha2: NonNegativeFloat = 1.0
    bins_sr: Annotated[int, Field(ge=1, le=1000)] = 10
    decay: Annotated[float, Field(ge=0, le=1)] = 0.5


class Selecting(Seeded):
    enable_fs: bool = True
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
    sub_weights: tuple[NonNegativeFloat, ...] | None = None  # 1, then 0.2 for each other

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if (count := len(self.model_weights)) != self.num_models:
            raise ValueError(f"`sub_weights` has {count} entries, but `num_models` is {self.num_models}.")
        if not any(self.model_weights):
            raise ValueError("one of `sub_weights` must be above 0.")
        _ = self.binning  # checks its part of `lightgbm_params`
        return self

    @property
    def model_weights(self) -> tuple[float, ...]:
        return (1.0, *[0.2] * (self.num_models - 1)) if self.sub_weights is None else self.sub_weights

    @property
    def binning(self) -> Binning:
        ours = {name: value for name, value in self.lightgbm_params.items() if name in Binning.model_fields}
        return Binning.parse(_narrow(self, Targeted).model_dump() | ours)

    @property
    def boosting(self) -> Boosting:
        return _narrow(self, Boosting)

    @property
    def reweighting(self) -> Reweighting:
        return _narrow(self, Reweighting)

    @property
    def selection(self) -> Selecting:
        return _narrow(self, Selecting)


class EnsembleOptions(Hyperparameters):
    """What the estimators take."""

    n_jobs: int | None = None  # all cores

    @property
    def hyperparameters(self) -> Hyperparameters:
        return _narrow(self, Hyperparameters)


class PredictorOptions(EnsembleOptions, Splitting):
    """What a table's `predict:` block takes."""

    exclude: tuple[str, ...] = ()

    @field_validator("exclude", mode="before")
    @classmethod
    def _allow_one_name(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @property
    def splitting(self) -> Splitting:
        return _narrow(self, Splitting)

    @property
    def binning(self) -> Binning:
        # The test rows' groups are all new, so nothing that is learnt about a group could help.
        left_out = {*self.exclude, *filter(None, [self.group])}
        return super().binning.model_copy(update={"exclude": tuple(sorted(left_out))})
