"""The first stage of discovery: the equations and look-ups that compute a column from others."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from tree_assets.rules.tree import Name
from tree_assets.tables.constraints.comparison import Comparison
from tree_assets.tables.constraints.discovery import calendars, formulas
from tree_assets.tables.constraints.discovery.description_length import Candidate, assess, is_worthwhile
from tree_assets.tables.constraints.discovery.groups import group_candidates
from tree_assets.tables.constraints.discovery.ordering import select
from tree_assets.tables.constraints.discovery.sample import Evidence, Sample
from tree_assets.tables.constraints.discovery.survey import Survey
from tree_assets.tables.constraints.enforcement.equation import Equation
from tree_assets.tables.constraints.enforcement.repairs import Constraint

_TIE_BITS = 2.0  # A loose equation costs so many in each row, if its target often equals a third column.


def relations(
    evidence: Evidence, survey: Survey, declared: list[Candidate], is_ignored: Callable[[Iterable[str]], bool]
) -> list[Constraint]:
    """Choose the relations that shorten the table's description beside the `declared` ones, which are listed too."""
    proposed = [_charged(candidate, survey, evidence.test) for candidate in _proposals(evidence, survey)]
    proposed = [candidate for candidate in proposed if candidate.options and not is_ignored(candidate.names)]
    chosen = [relation for relation in select(declared, proposed, evidence.test) if not _is_tie(relation, survey)]
    return [_limited(relation, evidence.full) if isinstance(relation, Equation) else relation for relation in chosen]


def _proposals(evidence: Evidence, survey: Survey) -> Iterator[Candidate]:
    search = evidence.search
    terms = formulas.terms_of(search, survey.clocks, survey.composed_dates)
    simple = list(formulas.pair_formulas(search, terms))
    rules = [*calendars.calendar_formulas(search), *simple, *formulas.product_formulas(search)]
    rules += [search.rule(Name(second), "==", Name(first)) for first, second in survey.ties]
    rules += formulas.regression_formulas(search, terms)
    loose: dict[frozenset[str], Comparison] = {}
    for rule in {rule.text: rule for rule in rules}.values():
        if candidate := assess(Equation(rule=rule, movable=rule.solvable), evidence):
            yield candidate
            if not candidate.best.is_invariant:
                loose.setdefault(candidate.names, rule)
    residuals = list({rule.text: rule for rule in (*simple, *loose.values())}.values())
    yield from group_candidates(evidence, residuals, calendars.calendar_parts(search, survey.dates))


def _charged(candidate: Candidate, survey: Survey, test: Sample) -> Candidate:
    """Charge a loose equation for the ties that it disturbs, which the model would otherwise keep exactly."""
    tied = {name for pair in survey.ties if not candidate.names.issuperset(pair) for name in pair}
    options = {
        name: (gain - _TIE_BITS * len(test) * (name in tied and not constraint.is_invariant), constraint)
        for name, (gain, constraint) in candidate.options.items()
    }
    return Candidate(
        candidate.names, {name: option for name, option in options.items() if is_worthwhile(option[0], test)}
    )


def _is_tie(relation: Constraint, survey: Survey) -> bool:
    """Tell whether a relation only says that two columns are often equal, which the model learns by itself."""
    is_partial = isinstance(relation, Equation) and relation.fit == "partial" and not relation.offsets
    return is_partial and any(set(pair) == set(relation.names) for pair in survey.ties)


def _limited(equation: Equation, full: Sample) -> Equation:
    """Keep what an inferred equation computes within the columns' ranges."""
    names = [] if equation.declared else [equation.rule.names[place] for place in equation.movable]
    return replace(equation, limits={name: full.limits(name) for name in names})
