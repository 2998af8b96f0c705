"""The outcome of materializing an asset, and the listener that follows a run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from tree_assets.core.errors import BrokenRulesError, TreeAssetsError
from tree_assets.core.objects import ObjectUrl
from tree_assets.pipeline.results import Metadata
from tree_assets.quality.checks.verdict import Verdict
from tree_assets.store import Entry


@dataclass
class Outcome:
    asset: str
    computed: bool = False
    seconds: float = 0.0
    entries: list[Entry] = field(default_factory=list)
    metadata: Metadata = field(default_factory=Metadata)
    written: list[Path | ObjectUrl] = field(default_factory=list)
    removed: list[Path | ObjectUrl] = field(default_factory=list)  # the results of a model that it replaced
    version: int | None = None  # that its files belong to
    in_share: str = ""  # for a blocked copy, what `share/` holds from earlier runs
    error: TreeAssetsError | None = None
    partitions: dict[str, "Outcome"] = field(default_factory=dict)  # of the partitioned asset that it read

    def verdicts_of(self, table: str | None) -> list[Verdict]:
        """Give the verdicts on a table of a database or, for None, those on the whole job."""
        return self.metadata.table_verdicts.get(table, []) if table else self.metadata.verdicts

    @property
    def exit_code(self) -> int:
        if self.error and not isinstance(self.error, BrokenRulesError):
            return 2
        return int(bool(self.error) or self.metadata.blocked)


class Listener(Protocol):
    def working(self, asset: str, detail: str = "") -> None:
        """The asset has begun, or has come this far."""

    def finished(self, outcome: Outcome) -> None: ...
