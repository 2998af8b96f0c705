"""How a table's graph is declared: assets, each made of one or a few stored steps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from tree_assets.config.table import Destination
from tree_assets.store import digest, file_digest

_PACKAGE = Path(__file__).parent.parent
_PACKAGES_BEHIND = {  # each module of `work`
    "source": ("core", "tables"),
    "synthesis": ("core", "tables", "diffusion"),
    "checks": ("core", "tables", "diffusion", "quality"),
    "prediction": ("core", "tables", "ensemble", "quality"),
    "results": ("core", "tables", "ensemble", "quality"),
}


@dataclass(frozen=True)
class Step:
    """A call of a function in `work`. Its key in the store is a digest of `reads`, `options`, `files` and the code."""

    name: str
    work: str  # `module.function`: a name, so that a cached run never pays for importing the model libraries
    reads: tuple[str, ...] = ()  # earlier steps
    options: Mapping[str, Any] = field(default_factory=dict)
    files: Path | None = None  # a file, folder or glob that it reads
    levels: int = 0  # if set, the work yields one record for each noise level, and each is stored by itself
    always: bool = False  # it reads something that we cannot take a digest of, such as a database
    guard: bool = False  # it only refuses work that is too large, so it does not count as computing the asset
    n_jobs: int | None = None
    threads: int = 1  # of each worker
    dask: str | None = None

    def function(self) -> Callable[..., Any]:
        module, name = self.work.split(".")
        return getattr(import_module(f"tree_assets.pipeline.work.{module}"), name)

    @property
    def code_version(self) -> str:
        return _code_version(self.work.split(".")[0])


@dataclass(frozen=True)
class Asset:
    name: str
    group: str
    description: str
    steps: tuple[Step, ...]
    checks: str | None = None  # the subject of the checks that it reports
    rows: str | None = None  # the step whose table a user's asset downstream receives
    upstream: str | None = None  # the key of a user's asset that it reads
    to: Destination | None = None  # a database table that it replaces with the copy


def parents(graph: list[Asset]) -> dict[str, list[str]]:
    """Each asset's nearest ancestors. It reaches the others through them, which keeps the picture in the UI simple."""
    owners = {step.name: asset.name for asset in graph for step in asset.steps}
    ancestors: dict[str, set[str]] = {}
    nearest = {}
    for asset in graph:
        needed = {owners[name] for step in asset.steps for name in step.reads} - {asset.name}
        further = set().union(*(ancestors[name] for name in needed))
        nearest[asset.name] = sorted(needed - further)
        ancestors[asset.name] = needed | further
    return nearest


@cache
def _code_version(module: str) -> str:
    paths = [path for package in _PACKAGES_BEHIND[module] for path in sorted((_PACKAGE / package).rglob("*.*"))]
    paths += [_PACKAGE / "pipeline" / name for name in (f"work/{module}.py", "task.py", "facts.py")]
    return digest([file_digest(path) for path in paths if path.parent.name != "__pycache__"])
