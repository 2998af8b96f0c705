"""A project: its tables and folders, from `tables.yaml` or from one file named on the command line."""

import json
import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt, ValidationInfo, field_validator, model_validator

from tree_assets.config.database import DatabaseConfig, DatabaseSource
from tree_assets.config.job import READ_FROM_ROWS, Compute, LocalPath, PathOrUrl
from tree_assets.config.table import Source, Table
from tree_assets.config.text import parse_yaml
from tree_assets.core.errors import TreeAssetsError, did_you_mean
from tree_assets.core.options import Options
from tree_assets.generators.options import PRIVACY_OPTIONS
from tree_assets.store import digest

CONFIG_FILE = "tables.yaml"
DEFAULT_STORE = Path(".tree_assets")
MAX_CONFIG_BYTES = 1 << 20
_MAX_NAME = 60
_MAX_KEY = 200  # A key names files, which have at most 255 bytes.


class Project(Options):
    output: PathOrUrl = Field(Path("output"), validate_default=True)
    store: LocalPath = Field(DEFAULT_STORE, validate_default=True)
    compute: Compute | None = None
    keep: PositiveInt = 5  # the versions of each table or database that `clean` retains
    tables: dict[str, Table] = Field(default_factory=dict)
    databases: dict[str, DatabaseConfig] = Field(default_factory=dict)
    _sources: dict[str, Source | DatabaseSource]
    _digests: dict[str, str]

    def model_post_init(self, folder: object) -> None:
        self._sources = {name: job.source for name, job in self.jobs.items()}
        self._digests = {name: _config_digest(job, folder) for name, job in self.jobs.items()}

    @property
    def digests(self) -> dict[str, str]:
        """A digest of what the config says of each table and database, whatever a run has left out."""
        return self._digests

    @property
    def sources(self) -> dict[str, Source | DatabaseSource]:
        """The source of each table and database in the config, also of one that a run has left out."""
        return self._sources

    @property
    def jobs(self) -> dict[str, Table | DatabaseConfig]:
        """The tables, and then the databases."""
        return {**self.tables, **self.databases}

    @field_validator("tables", "databases")
    @classmethod
    def _usable_names(cls, named: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        seen: dict[str, str] = {}
        for name in [*info.data.get("tables", ()), *named]:
            if len(name) > _MAX_NAME or not re.fullmatch(r"\w[\w .-]*", name):
                raise ValueError(f"{name!r} cannot name a folder. Use up to {_MAX_NAME} letters, digits, _ and -.")
            if name in seen.values():
                raise ValueError(f"{name!r} names both a table and a database. Rename one.")
            if (other := seen.setdefault(key_prefix(name).lower().replace("-", "_"), name)) != name:
                raise ValueError(f"{other!r} and {name!r} differ only in letter case or in - and _. Rename one.")
        return named

    @model_validator(mode="after")
    def _has_a_job(self) -> Self:
        if not self.jobs:
            raise ValueError("there is nothing to run. List a table under `tables`, or a database under `databases`.")
        return self

    def require(self, name: str) -> None:
        """Raise unless a table or a database has this name."""
        if name not in self.jobs:
            known = did_you_mean(name, self.jobs) or f" Known: {', '.join(self.jobs)}."
            raise TreeAssetsError(f"There is no table {name!r}.{known}")

    def table(self, name: str) -> Table:
        self.require(name)
        table = self.tables[name]
        return table.model_copy(update={"compute": table.compute or self.compute})

    def database(self, name: str) -> DatabaseConfig:
        database = self.databases[name]
        return database.model_copy(update={"compute": database.compute or self.compute})


def _config_digest(job: Table | DatabaseConfig, folder: object) -> str:
    """Digest a job's config, without its schedule, its workers and the project's folder, which change no result."""
    threads = {"synthesize": {"n_jobs", "n_jobs_xgb"}, "predict": {"n_jobs"}}
    unread: dict[str, Any] = {**dict.fromkeys(["schedule", "watch", "compute", "keep"], True), **threads}
    # Earlier releases lack these keys, and their restores and withdrawals must still hold.
    newer = ("max_moment_auc", "max_invented_tables")
    unread["checks"] = {"undecided", *(name for name in newer if getattr(job.checks, name) is None)}
    unread |= {} if job.analyses else {"analyses": True}
    unread["synthesize"] |= {name for name in PRIVACY_OPTIONS if getattr(job.synthesize, name, None) is None}
    if isinstance(job, Table) and job.predict:
        unread["predict"] |= {"lags", "known_later", "quantile", "exposure"} - job.predict.model_fields_set
    if isinstance(job, DatabaseConfig):
        unread["tables"] = {name: {"predict": {"n_jobs"}} for name in job.kept}
        unread["synthesize"] |= {name for name in ("given", "balance") if getattr(job.synthesize, name, None) is None}
    text = job.model_dump_json(exclude=unread)
    return digest(text.replace(json.dumps(str(folder), ensure_ascii=False)[1:-1], "") if folder else text)


def optional_project(path: Path) -> Project | None:
    """The project, or None where the default config is absent, as it is after runs on single files."""
    return load_project(path) if path.exists() or path != Path(CONFIG_FILE) else None


def load_project(path: str | Path) -> Project:
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            text = file.read(MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        raise TreeAssetsError(f"{path} does not exist. Write one with `tree-assets init FILE`.") from None
    except OSError as error:
        raise TreeAssetsError(f"Cannot read {path}: {error.strerror}.") from None
    if len(text) > MAX_CONFIG_BYTES:
        raise TreeAssetsError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MiB, the limit. Split it into several files.")
    try:
        project = Project.parse(parse_yaml(text), path.absolute().parent)
    except TreeAssetsError as error:
        raise TreeAssetsError(f"{path}: {error}") from None
    # Only this comment tells that an earlier release's `init` wrote the file.
    if b"# Review each kind." in text and any(
        job.synthesize and job.synthesize.epsilon for job in project.jobs.values()
    ):
        raise TreeAssetsError(f"{path}: {READ_FROM_ROWS} Then delete the comment `Review each kind.`")
    return project


def project_of_file(path: Path, header: object = None, encoding: str | None = None, **table: Any) -> Project:
    """The project of one file, with its results in the current folder. `table` is what `tables.yaml` would say."""
    source = {"path": path, "header": header, "encoding": encoding}
    return Project.parse({"tables": {name_after(path): {"source": source, **table}}}, Path.cwd())


def project_of_database(path: Path, **database: Any) -> Project:
    """The project of one SQLite or DuckDB file, with its results in the current folder."""
    return Project.parse({"databases": {name_after(path): {"source": path, **database}}}, Path.cwd())


def name_after(path: Path) -> str:
    """`customers` for `data/customers.csv.gz`, and `orders` for `orders/*.parquet`."""
    for part in reversed(path.absolute().parts):
        stem = re.sub(r"(\.[a-z]\w{1,6})?(\.(gz|bz2|xz|zst|zip))?$", "", part, flags=re.IGNORECASE)
        if name := re.sub(r"[^\w .-]+", "_", stem).strip("_ .-"):
            return name[:_MAX_NAME]
    return "table"


def key_prefix(name: str) -> str:
    """The first part of the table's asset keys: its name, unless that is too long, or Dagster would refuse it."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_MAX_KEY]
    return name if plain == name else f"{plain}_{digest(name)[:6]}"
