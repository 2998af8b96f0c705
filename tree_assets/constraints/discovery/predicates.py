"""The predicates that denial constraints are made of, each evaluated on a sample of whole families."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, permutations, product

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.sample import Sample
from tree_assets.rules.tree import Compare, Expression, Name, constant
from tree_assets.schema.declared.comparison import Comparison, Values
from tree_assets.schema.declared.conditional import Conditional, Match, Predicate
from tree_assets.schema.declared.denial import Summary
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column
from tree_assets.schema.kinds.invented import Invented

VALUE = "value"  # The topic of all tests for a value, since those are shuffled together as whole rows.
TIMES = ("date", "datetime")
_MAX_VALUES, _MAX_STATES, _MAX_PAIRS = 200, 50, 60  # The commonest values are tried, and the first pairs of columns.
_MAX_NUMBERED = 6  # A number with no more values is read as a category.
_MIN_SHARE = 0.03  # Of any other number, 0 and 1 are tried if this share of the rows have them.
_MAX_BEYOND = 0.05  # of the rows, that may need a slack
_ROUND_SUMS = (0, 1, 100)
_SLACKS = (1, 31)  # Days by which a time may lie beyond an ancestor's, as a certificate does after a death.


@dataclass(frozen=True)
class Test:
    """A predicate, with the rows in which it is true and those in which it is false."""

    predicate: Predicate
    summaries: list[Summary]
    is_true: np.ndarray
    fails: np.ndarray
    topic: object  # Only the tests of one topic can make each other needless.
    by_chance: np.ndarray | None = None  # the rows that would fail it by chance, if it may be a rule by itself
    takes_condition: bool = True

    @property
    def applies(self) -> np.ndarray:
        return self.is_true | self.fails

    def shuffled(self, shuffle: np.ndarray) -> np.ndarray:
        """The rows that fail it, once those to which it applies have changed places."""
        if self.topic == VALUE:
            return self.fails[shuffle]
        fails = np.zeros(len(shuffle), bool)
        fails[self.applies] = self.fails[shuffle[self.applies[shuffle]]]
        return fails


# The tests of one sort, and the conditions of each sort that they may hold under.
Sort = tuple[list[Test], list[list[Test]]]


class Predicates:
    """The tests on some rows. The parameters are those of `find_denials`, with the names of the `drawn` columns."""

    def __init__(
        self,
        sample: Sample,
        frame: pd.DataFrame,
        drawn: list[str],
        families: np.ndarray,
        order: list[str] | None,
        rng: np.random.Generator,
    ) -> None:
        self._sample, self._frame, self._families, self._order = sample, frame, families, order
        self._drawn = [column for name, column in sample.columns.items() if name in drawn]
        self._given = [column for name, column in sample.columns.items() if name not in drawn]
        self.shuffle, self._has_siblings = rng.permutation(len(sample)), bool(np.any(np.diff(families) == 0))
        self._values = dict(sample.values)
        self._shuffled = sample.values | {name: sample.values[name][self.shuffle] for name in drawn}

    def sorts(self) -> Iterator[Sort]:
        """Yield each sort of test, with its conditions. The tests for a value come first."""
        of_row = self.values_of([column for column in self._drawn if column.name not in (self._order or ())])
        of_context = self.values_of(self._given)
        of_state = list(filter(self.is_state, of_row))
        of_value = [*of_state, *map(self.negated, of_row)]
        if not self._has_siblings:
            yield of_value, [of_context]
            yield list(self._comparisons()), [of_context, of_state]
            return
        states = of_state[:_MAX_STATES]
        is_last = [] if self._order is None else [self._count(Summary.count("later"), "==", 0)]
        yield of_value, [of_context, list(self._of_earlier(states))]
        yield list(self._comparisons()), [of_context, of_state, is_last]
        yield [*self._with_previous(), *self._repeats(), *is_last], [of_context, of_state]
        is_first = np.diff(self._families, prepend=-1) != 0
        states = [state for state in states if self._order is None or not state.is_true[is_first].all()]
        yield [*map(self._of_family, states), *self._sums()], [of_context]

    def values_of(self, columns: Sequence[Column]) -> list[Test]:
        """The tests for a common value of one of these columns, or for an empty cell. No two hold in the same rows."""
        tests = [self._test(predicate, [], VALUE) for column in columns for predicate in self._values_in(column)]
        tests = [test for test in tests if self._sample.is_shared(test.is_true) and test.fails.any()]
        distinct: dict[bytes, Test] = {}
        for test in tests:
            distinct.setdefault(test.is_true.tobytes(), test)
        return sorted(distinct.values(), key=lambda test: -test.is_true.sum())[:_MAX_VALUES]

    def _values_in(self, column: Column) -> Iterator[Predicate]:
        sample, name = self._sample, column.name
        if np.isnan(sample.values[name]).any():
            yield from (Match(column, None), Match(column, None, negated=True))
        if isinstance(column, Invented) or sample.cardinality[name] < 2:
            return
        if not isinstance(column, Measured):
            yield from sample.common_categories(name, self._frame[name], sample.min_count, _MAX_VALUES)
        elif column.kind in ("number", "decimal"):
            is_numbered = sample.cardinality[name] <= _MAX_NUMBERED
            frequent = sample.common_values(name, sample.min_count if is_numbered else _MIN_SHARE * len(sample))
            numbers = [number for number in frequent if is_numbered or number in (0, 1)]
            yield from (sample.rule(Name(name), "==", constant(number)) for number in numbers)
            if np.any(sample.values[name] == 0):
                yield sample.rule(Name(name), "!=", constant(0))

    def is_state(self, test: Test) -> bool:
        """Whether a test is for one of a few states, and not for one value of many."""
        predicate = test.predicate
        is_emptiness = isinstance(predicate, Match) and predicate.category is None
        return is_emptiness or self._sample.cardinality[predicate.columns[0].name] <= _MAX_STATES

    def negated(self, test: Test) -> Test:
        """The opposite of a test for a value."""
        predicate = test.predicate
        if isinstance(predicate, Match):
            opposite: Predicate = Match(predicate.column, predicate.category, not predicate.negated)
        else:
            opposite = self._sample.rule(predicate.left, "==" if predicate.sign == "!=" else "!=", predicate.right)
        return Test(opposite, [], test.fails, test.is_true, test.topic)

    def _of_earlier(self, states: list[Test]) -> Iterator[Test]:
        """The conditions on a row's earlier siblings: whether any was in a state, and whether the last one was."""
        if self._order is not None:
            yield from (self._count(Summary.count("earlier"), *test) for test in (("==", 0), (">=", 1)))
        for predicate in (test.predicate for test in states):
            counted = Summary.count("earlier", Conditional([], predicate))
            yield self._count(counted, ">=", 1)
            if self._order is not None:
                yield self._count(counted, "==", 0)
                if isinstance(predicate, Match) and predicate.category is not None:
                    previous = Summary.of("previous", predicate.column)
                    yield self._test(Match(previous.result, predicate.category), [previous], None)

    def _of_family(self, state: Test) -> Test:
        """The test that some row of a family is in a state."""
        return self._once(self._count(Summary.count("siblings", Conditional([], state.predicate)), ">=", 1))

    def _sums(self) -> Iterator[Test]:
        """The tests that a number adds up to the same round sum in each family, as a ledger's entries or shares do."""
        for column in (column for column in self._plain if column.kind in ("number", "decimal")):
            summary = Summary("sum", "siblings", Name(column.name), [column], [])
            usual = np.median(self._summarized(summary))
            if usual in _ROUND_SUMS and self._sample.cardinality[column.name] > _MAX_NUMBERED:
                yield self._once(self._count(summary, "==", int(usual)))

    def _once(self, test: Test) -> Test:
        """A test of whole families, applied to the last row of each."""
        [summary], is_last = test.summaries, np.diff(self._families, append=-1) != 0
        by_chance = test.predicate.violated({summary.result.name: summary.evaluate(self._shuffled, self._families)})
        return replace(test, is_true=test.is_true & is_last, fails=test.fails & is_last, by_chance=by_chance & is_last)

    def _repeats(self) -> Iterator[Test]:
        """The tests that no earlier sibling has a row's value. The generator keeps the times distinct by itself."""
        for column in self._plain:
            if column.name not in (self._order or ()):
                repeats = Summary.of("repeats", column)
                test, by_chance = self._count(repeats, "==", 0), repeats.evaluate(self._shuffled, self._families) > 0
                is_later = np.diff(self._families, prepend=-1) == 0
                yield replace(test, is_true=test.is_true & is_later, by_chance=by_chance)

    def _comparisons(self) -> Iterator[Test]:
        """The tests of a row's column against another, or against one of its context."""
        within = (
            pair for pair in permutations(self._plain, 2) if pair[0].kind in TIMES and pair[0].name < pair[1].name
        )
        pairs = (pair for pair in (*within, *product(self._plain, self._given)) if self._are_comparable(*pair))
        yield from self._of_numbers()
        for column, other in islice(pairs, _MAX_PAIRS):
            left, right = Name(column.name), Name(other.name)
            by_chance = self._sample.values | {column.name: self._shuffled[column.name]}
            if column.kind not in TIMES:
                yield self._compared(Compare(left, "==", right), [column, other], [], by_chance)
                continue
            for sign, direction in (("<=", 1), (">=", -1)):
                yield (strict := self._compared(Compare(left, sign, right), [column, other], [], by_chance))
                # Otherwise it would only say that the source covers a short time.
                is_close = strict.fails.sum() < _MAX_BEYOND * strict.is_true.sum() or column.kind != other.kind
                for slack in _SLACKS if other in self._given and is_close else ():
                    beyond = right + constant(slack) if direction > 0 else right - constant(slack)
                    yield self._compared(Compare(left, sign, beyond), [column, other], [], by_chance, False)

    def _of_numbers(self) -> Iterator[Test]:
        """The tests of a number's sign, and that a period which is counted in whole units has a length."""
        values, order = self._sample.values, self._order or []
        whole = [c for c in self._plain if c.kind in ("number", "date") and getattr(c, "resolution", 0) >= 1]
        for column in (column for column in self._plain if column.kind in ("number", "decimal")):
            for sign in (">=", "<=") if np.nanmin(values[column.name]) < 0 < np.nanmax(values[column.name]) else ():
                yield self._compared(Compare(Name(column.name), sign, constant(0)), [column], [], self._shuffled)
        for start, end in permutations(whole, 2):
            if start.kind == end.kind and (start.kind == "date" or start.name in order or end.name in order):
                lengths = (values[end.name] - values[start.name])[self.shuffle]
                # Chance draws a length of 0 about as often as one of 1.
                chance = values | {end.name: values[start.name] + lengths - np.nanmin(np.abs(lengths), initial=np.inf)}
                yield self._compared(Compare(Name(start.name), "<", Name(end.name)), [start, end], [], chance, False)

    def _with_previous(self) -> Iterator[Test]:
        """The tests of a row's column against the same one, or another, of the sibling before it."""
        order, values = self._order or [], self._sample.values
        time = next((column for column in self._plain if [column.name] == order[:1]), None)
        others = [] if self._order is None else [p for p in permutations(self._plain, 2) if self._are_comparable(*p)]
        for column, other in [*((c, c) for c in self._plain if c.name not in order), *others[:_MAX_PAIRS]]:
            previous, chance = Summary.of("previous", other), dict(self._shuffled)
            can_rise = column is other and isinstance(column, Measured) and self._order is not None
            signs = ["==", ">=", "<="] if can_rise else ["=="]
            if time and other is not time and self._are_comparable(time, other) and time.kind == other.kind:
                # Sorted rows follow each other anyway, so chance keeps their times and shuffles their durations.
                durations = (values[other.name] - values[time.name])[self.shuffle]
                chance = values | {other.name: values[time.name] + durations}
                signs += [">="] * (column is time)
            chance[previous.result.name] = previous.evaluate(chance, self._families)
            for sign in signs:
                tree = Compare(Name(column.name), sign, Name(previous.result.name))
                if sign == "==" or column is not other:
                    yield self._compared(tree, [column, previous.result], [previous], chance)
                else:  # A number that seldom changes has few chances to go the other way.
                    has_changed = values[column.name] != self._summarized(previous)
                    chance[column.name] = np.where(has_changed, chance[column.name], np.nan)
                    yield self._compared(tree, [column, previous.result], [previous], chance, False)

    @cached_property
    def _plain(self) -> list[Column]:
        """The drawn columns whose values can be compared, which those that are partly invented cannot."""
        varying = (column for column in self._drawn if self._sample.cardinality[column.name] > 1)
        return [column for column in varying if isinstance(column, Measured) or column.kind in ("category", "boolean")]

    def _are_comparable(self, column: Column, other: Column) -> bool:
        """Whether both are times, or they are of one kind and often have the same values."""
        if isinstance(other, Invented) or self._sample.cardinality[other.name] < 2:
            return False
        if column.kind in TIMES or other.kind in TIMES:
            return column.kind in TIMES and other.kind in TIMES
        cells, known = (self._sample.values[side.name] for side in (column, other))
        is_alike = isinstance(column, Measured) == isinstance(other, Measured) and other.kind != "label"
        return is_alike and np.isin(known[self.shuffle[:100]], cells).mean() > 0.3

    def _compared(
        self,
        tree: Compare,
        columns: list[Column],
        summaries: list[Summary],
        chance: Values,
        takes_condition: bool = True,
    ) -> Test:
        comparison = Comparison.of(tree, {column.name: column for column in columns})
        is_time = bool(summaries) and columns[0].kind in TIMES
        test = self._test(
            comparison, summaries, summaries[0].result.name if is_time else (*comparison.names, tree.sign == "<")
        )
        by_chance = comparison.violated(chance)
        return Test(comparison, summaries, test.is_true, test.fails, test.topic, by_chance, takes_condition)

    def _count(self, summary: Summary, sign: str, number: int) -> Test:
        left: Expression = Name(summary.result.name)
        return self._test(Comparison(left, sign, constant(number), [summary.result]), [summary], summary.result.name)

    def _test(self, predicate: Predicate, summaries: list[Summary], topic: object) -> Test:
        for summary in summaries:
            self._summarized(summary)
        return Test(predicate, summaries, predicate.is_true(self._values), predicate.violated(self._values), topic)

    def _summarized(self, summary: Summary) -> np.ndarray:
        if summary.result.name not in self._values:
            self._values[summary.result.name] = summary.evaluate(self._sample.values, self._families)
        return self._values[summary.result.name]
