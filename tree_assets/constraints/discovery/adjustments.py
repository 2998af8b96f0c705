"""The second stage of discovery: calendars, bounds and conditional rules, which adjust a column in some rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import filterfalse

import numpy as np
import pandas as pd
from scipy.stats import iqr

from tree_assets.constraints.discovery import calendars, pairs
from tree_assets.constraints.discovery.implications import has_formula, implications
from tree_assets.constraints.discovery.ordering import RepairGraph
from tree_assets.constraints.discovery.places import coordinates
from tree_assets.constraints.discovery.relations import ColumnRoles
from tree_assets.constraints.discovery.sample import FEW_VALUES, Evidence
from tree_assets.constraints.enforcement.base import Batch, repair_all
from tree_assets.constraints.enforcement.declared import for_conditional, solving_cost
from tree_assets.constraints.enforcement.equation import Equation
from tree_assets.constraints.enforcement.repairs import Constraint, Cycle, Implication, Inequality, Tie
from tree_assets.rules.tree import Name, call
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.declared.conditional import Conditional, Match

_MAX_BOUNDS, _MAX_IMPLICATIONS = 60, 60


@dataclass(frozen=True)
class Adjustments:
    """Yields constraints lazily, so that each takes account of those that the caller has already added to `graph`."""

    evidence: Evidence
    roles: ColumnRoles
    frame: pd.DataFrame
    graph: RepairGraph

    def __iter__(self) -> Iterator[Constraint]:
        graph = self.graph
        related = [set(constraint.names) for constraint in graph.ordered() if constraint.is_invariant]
        for found in coordinates(self.evidence):
            yield from () if any(map(graph.changing, found[0].names)) else found
        yield from self._cycles()
        for date in self.roles.dates:
            yield from calendars.seasons(self.evidence.full, date)
        yield from self._ties()
        for year, month, day in self.roles.split_dates:
            yield self._bound(self.evidence.full.rule(day, "<=", call("days_in_month", year, month)))
        yield from calendars.calendar_ranges(self.evidence, self.roles.dates, self.roles.clocks)
        yield from self._bounds(related)
        yield from self._implications(related)

    def _cycles(self) -> Iterator[Cycle]:
        """Yield the periodic parts to model, such as a weekday. An equation that fixes a part makes it needless."""
        full, graph = self.evidence.full, self.graph
        used = " ".join(constraint.text for constraint in graph.ordered())
        found = [pair for date in self.roles.dates for pair in calendars.calendar_cycles(full, date, used)]
        for cycle, period in [*found, *calendars.digit_cycles(full, self.roles.clocks)]:
            relations = [relation for relation in graph.changing(cycle.target) if not isinstance(relation, Cycle)]
            is_loose = all(
                self._spread(relation) > 2 * period and calendars.is_uneven(full, cycle) for relation in relations
            )
            if is_loose and graph.allows(cycle.target, cycle.names) and not full.columns[cycle.target].declared.unique:
                yield cycle

    def _spread(self, constraint: Constraint) -> float:
        """Give the interquartile range of a constraint's residual, in the units that rules give its target."""
        values = self.evidence.test.values
        if isinstance(constraint, Inequality):
            gaps = constraint.rule.excess(constraint.rule.stacked(values))
            return iqr(gaps, nan_policy="omit") if constraint.always else np.inf
        if not isinstance(constraint, Equation) or constraint.is_invariant:
            return 0.0
        (errors, steps), column = constraint.errors(values), constraint.rule.measured[constraint.movable[0]]
        return iqr(errors / steps, nan_policy="omit") * column.resolution / column.rule_unit

    def _ties(self) -> Iterator[Tie]:
        """Yield the ties that a repair to one of their columns would break."""
        columns, graph = self.evidence.full.columns, self.graph
        for pair in self.roles.ties:
            repairs = [repair for name in pair for repair in graph.changing(name)]
            followers = sorted(
                (name for name in pair[::-1] if graph.is_free(name, pair)), key=lambda name: len(graph.changing(name))
            )
            if repairs and followers and not any(set(pair) == set(repair.names) for repair in repairs):
                yield Tie(follower=columns[followers[0]], leader=columns[pair[followers[0] == pair[0]]])

    def _bounds(self, related: list[set[str]]) -> Iterator[Inequality]:
        found = [
            bound for bound in pairs.bounds(self.evidence) if not any(names >= set(bound[:2]) for names in related)
        ]
        for low, high, is_strict in found[:_MAX_BOUNDS]:
            sign = "<" if is_strict and self.evidence.full.cardinality[low] <= FEW_VALUES else "<="
            yield self._bound(self.evidence.full.rule(Name(low), sign, Name(high)))

    def _bound(self, rule: Comparison) -> Inequality:
        free = [place for place in rule.solvable if self.graph.is_free(rule.names[place], rule.names)]
        limits = {rule.names[place]: self.evidence.full.limits(rule.names[place]) for place in free}
        return Inequality(rule=rule, movable=free, limits=limits)

    def _implications(self, related: list[set[str]]) -> Iterator[Implication]:
        """Yield the conditional rules that the equations and look-ups do not already imply."""
        graph, known, kept = self.graph, {constraint.text for constraint in self.graph.ordered()}, []
        equations = [c for c in graph.ordered() if isinstance(c, Equation) and not c.offsets]
        rules = implications(self.evidence, self.frame, equations)
        for rule in filterfalse(has_formula, rules):
            name = rule.consequence.columns[0].name
            is_value = not isinstance(rule.consequence, Match) or rule.consequence.category is not None
            is_settled = graph.computes(name) and self.evidence.full.cardinality[name] <= FEW_VALUES
            is_implied = is_value and (is_settled or any(names >= set(rule.names) for names in related))
            if not is_implied and rule.text not in known:
                kept.append((name, rule))
        for name, rule in kept[:_MAX_IMPLICATIONS]:
            yield for_conditional(rule, declared=False) if graph.allows(name, rule.names) else Implication(rule=rule)
        formulas = [self._solved(rule) for rule in list(filter(has_formula, rules))[:_MAX_IMPLICATIONS]]
        # Of several formulas that say the same, the one whose column is free to move is kept.
        for found in sorted(formulas, key=lambda found: not graph.is_free(found.target or "", found.names)):
            if found.remedy and not self._follows(found.rule):
                yield found

    def _follows(self, rule: Conditional) -> bool:
        """Tell whether the exact constraints so far bring a formula back, once its columns are shuffled."""
        test, rng = self.evidence.test, np.random.default_rng(0)
        exact = [constraint for constraint in self.graph.ordered() if constraint.is_invariant]
        real = test[rule.applies(test.values) & rule.consequence.is_true(test.values)].values
        shuffled = real | {column.name: rng.permutation(real[column.name]) for column in rule.consequence.columns}
        auxiliary = {constraint.text: constraint.measure(real) for constraint in exact if constraint.modelled}
        nowhere = np.zeros(len(real[rule.names[0]]), bool)
        values, unfixed = {name: cells.copy() for name, cells in shuffled.items()}, dict.fromkeys(real, nowhere)
        repair_all(exact, Batch(values, shuffled, auxiliary, unfixed, dict(unfixed), nowhere.copy()))
        return bool(rule.consequence.violated(values).mean() < 0.5)

    def _solved(self, rule: Conditional) -> Implication:
        """Solve a formula for its left side, or for another column if that is as good and only that one is free."""
        found, test = for_conditional(rule, declared=False), self.evidence.test
        if not (remedy := found.remedy):
            return found
        numbers = remedy.rule.stacked(test[rule.applies(test.values) & remedy.rule.is_true(test.values)].values)

        def cost(place: int) -> float:
            is_free = self.graph.is_free(remedy.rule.names[place], rule.names)
            return solving_cost(remedy.rule, numbers, place) * (1 if is_free else 2) * (1.5 if place else 1)

        return replace(found, remedy=replace(remedy, movable=sorted(remedy.movable, key=cost)))
