"""What `tables.yaml` may say about a lone table."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from tree_assets.analyses.declared import Analyses
from tree_assets.config.job import Balance, Given, Job, PathOrUrl, PathSource, SynthesizeOptions, VariableName
from tree_assets.core.options import Options
from tree_assets.ensemble.options import PredictorOptions
from tree_assets.io.databases.location import Location, Target
from tree_assets.relational.source.options import Names
from tree_assets.schema.options import TableOptions

MAX_COPY_ROWS = 1_000_000_000


class FileSource(PathSource):
    path: PathOrUrl | None = None
    sheet: str | None = None
    encoding: str | None = None
    header: PositiveInt | Annotated[list[str], Field(min_length=1)] | None = None  # its row, or names in its place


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


class Synthesize(SynthesizeOptions):
    rows: Annotated[int, Field(ge=1, le=MAX_COPY_ROWS)] | None = None  # as many as the source has
    format: Literal["parquet", "csv", "xlsx"] = "parquet"
    to: Destination | None = None
    given: Given = None
    balance: Balance = None
    impute: bool = False


class Predict(PredictorOptions):
    apply_to: RowsFile | None = None
    refit: bool = False
    lags: bool = False  # whether a row also sees the earlier rows of its own table
    known_later: Names = Field(default_factory=list)  # columns that only those give, since they come with the target


def check_lags(predict: Predict | None, order_by: list[str] | None) -> None:
    if predict and predict.lags and not (predict.time or order_by):
        raise ValueError("`lags` reads earlier rows. Say which are earlier, with `time` or `order_by`.")
    if predict and predict.known_later and not predict.lags:
        raise ValueError("the columns of `known_later` are read from earlier rows. Set `lags`, or `exclude` them.")


class Table(Job, TableOptions):
    source: Source
    target: str | None = None
    sensitive: list[str] = Field(default_factory=list)  # the columns that the inference attack tries to guess
    analyses: Analyses = Field(default_factory=list)
    synthesize: Synthesize | None = Synthesize()
    predict: Predict | None = None

    @model_validator(mode="before")
    @classmethod
    def _predict_any_target(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("predict") is None:
            return given | {"predict": bool(given.get("target"))}
        return given

    @field_validator("sensitive", mode="before")
    @classmethod
    def _allow_a_bare_name(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _has_a_graph(self) -> Self:
        if self.predict and not self.target:
            raise ValueError("predicting needs a target. Name its column with `target`.")
        check_lags(self.predict, self.order_by)
        if not (self.predict or self.synthesize):
            raise ValueError("there is nothing to do. Turn `synthesize` on, or give a `target` to predict.")
        if self.entity and self.synthesize and self.synthesize.impute:
            raise ValueError("`impute` fills unrelated rows, not histories. List the table again without `entity`.")
        options = self.synthesize if self.order_by and not self.entity else None
        if options and (options.impute or options.given is not None or options.balance is not None):
            raise ValueError(
                "each row of a series follows from those before it, so `given`, `balance` and `impute` cannot work. "
                "List the table again without `order_by`."
            )
        return self
