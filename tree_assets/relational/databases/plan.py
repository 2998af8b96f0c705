"""How a copy of some scale is cut into batches, and how many rows each table needs in one."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

from tree_assets.relational.databases.model import DatabaseModel, TableModel

CELLS_AT_ONCE = 8_000_000
_CELLS_PER_ROW = 4  # besides its columns: positions, hashes and summaries
_MIN_ROWS_IN_BATCH = 100  # of a root table that others refer to. With fewer it is drawn once, and shared.


@dataclass(frozen=True)
class BatchPlan:
    """Each batch is a small database of its own: some subjects, their descendants, and the rows that they refer to."""

    model: DatabaseModel
    scale: float

    @cached_property
    def batches(self) -> int:
        """Their number. One subject is never split."""
        cells = {name: 0.0 for name, own in self.model.tables.items() if not (own.owner or own.is_tiny)}
        for own in (own for own in self.model.tables.values() if not own.is_tiny):
            cells[self._root(own).name] += self.scale * own.rows * (len(own.dtypes) + _CELLS_PER_ROW)
        most = self.size(max(cells, key=cells.__getitem__)) if cells else 1
        return min(max(ceil(sum(cells.values()) / CELLS_AT_ONCE), 1), most)

    @cached_property
    def shared(self) -> list[str]:
        """The private tables that are drawn once, and that every batch refers to."""
        tables, database = self.model.tables, self.model.database
        learned = [name for name, own in tables.items() if not own.is_tiny]
        above = {ancestor for name in learned for ancestor in database.ancestors(name)}
        referenced = {own.key.parent for name in learned for own in tables[name].references if own.key.parent != name}
        roots = [name for name in learned if name in referenced and not tables[name].owner]
        small = [name for name in roots if self.size(name) < _MIN_ROWS_IN_BATCH * self.batches]
        return [name for name, own in tables.items() if name in small or (own.is_tiny and name in above)]

    def size(self, name: str) -> int:
        """About how many rows the whole copy of a table has."""
        model = self.model.tables[name]
        return model.rows if model.is_tiny else max(round(self.scale * model.rows), 1)

    def portion(self, rows: float, batch: int) -> range:
        """Which of so many rows fall to one batch."""
        return range(round(rows) * batch // self.batches, round(rows) * (batch + 1) // self.batches)

    def roots(self, name: str, batch: int) -> int:
        """The rows of a root table in a batch."""
        return max(
            self.size(name) if name in self.shared else len(self.portion(self.size(name), batch)), self.least(name)
        )

    def least(self, name: str) -> int:
        """The rows that a table must have in a batch, so that there is a parent for each row that refers to it."""
        needs = [0]
        for child in (own for own in self.model.tables.values() if own.name != name):
            needs += [min(self.least(child.name), 1)] if child.owner and child.owner.parent == name else []
            for reference in (own for own in child.references if own.key.parent == name):
                needs.append(1 + len(reference.eligibility.apart))
                if child.tiny:
                    needs.append(int(dict(child.tiny.structure)[reference.key].max()) + 1 if reference.is_unique else 1)
                elif reference.is_unique and not child.owner and reference.linked_fraction == 1:
                    is_whole = name in self.shared or child.name in self.shared
                    needs.append(ceil(self.size(child.name) / (1 if is_whole else self.batches)))
        return max(needs)

    def _root(self, model: TableModel) -> TableModel:
        return self._root(self.model.tables[model.owner.parent]) if model.owner else model
