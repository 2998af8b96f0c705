"""The first stage of discovery: the equations and look-ups that compute a column from others."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from tree_assets.constraints.discovery import calendars, formulas, pairs
from tree_assets.constraints.discovery.description_length import Candidate, assess, is_worthwhile
from tree_assets.constraints.discovery.groups import group_candidates
from tree_assets.constraints.discovery.ordering import select
from tree_assets.constraints.discovery.sample import Evidence, Sample
from tree_assets.constraints.enforcement.equation import Equation
from tree_assets.constraints.enforcement.repairs import Constraint
from tree_assets.rules.tree import Expression, Name, call
from tree_assets.schema.declared.comparison import Comparison

_MAX_TIES = 60
_TIE_BITS = 2.0  # An approximate equation costs so many in each row, if its target often equals a third column.


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that are times, dates or often equal, as several finders need to know."""

    clocks: list[str]  # These are times of day written as numbers, such as 1435.
    split_dates: list[tuple[Expression, Expression, Expression]]  # Each is a year, a month and a day.
    composed_dates: list[Expression]  # These are the split dates that have a year.
    dates: list[Expression]  # These are the date columns, and then the composed dates.
    ties: list[tuple[str, str]]  # These are the pairs of columns that are often equal.

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        split = calendars.split_dates(evidence)
        composed = [call("date", *parts) for parts in split if parts[0] != calendars.LEAP_YEAR]
        dates, ties = [*calendars.date_columns(evidence.full), *composed], list(pairs.ties(evidence.search))
        return cls(calendars.clock_columns(evidence.full), split, composed, dates, ties[:_MAX_TIES])


def relations(
    evidence: Evidence, roles: ColumnRoles, declared: list[Candidate], is_ignored: Callable[[Iterable[str]], bool]
) -> list[Constraint]:
    """Choose the relations that shorten the table's description beside the `declared` ones, which are listed too."""
    proposed = [_penalized(candidate, roles, evidence.test) for candidate in _proposals(evidence, roles)]
    proposed = [candidate for candidate in proposed if candidate.options and not is_ignored(candidate.names)]
    chosen = [relation for relation in select(declared, proposed, evidence.test) if not _is_tie(relation, roles)]
    return [_limited(relation, evidence.full) if isinstance(relation, Equation) else relation for relation in chosen]


def _proposals(evidence: Evidence, roles: ColumnRoles) -> Iterator[Candidate]:
    search = evidence.search
    terms = formulas.terms_of(search, roles.clocks, roles.composed_dates)
    simple = list(formulas.pair_formulas(search, terms))
    rules = [*calendars.calendar_formulas(search), *simple, *formulas.product_formulas(search)]
    rules += [search.rule(Name(second), "==", Name(first)) for first, second in roles.ties]
    rules += formulas.regression_formulas(search, terms)
    loose: dict[frozenset[str], Comparison] = {}
    for rule in {rule.text: rule for rule in rules}.values():
        if candidate := assess(Equation(rule=rule, movable=rule.solvable), evidence):
            yield candidate
            if not candidate.best.is_invariant:
                loose.setdefault(candidate.names, rule)
    residuals = list({rule.text: rule for rule in (*simple, *loose.values())}.values())
    yield from group_candidates(evidence, residuals, calendars.calendar_parts(search, roles.dates))


def _penalized(candidate: Candidate, roles: ColumnRoles, test: Sample) -> Candidate:
    """Penalize an approximate equation whose target often equals a third column, since it would break that tie."""
    tied = {name for pair in roles.ties if not candidate.names.issuperset(pair) for name in pair}
    options = {
        name: (gain - _TIE_BITS * len(test) * (name in tied and not constraint.is_invariant), constraint)
        for name, (gain, constraint) in candidate.options.items()
    }
    return Candidate(
        candidate.names, {name: option for name, option in options.items() if is_worthwhile(option[0], test)}
    )


def _is_tie(relation: Constraint, roles: ColumnRoles) -> bool:
    """Tell whether a relation only says that two columns are often equal, which the model learns by itself."""
    is_partial = isinstance(relation, Equation) and relation.fit == "partial" and not relation.offsets
    return is_partial and any(set(pair) == set(relation.names) for pair in roles.ties)


def _limited(equation: Equation, full: Sample) -> Equation:
    """Keep what an inferred equation computes within the columns' ranges."""
    names = [] if equation.declared else [equation.rule.names[place] for place in equation.movable]
    return replace(equation, limits={name: full.limits(name) for name in names})
