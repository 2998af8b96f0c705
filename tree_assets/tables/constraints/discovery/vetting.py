"""The test that every inferred constraint must pass: enforcing it on the real rows changes nothing but stray errors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.tables.constraints.comparison import Values
from tree_assets.tables.constraints.discovery.sample import FEW_VALUES, Sample
from tree_assets.tables.constraints.enforcement.base import Batch, differ
from tree_assets.tables.constraints.enforcement.equation import Equation
from tree_assets.tables.constraints.enforcement.repairs import Constraint
from tree_assets.tables.entities import count_entities

_MAX_SHARE_OF_CHANCE = 0.1  # of the exceptions that a constraint has among shuffled columns


def vetted(constraint: Constraint, sample: Sample) -> Constraint | None:
    """Give the constraint if it may be enforced in every row, or else a weaker form of it, if there is one.

    Its exceptions must be far fewer than among shuffled columns, and must not be a group in their own right. An
    equation that fails is kept as one that holds in some rows, and the model learns in which.
    """
    if constraint.declared or not constraint.is_invariant:
        return constraint
    values = {name: sample.values[name] for name in constraint.names}
    exceptions = _exceptions(constraint, values, sample)
    if not exceptions.any():
        return constraint
    rng = np.random.default_rng(0)
    by_chance = _exceptions(constraint, {name: rng.permutation(cells) for name, cells in values.items()}, sample)
    beats_chance = len(values) == 1 or exceptions.sum() <= _MAX_SHARE_OF_CHANCE * by_chance.sum()
    if beats_chance and not _is_group(exceptions, constraint.names, sample):
        return constraint
    if isinstance(constraint, Equation) and sample.cardinality[constraint.target] > FEW_VALUES:
        return replace(constraint, fit="partial", modelled=True)
    return None


def _exceptions(constraint: Constraint, values: Values, sample: Sample) -> np.ndarray:
    """Mask the rows that break a constraint, or whose class its repair would change.

    An equation allows for rounding. In a column of few values, that alone can move a row to another class.
    """
    exceptions, target = constraint.violated(values), constraint.target
    if target and sample.cardinality[target] <= FEW_VALUES:
        fixed = dict.fromkeys(values, np.zeros(len(exceptions), bool))
        auxiliary = {constraint.text: constraint.measure(values)} if constraint.modelled else {}
        repaired = {name: cells.copy() for name, cells in values.items()}
        constraint.repair(Batch(repaired, values, auxiliary, fixed, dict(fixed), np.zeros(len(exceptions), bool)))
        exceptions = exceptions | differ(repaired[target], values[target])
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
