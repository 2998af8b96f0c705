"""The test that every inferred constraint must pass: the only real rows that break it are stray errors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.sample import FEW_VALUES, Sample
from tree_assets.constraints.enforcement.equation import Equation
from tree_assets.constraints.enforcement.repairs import Constraint
from tree_assets.schema.declared.comparison import Values, precision
from tree_assets.schema.entities import count_entities

_MAX_SHARE_OF_CHANCE = 0.2  # of the exceptions that a constraint has once any of its columns is shuffled


def vetted(constraint: Constraint, sample: Sample) -> Constraint | None:
    """Give the constraint if it may be enforced in every row, or else a weaker form of it, if there is one.

    Its exceptions must be far fewer than with any of its columns shuffled, and must not be a real group. An
    equation that fails is kept as one that holds in some rows, and the model learns in which.
    """
    if constraint.declared or not constraint.is_invariant:
        return constraint
    values = {name: sample.values[name] for name in constraint.names}
    exceptions = _exceptions(constraint, values, sample)
    if not exceptions.any():
        return constraint
    rng = np.random.default_rng(0)
    shuffled = (values | {name: rng.permutation(cells)} for name, cells in values.items())
    by_chance = min(_exceptions(constraint, columns, sample).sum() for columns in shuffled)
    beats_chance = len(values) == 1 or exceptions.sum() <= _MAX_SHARE_OF_CHANCE * by_chance
    if beats_chance and not _is_group(exceptions, constraint.names, sample):
        return constraint
    if isinstance(constraint, Equation) and sample.cardinality[constraint.target] > FEW_VALUES:
        return replace(constraint, fit="partial", modelled=True)
    return None


def _exceptions(constraint: Constraint, values: Values, sample: Sample) -> np.ndarray:
    """Mask the rows that break a constraint, and those that obey a formula only by being rounded into their class.

    Many straight lines fit a column of few values to the nearest value, so a formula must fit to a quarter of a gap.
    """
    exceptions = constraint.violated(values)
    if isinstance(constraint, Equation) and sample.cardinality[constraint.target] <= FEW_VALUES:
        rule, place = constraint.rule, constraint.movable[0]
        numbers, gap = rule.stacked(values), np.nanmin(np.diff(np.unique(sample.values[constraint.target])))
        slopes = rule.sensitivity(numbers, place) / precision(rule.measured[place], numbers[:, place])
        offsets = constraint.offsets.find(values)[0] if constraint.offsets else 0
        exceptions |= np.abs(rule.excess(numbers) - offsets) > slopes * gap / 4
    return exceptions


def _is_group(exceptions: np.ndarray, names: list[str], sample: Sample) -> bool:
    """Tell whether the exceptions of enough entities make up half of some group of rows.

    A group shares its cells in the named columns, or one value of any column, or a narrow range of a number.
    """
    if not sample.is_shared(exceptions):
        return False

    def is_half_of_a_group(groups: np.ndarray) -> bool:
        holders = count_entities(np.where(exceptions, groups, -1), sample.entities)
        shares = np.bincount(groups[exceptions]) / np.bincount(groups)[: len(holders)].clip(1)
        return bool(np.any((holders >= max(sample.min_count, 2)) & (shares >= 0.5)))

    table, width = pd.DataFrame(sample.values), max(exceptions.sum() // 2, 2 * sample.min_count)
    ranks = (table[column.name].rank(method="min", na_option="top").to_numpy(int) for column in sample.measured)
    return (
        is_half_of_a_group(table.groupby(names, dropna=False).ngroup().to_numpy())
        or any(is_half_of_a_group(pd.factorize(table[name], use_na_sentinel=False)[0]) for name in table)
        or any(is_half_of_a_group(column_ranks // width) for column_ranks in ranks)
    )
