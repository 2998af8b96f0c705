"""Writing the built columns, trees, links and documents of a copy, once its rows are drawn."""

from collections import Counter, defaultdict

import pandas as pd

from tree_assets.core.seeds import stream
from tree_assets.relational.model import DatabaseModel
from tree_assets.relational.source.keys import Frames


class Building:
    """Writes the built columns of a copy's batches, and keeps the unique ones unique across them.

    `rows` counts the rows that each built column has had so far.
    """

    def __init__(self, model: DatabaseModel, seed: int, rows: Counter[str]) -> None:
        self._model, self._seed = model, seed
        self._rows, self._used = rows, defaultdict[tuple[str, str], set[str]](set)
        self._tree_rows, self._roots = Counter[str](), Counter[str]()  # of the batches so far

    @property
    def holding(self) -> set[str]:
        """The tables whose later batches depend on more than the number of rows before them."""
        return {name for (name, _), values in self._used.items() if values} | set(+self._tree_rows)

    def built(self, name: str, frame: pd.DataFrame, is_late: bool = False) -> pd.DataFrame:
        """A table's rows with their built columns. The late ones need a total or a deferred key, which come last."""
        table, lengths = self._model.tables[name], _lengths(self._model, name)
        late = {column for key in table.deferred_foreign_keys for column in key.columns}
        late |= {total.column.name for total in self._model.totals if total.table == name}
        for column in self._model.structures.of(name).built:
            late |= set() if late.isdisjoint(column.inputs) else {column.name}
            is_inherited = column.is_found and column.name in table.inherited
            if (column.name in late) == is_late and not is_inherited:
                place, used = f"{name}.{column.name}", self._used[name, column.name]
                cells = column.cells(frame, self._rows[place], self._seed, used, lengths.get(column.name))
                frame = frame.assign(**{column.name: cells})
                self._rows[place] += len(frame)
        return frame

    def completed(self, name: str, frames: Frames) -> pd.DataFrame:
        """A table's rows with all that is written last, once every table of the batch is drawn."""
        frame, structure = self.built(name, frames[name], is_late=True), self._model.structures.of(name)
        if structure.tree and len(frame):
            rows, roots = self._tree_rows[name], self._roots[name]
            frame, more = structure.tree.written(frame, rows, roots, stream(self._seed, "tree", name, rows))
            self._tree_rows[name], self._roots[name] = rows + len(frame), roots + more
        return frame.assign(**{link.name: link.cells(frame, frames) for link in structure.links})


def assembled(model: DatabaseModel, name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """A table's drawn rows in the source's columns."""
    return model.structures.of(name).assembled(frame, _lengths(model, name))


def _lengths(model: DatabaseModel, name: str) -> dict[str, int | None]:
    limits = model.tables[name].text_limits if name in model.tables else {}
    return {column: limit.length for column, limit in limits.items()}
