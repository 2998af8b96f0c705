"""Finding the denial constraints between a row, its context and its siblings.

Each candidate is a test that rows could fail, alone or under one condition. It is kept if no real row fails it, though
chance would have made many subjects do so, in each of two halves of the subjects. Many tendencies are strong enough to
look like rules. The candidates that just one subject breaks tell how many of the unbroken ones the next subjects
would break (Good, 1953), so the weakest are dropped until that share is small.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.predicates import VALUE, Predicates, Sort, Test
from tree_assets.constraints.discovery.sample import Sample
from tree_assets.rules.tree import IsEmpty
from tree_assets.schema.declared.conditional import Conditional, values_of
from tree_assets.schema.declared.denial import Denial
from tree_assets.schema.entities import holder_codes
from tree_assets.schema.kinds.catalogue import Column

_MAX_ROWS, _MAX_DENIALS, _PER_TURN = 20_000, 60, 4
_SIGNIFICANCE = 3.0  # Chance gives a false constraint of each sort with a probability of exp(-3), or 5%.
_MAX_FALSE_SHARE, _PASSES = 0.15, 2
_MIN_NEW = 3  # Of the rows that would break a constraint by chance, so many must obey the stronger ones.


class _Candidate(NamedTuple):
    expected: float  # the subjects who would break it by chance
    is_broken: bool  # by exactly one subject
    test: Test
    condition: Test | None


def find_denials(
    frame: pd.DataFrame,
    drawn: list[Column],
    given: list[Column],
    families: np.ndarray,
    subjects: np.ndarray,
    order: list[str] | None,
    min_count: int,
    is_wanted: Callable[[Denial], bool],
) -> list[Denial]:
    """Find the constraints that every row obeys, the strongest first.

    Parameters
    ----------
    frame : DataFrame
        The real rows with their context, family by family and in order.
    drawn, given : list of Column
        The columns that a constraint may limit, and those that are known before them.
    families, subjects : ndarray of shape (rows,)
        The number of each row's family, in rising order, and that of its subject.
    order : list of str, optional
        The columns that order a family's rows, of which there may be none. It is None if they have no order.
    min_count : int
        No constraint names a value that fewer subjects have.
    is_wanted : callable
        It tells whether a constraint is neither turned off nor kept in some other way.
    """
    columns, rng = {column.name: column for column in (*drawn, *given)}, np.random.default_rng(0)
    if not (drawn and len(frame)):
        return []
    values = values_of(frame, list(columns.values()))
    rows = np.flatnonzero((rng.random(families[-1] + 1) * len(frame) < _MAX_ROWS)[families])
    if not len(rows):
        return []
    sample = Sample(columns, values, subjects, min_count, holder_codes(frame, columns))[rows]
    names = [column.name for column in drawn]
    predicates = Predicates(sample, frame.iloc[rows], names, families[rows], order, rng)
    found, covered = list[Denial](), defaultdict[object, np.ndarray](lambda: np.zeros(len(rows), bool))
    with np.errstate(all="ignore"):
        sorts = list(predicates.sorts())
        for _ in range(_PASSES):
            candidates = [found for sort in _candidates(sorts, sample.entities) for found in _trusted(sort)]
            ensured = defaultdict[str, np.ndarray](lambda: np.zeros(len(rows), bool))
            for _, _, test, condition in _in_turns(candidates):
                by_chance = test.shuffled(predicates.shuffle) & condition.is_true if condition else test.by_chance
                denial = _denial(test, condition)
                if condition:
                    ensured[test.predicate.text] |= condition.is_true
                is_new = len(found) < _MAX_DENIALS and np.sum(by_chance & ~covered[test.topic]) >= _MIN_NEW
                is_new = is_new and not (condition and _is_constant(sample, names, test, condition))
                if is_new and is_wanted(denial) and not denial.violated(values, families).any():
                    found.append(denial)
                    covered[test.topic] |= by_chance
            # A value that is rare overall may be common where it is allowed, as the last step of a funnel is.
            sorts = [
                ([_without(t, ensured[t.predicate.text]) for t in tests if t.predicate.text in ensured], conditions)
                for tests, conditions in sorts[:1]
            ]
    return found


def _in_turns(candidates: list[_Candidate]) -> list[_Candidate]:
    """Sort the candidates so that one pair of columns with many constraints does not crowd out another with few."""
    ranked, turns = sorted(candidates, key=_priority), Counter[tuple[str, ...]]()

    def turn(candidate: _Candidate) -> int:
        names = tuple(sorted(column.name for column in _denial(candidate.test, candidate.condition).columns))
        turns[names] += 1
        return turns[names] // _PER_TURN

    return sorted(ranked, key=turn)


def _priority(candidate: _Candidate) -> float:
    """The strongest comes first. An empty cell mostly follows from a category, which says the same more plainly."""
    parts = filter(None, [candidate.test, candidate.condition])
    return -candidate.expected / 4 ** sum(any(_denial(part).tree.find(IsEmpty)) for part in parts)


def _denial(test: Test, condition: Test | None = None) -> Denial:
    conditions = [condition] if condition else []
    summaries = {summary.result.name: summary for part in (*conditions, test) for summary in part.summaries}
    return Denial(Conditional([part.predicate for part in conditions], test.predicate), list(summaries.values()))


def _without(test: Test, rows: np.ndarray) -> Test:
    return replace(test, is_true=test.is_true & ~rows)


def _is_constant(sample: Sample, drawn: list[str], test: Test, condition: Test) -> bool:
    """Whether a condition leaves one value to a row's column that is compared or counted, as a simpler rule says."""
    names = _denial(test).row_names.intersection(drawn)
    return test.topic != VALUE and any(
        len(pd.unique(sample.values[name][condition.is_true & test.applies])) == 1 for name in names
    )


