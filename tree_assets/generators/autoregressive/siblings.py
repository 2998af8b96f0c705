"""The context that a row has from the siblings before it: its position, the last values, and running summaries."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tree_assets.generators.autoregressive.conditional.features import Feature
from tree_assets.generators.autoregressive.conditional.formulas import differences
from tree_assets.generators.autoregressive.conditional.rows import Context, units_of
from tree_assets.learning.codec import Codec
from tree_assets.learning.fields import Field
from tree_assets.learning.quantiles import winsorize

MAX_COUNTED = 6  # categories of a field
_ROWS_COMPARED = 4_000
_MIN_CORRELATION = 0.5


@dataclass(frozen=True)
class Tracked:
    """What is summarized of a row's earlier siblings."""

    fields: list[int]
    counted: list[tuple[int, int]]  # the (field, code) pairs whose rows are counted
    deadline: tuple[int, float] | None  # the field of the time, and the time at which the real table ends
    # Each drawn number with the reference's number that it follows. Who pays above one list price does so again.
    residuals: list[tuple[int, int]]

    @classmethod
    def fit(
        cls,
        codec: Codec,
        cells: np.ndarray,
        drawn: list[int],
        varying: list[int],
        time: int | None,
        subjects: np.ndarray,
        min_count: int,
    ) -> Self:
        """Choose it from the real cells. `varying` are the fields of the context that differ between siblings."""
        deadline = None
        if time is not None and not np.isnan(cells[:, time]).all():
            deadline = time, float(np.nanmax(winsorize(cells[:, time], subjects, min_count)))
        sample = cells[:: max(len(cells) // _ROWS_COMPARED, 1)]
        counted, residuals = list[tuple[int, int]](), []
        for index in drawn:
            if codec.fields[index].cardinality:
                counts = np.bincount(cells[~np.isnan(cells[:, index]), index].astype(int))
                counted += [(index, int(code)) for code in np.argsort(-counts, kind="stable")[:MAX_COUNTED]]
            elif units := units_of(codec, index):
                alike = (other for other in varying if units_of(codec, other) == units)
                gaps = {other: _spread(sample[:, index] - sample[:, other]) for other in alike}
                spread = _spread(sample[:, index] - np.roll(sample[:, index], len(sample) // 2))
                if gaps and min(gaps.values()) < _MIN_CORRELATION * spread:
                    residuals.append((index, min(gaps, key=gaps.__getitem__)))
        return cls(drawn, counted, deadline, residuals)


class Siblings:
    """Running summaries of each family. Fitting and sampling both build them up, one rank at a time.

    Parameters
    ----------
    tracked : Tracked
    codec : Codec
    lengths : ndarray of shape (families,)
    inherits_first : bool
        Whether each first row is inherited. Positions count from 1 at the first row that is drawn.
    """

    def __init__(self, tracked: Tracked, codec: Codec, lengths: np.ndarray, inherits_first: bool) -> None:
        self._tracked, start = tracked, float(not inherits_first)
        # The summaries have a column for each tracked field, and then two for each residual.
        self._places = {index: place for place, index in enumerate(tracked.fields)}
        self._fields = [codec.fields[i] for i in tracked.fields] + [Field(column="residual")] * 2 * len(
            tracked.residuals
        )
        self._lengths, self._position = lengths + start, np.full(len(lengths), start)
        self._counted = np.array(tracked.counted, int).reshape(-1, 2).T
        # The last and second last values are those of the cells that are not empty.
        self._previous, self._last, self._second_last = np.full((3, len(lengths), len(self._fields)), np.nan)
        self._sums, self._present = np.zeros((2, *self._last.shape))
        self._counts = np.zeros((len(lengths), len(tracked.counted)), np.int32)

    def previous(self, families: np.ndarray, field: int) -> np.ndarray:
        """A field of the latest row of these families. Where real rows have no siblings, it sets no bound."""
        return self._previous[families, self._places[field]] if self._places else np.full(len(families), -np.inf)

    def add(self, families: np.ndarray, cells: np.ndarray) -> None:
        """Add a row of cells to each of these families."""
        self._counts[families] += cells[:, self._counted[0]] == self._counted[1]
        gaps = [cells[:, index] - cells[:, other] for index, other in self._tracked.residuals]
        cells = np.column_stack([cells[:, self._tracked.fields], *gaps, *map(np.sign, gaps)])
        is_present, last = ~np.isnan(cells), self._last[families]
        self._position[families] += 1
        self._previous[families] = cells
        self._second_last[families] = np.where(is_present, last, self._second_last[families])
        self._last[families] = np.where(is_present, cells, last)
        self._sums[families] += np.where(is_present, cells, 0)
        self._present[families] += is_present

    def context(self, families: np.ndarray, cells: np.ndarray) -> Context:
        """The context of the next row of these families, which has these cells so far."""
        tracked, count, earlier = self._tracked, len(self._places), np.full(cells.shape, np.nan, order="F")
        if not tracked.fields:
            return Context(cells, earlier, [Feature(np.zeros(len(cells)))])
        position, lengths = self._position[families], self._lengths[families]
        last, second_last = self._last[families], self._second_last[families]
        earlier[:, tracked.fields] = last[:, :count]
        means = np.where(np.isnan(last), np.nan, self._sums[families] / np.maximum(self._present[families], 1))
        features = [Feature(position), Feature(lengths), Feature(lengths - position), Feature(position / lengths)]
        if tracked.deadline:
            time, end = tracked.deadline
            features.append(Feature((end - earlier[:, time]) / (lengths - position)))
        features += map(Feature, self._counts[families].T / position)
        for i, field in enumerate(self._fields):
            if field.cardinality:
                features.append(Feature(second_last[:, i], field.cardinality))
                continue
            changes = (differences(last[:, i], before[:, i]) for before in (means, second_last))
            features += map(Feature, [means[:, i], *changes])
            if field.missing:
                features.append(Feature(np.isnan(self._previous[families, i]).astype(float)))
        gaps = [cells[:, other] - earlier[:, index] for index, other in tracked.residuals]
        return Context(cells, earlier, [*features, *map(Feature, [*last[:, count:].T, *gaps])])


def _spread(gaps: np.ndarray) -> float:
    """The upper quartile of the gaps' sizes, where an unknown gap counts as large."""
    return float(np.quantile(np.nan_to_num(np.abs(gaps), nan=1e300), 0.75, method="lower"))
