"""What a declared analysis finds in the real rows, and how far a copy is from that."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from tree_assets.analyses.aggregates import Aggregates
from tree_assets.analyses.regression import Regression
from tree_assets.analyses.variables import Tables, table_named
from tree_assets.core.errors import TreeAssetsError
from tree_assets.core.records import Array


@dataclass(frozen=True)
class Estimates:
    """The real coefficients of an analysis. It holds no real row, and each figure rests on enough subjects.

    An aggregate counts as a coefficient too. A count or a sum is relative to the size of `table`: a copy that is twice
    as long has the right answer if its sum is twice as large.
    """

    text: str  # the formula or the query
    table: str  # the table whose rows the estimating equations sum over
    rows: int  # of the real table, with those that the analysis leaves out
    terms: list[str]
    coefficients: Array
    standard_errors: Array  # They are robust, and clustered by `cluster` or else by subject.
    notes: list[str]  # what was left out, and why
    model: Annotated[Regression | Aggregates, Field(discriminator="kind")]

    @property
    def reading(self) -> list[str]:
        """The sentences that a reader of its figures needs, and then the `notes`."""
        description = self.model.design.description if isinstance(self.model, Regression) else ""
        return [*filter(None, [description]), *self.notes]

    def influence(self, tables: Tables) -> np.ndarray:
        """Each row's estimating equations times the real inverse information, in real standard errors.

        Returns
        -------
        ndarray of shape (rows of `table`, terms)
            Its column sums are 0 over the real rows. Over a copy of any length, its column means times `rows` are
            `errors` to first order. A row that a regression or an average leaves out has zeros.
        """
        return self.model.influence(tables, table_named(self.table, tables), self.coefficients) / self.standard_errors

    def errors(self, tables: Tables) -> np.ndarray:
        """A copy's coefficients less the real ones, in real standard errors. NaN where it cannot estimate one."""
        return (self.model.refit(tables, table_named(self.table, tables)) - self.coefficients) / self.standard_errors


def influences(estimates: Sequence[Estimates], tables: Tables, table: str, rows: pd.DataFrame) -> np.ndarray:
    """The `influence` of these `rows`, in place of those of `table`, in all analyses of it side by side.

    A copy is drawn table by table. An analysis that needs a table or a column that is not there yet is left out. So
    is a query that joins the table to itself, since candidates are no rows of one table.
    """
    parts, tables = [np.zeros((len(rows), 0))], {**tables, table: rows}
    for found in (found for found in estimates if found.table == table):
        with suppress(KeyError, TreeAssetsError):
            if not (isinstance(found.model, Aggregates) and found.model.joins_itself(tables, table)):
                parts.append(found.influence(tables))
    return np.hstack(parts)