def _candidates(sorts: list[Sort], subjects: np.ndarray) -> Iterator[tuple[list[_Candidate], int]]:
    """For each sort of constraint, yield those that at most one subject breaks, and how many were tried."""
    codes = pd.factorize(subjects)[0]
    order, halves = np.argsort(codes, kind="stable"), np.arange(codes.max() + 1) % 2
    starts = np.searchsorted(codes[order], np.arange(len(halves)))

    def by_subject(masks: Collection[np.ndarray]) -> np.ndarray:
        return np.logical_or.reduceat(np.array(masks)[:, order], starts, axis=1).astype(np.float32)

    def broken_by_one(is_broken: np.ndarray) -> bool:
        return len(np.unique(codes[is_broken])) == 1

    for tests, condition_sorts in sorts:
        if alone := [test for test in tests if test.by_chance is not None]:
            chance = by_subject([test.by_chance & test.applies for test in alone])
            expected = _confirmed(np.array([chance[:, halves == half].sum(axis=1) for half in (0, 1)]))
            found = [
                _Candidate(float(count), bool(test.fails.any()), test, None)
                for test, count in zip(alone, expected, strict=True)
                if count > _SIGNIFICANCE and (not test.fails.any() or broken_by_one(test.fails))
            ]
            yield found, int(np.sum(expected > _SIGNIFICANCE))
        if not (tests := [test for test in tests if test.fails.any() and test.takes_condition]):
            continue
        fails, applies = (
            np.array([getattr(test, part) for test in tests], np.float32) for part in ("fails", "applies")
        )
        failing, applying = by_subject([t.fails for t in tests]), by_subject([t.applies for t in tests])
        for conditions in filter(None, condition_sorts):
            meets = np.array([condition.is_true for condition in conditions], np.float32)
            broken, in_rows = meets @ fails.T, meets @ applies.T * fails.sum(axis=1) / applies.sum(axis=1)
            meeting, rates = by_subject([c.is_true for c in conditions]), failing.sum(axis=1) / applying.sum(axis=1)
            in_halves = np.array([meeting[:, halves == h] @ applying[:, halves == h].T * rates for h in (0, 1)])
            expected, found = np.minimum(_confirmed(in_halves), in_rows), []
            for i, j in np.argwhere((expected > _SIGNIFICANCE) & (broken * expected <= in_rows)):
                condition, test = conditions[i], tests[j]
                if not broken[i, j] or broken_by_one(condition.is_true & test.fails):
                    found.append(_Candidate(float(expected[i, j]), bool(broken[i, j]), test, condition))
            yield found, int(np.sum(expected > _SIGNIFICANCE))


def _confirmed(in_halves: np.ndarray) -> np.ndarray:
    """The subjects who are expected to break a constraint, or 0 if either half of the subjects is no test of it."""
    return in_halves.sum(axis=0) * (in_halves.min(axis=0) >= 1)


def _trusted(sort: tuple[list[_Candidate], int]) -> list[_Candidate]:
    """The most of the strongest unbroken candidates that leave few broken ones among them."""
    candidates, tried = sort
    ranked = sorted(
        (candidate for candidate in candidates if candidate.expected >= np.log(tried) + _SIGNIFICANCE),
        key=lambda candidate: (-candidate.expected, not candidate.is_broken),
    )
    broken = np.cumsum([candidate.is_broken for candidate in ranked])
    trusted = np.flatnonzero(broken <= _MAX_FALSE_SHARE * (np.arange(len(ranked)) + 1 - broken))
    return [candidate for candidate in ranked[: trusted.max(initial=-1) + 1] if not candidate.is_broken]
