"""The context that a row has from the siblings before it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tree_assets.diffusion.encoding.codec import Codec
from tree_assets.diffusion.encoding.fields import Field, NumberField
from tree_assets.diffusion.encoding.quantiles import winsorize
from tree_assets.generators.conditional.features import Feature
from tree_assets.generators.conditional.rows import Context
from tree_assets.relational.databases.families import Families
from tree_assets.relational.histories.summaries import Summaries, commonest_codes

_ROWS_COMPARED = 4_000
_MIN_CORRELATION = 0.5


@dataclass(frozen=True)
class Tracked:
    """What is summarized of the siblings so far."""

    fields: list[int]
    counted: list[tuple[int, int]]
    deadline: tuple[int, float] | None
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
        """Choose it from the real cells. `varying` are the given fields that differ between siblings."""
        has_time = time is not None and not np.isnan(cells[:, time]).all()
        deadline = (
            (time, float(np.nanmax(winsorize(cells[:, time], subjects, min_count))))
            if time is not None and has_time
            else None
        )
        sample, residuals = cells[:: max(len(cells) // _ROWS_COMPARED, 1)], []
        for index in (own for own in drawn if _kind(codec, own)):
            spread = _spread(sample[:, index] - np.roll(sample[:, index], len(sample) // 2))
            gaps = {
                own: _spread(sample[:, index] - sample[:, own])
                for own in varying
                if _kind(codec, own) == _kind(codec, index)
            }
            if gaps and min(gaps.values()) < _MIN_CORRELATION * spread:
                residuals.append((index, min(gaps, key=gaps.__getitem__)))
        return cls(drawn, commonest_codes(cells, codec.fields, drawn), deadline, residuals)


class Siblings:
    """Running summaries of each family. Fitting and sampling both build them up, a block of rows at a time."""

    def __init__(self, tracked: Tracked, codec: Codec, families: Families, lengths: np.ndarray) -> None:
        self._tracked, self._families, self._width = tracked, families, len(codec.fields)
        fields = [*codec.fields, *[Field(column="residual")] * 2 * len(tracked.residuals)]
        summarized = [*tracked.fields, *range(self._width, len(fields))]
        # A summary begins with a first row, which here is an empty one.
        nothing = np.full((len(families.lengths), len(fields)), np.nan)
        self._summaries = Summaries(nothing, lengths + 1, fields, summarized, tracked.counted, tracked.deadline)

    def add(self, places: np.ndarray, cells: np.ndarray) -> None:
        """Add the rows at these places, which are of different families."""
        gaps = [cells[:, own] - cells[:, other] for own, other in self._tracked.residuals]
        self._summaries.add(self._families.numbers[places], np.column_stack([cells, *gaps, *map(np.sign, gaps)]))

    def context(self, places: np.ndarray, cells: np.ndarray) -> Context:
        """The context of the rows at these places, which have these cells so far."""
        if not self._tracked.fields:
            return Context(cells, np.full_like(cells, np.nan), [Feature(np.zeros(len(cells)))])
        _, earlier, features = self._summaries.context(self._families.numbers[places])
        gaps = [cells[:, other] - earlier[:, own] for own, other in self._tracked.residuals]
        return Context(
            cells, earlier[:, : self._width], [*features, *map(Feature, [*earlier[:, self._width :].T, *gaps])]
        )


def _kind(codec: Codec, index: int) -> str | None:
    field = codec.fields[index]
    return field.source.kind.replace("decimal", "number") if isinstance(field, NumberField) else None


def _spread(differences: np.ndarray) -> float:
    """The upper quartile of their sizes, where one that is unknown counts as large."""
    return float(np.quantile(np.nan_to_num(np.abs(differences), nan=1e300), 0.75, method="lower"))
