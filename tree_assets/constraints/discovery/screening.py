"""Proposing formulas that hold in a part of the table, such as a fee that is 2% only for cards.

A regression in each part would take too long. So a few rows of each are screened, in one matrix product, for a
column that is a straight line of a simple expression. Only those are then fitted. Only the search rows are read.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations, islice
from operator import add, mul, sub, truediv

import numpy as np

from tree_assets.constraints.discovery.description_length import formula_length
from tree_assets.constraints.discovery.formulas import linear_formulas
from tree_assets.constraints.discovery.sample import FEW_VALUES, MIN_SUPPORT, NEARLY_ALL, Sample
from tree_assets.constraints.enforcement.declared import solving_cost
from tree_assets.rules.tree import Expression, Name
from tree_assets.schema.declared.comparison import Comparison, precision
from tree_assets.schema.declared.conditional import Predicate
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.numbers import Number

_OPERATORS = (add, mul, sub, truediv)
_MAX_PARTS, _MAX_COLUMNS, _MAX_FITS = 80, 32, 100
_MAX_COLUMNS_FOR_THREE = 8  # With no more columns than this, an expression may have three operands.
_BLOCK_ROWS, _BLOCKS = 16, 2  # A dirty row spoils its block, so a part gets a second chance.
_MIN_DISTINCT = 6  # values of the outcome in a block
_MAX_HITS = 12  # for each block
_MAX_UNEXPLAINED = 4e-4  # of the outcome's variance
_COST_PER_LETTER = 0.003
_TAIL = 0.1  # of the rows, at each end of a number


def partial_formulas(sample: Sample, conditions: list[Predicate], known: list[Comparison]) -> list[Comparison]:
    """Propose formulas from the rows that meet each condition, and from those at each end of each number.

    No formula is proposed for rows in which one of the `known` ones holds between some of the same columns.
    """
    columns = sorted(sample.measured, key=lambda column: -sample.cardinality[column.name])[:_MAX_COLUMNS]
    parts = [np.flatnonzero(condition.is_true(sample.values)) for condition in conditions]
    parts = sorted(parts, key=len, reverse=True)[:_MAX_PARTS]
    parts += islice(_tails(sample, columns), _MAX_PARTS // 2)
    found, fits = list[Comparison](), 0
    for part in (sample[rows] for rows in parts if len(rows) > MIN_SUPPORT and len(columns) > 1):
        for hits in _screened(part, columns):
            names = {hits[0][0].name, *hits[0][1].names}
            is_known = any(names.issuperset(rule.names) and _holds(rule, part) for rule in (*known, *found))
            if not is_known and (fits := fits + len(hits)) <= _MAX_FITS:
                rules = (rule for hit in hits for rule in linear_formulas(part, *hit) if _holds(rule, part))
                found += sorted(rules, key=lambda rule: _awkwardness(rule, part))[:1]
    return found


def _awkwardness(rule: Comparison, part: Sample) -> float:
    """Rank the ways to write one relation: short ones first, whose left side is the column to compute."""
    numbers = rule.stacked(part.values)[rule.is_true(part.values)]
    length = formula_length(rule.text, rule.names)
    # A yearly salary in whole units cannot be twelve times any amount in cents, so the finer column is computed.
    digits = np.log10(numbers[:, 0].std() / precision(rule.measured[0], numbers[:, 0]).max())
    return solving_cost(rule, numbers, 0) + _COST_PER_LETTER * (length + rule.text.count(" - ") - 6 * digits)


def _holds(rule: Comparison, part: Sample) -> bool:
    holds, fails = rule.is_true(part.values).sum(), rule.violated(part.values).sum()
    return bool(holds >= _BLOCK_ROWS and fails <= max((1 - NEARLY_ALL) * holds, 1))


def _tails(sample: Sample, columns: list[Measured]) -> Iterator[np.ndarray]:
    """Yield the rows with the lowest and with the highest values of each number, in the sample's order."""
    for column in (c for c in columns if isinstance(c, Number) and sample.cardinality[c.name] > FEW_VALUES):
        cells = sample.values[column.name]
        order = np.argsort(cells, kind="stable")[: np.count_nonzero(~np.isnan(cells))]
        size = max(round(_TAIL * len(order)), 2 * _BLOCK_ROWS)
        yield from (np.sort(order[:size]), np.sort(order[-size:]))


