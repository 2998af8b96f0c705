"""What a step says of its result. It is stored beside the result, so a cached run can show it without opening that."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from tree_assets.quality.checks.verdict import Verdict

_FILE = "facts.json"


class Facts(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    rows: int | None = None
    dtypes: dict[str, str] = {}
    treatments: dict[str, str] = {}  # a line on each column
    figures: dict[str, int | float] = {}
    notes: list[str] = []
    verdicts: list[Verdict] = []

    @property
    def blocked(self) -> bool:
        return any(verdict.blocks for verdict in self.verdicts)

    def write(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.model_dump_json(exclude_defaults=True), encoding="utf-8")


def read_facts(folders: Iterable[Path]) -> Facts:
    """The facts of several entries as one."""
    facts = Facts()
    for folder in folders:
        more = Facts.model_validate_json((folder / _FILE).read_bytes())
        facts.rows = facts.rows if more.rows is None else more.rows
        facts.dtypes |= more.dtypes
        facts.treatments |= more.treatments
        facts.figures |= more.figures
        facts.notes += more.notes
        facts.verdicts += more.verdicts
    return facts
