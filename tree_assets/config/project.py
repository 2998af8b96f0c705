"""A project: its tables and folders, from `tables.yaml` or from one file named on the command line."""

import re
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from tree_assets.config.table import Compute, LocalPath, PathOrUrl, Source, Table
from tree_assets.config.text import parse_yaml
from tree_assets.core.errors import TreeAssetsError, nearest
from tree_assets.core.options import Options
from tree_assets.store import digest

CONFIG_FILE = "tables.yaml"
DEFAULT_STORE = Path(".tree_assets")
MAX_CONFIG_BYTES = 1 << 20
_MAX_NAME = 60


class Project(Options):
    output: PathOrUrl = Field(Path("output"), validate_default=True)
    store: LocalPath = Field(DEFAULT_STORE, validate_default=True)
    compute: Compute | None = None
    tables: dict[str, Table] = Field(min_length=1)
    _sources: dict[str, Source]

    def model_post_init(self, _: object) -> None:
        self._sources = {name: table.source for name, table in self.tables.items()}

    @property
    def sources(self) -> dict[str, Source]:
        """The source of each table in the config, also of one that a run has left out of `tables`."""
        return self._sources

    @field_validator("tables")
    @classmethod
    def _usable_names(cls, tables: dict[str, Table]) -> dict[str, Table]:
        seen: dict[str, str] = {}
        for name in tables:
            if len(name) > _MAX_NAME or not re.fullmatch(r"\w[\w .-]*", name):
                raise ValueError(f"{name!r} cannot name a folder. Use up to {_MAX_NAME} letters, digits, _ and -.")
            if (other := seen.setdefault(key_prefix(name).lower().replace("-", "_"), name)) != name:
                raise ValueError(f"{other!r} and {name!r} differ only in letter case or in - and _. Rename one.")
        return tables

    def table(self, name: str) -> Table:
        if name not in self.tables:
            known = nearest(name, self.tables) or f" Known: {', '.join(self.tables)}."
            raise TreeAssetsError(f"There is no table {name!r}.{known}")
        table = self.tables[name]
        return table.model_copy(update={"compute": table.compute or self.compute})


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
        return Project.parse(parse_yaml(text), path.absolute().parent)
    except TreeAssetsError as error:
        raise TreeAssetsError(f"{path}: {error}") from None


def project_of_file(path: Path, header: object = None, encoding: str | None = None, **table: Any) -> Project:
    """The project of one file, with its results in the current folder. `table` is what `tables.yaml` would say."""
    source = {"path": path, "header": header, "encoding": encoding}
    return Project.parse({"tables": {name_after(path): {"source": source, **table}}}, Path.cwd())


def name_after(path: Path) -> str:
    """`customers` for `data/customers.csv.gz`, and `orders` for `orders/*.parquet`."""
    for part in reversed(path.absolute().parts):
        stem = re.sub(r"(\.[a-z]\w{1,6})?(\.(gz|bz2|xz|zst|zip))?$", "", part, flags=re.IGNORECASE)
        if name := re.sub(r"[^\w .-]+", "_", stem).strip("_ .-"):
            return name[:_MAX_NAME]
    return "table"


def key_prefix(name: str) -> str:
    """The first part of the table's asset keys: its name, unless that has characters that Dagster refuses."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if plain == name else f"{plain}_{digest(name)[:6]}"
