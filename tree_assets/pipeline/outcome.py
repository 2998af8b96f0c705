"""What came of materializing an asset, and who is told."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from tree_assets.core.errors import BrokenRulesError, TreeAssetsError
from tree_assets.pipeline.facts import Facts
from tree_assets.store import Entry


@dataclass
class Outcome:
    asset: str
    computed: bool = False
    seconds: float = 0.0
    entries: list[Entry] = field(default_factory=list)
    facts: Facts = field(default_factory=Facts)
    written: list[Path] = field(default_factory=list)
    error: TreeAssetsError | None = None

    @property
    def exit_code(self) -> int:
        if self.error and not isinstance(self.error, BrokenRulesError):
            return 2
        return int(bool(self.error) or self.facts.blocked)


class Listener(Protocol):
    def working(self, asset: str, detail: str = "") -> None:
        """The asset has begun, or has come this far."""

    def finished(self, outcome: Outcome) -> None: ...
