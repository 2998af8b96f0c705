"""How a copy of some scale is cut into batches, and how many rows each table needs in one."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import ceil

from tree_assets.relational.model import DatabaseModel

CELLS_AT_ONCE = 8_000_000
_CELLS_PER_ROW = 4  # besides its columns: positions, hashes and summaries
_MIN_ROWS_IN_BATCH = 100  # of a root table that others refer to. With fewer it is drawn once, and shared.


@dataclass(frozen=True)
class BatchPlan:
    """Each batch is a small database: some subjects, their descendants, and the rows that they refer to."""

    model: DatabaseModel
    scale: float

    @cached_property
    def batches(self) -> int:
        """The number of batches. One subject is never split."""
        cells = Counter[str]()
        for table in (table for table in self.model.tables.values() if not table.is_tiny):
            cells[self.model.root_of(table).name] += table.rows * (len(table.dtypes) + _CELLS_PER_ROW)
        most = self.size(cells.most_common(1)[0][0]) if cells else 1
        return max(min(ceil(self.scale * cells.total() / CELLS_AT_ONCE), most), 1)

    @cached_property
    def shared(self) -> list[str]:
        """The private tables that are drawn once, and that every batch refers to."""
        tables, database = self.model.tables, self.model.database
        learned = [name for name, table in tables.items() if not table.is_tiny]
        above = {ancestor for name in learned for ancestor in database.ancestors(name)}
        keys = [reference.key for name in learned for reference in tables[name].references]
        referenced = {key.parent for key in keys if key.parent != key.child}
        roots = [name for name in learned if name in referenced and not tables[name].owner]
        small = [name for name in roots if self.size(name) < _MIN_ROWS_IN_BATCH * self.batches]
        return [name for name, table in tables.items() if name in small or (table.is_tiny and name in above)]

    def size(self, name: str) -> int:
        """About how many rows the whole copy of a table has."""
        table = self.model.tables[name]
        return table.rows if table.is_tiny else max(round(self.scale * table.rows), int(self.scale > 0))

    def portion(self, rows: float, batch: int) -> range:
        """Which of so many rows fall to one batch."""
        return range(round(rows) * batch // self.batches, round(rows) * (batch + 1) // self.batches)

    def roots(self, name: str, batch: int) -> range:
        """Which rows of a root table fall to one batch."""
        return range(self.size(name)) if name in self.shared else self.portion(self.size(name), batch)

    def least(self, name: str) -> int:
        """The rows that a table must have in a batch, so that there is a parent for each row that refers to it."""
        needs = [0]
        for child in (table for table in self.model.tables.values() if table.name != name):
            needs += [min(self.least(child.name), 1)] if child.owner and child.owner.parent == name else []
            for reference in (reference for reference in child.references if reference.key.parent == name):
                needs.append(1 + len(reference.eligibility.apart))
                if child.structure is not None:
                    needs.append(int(dict(child.structure)[reference.key].max()) + 1 if reference.is_unique else 1)
                elif reference.is_unique and not child.owner and reference.linked_fraction == 1:
                    is_whole = name in self.shared or child.name in self.shared
                    needs.append(ceil(self.size(child.name) / (1 if is_whole else self.batches)))
        return max(needs)
