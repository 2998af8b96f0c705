"""Rules that no row could obey at once, found before any row is looked at."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tree_assets.core.errors import TreeAssetsError
from tree_assets.tables.constraints.arithmetic import evaluate, parse
from tree_assets.tables.constraints.comparison import Comparison

Point = str | float  # a column or a constant


class _Step(NamedTuple):
    """`low <= high`, or `low < high` if strict."""

    low: Point
    high: Point
    strict: bool
    reason: str | None


def refuse_contradictions(rules: list[Comparison]) -> None:
    """A chain of comparisons and limits that leads from a point to below itself is a contradiction."""
    steps = [step for rule in rules if rule.is_bare and rule.measured for step in _steps(rule)]
    constants = sorted({point for step in steps for point in step[:2] if isinstance(point, float)})
    steps += [_Step(low, high, True, None) for low, high in pairwise(constants)]
    upward = defaultdict(list)
    for step in steps:
        upward[step.low].append(step)
    for step in steps:
        if step.strict and (back := _route(step.high, step.low, upward)) is not None:
            reasons = dict.fromkeys(f"`{link.reason}`" for link in (step, *back) if link.reason)
            raise TreeAssetsError(f"These rules contradict each other: {', '.join(reasons)}. Change one of them.")


def _steps(rule: Comparison) -> Iterator[_Step]:
    left, right = (
        side.id if isinstance(side, ast.Name) else float(evaluate(side, rule.constants))
        for side in map(parse, (rule.left, rule.right))
    )
    if rule.sign in ("<", "<=", "=="):
        yield _Step(left, right, rule.sign == "<", rule.text)
    if rule.sign in (">", ">=", "=="):
        yield _Step(right, left, rule.sign == ">", rule.text)
    for column in rule.measured:
        low, high = (bound / column.rule_unit for bound in column.bounds)
        if np.isfinite(low):
            yield _Step(low, column.name, False, f"{column.name}: min {column.declared.min}")
        if np.isfinite(high):
            yield _Step(column.name, high, False, f"{column.name}: max {column.declared.max}")


def _route(start: Point, goal: Point, upward: dict[Point, list[_Step]]) -> list[_Step] | None:
    routes: dict[Point, list[_Step]] = {start: []}
    reached = [start]
    for point in reached:
        for step in upward[point]:
            if step.high not in routes:
                routes[step.high] = [*routes[point], step]
                reached.append(step.high)
    return routes.get(goal)