def _screened(part: Sample, columns: list[Measured]) -> Iterator[list[tuple[Name, Expression]]]:
    """Find each column that is a straight line of an expression in a block of the rows.

    Those that relate the same columns are yielded together, the fewest columns first.
    """
    table = np.array([part.values[column.name] for column in columns])
    filled = np.argsort(np.isnan(table).sum(axis=1), kind="stable")
    # The emptiest columns are left out, until enough rows have all the others.
    is_complete = np.logical_and.accumulate(~np.isnan(table[filled]))
    if (count := int(np.sum(is_complete.sum(axis=1) >= _BLOCK_ROWS))) < 2:
        return
    kept, rows = np.sort(filled[:count]), np.flatnonzero(is_complete[count - 1])
    for block in rows[: min(len(rows) // _BLOCK_ROWS, _BLOCKS) * _BLOCK_ROWS].reshape(-1, _BLOCK_ROWS):
        varying = kept[np.ptp(table[np.ix_(kept, block)], axis=1) > 0]
        if len(varying) > 1:
            yield from _hits(table[np.ix_(varying, block)], [columns[place] for place in varying])


def _hits(cells: np.ndarray, columns: list[Measured]) -> Iterator[list[tuple[Name, Expression]]]:
    steps, operands = _expressions(len(columns))
    terms = cells / [[column.rule_unit] for column in columns]
    for operator, left, right in steps:
        terms = np.vstack([terms, _OPERATORS[operator](terms[left], terms[right])])
    centred = terms - terms.mean(axis=1, keepdims=True)
    variances = np.mean(centred**2, axis=1)
    scores = centred / np.sqrt(variances * _BLOCK_ROWS)[:, None]
    rounding = np.array([precision(c, row).max() / c.rule_unit for c, row in zip(columns, cells, strict=True)]) / 2
    allowed = np.clip(rounding**2 / variances[: len(columns)], 1e-13, _MAX_UNEXPLAINED)
    is_outcome = np.count_nonzero(np.diff(np.sort(cells)), axis=1) + 1 >= _MIN_DISTINCT
    is_hit = ((scores @ scores[: len(columns)].T) ** 2 >= 1 - allowed) & is_outcome & ~operands
    is_date = np.array([column.kind in ("date", "datetime") for column in columns])
    is_hit &= (operands @ is_date.astype(int))[:, None] + is_date != 1  # A date is compared only with another.
    if not is_hit.any():
        return
    recipes = [(operator, *pair) for operator, *sides in steps for pair in zip(*sides, strict=True)]

    def expression(term: int) -> Expression:
        if term < len(columns):
            return Name(columns[term].name)
        operator, left, right = recipes[term - len(columns)]
        return _OPERATORS[operator](expression(left), expression(right))

    hits: dict[frozenset[int], list[tuple[Name, Expression]]] = {}
    for term, outcome in np.argwhere(is_hit)[: _MAX_HITS**3]:
        places = frozenset([outcome, *np.flatnonzero(operands[term])])
        if not any(places > simpler for simpler in hits):
            hits.setdefault(places, []).append((Name(columns[outcome].name), expression(term)))
    yield from (alike[:_MAX_HITS] for alike in islice(hits.values(), _MAX_HITS))


@cache
def _expressions(count: int) -> tuple[list[tuple[int, np.ndarray, np.ndarray]], np.ndarray]:
    """List the steps that build the expressions of so many columns, and mask the columns that each expression reads.

    A step is an operator, with the positions of its left and right operands among the columns and earlier expressions.
    """
    operands, steps, pairs = np.eye(count, dtype=bool), [], np.array(list(combinations(range(count), 2))).T
    for _ in range(1 + (2 < count <= _MAX_COLUMNS_FOR_THREE)):
        for operator in range(len(_OPERATORS)):
            left, right = np.hstack([pairs, pairs[::-1]]) if _OPERATORS[operator] is truediv else pairs
            steps.append((operator, left, right))
            operands = np.vstack([operands, operands[left] | operands[right]])
        pairs = np.argwhere(~operands[count:]).T + np.array([[count], [0]])
    return steps, operands
