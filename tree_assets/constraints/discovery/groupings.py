"""How the rows of a table are grouped by its repeating keys: what each key fixes, and how the keys nest."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.keys import MAX_ROWS, KeyDependency, fixed_by_keys, pairs_within, repeating_keys
from tree_assets.fake.repeats import Repeats
from tree_assets.frames.categorical import determines, factorized
from tree_assets.frames.linkage import combine_codes
from tree_assets.schema.kinds.invented import Id, Invented
from tree_assets.schema.table import Schema

_MIN_PAIRS = 100  # for a correlation within groups to be measured


@dataclass(frozen=True)
class Grouping:
    """A key whose rows agree in some columns. Its units are the groups of the next finer key, or else rows.

    Attributes
    ----------
    key : str
    fixed : list of str
        The columns in which its rows agree, with those that a coarser key fixes.
    dependencies : list of KeyDependency
        Those of them that are listed under this key.
    finer : list of str
        The keys that determine it, the nearest first.
    repeats : Repeats
        The number of units in a group.
    resemblance : dict of str to float
        For each other number, the correlation between two units of a group.
    split_rate : float, optional
        It is set if no group spans two families. A family's units that agree in the `anchor` are then one group,
        except that each starts another at this rate.
    anchor : str, optional
    """

    key: str
    fixed: list[str]
    dependencies: list[KeyDependency]
    finer: list[str]
    repeats: Repeats
    resemblance: dict[str, float]
    split_rate: float | None = None
    anchor: str | None = None


def find_groupings(
    frame: pd.DataFrame, schema: Schema, families: np.ndarray | None = None, inherited: Collection[str] = ()
) -> list[Grouping]:
    """List the keys that fix a column or that stay within a family, the finest first.

    Parameters
    ----------
    frame : DataFrame
    schema : Schema
        From `link_invented`.
    families : ndarray of shape (rows,), optional
        The family of each row, if rows are drawn together.
    inherited : collection of str
        The columns that never change within a history.
    """
    frame, found = frame.head(MAX_ROWS), fixed_by_keys(frame, schema)
    keys = {key.name: key for key in repeating_keys(schema)}
    finer = {name: [other for other in _determining(key, schema) if other in keys] for name, key in keys.items()}
    codes = {name: factorized(frame[name])[0] for name in keys}
    histories = schema.entity if schema.has_histories else []
    groupings: dict[str, Grouping] = {}
    for name in sorted(keys, key=lambda name: (codes[name].max(), -len(finer[name]), name)):
        coarser = [other for other in keys if name in finer[other]]
        implied = {column for other in coarser for column in found[other]}
        direct = [c for c in found[name] if c not in implied and not schema.is_ignored([name, c])]
        fixed = {*direct, *(column for other in coarser if other in groupings for column in groupings[other].fixed)}
        listed = [column for column in direct if not isinstance(schema.column(column), Invented)]
        units = _first_of_each(codes[finer[name][0]] if finer[name] else np.arange(len(frame)), codes[name])
        rows, groups, parents = frame.iloc[units], codes[name][units], None
        if families is not None and name not in inherited and not schema.is_ignored([name, *histories]):
            by_chance = determines(np.random.default_rng(0).permutation(groups), families[units])
            parents = families[units] if determines(groups, families[units]) and not by_chance else None
        if parents is not None:
            listed = [c for c in listed if c not in inherited] + [c for c in histories if c in schema.names]
        elif name in histories or not (listed or any(other in groupings for other in coarser)):
            continue
        dependencies = [KeyDependency(name, column) for column in listed]
        sizes, resemblance = _sizes(keys[name], rows), _resemblance(rows, groups, schema, fixed)
        grouping = Grouping(name, sorted(fixed), dependencies, finer[name], sizes, resemblance)
        groupings[name] = grouping if parents is None else _within_families(grouping, rows, groups, parents)
    return list(groupings.values())[::-1]


def _determining(column: Invented, schema: Schema) -> list[str]:
    parent = schema.column(column.parent) if column.parent else None
    return [parent.name, *_determining(parent, schema)] if isinstance(parent, Invented) else []


def _first_of_each(units: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The position of the first row of each unit that is in a group. A row without a unit is one by itself."""
    return np.flatnonzero((groups >= 0) & ((units < 0) | ~pd.Series(units).duplicated().to_numpy()))


def _sizes(key: Invented, rows: pd.DataFrame) -> Repeats:
    """A key that numbers a column's categories takes the common ones from it, so only the other groups count."""
    if isinstance(key, Id) and key.context:
        return Repeats.fit(rows[key.name][key.context.encode(rows[key.context.column]) < 0])
    return key.repeats


def _resemblance(rows: pd.DataFrame, groups: np.ndarray, schema: Schema, fixed: set[str]) -> dict[str, float]:
    """The intraclass correlation of the ranks of each number that is not `fixed`, where it is clearly positive."""
    pairs, found = pairs_within(groups, np.random.default_rng(0)), {}
    for column in (column for column in schema.measured if column.name not in fixed):
        ranks = pd.DataFrame(pd.Series(column.to_numbers(rows[column.name])).rank().to_numpy()[pairs].T).dropna()
        if (correlation := ranks.corr(min_periods=_MIN_PAIRS).iloc[0, 1]) * np.sqrt(len(ranks)) > 3:
            found[column.name] = round(float(correlation), 2)
    return found


def _within_families(grouping: Grouping, rows: pd.DataFrame, groups: np.ndarray, families: np.ndarray) -> Grouping:
    """Anchor a key to the fixed column that best tells its groups apart within a family."""
    cells = {name: combine_codes([families, factorized(rows[name])[0]]).max() + 1 for name in grouping.fixed}
    anchor = max(cells, key=cells.__getitem__, default=None)
    count = cells[anchor] if anchor else len(pd.unique(families))
    rate = (len(pd.unique(groups)) - count) / max(len(groups) - count, 1)
    return replace(grouping, split_rate=round(float(max(rate, 0)), 3), anchor=anchor)
