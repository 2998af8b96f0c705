"""A table of a database as a lone table, in which the rows of one subject count as one record, and as a history."""

from dataclasses import replace

import pandas as pd

from tree_assets.relational.databases.join_index import JoinIndex
from tree_assets.tables.kinds.fit import fit_column
from tree_assets.tables.linkage import combined
from tree_assets.tables.options import ColumnOptions
from tree_assets.tables.schema import Schema

_MIN_ALIKE = 0.9


class SubjectRecords:
    """Gives a table's rows without their foreign keys, and with a column that says whom each row is about.

    Attributes
    ----------
    schema : Schema
        The schema of those rows. A root table with a row for each subject needs no such column, and keeps its schema.
    lineage : list of str
        The table, its owner, that one's owner, and so on.
    """

    def __init__(self, name: str, real: JoinIndex, schema: Schema) -> None:
        self._name, self._columns, self.schema = name, schema.names, schema
        self.lineage = [name, *(key.parent for key in real.lineage(name))]
        subjects, roots = real.subjects(name), real.root_rows(name)
        counts = [len(pd.unique(units)) for units in (subjects, roots, combined([subjects, pd.factorize(roots)[0]]))]
        # The copy draws the rows of one root row together, so only those can be compared with it as histories.
        has_histories = len(self.lineage) > 1 and min(counts) >= _MIN_ALIKE * max(counts)
        is_counted = len(self.lineage) > 1 or counts[0] < len(subjects)
        self._entity = f"row of {self.lineage[-1]}" if has_histories else "subject of the row" if is_counted else None
        if entity := self._entity:
            column = fit_column(entity, self.rows(real)[entity], ColumnOptions(kind="id"), None, is_target=False)
            order_by = [field.name for field in schema.measured if field.name in real.database.tables[name].order_by]
            self.schema = replace(
                schema,
                columns=[*schema.columns, column],
                entity=[entity],
                has_histories=has_histories,
                order_by=order_by,
            )

    def rows(self, joins: JoinIndex) -> pd.DataFrame:
        """The table's rows in the real database, or in a batch of the copy that has the tables of `lineage`."""
        rows = joins.frames[self._name][self._columns]
        return rows.assign(**{self._entity: joins.subjects(self._name)}) if self._entity else rows
