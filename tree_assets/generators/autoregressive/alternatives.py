"""Calibrating a child table: each family is drawn several times for the same parent, and one alternative is kept.

All alternatives of a family have the same foreign keys, and the same length until invalid rows are left out. A row is
measured by its cells, by those of the sibling before it, and by its context, which gives the statistics across lags and
joins.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from tree_assets.calibration.balancing import Quotas
from tree_assets.calibration.model import Calibration, Candidates
from tree_assets.calibration.terms import Sample
from tree_assets.core.workers import one_blas_thread
from tree_assets.generators.families import Families
from tree_assets.generators.options import SamplingSettings
from tree_assets.learning.analysed import analysed, analysed_fields, are_categorical, without_extremes
from tree_assets.learning.codec import Codec
from tree_assets.learning.quantiles import fit_quantiles, winsorize

MAX_DRAWN_ROWS = 300_000  # in all alternatives of a table, though each gets at least two
CANDIDATE_ROWS = 60_000  # that are weighed at once


class RealFamilies(NamedTuple):
    """The real rows of a child table, family by family."""

    cells: np.ndarray
    families: Families
    subjects: np.ndarray
    holders: dict[int, np.ndarray]  # by field, as `fit_row_model` takes them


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
        real: RealFamilies,
        draw: Callable[[np.ndarray, Alternatives], tuple[np.ndarray, np.ndarray]],
        settings: SamplingSettings,
        rng: np.random.Generator,
    ) -> Self | None:
        """Fit it to alternatives of a sample of the real families, unless the settings allow no choice.

        `draw` takes the cells of some families and their alternatives, and gives the `cells` and `rows` for `choose`.
        """
        count = min(max(MAX_DRAWN_ROWS // len(real.cells), 2), settings.candidates)
        if count == 1:
            return None
        lengths, numbers, min_count = real.families.lengths, real.families.numbers, settings.min_category_count
        is_kept = rng.permutation(len(lengths)) <= len(lengths) * CANDIDATE_ROWS / (len(numbers) * count)
        sampled = np.flatnonzero(is_kept[numbers])
        alternatives = Alternatives.of(Families(sampled, lengths[is_kept], real.families.is_ordered), count)
        cells, rows = draw(real.cells[sampled], alternatives)
        if not len(rows):
            return None
        context = [index for index in range(len(codec.column_fields)) if index not in drawn]
        drawable = without_extremes(codec, real.cells, drawn, real.subjects, min_count)
        _replace_rare(drawable, [index for index in drawn if codec.fields[index].cardinality], rng)
        values = _with_lags(codec, drawable, numbers, drawn, context)
        kinds, subjects = are_categorical(codec, drawn), np.unique(real.subjects[sampled], return_inverse=True)[1]
        sample = Sample(values[sampled], subjects, 2 * kinds + are_categorical(codec, context), len(kinds), min_count)
        owners = alternatives.families.numbers[rows]
        pool = _candidates(_with_lags(codec, cells[rows], owners, drawn, context), owners, is_kept.sum(), count)
        # The pool has real parents and real first rows, so none of its values may be stored.
        real_values = _with_lags(codec, real.cells[sampled], numbers[sampled], drawn, context)
        synthetic = np.full(real_values.shape, np.nan)  # Calibration takes no bound from a categorical column.
        origins = 2 * analysed_fields(codec, drawn) + analysed_fields(codec, context)
        for column in np.flatnonzero(np.logical_not(sample.is_categorical)):
            holders = real.holders.get(origins[column], real.subjects)[sampled]
            synthetic[:, column] = _smoothed(real_values[:, column], holders, min_count)
        with one_blas_thread():
            return cls(Calibration.fit(sample, pool, synthetic).retargeted(values), drawn, context, count)

    def choose(
        self,
        codec: Codec,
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
        codec : Codec
        cells : ndarray of shape (rows of all alternatives, fields)
        rows : ndarray
            The positions of the valid rows, in the order of the copy.
        alternatives : Alternatives
        rng : numpy.random.Generator
        influences : ndarray of shape (valid rows, coefficients), optional
        is_steered : bool
            Whether the context was steered, so that the rows are not meant to have the real statistics.

        Returns
        -------
        ndarray of shape (alternatives,)
            The mask of the chosen alternatives.
        """
        numbers, count, starts = alternatives.families.numbers[rows], alternatives.count, alternatives.families.starts
        is_chosen = np.zeros(len(starts), bool)
        # Blocks of equal size leave no small remainder, which would balance badly.
        size = len(cells) / max(round(len(cells) / CANDIDATE_ROWS), 1)
        firsts = np.unique(starts[::count] // size, return_index=True)[1] * count
        for first, stop in pairwise([*firsts, len(starts)]):
            part = slice(*np.searchsorted(numbers, [first, stop]))
            values = _with_lags(codec, cells[rows[part]], numbers[part], self.drawn, self.context)
            candidates = _candidates(values, numbers[part] - first, (stop - first) // count, count)
            if is_steered or not len(values):
                chosen = candidates.quotas.sample(self.calibration.log_weights(candidates), rng)
            else:
                declared = None if influences is None else influences[part]
                chosen = self.calibration.choose(replace(candidates, influences=declared), rng)
            is_chosen[first + chosen] = True
        return is_chosen


def _replace_rare(cells: np.ndarray, fields: list[int], rng: np.random.Generator) -> None:
    """Give each rare category a random row's common one, since the copy shares those rows out among the common ones."""
    for index in fields:
        if not (is_rare := np.isnan(cells[:, index])).all():
            cells[is_rare, index] = rng.choice(cells[~is_rare, index], is_rare.sum())


def _smoothed(values: np.ndarray, subjects: np.ndarray, min_count: int) -> np.ndarray:
    """As many quantiles as there are values. None is a value that fewer than `min_count` subjects have."""
    is_present, ranks = ~np.isnan(values), np.linspace(0, 1, len(values))
    values, subjects = values[is_present], subjects[is_present]
    if len(np.unique(subjects)) < min_count:
        return np.full(len(ranks), np.nan)
    return fit_quantiles(winsorize(values, subjects, min_count), subjects, min_count).value_at(ranks)


def _with_lags(
    codec: Codec, cells: np.ndarray, numbers: np.ndarray, drawn: list[int], context: list[int]
) -> np.ndarray:
    values = analysed(codec, cells, drawn)
    lags = np.roll(values, 1, axis=0)
    lags[np.diff(numbers, prepend=-1) != 0] = np.nan
    return np.vstack([values.T, lags.T, analysed(codec, cells, context).T]).T


def _candidates(values: np.ndarray, numbers: np.ndarray, families: int, count: int) -> Candidates:
    quotas = Quotas(np.full(families, count), np.ones(families, int))
    return Candidates(values, quotas, np.zeros(families * count), numbers)
