"""What an entry of the store holds: a record, rows, and metadata. Those of an earlier format are migrated as read."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict

from tree_assets.core.records import Migration, read_record
from tree_assets.ensemble.migrations import PREDICTOR_MIGRATIONS
from tree_assets.generators.diffusion.migrations import MODEL_MIGRATIONS
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.store import Entry
from tree_assets.synthesis.migrations import DATABASE_MIGRATIONS, TABLE_MIGRATIONS

T = TypeVar("T")

# By the record's class, one function for each format version. The others have not changed, as drift's `Profile`, or
# are intermediate results, which a release computes again since its keys cover its code.
MIGRATIONS: dict[str, Sequence[Migration]] = {
    "Model": MODEL_MIGRATIONS,
    "TableModel": TABLE_MIGRATIONS,
    "DatabaseModel": DATABASE_MIGRATIONS,
    "Predictor": PREDICTOR_MIGRATIONS,
}
_METADATA_FILES = {1: "facts.json"}
_METADATA_FILE = "metadata.json"


class Metadata(BaseModel):
    """A step's description of its result, which a cached run can show without opening the result."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    rows: int | None = None
    dtypes: dict[str, str] = {}
    treatments: dict[str, str] = {}  # a line on each column
    invariants: list[str] = []  # what the training rows were found to obey
    approximations: list[str] = []  # and what they obey loosely
    figures: dict[str, int | float] = {}
    notes: list[str] = []
    copy_notes: list[str] = []  # of a validated source: those that matter only to a run that makes a copy
    partitions: dict[str, str] = {}  # of a later step: each one's name, and a digest of what it reads
    verdicts: list[Verdict] = []
    table_verdicts: dict[str, list[Verdict]] = {}  # in a database, those that each table's own asset shows

    @property
    def cells(self) -> int:
        return (self.rows or 0) * len(self.dtypes)

    @property
    def blocked(self) -> bool:
        return any(verdict.blocks for verdict in self.verdicts)

    def write(self, folder: Path) -> None:
        (folder / _METADATA_FILE).write_text(self.model_dump_json(exclude_defaults=True), encoding="utf-8")


def read_result(entry: Entry, kind: type[T]) -> T:
    """The entry's record, in the current format."""
    return read_record(kind, entry.folder, MIGRATIONS.get(kind.__name__, ())[entry.format - 1 :])


def read_metadata(entries: Iterable[Entry]) -> Metadata:
    """The metadata of several entries, merged."""
    merged = Metadata()
    for entry in entries:
        more = _metadata_of(entry)
        merged.rows = merged.rows if more.rows is None else more.rows
        merged.dtypes |= more.dtypes
        merged.treatments |= more.treatments
        merged.figures |= more.figures
        merged.table_verdicts |= {table: list(verdicts) for table, verdicts in more.table_verdicts.items()}
        merged.partitions |= more.partitions
        merged.invariants += more.invariants
        merged.approximations += more.approximations
        merged.notes += more.notes
        merged.copy_notes += more.copy_notes
        merged.verdicts += more.verdicts
    return merged


@lru_cache(maxsize=256)
def _metadata_of(entry: Entry) -> Metadata:
    """Each table of a database reads that of the whole. An entry has a digest of its files, so this is never stale."""
    path = entry.folder / _METADATA_FILES.get(entry.format, _METADATA_FILE)
    return Metadata.model_validate_json(path.read_bytes())
