"""Calibrating a child table: each family is drawn several times for the same parent, and one alternative is kept.

Keys, counts and references are the same in all alternatives, so the choice changes none of them. A row is measured by
its own cells, by those of the sibling before it, and by its context, which gives the statistics across lags and joins.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from tree_assets.calibration.balancing import Quotas
from tree_assets.calibration.model import Calibration, Candidates
from tree_assets.calibration.terms import Sample
from tree_assets.diffusion.encoding.codec import Codec
from tree_assets.diffusion.encoding.quantiles import winsorize
from tree_assets.generators.families import Families

CANDIDATE_ROWS = 100_000  # that are weighed at once. A table that is longer gets only two alternatives.


@dataclass(frozen=True)
class Alternatives:
    """Families, each drawn `count` times in a row.

    Attributes
    ----------
    families : Families
        Each alternative is a family. Its `rows` are the places of its rows in the families that were repeated.
    count : int
    """

    families: Families
    count: int

    @classmethod
    def of(cls, families: Families, count: int) -> Self:
        """Repeat each of these families."""
        lengths = families.lengths.repeat(count)
        repeated = Families(np.arange(lengths.sum()), lengths, families.is_ordered)
        return cls(replace(repeated, rows=families.starts[repeated.numbers // count] + repeated.ranks), count)


@dataclass(frozen=True)
class FamilyCalibration:
    """A calibration, and the fields that it reads."""

    calibration: Calibration
    drawn: list[int]
    context: list[int]
    alternatives: int

    @classmethod
    def fit(
        cls,
        codec: Codec,
        drawn: list[int],
        real: tuple[np.ndarray, Families],
        subjects: np.ndarray,
        pool: tuple[np.ndarray, np.ndarray, Alternatives],
        min_count: int,
    ) -> Self:
        """Fit it to the cells of `real` families, and to a `pool` that was drawn in their context: see `choose`."""
        (cells, families), subjects = real, np.unique(subjects, return_inverse=True)[1]
        context, cells = [index for index in range(len(codec.column_fields)) if index not in drawn], cells.copy()
        for index in (index for index in drawn if not codec.fields[index].cardinality):
            cells[:, index] = winsorize(cells[:, index], subjects, min_count)
        is_categorical = [codec.fields[index].cardinality > 0 for index in (*drawn, *drawn, *context)]
        values = _with_lags(cells, families.numbers, drawn, context)
        sample = Sample(values, subjects, is_categorical, len(drawn), min_count)
        cells, rows, alternatives = pool
        numbers = alternatives.families.numbers[rows]
        candidates = _candidates(
            _with_lags(cells[rows], numbers, drawn, context), numbers, len(families.lengths), alternatives.count
        )
        return cls(Calibration.fit(sample, candidates), drawn, context, alternatives.count)

    def choose(
        self,
        cells: np.ndarray,
        rows: np.ndarray,
        alternatives: Alternatives,
        rng: np.random.Generator,
        influences: np.ndarray | None,
        is_steered: bool,
    ) -> np.ndarray:
        """Choose one alternative of each family.

        Parameters
        ----------
        cells : ndarray of shape (rows of all alternatives, fields)
        rows : ndarray
            The positions of the valid rows, in the order of the copy.
        alternatives : Alternatives
        rng : numpy.random.Generator
        influences : ndarray of shape (rows of all alternatives, coefficients), optional
        is_steered : bool
            Whether the context was steered, so that the rows are not meant to have the real statistics.

        Returns
        -------
        ndarray of shape (alternatives,)
            The mask of the chosen alternatives.
        """
        numbers, count, starts = alternatives.families.numbers[rows], alternatives.count, alternatives.families.starts
        is_chosen = np.zeros(len(starts), bool)
        firsts = np.unique(starts[::count] // CANDIDATE_ROWS, return_index=True)[1] * count
        for first, stop in pairwise([*firsts, len(starts)]):
            part = slice(*np.searchsorted(numbers, [first, stop]))
            values = _with_lags(cells[rows[part]], numbers[part], self.drawn, self.context)
            candidates = _candidates(values, numbers[part] - first, (stop - first) // count, count)
            if is_steered or not len(values):
                chosen = candidates.quotas.sample(self.calibration.log_weights(candidates), rng)
            else:
                declared = None if influences is None else influences[rows[part]]
                chosen = self.calibration.choose(replace(candidates, influences=declared), rng)
            is_chosen[first + chosen] = True
        return is_chosen


def _with_lags(cells: np.ndarray, numbers: np.ndarray, drawn: list[int], context: list[int]) -> np.ndarray:
    lags = np.roll(cells[:, drawn], 1, axis=0)
    lags[np.diff(numbers, prepend=-1) != 0] = np.nan
    return np.asfortranarray(np.hstack([cells[:, drawn], lags, cells[:, context]]))


def _candidates(values: np.ndarray, numbers: np.ndarray, families: int, count: int) -> Candidates:
    quotas = Quotas(np.full(families, count), np.ones(families, int))
    return Candidates(values, quotas, np.zeros(families * count), numbers)
