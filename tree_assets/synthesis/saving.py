"""The files of fitted synthesizers."""

from dataclasses import dataclass, field
from pathlib import Path

from tree_assets.core.archive import load_model, save_model
from tree_assets.diffusion.migrations import SYNTHESIZER_MIGRATIONS
from tree_assets.diffusion.model import Model
from tree_assets.diffusion.options import SynthesizerOptions
from tree_assets.relational.databases.model import DatabaseModel
from tree_assets.relational.databases.options import DatabaseOptions
from tree_assets.relational.histories.model import Transitions
from tree_assets.tables.options import TableOptions

Label = str | int | float | bool
_KIND, _DATABASE_KIND = "Synthesizer", "DatabaseSynthesizer"


@dataclass(frozen=True)
class Fitted:
    """A model, and the arguments that it was fitted with."""

    target: Label | None
    table: TableOptions
    options: SynthesizerOptions
    labels: dict[str, int | float]  # the column labels that were not text, by their text
    rows: int  # that were fitted. Of histories, it counts the entities.
    model: Model
    transitions: Transitions | None = None  # for histories, whose first rows `model` draws
    with_stand_ins: list[str] = field(default_factory=list)  # the columns in which some categories are not real

    def save(self, path: str | Path) -> None:
        """Write the zip file."""
        save_model(path, _KIND, self)

    @classmethod
    def load(cls, path: str | Path) -> "Fitted":
        """Read a zip file of any released format."""
        return load_model(path, _KIND, cls, SYNTHESIZER_MIGRATIONS)


@dataclass(frozen=True)
class FittedDatabase:
    """The model of a database, and the arguments that it was fitted with."""

    described: DatabaseOptions
    options: SynthesizerOptions
    model: DatabaseModel

    def save(self, path: str | Path) -> None:
        """Write the zip file."""
        save_model(path, _DATABASE_KIND, self)

    @classmethod
    def load(cls, path: str | Path) -> "FittedDatabase":
        """Read a zip file."""
        return load_model(path, _DATABASE_KIND, cls)
