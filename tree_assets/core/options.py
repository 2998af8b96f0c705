"""Options as users give them, checked the same way in Python and in YAML."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from tree_assets.core.errors import TreeAssetsError, did_you_mean

_PROBLEMS_SHOWN = 5
Name = Annotated[str, BeforeValidator(str)]  # YAML reads a name such as 2024 as a number.


class Options(BaseModel):
    """A frozen set of options in which an unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, given: object, context: object = None) -> Self:
        """Validate a mapping. The first few problems are raised as one `TreeAssetsError`."""
        try:
            return cls.model_validate(given, context=context)
        except ValidationError as error:
            raise TreeAssetsError("\n".join(map(_explain, error.errors()[:_PROBLEMS_SHOWN]))) from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, Mapping) else ():
            if key not in known:
                raise ValueError(
                    f"unknown key {key!r}.{did_you_mean(key, known) or ' Known: ' + ', '.join(known) + '.'}"
                )
        return given


def as_list(given: Any) -> Any:
    """An option that takes a list, but may be given one item or None."""
    return [] if given is None else given if isinstance(given, list | tuple) else [given]


def _explain(problem: Mapping[str, Any]) -> str:
    # The value is left out: it may be a secret typed in the wrong place.
    place = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
