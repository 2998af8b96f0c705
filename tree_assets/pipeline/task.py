"""What a step's function is handed: its inputs, a folder for its files, and workers."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import pandas as pd
import pyarrow.feather

from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.objects import ObjectUrl
from tree_assets.core.workers import Threads, Workers
from tree_assets.frames.dtypes import concatenated, is_opaque
from tree_assets.pipeline.publish import OUTPUT
from tree_assets.pipeline.results import Metadata, read_metadata, read_result
from tree_assets.pipeline.steps import Step
from tree_assets.relational.source.options import LONE
from tree_assets.store import Entry, Store, part_folder

T = TypeVar("T")

# Arrow's own format: Parquet does not give back every dtype, such as dates in seconds or categories of numbers.
BATCH = "rows-{:07}.arrow"
_SAMPLE = "sample.arrow"


@dataclass(frozen=True)
class Stored(Generic[T]):
    """A record that is read when it is called for, so that it is in memory only while it is worked on."""

    kind: type[T]
    entry: Entry

    def __call__(self) -> T:
        return read_result(self.entry, self.kind)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker on another machine cannot read our disk, so it is sent the record itself."""
        return partial, (_itself, self())


def _itself(record: T) -> T:
    return record


@dataclass
class Task:
    """One computation of a step. `inputs` has the entries of each step that it reads."""

    step: Step
    inputs: Mapping[str, Sequence[Entry]]
    folder: Path
    progress: Callable[[str], None]
    upstream: object = None  # the value of a user's asset
    metadata: Metadata = field(default_factory=Metadata)
    key: str | None = None  # a step that always runs may name its result, which is otherwise named by its files
    _records: dict[tuple[str, type], Any] = field(default_factory=dict)
    store: Store | None = None  # for the one step that keeps a ledger there

    def __post_init__(self) -> None:
        self.inputs = {**self.inputs, **{alias: self.inputs[name] for alias, name in self.step.aliases.items()}}

    def read(self, step: str, kind: type[T]) -> T:
        if (step, kind) not in self._records:
            self._records[step, kind] = self.stored(step, kind)[0]()
        return self._records[step, kind]

    def stored(self, step: str, kind: type[T]) -> list[Stored[T]]:
        """The step's record for each timestep."""
        return [Stored(kind, entry) for entry in self.inputs[step]]

    def rows_of(self, step: str) -> int:
        return self.metadata_of(step).rows or 0

    def metadata_of(self, step: str) -> Metadata:
        return read_metadata(self.inputs[step])

    def frame(self, step: str) -> pd.DataFrame:
        return read_frame(self.inputs[step][0])

    def batches(self, step: str, columns: list[str] | None = None) -> Iterator[pd.DataFrame]:
        return read_batches(self.inputs[step][0], columns)

    def is_sampled(self, step: str) -> bool:
        """Whether the step kept a sample of its table, or of those of its database."""
        return step in self.inputs and any(self.inputs[step][0].folder.rglob(_SAMPLE))

    def sample(self, step: str, table: str = LONE) -> pd.DataFrame:
        """The step's rows or, if they are too many to hold, the sample that it kept of them."""
        path = _folder_of(self.inputs[step][0].folder, table) / _SAMPLE
        return read_rows(path) if path.exists() else self.frame(step)

    def keep_sample(self, rows: pd.DataFrame, table: str = LONE) -> None:
        rows.reset_index(drop=True).to_feather(self.part(table) / _SAMPLE)

    def part(self, table: str) -> Path:
        """The folder for one table's files, in a result that may hold several. A lone table's is the result's own."""
        (folder := _folder_of(self.folder, table)).mkdir(exist_ok=True)
        return folder

    def keep_rows(self, batches: Iterable[pd.DataFrame]) -> None:
        """Store a table with the result, one batch at a time."""
        self.metadata.rows = 0
        for number, batch in enumerate(batches):
            batch.to_feather(self.folder / BATCH.format(number))
            self.metadata.rows += len(batch)
            self.metadata.dtypes = batch.dtypes.astype(str).to_dict()

    def keep_part(self, table: str, number: int, batch: pd.DataFrame) -> None:
        """Store a batch of one table."""
        if table == LONE:
            self.metadata.dtypes = batch.dtypes.astype(str).to_dict()
        batch.reset_index(drop=True).to_feather(self.part(table) / BATCH.format(number))

    def output(self, name: str) -> Path:
        """Where to write a file that is to appear under this name in the table's output folder."""
        path = self.folder / OUTPUT / self.step.output / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    @property
    def file(self) -> Path | ObjectUrl:
        assert self.step.files, "the step declares no file"
        return self.step.files

    @property
    def workers(self) -> Workers:
        if not self.step.dask:
            return Threads(self.step.n_jobs)
        try:
            from tree_assets.pipeline.cluster import Cluster
        except ModuleNotFoundError:
            raise TreeAssetsError("`compute: {dask: …}` needs Dask. Install tree-assets[dask].") from None
        return Cluster(self.step.dask)


def _folder_of(folder: Path, table: str) -> Path:
    return folder if table == LONE else part_folder(folder, table)


def batch_files(entry: Entry) -> list[Path]:
    return sorted(entry.folder.glob("rows-*.arrow"))


def read_batches(entry: Entry, columns: list[str] | None = None) -> Iterator[pd.DataFrame]:
    for path in batch_files(entry):
        yield read_rows(path, columns)


def have_same_rows(first: Entry, second: Entry) -> bool:
    """Whether two results hold one table each, in equal batches."""
    if not 0 < len(batch_files(first)) == len(batch_files(second)):
        return False
    return all(map(pd.DataFrame.equals, read_batches(first), read_batches(second)))


def read_frame(entry: Entry) -> pd.DataFrame:
    return concatenated(read_batches(entry))


def read_rows(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """Open a stored batch. `pd.read_feather` cannot give back a column of lists, records, UUIDs or decimals."""
    table = pyarrow.feather.read_table(path, columns, use_threads=False)
    described = table.schema.pandas_metadata or {}
    if described and columns is not None:  # Arrow would parse the dtypes of the other columns, and fail on a record's.
        described["columns"] = [column for column in described["columns"] if column["field_name"] in columns]
        table = table.replace_schema_metadata({"pandas": json.dumps(described)})
    frame = table.to_pandas(
        types_mapper=lambda kind: pd.ArrowDtype(kind) if is_opaque(kind) or pyarrow.types.is_decimal(kind) else None,
        use_threads=False,
    )
    frame.attrs = described.get("attributes", {})
    return frame
