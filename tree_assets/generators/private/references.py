"""A key to a public table. It is a category whose labels are that table's keys, so nothing of it need be found."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from tree_assets.frames.linkage import ranks_within
from tree_assets.generators.private import bins, cells
from tree_assets.generators.private.domains import Survey
from tree_assets.generators.private.measurements import Attribute, Scope
from tree_assets.generators.private.noise import noise_scale
from tree_assets.generators.private.plan import Plan
from tree_assets.generators.private.questions import EMPTY, Axis, Reading, Variable
from tree_assets.schema.keys import Key
from tree_assets.schema.options import ColumnOptions

_TEST_SHARE = 0.2  # of the key's budget
_FOLDS = 6  # Two keys that agree also agree modulo this, which takes far fewer counts to see.


def measure_reference(
    survey: Survey, plan: Plan, key: Key, public: Mapping[str, pd.DataFrame], rho: float
) -> Attribute:
    """The attribute of a key. If it stays within an ancestor's key, as an exam does within a course, it has a scope."""
    variable, name = _variable(survey.table, key, public), f"the row of {key.parent} in {survey.table}"
    paths = [
        (onward, table, other)
        for onward in plan.public_keys[key.parent]
        for table in plan.lineage(survey.table)[1:]
        for other in plan.tables[table].references
        if (other.parent, other.references) == (onward.parent, onward.references)
    ]
    listed = partial(survey.listed, name, variable.reading, "category", variable.labels or [], ColumnOptions())
    if not paths:
        return listed(rho)
    onward, table, other = paths[0]
    outer, frame = _variable(table, other, public), public[key.parent]
    is_listed = pd.notna(cells.keys(frame, key.references))
    scopes = np.r_[EMPTY, outer.bins(cells.keys(frame, onward.columns)[is_listed]), EMPTY]
    axes = [Axis(variable, scopes % _FOLDS), Axis(outer, np.arange(outer.size) % _FOLDS)]
    about = f"whether {name} agrees with the row of {other.parent} in {table}"
    counts = survey.curator.histogram(survey.table, axes, survey.bound, _TEST_SHARE * rho, about)
    attribute = listed((1 - _TEST_SHARE) * rho)
    agreeing = counts.reshape(axes[0].size, -1).trace()
    if agreeing < max(0.95 * survey.total - 3 * noise_scale(_TEST_SHARE * rho) * _FOLDS**0.5, survey.total / 2):
        return attribute
    # The mixture then learns only a row's rank among those of its scope.
    ranks = np.r_[EMPTY, ranks_within(scopes[1:-1]) + 1, EMPTY]
    by_rank = bins.groupings(np.bincount(ranks, attribute.shares), True, 0)
    groupings = [np.array(groups)[ranks].tolist() for groups in by_rank]
    return replace(attribute, groupings=groupings, scope=Scope(table, other.columns, scopes.tolist(), ranks.tolist()))


def _variable(table: str, key: Key, public: Mapping[str, pd.DataFrame]) -> Variable:
    labels = [label for label in cells.keys(public[key.parent], key.references) if label is not None]
    return Variable(Reading(table, "text", key.columns), labels)
