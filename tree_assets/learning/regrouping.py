"""Giving drawn rows their repeating keys, so that the rows of one key agree in the columns that it fixes.

Similar rows are grouped, those of the finest key first. Each group takes the fixed cells of its leader, and the codec
repairs the other cells. A row that cannot be repaired is grouped again, and in the end stands alone as it was.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.groupings import Grouping
from tree_assets.constraints.enforcement.base import differ
from tree_assets.constraints.enforcement.unique_set import UniqueSetConstraint
from tree_assets.core.workers import one_blas_thread
from tree_assets.frames.linkage import combine_codes
from tree_assets.learning.analysed import analysed, are_categorical
from tree_assets.learning.clustering import exchanged, leaders, partition, predictive_axes, whitened, with_products
from tree_assets.learning.codec import Codec
from tree_assets.learning.fields import CategoricalField
from tree_assets.schema.kinds.invented import Id

_EFFECT_WEIGHT = 0.5  # Rows are grouped by their fixed cells first.
_ATTEMPTS = 6
_MAX_LEVELS = 12  # of a category, that are features
_MAX_SCORE = 5
_STRATA = 24  # of a column that is distinct within a group
_SMALL_GROUP = 10  # A short copy shrinks larger groups, so that it still has many.


def regroup(
    codec: Codec,
    cells: np.ndarray,
    rng: np.random.Generator,
    first_groups: Counter[str] | int,
    held: Collection[int] = (),
    families: np.ndarray | None = None,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Group some rows of a copy by each of the codec's `groupings`.

    Parameters
    ----------
    codec : Codec
    cells : ndarray of shape (rows, fields)
    rng : numpy.random.Generator
    first_groups : Counter or int
        How many groups each key has so far, which is updated; or a number that no earlier group has reached.
    held : collection of int
        The fields that must not change. If a key fixes one, only rows that agree in it are grouped.
    families : ndarray of shape (rows,), optional

    Returns
    -------
    cells : ndarray of shape (rows, fields)
    groups : dict of str to ndarray
        What `Codec.decode` takes: each row's group, under the key and under each label that it fixes.
    """
    cells, done, numbered = cells.copy(), dict[str, tuple[np.ndarray, list[int]]](), dict[str, np.ndarray]()
    for grouping in codec.groupings if len(cells) else ():
        crossed = [field for key, (_, fields) in done.items() if key not in grouping.finer for field in fields]
        step = _Step.of(codec, grouping, {*held, *crossed}, [done[key] for key in grouping.finer if key in done], rng)
        with one_blas_thread():
            groups = step.run(cells, np.zeros(len(cells), int) if families is None else families)
        done[grouping.key] = groups, step.fixed
        first = first_groups if isinstance(first_groups, int) else first_groups[grouping.key]
        labels = (name for name in grouping.fixed if codec.schema.column(name).kind == "label")
        numbered |= dict.fromkeys([grouping.key, *labels], first + groups)
        if not isinstance(first_groups, int):
            first_groups[grouping.key] += int(groups.max()) + 1
    return cells, numbered


