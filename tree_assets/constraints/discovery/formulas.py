"""Proposing formulas for columns: linear forms, products and ratios. Only the search rows are read."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import reduce
from itertools import combinations, combinations_with_replacement, permutations
from operator import mul, truediv
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from tree_assets.constraints.discovery.regression import Design, sparse_regressions
from tree_assets.constraints.discovery.sample import FEW_VALUES, MIN_SUPPORT, Sample, roundest
from tree_assets.rules.tree import ONE, Call, Expression, Name, call, constant
from tree_assets.schema.declared.comparison import Comparison, precision
from tree_assets.schema.kinds.numbers import Number

_MAX_TERMS = 48  # Each regression chooses among this many terms.
_MAX_OUTCOMES = 160
_MAX_FACTORS = 4
_MAX_DENOMINATOR = 100
_PRODUCT_ROWS = 24
_PARTNERS, _MAX_PAIRS, _MIN_CORRELATION = 3, 100, 0.5
_CLOSE = 0.05  # Polynomials are tried where a regression leaves no more than this of the variance.
_NEGLIGIBLE = 1e-3  # A polynomial must leave no more than this of the variance.


class Term(NamedTuple):
    """An expression that a formula can add up."""

    expression: Expression
    names: frozenset[str]
    factor: Expression | None = None  # This is the column whose logarithm it is, if it is one.
    is_clock: bool = False


def terms_of(sample: Sample, clocks: list[str], dates: list[Expression]) -> list[Term]:
    """List each column, its logarithm, the minutes of each of the `clocks`, and the expressions in `dates`."""
    terms = [Term(date, frozenset(date.names)) for date in dates]
    for column in sample.measured:
        name, names, cells = Name(column.name), frozenset([column.name]), sample.values[column.name]
        terms.append(Term(name, names))
        if column.name in clocks:
            terms.append(Term(call("minutes", name), names, is_clock=True))
        elif (
            isinstance(column, Number)
            and len(np.unique(cells[cells > 0])) > 2
            and 0 <= np.nanmin(cells) < 0.9 * np.nanmax(cells)
        ):
            terms.append(Term(call("log", name), names, factor=name))
    return [term for term in terms if np.count_nonzero(~np.isnan(sample.evaluate(term.expression))) >= MIN_SUPPORT]


def regression_formulas(sample: Sample, terms: list[Term]) -> Iterator[Comparison]:
    """Regress each term on the terms of other columns, and then each column on products of its best predictors."""
    if len(terms) < 2:
        return
    design = Design.of(np.array([sample.evaluate(term.expression) for term in terms]))
    predictors: dict[str, list[str]] = {}
    solved: set[str] = set()
    for outcome, inputs in _shortlists(design, terms):
        for fit in sparse_regressions(design.take([*inputs, outcome])):
            chosen = [terms[inputs[place]] for place in fit.terms]
            yield from _formulas(sample, terms[outcome], chosen, fit.coefficients)
            names = [name for term in chosen for name in sorted(term.names)]
            solved.update(terms[outcome].names if fit.unexplained < _NEGLIGIBLE**3 else ())
            if fit.unexplained < _CLOSE:
                predictors.setdefault(min(terms[outcome].names), []).extend(names)
    for name, names in predictors.items():
        if name not in solved:
            yield from _polynomials(sample, name, list(dict.fromkeys(names[::-1]))[-_MAX_FACTORS:])


def pair_formulas(sample: Sample, terms: list[Term]) -> Iterator[Comparison]:
    """Propose the difference and the ratio between each column and the few that are most correlated with it."""
    clocked = {term.names for term in terms if term.is_clock}
    terms = [t for t in terms if not t.factor and len(t.names) == 1 and t.is_clock == (t.names in clocked)]
    terms = [term for term in terms if sample.cardinality[min(term.names)] > FEW_VALUES]
    if len(terms) < 2:
        return
    table = [
        np.where(sample.is_point_mass(min(term.names)), np.nan, sample.evaluate(term.expression)) for term in terms
    ]
    ranks = rankdata(table, axis=1, nan_policy="omit")
    centred = np.nan_to_num(ranks - np.nanmean(ranks, axis=1, keepdims=True))
    strength = np.corrcoef(centred) - 2 * np.eye(len(terms))
    pairs = {(min(i, j), max(i, j)) for i, row in enumerate(strength) for j in np.argsort(-row)[:_PARTNERS]}
    for i, j in sorted(pairs, key=lambda pair: (-strength[pair], pair))[:_MAX_PAIRS]:
        first, second = terms[i], terms[j]
        kinds = {isinstance(sample.columns[min(term.names)], Number) for term in (first, second)}
        if strength[i, j] >= _MIN_CORRELATION and first.is_clock == second.is_clock and len(kinds) == 1:
            yield sample.rule(second.expression, "==", first.expression)
            if kinds == {True} and not first.is_clock:
                top, bottom = sorted((first, second), key=lambda term: _as_divisor(sample, min(term.names)))
                ratio = top.expression / bottom.expression
                yield sample.rule(ratio, "==", constant(_constant(sample, sample.rule(ratio))))


def product_formulas(sample: Sample) -> Iterator[Comparison]:
    """Propose each column that is the product of two others in a few rows. Unlike logarithms, this allows for zeros."""
    columns = [column for column in sample.measured if isinstance(column, Number)][:_MAX_OUTCOMES]
    table = np.array([sample.values[column.name] for column in columns])
    for place, column in enumerate(columns):
        rows = np.flatnonzero(np.abs(table[place]) > 0)[:_PRODUCT_ROWS]
        rows = np.append(rows, np.flatnonzero(table[place] == 0)[:_PRODUCT_ROWS])
        wanted, factors = table[place, rows], np.where(np.arange(len(table))[:, None] == place, np.nan, table[:, rows])
        tolerance = precision(column, wanted)
        first, second = np.nonzero(np.triu(np.abs(np.outer(factors[:, 0], factors[:, 0]) - wanted[0]) <= tolerance[0]))
        misses = np.sum(~(np.abs(factors[first] * factors[second] - wanted) <= tolerance), axis=1)
        for pair in np.argsort(misses, kind="stable")[: min(np.sum(misses <= 1), 3)]:
            product = Name(columns[first[pair]].name) * Name(columns[second[pair]].name)
            yield sample.rule(Name(column.name), "==", product)


def linear_formulas(sample: Sample, outcome: Name, term: Expression) -> Iterator[Comparison]:
    """Propose a column as a multiple of an expression, with and without a constant."""
    for fit in sparse_regressions(Design.of(np.array([sample.evaluate(term), sample.evaluate(outcome)]))):
        yield from _formulas(sample, Term(outcome, frozenset()), [Term(term, frozenset())], fit.coefficients)


def _as_divisor(sample: Sample, name: str) -> tuple[bool, int]:
    """Rank a column as a divisor: better if it is seldom zero, and then if it has few values."""
    return bool(np.mean(sample.values[name] == 0) < 0.01), -sample.cardinality[name]


def _shortlists(design: Design, terms: list[Term]) -> Iterator[tuple[int, list[int]]]:
    """Pair each outcome with its likeliest inputs, by their partial correlations. The best explained come first."""
    clipped = np.clip(design.scores, -20, 20)
    correlation = np.corrcoef(clipped + 1e-9 * np.cos(np.arange(clipped.size)).reshape(clipped.shape))
    is_log = np.array([bool(term.factor) for term in terms])
    # A column and its logarithm explain each other, so the two kinds of term are inverted apart.
    precision = np.linalg.inv(correlation * (is_log[:, None] == is_log) + 1e-6 * np.eye(len(terms)))
    relevance = np.abs(precision) / np.diag(precision)[:, None] + np.abs(correlation) / 4
    present = (~design.missing).astype(np.float32)
    overlap = present @ present.T
    for outcome in np.sort(np.argsort(-np.diag(precision), kind="stable")[:_MAX_OUTCOMES]):
        usable = overlap[outcome] >= overlap[outcome, outcome] / 2
        inputs = [i for i in np.argsort(-relevance[outcome]) if usable[i] and not terms[i].names & terms[outcome].names]
        if inputs:
            yield outcome, sorted(inputs[:_MAX_TERMS])


def _polynomials(sample: Sample, name: str, predictors: list[str]) -> Iterator[Comparison]:
    """Look for an exact sum of products and ratios, such as `price * quantity * (1 - discount) + shipping`."""
    factors: list[Expression] = [Name(other) for other in predictors if isinstance(sample.columns[other], Number)]
    products = [*combinations_with_replacement(factors, 2), *combinations(factors, 3)]
    expressions = [*factors, *(a / b for a, b in permutations(factors, 2)), *(reduce(mul, parts) for parts in products)]
    values = {expression: sample.evaluate(expression) for expression in [*expressions, Name(name)]}
    terms = [Term(expression, frozenset()) for expression, cells in values.items() if np.isnan(cells).mean() < 0.9]
    if len(terms) > 2 and terms[-1].expression == Name(name) and isinstance(sample.columns[name], Number):
        for fit in sparse_regressions(Design.of(np.array([values[term.expression] for term in terms]))):
            if fit.unexplained < _NEGLIGIBLE and len(fit.terms) <= _MAX_FACTORS:
                yield from _formulas(sample, terms[-1], [terms[place] for place in fit.terms], fit.coefficients)


def _formulas(sample: Sample, outcome: Term, inputs: list[Term], coefficients: np.ndarray) -> Iterator[Comparison]:
    """Write a regression as equations, with and without a constant. One in logarithms may be a product."""
    terms = [(term, coefficient) for term, coefficient in zip(inputs, coefficients, strict=True) if coefficient]
    clocks = [coefficient for term, coefficient in terms if term.is_clock]
    # Clock times wrap round at midnight, so only whole multiples of them can be added.
    if not terms or not np.isfinite(coefficients).all() or any(abs(multiple) != 1 for multiple in clocks):
        return
    if outcome.factor and all(term.factor and abs(power) in (1, 2, 3) for term, power in terms):
        above, below = (
            [term.factor for term, power in terms if term.factor for _ in range(int(sign * power))] for sign in (1, -1)
        )
        product: Expression = reduce(truediv, below, reduce(mul, above or [ONE]))
        ratio = outcome.factor / product
        scale = _constant(sample, sample.rule(ratio))
        yield sample.rule(outcome.factor, "==", product if scale == 1 else _led_by(constant(scale).__mul__, product))
        yield sample.rule(ratio, "==", constant(scale))
        return
    parts = [(coefficient > 0, _scaled(term.expression, abs(coefficient))) for term, coefficient in terms]
    rule = sample.rule(outcome.expression, "==", _sum(parts))
    if offset := _constant(sample, rule):
        yield sample.rule(outcome.expression, "==", _sum([*parts, (offset > 0, _as_fraction(abs(offset)))]))
    yield rule


def _sum(parts: list[tuple[bool, Expression]]) -> Expression:
    """Add up terms, each with whether it is positive. The first is a positive one, if there is any."""
    first = int(np.argmax([is_positive for is_positive, _ in parts]))
    is_positive, total = parts[first]
    total = total if is_positive else _led_by(Expression.__neg__, total)
    for is_positive, term in (*parts[:first], *parts[first + 1 :]):
        total = total + term if is_positive else total - term
    return total


def _scaled(term: Expression, size: float) -> Expression:
    if size == 1:
        return term
    is_reciprocal = len(str(constant(size))) > 14 > 1 > size
    return term / constant(round(1 / size)) if is_reciprocal else _led_by(constant(size).__mul__, term)


def _led_by(change: Callable[[Expression], Expression], term: Expression) -> Expression:
    """Change the first factor of a term, so that it reads `2 * a / b` and not `2 * (a / b)`."""
    if isinstance(term, Call) and term.function in ("*", "/"):
        return call(term.function, _led_by(change, term.arguments[0]), term.arguments[1])
    return change(term)


def _as_fraction(size: float) -> Expression:
    """Write a constant term as a fraction, if it has the many digits of one."""
    fraction = Fraction(size).limit_denominator(_MAX_DENOMINATOR)
    is_fraction = len(str(constant(size))) > 8 and abs(fraction - size) < 1e-7 * min(size, 1)
    return constant(fraction.numerator) / constant(fraction.denominator) if is_fraction else constant(size)


def _constant(sample: Sample, rule: Comparison) -> float:
    """Give a round number near the median excess, which is then no single entity's."""
    numbers = rule.stacked(sample.values)
    excess, steps = rule.excess(numbers), rule.sensitivity(numbers, 0)
    if not sample.is_shared(rows := np.isfinite(excess + steps)):
        return 0.0
    width = np.clip(1.5 / np.sqrt(rows.sum()), 0.05, 0.25)
    low, high = np.quantile(excess[rows], [0.5 - width, 0.5 + width])
    noise = min(np.median(steps[rows]) / 4, 1e-6 * np.median(np.abs(rule.left_side(sample.values)[rows])))
    noise = min(noise, float(np.subtract(*np.quantile(excess[rows], [0.9, 0.1]))) + noise * 1e-6) + 1e-12
    return roundest(low - noise, high + noise)
