"""How a job's graph is declared: assets, each made of a few stored steps."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from tree_assets.config.database import DatabaseDestination
from tree_assets.config.project import key_prefix
from tree_assets.config.table import Destination
from tree_assets.core.objects import ObjectUrl
from tree_assets.pipeline.code_version import code_version
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.relational.source.options import LONE

MEASUREMENTS = "measurements"  # with `epsilon`, the asset that spends the budget


@dataclass(frozen=True)
class Step:
    """A call of a function in `ops`. Its key in the store is a digest of `reads`, `options`, `files` and the code."""

    name: str
    op: str  # `module.function`: a name, so that a cached run never pays for importing the model libraries
    reads: tuple[str, ...] = ()  # earlier steps
    options: Mapping[str, Any] = field(default_factory=dict)
    files: Path | ObjectUrl | None = None  # a file, folder or glob that it reads
    timesteps: int = 0  # if set, the function yields one record for each timestep, and each is stored by itself
    # If set, it does the same for each partition that this earlier step lists. A partition's digest, there, takes the
    # place of `reads` in its key, so that it outlives a change to the rest of the source.
    partitions: str | None = None
    always: bool = False  # it reads something that we cannot take a digest of, such as a database
    guard: bool = False  # it only refuses a job that cannot be done, so it does not count as computing the asset
    n_jobs: int | None = None
    threads: int = 1  # of each worker
    dask: str | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)  # steps that it reads, by the names that its function uses
    output: str = ""  # the folder under the job's own, with a final slash, in which its files appear

    def function(self) -> Callable[..., Any]:
        module, _, name = f"tree_assets.pipeline.ops.{self.op}".rpartition(".")
        return getattr(import_module(module), name)

    @property
    def code_version(self) -> str:
        return code_version(f"tree_assets.pipeline.ops.{self.op.rpartition('.')[0]}")


@dataclass(frozen=True)
class Asset:
    """One Dagster asset: its steps, in order, and what it shows."""

    name: str
    group: str
    description: str
    steps: tuple[Step, ...]
    checks: str | None = None  # the subject of the checks that it reports
    thresholds: Thresholds = field(default_factory=Thresholds)  # of those checks: some block only once they are set
    rows: str | None = None  # the step whose table a user's asset downstream receives
    upstream: str | None = None  # the key of a user's asset that it reads
    to: Destination | DatabaseDestination | None = None  # where it sends the copy
    table: str | None = None  # in a database, the table that it belongs to
    shows: tuple[str, ...] = ()  # dependencies that the lineage shows, even if it reaches them through another
    side_by_side: bool = False  # its step may be computed at the same time as the others that say so
    comparison: Step | None = None  # with the published predictor. That depends on earlier runs, so it is no dependency

    @property
    def role(self) -> str:
        """Its name without that of a table: `predictions` for `customers/predictions`."""
        return role_of(self.name)

    @property
    def is_partitioned(self) -> bool:
        return bool(self.steps[0].partitions)


def of_table(table: str, name: str) -> str:
    """Name an asset or a step of a table. A lone table's have no prefix."""
    return name if table == LONE else f"{key_prefix(table)}/{name}"


def of_tables(tables: Iterable[str], *names: str) -> tuple[str, ...]:
    """Name these assets or steps of each of the tables."""
    return tuple(of_table(table, name) for table in tables for name in names)


def role_of(name: str) -> str:
    """Take the table's name off that of an asset or a step."""
    return name.rpartition("/")[2]


def beside(name: str, role: str) -> str:
    """Name another asset or step of the table that this one belongs to."""
    return name.removesuffix(role_of(name)) + role


def parents(graph: list[Asset]) -> dict[str, list[str]]:
    """List each asset's dependencies, less those that it reaches through another, which keeps the lineage simple."""
    owners = {step.name: asset.name for asset in graph for step in asset.steps}
    ancestors: dict[str, set[str]] = {}
    nearest = {}
    for asset in graph:
        needed = {owners[name] for step in asset.steps for name in step.reads} - {asset.name}
        further = set[str]().union(*(ancestors[name] for name in needed))
        nearest[asset.name] = sorted((needed - further).union(asset.shows))
        ancestors[asset.name] = needed | further
    return nearest
