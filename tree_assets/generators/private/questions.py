"""What the curator can be asked. A question is built from declared facts and earlier noisy answers alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Literal

import numpy as np
import pandas as pd

from tree_assets.generators.private.cells import Unit, identity

EMPTY = 0  # the bin of a missing value, in every variable


@dataclass(frozen=True)
class Reading:
    """A value of each row of `table`. It depends only on the rows of that row's subject.

    ==========  ==================================================================================================
    `what`      the value
    ==========  ==================================================================================================
    text        the text of the `columns`
    form        the form of that text
    number      that text as a whole number of steps. A step is 10 ** -`decimals` of the `unit`
    gap         that number less the one in the sibling before. It is missing in a first row
    position    the number of earlier siblings
    start       that number in the row's first child in the table `child`
    changes     "true" if the text differs among its children in `child`, else "false". Missing with under two
    children    the number of its children in `child`
    rows        the number of rows that the subject has in `child`, which may be a table at any depth
    ==========  ==================================================================================================
    """

    table: str
    what: Literal["text", "form", "number", "gap", "position", "start", "changes", "children", "rows"]
    columns: tuple[str, ...] = ()
    child: str | None = None
    format: str | None = None
    unit: Unit = "number"
    decimals: int = 0


@dataclass(frozen=True, eq=False)
class Variable:
    """A reading, cut into bins. Bin 0 is for a missing value.

    A text has a bin for each of its `labels`, and a last one for all other texts. A number has a bin from each of its
    `edges` up to the next, and the first and last bins take what lies beyond them.
    """

    reading: Reading
    labels: list[str] | None = None
    edges: list[float] | None = None

    @property
    def size(self) -> int:
        """The number of its bins."""
        return len(self.edges) if self.edges else len(self.labels or ()) + 2

    def bins(self, values: np.ndarray) -> np.ndarray:
        """The bin of each value."""
        if self.edges:
            return np.where(np.isnan(values), EMPTY, np.searchsorted(self.edges[1:-1], values, side="right") + 1)
        codes, distinct = pd.factorize(values)
        known = {label: position + 1 for position, label in enumerate(self.labels or ())}
        alike = {identity(label): position for label, position in known.items()}  # So 2.50 has the label 2.5.
        found = (known.get(text) or alike.get(identity(text), self.size - 1) for text in distinct)
        return np.array([*found, EMPTY])[codes]


@dataclass(frozen=True, eq=False)
class Axis:
    """One side of a histogram: a variable of the row, of an ancestor, or of the sibling before.

    `groups` gives the group of each bin. The histogram has a cell for each combination of its axes' groups.
    """

    variable: Variable
    groups: np.ndarray
    is_previous: bool = False

    @classmethod
    def of(cls, variable: Variable) -> "Axis":
        """The axis on which each bin is a group."""
        return cls(variable, np.arange(variable.size))

    @cached_property
    def size(self) -> int:
        """The number of its groups."""
        return int(self.groups.max()) + 1


def size_of(axes: Sequence[Axis]) -> int:
    """The number of cells of a histogram."""
    return prod(axis.size for axis in axes)
