"""The file of a fitted synthesizer."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tree_assets.core.archive import load_model, save_model
from tree_assets.generators.options import SynthesizerOptions
from tree_assets.relational.model import DatabaseModel
from tree_assets.relational.real_values import options_with_stand_ins
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.schema.stand_ins import StandIns
from tree_assets.synthesis.migrations import SAVED_MIGRATIONS

Label = str | int | float | bool


@dataclass(frozen=True)
class Fitted:
    """The model of a table or a database, and the arguments that it was fitted with."""

    described: DatabaseOptions
    options: SynthesizerOptions
    model: DatabaseModel
    with_stand_ins: list[str] = field(default_factory=list)  # a lone table's columns with categories that are not real
    labels: dict[str, Label] = field(default_factory=dict)  # its column labels that were not text, by their text
    spent: list[float] = field(default_factory=list)  # the ε of each fit of the estimator, up to this one

    @classmethod
    def of(
        cls, described: DatabaseOptions, options: SynthesizerOptions, model: DatabaseModel, stand_ins: StandIns
    ) -> Self:
        """The record of a fit. It keeps the user's options with the stand-ins, and no real value that has one."""
        return cls(options_with_stand_ins(stand_ins, described), options, model, stand_ins.names)

    def save(self, path: str | Path) -> None:
        """Write the zip file, whose header names the estimator that opens it."""
        save_model(path, "Synthesizer" if self.model.database.is_lone else "DatabaseSynthesizer", self)

    @classmethod
    def load(cls, path: str | Path, estimator: str) -> Self:
        """Read a zip file of any released format, which must be for the estimator of this name."""
        return load_model(path, estimator, cls, SAVED_MIGRATIONS[estimator])