@dataclass(frozen=True)
class _Step:
    """Groups the rows by one key."""

    codec: Codec
    grouping: Grouping
    fixed: list[int]
    held: set[int]
    finer: list[tuple[np.ndarray, list[int]]]  # each finer key's groups and fixed fields
    distinct: UniqueSetConstraint | None  # It has a field that is distinct within a group, such as a line's number.
    rng: np.random.Generator

    @classmethod
    def of(
        cls,
        codec: Codec,
        grouping: Grouping,
        held: set[int],
        finer: list[tuple[np.ndarray, list[int]]],
        rng: np.random.Generator,
    ) -> "_Step":
        sets = codec.unique_sets
        distinct = next((found for found in sets if found.key == grouping.key and found.field not in held), None)
        held = held | {unique.field for unique in codec.uniques}
        held |= {field for found in sets if found is not distinct for field in (found.field, *found.group_fields)}
        if isinstance(key := codec.schema.column(grouping.key), Id) and key.context:
            held |= set(codec.fields_of([key.context.column]))
        return cls(codec, grouping, codec.fields_of(grouping.fixed), held, finer, distinct, rng)

    def run(self, cells: np.ndarray, families: np.ndarray) -> np.ndarray:
        """Change the cells in place, and give each row's group."""
        units = self.finer[0][0] if self.finer else np.arange(len(cells))
        groups, is_pending = units.copy(), np.ones(len(cells), bool)  # Until it is grouped, a unit stands alone.
        for field in self.codec.fields_of([self.grouping.key]):
            is_pending = ~np.isin(units, units[cells[:, field] == self.codec.missing_code(field)])
        for attempt in range(_ATTEMPTS):
            if not len(rows := np.flatnonzero(is_pending)):
                break
            trial, labels = self._grouped(cells[rows], pd.factorize(units[rows])[0], families[rows])
            trial, is_valid = self._repaired(cells[rows], trial, rows)
            together = labels if self.distinct else units[rows]  # A line that left its order would leave a gap.
            is_valid = ~np.isin(together, together[~is_valid])
            rows = rows[is_valid]
            cells[rows], groups[rows] = trial[is_valid], (attempt + 1) * len(cells) + labels[is_valid]
            is_pending[rows] = False
        return pd.factorize(groups)[0]

    def _grouped(self, cells: np.ndarray, units: np.ndarray, families: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A copy of the cells in which each row has its leader's, and each row's group."""
        moved = [field for field in self.fixed if field not in self.held]
        others = [field for field in range(len(self.codec.column_fields)) if field not in moved]
        shared, rest = (whitened(_features(self.codec, cells, fields)) for fields in (moved, others))
        firsts, trial = np.unique(units, return_index=True)[1], cells.copy()
        agreeing = [cells[firsts, field] for field in self.fixed if field in self.held]
        if self.grouping.split_rate is None:
            points = np.hstack([predictive_axes(shared, rest)[firsts], self._effects(cells, shared, units)])
            labels, strata = self._clusters(trial, firsts, points, _blocks(agreeing, len(firsts)))
        else:
            anchors = cells[firsts][:, self.codec.fields_of(filter(None, [self.grouping.anchor]))]
            blocks = _blocks([families[firsts], *anchors.T, *agreeing], len(firsts))
            labels, strata = self._runs(blocks, self.grouping.split_rate), None
        if not moved:
            return trial, labels[units]
        shared, rest = with_products(shared), with_products(rest)
        chosen, sizes = leaders(shared, rest, labels[units], self.rng), np.bincount(units)
        if strata is not None:
            sums = np.add.reduceat(rest[np.argsort(units, kind="stable")], np.cumsum(sizes) - sizes)
            places = exchanged(shared[chosen], shared[firsts], sums, labels, combine_codes([strata, sizes]), self.rng)
            labels = labels[places]
            if self.distinct:
                trial[firsts, self.distinct.field] = trial[firsts[places], self.distinct.field]
        trial[:, moved] = cells[:, moved][chosen[labels[units]]]
        return trial, labels[units]

    def _effects(self, cells: np.ndarray, shared: np.ndarray, units: np.ndarray) -> np.ndarray:
        """For each unit, a draw of its group's effect on each number, beyond what the shared features explain.

        Units that are grouped by these resemble each other about as much as real ones do.
        """
        sizes = np.bincount(units)
        effects = [1e-3 * self.rng.standard_normal(len(sizes))]  # This breaks ties.
        for name, correlation in self.grouping.resemblance.items():
            for field in self.codec.fields_of([name]):
                scores = _standardized(pd.Series(cells[:, field]).rank().to_numpy())
                explained = shared @ (shared.T @ scores / len(scores))
                residuals = np.bincount(units, scores - explained) / sizes
                variance = max(correlation - explained.var(), 0)
                share = min(variance / max(residuals.var(), 1e-9), 1)
                noise = np.sqrt(variance * (1 - share)) * self.rng.standard_normal(len(sizes))
                effects.append(share * residuals + noise)
        return _EFFECT_WEIGHT * np.column_stack(effects)

    def _runs(self, blocks: np.ndarray, split_rate: float) -> np.ndarray:
        order, labels = np.argsort(blocks, kind="stable"), np.empty_like(blocks)
        starts = (np.diff(blocks[order], prepend=-1) > 0) | (self.rng.random(len(blocks)) < split_rate)
        labels[order] = np.cumsum(starts) - 1
        return labels

    def _clusters(
        self, cells: np.ndarray, firsts: np.ndarray, points: np.ndarray, blocks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Deal each block's units into groups of real sizes. A `distinct` field gets its new values in `cells`.

        Give each unit's group, and its stratum: the units of one may change places.
        """
        count, rng, real = len(blocks), self.rng, np.array(self.grouping.repeats.sizes)
        sizes = rng.permutation(real) * min(max(count / real.sum(), _SMALL_GROUP / real.mean()), 1)
        ends = np.round(np.cumsum(np.resize(np.maximum(sizes, 1), count)))
        order = np.argsort(blocks, kind="stable")
        starts = np.isin(np.arange(count), ends) & ~self._has_common_twin(cells[firsts[order]])
        starts |= np.diff(blocks[order], prepend=-1) > 0
        slot_groups, slot_strata, strata = np.cumsum(starts) - 1, blocks[order], blocks
        if not self.distinct:
            return slot_groups[partition(points, strata, slot_strata, slot_groups)], strata
        # Each row goes to a slot whose value is near the one that it was drawn around.
        positions, lengths = np.arange(count) - np.flatnonzero(starts)[slot_groups], np.bincount(slot_groups)
        values = self.distinct.values_in(slot_groups, positions, lengths[slot_groups], int(rng.integers(1 << 30)))
        levels = np.unique(values, return_inverse=True)[1]
        by_value = np.lexsort([rng.random(count), values, slot_strata])
        slot_strata = combine_codes([slot_strata, levels * _STRATA // (levels.max() + 1)])
        strata = np.empty_like(blocks)
        strata[np.lexsort([rng.random(count), cells[firsts, self.distinct.field], blocks])] = slot_strata[by_value]
        slots = partition(points, strata, slot_strata, slot_groups)
        cells[firsts, self.distinct.field] = values[slots]
        return slot_groups[slots], strata

    def _has_common_twin(self, cells: np.ndarray) -> np.ndarray:
        """Mask the rows whose key follows from a category that it is one to one with."""
        if isinstance(key := self.codec.schema.column(self.grouping.key), Id) and key.context:
            for field in self.codec.fields_of([key.context.column]):
                if isinstance(twin := self.codec.column_fields[field], CategoricalField):
                    return key.context.encode(twin.decode(cells[:, field])) >= 0
        return np.zeros(len(cells), bool)

    def _repaired(self, before: np.ndarray, trial: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Repair the rows that changed. Also mask those that then obey all constraints, and their finer keys."""
        observed = [*self.fixed, *self.held, *([self.distinct.field] if self.distinct else ())]
        changed, is_valid = np.flatnonzero(differ(before, trial).any(axis=1)), np.ones(len(trial), bool)
        is_observed = np.zeros((len(changed), trial.shape[1]), bool)
        is_observed[:, observed] = True
        if len(changed):
            repaired, is_repaired = self.codec.enforce(trial[changed], is_observed, self.rng)
            is_kept = ~differ(repaired[:, observed], trial[changed][:, observed]).any(axis=1)
            trial[changed], is_valid[changed] = repaired, is_repaired & is_kept & self.codec.holds(repaired)
        if self.distinct:
            is_valid &= ~np.isnan(trial[:, self.distinct.field])
        for groups, fields in self.finer:
            _, firsts, inverse = np.unique(groups[rows], return_index=True, return_inverse=True)
            is_valid &= ~differ(trial[:, fields], trial[:, fields][firsts[inverse]]).any(axis=1)
        return trial, is_valid


def _blocks(columns: list[np.ndarray], count: int) -> np.ndarray:
    return combine_codes([np.zeros(count, int), *(pd.factorize(column)[0] for column in columns)])


def _features(codec: Codec, cells: np.ndarray, fields: list[int]) -> np.ndarray:
    """Standardized features of some fields: each number and whether it is empty, and each common category."""
    features = [np.zeros(len(cells))]
    for values, is_category in zip(analysed(codec, cells, fields).T, are_categorical(codec, fields), strict=True):
        common = pd.Series(values).value_counts().index[:_MAX_LEVELS] if is_category else ()
        features += [values == code for code in common] if is_category else [values, np.isnan(values)]
    return np.column_stack([_standardized(feature.astype(float)) for feature in features])


def _standardized(values: np.ndarray) -> np.ndarray:
    series = pd.Series(values)
    scores = np.nan_to_num((series - series.mean()).to_numpy() / (series.std() or 1)).clip(-_MAX_SCORE, _MAX_SCORE)
    return scores - scores.mean()
