"""Running summaries of each history so far, which are the context of its next row."""

import numpy as np

from tree_assets.diffusion.encoding.fields import Field
from tree_assets.generators.conditional.features import Feature
from tree_assets.generators.conditional.formulas import differences
from tree_assets.generators.conditional.rows import Context

MAX_COUNTED = 6  # categories of a field


def commonest_codes(cells: np.ndarray, fields: list[Field], drawn: list[int]) -> list[tuple[int, int]]:
    """The (field, code) pairs whose rows are counted: the commonest categories of each drawn field."""
    counts = {i: np.bincount(cells[~np.isnan(cells[:, i]), i].astype(int)) for i in drawn if fields[i].cardinality}
    return [(i, int(code)) for i, own in counts.items() for code in np.argsort(-own, kind="stable")[:MAX_COUNTED]]


class Summaries:
    """What the next row of each history may depend on. Fitting and sampling both build it up one row at a time.

    Parameters
    ----------
    first : ndarray of shape (histories, fields)
        The cells of each first row.
    lengths : ndarray of shape (histories,)
    fields, drawn
        All fields, and those that change within a history.
    counted : list of (int, int)
        From `commonest_codes`.
    deadline : (int, float), optional
        The field of the time, and the time at which the table ends.
    """

    def __init__(
        self,
        first: np.ndarray,
        lengths: np.ndarray,
        fields: list[Field],
        drawn: list[int],
        counted: list[tuple[int, int]],
        deadline: tuple[int, float] | None,
    ) -> None:
        self._lengths, self._fields, self._drawn, self._deadline = lengths, fields, drawn, deadline
        self._counted = np.array(counted, int).reshape(-1, 2).T
        self._position, self._previous = np.zeros(len(first)), first.copy()
        self._last, self._second_last = np.full((2, *first.shape), np.nan)  # of the cells that are not empty
        self._sums, self._present = np.zeros((2, *first.shape))
        self._counts = np.zeros((len(first), len(counted)))
        self.add(np.arange(len(first)), first)

    def add(self, histories: np.ndarray, cells: np.ndarray) -> None:
        """Add a row of cells to each of these histories."""
        is_present, last = ~np.isnan(cells), self._last[histories]
        self._position[histories] += 1
        self._previous[histories] = cells
        self._second_last[histories] = np.where(is_present, last, self._second_last[histories])
        self._last[histories] = np.where(is_present, cells, last)
        self._sums[histories] += np.where(is_present, cells, 0)
        self._present[histories] += is_present
        self._counts[histories] += cells[:, self._counted[0]] == self._counted[1]

    def context(self, histories: np.ndarray) -> Context:
        """The context of the next row of these histories."""
        position, lengths = self._position[histories], self._lengths[histories].astype(float)
        previous, last, second_last = self._previous[histories], self._last[histories], self._second_last[histories]
        means = np.where(np.isnan(last), np.nan, self._sums[histories] / np.maximum(self._present[histories], 1))
        features = [Feature(position), Feature(lengths), Feature(lengths - position), Feature(position / lengths)]
        if self._deadline:
            time, end = self._deadline
            features.append(Feature((end - last[:, time]) / (lengths - position)))
        features += map(Feature, self._counts[histories].T / position)
        for i in self._drawn:
            if cardinality := self._fields[i].cardinality:
                features.append(Feature(second_last[:, i], cardinality))
                continue
            features += map(
                Feature, [means[:, i], *(differences(last[:, i], own[:, i]) for own in (means, second_last))]
            )
            if self._fields[i].missing:
                features.append(Feature(np.isnan(previous[:, i]).astype(float)))
        return Context(previous, last, features)
