"""What `tables.yaml` may say about any job, be it a table or a database."""

import re
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tree_assets.core.errors import did_you_mean
from tree_assets.core.objects import ObjectUrl, path_or_url
from tree_assets.core.options import Options
from tree_assets.generators.options import SynthesizerOptions
from tree_assets.quality.checks.catalogue import checks_of
from tree_assets.quality.checks.thresholds import Fraction, Thresholds

READ_FROM_ROWS = (
    "`init` read the kinds, formats and keys here from the real rows, and with `epsilon` all that the config says "
    "counts as public. Keep only what you would know without those rows."
)
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _relative_to_config(given: object, info: ValidationInfo) -> Path | ObjectUrl:
    if not isinstance(given, str | Path | ObjectUrl):
        raise ValueError("give a path.")
    place = path_or_url(given)
    return Path(info.context or "", place) if isinstance(place, Path) else place


def _on_disk(path: Path, info: ValidationInfo) -> Path:
    if re.match(r"[\w+]{2,}:/", str(path)):  # The message leaves it out, since a URL may hold a password.
        raise ValueError("give a local path, not a URL.")
    return Path(info.context or "", path.expanduser())


def _variable_name(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("give the name of an environment variable that holds the URL, such as DB_URL.")
    return name


LocalPath = Annotated[Path, AfterValidator(_on_disk)]
PathOrUrl = Annotated[Path | ObjectUrl, PlainValidator(_relative_to_config), PlainSerializer(str)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Given = dict[str, str] | PathOrUrl | None  # values for every subject, or a file of partial rows
Balance = str | dict[str, dict[str, Fraction]] | None


class PathSource(Options):
    """A source that may be written as a bare path."""

    @model_validator(mode="wrap")
    @classmethod
    def _allow_a_bare_path(cls, given: Any, validate: Any) -> Any:
        return validate({"path": given} if isinstance(given, str | Path) else given)


class SynthesizeOptions(SynthesizerOptions):
    """What `synthesize` may say of a table and of a database alike."""

    holdout: Annotated[float, Field(ge=0, le=0.9)] = 0.2

    @model_validator(mode="after")
    def _refuse_what_reads_real_rows(self) -> Self:
        reasons = {
            "holdout": "every subject is measured, and no attack needs a control",
            "given": "partial rows may be real. Draw a longer copy, and filter it",
            "balance": "the private generator cannot be steered. Draw a longer copy, and filter it",
            "impute": "it writes the real rows. List the table again without epsilon",
        }
        for name in reasons.keys() & self.model_fields_set if self.epsilon else ():
            if getattr(self, name):
                raise ValueError(f"{name} cannot be set with epsilon, since {reasons[name]}")
        return self

    @property
    def estimator_options(self) -> SynthesizerOptions:
        """The options that a saved `Synthesizer` keeps. The threads are left out, since they change no result."""
        kept = SynthesizerOptions.model_fields.keys() - {"n_jobs", "n_jobs_xgb"}
        return SynthesizerOptions.parse(self.model_dump(include=kept, exclude_unset=True))


class Schedule(Options):
    cron: str
    timezone: str = "UTC"

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone not in (known := available_timezones()):
            raise ValueError(f"{zone!r} is not a time zone such as Europe/Oslo.{did_you_mean(zone, known)}")
        return zone


class Compute(Options):
    dask: str = Field(min_length=1)


class Job(Options):
    """How a table or a database is checked, and when and where it runs."""

    checks: Thresholds = Thresholds()
    schedule: Schedule | None = None
    watch: bool = False
    compute: Compute | None = None
    keep: PositiveInt | None = None  # versions; by default, as the project says
    read_from_rows: bool = Field(False, exclude=True)  # `init` sets it, for the kinds and keys that it writes

    @model_validator(mode="after")
    def _refuse_what_voids_the_guarantee(self) -> Self:
        if not getattr(getattr(self, "synthesize", None), "epsilon", None):
            return self
        if self.read_from_rows:
            raise ValueError(f"{READ_FROM_ROWS} Then delete the line `read_from_rows`.")
        gates = {check.setting for check in checks_of("database") if check.is_blocking(True)} | {"undecided"}
        for name in sorted(gates & self.checks.model_fields_set):
            raise ValueError(
                f"checks.{name} cannot be set with epsilon. A check reads the real rows, so to publish by its verdict "
                "would tell of them."
            )
        return self

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given

    @field_validator("schedule", mode="before")
    @classmethod
    def _allow_a_bare_cron(cls, given: Any) -> Any:
        return {"cron": given} if isinstance(given, str) else given

    @field_validator("synthesize", "predict", mode="before", check_fields=False)
    @classmethod
    def _allow_a_switch(cls, given: Any) -> Any:
        switch = SWITCHES.get(str(given).lower())
        return given if switch is None else {} if switch else None
