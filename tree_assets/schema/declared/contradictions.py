"""Detecting declared constraints that cannot all hold, as a strict cycle in the graph of their inequalities."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tree_assets.core.errors import TreeAssetsError
from tree_assets.rules.evaluation import evaluate
from tree_assets.rules.tree import Name
from tree_assets.schema.declared.comparison import Comparison

Node = str | float  # a column or a constant


class _Edge(NamedTuple):
    """`low <= high`, or `low < high` if strict."""

    low: Node
    high: Node
    strict: bool
    reason: str | None


def refuse_contradictions(rules: list[Comparison]) -> None:
    """Raise if the comparisons and the columns' limits imply `x < x` for some column or constant."""
    edges = [edge for rule in rules if rule.is_simple and rule.measured for edge in _edges(rule)]
    constants = sorted({node for edge in edges for node in edge[:2] if isinstance(node, float)})
    edges += [_Edge(low, high, True, None) for low, high in pairwise(constants)]
    successors = defaultdict(list)
    for edge in edges:
        successors[edge.low].append(edge)
    for edge in edges:
        if edge.strict and (back := _path(edge.high, edge.low, successors)) is not None:
            reasons = dict.fromkeys(f"`{link.reason}`" for link in (edge, *back) if link.reason)
            raise TreeAssetsError(f"These rules contradict each other: {', '.join(reasons)}. Change one of them.")


def _edges(rule: Comparison) -> Iterator[_Edge]:
    left, right = (
        side.name if isinstance(side, Name) else float(evaluate(side, rule.constants))
        for side in (rule.left, rule.right)
    )
    if rule.sign in ("<", "<=", "=="):
        yield _Edge(left, right, rule.sign == "<", rule.text)
    if rule.sign in (">", ">=", "=="):
        yield _Edge(right, left, rule.sign == ">", rule.text)
    for column in rule.measured:
        low, high = (bound / column.rule_unit for bound in column.bounds)
        if np.isfinite(low):
            yield _Edge(low, column.name, False, f"{column.name}: min {column.declared.min}")
        if np.isfinite(high):
            yield _Edge(column.name, high, False, f"{column.name}: max {column.declared.max}")


def _path(start: Node, goal: Node, successors: dict[Node, list[_Edge]]) -> list[_Edge] | None:
    """Find a path by breadth-first search."""
    paths: dict[Node, list[_Edge]] = {start: []}
    reached = [start]
    for node in reached:
        for edge in successors[node]:
            if edge.high not in paths:
                paths[edge.high] = [*paths[node], edge]
                reached.append(edge.high)
    return paths.get(goal)
