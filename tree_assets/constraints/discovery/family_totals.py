"""Finding the columns that repeat, in each row of a family, a count or a sum of all its rows."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import cast

import numpy as np
import pandas as pd

from tree_assets.constraints.discovery.predicates import TIMES, Predicates
from tree_assets.constraints.discovery.sample import MIN_SUPPORT, Sample
from tree_assets.rules.tree import Name
from tree_assets.schema.declared.comparison import Comparison
from tree_assets.schema.declared.conditional import Conditional, values_of
from tree_assets.schema.declared.denial import Denial, Summary
from tree_assets.schema.kinds.base import Measured
from tree_assets.schema.kinds.catalogue import Column

_SCREENED_ROWS, _MAX_FACTORS, _MAX_CONDITIONS = 2_000, 8, 30


def find_family_totals(
    frame: pd.DataFrame, targets: Sequence[Measured], terms: list[Column], families: np.ndarray, min_count: int
) -> Iterator[Denial]:
    """Find each of the `targets` that equals a summary of the `terms` in every family, and would not by chance."""
    if not (targets and terms):
        return
    columns = {column.name: cast(Column, column) for column in (*targets, *terms)}
    values, rows = values_of(frame, list(columns.values())), families <= families[:_SCREENED_ROWS][-1]
    sample, pending = Sample(columns, values, families, min_count)[rows], [columns[target.name] for target in targets]
    firsts = np.unique(sample.entities, return_index=True)[1]
    for summary in _summaries(sample, frame[rows], terms):
        results = summary.evaluate(sample.values, sample.entities)[firsts]
        for target in [
            target for target in pending if np.array_equal(sample.values[target.name][firsts], results, True)
        ]:
            test = Comparison(Name(target.name), "==", Name(summary.result.name), [target, summary.result])
            denial, by_chance = Denial(Conditional([], test), [summary]), np.sum(np.diff(results) > 0)
            if 2 * by_chance >= MIN_SUPPORT and not denial.violated(values, families).any():
                pending.remove(target)
                yield denial


def _summaries(sample: Sample, frame: pd.DataFrame, terms: list[Column]) -> Iterator[Summary]:
    yield Summary.count("siblings")
    measured = [column for column in terms if isinstance(column, Measured)]
    numbers = [column for column in measured if column.kind not in TIMES]
    for column in measured:
        yield from (Summary(function, "siblings", Name(column.name), [column], []) for function in ("min", "max"))
    yield from (Summary("sum", "siblings", Name(column.name), [column], []) for column in numbers)
    for first, second in combinations(numbers[:_MAX_FACTORS], 2):
        yield Summary("sum", "siblings", Name(first.name) * Name(second.name), [first, second], [])
    predicates = Predicates(sample, frame, [], sample.entities, None, np.random.default_rng(0))
    for test in predicates.values_of(terms)[:_MAX_CONDITIONS]:
        yield Summary.count("siblings", Conditional([], test.predicate))
