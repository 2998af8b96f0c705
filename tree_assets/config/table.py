"""What `tables.yaml` may say about one table."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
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

from tree_assets.core.errors import nearest
from tree_assets.core.objects import ObjectUrl, path_or_url
from tree_assets.core.options import Options
from tree_assets.diffusion.options import SynthesizerOptions
from tree_assets.ensemble.options import PredictorOptions
from tree_assets.quality.checks.thresholds import Fraction, Thresholds
from tree_assets.tables.io.databases.location import Location, Target
from tree_assets.tables.options import TableOptions

MAX_COPY_ROWS = 1_000_000_000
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


class FileSource(Options):
    path: PathOrUrl | None = None
    sheet: str | None = None
    encoding: str | None = None
    header: PositiveInt | Annotated[list[str], Field(min_length=1)] | None = None  # its row, or names in its place

    @model_validator(mode="wrap")
    @classmethod
    def _allow_a_bare_path(cls, given: Any, validate: Any) -> Any:
        return validate({"path": given} if isinstance(given, str | Path) else given)


class Source(FileSource):
    sql: str | None = None
    url_env: VariableName | None = None
    asset: Annotated[str, Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        given = set(self.model_dump(exclude_none=True))
        if given - {"sheet", "encoding", "header"} != {"path"} and given not in ({"sql", "url_env"}, {"asset"}):
            raise ValueError("give a path, {path: …, sheet: …}, {sql: …, url_env: …} or {asset: …}.")
        return self

    @property
    def label(self) -> str:
        return self.path.name if self.path else self.asset or f"the database in {self.url_env}"


class RowsFile(FileSource):
    path: PathOrUrl


class Destination(Options):
    url_env: VariableName
    table: str = Field(pattern=r"[^.]$")
    replace: bool = Field(False, exclude=True)  # whether rows that no run wrote may be lost. It changes no result.

    @property
    def target(self) -> Target:
        schema, _, name = self.table.rpartition(".")
        return Target(Location(None, self.url_env, schema or None), name, self.replace)


class SynthesizeOptions(SynthesizerOptions):
    """What `synthesize` may say of a table and of a database alike."""

    holdout: Annotated[float, Field(ge=0, le=0.9)] = 0.2

    @property
    def estimator_options(self) -> SynthesizerOptions:
        """The options that a saved `Synthesizer` keeps. The threads are left out, since they change no result."""
        kept = SynthesizerOptions.model_fields.keys() - {"n_jobs", "n_jobs_xgb"}
        return SynthesizerOptions.parse(self.model_dump(include=kept, exclude_unset=True))


class Synthesize(SynthesizeOptions):
    rows: Annotated[int, Field(ge=1, le=MAX_COPY_ROWS)] | None = None  # as many as the source has
    format: Literal["parquet", "csv", "xlsx"] = "parquet"
    to: Destination | None = None
    given: dict[str, str] | PathOrUrl | None = None  # values for every row, or a file of partial rows
    balance: str | dict[str, dict[str, Fraction]] | None = None
    impute: bool = False


class Predict(PredictorOptions):
    apply_to: RowsFile | None = None
    refit: bool = False


class Schedule(Options):
    cron: str
    timezone: str = "UTC"

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone not in (known := available_timezones()):
            raise ValueError(f"{zone!r} is not a time zone such as Europe/Oslo.{nearest(zone, known)}")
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

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given

    @field_validator("schedule", mode="before")
    @classmethod
    def _allow_a_bare_cron(cls, given: Any) -> Any:
        return {"cron": given} if isinstance(given, str) else given


class Table(Job, TableOptions):
    source: Source
    target: str | None = None
    sensitive: list[str] = Field(default_factory=list)  # the columns that the inference attack tries to guess
    synthesize: Synthesize | None = Synthesize()
    predict: Predict | None = None

    @model_validator(mode="before")
    @classmethod
    def _predict_any_target(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("predict") is None:
            return given | {"predict": bool(given.get("target"))}
        return given

    @field_validator("synthesize", "predict", mode="before")
    @classmethod
    def _allow_a_switch(cls, given: Any) -> Any:
        switch = SWITCHES.get(str(given).lower())
        return given if switch is None else {} if switch else None

    @field_validator("sensitive", mode="before")
    @classmethod
    def _allow_a_bare_name(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _has_a_graph(self) -> Self:
        if self.predict and not self.target:
            raise ValueError("predicting needs a target. Name its column with `target`.")
        if not (self.predict or self.synthesize):
            raise ValueError("there is nothing to do. Turn `synthesize` on, or give a `target` to predict.")
        if self.entity and self.synthesize and self.synthesize.impute:
            raise ValueError("`impute` fills unrelated rows, not histories. List the table again without `entity`.")
        return self

    @property
    def schema_options(self) -> TableOptions:
        return TableOptions.model_construct(**{name: getattr(self, name) for name in TableOptions.model_fields})
