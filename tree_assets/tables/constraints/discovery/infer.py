"""The whole of discovery: propose relations, keep those that shorten the table's description, and add the rest."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tree_assets.tables.constraints.arithmetic import quoted
from tree_assets.tables.constraints.combination import UniqueSet
from tree_assets.tables.constraints.comparison import Comparison
from tree_assets.tables.constraints.conditional import Match
from tree_assets.tables.constraints.discovery import calendars, formulas, pairs
from tree_assets.tables.constraints.discovery.description_length import Candidate, assess, is_worthwhile
from tree_assets.tables.constraints.discovery.domains import domains
from tree_assets.tables.constraints.discovery.groups import group_candidates
from tree_assets.tables.constraints.discovery.implications import implications
from tree_assets.tables.constraints.discovery.keys import unique_pair
from tree_assets.tables.constraints.discovery.ordering import Plan, select
from tree_assets.tables.constraints.discovery.places import coordinates
from tree_assets.tables.constraints.discovery.sample import FEW_VALUES, MIN_SUPPORT, Evidence
from tree_assets.tables.constraints.enforcement.declared import for_comparison, for_conditional
from tree_assets.tables.constraints.enforcement.equation import Equation
from tree_assets.tables.constraints.enforcement.lookup import Dependency, Domain
from tree_assets.tables.constraints.enforcement.repairs import Constraint, Cycle, Implication, Inequality, Shortcut, Tie
from tree_assets.tables.frames import named
from tree_assets.tables.schema import Schema

_MAX_BOUNDS, _MAX_IMPLICATIONS, _MAX_TIES = 60, 60, 60
_TIE_BITS = 2.0
_DECLARED_BITS = 1e9

Invariant = Constraint | UniqueSet
"""Something that rows obey. It has a `text` and the `names` of its columns, and `broken(frame)` masks the others."""


def fit_constraints(frame: pd.DataFrame, schema: Schema, min_count: int) -> list[Constraint]:
    """List the declared comparisons and conditional rules, and what the rows obey besides, in the order of repair.

    Parameters
    ----------
    frame : DataFrame
        The real rows.
    schema : Schema
        It has the declared rules, and says which inferred ones to ignore.
    min_count : int
        No inferred constant or look-up entry rests on fewer entities.
    """
    frame = named(frame)
    evidence = Evidence.of(frame, schema, [column for column in schema.kept if column.name in frame], min_count)
    names = set(evidence.full.columns)
    rules = [for_comparison(rule, evidence.full.values) for rule in schema.comparisons if names.issuperset(rule.names)]
    declared = [_declared_candidate(rule) for rule in rules if rule.target]
    others: list[Constraint] = [
        *(rule for rule in rules if not rule.target),
        *map(for_conditional, schema.conditionals),
    ]
    if schema.is_ignored([]) or min(len(evidence.search), len(evidence.test)) < MIN_SUPPORT:
        return Plan([*select(declared, [], evidence.test), *others]).ordered()
    with np.errstate(all="ignore"):
        return _Discovery(evidence, frame, schema.is_ignored).run(declared, others)


def find_invariants(frame: pd.DataFrame, schema: Schema, min_count: int) -> list[Invariant]:
    """List what nearly all the rows obey, and nobody declared or ignored."""
    found = [own for own in fit_constraints(frame, schema, min_count) if own.is_invariant and not own.declared]
    pair = None if schema.unique_sets else unique_pair(named(frame), schema)
    return [*found, pair] if pair else [*found]


def _declared_candidate(rule: Equation | Inequality) -> Candidate:
    options: dict[str, tuple[float, Constraint]] = {
        rule.names[place]: (_DECLARED_BITS - rank, replace(rule, movable=sorted(rule.movable, key=place.__ne__)))
        for rank, place in enumerate(rule.movable)
    }
    return Candidate(frozenset(rule.names), options)


class _Discovery:
    def __init__(self, evidence: Evidence, frame: pd.DataFrame, is_ignored: Callable[[list[str]], bool]) -> None:
        self.evidence, self.frame, self.is_ignored = evidence, frame, is_ignored
        self.clocks, self.split_dates = calendars.clock_columns(evidence.full), calendars.split_dates(evidence)
        self.composed = [f"date({', '.join(parts)})" for parts in self.split_dates if parts[0] != "2000"]
        self.ties = list(pairs.ties(evidence.search))[:_MAX_TIES]
        self.dates = [*calendars.date_columns(evidence.full), *self.composed]

    def run(self, declared: list[Candidate], others: list[Constraint]) -> list[Constraint]:
        proposed = [self._charged(own) for own in self._relations() if not self.is_ignored(list(own.names))]
        proposed = [own for own in proposed if own.options]
        relations = [own for own in select(declared, proposed, self.evidence.test) if not self._is_tie(own)]
        plan = Plan([*map(self._limited, relations), *others, *self._shortcuts(proposed, relations)])
        ruled = [set(own.names) for own in plan.ordered() if own.is_invariant]
        for find in (
            self._places,
            self._cycles,
            self._domains,
            self._ties,
            self._ranges,
            self._bounds,
            self._implications,
        ):
            for constraint in find(plan, ruled):
                if not self.is_ignored(constraint.names):
                    plan.add(constraint)
        return plan.ordered()

    def _relations(self) -> Iterator[Candidate]:
        search = self.evidence.search
        terms = formulas.terms_of(search, self.clocks, self.composed)
        simple = list(formulas.pair_formulas(search, terms))
        rules = [*calendars.calendar_formulas(search), *simple, *formulas.product_formulas(search)]
        rules += [search.rule(quoted(second), "==", quoted(first)) for first, second in self.ties]
        rules += formulas.regression_formulas(search, terms)
        loose: dict[frozenset[str], Comparison] = {}
        for rule in {rule.text: rule for rule in rules}.values():
            if candidate := assess(Equation(rule=rule, movable=rule.solvable), self.evidence):
                yield candidate
                if not candidate.is_exact:
                    loose.setdefault(candidate.names, rule)
        residuals = list({rule.text: rule for rule in (*simple, *loose.values())}.values())
        yield from group_candidates(self.evidence, residuals, calendars.calendar_parts(search, self.dates))

    def _charged(self, candidate: Candidate) -> Candidate:
        """Charge a loose equation for a target that often equals a third column, since it disturbs that tie."""
        test, options = self.evidence.test, {}
        for name, (gain, constraint) in candidate.options.items():
            if not constraint.is_invariant and any(
                name in pair and not candidate.names >= {*pair} for pair in self.ties
            ):
                gain -= _TIE_BITS * len(test)
            if is_worthwhile(gain, test):
                options[name] = gain, constraint
        return Candidate(candidate.names, options)

    def _is_tie(self, relation: Constraint) -> bool:
        """Tell whether a relation only says that two columns are often equal, which the model learns by itself."""
        is_partial = isinstance(relation, Equation) and relation.fit == "partial" and not relation.offsets
        return is_partial and any(set(pair) == set(relation.names) for pair in self.ties)

    def _shortcuts(self, proposed: list[Candidate], relations: list[Constraint]) -> Iterator[Shortcut]:
        """Yield the exact equations between two columns that were passed over because others imply them."""
        chosen = [frozenset(own.names) for own in relations if own.is_invariant and isinstance(own, Equation)]
        for candidate in sorted(proposed, key=lambda own: -own.gain):
            equation = self._limited(max(candidate.options.values(), key=lambda option: option[0])[1])
            is_plain = isinstance(equation, Equation) and equation.is_invariant and not equation.offsets
            is_needed = len(candidate.names) == 2 and any(candidate.names < names for names in chosen)
            if is_plain and is_needed and candidate.names not in chosen:
                assert isinstance(equation, Equation)
                chosen.append(candidate.names)
                yield Shortcut(equation=replace(equation, modelled=False))

    def _limited(self, constraint: Constraint) -> Constraint:
        if constraint.declared or not isinstance(constraint, Equation | Inequality):
            return constraint
        names = [constraint.rule.names[place] for place in constraint.movable]
        return replace(constraint, limits={name: self.evidence.full.limits(name) for name in names})

    def _places(self, plan: Plan, _: list[set[str]]) -> Iterator[Constraint]:
        for found in coordinates(self.evidence):
            if not any(map(plan.changing, found[0].names)) and not self.is_ignored(found[0].names):
                yield from found

    def _cycles(self, plan: Plan, _: list[set[str]]) -> Iterator[Cycle]:
        """Yield the cycles of the columns that are drawn, or are computed so loosely that a period is lost in it."""
        full, used = self.evidence.full, " ".join(own.text for own in plan.ordered())
        found = [own for date in self.dates for own in calendars.calendar_cycles(full, date, used)]
        for cycle, period in [*found, *calendars.digit_cycles(full, self.clocks)]:
            relations = [own for own in plan.changing(cycle.target) if not isinstance(own, Cycle)]
            is_loose = all(self._spread(own) > 2 * period and calendars.is_uneven(full, cycle) for own in relations)
            if is_loose and plan.allows(cycle.target, cycle.names) and not full.columns[cycle.target].declared.unique:
                yield cycle

    def _spread(self, constraint: Constraint) -> float:
        """Give the interquartile range of a constraint's residual, in the units that rules give its target."""
        values = self.evidence.test.values
        if isinstance(constraint, Inequality):
            excess = constraint.rule.excess(constraint.rule.stacked(values)) if constraint.always else None
            return np.inf if excess is None else float(np.subtract(*np.nanquantile(excess, [0.75, 0.25])))
        if not isinstance(constraint, Equation) or constraint.is_invariant:
            return 0.0
        (errors, steps), column = constraint.errors(values), constraint.rule.measured[constraint.movable[0]]
        return float(np.subtract(*np.nanquantile(errors / steps, [0.75, 0.25]))) * column.resolution / column.rule_unit

    def _domains(self, plan: Plan, _: list[set[str]]) -> Iterator[Domain]:
        return domains(self.evidence, lambda name, key: plan.allows(name, [key]) and not _is_computed(plan, name))

    def _ties(self, plan: Plan, ruled: list[set[str]]) -> Iterator[Tie]:
        """Yield the ties that an equation for one of their columns would break."""
        columns = self.evidence.full.columns
        for pair in self.ties:
            related = [own for name in pair for own in plan.changing(name)]
            if related and not any(set(pair) == set(own.names) for own in related):
                for leader, follower in sorted([pair, pair[::-1]], key=lambda names: len(plan.changing(names[1]))):
                    if plan.allows(follower, pair) and not _is_computed(plan, follower):
                        yield Tie(leader=columns[leader], follower=columns[follower])
                        break

    def _ranges(self, plan: Plan, _: list[set[str]]) -> Iterator[Constraint]:
        for year, month, day in self.split_dates:
            rule = self.evidence.full.rule(day, "<=", f"days_in_month({year}, {month})")
            yield self._limited(Inequality(rule=rule, movable=[0] * plan.allows(rule.names[0], rule.names)))
        yield from calendars.calendar_ranges(self.evidence, self.dates, self.clocks)

    def _bounds(self, plan: Plan, ruled: list[set[str]]) -> Iterator[Constraint]:
        found = [own for own in pairs.bounds(self.evidence) if not any(names >= set(own[:2]) for names in ruled)]
        for low, high, strict in found[:_MAX_BOUNDS]:
            strict &= self.evidence.full.cardinality[low] <= FEW_VALUES
            rule = self.evidence.full.rule(quoted(low), "<" if strict else "<=", quoted(high))
            free = [
                i for i, name in enumerate(rule.names) if plan.allows(name, rule.names) and not _is_computed(plan, name)
            ]
            yield self._limited(Inequality(rule=rule, movable=free))

    def _implications(self, plan: Plan, ruled: list[set[str]]) -> Iterator[Implication]:
        count, declared = 0, {own.text for own in plan.ordered()}
        for rule in implications(self.evidence, self.frame):
            name = rule.consequence.columns[0].name
            is_value = not isinstance(rule.consequence, Match) or rule.consequence.category is not None
            is_rich = self.evidence.full.cardinality[name] > FEW_VALUES
            is_implied = any(names >= set(rule.names) for names in ruled) or (_is_computed(plan, name) and not is_rich)
            if count < _MAX_IMPLICATIONS and not (is_value and is_implied) and rule.text not in declared:
                count += 1
                yield for_conditional(rule, declared=False) if plan.allows(name, rule.names) else Implication(rule=rule)


def _is_computed(plan: Plan, name: str) -> bool:
    """Tell whether an exact relation gives this column its value."""
    return any(own.is_invariant and isinstance(own, Equation | Dependency) for own in plan.changing(name))
