"""The whole of discovery, from a table and its declared rules to the constraints on its copy."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.adjustments import Adjustments
from tree_assets.constraints.discovery.description_length import Candidate
from tree_assets.constraints.discovery.groupings import find_groupings
from tree_assets.constraints.discovery.keys import KeyDependency
from tree_assets.constraints.discovery.ordering import RepairGraph, select
from tree_assets.constraints.discovery.pairs import unique_date, unique_pair
from tree_assets.constraints.discovery.relations import ColumnRoles, relations
from tree_assets.constraints.discovery.sample import MIN_SUPPORT, Evidence, Sample
from tree_assets.constraints.discovery.vetting import vetted
from tree_assets.constraints.enforcement.declared import for_comparison, for_conditional
from tree_assets.constraints.enforcement.equation import Equation
from tree_assets.constraints.enforcement.repairs import Constraint, Implication, Inequality
from tree_assets.frames.columns import with_text_labels
from tree_assets.schema.declared.combination import UniqueSet
from tree_assets.schema.invention import link_invented
from tree_assets.schema.table import Schema

_DECLARED_BITS = 1e9  # A declared rule outweighs anything that is inferred.
_EXPLAINED = 0.9  # of the rows in which a partial equation holds. It may hold in the others by chance.

Invariant = Constraint | UniqueSet | KeyDependency
"""Something that rows obey. It has a `text` and the `names` of its columns, and `broken(frame)` masks violations."""


def fit_constraints(frame: pd.DataFrame, schema: Schema, min_count: int) -> list[Constraint]:
    """List the declared comparisons and conditional rules, and the inferred constraints, in the order of repair.

    Parameters
    ----------
    frame : DataFrame
        The real rows.
    schema : Schema
        It has the declared rules, and says which inferred ones to ignore.
    min_count : int
        No inferred constant or look-up entry rests on fewer entities.
    """
    frame = with_text_labels(frame)
    evidence = Evidence.of(frame, schema, [column for column in schema.kept if column.name in frame], min_count)
    names = set(evidence.full.columns)
    rules = [for_comparison(rule, evidence.full.values) for rule in schema.comparisons if names.issuperset(rule.names)]
    declared = [_declared_candidate(rule) for rule in rules if rule.target]
    others: list[Constraint] = [
        *(rule for rule in rules if not rule.target),
        *map(for_conditional, schema.conditionals),
    ]
    if schema.is_ignored([]) or min(len(evidence.search), len(evidence.test)) < MIN_SUPPORT:
        return RepairGraph([*select(declared, [], evidence.test), *others]).ordered()
    with np.errstate(all="ignore"):
        roles = ColumnRoles.of(evidence)
        chosen = relations(evidence, roles, declared, schema.is_ignored)
        graph = RepairGraph([*filter(None, (vetted(relation, evidence.full) for relation in chosen)), *others])
        for constraint in Adjustments(evidence, roles, frame, graph):
            if not schema.is_ignored(constraint.names) and vetted(constraint, evidence.full):
                graph.add(constraint)
        constraints = graph.ordered()
        return [constraint for constraint in constraints if not _is_explained(constraint, constraints, evidence.test)]


def find_invariants(frame: pd.DataFrame, schema: Schema, min_count: int) -> list[Invariant]:
    """List the inferred constraints that nearly all the rows obey."""
    found = [
        constraint
        for constraint in fit_constraints(frame, schema, min_count)
        if constraint.is_invariant and not constraint.declared
    ]
    frame = with_text_labels(frame)
    pair = None if schema.unique_sets else unique_date(frame, schema, min_count) or unique_pair(frame, schema)
    groupings = find_groupings(frame, link_invented(frame, schema, min_count))
    return [*found, *filter(None, [pair]), *(fixed for grouping in groupings for fixed in grouping.dependencies)]


def _is_explained(constraint: Constraint, others: list[Constraint], sample: Sample) -> bool:
    """Tell whether conditional rules say in which rows a partial equation holds, which makes it needless."""
    if not (isinstance(constraint, Equation) and constraint.fit == "partial"):
        return False
    rules = (other.rule for other in others if isinstance(other, Implication) and other.remedy)
    alike = (rule for rule in rules if {column.name for column in rule.consequence.columns} == set(constraint.names))
    holds = constraint.rule.is_true(sample.values)
    is_covered = np.any([np.zeros(len(sample), bool), *(rule.applies(sample.values) for rule in alike)], axis=0)
    return bool(is_covered.any() and is_covered[holds].mean() >= _EXPLAINED)


def _declared_candidate(rule: Equation | Inequality) -> Candidate:
    options: dict[str, tuple[float, Constraint]] = {
        rule.names[place]: (_DECLARED_BITS - rank, replace(rule, movable=sorted(rule.movable, key=place.__ne__)))
        for rank, place in enumerate(rule.movable)
    }
    return Candidate(frozenset(rule.names), options)
